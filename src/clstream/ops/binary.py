"""These functions do morphology on masks, as in `scipy.ndimage`."""

from typing import Any

import numpy as np

from clstream.array import Array, asarray
from clstream.errors import WindowError
from clstream.graph.builders import logic
from clstream.graph.builders.arguments import finite_number, whole_number
from clstream.graph.dims import broadcast_dims
from clstream.graph.dtypes import BOOL
from clstream.graph.kinds.maps import cast
from clstream.graph.kinds.reductions import filled
from clstream.graph.regions import Shape
from clstream.ops.neighbourhood import DILATE, ERODE, Neighbourhood, neighbourhood
from clstream.ops.placement import filtered_axes, parse_footprint, parse_taps, placed_taps
from clstream.ops.propagation import repeat_until_stable
from clstream.ops.registry import operation
from clstream.ops.structures import generate_binary_structure

MAX_ITERATIONS = 10_000

_register = operation("morphology")


@_register
def binary_erosion(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    *,
    border_value: int = 0,
    origin: Any = 0,
    brute_force: bool = False,
    axes: Any = None,
) -> Array:
    """Shrink the objects of a mask. An element stays true if the whole structure covers true ones.

    Unlike in SciPy, the structure must not span an axis of length 1, because that erases
    everything.

    >>> cs.binary_erosion([0, 1, 1, 1, 0, 1, 0, 0]).compute().astype(int).tolist()
    [0, 0, 1, 0, 0, 0, 0, 0]
    """
    window = structure, iterations, mask, border_value, origin, axes
    return erode_and_dilate("binary_erosion", [ERODE], input, *window)


@_register
def binary_dilation(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    mask: Any = None,
    *,
    border_value: int = 0,
    origin: Any = 0,
    brute_force: bool = False,
    axes: Any = None,
) -> Array:
    """Grow the objects of a mask. An element becomes true if the mirrored structure covers a true
    one, as in SciPy.

    >>> cs.binary_dilation([0, 1, 1, 1, 0, 1, 0, 0]).compute().astype(int).tolist()
    [1, 1, 1, 1, 1, 1, 1, 0]
    """
    window = structure, iterations, mask, border_value, origin, axes
    return erode_and_dilate("binary_dilation", [DILATE], input, *window)


@_register
def binary_opening(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    *,
    origin: Any = 0,
    mask: Any = None,
    border_value: int = 0,
    brute_force: bool = False,
    axes: Any = None,
) -> Array:
    """Erode and then dilate, which removes objects smaller than the structure.

    Unlike in SciPy, the structure must not span an axis of length 1, because that erases
    everything.

    >>> cs.binary_opening([0, 1, 1, 1, 0, 1, 0, 0]).compute().astype(int).tolist()
    [0, 1, 1, 1, 0, 0, 0, 0]
    """
    window = structure, iterations, mask, border_value, origin, axes
    return erode_and_dilate("binary_opening", [ERODE, DILATE], input, *window)


@_register
def binary_closing(
    input: Any,
    structure: Any = None,
    iterations: int = 1,
    *,
    origin: Any = 0,
    mask: Any = None,
    border_value: int = 0,
    brute_force: bool = False,
    axes: Any = None,
) -> Array:
    """Dilate and then erode, which fills holes smaller than the structure.

    Unlike in SciPy, the structure must not span an axis of length 1, because that erases
    everything.

    >>> cs.binary_closing([0, 1, 1, 1, 0, 1, 0, 0]).compute().astype(int).tolist()
    [0, 1, 1, 1, 1, 1, 0, 0]
    """
    window = structure, iterations, mask, border_value, origin, axes
    return erode_and_dilate("binary_closing", [DILATE, ERODE], input, *window)


@_register
def binary_hit_or_miss(
    input: Any,
    structure1: Any = None,
    structure2: Any = None,
    *,
    origin1: Any = 0,
    origin2: Any = None,
    axes: Any = None,
) -> Array:
    """Find where `structure1` covers only elements that are not zero, and `structure2` only zeros.
    As in SciPy, they default to a cross and to the rest of its box.

    >>> cs.binary_hit_or_miss([0, 1, 0, 1, 1], [0, 1, 0]).compute().astype(int).tolist()
    [0, 1, 0, 0, 0]
    """
    x, along = filtered_axes(input, axes)
    hits = generate_binary_structure(len(along), 1) if structure1 is None else structure1
    hits = parse_taps(hits, along, "structure1") != 0
    misses = ~hits if structure2 is None else parse_taps(structure2, along, "structure2") != 0
    mask, name = cast(x._node, BOOL), "binary_hit_or_miss"
    found = Array(filled(x.shape, True, BOOL), x._dims)
    origins = origin1, origin1 if origin2 is None else origin2
    for taps, origin, wanted in zip((hits, misses), origins, (True, False), strict=True):
        placed_taps(x.ndim, along, taps, origin, "constant")
        if taps.any():
            window = neighbourhood(x.ndim, along, None, taps, None, origin, "constant")
            found &= Array(window.extreme(name, mask, False, greatest=not wanted)) == wanted
    return found


def erode_and_dilate(
    name: str,
    steps: list[bool],
    input: Any,
    structure: Any,
    iterations: Any,
    mask: Any,
    border_value: Any,
    origin: Any,
    axes: Any,
) -> Array:
    """Apply dilations and erosions in the order of `steps`, and repeat each `iterations` times."""
    x, along = filtered_axes(input, axes)
    chosen = generate_binary_structure(len(along), 1) if structure is None else structure
    chosen = parse_footprint(chosen, along, "structure")
    placed_taps(x.ndim, along, chosen, origin, "constant")
    window = neighbourhood(x.ndim, along, None, chosen, None, origin, "constant")
    repeats, border = (
        _parse_iterations(iterations),
        finite_number(border_value, "border_value") != 0,
    )
    if ERODE in steps and not border:
        _check_thin_axes(name, x.shape, window)
    node, dims = cast(x._node, BOOL), x._dims
    if mask is not None:
        mask = asarray(mask)
        if mask.shape != x.shape:
            raise WindowError(
                f"{name}: mask has shape {mask.shape}, but needs the input's shape, {x.shape}."
            )
        dims = broadcast_dims([(x.shape, dims), (x.shape, mask._dims)], x.shape)
    for dilates in steps:
        facing = window.mirrored() if dilates else window
        if repeats < 1:
            changing = None if mask is None else cast(mask._node, BOOL)
            node = repeat_until_stable(name, node, changing, facing, border, dilates)
        for _ in range(repeats):
            changed = facing.extreme(name, node, border, greatest=dilates)
            node = changed if mask is None else logic.where(mask._node, changed, node)
    return Array(node, dims)


def _parse_iterations(iterations: Any) -> int:
    repeats = whole_number(iterations, "iterations")
    if repeats > MAX_ITERATIONS:
        raise WindowError(
            f"iterations can be at most {MAX_ITERATIONS:,}, not {repeats}. To repeat until nothing "
            "changes, give iterations=0."
        )
    return repeats


def _check_thin_axes(name: str, shape: Shape, window: Neighbourhood) -> None:
    at, footprint = window.placement, window.footprint
    for axis in (axis for axis, length in enumerate(shape) if length == 1 < at.shape[axis]):
        if footprint is None or np.delete(footprint, at.before[axis], axis).any():
            longer = tuple(other for other, length in enumerate(shape) if length > 1)
            raise WindowError(
                f"{name}: the structure spans axis {axis}, of length 1, so the erosion would erase "
                f"everything. Use only the other axes, with axes={longer}."
            )
