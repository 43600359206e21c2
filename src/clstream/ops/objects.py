"""These functions find the connected objects of a mask, and fill, drop or renumber them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.array import Array, asarray
from clstream.errors import InputError, UnsupportedError, WindowError
from clstream.graph.builders import logic, objects, relabelling
from clstream.graph.builders.arguments import finite_number, whole_number
from clstream.graph.dtypes import BOOL, fitted, parse_dtype
from clstream.graph.kinds.maps import cast, number
from clstream.graph.kinds.reductions import filled
from clstream.graph.nodes import Node
from clstream.ops.binary import erode_and_dilate
from clstream.ops.neighbourhood import DILATE, neighbourhood
from clstream.ops.placement import filtered_axes, parse_taps, placed_taps
from clstream.ops.registry import operation
from clstream.ops.structures import generate_binary_structure

_register = operation("morphology")
_not = logic.UFUNCS["logical_not"]


@_register
def label(
    input: Any, structure: Any = None, output: Any = None, *, axes: Any = None
) -> tuple[Array, Array]:
    """Number the connected objects, and return the pair `(labels, count)`. Both are lazy.

    The numbers are SciPy's, and so is the type: `int32`, or `int64` from 2**31 - 2 elements on.
    The job fails if there are more objects than the type can number.

    >>> labels, count = cs.label([[1, 1, 0, 1], [0, 0, 1, 1], [1, 0, 0, 0]])
    >>> labels.compute().tolist(), int(count)
    ([[1, 1, 0, 2], [0, 0, 2, 2], [3, 0, 0, 0]], 3)
    """
    x, along = filtered_axes(input, axes)
    if not isinstance(output, str | type | np.dtype | None):
        raise UnsupportedError(
            "label takes only a type as `output`, since it returns a new lazy array. To fill an "
            "array or a file, store the result there."
        )
    dtype = objects.label_type(x.size) if output is None else parse_dtype(output)
    if dtype.kind not in "iu":
        raise UnsupportedError(f"label numbers objects with integers, and not with {dtype}.")
    given = generate_binary_structure(len(along), 1) if structure is None else structure
    taps = parse_taps(given, along, "structure").astype(bool)
    if set(taps.shape) - {3}:
        raise WindowError(f"structure must have the length 3 along each axis, not {taps.shape}.")
    if not np.array_equal(taps, np.flip(taps)):
        raise WindowError("structure must be symmetric about its centre.")
    taps = taps.reshape(placed_taps(x.ndim, along, taps, 0, "constant").shape)
    labels, count = objects.labelled("label", cast(x._node, BOOL), taps, dtype)
    return _like(x, labels), Array(count)


@_register
def binary_propagation(
    input: Any,
    structure: Any = None,
    mask: Any = None,
    *,
    border_value: int = 0,
    origin: Any = 0,
    axes: Any = None,
) -> Array:
    """Dilate the input within `mask` until nothing changes.

    This takes two passes if the structure is symmetric, has its centre, and is at most 3 long.
    Any other structure takes a pass for every eight steps.

    >>> seeds, mask = [0, 1, 0, 0, 0, 0], [1, 1, 1, 0, 1, 1]
    >>> cs.binary_propagation(seeds, mask=mask).compute().astype(int).tolist()
    [1, 1, 1, 0, 0, 0]
    """
    window = structure, -1, mask, border_value, origin, axes
    return erode_and_dilate("binary_propagation", [DILATE], input, *window)


@_register
def binary_fill_holes(
    input: Any, structure: Any = None, *, origin: Any = 0, axes: Any = None
) -> Array:
    """Fill the parts of the background that the structure does not connect to the array's edge.

    With `axes`, each plane or line along them is filled on its own.

    >>> cs.binary_fill_holes([0, 1, 0, 0, 1, 0]).compute().astype(int).tolist()
    [0, 1, 1, 1, 1, 0]
    """
    x = asarray(input)
    nothing, background = _like(x, filled(x.shape, False, BOOL)), _like(x, _not(x._node))
    window = structure, -1, background, 1, origin, axes
    return ~erode_and_dilate("binary_fill_holes", [DILATE], nothing, *window)


@_register
def remove_small_objects(ar: Any, *, max_size: int = 64, connectivity: int = 1) -> Array:
    """Set the objects that have at most `max_size` elements to zero, as scikit-image does.

    In a mask, elements touch if they differ along at most `connectivity` axes. An array of integers
    is taken as labels, and all elements with the same label are one object.

    >>> mask = np.array([1, 1, 1, 0, 1, 1, 0, 1], bool)
    >>> cs.remove_small_objects(mask, max_size=2).compute().astype(int).tolist()
    [1, 1, 1, 0, 0, 0, 0, 0]
    """
    name = "remove_small_objects"
    x = _parse_labels(name, ar)
    return _like(x, _remove_small(name, x._node, max_size, connectivity))


@_register
def remove_small_holes(ar: Any, *, max_size: int = 64, connectivity: int = 1) -> Array:
    """Fill the parts of the background that have at most `max_size` elements, and return a mask.

    As in scikit-image, a part at the array's edge counts too. `connectivity` is the background's.

    >>> mask = np.array([0, 0, 0, 1, 0, 1, 1, 0], bool)
    >>> cs.remove_small_holes(mask, max_size=2).compute().astype(int).tolist()
    [0, 0, 0, 1, 1, 1, 1, 1]
    """
    name = "remove_small_holes"
    x = _parse_labels(name, ar)
    return _like(x, _not(_remove_small(name, _not(x._node), max_size, connectivity)))


@_register
def clear_border(labels: Any, buffer_size: int = 0, bgval: Any = 0, mask: Any = None) -> Array:
    """Set the objects that come within `buffer_size` of the array's edge to `bgval`.

    With a `mask`, the objects that reach outside it are cleared instead. As in scikit-image, an
    object is a connected region of equal values, corners touch too, and the background gets `bgval`
    if any of it is at the edge. Unlike there, the input has to be a mask or integers.

    >>> cs.clear_border([1, 1, 0, 2, 2, 0, 3]).compute().tolist()
    [0, 0, 0, 2, 2, 0, 0]
    """
    name = "clear_border"
    x = _parse_labels(name, labels)
    fill = fitted(bgval, x.dtype, "bgval")
    if not x.size:
        return x
    if mask is None:
        border = _border(name, x, whole_number(buffer_size, "buffer_size") + 1)
    else:
        inside = asarray(mask)
        if inside.shape != x.shape or inside.dtype != BOOL:
            raise InputError(
                f"{name}: mask must be bool and have the shape {x.shape}, not {inside.dtype} and "
                f"{inside.shape}."
            )
        border = ~inside
    touching = objects.selected(name, x._node, np.ones((3,) * x.ndim, bool), border._node, 0)
    cleared = _like(x, touching)
    if fill:
        cleared |= (x == 0) & ((x == 0) & border).any()
    kept = logic.where(cleared._node, number(np.asarray(fill).item()), x._node, x.dtype)
    return _like(x, kept)


@_register
def relabel_sequential(label_field: Any, offset: int = 1) -> tuple[Array, Array, Array]:
    """Number the labels from `offset` on, in their order and with no gaps. Zero stays zero.

    The result is `(relabelled, forward, inverse)`. `forward[old]` is a new label, and
    `inverse[new]` an old one. Unlike in scikit-image, the maps are plain lazy arrays, and the type
    is never widened: the job fails if the new labels do not fit. A mask counts as `uint8`.

    >>> relabelled, forward, inverse = cs.relabel_sequential([0, 7, 7, 42, 9])
    >>> relabelled.compute().tolist(), inverse.compute().tolist()
    ([0, 1, 1, 3, 2], [0, 7, 9, 42])
    """
    name = "relabel_sequential"
    x, first = _parse_labels(name, label_field), whole_number(offset, "offset")
    if first < 1:
        raise InputError(f"{name}: offset must be at least 1, not {first}.")
    node = cast(x._node, np.dtype(np.uint8)) if x.dtype == BOOL else x._node
    relabelled, forward, inverse = relabelling.sequential(name, node, first)
    return _like(x, relabelled), Array(forward), Array(inverse)


def _like(x: Array, node: Node) -> Array:
    return Array(node, x._dims)


def _parse_labels(name: str, values: Any) -> Array:
    x = asarray(values)
    if x.dtype.kind not in "biu":
        raise UnsupportedError(
            f"{name} takes a mask or integer labels, not {x.dtype}. Make a mask first: x > 0."
        )
    if not x.ndim:
        raise InputError(f"{name} needs an array with at least one axis.")
    return x


def _remove_small(name: str, x: Node, max_size: Any, connectivity: Any) -> Node:
    largest = int(finite_number(max_size, "max_size"))
    structure: NDArray[np.bool] = generate_binary_structure(x.ndim, connectivity)
    if largest < 1 or not x.size:
        return x
    if x.dtype != BOOL:
        return relabelling.larger_than(name, x, largest)
    return objects.selected(name, x, structure, None, more_than=largest)


def _border(name: str, x: Array, width: int) -> Array:
    """Return a mask of the elements that are within `width` of the outside."""
    if not 0 < width <= min(x.shape):
        raise InputError(
            f"{name}: buffer_size must be at least 0 and less than each length of {x.shape}, not "
            f"{width - 1}."
        )
    axes = tuple(range(x.ndim))
    window = neighbourhood(x.ndim, axes, 2 * width + 1, None, None, 0, "constant")
    return _like(x, window.extreme(name, filled(x.shape, False, BOOL), True, greatest=True))
