"""These nodes find connected objects in two passes, with the same result under any tiling.

The array is divided into blocks, whose size depends only on its shape. Along each connected axis,
a block is divided again into its last layer and the rest, which gives *cells*. A *piece* is a
connected part of one cell, and its first element in C order names it.

In the first pass, a tile also reads the one layer before it, which consists of whole cells. So
neighbouring tiles see the same pieces there, and the host joins the pieces into objects by their
names. The second pass finds the pieces again, and gives each the value of its object.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from math import log2, prod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from clstream.graph.fingerprint import fingerprinted
from clstream.graph.forest import roots_after_joining
from clstream.graph.io import Cache, Reader, Source, Task
from clstream.graph.links import Link, Links
from clstream.graph.nodes import DType, HostSource, Node, node_kind
from clstream.graph.regions import Region, Shape, ceil_div, dense_strides, shape_of
from clstream.graph.results import Listing, Rows

WORD = 32
"""The kernels pack this many elements of a row into one word."""

# A block has about size ** 0.6 elements. Small blocks suit small budgets, and large ones give the
# host few pieces. These numbers decide what a job saves, so they are part of its fingerprint.
_BLOCK_EXPONENT, _FEWEST_BLOCK_BITS, _MOST_BLOCK_BITS = 0.6, 6, 21


@fingerprinted("neighbours block")
@dataclass(frozen=True)
class Connectivity:
    """This says which elements touch, and in which blocks they are labelled.

    In a mask, elements that are true connect. In an array of integers, equal ones other than 0 do.
    """

    neighbours: tuple[Shape, ...]
    """The offsets of the neighbours that come earlier in C order."""
    block: Shape
    """Each length is a power of two."""

    @classmethod
    def of(cls, structure: NDArray[np.bool], shape: Shape) -> Self:
        """`structure` is symmetric, and has the length 1 or 3 along each axis."""
        offsets = (np.argwhere(structure) - np.array(structure.shape) // 2).tolist()
        possible = (o for o in offsets if all(abs(d) < n for d, n in zip(o, shape, strict=True)))
        neighbours = tuple(tuple(o) for o in possible if o < [0] * len(shape))
        connected = [any(o[axis] for o in neighbours) for axis in range(len(shape))]
        block = [1 + is_connected for is_connected in connected]
        bits = round(_BLOCK_EXPONENT * log2(prod(shape)))
        while prod(block) < 1 << min(max(bits, _FEWEST_BLOCK_BITS), _MOST_BLOCK_BITS):
            if not (short := [a for a in reversed(range(len(shape))) if block[a] < shape[a]]):
                break
            block[min(short, key=lambda a: block[a] if connected[a] else np.inf)] *= 2
        return cls(neighbours, tuple(block))

    @cached_property
    def halo(self) -> Shape:
        """This is 1 for each axis along which elements connect, and 0 for the others."""
        return tuple(int(any(o[a] for o in self.neighbours)) for a in range(len(self.block)))

    def temporaries(self, lengths: Shape) -> dict[str, int]:
        words = prod(lengths[:-1]) * ceil_div(lengths[-1], WORD)
        return {"bits": 4 * words, "starts": 4 * words, "parent": 4 * prod(lengths)}

    def counts(self, shape: Shape) -> Shape:
        """Return the number of blocks along each axis."""
        return tuple(map(ceil_div, shape, self.block))


def piece_type(value: DType) -> DType:
    """Return the type of a row for a piece: its block, its position there, and a value."""
    return np.dtype([("block", "u4"), ("position", "u4"), ("value", value)])


@node_kind("Pieces", "connectivity weighed")
class Pieces(Listing):
    """This lists all pieces, block by block. The value of each is the number of its object.

    If they are `weighed`, the value is instead the object's size or, given a second input, the
    number of its elements that are true there.
    """

    connectivity: Connectivity
    weighed: bool

    takes_dense: ClassVar[bool] = True
    peak_factor: ClassVar[int] = 6

    @property
    def box(self) -> Shape:
        return tuple(map(min, self.connectivity.block, self.domain))

    @property
    def work(self) -> int:
        return 8 + len(self.connectivity.neighbours)

    @property
    def record_bytes(self) -> int:
        return 4 * (2 + self.weighed)

    def links(self, position: int) -> Links:
        axes = enumerate(zip(self.domain, self.connectivity.halo, strict=True))
        return tuple(Link(axis, length, low=-halo) for axis, (length, halo) in axes)

    def capacity(self, lengths: Shape) -> int:
        return prod(self._with_halo(lengths))

    def temporaries(self, lengths: Shape) -> dict[str, int]:
        weights = {"weights": 4 * self.capacity(lengths)} if self.weighed else {}
        return self.connectivity.temporaries(self._with_halo(lengths)) | weights

    def rows(self, records: NDArray[np.uint8], tile: Region, doubles: bool) -> Rows:
        """Make rows that each have a piece, the root that it is joined to, and perhaps a weight.

        A piece in the halo belongs to another tile, so its name is inverted and it has no weight.
        """
        found = records.view(np.int32).reshape(-1, 2 + self.weighed)
        # Rows in order make the searches of `result` much faster.
        rows = found[np.argsort(found[:, 0])].astype(np.int64)
        names, in_halo = self._names(rows[:, 0], tile)
        rows[:, 0] = np.where(in_halo, ~names, names)
        rows[:, 1], _ = self._names(rows[:, 1], tile)
        rows[in_halo, 2:] = 0
        return rows.compress(rows[:, 0] != ~rows[:, 1], axis=0)

    def result(self, rows: Rows) -> Rows:
        names = rows[:, 0][rows[:, 0] >= 0]
        names.sort()
        joined = np.flatnonzero(rows[:, 0] != rows[:, 1])
        pieces = rows[joined, 0]
        first = names.searchsorted(np.maximum(pieces, ~pieces))
        second = names.searchsorted(rows[joined, 1])
        del joined, pieces
        roots = roots_after_joining(len(names), first, second)
        del first, second
        if self.weighed:
            of_objects, marked = np.zeros(len(names), np.int64), np.flatnonzero(rows[:, 2])
            np.add.at(of_objects, roots[names.searchsorted(rows[marked, 0])], rows[marked, 2])
        else:
            # SciPy numbers objects in the order of their first elements.
            of_objects = np.cumsum(roots == np.arange(len(names)))
        values = of_objects.astype(self.dtype["value"], copy=False)[roots]
        del of_objects, roots
        return self._by_block(names, values)

    def _with_halo(self, lengths: Shape) -> Shape:
        axes = zip(lengths, self.connectivity.halo, self.domain, strict=True)
        return tuple(min(length + halo, whole) for length, halo, whole in axes)

    def _names(
        self, indices: NDArray[np.int64], tile: Region
    ) -> tuple[NDArray[np.int64], NDArray[np.bool]]:
        """Turn indices in the tile with its halo into indices in the array. Mark the halo."""
        region = tuple(link.span(tile, self.domain) for link in self.links(0))
        names, in_halo = np.zeros(len(indices), np.int64), np.zeros(len(indices), bool)
        strides = dense_strides(self.domain)
        for axis, at in _coordinates(indices, shape_of(region)):
            at += region[axis].start
            in_halo |= at < tile[axis].start
            names += at * strides[axis]
        return names, in_halo

    def _by_block(self, names: NDArray[np.int64], values: NDArray[Any]) -> Rows:
        block, counts = self.connectivity.block, self.connectivity.counts(self.domain)
        blocks, positions = np.zeros((2, len(names)), np.uint32)
        for axis, at in _coordinates(names, self.domain):
            blocks += (at // block[axis]).astype(np.uint32) * dense_strides(counts)[axis]
            positions += (at.astype(np.uint32) & block[axis] - 1) * dense_strides(block)[axis]
        # NumPy sorts numbers of up to 16 bits in linear time.
        order = np.argsort(blocks.astype(np.min_scalar_type(prod(counts))), kind="stable")
        rows = np.empty(len(names), self.dtype)
        for field, column in (("block", blocks), ("position", positions), ("value", values)):
            rows[field] = column[order]
        return rows


def _coordinates(indices: NDArray[np.int64], shape: Shape) -> Iterator[tuple[int, NDArray[Any]]]:
    """Yield a new array for each axis. This needs less time and memory than `unravel_index`."""
    for axis in reversed(range(len(shape))):
        rest = indices // shape[axis]
        yield axis, indices - rest * shape[axis]
        indices = rest


@node_kind("PieceTable", "function arguments")
class PieceTable(HostSource):
    """This node turns the rows of pieces into an array, from which each tile loads its own part.

    It has an axis for each axis of blocks. The last axis has a position and a value for each of a
    block's pieces, and is padded with -1. Only the parts that are loaded are ever padded.
    """

    def source(self, *inputs: Rows) -> Source:
        (rows,) = inputs
        counts = np.bincount(rows["block"], minlength=prod(self.shape[:-1]))
        return _PaddedPieces(
            name="pieces of objects",
            shape=self.shape,
            dtype=self.dtype,
            token=self.key,
            route="in memory",
            rows=rows,
            ends=np.cumsum(counts).reshape(self.shape[:-1]),
            counts=counts.reshape(self.shape[:-1]),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _PaddedPieces(Source):
    rows: Rows
    ends: NDArray[np.int64]
    counts: NDArray[np.int64]

    @contextmanager
    def open(self, cache: Cache) -> Iterator[Reader]:
        yield self

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        return [partial(self._fill, region, out)]

    def _fill(self, region: Region, out: NDArray[Any]) -> None:
        blocks = tuple(slice(span.start, span.stop) for span in region[:-1])
        ends, counts = self.ends[blocks].ravel(), self.counts[blocks].ravel()
        numbers = np.repeat(ends - np.cumsum(counts), counts) + np.arange(counts.sum())
        is_used = np.arange(self.shape[-1] // 2) < counts.reshape(*out.shape[:-1], 1)
        out[...] = -1
        out[..., 0::2][is_used] = self.rows["position"][numbers]
        out[..., 1::2][is_used] = self.rows["value"][numbers]


@node_kind("PaintedPieces", "connectivity")
class PaintedPieces(Node):
    """Each piece of the first input gets its value from the second, a `PieceTable`, or else 0."""

    connectivity: Connectivity

    takes_dense: ClassVar[bool] = True

    @property
    def box(self) -> Shape:
        return tuple(map(min, self.connectivity.block, self.shape))

    @property
    def work(self) -> int:
        return 16 + len(self.connectivity.neighbours)

    def links(self, position: int) -> Links:
        *counts, entries = self.inputs[1].shape
        if not position:
            return tuple(map(Link, range(self.ndim), self.shape))
        axes = enumerate(zip(counts, self.connectivity.block, strict=True))
        return *(Link(axis, n, divisor=size) for axis, (n, size) in axes), Link.whole(entries)

    def temporaries(self, lengths: Shape) -> dict[str, int]:
        return self.connectivity.temporaries(lengths)
