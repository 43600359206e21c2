"""These functions put the lines of an array in order, as in NumPy."""

from typing import Any

from clstream.array import Array, asarray
from clstream.errors import IndexingError, InputError, UnsupportedError
from clstream.graph.dims import broadcast_dims, without_coordinates
from clstream.graph.kinds import lines, views
from clstream.ops.arranging import along_axis
from clstream.ops.registry import operation

_register = operation("along an axis")
_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


@_register
def sort(
    a: Any, axis: int | str | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Array:
    """Sort each line, with NaN last. Unlike in NumPy, it is stable whatever `kind` says.

    >>> cs.sort([[3, 1], [2, 4]], axis=0).compute().tolist()
    [[2, 1], [3, 4]]
    """
    return _sort(a, axis, kind, gives_order=False)


@_register
def argsort(
    a: Any, axis: int | str | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Array:
    """Find the positions that sort each line. Unlike in NumPy, equal elements keep their order
    whatever `kind` says.

    >>> cs.argsort([7, 2, 7, 1]).compute().tolist()
    [3, 1, 0, 2]
    """
    return _sort(a, axis, kind, gives_order=True)


@_register
def take_along_axis(arr: Any, indices: Any, axis: int | str | None = -1) -> Array:
    """Pick from each line the elements that `indices` names, as in NumPy. It undoes or repeats
    what `argsort` and `argmax` have found.

    >>> cs.take_along_axis([[5, 9], [8, 6]], [[1], [0]], axis=1).compute().tolist()
    [[9], [8]]
    """
    (x, along), at = along_axis(arr, axis), asarray(indices)
    if at.dtype.kind not in "iu":
        raise UnsupportedError(f"take_along_axis: indices must be whole numbers, not {at.dtype}.")
    if at.ndim != x.ndim:
        raise InputError(
            f"take_along_axis: indices need {x.ndim} axes, as the array has, not {at.ndim}. With "
            "argmax, use keepdims=True."
        )
    shapes = [views.resized(y.shape, along, at.shape[along]) for y in (x, at)]
    if any(a != b and 1 not in (a, b) for a, b in zip(*shapes, strict=True)):
        raise IndexingError(
            f"take_along_axis: shapes {x.shape} and {at.shape} may differ only on axis {along}, "
            "or where one has a length of 1."
        )
    node = lines.take_along(x._node, at._node, along)
    operands = [(shapes[0], without_coordinates(x._dims, along, 0)), (at.shape, at._dims)]
    return Array(node, broadcast_dims(operands, node.shape), x._meaning)


def _sort(a: Any, axis: Any, kind: Any, gives_order: bool) -> Array:
    if kind not in _KINDS:
        raise InputError(f"kind must be one of {', '.join(map(str, _KINDS))}, not {kind!r:.40}.")
    x, along = along_axis(a, axis)
    node = lines.sort(x._node, along, gives_order=gives_order)
    return Array(node, without_coordinates(x._dims, along), None if gives_order else x._meaning)
