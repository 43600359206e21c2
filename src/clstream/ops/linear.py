"""These functions smooth and convolve, as in `scipy.ndimage`."""

from typing import Any

import numpy as np

from clstream.array import Array
from clstream.ops.placement import filtered_axes, parse_sizes, parse_taps, placed, placed_taps
from clstream.ops.registry import operation
from clstream.ops.weighted import WeightedWindow, gaussian_windows, weighted

_register = operation("filters")


@_register
def gaussian_filter(
    input: Any,
    sigma: Any,
    order: Any = 0,
    *,
    mode: Any = "reflect",
    cval: float = 0.0,
    truncate: float = 4.0,
    radius: Any = None,
    axes: Any = None,
    skipna: bool = False,
) -> Array:
    """Smooth with a Gaussian, or with its derivative of `order`. Unlike in SciPy, integers give
    float32, and `skipna` averages over the finite neighbours and leaves NaN where it was.

    >>> cs.gaussian_filter([0, 0, 100, 0, 0], sigma=1).compute().round()
    array([ 6., 24., 40., 24.,  6.], dtype=float32)
    """
    x, along = filtered_axes(input, axes)
    chain = gaussian_windows(x.shape, along, sigma, order, mode, truncate, radius)
    attrs = {} if np.any(order) else x._meaning
    return Array(weighted("gaussian_filter", x._node, chain, cval, skipna), x._dims, attrs)


@_register
def uniform_filter(
    input: Any,
    size: Any = 3,
    *,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
    skipna: bool = False,
) -> Array:
    """Average the box around each element. Unlike in SciPy, integers give float32, NaN reaches only
    the boxes that hold it, and `skipna` averages over the finite neighbours and leaves NaN where it
    was.

    >>> cs.uniform_filter(np.float32([3, 6, np.nan, 9]), 3, skipna=True).compute().round(1)
    array([4. , 4.5, nan, 9. ], dtype=float32)
    """
    x, along = filtered_axes(input, axes)
    box = placed(x.ndim, along, parse_sizes(size, along, least=0), origin, mode)
    chain = [
        WeightedWindow(np.ones(line.shape), line, max(line.shape)) for line in box.lines(x.shape)
    ]
    return Array(weighted("uniform_filter", x._node, chain, cval, skipna), x._dims, x._meaning)


@_register
def correlate(
    input: Any,
    weights: Any,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
    skipna: bool = False,
) -> Array:
    """Add up each element's neighbours, multiplied by `weights`. Unlike in SciPy, integers give
    float32, and `skipna` shares the weight of NaN and infinity among the finite neighbours.

    >>> cs.correlate([[1, 2], [3, 4]], [[0, 0, 0], [0, 10, 1], [0, 0, 0]], mode="wrap").compute()
    array([[12., 21.],
           [34., 43.]], dtype=float32)
    """
    return _apply_weights("correlate", input, weights, axes, mode, cval, origin, skipna)


@_register
def convolve(
    input: Any,
    weights: Any,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
    skipna: bool = False,
) -> Array:
    """Apply `correlate` with the window mirrored. It differs from SciPy's in the same ways.

    >>> cs.convolve([0, 1, 0], [1, 2, 3]).compute()
    array([1., 2., 3.], dtype=float32)
    """
    return _apply_weights("convolve", input, weights, axes, mode, cval, origin, skipna)


@_register
def correlate1d(
    input: Any,
    weights: Any,
    axis: int | str = -1,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    skipna: bool = False,
) -> Array:
    """Apply `correlate` along one axis. Unlike in SciPy, integers give float32, and a zero weight
    is not part of the window, so NaN does not pass through it.

    >>> cs.correlate1d([0, 1, 0], [1, 2, 3]).compute()
    array([3., 2., 1.], dtype=float32)
    """
    return _apply_weights("correlate1d", input, weights, [axis], mode, cval, origin, skipna)


@_register
def convolve1d(
    input: Any,
    weights: Any,
    axis: int | str = -1,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    skipna: bool = False,
) -> Array:
    """Apply `correlate1d` with the window mirrored. It differs from SciPy's in the same ways.

    >>> cs.convolve1d([[0, 1, 0]], [1, 2, 3], axis=1).compute()
    array([[1., 2., 3.]], dtype=float32)
    """
    return _apply_weights("convolve1d", input, weights, [axis], mode, cval, origin, skipna)


def _apply_weights(
    name: str, input: Any, weights: Any, axes: Any, mode: Any, cval: Any, origin: Any, skipna: bool
) -> Array:
    x, along = filtered_axes(input, axes)
    taps = parse_taps(weights, along, "weights")
    placement = placed_taps(x.ndim, along, taps, origin, mode)
    if name.startswith("convolve"):
        taps, placement = np.flip(taps), placement.mirrored()
    return Array(weighted(name, x._node, [WeightedWindow(taps, placement)], cval, skipna), x._dims)
