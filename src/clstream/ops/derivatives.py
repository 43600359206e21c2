"""These filters find edges, as in `scipy.ndimage`."""

from functools import reduce
from typing import Any

import numpy as np

from clstream.array import Array
from clstream.errors import WindowError
from clstream.graph.builders import arithmetic
from clstream.graph.builders.arguments import is_sequence, parse_axis
from clstream.graph.nodes import Node
from clstream.ops.placement import filtered_axes, parse_modes, placed
from clstream.ops.registry import operation
from clstream.ops.weighted import WeightedWindow, gaussian_windows, line, weighted

_register = operation("filters")


@_register
def sobel(input: Any, axis: int | str = -1, *, mode: Any = "reflect", cval: float = 0.0) -> Array:
    """Take the central difference along `axis`, smoothed by [1, 2, 1] along the others. Unlike in
    SciPy, integers give float32, so a falling edge is negative.

    >>> cs.sobel(np.uint8([9, 9, 0, 0])).compute()
    array([ 0., -9., -9.,  0.], dtype=float32)
    """
    return _find_edges("sobel", input, axis, [1, 2, 1], mode, cval)


@_register
def prewitt(input: Any, axis: int | str = -1, *, mode: Any = "reflect", cval: float = 0.0) -> Array:
    """Take the central difference along `axis`, smoothed by [1, 1, 1] along the others. Unlike in
    SciPy, integers give float32.

    >>> cs.prewitt([[1, 2, 4]]).compute()
    array([[3., 9., 6.]], dtype=float32)
    """
    return _find_edges("prewitt", input, axis, [1, 1, 1], mode, cval)


@_register
def laplace(input: Any, *, mode: Any = "reflect", cval: float = 0.0, axes: Any = None) -> Array:
    """Add up the second differences along `axes`. Unlike in SciPy, integers give float32.

    >>> cs.laplace([1, 4, 9, 16]).compute()
    array([ 3.,  2.,  2., -7.], dtype=float32)
    """
    x, along = filtered_axes(input, axes)
    steps_away = np.abs(np.indices((3,) * len(along)) - 1).sum(0)
    cross = np.where(steps_away == 0, -2 * len(along), steps_away == 1)
    chain = [WeightedWindow(cross, placed(x.ndim, along, cross.shape, 0, mode))] if along else []
    return Array(weighted("laplace", x._node, chain, cval), x._dims)


@_register
def gaussian_laplace(
    input: Any,
    sigma: Any,
    *,
    mode: Any = "reflect",
    cval: float = 0.0,
    axes: Any = None,
    truncate: float = 4.0,
    radius: Any = None,
) -> Array:
    """Add up a Gaussian's second derivatives along `axes`. Unlike in SciPy, integers give float32.

    >>> cs.gaussian_laplace([0, 0, 100, 0, 0], sigma=1, mode="constant").compute().round()[::2]
    array([ 16., -40.,  16.], dtype=float32)
    """
    x, terms = _differentiate(
        "gaussian_laplace", input, sigma, 2, mode, cval, axes, truncate, radius
    )
    return Array(reduce(arithmetic.add, terms), x._dims)


@_register
def gaussian_gradient_magnitude(
    input: Any,
    sigma: Any,
    *,
    mode: Any = "reflect",
    cval: float = 0.0,
    axes: Any = None,
    truncate: float = 4.0,
    radius: Any = None,
) -> Array:
    """Find the length of the vector of a Gaussian's first derivatives along `axes`. As in SciPy, a
    single `sigma` smooths along the other axes too. Unlike in SciPy, it also takes a `sigma` for
    each of `axes`, which leaves the others alone, and integers give float32.

    >>> cs.gaussian_gradient_magnitude([0, 0, 100, 100], sigma=1).compute().round()
    array([11., 36., 36., 11.], dtype=float32)
    """
    name = "gaussian_gradient_magnitude"
    x, terms = _differentiate(name, input, sigma, 1, mode, cval, axes, truncate, radius)
    if not x.ndim:
        return Array(terms[0])
    squares = reduce(arithmetic.add, map(arithmetic.square, terms))
    return Array(arithmetic.FUNCTIONS["sqrt"](squares), x._dims)


def _find_edges(name: str, input: Any, axis: Any, across: list[int], mode: Any, cval: Any) -> Array:
    x, axes = filtered_axes(input, None)
    along, modes = parse_axis(axis, x._dims), parse_modes(mode, axes)
    chain = [line(x.ndim, along, [-1, 0, 1], modes[along])]
    chain += [line(x.ndim, other, across, modes[other]) for other in axes if other != along]
    return Array(weighted(name, x._node, chain, cval), x._dims)


def _differentiate(
    name: str,
    input: Any,
    sigma: Any,
    order: int,
    mode: Any,
    cval: Any,
    axes: Any,
    truncate: Any,
    radius: Any,
) -> tuple[Array, list[Node]]:
    """Take a derivative along each axis. As in SciPy, the derivative along an axis uses that axis's
    mode at all edges."""
    x, along = filtered_axes(input, axes)
    if not x.ndim:
        return x, [weighted(name, x._node, [], cval)]
    if not along:
        raise WindowError(f"{name} needs at least one axis in `axes`.")
    # SciPy's gradient smooths along every axis, unless it is given a sigma for fewer.
    is_everywhere = order == 1 and (not is_sequence(sigma) or len(sigma) == x.ndim)
    smoothed = tuple(range(x.ndim)) if is_everywhere else along
    terms = []
    for axis, rule in zip(along, parse_modes(mode, along), strict=True):
        orders = [order * (other == axis) for other in smoothed]
        chain = gaussian_windows(x.shape, smoothed, sigma, orders, rule, truncate, radius)
        terms.append(weighted(name, x._node, chain, cval))
    return x, terms
