"""This module reads a user's Python function as a source, which computes a block when asked."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clstream.errors import RESUMING, InputError, JobError
from clstream.graph.io import Cache, Reader, Source, Task
from clstream.graph.kinds.views import persist
from clstream.graph.kinds.windows import Mode, folded
from clstream.graph.nodes import Block, DType, Node, Read, Reread, check_axes, node_kind
from clstream.graph.regions import (
    Region,
    Shape,
    chunks_touching,
    overlap,
    part_of,
    shape_of,
    show_region,
    size_of,
    whole,
)
from clstream.graph.selections import run_tasks, runs_of

# A compressed input is decoded into scratch first, if blocks need each chunk more often than this.
_MOST_DECODES = 2


class Overlap(NamedTuple):
    """An overlap says how one axis of the inputs is cut into blocks, and what halo they have."""

    length: int
    chunk: int
    before: int
    after: int
    mode: Mode | None
    """With no mode, a block at the array's edge gets nothing from beyond it."""
    cval: float

    def padded(self, span: range) -> range:
        start, stop = span.start - self.before, span.stop + self.after
        return range(start, stop) if self.mode else range(max(start, 0), min(stop, self.length))


@node_kind("Blocks", "token overlaps follows")
class Blocks(Reread):
    """This node applies `function` to each block of its inputs, which have one shape."""

    function: Callable[..., Any] = field(compare=False)
    token: str
    overlaps: tuple[Overlap, ...]
    follows: tuple[int | None, ...]
    """For each axis of the result, the axis of the inputs that it runs along. None if it is new."""

    def source(self, *inputs: Source) -> Source:
        return _BlocksSource(
            name=self.name,
            shape=self.shape,
            dtype=self.dtype,
            token=self.key,
            route="from a Python function",
            node=self.standing_for(self, ()),
            inputs=inputs,
        )

    def needed(self, block: Region) -> Region:
        """Return the region of the inputs for a block. It may run past their edges."""
        spans = dict(zip(self.follows, block, strict=True))
        return tuple(o.padded(spans.get(a, range(o.length))) for a, o in enumerate(self.overlaps))

    def pieces(self, block: Region) -> Iterator[tuple[Region, Region]]:
        """Yield each region of the inputs that a block reads, and its place among those read."""
        runs = [runs_of(np.unique(positions)) for positions in self._positions(block)]
        for numbers in product(*(range(len(axis)) for axis in runs)):
            region = tuple(axis[n] for axis, n in zip(runs, numbers, strict=True))
            starts = (sum(map(len, axis[:n])) for axis, n in zip(runs, numbers, strict=True))
            yield region, tuple(range(s, s + len(r)) for s, r in zip(starts, region, strict=True))

    def evaluate(self, block: Region, inputs: Sequence[tuple[Reader, DType]]) -> NDArray[Any]:
        """Read the inputs of a block, call the function, and return its result without the halo."""
        arguments, needed = [self._argument(block, *x) for x in inputs], self.needed(block)
        axes = zip(self.follows, block, strict=True)
        padded = tuple(span if axis is None else needed[axis] for axis, span in axes)
        where = f"map_overlap: on the block {show_region(block)}, the function"
        try:
            result = np.asanyarray(self.function(*arguments))
        except Exception as error:
            raise JobError(f"{where} raised {error!r}. {self._advice}") from error
        if np.ma.is_masked(result):
            raise JobError(
                f"{where} returned a masked array, which would lose its mask. Return "
                f"result.filled(np.nan). {self._advice}"
            )
        if result.shape != shape_of(padded):
            raise JobError(
                f"{where} returned the shape {result.shape}, and not {shape_of(padded)}. It must "
                f"keep the halo; drop_axis and new_axis declare other changes. {self._advice}"
            )
        if result.dtype.newbyteorder("=") != self.dtype:
            raise JobError(
                f"{where} returned {result.dtype}, but dtype is {self.dtype}. Convert the result "
                f"with astype. {self._advice}"
            )
        return part_of(np.asarray(result), block, padded)

    @property
    def _advice(self) -> str:
        return RESUMING if self.durable else "With a token, a job that writes files can continue."

    def _positions(self, block: Region) -> list[NDArray[np.int64]]:
        axes = zip(self.needed(block), self.overlaps, strict=True)
        return [folded(span, o.length, o.mode or "nearest") for span, o in axes]

    def _argument(self, block: Region, reader: Reader, dtype: DType) -> NDArray[Any]:
        places = [np.unique(at, return_inverse=True)[1] for at in self._positions(block)]
        values = np.empty([at.max() + 1 for at in places], dtype)
        for region, place in self.pieces(block):
            run_tasks(reader.read(region, part_of(values, place)))
        for axis, (span, o) in enumerate(zip(self.needed(block), self.overlaps, strict=True)):
            if span.start < 0 or span.stop > o.length:
                values = values.take(places[axis], axis)
                if o.mode == "constant":
                    along = np.moveaxis(values, axis, 0)
                    along[: max(-span.start, 0)] = along[o.length - span.start :] = o.cval
        return values


@dataclass(frozen=True, eq=False, kw_only=True)
class _BlocksSource(Source):
    node: Blocks
    inputs: tuple[Source, ...]

    @contextmanager
    def open(self, cache: Cache) -> Iterator[Reader]:
        with ExitStack() as stack:
            inputs = [(stack.enter_context(x.open(cache)), x.dtype) for x in self.inputs]
            yield _BlocksReader(self.node, inputs)


@dataclass
class _Pending:
    unread: int
    lock: threading.Lock = field(default_factory=threading.Lock)
    values: NDArray[Any] | None = None
    error: JobError | None = None


@dataclass(frozen=True)
class _BlocksReader:
    """A block may be larger than a tile, so this reader holds it until all of it has been read."""

    node: Blocks
    inputs: list[tuple[Reader, DType]]
    _pending: dict[Region, _Pending] = field(default_factory=dict)

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        assert self.node.block
        blocks = chunks_touching(region, self.node.block.shape)
        return [
            partial(self._copy, overlap(b, whole(self.node.shape)), region, out) for b in blocks
        ]

    def _copy(self, block: Region, region: Region, out: NDArray[Any]) -> None:
        pending, part = (
            self._pending.setdefault(block, _Pending(size_of(block))),
            overlap(block, region),
        )
        with pending.lock:
            if pending.error:
                raise pending.error
            if pending.values is None:
                try:
                    pending.values = self.node.evaluate(block, self.inputs)
                except JobError as error:
                    pending.error = error
                    raise
            part_of(out, part, region)[...] = part_of(pending.values, part, block)
            pending.unread -= size_of(part)
            if not pending.unread:
                del self._pending[block]


def blocks(
    function: Callable[..., Any],
    inputs: Sequence[Node],
    overlaps: Sequence[Overlap],
    follows: Sequence[int | None],
    shape: Shape,
    dtype: DType,
    token: str,
    durable: bool,
) -> Node:
    """Return the kept result of a function, so that no later step calls it again."""
    lengths = tuple(
        n if a is None else overlaps[a].chunk for a, n in zip(follows, shape, strict=True)
    )
    padded = prod(o.chunk + o.before + o.after for o in overlaps)
    added = prod(n for a, n in zip(follows, shape, strict=True) if a is None)
    # An argument at an edge is there twice, while its halo is filled.
    nbytes = padded * (added * dtype.itemsize + 2 * sum(x.dtype.itemsize for x in inputs))
    node = Blocks(
        name="map_overlap",
        shape=check_axes(shape),
        dtype=dtype,
        inputs=tuple(persist(x) if _decodes(x, overlaps) > _MOST_DECODES else x for x in inputs),
        function=function,
        token=token,
        overlaps=tuple(overlaps),
        follows=tuple(follows),
        durable=durable,
        block=Block(lengths, nbytes),
    )
    return persist(node, node.name)


def _decodes(x: Node, overlaps: Sequence[Overlap]) -> float:
    """Return how often the blocks decode each chunk of a file, on average."""
    ratio = 1.0
    for size, o in zip(
        x.source.chunks or () if isinstance(x, Read) else (), overlaps, strict=False
    ):
        starts = np.arange(0, o.length, o.chunk)
        first, last = np.clip([starts - o.before, starts + o.chunk + o.after - 1], 0, o.length - 1)
        ratio *= (last // size - first // size + 1).sum() / ((o.length - 1) // size + 1)
    return ratio


def check_tokens(roots: Iterable[Node]) -> None:
    """Refuse two functions that have one key, because a job calls only one of them."""
    functions: dict[Node, Any] = {}
    seen, waiting = set[int](), list(roots)
    while waiting:
        if id(node := waiting.pop()) not in seen:
            seen.add(id(node))
            waiting += node.inputs
            if (
                isinstance(node, Blocks)
                and functions.setdefault(node, node.function) != node.function
            ):
                raise InputError(
                    f"map_overlap: two functions of the same arrays have the token '{node.token}'. "
                    "Give each a token of its own."
                )
