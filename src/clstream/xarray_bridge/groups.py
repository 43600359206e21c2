"""xarray reduces one group after another, and joins the results. This module makes that one step.

Each array that xarray makes from a group carries a `Trace`. Where the parts of a join have been
made alike, `groupby_reduce` takes their place, and reads the input once however many there are.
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
# A table with a label for each position of a longer axis would take too much memory.
_LONGEST = 1 << 24


class Trace(NamedTuple):
    """An array has these `positions` along an axis of the `whole`, and may have reduced them."""

    whole: Array
    axis: int
    positions: Any
    reduction: tuple[str, dict[str, Any]] | None = None
    layout: Array | None = None
    """The views that followed the reduction, of a node that stands for its result."""


def traced(
    name: str,
    call: Callable[..., Any],
    operands: Sequence[Any],
    traces: Sequence[Trace | None],
    keywords: Mapping[str, Any],
    result: Array,
) -> Trace | None:
    """Return the trace of `result`, which is `call(*operands)`, or None if it is no group's."""
    x, trace = next(((x, t) for x, t in zip(operands, traces, strict=True) if t), (None, None))
    if trace and trace.layout is not None:
        if name not in _VIEWS or x is not operands[0]:
            return None
        return trace._replace(layout=call(trace.layout, *operands[1:]))
    if name == "__getitem__":
        return _picked(*operands)
    if trace is None or x is None:
        return None
    if name == "transpose":
        whole = call(trace.whole, *operands[1:])
        changed = np.flatnonzero(np.not_equal(whole.shape, result.shape))
        return Trace(whole, int(changed[0]), trace.positions) if len(changed) else None
    if name in _PER_ELEMENT and "shape" not in keywords:
        pairs = list(zip(operands, traces, strict=True))
        if all(_is_same_part(own, trace) if own else _is_uniform(y) for y, own in pairs):
            return trace._replace(whole=call(*(own.whole if own else y for y, own in pairs)))
    given = {k: np.asarray(v).tolist() for k, v in keywords.items() if v is not None}
    # The places that argmax gives are counted within the group.
    is_reduction = name in FUNCTIONS and "arg" not in name and len(operands) == 1
    if is_reduction and parse_axes(given.pop("axis", None), x._dims) == (trace.axis,):
        stand_in = Array(Node(name=name, shape=result.shape, dtype=result.dtype))
        if given.keys() <= {"q", "ddof", "method"}:
            return trace._replace(reduction=(name, given), layout=stand_in)
    return None


def joined(traces: Sequence[Trace | None]) -> Node | None:
    """Return the join of reduced groups along their new first axis, or None if these are not."""
    known = [trace for trace in traces if trace and trace.layout is not None]
    if len(known) < max(len(traces), 2) or any(_form(t) != _form(known[0]) for t in known):
        return None
    whole, axis, _, reduction, layout = known[0]
    assert reduction and layout is not None
    node, labels = layout._node, np.full(whole.shape[axis], np.nan)
    if not isinstance(node, View) or node.inputs[0].inputs or node.shape[0] != 1:
        return None
    for number, trace in enumerate(known):
        labels[trace.positions] = number
    if np.isfinite(labels).sum() != sum(len(trace.positions) for trace in known):
        return None
    groups = groupby_reduce(whole, labels, reduction[0], axis=axis, **reduction[1])
    links = [replace(link, axis=link.axis or None) for link in node.axes]
    links.insert(groups.ndim - whole.ndim + axis, Link(0, len(known)))
    return view(groups._node, links, (len(known), *node.shape[1:]))


def _form(trace: Trace) -> tuple[Any, ...]:
    assert trace.layout is not None
    return trace.whole._node, trace.axis, trace.reduction, trace.layout._node


def _is_same_part(first: Trace, second: Trace) -> bool:
    is_alike = (first.whole.shape, first.axis, first.reduction) == (
        second.whole.shape,
        second.axis,
        None,
    )
    return is_alike and np.array_equal(first.positions, second.positions)


def _is_uniform(operand: Any) -> bool:
    return isinstance(operand, type) or not np.ndim(operand)


def _picked(x: Array, index: Any) -> Trace | None:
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
    return Trace(x, axis, positions) if is_list and len(positions) else None
