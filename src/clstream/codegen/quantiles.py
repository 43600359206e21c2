"""This kernel finds quantiles of lines that a tile holds whole."""

from collections.abc import Sequence
from math import prod
from typing import Any

from clstream.codegen import text
from clstream.codegen.kernel import Arguments, Command, Kernel, KernelContext, Launch, packed
from clstream.codegen.placement import Placed
from clstream.graph.kinds.quantiles import LineQuantile
from clstream.graph.regions import ceil_div, shape_of


class QuantileKernel(Kernel):
    """A work-item selects one quantile of a line, or a work-group sorts lines for several."""

    name = "quantile"

    def __init__(self, context: KernelContext, node: LineQuantile) -> None:
        self._node, self._cpu = node, context.limits.cpu
        self.source = text.render(
            "quantile.cl",
            **text.element(node.inputs[0].dtype),
            real=text.value_type(node.dtype),
            weight=text.value_type(node.inputs[2].dtype),
            width=node.width,
            alone=self._cpu,
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node, length = self._node, self._node.line_length
        lengths = shape_of(out.region)[node.added :]
        outer, inner = prod(lengths[: node.axes[0]]), prod(lengths[node.axes[0] :])
        geometry = packed(outer, length, inner, node.inputs[1].shape[-1], node.quantiles)
        arguments: Arguments = [geometry, out.buffer, *(operand.buffer for operand in operands)]
        if not node.width:
            return [Launch(arguments, (inner, outer, 1), 4 * node.work, 64)]
        # A CPU's work-group is one thread, which needs no barriers.
        workers = 1 if self._cpu else 64 if length <= 256 else 256
        size = 1, ceil_div(outer * inner, node.width), 1
        work = ceil_div(4 * node.work * node.quantiles * node.width, workers)
        return [Launch([*arguments, out.temporary("sorted")], size, work, (workers, 1, 1))]
