"""This module samples an array at coordinates that are arrays themselves.

A first pass finds the box that each block of the coordinates points into, so that a tile reads only
that. If even one block needs too much of a large array, the array is divided into cells, which are
read one at a time.
"""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.dtypes import float_type
from clstream.graph.fingerprint import tagged
from clstream.graph.kinds.maps import mapped
from clstream.graph.kinds.reductions import fold
from clstream.graph.kinds.resampling import Warp
from clstream.graph.kinds.views import persist, resized
from clstream.graph.kinds.windows import binned
from clstream.graph.late import late
from clstream.graph.nodes import Deferred, Node, host
from clstream.graph.regions import Shape, ceil_div
from clstream.graph.sampling import Mode, Survey
from clstream.units import KIB

# These decide which nodes are built, so they never change.
_LARGEST_WHOLE = 256 * KIB
_MOST_BLOCKS = 1 << 15
_SMALLEST_BLOCK = 256

_SHORTEST_CELL = 16


def warp(
    x: Node, outside: Node, coordinates: list[Node], order: int, padding: int, mode: Mode
) -> Node:
    """Sample `x` at the `coordinates`, which have the shape of the result."""
    dtype = float_type(x) if order else x.dtype
    shape, settings = coordinates[0].shape, (dtype, order, padding, mode)
    if x.nbytes <= _LARGEST_WHOLE:
        return _warp([x, outside, *coordinates], *settings)
    block = _block(shape)
    ends = [persist(binned(c, block, end), "boxes") for c in coordinates for end in ("min", "max")]
    counts = (len(ends), *ends[0].shape)
    return late(
        "map_coordinates",
        _surveyed,
        awaited=[host("boxes", _stacked, *ends, shape=counts, dtype=np.float64)],
        guess=[np.zeros(counts)],
        inputs=[x, outside, *coordinates],
        given=[block, settings],
        shape=shape,
        dtype=dtype,
    )


def _block(shape: Shape) -> Shape:
    block = (1,) * len(shape)
    least = min(_SMALLEST_BLOCK, prod(shape))
    while prod(block) < least or prod(map(ceil_div, shape, block)) > _MOST_BLOCKS:
        axis = min((a for a, n in enumerate(shape) if block[a] < n), key=block.__getitem__)
        block = resized(block, axis, 2 * block[axis])
    return block


@tagged("stacked ends of blocks")
def _stacked(*ends: NDArray[Any]) -> NDArray[Any]:
    return np.stack(ends)


def _warp(inputs: list[Node], dtype: Any, order: int, padding: int, mode: Mode) -> Warp:
    return Warp(
        name="map_coordinates",
        shape=inputs[-1].shape,
        dtype=dtype,
        inputs=tuple(inputs),
        orders=(order,) * inputs[0].ndim,
        padding=(padding,) * inputs[0].ndim,
        mode=mode,
    )


@tagged("surveyed warp")
def _surveyed(ends: NDArray[Any], *arguments: Any) -> Node:
    *inputs, block, settings = arguments
    return Deferred(
        name="map_coordinates",
        shape=inputs[-1].shape,
        dtype=settings[0],
        inputs=tuple(inputs),
        function=_by_boxes_or_cells,
        arguments=(ends, block, settings),
        small=False,
    )


@tagged("warp by boxes or cells")
def _by_boxes_or_cells(*arguments: Any) -> Node:
    *inputs, ends, block, settings, room = arguments
    x, whole = inputs[0], _warp(inputs, *settings)
    if x.nbytes <= room:
        return whole
    # Wide integers have been rounded to floats.
    margins = np.nan_to_num(abs(ends), posinf=0) * 2**-22
    lows, highs = (ends - margins)[::2], (ends + margins)[1::2]
    surveys = tuple(Survey(block, *pair) for pair in zip(lows, highs, strict=True))
    spreads = (survey.spread((2,) * len(block)) for survey in surveys)
    if prod(map(min, x.shape, (spread + 8 for spread in spreads))) * x.dtype.itemsize <= room:
        return replace(whole, surveys=surveys)
    return _by_cells(whole, room)


def _by_cells(whole: Warp, room: int) -> Node:
    x = whole.inputs[0]
    cell = x.shape
    while prod(cell) * x.dtype.itemsize > room and max(cell) > 2 * _SHORTEST_CELL:
        cell = resized(cell, cell.index(max(cell)), ceil_div(max(cell), 2))
    bits = np.dtype(f"u{whole.dtype.itemsize}")
    shape = (*map(ceil_div, x.shape, cell), *whole.shape)
    parts = replace(whole, shape=shape, dtype=bits, cell=cell)
    found = fold(parts, "max", tuple(range(x.ndim)), skips_nan=False)
    code = {"f4": "as_float({0})", "f8": "as_double({0})"}.get(whole.dtype.str[1:], "{0}")
    return mapped("map_coordinates", code, np.asarray, [found], bits, whole.dtype)
