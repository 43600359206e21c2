"""This module turns a graph into a list, so that a deep graph can be pickled without recursion."""

from clstream.graph.nodes import Node, ordered

Flat = list[tuple[Node, tuple[int, ...]]]
"""Each node without its inputs, and their places in the list."""


def flattened(root: Node) -> Flat:
    places = {node: place for place, node in enumerate(ordered([root]))}
    return [(n.standing_for(n, ()), tuple(places[given] for given in n.inputs)) for n in places]


def rebuilt(flat: Flat) -> Node:
    nodes: list[Node] = []
    for bare, inputs in flat:
        nodes.append(bare.standing_for(bare, [nodes[place] for place in inputs]))
    return nodes[-1]
