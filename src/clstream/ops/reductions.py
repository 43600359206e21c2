"""These are NumPy's reductions. Each takes a pass, and reductions of the same array share it."""

from math import prod
from typing import Any

import numpy as np

from clstream.array import Array, asarray, ranked, reduced
from clstream.errors import InputError
from clstream.graph.builders.arguments import parse_axes
from clstream.graph.dtypes import float_type
from clstream.graph.kinds.maps import cast
from clstream.ops.arranging import broadcast_to, expand_dims
from clstream.ops.registry import operation

_register = operation("reductions")


@_register
def sum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Add up the elements. Unlike in NumPy, rounding errors do not add up, and a float sum of the
    whole array is float64.

    >>> cs.sum(np.uint8([[200, 100], [1, 2]]), axis=1).compute().tolist()
    [300, 3]
    """
    return reduced("sum", a, axis, keepdims)


@_register
def mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Average the elements. Unlike in NumPy, the mean is float64 over the whole array, and along an
    axis float32 unless the array is float64.

    >>> cs.mean([[1, 2], [3, 6]], axis=0).compute().tolist()
    [2.0, 4.0]
    """
    return reduced("mean", a, axis, keepdims)


@_register
def min(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Find the least element, in the array's own type. Any NaN gives NaN, as in NumPy.

    >>> cs.min([[4, 2], [3, 6]], axis=0).compute().tolist()
    [3, 2]
    """
    return reduced("min", a, axis, keepdims)


@_register
def max(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Find the greatest element, in the array's own type. Any NaN gives NaN, as in NumPy.

    >>> cs.max([[4, 2], [3, 6]], axis=0).compute().tolist()
    [4, 6]
    """
    return reduced("max", a, axis, keepdims)


@_register
def var(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    """Find the variance, with `n - ddof` as the divisor. Unlike in NumPy, rounding errors do not
    add up, and the type is that of `mean`.

    >>> cs.var([1, 5]).compute().tolist()
    4.0
    """
    return reduced("var", a, axis, keepdims, ddof)


@_register
def std(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    """Find the standard deviation. It is the square root of `var`, and has the same rules.

    >>> cs.std([1, 5]).compute().tolist()
    2.0
    """
    return reduced("std", a, axis, keepdims, ddof)


@_register
def any(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Tell whether any element is not zero, as in NumPy.

    >>> cs.any([[0, 0], [0, 6]], axis=0).compute().tolist()
    [False, True]
    """
    return reduced("any", a, axis, keepdims)


@_register
def all(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Tell whether no element is zero, as in NumPy.

    >>> cs.all([[1, 2], [0, 6]], axis=0).compute().tolist()
    [False, True]
    """
    return reduced("all", a, axis, keepdims)


@_register
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Count the elements that are not zero, as in NumPy.

    >>> cs.count_nonzero([0, 7, 7]).compute().tolist()
    2
    """
    return reduced("count_nonzero", a, axis, keepdims)


@_register
def median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Find the exact median of an array of any size. Unlike in NumPy, its type is that of `mean`,
    but float64 for integers that float32 cannot hold exactly.

    >>> cs.median([9, 1, 4, 2]).compute().tolist()
    3.0
    """
    return ranked("median", a, 50, axis, "linear", keepdims)


@_register
def percentile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    """Find exact percentiles of an array of any size. `q` is from 0 to 100, or a list, which adds a
    first axis. Of NumPy's methods there are linear, lower, higher, nearest and midpoint. The type
    is that of `median`, but lower, higher and nearest keep an integer type that the float cannot
    hold exactly.

    >>> cs.percentile([40, 10, 20], [25, 100]).compute().tolist()
    [15.0, 40.0]
    """
    return ranked("percentile", a, q, axis, method, keepdims)


@_register
def quantile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    """Apply `percentile` with a `q` from 0 to 1.

    >>> cs.quantile([40, 10, 20], [0.25, 1]).compute().tolist()
    [15.0, 40.0]
    """
    return ranked("quantile", a, q, axis, method, keepdims)


@_register
def argmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Find the first position of the least element, or of NaN, as in NumPy. Without an axis, it is
    the position in the flattened array.

    >>> cs.argmin([[4, 2], [3, 2]], axis=0).compute().tolist()
    [1, 0]
    """
    return reduced("argmin", a, axis, keepdims)


@_register
def argmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Find the first position of the greatest element, or of NaN, as in NumPy. Without an axis, it
    is the position in the flattened array.

    >>> cs.argmax([[4, 2], [7, 7]]).compute().tolist()
    2
    """
    return reduced("argmax", a, axis, keepdims)


@_register
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    """Find the weighted mean. With `returned`, also return the sum of the weights. Unlike in NumPy,
    `weights` may also broadcast to `a`, and weights that add up to 0 raise no error.

    >>> cs.average([[1, 2], [3, 6]], axis=0, weights=[3, 1]).compute().tolist()
    [1.5, 3.0]
    """
    x = asarray(a)
    axes = parse_axes(axis, x._dims)
    w = _weights(x, 1 if weights is None else weights, axes)
    total = w.sum(axes, keepdims=True)
    # Weights that are broadcast along an axis count once for each of its elements.
    total = _real(total, x) * prod(x.shape[a] for a in axes if w.shape[a] == 1)
    total = Array(total._node if keepdims else total.squeeze(axes)._node)
    if weights is None:
        result = x.mean(axes, keepdims=keepdims)
    else:
        result = _real(x * w, x).sum(axes, keepdims=keepdims) / total
    result = result._described(result._dims, x._meaning)
    return (result, broadcast_to(total, result.shape)) if returned else result


def _real(values: Array, x: Array) -> Array:
    """Give integers the float type of `x`. This rounds no more than the division does."""
    return values._with_node(cast(values._node, float_type(values._node, x._node)))


def _weights(x: Array, given: Any, axes: tuple[int, ...]) -> Array:
    """Return the weights with as many axes as `x` has."""
    w = asarray(given)
    if isinstance(given, list | tuple) and w.dtype.kind == "f":
        w = asarray(np.asarray(given, float_type(x._node)))
    if w.ndim < x.ndim and w.shape == tuple(x.shape[axis] for axis in axes):
        others = [axis for axis in range(x.ndim) if axis not in axes]
        return expand_dims(w.transpose(np.argsort(axes).tolist()), others)
    lengths = zip(w.shape[::-1], x.shape[::-1], strict=False)
    if w.ndim > x.ndim or [ours for ours, theirs in lengths if ours not in (1, theirs)]:
        raise InputError(
            f"average: weights of shape {w.shape} fit neither the array, of {x.shape}, nor the "
            "axes that it is averaged along."
        )
    return expand_dims(w, range(x.ndim - w.ndim))


@_register
def nansum(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Add up the elements that are not NaN. If there are none, the sum is 0, as in NumPy.

    >>> cs.nansum(np.float32([1, np.nan, 5])).compute().tolist()
    6.0
    """
    return reduced("nansum", a, axis, keepdims)


@_register
def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Apply `mean` to the elements that are not NaN. If there are none, the result is NaN, without
    NumPy's warning.

    >>> cs.nanmean(np.float32([1, np.nan, 5])).compute().tolist()
    3.0
    """
    return reduced("nanmean", a, axis, keepdims)


@_register
def nanmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Apply `min` to the elements that are not NaN. If there are none, the result is NaN, without
    NumPy's warning.

    >>> cs.nanmin(np.float32([1, np.nan, 5])).compute().tolist()
    1.0
    """
    return reduced("nanmin", a, axis, keepdims)


@_register
def nanmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Apply `max` to the elements that are not NaN. If there are none, the result is NaN, without
    NumPy's warning.

    >>> cs.nanmax(np.float32([1, np.nan, 5])).compute().tolist()
    5.0
    """
    return reduced("nanmax", a, axis, keepdims)


@_register
def nanvar(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    """Apply `var` to the elements that are not NaN. If there are none, the result is NaN, without
    NumPy's warning.

    >>> cs.nanvar(np.float32([1, np.nan, 5])).compute().tolist()
    4.0
    """
    return reduced("nanvar", a, axis, keepdims, ddof)


@_register
def nanstd(a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    """Apply `std` to the elements that are not NaN. If there are none, the result is NaN, without
    NumPy's warning.

    >>> cs.nanstd(np.float32([1, np.nan, 5])).compute().tolist()
    2.0
    """
    return reduced("nanstd", a, axis, keepdims, ddof)


@_register
def nanmedian(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Apply `median` to the elements that are not NaN. If there are none, the result is NaN,
    without NumPy's warning.

    >>> cs.nanmedian(np.float32([1, np.nan, 5])).compute().tolist()
    3.0
    """
    return ranked("nanmedian", a, 50, axis, "linear", keepdims)


@_register
def nanpercentile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    """Apply `percentile` to the elements that are not NaN. If there are none, the result is NaN,
    without NumPy's warning.

    >>> cs.nanpercentile(np.float32([1, np.nan, 5]), 25).compute().tolist()
    2.0
    """
    return ranked("nanpercentile", a, q, axis, method, keepdims)


@_register
def nanquantile(
    a: Any, q: Any, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    """Apply `nanpercentile` with a `q` from 0 to 1.

    >>> cs.nanquantile(np.float32([1, np.nan, 5]), 0.25).compute().tolist()
    2.0
    """
    return ranked("nanquantile", a, q, axis, method, keepdims)


@_register
def nanargmin(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Apply `argmin` to the elements that are not NaN. If there are none, the job fails, as NumPy
    does.

    >>> cs.nanargmin(np.float32([np.nan, 5, 1])).compute().tolist()
    2
    """
    return reduced("nanargmin", a, axis, keepdims)


@_register
def nanargmax(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Apply `argmax` to the elements that are not NaN. If there are none, the job fails, as NumPy
    does.

    >>> cs.nanargmax(np.float32([np.nan, 5, 1])).compute().tolist()
    1
    """
    return reduced("nanargmax", a, axis, keepdims)
