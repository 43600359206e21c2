"""xarray reduces one group after another, and joins the results. This module makes that one step.

Each array that xarray makes from a group has an `Origin`. If all parts of a join were made in the
same way, one `groupby_reduce` replaces them. It reads the input once, for any number of groups.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from clstream.array import Array
from clstream.graph.builders.arguments import parse_axes
from clstream.graph.kinds.views import View, view
from clstream.graph.links import Link
from clstream.graph.nodes import Node
from clstream.ops.groups import FUNCTIONS, groupby_reduce

_PER_ELEMENT = ("__array_ufunc__", "astype", "where", "zeros_like", "full_like")
_VIEWS = ("__getitem__", "transpose", "moveaxis", "squeeze", "broadcast_to", "astype")
# A table with a label for each position of a longer axis takes too much memory.
_LONGEST = 1 << 24


class Origin(NamedTuple):
    """An array has these `positions` along an axis of the `whole`, and may have reduced them."""

    whole: Array
    axis: int
    positions: Any
    reduction: tuple[str, dict[str, Any]] | None = None
    layout: Array | None = None
    """These are the views that came after the reduction, applied to a placeholder."""


def origin_of(
    name: str,
    call: Callable[..., Any],
    operands: Sequence[Any],
    origins: Sequence[Origin | None],
    keywords: Mapping[str, Any],
    result: Array,
) -> Origin | None:
    """Return the origin of `result`, which is `call(*operands)`, or None if it has no group."""
    x, origin = next(((x, t) for x, t in zip(operands, origins, strict=True) if t), (None, None))
    if origin and origin.layout is not None:
        if name not in _VIEWS or x is not operands[0]:
            return None
        return origin._replace(layout=call(origin.layout, *operands[1:]))
    if name == "__getitem__":
        return _origin_of_pick(*operands)
    if origin is None or x is None:
        return None
    if name == "transpose":
        whole = call(origin.whole, *operands[1:])
        changed = np.flatnonzero(np.not_equal(whole.shape, result.shape))
        return Origin(whole, int(changed[0]), origin.positions) if len(changed) else None
    if name in _PER_ELEMENT and "shape" not in keywords:
        pairs = list(zip(operands, origins, strict=True))
        if all(_is_same_part(own, origin) if own else _is_uniform(y) for y, own in pairs):
            return origin._replace(whole=call(*(own.whole if own else y for y, own in pairs)))
    given = {k: np.asarray(v).tolist() for k, v in keywords.items() if v is not None}
    # The places that argmax gives are counted within the group.
    is_reduction = name in FUNCTIONS and "arg" not in name and len(operands) == 1
    if is_reduction and parse_axes(given.pop("axis", None), x._dims) == (origin.axis,):
        stand_in = Array(Node(name=name, shape=result.shape, dtype=result.dtype))
        if given.keys() <= {"q", "ddof", "method"}:
            return origin._replace(reduction=(name, given), layout=stand_in)
    return None


def join(origins: Sequence[Origin | None]) -> Node | None:
    """Join reduced groups along their new first axis. Return None for any other arrays."""
    known = [origin for origin in origins if origin and origin.layout is not None]
    if len(known) < max(len(origins), 2) or any(_form(t) != _form(known[0]) for t in known):
        return None
    whole, axis, _, reduction, layout = known[0]
    assert reduction and layout is not None
    node, labels = layout._node, np.full(whole.shape[axis], np.nan)
    if not isinstance(node, View) or node.inputs[0].inputs or node.shape[0] != 1:
        return None
    for number, origin in enumerate(known):
        labels[origin.positions] = number
    if np.isfinite(labels).sum() != sum(len(origin.positions) for origin in known):
        return None
    groups = groupby_reduce(whole, labels, reduction[0], axis=axis, **reduction[1])
    links = [replace(link, axis=link.axis or None) for link in node.axes]
    links.insert(groups.ndim - whole.ndim + axis, Link(0, len(known)))
    return view(groups._node, links, (len(known), *node.shape[1:]))


def _form(origin: Origin) -> tuple[Any, ...]:
    assert origin.layout is not None
    return origin.whole._node, origin.axis, origin.reduction, origin.layout._node


def _is_same_part(first: Origin, second: Origin) -> bool:
    is_alike = (first.whole.shape, first.axis, first.reduction) == (
        second.whole.shape,
        second.axis,
        None,
    )
    return is_alike and np.array_equal(first.positions, second.positions)


def _is_uniform(operand: Any) -> bool:
    return isinstance(operand, type) or not np.ndim(operand)


def _origin_of_pick(x: Array, index: Any) -> Origin | None:
    items = [item for item in index if item is not ...] if isinstance(index, tuple) else []
    chosen = [
        a for a, item in enumerate(items) if not isinstance(item, slice) or item != slice(None)
    ]
    if len(items) != x.ndim or len(chosen) != 1 or x.shape[axis := chosen[0]] > _LONGEST:
        return None
    if not isinstance(item := items[axis], slice | np.ndarray):
        return None
    positions = range(x.shape[axis])[item] if isinstance(item, slice) else item
    is_list = isinstance(positions, range) or (positions.ndim == 1 and positions.dtype.kind == "i")
    return Origin(x, axis, positions) if is_list and len(positions) else None
