"""These functions do morphology on grey values, as in `scipy.ndimage`."""

from typing import Any

import numpy as np

from clstream.array import Array, asarray
from clstream.graph.dtypes import BOOL
from clstream.graph.kinds.maps import cast
from clstream.ops.neighbourhood import DILATE, ERODE, neighbourhood
from clstream.ops.placement import filtered_axes
from clstream.ops.registry import operation

_register = operation("morphology")


@_register
def grey_erosion(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    *,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
) -> Array:
    """Find the least element of each window, after subtracting the heights of `structure` if there
    is one. Unlike in SciPy, a window that holds NaN gives NaN, and sums with a `structure` are
    clamped to the type.

    >>> cs.grey_erosion([2, 2, 9, 2, 2, 0, 2], size=3).compute().tolist()
    [2, 2, 2, 2, 0, 0, 0]
    """
    return _apply_steps(
        "grey_erosion", [ERODE], input, size, footprint, structure, mode, cval, origin, axes
    )


@_register
def grey_dilation(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    *,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
) -> Array:
    """Find the greatest element of each mirrored window, after adding the heights of `structure` if
    there is one. Unlike in SciPy, a window that holds NaN gives NaN, and sums with a `structure`
    are clamped to the type.

    >>> cs.grey_dilation([2, 2, 9, 2, 2, 0, 2], size=3).compute().tolist()
    [2, 9, 9, 9, 2, 2, 2]
    """
    return _apply_steps(
        "grey_dilation", [DILATE], input, size, footprint, structure, mode, cval, origin, axes
    )


@_register
def grey_opening(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    *,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
) -> Array:
    """Erode and then dilate, which removes bright details smaller than the window. Unlike in SciPy,
    a window that holds NaN gives NaN, and sums with a `structure` are clamped to the type.

    >>> cs.grey_opening([2, 2, 9, 2, 2, 0, 2], size=3).compute().tolist()
    [2, 2, 2, 2, 2, 0, 0]
    """
    window = size, footprint, structure, mode, cval, origin, axes
    return _apply_steps("grey_opening", [ERODE, DILATE], input, *window)


@_register
def grey_closing(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    *,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
) -> Array:
    """Dilate and then erode, which fills dark details smaller than the window. Unlike in SciPy, a
    window that holds NaN gives NaN, and sums with a `structure` are clamped to the type.

    >>> cs.grey_closing([2, 2, 9, 2, 2, 0, 2], size=3).compute().tolist()
    [2, 2, 9, 2, 2, 2, 2]
    """
    window = size, footprint, structure, mode, cval, origin, axes
    return _apply_steps("grey_closing", [DILATE, ERODE], input, *window)


@_register
def white_tophat(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    *,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
) -> Array:
    """Subtract the opening from the input, which leaves the bright details. Unlike in SciPy, the
    difference has a type in which it cannot wrap around.

    >>> cs.white_tophat([2, 2, 9, 2, 2, 0, 2], size=3).compute().tolist()
    [0, 0, 7, 0, 0, 0, 2]
    """
    x, window = asarray(input), (size, footprint, structure, mode, cval, origin, axes)
    return _subtract(x, _apply_steps("white_tophat", [ERODE, DILATE], x, *window), structure)


@_register
def black_tophat(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    *,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
) -> Array:
    """Subtract the input from the closing, which leaves the dark details. Unlike in SciPy, the
    difference has a type in which it cannot wrap around.

    >>> cs.black_tophat([2, 2, 9, 2, 2, 0, 2], size=3).compute().tolist()
    [0, 0, 0, 0, 0, 2, 0]
    """
    x, window = asarray(input), (size, footprint, structure, mode, cval, origin, axes)
    return _subtract(_apply_steps("black_tophat", [DILATE, ERODE], x, *window), x, structure)


@_register
def morphological_gradient(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    *,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
) -> Array:
    """Subtract the erosion from the dilation, which leaves the outlines. Unlike in SciPy, the
    difference has a type in which it cannot wrap around.

    >>> cs.morphological_gradient(np.int8([-100, 100, -100]), size=3).compute().tolist()
    [200, 200, 200]
    """
    x, window = asarray(input), (size, footprint, structure, mode, cval, origin, axes)
    name = "morphological_gradient"
    return _apply_steps(name, [DILATE], x, *window) - _apply_steps(name, [ERODE], x, *window)


@_register
def morphological_laplace(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    *,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
) -> Array:
    """Add the dilation and the erosion, and subtract the input twice. Unlike in SciPy, the result
    has a type in which it cannot wrap around.

    >>> cs.morphological_laplace(np.uint8([0, 0, 9, 9]), size=3).compute().tolist()
    [0, 9, -9, 0]
    """
    x, window = asarray(input), (size, footprint, structure, mode, cval, origin, axes)
    name = "morphological_laplace"
    return (_apply_steps(name, [DILATE], x, *window) - x) - (
        x - _apply_steps(name, [ERODE], x, *window)
    )


def _apply_steps(
    name: str,
    steps: list[bool],
    input: Any,
    size: Any,
    footprint: Any,
    structure: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
) -> Array:
    """Apply erosions and dilations in the order of `steps`."""
    x, along = filtered_axes(input, axes)
    window = neighbourhood(x.ndim, along, size, footprint, structure, origin, mode)
    node = x._node
    on_bytes = x.dtype == BOOL and window.heights is not None
    for dilates in steps:
        facing = window.mirrored() if dilates else window
        extreme = facing.extreme_of_bytes if on_bytes else facing.extreme
        node = extreme(name, node, cval, greatest=dilates)
    return Array(cast(node, x.dtype), x._dims, x._meaning)


def _subtract(larger: Array, smaller: Array, structure: Any) -> Array:
    """Subtract two arrays. With heights, either mask may be the larger, so SciPy marks where they
    differ."""
    has_heights = structure is not None and np.asarray(structure).any()
    return larger ^ smaller if larger.dtype == BOOL and has_heights else larger - smaller
