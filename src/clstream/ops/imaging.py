"""These functions rescale intensities, bin elements and remove outliers."""

from functools import partial
from typing import Any

import numpy as np

from clstream.array import Array, asarray, elementwise
from clstream.errors import InputError
from clstream.graph.builders import arithmetic, histograms, logic
from clstream.graph.builders.arguments import finite_number, whole_number
from clstream.graph.builders.rescaling import rescaled, rise
from clstream.graph.dtypes import float_type, parse_dtype, type_bounds
from clstream.graph.kinds import maps, windows
from clstream.graph.nodes import DType, Node
from clstream.ops.counting import range_ends
from clstream.ops.placement import filtered_axes, per_axis
from clstream.ops.ranks import median_filter
from clstream.ops.registry import operation

_register = operation("imaging")
_CAMERA_BITS = {"uint10": 10, "uint12": 12, "uint14": 14}


@_register
def rescale_intensity(image: Any, in_range: Any = "image", out_range: Any = None) -> Array:
    """Clip to `in_range`, and stretch that to `out_range`. A range is a pair, whose ends may be
    lazy; "image", for the least and greatest finite elements; "dtype"; or a type. A pair as
    `out_range` gives floats, and a type gives that type. Unlike in scikit-image, `out_range` is
    required, NaN changes no other element, and integers are rounded rather than truncated.

    >>> cs.rescale_intensity([10, 20, 50], out_range=(0, 100)).compute().round()
    array([  0.,  25., 100.], dtype=float32)
    """
    x = asarray(image)
    in_range, out_range = _with_type_by_name(in_range), _with_type_by_name(out_range)
    if out_range is None:
        raise InputError("rescale_intensity needs out_range, such as (0, 1) or 'uint8'.")
    node, real = x._node, float_type(x._node)
    low, high = _parse_range(node, in_range, "in_range")
    bottom, top = _parse_range(node, out_range, "out_range")
    dtype = _named_type(node, out_range) if isinstance(out_range, str) else real
    if isinstance(out_range, str) and out_range != "image":
        # As in scikit-image, data that is not negative uses only the upper half of a signed type.
        signed = logic.compare("less", low, maps.number(0))
        bottom = logic.where(signed, bottom, maps.number(0))
    return Array(rescaled(node, (low, high), (bottom, top), dtype), x._dims)


@_register
def downscale_local_mean(image: Any, factors: Any, *, skipna: bool = False) -> Array:
    """Average each box of `factors` elements. Unlike in scikit-image, a box at an edge averages
    only the elements inside the array, so there is no `cval`, and integers give float32. `skipna`
    leaves out NaN.

    >>> cs.downscale_local_mean([1, 3, 6, 8, 9], 2).compute()
    array([2., 7., 9.], dtype=float32)
    """
    x, axes = filtered_axes(image, None)
    sizes = tuple(whole_number(n, "A factor") for n in per_axis(factors, axes, "factors"))
    if min(sizes, default=1) < 1:
        raise InputError(f"factors must be at least 1, not {factors!r:.60}.")
    dims = tuple(dim and dim.binned(n) for dim, n in zip(x._dims, sizes, strict=True))
    if not (skipna and x.dtype.kind == "f"):
        return Array(windows.binned(x._node, sizes), dims, x._meaning)
    is_valid = logic.compare("equal", x._node, x._node)
    values = logic.where(is_valid, x._node, maps.number(0))
    means = (windows.binned(y, sizes) for y in (values, maps.cast(is_valid, values.dtype)))
    return Array(arithmetic.divide(*means), dims, x._meaning)


@_register
def remove_outliers(
    x: Any, *, threshold: Any, size: Any = 3, axes: Any = None, which: str = "bright"
) -> Array:
    """Put the local median where an element is further than `threshold` from it: above it
    ("bright"), below it ("dark") or either ("both"). The type is kept, and an element whose window
    holds NaN is left alone.

    >>> cs.remove_outliers([5, 6, 900, 7, 5], threshold=100).compute()
    array([5, 6, 7, 7, 5])
    """
    if not isinstance(which, str) or which not in ("bright", "dark", "both"):
        raise InputError(
            f"remove_outliers: which must be 'bright', 'dark' or 'both', not {which!r:.40}."
        )
    if (
        isinstance(threshold, int | float | np.generic)
        and finite_number(threshold, "threshold") < 0
    ):
        raise InputError(
            "remove_outliers: threshold cannot be negative. For dark outliers, use which='dark'."
        )
    x = asarray(x)
    result = elementwise(
        partial(_replace_outliers, which), x, median_filter(x, size, axes=axes), threshold
    )
    return result._described(result._dims, x._meaning)


def _replace_outliers(which: str, x: Node, median: Node, threshold: Node) -> Node:
    above = median if which == "dark" else logic.maximum(x, median)
    below = median if which == "bright" else logic.minimum(x, median)
    is_far = logic.compare("greater", rise(above, below), threshold)
    return maps.cast(logic.where(is_far, median, x), x.dtype)


def _with_type_by_name(given: Any) -> Any:
    return parse_dtype(given).name if isinstance(given, type | np.dtype) else given


def _named_type(x: Node, name: str) -> DType:
    if name in ("image", "dtype"):
        return x.dtype
    return parse_dtype("uint16" if name in _CAMERA_BITS else name)


def _parse_range(x: Node, given: Any, what: str) -> tuple[Node, Node]:
    if not isinstance(given, str):
        return range_ends(given, what)
    if given == "image":
        return histograms.finite_range(x)
    dtype = _named_type(x, given)
    low, high = (-1, 1) if dtype.kind == "f" else type_bounds(dtype)
    return maps.number(low), maps.number(
        2 ** _CAMERA_BITS[given] - 1 if given in _CAMERA_BITS else high
    )
