"""This module makes the nodes for exact percentiles.

The device takes a short line whole, and searches or sorts it. Longer lines and whole arrays take
radix selection. There, each pass counts one digit of the elements' order-preserving keys, among
the elements whose higher digits match those of an answer.
"""

from collections.abc import Sequence
from math import prod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from clstream.graph.dtypes import FLOAT32, FLOAT64, UINT64, float_type, is_float
from clstream.graph.fingerprint import UNREVISED, Revision, tagged
from clstream.graph.kinds.maps import known_bounds, widened
from clstream.graph.kinds.reductions import adjoining, count, filled, kept_shape
from clstream.graph.kinds.views import View, concatenate, transpose, with_new_axes
from clstream.graph.links import Link, Links, whole_links
from clstream.graph.nodes import Deferred, DType, Node, host, literal, node_kind
from clstream.graph.regions import Shape, rounded_up

METHODS = ("linear", "lower", "higher", "nearest", "midpoint")
_INTERPOLATING = ("linear", "midpoint")
_LONGEST_LINE = 1 << 16
# Up to this many quantiles are found faster one at a time than together.
_FEW = 3
_VECTOR = 16
_WIDE_INTEGERS = Revision(1, "medians and percentiles of wide integers were rounded")


@node_kind("LineQuantile", "axes")
class LineQuantile(Node):
    """This node finds quantiles of each line along the adjacent `axes` of its first input.

    Two tables follow, whose last index is the number of NaNs in the line. They hold the rank of the
    element below the quantile, and the weight of the next one. Past their ends the answer is NaN.
    For several quantiles, the tables and the result have one more axis in front.
    """

    axes: Shape
    width: int = 0
    """The number of lines that are sorted side by side. A single quantile needs no sort."""

    takes_dense: ClassVar[bool] = True

    @property
    def materialized(self) -> bool:
        return True

    @property
    def added(self) -> int:
        """The number of axes in front of those that the input keeps."""
        return self.inputs[1].ndim - 1

    @property
    def quantiles(self) -> int:
        return prod(self.shape[: self.added])

    @property
    def line_length(self) -> int:
        return prod(self.inputs[0].shape[axis] for axis in self.axes)

    @property
    def box(self) -> Shape:
        return (*self.shape[: self.added], *[1] * (self.ndim - self.added))

    @property
    def work(self) -> int:
        length = self.line_length
        return (
            length * length.bit_length() ** 2 // self.quantiles + 8 if self.width else 32 * length
        )

    def links(self, position: int) -> Links:
        shape = self.inputs[position].shape
        if position:
            return whole_links(shape)
        kept = [axis for axis in range(len(shape)) if axis not in self.axes]
        return tuple(
            Link(self.added + kept.index(axis), length) if axis in kept else Link.whole(length)
            for axis, length in enumerate(shape)
        )

    def temporaries(self, lengths: Shape) -> dict[str, int]:
        if not self.width:
            return {}
        lines = rounded_up(prod(lengths[self.added :]), self.width)
        return {"sorted": lines * self.line_length * self.inputs[0].dtype.itemsize}


def quantiles(
    name: str, x: Node, fractions: NDArray[Any], axes: Shape, method: str, *, skips_nan: bool
) -> Node:
    """Return the quantiles of `x`. If `fractions` has an axis, it comes first in the result."""
    kept = kept_shape(x, axes)
    usual = float_type(x) if kept else FLOAT64
    shape = (*fractions.shape, *kept)
    if not x.size or not fractions.size:
        return filled(shape, np.nan, usual)
    dtype = _exact_type(x, method, usual)
    return Deferred(
        name=name,
        shape=shape,
        dtype=dtype,
        inputs=(widened(x),),
        function=_selection,
        arguments=(name, fractions, axes, method, skips_nan and is_float(x), dtype),
        small=not kept,
        revision=UNREVISED if dtype == usual else _WIDE_INTEGERS,
    )


def _exact_type(x: Node, method: str, usual: DType) -> DType:
    """Return the `usual` float type, or another if that one cannot hold the integers of `x`
    exactly."""
    while isinstance(x, View):
        x = x.inputs[0]
    interpolates = method in _INTERPOLATING
    # The middle of two integers takes one more digit.
    largest = 2 ** (np.finfo(usual).nmant + 1 - interpolates)
    if is_float(x) or max(map(abs, known_bounds(x))) <= largest:
        return usual
    return FLOAT64 if interpolates else x.dtype


@tagged("_selection")
def _selection(
    x: Node,
    name: str,
    fractions: NDArray[Any],
    axes: Shape,
    method: str,
    skips_nan: bool,
    dtype: DType,
    room: int,
) -> Node:
    kept = kept_shape(x, axes)
    length = x.size // prod(kept)
    if not kept or length > min(_LONGEST_LINE, room // 8):
        return _by_digits(name, x, fractions, axes, method, skips_nan, dtype, room)
    valid = length - np.arange(length if skips_nan else 1)

    def line(q: Any) -> Node:
        rank, weight = _position(valid, q, method)
        return _line(name, x, axes, rank, weight, dtype, room)

    if not fractions.ndim:
        return line(float(fractions))
    # The tables of ranks and weights have to fit in `room` bytes.
    together = room // (8 * valid.size)
    if min(together, fractions.size) <= _FEW:
        return concatenate([with_new_axes(line(float(q)), [0]) for q in fractions], 0)
    starts = range(0, fractions.size, together)
    return concatenate([line(fractions[i : i + together, None]) for i in starts], 0)


def _position(valid: NDArray[Any], fraction: Any, method: str) -> tuple[NDArray[Any], ...]:
    """Return the rank below a quantile of `valid` sorted elements, and the weight of the next."""
    exact = np.maximum(valid - 1, 0) * fraction
    below, above = np.floor(exact), np.ceil(exact)
    chosen = {"lower": below, "higher": above, "nearest": np.rint(exact)}
    exact = (chosen | {"midpoint": (below + above) / 2}).get(method, exact)
    return np.floor(exact).astype(np.int64), exact % 1


def _line(
    name: str,
    x: Node,
    axes: Shape,
    rank: NDArray[Any],
    weight: NDArray[Any],
    dtype: DType,
    room: int,
) -> Node:
    order, kept = adjoining(x, axes), kept_shape(x, axes)
    has_room = _VECTOR * x.nbytes // prod(kept) <= 2 * room
    tables = rank.astype("i4"), weight.astype(dtype if dtype.kind == "f" else FLOAT32)
    return LineQuantile(
        name=name,
        shape=(*rank.shape[:-1], *kept),
        dtype=dtype,
        inputs=(transpose(x, order), *map(literal, tables)),
        axes=tuple(map(order.index, axes)),
        width=0 if rank.ndim == 1 else _VECTOR if has_room else 1,
    )


def _by_digits(
    name: str,
    x: Node,
    fractions: NDArray[Any],
    axes: Shape,
    method: str,
    skips_nan: bool,
    dtype: DType,
    room: int,
) -> Node:
    """Return quantiles by radix selection. Many of them share their counting kernels."""
    kept = kept_shape(x, axes)
    bits = min(8 if kept else 16, digit_bits(x, room))
    top = count(x, axes, 1 << bits, 8 * x.dtype.itemsize - bits, None)
    distinct = np.unique(fractions)
    groups: list[Any] = distinct.tolist()
    if distinct.size > _FEW:
        groups, bits = [distinct], min(bits, 8, digit_bits(x, room // distinct.size))
    sides = (0, 1) if method in _INTERPOLATING else (0, 0)
    keys = [_key_at(x, axes, top, bits, q, method, above) for q in groups for above in sides]
    given = [fractions, method, x.dtype, None if skips_nan else x.size // prod(kept)]
    shape = (*fractions.shape, *kept)
    return host(name, _interpolate, top, *keys, shape=shape, dtype=dtype, given=given)


def digit_bits(x: Node, room: int) -> int:
    """Return how many bits of a key one table of counts can tell apart."""
    return min(8 * x.dtype.itemsize, next((b for b in (16, 8) if 4 << b <= room), 4))


def _key_at(
    x: Node, axes: Shape, top: Node, bits: int, fraction: Any, method: str, above: int
) -> Node:
    """Return the key of the element below a quantile, or above it.

    `fraction` is a number, or a sorted array that adds a last axis to the result.
    """
    counts, given = [top], [fraction, method, above]
    shape, shift = (*top.shape[:-1], *np.shape(fraction)), 8 * x.dtype.itemsize
    shift -= top.shape[-1].bit_length() - 1
    while True:
        prefix = host("digits", _descend, *counts, shape=shape, dtype=UINT64, given=given)
        if (shift := shift - bits) < 0:
            return prefix
        counts.append(count(x, axes, np.size(fraction) << bits, shift, prefix))


@tagged("_descend")
def _descend(*arguments: Any) -> NDArray[Any]:
    """Return the digits of the wanted elements' keys that the counts so far reveal."""
    *counts, fraction, method, above = arguments
    rank, weight = _position(counts[0].sum(-1).reshape(-1, 1), fraction, method)
    rank = rank + above * (weight > 0)
    lines, wanted = np.indices(rank.shape)
    prefix = np.zeros(rank.shape, UINT64)
    for level, table in enumerate(counts):
        bins = table.shape[-1] // (np.size(fraction) if level else 1)
        # Equal prefixes are adjacent, and only the first of them has counts.
        first = np.maximum.accumulate(wanted * (prefix != np.roll(prefix, 1, axis=1)), axis=1)
        start = lines * table.shape[-1] + first * bins
        before = np.append(0, table.cumsum())
        rank += before[start]
        place = np.minimum(np.searchsorted(before, rank, "right"), start + bins) - 1
        rank -= before[place]
        prefix = prefix * np.uint64(bins) + (place - start).astype(UINT64)
    return prefix


def values_of(keys: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """Return the values that have these keys. It is the inverse of `to_key` in `keys.cl`."""
    bits = keys.astype(f"u{dtype.itemsize}")
    sign = bits.dtype.type(1 << (8 * dtype.itemsize - 1))
    if dtype.kind == "f":
        return np.where(bits & sign, bits ^ sign, ~bits).view(dtype)
    return np.asarray(bits ^ sign if dtype.kind == "i" else bits).view(dtype)


@tagged("_interpolate")
def _interpolate(top: NDArray[Any], *arguments: Any) -> NDArray[Any]:
    *keys, fractions, method, dtype, needed = arguments
    valid = top.sum(-1).ravel()
    places = np.unique(fractions.ravel(), return_inverse=True)[1]

    def elements(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return values_of(np.hstack([key.reshape(valid.size, -1) for key in parts]).T[places], dtype)

    low, high = elements(keys[::2]), elements(keys[1::2])
    if dtype.kind != "f" and method not in _INTERPOLATING:
        return low
    low, high = low.astype(FLOAT64), high.astype(FLOAT64)
    weight = _position(valid, fractions.reshape(-1, 1), method)[1]
    # This measures from the nearer end, as NumPy does.
    step = high - low
    between = np.where(weight < 0.5, low + step * weight, high - step * (1 - weight))
    between = np.where(np.isfinite(step), between, low * (1 - weight) + high * weight)
    return np.where(valid < (needed or 1), np.nan, np.where(low == high, low, between))
