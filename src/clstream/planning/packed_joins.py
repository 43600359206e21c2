"""Packed files are joined before they are unpacked.

A join of stored arrays is one source, of which a tile reads only the parts that it needs. A join
of computed arrays has a buffer and a kernel for every part, so its tiles are small.
"""

from collections.abc import Sequence
from dataclasses import replace

from clstream.graph.builders.packing import PackedRead
from clstream.graph.kinds.maps import Map
from clstream.graph.kinds.views import concatenate
from clstream.graph.nodes import Node, ordered


def joined_first(parts: Sequence[Node], axis: int) -> Node | None:
    """Return the join with its steps after it, if each part has the same steps on a packed read."""
    reads: list[Node] = []
    for part in parts:
        arrays = [x for x in _steps(part) if x.shape and not isinstance(x, Map)]
        if len(arrays) != 1 or not isinstance(arrays[0], PackedRead):
            return None
        if arrays[0].dtype != (reads or arrays)[0].dtype or _applied(parts[0], arrays[0]) != part:
            return None
        reads.append(arrays[0])
    return _applied(parts[0], concatenate(reads, axis))


def _steps(part: Node) -> list[Node]:
    return ordered([part], stop=lambda x: not isinstance(x, Map))


def _applied(part: Node, array: Node) -> Node:
    """Return what the per-element steps of `part` make of another array."""
    made: dict[Node, Node] = {}
    for x in _steps(part):
        if isinstance(x, Map):
            made[x] = replace(x, shape=array.shape, inputs=tuple(made[y] for y in x.inputs))
        else:
            made[x] = array if x.shape else x
    return made[part]
