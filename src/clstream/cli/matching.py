"""This module finds the part of an input that the plane of a step was made from."""

from itertools import combinations

import clstream as cs
from clstream.cli.selection import Part, choose_part, colour_axis
from clstream.graph.kinds.views import View
from clstream.graph.kinds.windows import Bin
from clstream.graph.nodes import Node, ordered
from clstream.graph.regions import Region


def matching_part(array: cs.Array, step: cs.Array, part: Part) -> Part | None:
    """Return the part of `array` behind a part of `step`, or None if no single plane is."""
    region: Region | None = tuple(
        range(x, x + 1) if isinstance(x, int) else range(x.start, x.stop) for x in part.key
    )
    if array.shape != step.shape:
        region = _follow(step._node, region, array._node)
    if region is None:
        return None
    # An RGB input stays in colour, unless the user has picked one colour of the step.
    is_in_colour = part.colours is not None or array.ndim != step.ndim
    own = {a: x for a, x in enumerate(region) if not (is_in_colour and a == colour_axis(array))}
    fixed = {axis: span[0] for axis, span in own.items() if len(span) == 1}
    spans = {axis: span for axis, span in own.items() if len(span) > 1}
    found = choose_part(array, fixed, spans)
    return found if found.drawn else None


def _follow(node: Node, region: Region | None, source: Node) -> Region | None:
    """Follow a region back to `source`, through the largest input of each node."""
    users = {source}
    for other in ordered([node]):
        if not users.isdisjoint(other.inputs):
            users.add(other)
    while region is not None and node != source:
        x = max((x for x in node.inputs if x in users), key=lambda x: x.size)
        if node.has_unknown_length or x.has_unknown_length:
            return None
        node, region = x, _region_in(x, node, region)
    return region


def _region_in(x: Node, node: Node, region: Region) -> Region | None:
    """Return the region of the input `x` that matches a region of `node`. It has no halo."""
    if isinstance(node, View | Bin):
        spans = []
        for link in node.links(0) or ():
            span = link.span(region, node.shape)
            is_drawn = link.axis is not None and len(region[link.axis]) > 1
            spans.append(span if is_drawn else _middle(span))
        return tuple(spans)
    if x.ndim == node.ndim:
        axes = list(zip(region, node.shape, x.shape, strict=True))
        if any(len(span) == 1 and length not in (1, own) for span, length, own in axes):
            return None
        return tuple(
            span if length == own else range(own) if length > 1 else _middle(range(own))
            for span, length, own in axes
        )
    # A reduction keeps some axes. Their lengths show which, unless several choices fit.
    choices = combinations(range(x.ndim), node.ndim)
    fitting = [kept for kept in choices if tuple(x.shape[axis] for axis in kept) == node.shape]
    if len(fitting) != 1:
        return None
    kept_spans = dict(zip(fitting[0], region, strict=True))
    return tuple(kept_spans.get(axis, _middle(range(n))) for axis, n in enumerate(x.shape))


def _middle(span: range) -> range:
    return span[len(span) // 2 :][:1]
