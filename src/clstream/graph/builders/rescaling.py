"""Rescaling stretches one range of values to another."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.builders import arithmetic, logic
from clstream.graph.dtypes import INT64, UINT64, float_type, is_float
from clstream.graph.fingerprint import Revision, tagged
from clstream.graph.kinds.maps import astype, cast, mapped, number, promoted, unchecked
from clstream.graph.nodes import DType, Node, Number, host

Range = tuple[Node, Node]

_WIDE_RANGE = Revision(1, "rescale_intensity overflowed on a range wider than the largest float")


def rescaled(x: Node, old: Range, new: Range, dtype: DType) -> Node:
    """Clip `x` to the `old` range, and stretch that to the `new` one."""
    (low, high), (bottom, top), real = old, new, float_type(x)
    if any(map(is_float, (x, low, high))):
        x, low, high = promoted(x, real), cast(low, real), cast(high, real)
    # An empty range is not stretched. Its one value is only clipped to the new range.
    is_empty = logic.compare("equal", low, high)
    bottom = logic.where(is_empty, logic.clip(low, bottom, top), bottom)
    span = logic.where(is_empty, number(1), rise(high, low))
    share = unchecked(arithmetic.divide(rise(logic.clip(x, low, high), low), span), "rounded")
    share = _guard_overflow(share, old, _share_in_halves)
    extent = host("extent", _extent, bottom, top, shape=(), dtype=real)
    scaled = _guard_overflow(
        arithmetic.add(arithmetic.multiply(share, extent), bottom), new, _stretch_in_halves
    )
    # The top of a wide integer type is rounded up as a float, and clamping only undoes that.
    return unchecked(astype(scaled, dtype, rounding=True), "clamped")


def rise(high: Node, low: Node) -> Node:
    """Return a difference that is not negative, and so is exact even for 64-bit integers."""
    difference = unchecked(arithmetic.subtract(high, low), "wrapped")
    return cast(difference, UINT64) if difference.dtype == INT64 else difference


def _guard_overflow(node: Node, ends: Range, rewrite: Callable[[Node], Node]) -> Node:
    """Make the planner compute `node` by `rewrite`, if the range may be too wide for a float.

    Any other range gives the same bits, so only a range that is known to be too wide gets a
    revision.
    """
    low, high = ends
    if isinstance(low, Number) and isinstance(high, Number):
        is_wide = _factor(low.value, high.value, node.dtype) < 1
        return replace(node, rewrite=rewrite, revision=_WIDE_RANGE) if is_wide else node
    return replace(node, rewrite=rewrite) if is_float(low) and is_float(high) else node


def _share_in_halves(share: Node) -> Node:
    (x, low), (is_empty, one, width) = (part.inputs for part in share.inputs)
    high, real = width.inputs[0], share.dtype
    factor = host("factor", _factor, low, high, shape=(), dtype=real, given=[real])
    low, high = (arithmetic.multiply(end, factor) for end in (low, high))
    above = mapped("subtract", "{0} * {1} - {2}", _scaled_rise, [x, factor, low], real, real)
    return arithmetic.divide(above, logic.where(is_empty, one, rise(high, low)))


def _stretch_in_halves(scaled: Node) -> Node:
    share, extent = scaled.inputs[0].inputs
    factor = host(
        "factor", _factor, *extent.inputs, shape=(), dtype=extent.dtype, given=[extent.dtype]
    )
    bottom, top = (arithmetic.multiply(end, factor) for end in extent.inputs)
    extent = host("extent", _extent, bottom, top, shape=(), dtype=extent.dtype)
    return arithmetic.divide(arithmetic.add(arithmetic.multiply(share, extent), bottom), factor)


@tagged("range_factor")
def _factor(low: Any, high: Any, real: DType) -> float:
    """Return 0.5 for a range that is too wide for `real`, and otherwise 1."""
    return 0.5 if abs(float(high) - float(low)) > float(np.finfo(real).max) else 1


@tagged("scaled_rise")
def _scaled_rise(x: NDArray[Any], factor: NDArray[Any], low: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(x * factor - low)


@tagged("_extent")
def _extent(bottom: NDArray[Any], top: NDArray[Any]) -> float:
    return float(top) - float(bottom)
