"""These functions find the chunks of a result's input, so that an output can use similar ones."""

from clstream.graph.kinds.views import Concatenate, View
from clstream.graph.nodes import Node, Read, ordered
from clstream.graph.regions import Shape, ceil_div


def chunks_of_same_shape(node: Node) -> Shape | None:
    """Return the chunks of an input that has the shape of the result, if there is one."""
    reads = (x for x in ordered([node]) if isinstance(x, Read) and x.shape == node.shape)
    return next((x.source.chunks for x in reads if x.source.chunks), None)


def chunks_through_views(node: Node) -> Shape | None:
    """Return an input's chunks along the result's axes, after slices, transposes and joins."""
    found: dict[Node, Shape] = {}
    for x in ordered([node]):
        inputs = [y for y in x.inputs if y in found]
        if isinstance(x, Read) and x.source.chunks:
            found[x] = x.source.chunks
        elif isinstance(x, View) and inputs:
            axes = zip(x.axes, found[inputs[0]], strict=True)
            lengths = {link.axis: ceil_div(length, abs(link.step) or 1) for link, length in axes}
            found[x] = tuple(lengths.get(axis, 1) for axis in range(x.ndim))
        elif alike := [y for y in inputs if y.shape == x.shape or isinstance(x, Concatenate)]:
            found[x] = found[alike[0]]
    return found.get(node)
