"""This kernel looks elements up in a table."""

from collections.abc import Sequence
from typing import Any

from clstream.codegen import text
from clstream.codegen.kernel import Command, Kernel, KernelContext, Launch, launch_size, packed
from clstream.codegen.placement import Placed, kernel_axes
from clstream.graph.kinds.lookups import Lookup


class LookupKernel(Kernel):
    """This kernel copies the bits of a table's entries, so it serves all types of one size."""

    name = "lookup"

    def __init__(self, context: KernelContext, node: Lookup) -> None:
        self._node, self._links = node, context.step.operands[0].links
        self._axes = kernel_axes(node.shape)
        self._group = 4096 if context.limits.cpu else 256
        self.source = text.render(
            "lookup.cl",
            **text.element(node.inputs[0].dtype),
            rank=len(self._axes),
            entry=text.bits_type(node.dtype),
            match=node.match,
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node, axes = self._node, self._axes
        array, values, default, *keys = operands
        array, lengths = array.seen_from(out.region, self._links), out.lengths(axes)
        geometry = packed(*lengths, *out.words(axes), *array.words(axes), node.inputs[1].size)
        buffers = [placed.buffer for placed in (out, array, values, *keys)]
        arguments = [geometry, *buffers, text.argument(default, node.dtype)]
        return [Launch(arguments, launch_size(lengths), node.work + 8, self._group)]
