"""These nodes look at each element's neighbours."""

from collections.abc import Sequence
from dataclasses import field, replace
from functools import partial
from itertools import chain
from math import prod
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from clstream.graph.chords import SWEEP, Sweep, cover
from clstream.graph.dtypes import FLOAT32, FLOAT64, INT64, fitted, float_type, is_float
from clstream.graph.fingerprint import TAPS_WITHOUT_TABLE
from clstream.graph.kinds.maps import astype, cast, number, promoted, roundings, widened
from clstream.graph.links import Link, Links, whole_links
from clstream.graph.nodes import DType, Node, literal, node_kind
from clstream.graph.regions import LARGEST_PLAIN_REGION, Shape, ceil_div

Mode = Literal["reflect", "mirror", "nearest", "wrap", "constant"]

# Windows with no more taps than this are written out in the kernel; larger ones are loops.
_UNROLLED_TAPS = 129

SWEPT_TOGETHER = 256
"""A sweep may go on for this many elements after the end of a table."""


def halo_link(axis: int, length: int, before: int, after: int, mode: Mode) -> Link:
    if mode == "wrap":
        return Link(axis, length, low=-before, high=after, wraps=before + after > 0)
    # A tap that folds back at an edge can land on the window's other side.
    reach = max(before, after)
    return Link(axis, length, low=-reach, high=reach)


def folded(span: range, length: int, mode: Mode) -> NDArray[np.int64]:
    """Return the element that each position has, also beyond the edges. A constant has any."""
    positions = np.arange(span.start, span.stop)
    if mode in ("nearest", "constant") or length == 1:
        return np.clip(positions, 0, length - 1)
    period = {"wrap": length, "reflect": 2 * length, "mirror": 2 * length - 2}[mode]
    positions %= period
    return np.where(positions < length, positions, period - (mode == "reflect") - positions)


@node_kind(None)
class Window(Node):
    """A window is a function of the elements under `taps`, which start `before` the result.

    Its inputs are the array, the value beyond its edges, and for a looped window its tables.
    """

    taps: NDArray[Any]
    """Zero where the window has a hole."""
    before: Shape
    modes: tuple[Mode, ...]

    periodic: ClassVar[bool] = True

    @property
    def stored_inputs(self) -> tuple[Node, ...]:
        """Whether a kernel loops over a table is a matter of speed, and must not show here."""
        return (*self.inputs[:2], *_tables(self.taps, TAPS_WITHOUT_TABLE))

    @property
    def after(self) -> Shape:
        return tuple(n - 1 - before for n, before in zip(self.taps.shape, self.before, strict=True))

    @property
    def placement(self) -> dict[str, Any]:
        """These are the fields that another kind of window needs to take this one's place."""
        names = "name", "shape", "dtype", "taps", "before", "modes"
        return {name: getattr(self, name) for name in names}

    @property
    def window_axes(self) -> list[int]:
        return [axis for axis in range(self.ndim) if self.before[axis] or self.after[axis]]

    @property
    def unrolled(self) -> bool:
        return len(self.inputs) == 2

    @property
    def work(self) -> int:
        return int(self.taps.size)

    def links(self, position: int) -> Links | None:
        if position:
            return whole_links(self.inputs[position].shape) or None
        return tuple(
            map(halo_link, range(self.ndim), self.shape, self.before, self.after, self.modes)
        )


@node_kind("Correlate", "taps before modes divisor")
class Correlate(Window):
    """This node adds the elements, weighted by `taps`, and divides by `divisor`."""

    divisor: float = 1
    tap_by_tap: bool = field(default=False, compare=False)
    """With this, even a wide sum adds one tap after another, as in release 0.1.0."""

    @property
    def is_wide_sum(self) -> bool:
        """Whether it has many taps, all of one weight, so that `Chords` can add them."""
        return not self.unrolled and len(np.unique(self.taps[self.taps != 0])) == 1


@node_kind("Rank", "taps before modes rank")
class Rank(Window):
    """This node sorts the elements under `taps`, and takes the one at `rank`."""

    rank: int
    skips_nan: bool = False
    """With this, it is the median of the elements that are not NaN. Its kernel is a loop."""

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.taps))

    @property
    def is_extreme(self) -> bool:
        return self.rank in (0, self.count - 1) and not self.skips_nan

    @property
    def work(self) -> int:
        return int(self.taps.size) * (1 if self.is_extreme else 3 if self.unrolled else 32)


@node_kind("Envelope", "taps before modes greatest")
class Envelope(Window):
    """This node adds a height to each element under `taps`, and takes the least or greatest."""

    greatest: bool

    @property
    def stored_inputs(self) -> tuple[Node, ...]:
        return self.inputs


@node_kind("Chords", "taps before modes operation divisor")
class Chords(Window):
    """The planner puts this in the place of a wide extreme or sum, which it computes from tables.

    Its third input has the taps of its `Cover`. The tables have the shape of the padded region.
    """

    operation: Literal["min", "max", "sum"]
    divisor: float
    sweeps: tuple[Sweep, ...] = field(compare=False)

    @property
    def planes(self) -> int:
        """A table of sums has a second plane, for their rounding errors."""
        return 2 if self.operation == "sum" else 1

    @property
    def work(self) -> int:
        return self.planes**2 * (sum(sweep.loads + SWEEP for sweep in self.sweeps) + SWEEP)

    def work_in(self, lengths: Shape) -> float:
        """The sweeps cover the halo too, but those for the result skip it along the first axis."""
        tables = prod(self.padded(lengths)) / max(prod(lengths), 1)
        rows = lengths[0] / max(self.padded(lengths)[0], 1)
        skipped = sum(sweep.loads for sweep in self.sweeps if not sweep.grows) * (1 - rows)
        return tables * (self.work - self.planes**2 * skipped)

    def padded(self, lengths: Shape) -> Shape:
        return tuple(n + size - 1 for n, size in zip(lengths, self.taps.shape, strict=True))

    def temporaries(self, lengths: Shape) -> dict[str, int]:
        count = prod(self.padded(lengths)) + SWEPT_TOGETHER
        size = self.planes * count * self.dtype.itemsize
        # Kernels index with 32-bit integers, so a larger table must fit on no device.
        size <<= 20 * (count > LARGEST_PLAIN_REGION)
        return {"offsets": 4 * self.inputs[2].size} | dict.fromkeys(chain(*self.buffers), size)

    def frugal(self) -> Node:
        shared = self.placement
        if self.operation == "sum":
            return NestedSum(**shared, inputs=self.inputs, divisor=self.divisor, sweeps=self.sweeps)
        position = int(np.count_nonzero(self.taps)) - 1 if self.operation == "max" else 0
        return Rank(**shared, inputs=(*self.inputs[:2], *_tables(self.taps, 0)), rank=position)

    @property
    def buffers(self) -> list[tuple[str, str]]:
        """The temporaries that each sweep reads and writes. Tables take turns in two of them."""
        table, spare, pairs = "even", "odd", []
        is_gathered_once = sum(not sweep.grows for sweep in self.sweeps) == 1
        for sweep in self.sweeps:
            pairs.append((table, spare if sweep.grows or is_gathered_once else "result"))
            if sweep.grows:
                table, spare = spare, table
        return pairs


@node_kind("NestedSum", "taps before modes divisor")
class NestedSum(Window):
    """This node adds in the same order as `Chords`, and has its inputs, but makes no tables."""

    divisor: float
    sweeps: tuple[Sweep, ...] = field(compare=False)


@node_kind("Bin", "axis factor")
class Bin(Node):
    """This node takes the mean of each `factor` elements along `axis`, or their extreme."""

    axis: int
    factor: int
    operation: Literal["mean", "min", "max"] = "mean"
    """An extreme leaves out NaN."""

    @property
    def work(self) -> int:
        return self.factor

    def links(self, position: int) -> Links:
        return tuple(
            Link(axis, length, self.factor, high=self.factor - 1)
            if axis == self.axis
            else Link(axis, length)
            for axis, length in enumerate(self.inputs[0].shape)
        )


def headroom(count: int) -> float:
    """Return a power of two that keeps a sum of `count` floats finite. It rounds nothing."""
    return 1 / (1 << (count - 1).bit_length())


def _edge_value(cval: Any, modes: Sequence[Mode], dtype: DType) -> Node:
    return number(fitted(cval, dtype, "cval").item() if "constant" in modes else 0)


def _tables(taps: NDArray[Any], most: int) -> list[Node]:
    small = np.count_nonzero(taps) <= most and max(taps.shape) <= most
    return [] if small else [literal(taps.ravel())]


def correlate(
    name: str,
    x: Node,
    weights: NDArray[Any],
    before: Shape,
    modes: Sequence[Mode],
    cval: Any,
    divisor: int = 1,
) -> Node:
    dtype = float_type(x)
    scale = headroom(divisor) if is_float(x) else 1
    taps = (weights * scale).astype(dtype)
    return Correlate(
        name=name,
        shape=x.shape,
        dtype=dtype,
        inputs=(widened(x), _edge_value(cval, modes, dtype), *_tables(taps, _UNROLLED_TAPS)),
        taps=taps,
        before=before,
        modes=tuple(modes),
        divisor=divisor * scale,
        rewrite=partial(_summing, converts=(taps < 0).any() and bool(roundings([x], dtype))),
    )


def _summing(node: Correlate, converts: bool) -> Node:
    if converts:
        # This counts the wide integers that the kernel would round, which spoils differences.
        x, *others = node.inputs
        node = node.standing_for(node, [promoted(x, node.dtype), *others])
    return _by_chords(node) if node.is_wide_sum and not node.tap_by_tap else node


def _by_chords(node: Correlate | Rank) -> Node:
    sweeps, taps = cover(node.taps != 0, may_overlap=isinstance(node, Rank))
    return Chords(
        **node.placement,
        inputs=(*node.inputs[:2], literal(taps)),
        operation="sum" if isinstance(node, Correlate) else "max" if node.rank else "min",
        divisor=node.divisor if isinstance(node, Correlate) else 1,
        sweeps=sweeps,
    )


def rank(
    name: str,
    x: Node,
    footprint: NDArray[np.bool],
    before: Shape,
    modes: Sequence[Mode],
    cval: Any,
    position: int,
    skips_nan: bool = False,
) -> Node:
    wide, tables = widened(x), _tables(footprint, 0 if skips_nan else _UNROLLED_TAPS)
    ranked = Rank(
        name=name,
        shape=x.shape,
        dtype=wide.dtype,
        inputs=(wide, _edge_value(cval, modes, x.dtype), *tables),
        taps=footprint,
        before=before,
        modes=tuple(modes),
        rank=position,
        skips_nan=skips_nan,
    )
    if ranked.is_extreme and not ranked.unrolled:
        ranked = replace(ranked, rewrite=_by_chords)
    return cast(ranked, x.dtype)


def envelope(
    name: str,
    x: Node,
    footprint: NDArray[np.bool],
    heights: NDArray[Any],
    before: Shape,
    modes: Sequence[Mode],
    cval: Any,
    *,
    greatest: bool,
) -> Node:
    """Sums are exact where they can be, and the result is clamped to the type of `x`."""
    dtype: DType
    narrow_integers = not is_float(x) and x.dtype.itemsize < 8
    if narrow_integers and np.all((heights == np.rint(heights)) & (abs(heights) < 2**53)):
        dtype = INT64
    else:
        dtype = float_type(x) if is_float(x) or x.dtype.itemsize <= 2 else FLOAT64
    tables = literal(footprint.ravel()), literal(heights.astype(dtype).ravel())
    lifted = Envelope(
        name=name,
        shape=x.shape,
        dtype=dtype,
        inputs=(promoted(x, dtype), _edge_value(cval, modes, x.dtype), *tables),
        taps=footprint,
        before=before,
        modes=tuple(modes),
        greatest=greatest,
    )
    return astype(lifted, x.dtype)


def binned(x: Node, factors: Shape, operation: Any = "mean") -> Node:
    if prod(factors) == 1:
        return cast(x, float_type(x) if x.shape else FLOAT32)
    for axis, factor in enumerate(factors):
        if factor > 1:
            x = Bin(
                name="downscale_local_mean" if operation == "mean" else operation,
                shape=(*x.shape[:axis], ceil_div(x.shape[axis], factor), *x.shape[axis + 1 :]),
                dtype=float_type(x),
                inputs=(widened(x),),
                axis=axis,
                factor=min(factor, max(x.shape[axis], 1)),
                operation=operation,
            )
    return x
