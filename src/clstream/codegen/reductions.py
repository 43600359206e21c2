"""These kernels reduce the lines of a dense tile."""

from collections.abc import Sequence
from typing import Any

from clstream.codegen import text
from clstream.codegen.kernel import Arguments, Clear, Command, Kernel, KernelContext, Launch, packed
from clstream.codegen.placement import Placed
from clstream.graph.dtypes import FLOAT64
from clstream.graph.kinds.reductions import PART, Count, Fold
from clstream.graph.regions import ceil_div, shape_of

_BAND = 32
# Each bin has a count and an owner. This many fill half the local memory that every device has.
_LOCAL_BINS = 2048


class FoldKernel(Kernel):
    """This kernel reduces each part of a line to a few fields, which the host then merges."""

    name = "fold"

    def __init__(self, context: KernelContext, node: Fold) -> None:
        self._node = node
        in_pairs = node.field_type == FLOAT64 and not context.limits.doubles
        # Signed overflow is undefined, and an unsigned sum has the same bits.
        field = (
            "ulong" if node.is_exact else "pair" if in_pairs else text.value_type(node.field_type)
        )
        values = {"field": field, "band": _BAND, "part": PART, "node": node}
        self.source = text.render("fold.cl", **text.element(node.inputs[0].dtype), **values)

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        outer, reduced, inner = self._node.runs(shape_of(out.region))
        parts = self._node.parts(reduced)
        arguments: Arguments = [
            packed(outer, reduced, inner, parts),
            out.buffer,
            operands[0].buffer,
        ]
        size = min(parts, _BAND) * inner, ceil_div(parts, _BAND), outer
        return [Launch(arguments, size, 16 * min(reduced, PART), 64)]


class CountKernel(Kernel):
    """This kernel counts the elements of each line into bins, for histograms and percentiles."""

    name = "count"

    def __init__(self, context: KernelContext, node: Count) -> None:
        self._node = node
        self._cpu = context.limits.cpu
        self.source = text.render(
            "count.cl",
            **text.element(node.inputs[0].dtype),
            entries=min(_LOCAL_BINS, 1 << (node.bins - 1).bit_length()),
            table=node.inputs[1:] and text.value_type(node.inputs[1].dtype),
            prefixes=node.prefixes,
            has_table_rows=node.inputs[-1].ndim > 1,
            by_digit=node.shift is not None,
            alone=self._cpu,
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node, lengths = self._node, shape_of(out.region)
        lines, reduced, _ = node.runs(lengths)
        # A CPU's work-group is one thread, which needs no atomics for its own counts.
        workers, stretch = (1, 1 << 18) if self._cpu else (256, 1 << 15)
        geometry = packed(reduced, stretch, node.bins, node.shift or 0)
        arguments: Arguments = [geometry, out.buffer, *(operand.buffer for operand in operands)]
        size, work = (1, ceil_div(reduced, stretch), lines), 4 * node.work * stretch // workers
        return [
            Clear(out.buffer, 0, node.buffer_bytes(lengths)),
            Launch(arguments, size, work, (workers, 1, 1)),
        ]
