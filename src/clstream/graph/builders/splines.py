"""A spline passes through an array's values once those are filtered into its coefficients.

SciPy filters whole lines recursively. The same filter is a window whose weights fall off
geometrically, and so is exact to rounding within a short halo.
"""

from math import log, sqrt

import numpy as np

from clstream.graph.checks import not_finite
from clstream.graph.dtypes import float_type, is_float
from clstream.graph.kinds import windows
from clstream.graph.kinds.maps import cast, checked, mapped
from clstream.graph.kinds.views import resized
from clstream.graph.nodes import Node
from clstream.graph.regions import Shape
from clstream.graph.sampling import Mode

# For each order, this has z + 1 / z for each pole z of the filter.
_ROOTS = {
    2: [-6.0],
    3: [-4.0],
    4: [-38 + sqrt(1216), -38 - sqrt(1216)],
    5: [-13 + sqrt(105), -13 - sqrt(105)],
}
_EDGES: dict[str, windows.Mode] = {"reflect": "reflect", "nearest": "reflect", "grid-wrap": "wrap"}
_SPREADS = not_finite("the results around them at an order above 1")


def counting(x: Node) -> Node:
    """Return `x` with a check that counts NaN and infinity, which the filter spreads."""
    if not is_float(x):
        return x
    return checked(mapped("spline_filter", "{0}", np.asarray, [x], x.dtype, x.dtype), _SPREADS)


def coefficients(x: Node, axes: Shape, order: int, mode: Mode) -> Node:
    dtype = float_type(x)
    for axis in axes if order > 1 else ():
        if x.shape[axis] > 1 and x.size:
            weights = np.array(_weights(order, float(np.finfo(dtype).eps)))
            weights = weights.reshape(resized((1,) * x.ndim, axis, -1))
            before = tuple(length // 2 for length in weights.shape)
            edges = [_EDGES.get(mode, "mirror")] * x.ndim
            x = windows.correlate("spline_filter", x, weights, before, edges, 0)
    return cast(x, dtype)


def _weights(order: int, precision: float) -> list[float]:
    """Return the filter's weights, to which each pole adds a geometric series. This uses no
    function whose bits differ between CPUs."""
    roots = _ROOTS[order]
    poles = [2 / (root - sqrt(root * root - 4)) for root in roots]
    weights = [0.0] * (int(log(precision / 4) / log(-poles[0])) + 1)
    for root, pole in zip(roots, poles, strict=True):
        term = (1 - pole) / (1 + pole)
        for other in (other for other in roots if other != root):
            term *= (2 - other) / (root - other)
        for distance in range(len(weights)):
            weights[distance] += term
            term *= pole
    return weights[:0:-1] + weights
