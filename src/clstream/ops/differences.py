"""These are NumPy's running sums and differences."""

from typing import Any

import numpy as np

from clstream.array import Array, as_numpy, asarray
from clstream.errors import InputError
from clstream.graph.builders.arguments import parse_axes, parse_axis, whole_number
from clstream.graph.dtypes import float_type
from clstream.graph.kinds import lines, maps, views
from clstream.graph.nodes import refuse_complex
from clstream.graph.reshaped import spliced
from clstream.ops.arranging import along_axis, broadcast_to, concatenate
from clstream.ops.elements import where
from clstream.ops.registry import operation

_register = operation("along an axis")


@_register
def cumsum(a: Any, axis: int | str | None = None) -> Array:
    """Find the running sums along an axis. Unlike in NumPy, rounding errors do not add up.

    >>> cs.cumsum(np.uint8([[200, 100], [100, 2]]), axis=0).compute().tolist()
    [[200, 100], [300, 102]]
    """
    x, along = along_axis(a, axis)
    return Array(lines.cumsum(x._node, along), x._dims)


@_register
def nancumsum(a: Any, axis: int | str | None = None) -> Array:
    """Apply `cumsum` with 0 in place of NaN, as in NumPy.

    >>> cs.nancumsum(np.float32([1, np.nan, 5])).compute().tolist()
    [1.0, 1.0, 6.0]
    """
    x = asarray(a)
    return cumsum(where(x == x, x, 0) if x.dtype.kind in "fc" else x, axis)


@_register
def diff(
    a: Any, n: int = 1, axis: int | str = -1, prepend: Any = None, append: Any = None
) -> Array:
    """Subtract from each element the one before it, and do this `n` times. Each difference has the
    coordinate of the later element. Unlike in NumPy, integers get a wider type, so that nothing
    wraps around.

    >>> cs.diff(np.uint8([5, 9, 2])).compute().tolist()
    [4, -7]
    """
    x = asarray(a)
    along, order = parse_axis(axis, x._dims), whole_number(n, "n")
    if order < 0:
        raise InputError(f"diff: n cannot be negative, but it is {order}.")
    if not order:
        return x
    edge = views.resized(x.shape, along, 1)
    parts = [_end_values(end, x, edge) for end in (prepend, x, append) if end is not None]
    x = concatenate(parts, along) if len(parts) > 1 else x
    for _ in range(order):
        later, earlier = _part(x, along, 1, None), Array(_part(x, along, 0, -1)._node)
        x = later != earlier if x.dtype == bool else later - earlier
    return x


@_register
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    """Find the slope along each axis, by central differences. `varargs` has the spacing or the
    coordinates of each. Several axes give a tuple. Unlike in NumPy, integers give float32.

    >>> cs.gradient([1, 2, 4, 8], 0.5).compute().tolist()
    [2.0, 3.0, 6.0, 8.0]
    """
    x = asarray(f)
    refuse_complex("gradient", [x._node])
    axes = parse_axes(axis, x._dims)
    if edge_order not in (1, 2):
        raise InputError(f"gradient: edge_order must be 1 or 2, not {edge_order!r:.40}.")
    spacings = [as_numpy(given, "The spacing") for given in varargs or [1]]
    if len(spacings) == 1 and not spacings[0].ndim:
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise InputError(
            f"gradient: there are {len(spacings)} spacings for {len(axes)} axes. Give one number, "
            "or a spacing for each axis."
        )
    slopes = [_slope(x, *pair, edge_order) for pair in zip(axes, spacings, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _end_values(end: Any, x: Array, edge: tuple[int, ...]) -> Array:
    """Return the values to put at one end of `x`. A single number becomes one slice, and does not
    widen an array of floats."""
    if (given := asarray(end)).ndim:
        return given
    return broadcast_to(given.astype(x.dtype) if x.dtype.kind == "f" else given, edge)


def _part(x: Array, axis: int, start: int, stop: int | None) -> Array:
    return x[(*[slice(None)] * axis, slice(start, stop))]


def _slope(x: Array, axis: int, spacing: Any, edge_order: int) -> Array:
    length, real, bare = x.shape[axis], float_type(x._node), Array(x._node)
    if length <= edge_order:
        raise InputError(
            f"gradient: axis {axis} needs at least {edge_order + 1} elements, not {length}."
        )
    if spacing.shape not in ((), (length,)):
        raise InputError(f"gradient: axis {axis} takes a spacing, or {length} coordinates.")
    steps = np.diff(spacing.astype(float)) if spacing.ndim else np.full(2, spacing, float)

    def rise(start: int, stop: int | None, distance: int = 1) -> Array:
        part = _part(bare, axis, start, stop)
        # Integers are subtracted exactly, before they are rounded.
        change = _part(part, axis, distance, None) - _part(part, axis, 0, -distance)
        return Array(maps.cast(change._node, real))

    def along(values: Any) -> Any:
        return values.astype(real).reshape(spliced((1,) * x.ndim, axis, 1, [-1]))

    first, last = rise(0, 2) / steps[0], rise(-2, None) / steps[-1]
    if edge_order == 2:
        first += (first - rise(1, 3) / steps[1]) * (steps[0] / steps[:2].sum())
        last += (last - rise(-3, -1) / steps[-2]) * (steps[-1] / steps[-2:].sum())
    if (steps == steps[0]).all():
        inner = rise(0, None, 2) / (2 * steps[0])
    else:
        before, after = steps[:-1], steps[1:]
        inner = rise(0, -1) * along(after / before / (before + after))
        inner += rise(1, None) * along(before / after / (before + after))
    return Array(views.concatenate([part._node for part in (first, inner, last)], axis), x._dims)
