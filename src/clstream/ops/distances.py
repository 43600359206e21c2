"""These functions measure the distance to the background, as in `scipy.ndimage`."""

import math
from typing import Any

from clstream.array import Array
from clstream.errors import InputError, suggestion
from clstream.graph.builders import logic
from clstream.graph.builders.arguments import finite_number
from clstream.graph.dtypes import BOOL
from clstream.graph.kinds import distances
from clstream.graph.kinds.distances import Metric
from clstream.graph.kinds.maps import cast
from clstream.graph.nodes import check_axes
from clstream.graph.regions import Shape
from clstream.ops.placement import filtered_axes, per_axis
from clstream.ops.registry import operation

_register = operation("morphology")
_METRICS: dict[str, Metric] = {
    "chessboard": "chessboard",
    "taxicab": "taxicab",
    "cityblock": "taxicab",
    "manhattan": "taxicab",
}


@_register
def distance_transform_edt(
    input: Any,
    sampling: Any = None,
    return_distances: bool = True,
    return_indices: bool = False,
    *,
    axes: Any = None,
) -> Any:
    """Give each element its exact Euclidean distance to the nearest element that is zero.

    The distances are SciPy's, rounded to `float32`. With `return_indices`, the result is the pair
    `(distances, indices)`, and `indices` has the position of that nearest element along its first
    axis. Unlike in SciPy, where no element is zero, distances are infinite and indices are -1.

    >>> cs.distance_transform_edt([0, 1, 1, 1, 1, 0], sampling=0.5).compute().tolist()
    [0.0, 0.5, 1.0, 1.0, 0.5, 0.0]
    """
    name = "distance_transform_edt"
    return _transform(name, input, "euclidean", sampling, return_distances, return_indices, axes)


@_register
def distance_transform_cdt(
    input: Any,
    metric: str = "chessboard",
    return_distances: bool = True,
    return_indices: bool = False,
    *,
    axes: Any = None,
) -> Any:
    """Give each element the number of steps to the nearest element that is zero, as `int32`.

    A step may be diagonal if `metric` is "chessboard", and follows one axis if it is "taxicab".
    Where no element is zero, the result is -1. The other parameters are those of
    `distance_transform_edt`. Unlike in SciPy, the metric cannot be an array, and where several
    elements are equally near, the indices may name another of them.

    >>> cs.distance_transform_cdt([[0, 1, 1], [1, 1, 1]], "taxicab").compute().tolist()
    [[0, 1, 2], [1, 2, 3]]
    """
    name = "distance_transform_cdt"
    if not isinstance(metric, str) or metric not in _METRICS:
        hint = suggestion(str(metric), _METRICS)
        raise InputError(
            f"{name}: metric must be 'chessboard' or 'taxicab', not {metric!r:.60}.{hint}"
        )
    return _transform(name, input, _METRICS[metric], None, return_distances, return_indices, axes)


@_register
def expand_labels(
    label_image: Any, distance: float = 1, spacing: Any = 1, *, axes: Any = None
) -> Array:
    """Grow each object into the background by `distance`, until it meets another object.

    Each element that is zero takes the nearest label, if that is at most `distance` away. `spacing`
    is the distance between two elements, as one number or one for each axis. With `axes`, objects
    grow along those axes only. The result is scikit-image's, even where labels are equally near.

    >>> cs.expand_labels([0, 3, 0, 0, 0, 0, 7], 1).compute().tolist()
    [3, 3, 3, 0, 0, 7, 7]
    """
    name = "expand_labels"
    x, along, sampling = _parse_arguments(name, label_image, axes, spacing, "spacing")
    is_infinite = isinstance(distance, float) and distance == math.inf
    reach = distance if is_infinite else finite_number(distance, f"{name}: distance")
    if reach < 0:
        raise InputError(f"{name}: distance cannot be negative, but it is {distance}.")
    stages = distances.nearest(name, (x == 0)._node, along, "euclidean", sampling)
    is_near = distances.distance(stages[-1], "euclidean", sampling, within=reach)
    grown = logic.where(is_near, distances.at_nearest(x._node, stages), x._node)
    return Array(cast(grown, x.dtype), x._dims)


def _transform(
    name: str,
    input: Any,
    metric: Metric,
    sampling: Any,
    return_distances: bool,
    return_indices: bool,
    axes: Any,
) -> Array | tuple[Array, ...]:
    if not (return_distances or return_indices):
        raise InputError(f"{name}: set return_distances, return_indices or both.")
    x, along, steps = _parse_arguments(name, input, axes, sampling, "sampling")
    positions = distances.nearest(name, cast(x._node, BOOL), along, metric, steps)[-1]
    results = []
    if return_distances:
        results.append(Array(distances.distance(positions, metric, steps), x._dims))
    if return_indices:
        check_axes((len(along), *x.shape))
        results.append(Array(distances.indices(positions), (None, *x._dims)))
    return results[0] if len(results) == 1 else tuple(results)


def _parse_arguments(
    name: str, input: Any, axes: Any, sampling: Any, what: str
) -> tuple[Array, Shape, tuple[float, ...] | None]:
    """Return the array, its chosen axes, and the sampling along each. The sampling is None if it is
    1 everywhere."""
    x, along = filtered_axes(input, axes)
    if not along:
        raise InputError(f"{name} needs at least one axis to measure along.")
    given = per_axis(1 if sampling is None else sampling, along, what)
    steps = tuple(finite_number(step, f"{name}: {what}") for step in given)
    if not all(1e-30 <= step <= 1e30 for step in steps):
        raise InputError(f"{name}: {what} must be positive, from 1e-30 to 1e30, not {sampling}.")
    return x, along, None if set(steps) == {1} else steps
