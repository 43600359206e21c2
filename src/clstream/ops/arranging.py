"""These functions rearrange the elements of an array, as in NumPy."""

from functools import reduce
from math import prod
from typing import Any

import numpy as np

from clstream.array import Array, as_numpy, asarray
from clstream.errors import InputError, UnsupportedError
from clstream.graph.builders.arguments import (
    as_list,
    parse_axes,
    parse_axis,
    parse_shape,
    whole_number,
)
from clstream.graph.dims import agreed, joined, without_coordinates
from clstream.graph.kinds import reshapes, views
from clstream.graph.nodes import Node, Read
from clstream.graph.reshaped import spliced
from clstream.ops.registry import operation

_register = operation("views")


@_register
def transpose(a: Any, axes: Any = None) -> Array:
    """Put the axes in another order, as in NumPy. By default, they are reversed.

    >>> cs.transpose(np.zeros((2, 3, 4), "uint8"), (1, 0, 2)).shape
    (3, 2, 4)
    """
    return asarray(a).transpose(axes)


@_register
def moveaxis(a: Any, source: Any, destination: Any) -> Array:
    """Move some axes to new positions, as in NumPy. The others keep their order.

    >>> cs.moveaxis(cs.zeros((2, 3, 4)), 0, -1).shape
    (3, 4, 2)
    """
    x = asarray(a)
    moved, places = parse_axes(source, x._dims), parse_axes(destination, x._dims)
    if len(moved) != len(places):
        raise InputError(
            f"moveaxis: {len(moved)} axes cannot go to {len(places)} positions. Give one position "
            "for each axis."
        )
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return x.transpose(order)


@_register
def swapaxes(a: Any, axis1: int | str, axis2: int | str) -> Array:
    """Exchange two axes, as in NumPy.

    >>> cs.swapaxes(cs.zeros((2, 3, 4)), 0, 1).shape
    (3, 2, 4)
    """
    x = asarray(a)
    first, second = parse_axis(axis1, x._dims), parse_axis(axis2, x._dims)
    return x.transpose([{first: second, second: first}.get(axis, axis) for axis in range(x.ndim)])


@_register
def flip(m: Any, axis: Any = None) -> Array:
    """Reverse the order of the elements along some axes, or along all, as in NumPy.

    >>> cs.flip([[1, 2], [3, 4]], 1).compute().tolist()
    [[2, 1], [4, 3]]
    """
    x = asarray(m)
    axes = parse_axes(axis, x._dims)
    return x[tuple(slice(None, None, -1 if a in axes else 1) for a in range(x.ndim))]


@_register
def roll(a: Any, shift: Any, axis: Any = None) -> Array:
    """Shift the elements along some axes, as in NumPy. Those that leave one end enter the other,
    and the axis loses its coordinates.

    >>> cs.roll([1, 2, 3, 4], 1).compute().tolist()
    [4, 1, 2, 3]
    """
    x = asarray(a)
    if axis is None:
        axis = 0
        if x.ndim != 1:
            return reshape(roll(ravel(x), shift), x.shape)
    axes, shifts = as_list(axis), as_list(shift)
    if len(axes) != len(shifts) and 1 not in (len(axes), len(shifts)):
        raise InputError(
            f"roll: there are {len(shifts)} shifts for {len(axes)} axes. Give one shift, or one "
            "for each axis."
        )
    node, dims = x._node, x._dims
    for number in range(max(len(axes), len(shifts)) if axes and shifts else 0):
        along = parse_axis(axes[number % len(axes)], dims)
        span, steps = range(x.shape[along]), whole_number(shifts[number % len(shifts)], "shift")
        if cut := -steps % max(len(span), 1):
            parts = [views.sliced(node, along, part) for part in (span[cut:], span[:cut])]
            node, dims = views.concatenate(parts, along), without_coordinates(dims, along)
    return Array(node, dims, x._attrs)


@_register
def expand_dims(a: Any, axis: Any) -> Array:
    """Add axes of length 1 at the given positions of the result, as in NumPy.

    >>> cs.expand_dims([1, 2], (0, 2)).shape
    (1, 2, 1)
    """
    x, given = asarray(a), as_list(axis)
    _refuse_names("expand_dims", given)
    new = parse_axes(given, (None,) * (ndim := x.ndim + len(given)))
    return x[tuple(None if place in new else slice(None) for place in range(ndim))]


@_register
def broadcast_to(array: Any, shape: Any) -> Array:
    """Repeat an array along new first axes, and along its axes of length 1, as in NumPy.

    >>> cs.broadcast_to([1, 2], (2, 2)).compute().tolist()
    [[1, 2], [1, 2]]
    """
    x, lengths = asarray(array), parse_shape(shape)
    pairs = list(zip(x.shape, lengths[len(lengths) - x.ndim :], strict=False))
    if len(lengths) < x.ndim or any(old not in (1, new) for old, new in pairs):
        raise InputError(f"broadcast_to: the shape {x.shape} does not broadcast to {lengths}.")
    dims = x._dims
    for axis, (old, new) in enumerate(pairs):
        dims = dims if old == new else without_coordinates(dims, axis)
    dims = (None,) * (len(lengths) - x.ndim) + dims
    return Array(views.broadcast_to(x._node, lengths), dims, x._attrs)


@_register
def reshape(a: Any, shape: Any, order: str = "C") -> Array:
    """Give the elements another shape, one length of which may be -1, as in NumPy. An axis that is
    neither split nor merged keeps its name.

    >>> cs.reshape([1, 2, 3, 4], (-1, 2)).compute().tolist()
    [[1, 2], [3, 4]]
    """
    x = asarray(a)
    lengths = [whole_number(n, "A length") for n in as_list(shape)]
    if order not in ("C", "F"):
        raise InputError(f"reshape: order must be 'C' or 'F', not {order!r:.40}.")
    if lengths.count(-1) == 1 and (others := -prod(lengths)) > 0:
        lengths[lengths.index(-1)] = x.size // others
    if min(lengths, default=0) < 0 or prod(lengths) != x.size:
        raise InputError(f"reshape: the {x.size:,} elements of {x.shape} do not fit {shape!r:.60}.")
    if order == "F":
        return reshape(x.T, lengths[::-1]).T
    unchanged = {(prod(x.shape[:a]), x.shape[a]): x._dims[a] for a in reversed(range(x.ndim))}
    dims = tuple(unchanged.pop((prod(lengths[:a]), n), None) for a, n in enumerate(lengths))
    node = reshapes.reshape(x._node, tuple(lengths))
    return Array(node, x._dims if node.shape == x.shape else dims, x._attrs)


@_register
def ravel(a: Any, order: str = "C") -> Array:
    """Put all elements along one axis, as in NumPy.

    >>> cs.ravel([[1, 2], [3, 4]]).compute().tolist()
    [1, 2, 3, 4]
    """
    return reshape(a, -1, order)


@_register
def repeat(a: Any, repeats: Any, axis: int | str | None = None) -> Array:
    """Repeat each element along an axis, as in NumPy. `repeats` is one count, or a count for each
    element.

    >>> cs.repeat([[1, 2]], 2, axis=1).compute().tolist()
    [[1, 1, 2, 2]]
    """
    (x, along), counts = along_axis(a, axis), as_numpy(repeats, "repeats")
    length = x.shape[along]
    is_count = not counts.size or (counts.dtype.kind != "f" and counts.min() >= 0)
    if not is_count or counts.shape not in ((), (1,), (length,)):
        raise InputError(
            f"repeat: repeats must be one count from 0 up, or {length} such counts, not "
            f"{repeats!r:.60}."
        )
    if counts.size != 1:
        return x.isel({along: np.repeat(np.arange(length), counts.astype(int))})
    count = int(counts.item())
    shape = parse_shape(views.resized(x.shape, along, length * count))
    copies = views.with_new_axes(x._node, [along + 1])
    copies = views.broadcast_to(copies, views.resized(copies.shape, along + 1, count))
    share = count and 1 / count
    dims = x._dims if count == 1 else without_coordinates(x._dims, along, share, (share - 1) / 2)
    return Array(reshapes.reshape(copies, shape), dims, x._attrs)


@_register
def squeeze(a: Any, axis: Any = None) -> Array:
    """Remove axes of length 1, as in NumPy.

    >>> cs.squeeze(np.zeros((1, 3, 1), "uint8")).shape
    (3,)
    """
    return asarray(a).squeeze(axis)


@_register
def persist(x: Any) -> Array:
    """Return the same array, which a job computes once and keeps, in memory or in scratch.

    The result is lazy, unlike dask's. The planner already keeps a result where it expects that to
    save time, so use this where you know better: after a slow kernel of your own, for example.

    >>> smooth = cs.persist(cs.gaussian_filter(np.ones((4, 4), "float32"), 1))
    >>> (smooth / smooth.max()).plan().schedule[0]["purpose"]
    'keep persist (in memory)'
    """
    x = asarray(x)
    return Array(views.persist(x._node), x._dims, x._attrs)


@_register
def concatenate(arrays: Any, axis: int | str = 0) -> Array:
    """Join arrays along an axis that they have. Unlike in NumPy, `axis` cannot be None, and
    different types give the same type as in `where`.

    >>> cs.concatenate([np.uint8([1, 200]), np.int8([-3])]).compute()
    array([  1, 200,  -3], dtype=int16)
    """
    parts = _parse_arrays("concatenate", arrays)
    first = parts[0]
    along = parse_axis(axis, first._dims)
    for part in parts:
        others = [x.shape[:along] + x.shape[along + 1 :] for x in (first, part)]
        if part.ndim != first.ndim or others[0] != others[1]:
            raise InputError(
                f"concatenate: shapes {first.shape} and {part.shape} may differ only on axis "
                f"{along}."
            )
    dims = tuple(
        joined(shared) if position == along else reduce(agreed, shared)
        for position, shared in enumerate(zip(*(part._dims for part in parts), strict=True))
    )
    attrs = {
        name: value
        for name, value in first._meaning.items()
        if all(np.array_equal(part._attrs.get(name, ""), value) for part in parts)
    }
    return Array(views.concatenate([part._node for part in parts], along), dims, attrs)


@_register
def stack(arrays: Any, axis: int = 0) -> Array:
    """Join arrays of one shape along a new axis. Different types give the same type as in `where`.

    >>> cs.stack([[1, 2], [3, 4]], axis=1).compute().tolist()
    [[1, 3], [2, 4]]
    """
    parts = _parse_arrays("stack", arrays)
    if len(shapes := list(dict.fromkeys(part.shape for part in parts))) > 1:
        raise InputError(f"stack needs arrays of one shape, not {shapes[0]} and {shapes[1]}.")
    _refuse_names("stack", [axis])
    along = parse_axis(axis, (None,) * (parts[0].ndim + 1))
    slices = [
        Array(_as_slice(x._node, along), spliced(x._dims, along, 0, [None]), x._attrs)
        for x in parts
    ]
    return concatenate(slices, along)


def along_axis(a: Any, axis: Any) -> tuple[Array, int]:
    """Return an array and the number of its axis. As in NumPy, None flattens the array first."""
    x = ravel(a) if axis is None else asarray(a)
    return x, parse_axis(0 if axis is None else axis, x._dims)


def _refuse_names(name: str, new_axes: Any) -> None:
    if any(isinstance(axis, str) for axis in new_axes):
        raise UnsupportedError(
            f"{name} adds an axis, which has no name yet. Give its position as a number, and name "
            "it afterwards with with_metadata."
        )


def _parse_arrays(name: str, arrays: Any) -> list[Array]:
    if not isinstance(arrays, list | tuple) or not arrays:
        raise UnsupportedError(f"{name} takes a list of arrays: {name}([a, b], axis=0).")
    return [asarray(part) for part in arrays]


def _as_slice(x: Node, axis: int) -> Node:
    """Add an axis of length 1. If possible the source adds it, so that any number of files can be
    joined into one source."""
    if isinstance(x, Read) and axis < x.ndim and x.size:
        regrouping = reshapes.Regrouping(axis, range(x.shape[axis]), (1, x.shape[axis]))
        if regrouped := reshapes.at_sources(x, regrouping):
            return regrouped
    return views.with_new_axes(x, [axis])
