"""The device can cut results into chunks and compress them, which frees the host's cores."""

from dataclasses import replace
from math import prod

from clstream.graph.io import Sink
from clstream.graph.kinds.dicing import Deflated, Diced
from clstream.graph.links import broadcast_links
from clstream.graph.nodes import Node, outline
from clstream.graph.regions import rounded_up
from clstream.planning.grid import Grid
from clstream.planning.passes import Pass
from clstream.planning.steps import Operand, Step
from clstream.planning.tiling import excess
from clstream.units import GIB, KIB

# In a smaller chunk, the table of codes would make the stream larger than the host's.
_SMALLEST_DEFLATED = 16 * KIB


def with_dicing(pass_: Pass) -> Pass:
    """Return the pass with a last step for each chunked output, if there is memory to spare."""
    # A device that works in the host's memory would only do the same copying.
    if pass_.limits.transfer == "zero-copy" or not any(s and s.dicing for s in pass_.sinks):
        return pass_
    for deflates in (True, False)[not pass_.limits.deflates :]:
        diced = _with_last_steps(pass_, deflates)
        # Larger staging may leave the chunk cache less room, and decoding twice costs far more.
        if excess(diced) <= 1 and diced.decodings == pass_.decodings:
            return diced
    return pass_


def _with_last_steps(pass_: Pass, deflates: bool) -> Pass:
    steps, results = list(pass_.program.steps), list(pass_.program.results)
    for position, (node, sink) in enumerate(pass_.targets):
        if last := _diced(node, sink, pass_.grid, deflates):
            result = results[position]
            operand = Operand(last.inputs[0], result, broadcast_links(node.shape, node.shape))
            if (step := Step("compute", last, steps[result].bounds, (operand,))) not in steps:
                steps.append(step)
            results[position] = steps.index(step)
    program = replace(pass_.program, steps=tuple(steps), results=tuple(results))
    return replace(pass_, program=program)


def _diced(node: Node, sink: Sink | None, grid: Grid, deflates: bool) -> Diced | None:
    if not (sink and sink.dicing and grid.is_aligned(sink.unit)):
        return None
    chunks, itemsize = sink.dicing.chunks, node.dtype.itemsize
    # Padding crosses the bus too, and has to be numbered in 32 bits.
    if (padded := prod(map(rounded_up, grid.tile, chunks))) > 2 * prod(grid.tile):
        return None
    suits = prod(chunks) * itemsize >= _SMALLEST_DEFLATED and padded * itemsize <= GIB
    kind = Deflated if deflates and sink.dicing.deflate and suits else Diced
    inputs = (outline(node),)
    return kind(name="dice", shape=node.shape, dtype=node.dtype, inputs=inputs, dicing=sink.dicing)
