"""This module adds elements around an array, as NumPy's `pad` does."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from clstream.array import Array, as_numpy, asarray
from clstream.errors import InputError, suggestion
from clstream.graph.builders import arithmetic, statistics
from clstream.graph.builders.arguments import parse_by_axis
from clstream.graph.dims import without_coordinates
from clstream.graph.dtypes import fitted
from clstream.graph.kinds import maps, views
from clstream.graph.kinds.reductions import filled
from clstream.graph.kinds.windows import Mode, folded
from clstream.graph.nodes import Node
from clstream.ops.registry import operation

# NumPy and SciPy give "reflect" different meanings.
_FOLDS: dict[str, Mode] = {
    "edge": "nearest",
    "reflect": "mirror",
    "symmetric": "reflect",
    "wrap": "wrap",
}
_STATISTICS = {"minimum": "min", "maximum": "max", "mean": "mean", "median": "median"}
_MODES = ("constant", *_FOLDS, *_STATISTICS)


@operation("views")
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Array:
    """Add elements before and after each axis. The modes are NumPy's: constant, edge, reflect,
    symmetric, wrap, minimum, maximum, mean and median. "symmetric" is what the filters call
    "reflect".

    >>> cs.pad([1, 2, 3], (2, 1), "reflect").compute().tolist()
    [3, 2, 1, 2, 3, 2]
    """
    x = asarray(array)
    if not isinstance(mode, str) or mode not in _MODES:
        hint = suggestion(f"{mode!s:.40}", _MODES) or f" Use {', '.join(_MODES)}."
        raise InputError(f"pad has no mode {mode!r:.40}.{hint}")
    if isinstance(pad_width, Mapping):
        by_axis = parse_by_axis(pad_width, x._dims, "pad_width")
        pad_width = [
            _parse_pairs(by_axis.get(axis, 0), 1, "pad_width")[0] for axis in range(x.ndim)
        ]
    widths = _parse_pairs(pad_width, x.ndim, "pad_width")
    values = _parse_pairs(constant_values, x.ndim, "constant_values")
    if any(not isinstance(width, int) or width < 0 for pair in widths for width in pair):
        raise InputError(f"pad_width must hold whole numbers from 0 up, not {pad_width!r:.60}.")
    if mode != "constant" and np.any(values):
        raise InputError(f"pad: mode '{mode}' takes no constant_values.")
    node, dims = x._node, x._dims
    for axis, (before, after) in enumerate(widths):
        length = x.shape[axis]
        if before or after:
            spans = range(-before, 0), range(length, length + after)
            first, last = (
                _margin(node, axis, s, mode, v) for s, v in zip(spans, values[axis], strict=True)
            )
            node, dims = (
                views.concatenate([first, node, last], axis),
                without_coordinates(dims, axis, first=-before),
            )
    return Array(node, dims, x._meaning)


def _parse_pairs(given: Any, ndim: int, what: str) -> list[list[Any]]:
    try:
        pairs: list[list[Any]] = np.broadcast_to(as_numpy(given, what), (ndim, 2)).tolist()
    except ValueError:
        raise InputError(
            f"{what} must be a number, a pair, or a pair for each axis, not {given!r:.60}."
        ) from None
    return pairs


def _margin(x: Node, axis: int, span: range, mode: str, value: Any) -> Node:
    """Return the elements at `span`, which lies beyond an edge."""
    shape, length = views.resized(x.shape, axis, len(span)), x.shape[axis]
    if mode == "constant" or not span:
        return filled(shape, fitted(value, x.dtype, "constant_values"), x.dtype)
    if not length:
        raise InputError(f"pad: axis {axis} is empty, so only mode 'constant' can extend it.")
    if mode in _STATISTICS:
        return views.broadcast_to(views.with_new_axes(_statistic(x, axis, mode), [axis]), shape)
    positions = folded(span, length, _FOLDS[mode])
    first, steps = int(positions[0]), set(np.unique(np.diff(positions)).tolist())
    if steps <= {0}:
        return views.broadcast_to(views.sliced(x, axis, range(first, first + 1)), shape)
    return views.pick(x, axis, range(first, first - len(span), -1) if steps == {-1} else positions)


def _statistic(x: Node, axis: int, mode: str) -> Node:
    if mode == "median":
        value = statistics.percentiles(mode, x, (axis,), np.asarray(50), "linear")
    else:
        value = statistics.reduction(_STATISTICS[mode], x, (axis,))
    return maps.cast(
        value if x.dtype.kind in "fb" else arithmetic.FUNCTIONS["rint"](value), x.dtype
    )
