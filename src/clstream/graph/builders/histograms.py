"""These functions build exact histograms, and the thresholds that come from them.

Integers of up to 16 bits are counted value by value, once, and binned on the host. Other types are
compared on the device with the edges, rounded up to their own type so that no answer changes.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError
from clstream.graph.builders import logic
from clstream.graph.builders.splitting import best_split
from clstream.graph.dtypes import FLOAT64, INT64, is_float, type_bounds
from clstream.graph.fingerprint import OTSU_VALUES, tagged
from clstream.graph.kinds.maps import number, widened
from clstream.graph.kinds.quantiles import digit_bits, values_of
from clstream.graph.kinds.reductions import count, filled, fold
from clstream.graph.kinds.views import with_new_axes
from clstream.graph.nodes import Deferred, DType, Node, host
from clstream.graph.regions import Shape


def _all_axes(x: Node) -> Shape:
    return tuple(range(x.ndim))


def _countable(x: Node, room: int) -> bool:
    return not is_float(x) and digit_bits(x, room) == 8 * x.dtype.itemsize


def _value_counts(x: Node) -> Node:
    return count(x, _all_axes(x), 1 << 8 * x.dtype.itemsize, 0, None)


def _every_value(dtype: DType) -> NDArray[Any]:
    return values_of(np.arange(1 << 8 * dtype.itemsize), dtype)


def _deferred(name: str, function: Any, inputs: list[Node], shape: Shape, dtype: DType) -> Node:
    return Deferred(name=name, shape=shape, dtype=dtype, inputs=tuple(inputs), function=function)


def finite_range(x: Node, axes: Shape | None = None) -> tuple[Node, Node]:
    """Return the least and the greatest finite element. Both are NaN if there is none."""
    if not x.size:
        return (filled((), np.nan, FLOAT64),) * 2
    x = widened(x if x.ndim else with_new_axes(x, [0]))
    if is_float(x):
        x = logic.where(logic.classify("isfinite", x), x, number(np.nan))
    low, high = (fold(x, end, axes or _all_axes(x), skips_nan=True) for end in ("min", "max"))
    return low, high


def _range_for_counting(x: Node) -> Node:
    """Return `finite_range` as one array. If a pass counts the values, it gives the range too."""
    return _deferred("range", _range, [x], (2,), x.dtype if x.size else FLOAT64)


@tagged("_range")
def _range(x: Node, room: int) -> Node:
    if x.size and _countable(x, room):
        return host("range", _ends, _value_counts(x), shape=(2,), dtype=x.dtype, given=[x.dtype])
    low, high = finite_range(x)
    return pair(low, high, low.dtype)


@tagged("_ends")
def _ends(counts: NDArray[Any], dtype: DType) -> NDArray[Any]:
    return _every_value(dtype)[np.flatnonzero(counts)[[0, -1]]]


def pair(low: Node, high: Node, dtype: DType = FLOAT64) -> Node:
    return host("range", _paired, low, high, shape=(2,), dtype=dtype, given=[dtype])


def pairs(low: Node, high: Node) -> Node:
    """Put the ends of many ranges side by side, along a new last axis."""
    return host("range", _stacked, low, high, shape=(*low.shape, 2), dtype=low.dtype)


@tagged("stacked ends")
def _stacked(low: NDArray[Any], high: NDArray[Any]) -> NDArray[Any]:
    return np.stack([low, high], axis=-1)


@tagged("_paired")
def _paired(low: NDArray[Any], high: NDArray[Any], dtype: DType) -> NDArray[Any]:
    return np.array([low, high], dtype)


def even_edges(x: Node, bins: int, ends: Node | None) -> Node:
    ends = ends or _range_for_counting(widened(x))
    return host("edges", spaced, ends, shape=(bins + 1,), dtype=FLOAT64, given=[bins])


@tagged("rising")
def rising(edges: NDArray[Any]) -> NDArray[Any]:
    if edges.ndim != 1 or not np.all(edges[:-1] <= edges[1:]):
        raise InputError("The edges of bins must be a flat list of numbers that never fall.")
    return edges


def check_range(low: float, high: float) -> None:
    if not (low <= high and math.isfinite(high - low)):
        raise InputError(f"A histogram's range must be finite and rise; it is {low} to {high}.")


@tagged("_spaced")
def spaced(ends: NDArray[Any], bins: int) -> NDArray[Any]:
    low, high = (0, 1) if np.isnan(ends).any() else ends.astype(FLOAT64)
    check_range(float(low), float(high))
    margin = 0.5 if low == high else 0
    edges: NDArray[Any] = np.linspace(low - margin, high + margin, bins + 1)
    if ends.dtype.kind in "iu":
        # A 64-bit end may have been rounded inwards, so that it lies outside its own range.
        if float(edges[0]) > int(ends[0]):
            edges[0] = np.nextafter(edges[0], -np.inf)
        if float(edges[-1]) < int(ends[1]):
            edges[-1] = np.nextafter(edges[-1], np.inf)
    return edges


def histogram(x: Node, edges: Node) -> Node:
    """Count the elements between `edges`. Each bin holds its lower edge, and the last its upper one
    too."""
    shape = (edges.size - 1,)
    if not x.size:
        return filled(shape, 0, INT64)
    return _deferred("histogram", _histogram, [widened(x), edges], shape, INT64)


@tagged("_histogram")
def _histogram(x: Node, edges: Node, room: int) -> Node:
    shape, given = (edges.size - 1,), [x.dtype]
    if _countable(x, room):
        counts = _value_counts(x)
        return host("histogram", _rebin, counts, edges, shape=shape, dtype=INT64, given=given)
    least = host("edges", least_members, edges, shape=edges.shape, dtype=x.dtype, given=given)
    pieces = []
    for start in range(0, edges.size, piece := max(room // 8, 16)):
        size = min(piece, edges.size - start)
        table = host("edges", _piece, least, shape=(size,), dtype=x.dtype, given=[start, size])
        pieces.append(count(x, _all_axes(x), size + 1, None, table))
    return host("histogram", _between, edges, *pieces, shape=shape, dtype=INT64, given=given)


@tagged("_rebin")
def _rebin(counts: NDArray[Any], edges: NDArray[Any], dtype: DType) -> NDArray[Any]:
    values = _every_value(dtype)[: 2 if dtype.kind == "b" else None].astype(FLOAT64)
    below = np.append(
        np.searchsorted(values, edges[:-1]), np.searchsorted(values, edges[-1], "right")
    )
    return np.diff(np.append(0, counts.cumsum())[below])


def _integer_bounds(edges: NDArray[Any]) -> list[Any]:
    """Return the least integer in each bin, and the least one above the last bin."""
    ends = (
        edges.tolist() if edges.dtype.kind != "f" else np.clip(edges, -(2.0**65), 2.0**65).tolist()
    )
    return [*map(math.ceil, ends[:-1]), math.floor(ends[-1]) + 1]


@tagged("_least_members")
def least_members(edges: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """Return, for each edge, the least value of `dtype` that belongs above it."""
    if dtype.kind != "f":
        low, high = type_bounds(dtype)
        return np.array([min(max(bound, low), high) for bound in _integer_bounds(edges)], dtype)
    least = edges.astype(dtype)
    short = np.append(least[:-1] < edges[:-1], least[-1] <= edges[-1])
    return np.where(short, np.nextafter(least, dtype.type(np.inf)), least)


@tagged("_piece")
def _piece(table: NDArray[Any], start: int, size: int) -> NDArray[Any]:
    return table[start : start + size]


@tagged("_between")
def _between(edges: NDArray[Any], *arguments: Any) -> NDArray[Any]:
    *pieces, dtype = arguments
    below = np.concatenate([piece.cumsum()[:-1] for piece in pieces])
    if dtype.kind != "f":
        # Edges past the type's range were clamped, but every element is below them.
        top = type_bounds(dtype)[1]
        below[[bound > top for bound in _integer_bounds(edges)]] = pieces[0].sum()
    return np.diff(below)


def for_thresholds(x: Node, bins: int) -> tuple[Node, Node, Node]:
    """Return counts, edges and the range. Integers get a bin for each value, and floats `bins`."""
    ends = _range_for_counting(x)
    if is_float(x):
        edges = even_edges(x, bins, ends)
    else:
        size = min(1 << 8 * x.dtype.itemsize, OTSU_VALUES) + 1
        edges = host("edges", _unit_edges, ends, shape=(size,), dtype=FLOAT64, given=[size])
    return histogram(x, edges), edges, ends


def otsu(x: Node, bins: int) -> Node:
    dtype = FLOAT64 if is_float(x) else x.dtype
    return host("threshold_otsu", _otsu, *for_thresholds(widened(x), bins), shape=(), dtype=dtype)


@tagged("_unit_edges")
def _unit_edges(ends: NDArray[Any], size: int) -> NDArray[Any]:
    low, high = map(int, ends)
    width = math.ceil((high - low + 1) / (size - 1))
    return low - 0.5 + width * np.arange(size, dtype=FLOAT64)


@tagged("_otsu")
def _otsu(counts: NDArray[Any], edges: NDArray[Any], ends: NDArray[Any]) -> Any:
    occupied = np.flatnonzero(counts)
    if len(occupied) < 2:
        return ends[0]
    centres = (edges[:-1] + edges[1:]) / 2
    weights, offsets = counts[occupied].astype(FLOAT64), centres[occupied] - centres[0]
    best = occupied[best_split(offsets, weights)]
    return centres[best] if ends.dtype.kind == "f" else np.floor(edges[best + 1])
