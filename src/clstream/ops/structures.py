"""These functions make footprints and structures, which are small NumPy arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.array import as_numpy
from clstream.errors import WindowError
from clstream.graph.builders.arguments import whole_number
from clstream.graph.dtypes import parse_dtype
from clstream.graph.regions import MAX_AXES
from clstream.ops.placement import check_footprint, per_axis
from clstream.ops.registry import operation

_register = operation("morphology")


@_register
def generate_binary_structure(rank: int, connectivity: int) -> NDArray[np.bool]:
    """Make a structure with `rank` axes of length 3. It holds the neighbours that differ from the
    centre along at most `connectivity` axes. Like SciPy's, it is a NumPy array.

    >>> cs.generate_binary_structure(2, 1).astype(int).tolist()
    [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
    """
    ndim = max(whole_number(rank, "rank"), 0)
    if ndim > MAX_AXES:
        raise WindowError(f"rank is the number of axes, which is at most {MAX_AXES}, not {ndim}.")
    steps = np.abs(np.indices((3,) * ndim) - 1).sum(axis=0)
    return np.asarray(steps <= max(whole_number(connectivity, "connectivity"), 1))


@_register
def iterate_structure(structure: Any, iterations: int, origin: Any = None) -> Any:
    """Make the one structure that does the work of `iterations` dilations with `structure`. With
    an `origin`, also return the new origin. Like SciPy's, it is a NumPy array.

    >>> cs.iterate_structure([1, 1, 0], 2).astype(int).tolist()
    [1, 1, 1, 0, 0]
    """
    taps, repeats = as_numpy(structure, "structure"), whole_number(iterations, "iterations")
    if repeats < 2:
        return taps.copy()
    check_footprint(tuple(repeats * (n - 1) + 1 for n in taps.shape))
    grown = taps != 0
    for _ in range(repeats - 1):
        larger = np.zeros(np.add(grown.shape, taps.shape) - 1, bool)
        for corner in np.argwhere(taps):
            larger[tuple(map(slice, corner, corner + grown.shape))] |= grown
        grown = larger
    if origin is None:
        return grown
    shifts = per_axis(origin, range(taps.ndim), "origin")
    return grown, [repeats * whole_number(shift, "origin") for shift in shifts]


@_register
def disk(radius: int, dtype: Any = "uint8") -> NDArray[Any]:
    """Make a footprint of the elements within `radius` of the centre, in two axes. Like
    scikit-image's, it is a NumPy array.

    >>> cs.disk(1).tolist()
    [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
    """
    return _round_footprint(radius, 2).astype(parse_dtype(dtype))


@_register
def ball(radius: int, dtype: Any = "uint8") -> NDArray[Any]:
    """Make a footprint of the elements within `radius` of the centre, in three axes. Like
    scikit-image's, it is a NumPy array.

    >>> cs.ball(2).shape
    (5, 5, 5)
    """
    return _round_footprint(radius, 3).astype(parse_dtype(dtype))


def _round_footprint(radius: Any, ndim: int) -> NDArray[np.bool]:
    reach = whole_number(radius, "radius")
    if reach < 0:
        raise WindowError(f"radius cannot be negative, but it is {radius}.")
    shape = (2 * reach + 1,) * ndim
    check_footprint(shape)
    offsets = np.indices(shape, np.int32, sparse=True)
    return np.asarray(sum((offset - reach) ** 2 for offset in offsets) <= reach**2)
