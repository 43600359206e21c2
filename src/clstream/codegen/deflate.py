"""These kernels cut a result into chunks, and compress each into a zlib or gzip stream."""

from collections.abc import Sequence
from math import prod
from typing import Any

from clstream.codegen import text
from clstream.codegen.dicing import DiceKernel
from clstream.codegen.kernel import Command, KernelContext, Launch, packed
from clstream.codegen.placement import Placed
from clstream.graph.kinds.dicing import LANES, Deflated
from clstream.graph.regions import shape_of
from clstream.planning.steps import BufferName

_HEADS = {"zlib": b"\x78\x01", "gzip": b"\x1f\x8b\x08\0\0\0\0\0\x04\xff"}
_OPERATIONS_PER_BYTE = 32


class DeflateKernel(DiceKernel):
    """This kernel cuts a result into chunks, and then compresses them."""

    def __init__(self, context: KernelContext, node: Deflated) -> None:
        super().__init__(context, node)
        (chunks, _, wrapper), segments = node.dicing, node.segments
        assert wrapper
        head = _HEADS[wrapper]
        self.source += "\n" + text.render("deflate.cl", wrapper=wrapper, head=head, lanes=LANES)
        lengths = [1, 1, *(length for length in chunks if length > 1)]
        element = 1 if node.dicing.shuffle else node.dtype.itemsize
        usual = element, element * lengths[-1], element * prod(lengths[-2:])
        self._segments, self._division = segments, packed(*segments, *usual)

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        names = "chunks", "tokens", "blocks", "summaries"
        chunks, tokens, blocks, summaries = map(out.temporary, names)
        count = prod(self._node.counts(shape_of(out.region))) * self._segments.in_chunk

        def launch(function: str, *buffers: BufferName) -> Launch:
            work = _OPERATIONS_PER_BYTE * self._segments.stretch
            size = count * LANES, 1, 1
            return Launch([self._division, *buffers], size, work, (LANES, 1, 1), function)

        return [
            self.launch_dice(out, operands[0], chunks),
            launch("find_matches", chunks, tokens),
            launch("encode_blocks", chunks, tokens, blocks, summaries),
            launch("join_blocks", blocks, summaries, out.buffer),
        ]
