"""These are SciPy's rank filters. They keep the type, and a window that holds NaN gives NaN."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clstream.array import Array
from clstream.errors import WindowError
from clstream.graph.builders import logic
from clstream.graph.builders.arguments import finite_number, whole_number
from clstream.graph.dtypes import is_float
from clstream.graph.kinds import maps, windows
from clstream.graph.nodes import Node
from clstream.ops.neighbourhood import Neighbourhood, neighbourhood
from clstream.ops.placement import (
    check_footprint,
    filtered_axes,
    parse_footprint,
    parse_sizes,
    placed_taps,
)
from clstream.ops.registry import operation

_register = operation("filters")


@_register
def median_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
    skipna: bool = False,
) -> Array:
    """Find the middle element of each window. If there are two middle elements, it is the greater
    one. Unlike in SciPy, a window that holds NaN gives NaN, unless `skipna` is set.

    >>> cs.median_filter([1, 2, 99, 4, 5], size=3).compute()
    array([1, 2, 4, 5, 5])
    """
    window = size, footprint, mode, cval, origin, axes
    return _filter_by_rank("median_filter", input, lambda count: count // 2, *window, skipna)


@_register
def percentile_filter(
    input: Any,
    percentile: float,
    size: Any = None,
    footprint: Any = None,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
) -> Array:
    """Find the element at a percentile of each window; a negative one counts from the top. Unlike
    in SciPy, a window that holds NaN gives NaN.

    >>> cs.percentile_filter([5, 1, 4, 2, 3], 25, size=5, mode="wrap").compute()
    array([2, 2, 2, 2, 2])
    """
    share = finite_number(percentile, "percentile")
    if not -100 <= share <= 100:
        raise WindowError(f"percentile must be from -100 to 100, not {share:g}.")
    share += 100 * (share < 0)

    def position(count: int) -> int:
        return min(int(count * share / 100), count - 1)

    return _filter_by_rank(
        "percentile_filter", input, position, size, footprint, mode, cval, origin, axes
    )


@_register
def rank_filter(
    input: Any,
    rank: int,
    size: Any = None,
    footprint: Any = None,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
) -> Array:
    """Find the element at `rank` of each sorted window; -1 is the greatest. Unlike in SciPy, a
    window that holds NaN gives NaN.

    >>> cs.rank_filter([5, 1, 4, 2, 3], -2, size=5, mode="wrap").compute()
    array([4, 4, 4, 4, 4])
    """
    wanted = whole_number(rank, "rank")

    def position(count: int) -> int:
        if not -count <= wanted < count:
            raise WindowError(f"rank {wanted} is not within a window of {count} elements.")
        return wanted % count

    return _filter_by_rank(
        "rank_filter", input, position, size, footprint, mode, cval, origin, axes
    )


@_register
def minimum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    *,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
    skipna: bool = False,
) -> Array:
    """Find the least element of each window. Unlike in SciPy, a window that holds NaN gives NaN,
    unless `skipna` is set.

    >>> cs.minimum_filter([5, 1, 4, 6, 7], size=3).compute()
    array([1, 1, 1, 4, 6])
    """
    x, along = filtered_axes(input, axes)
    window = neighbourhood(x.ndim, along, size, footprint, None, origin, mode)
    return _filter_extreme("minimum_filter", x, window, cval, skipna, greatest=False)


@_register
def maximum_filter(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    *,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    axes: Any = None,
    skipna: bool = False,
) -> Array:
    """Find the greatest element of each window. Unlike in SciPy, a window that holds NaN gives NaN,
    unless `skipna` is set.

    >>> cs.maximum_filter([5, 1, 4, 6, 7], size=3).compute()
    array([5, 5, 6, 7, 7])
    """
    x, along = filtered_axes(input, axes)
    window = neighbourhood(x.ndim, along, size, footprint, None, origin, mode)
    return _filter_extreme("maximum_filter", x, window, cval, skipna, greatest=True)


def _filter_extreme(
    name: str, x: Array, window: Neighbourhood, cval: Any, skipna: bool, greatest: bool
) -> Array:
    node = x._node
    if not (skipna and is_float(node)):
        return Array(window.extreme(name, node, cval, greatest=greatest), x._dims, x._meaning)
    worst = -np.inf if greatest else np.inf
    valid = _unless_nan(node, node, worst)
    found = window.extreme(name, valid, worst if cval != cval else cval, greatest=greatest)
    if not window.has_centre:
        has_any = window.extreme(
            name, logic.compare("equal", node, node), cval == cval, greatest=True
        )
        found = logic.where(has_any, found, maps.number(np.nan))
    return Array(_unless_nan(node, found, np.nan), x._dims, x._meaning)


def _unless_nan(x: Node, values: Node, instead: float) -> Node:
    return maps.cast(logic.where(logic.classify("isnan", x), maps.number(instead), values), x.dtype)


def _filter_by_rank(
    name: str,
    input: Any,
    position_among: Callable[[int], int],
    size: Any,
    footprint: Any,
    mode: Any,
    cval: Any,
    origin: Any,
    axes: Any,
    skipna: bool = False,
) -> Array:
    x, along = filtered_axes(input, axes)
    if footprint is not None:
        chosen = parse_footprint(footprint, along, "footprint", size)
    elif size is not None:
        sizes = parse_sizes(size, along, least=1)
        check_footprint(sizes)
        chosen = np.ones(sizes, bool)
    else:
        raise WindowError("The window is missing. Give size or footprint.")
    count = int(chosen.sum())
    position = position_among(count)
    skips_nan = bool(skipna) and is_float(x._node) and x.ndim > 0
    if position in (0, count - 1) and not skips_nan:
        window = neighbourhood(x.ndim, along, None, chosen, None, origin, mode)
        return _filter_extreme(name, x, window, cval, skipna=False, greatest=position > 0)
    at = placed_taps(x.ndim, along, chosen, origin, mode)
    taps = chosen.reshape(at.shape)
    node = windows.rank(name, x._node, taps, at.before, at.modes, cval, position, skips_nan)
    return Array(_unless_nan(x._node, node, np.nan) if skips_nan else node, x._dims, x._meaning)
