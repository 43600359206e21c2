"""These kernels find the pieces of objects in a tile, and paint them."""

from collections.abc import Sequence
from math import prod
from typing import Any

from clstream.codegen import text
from clstream.codegen.kernel import Arguments, Clear, Command, Kernel, KernelContext, Launch, packed
from clstream.codegen.placement import Placed
from clstream.graph.kinds.components import WORD, Connectivity, PaintedPieces, Pieces
from clstream.graph.nodes import DType
from clstream.graph.regions import ceil_div, shape_of, size_of
from clstream.graph.results import HEADER
from clstream.planning.steps import BufferName

_GROUP = (128, 1, 1)
_MOST_ROOT_FINDERS = 1 << 16
_WORK_PER_NEIGHBOUR = 256


class PiecesKernel(Kernel):
    name = "list_pieces"

    def __init__(self, context: KernelContext, node: Pieces) -> None:
        self._node = node
        self.source = text.render(
            "pieces.cl",
            **_shared_values(context, node.connectivity, node.inputs[0].dtype),
            header=HEADER,
            weighed=node.weighed,
            has_marks=len(node.inputs) > 1,
            zeroed=node.weighed and "int",
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        runs = _Runs(self._node.connectivity, out, operands[0])
        weights = [out.temporary("weights")] if self._node.weighed else []
        marks = [operand.buffer for operand in operands[1:]]
        weighing = runs.launch(
            "weigh_pieces", runs.bits, runs.starts, runs.parent, *weights, *marks
        )
        workers = min(runs.words, _MOST_ROOT_FINDERS)
        finding: Arguments = [packed(workers), out.buffer, runs.parent]
        return [
            Clear(out.buffer, 0, 4),
            runs.find(*weights),
            *runs.join(across=False),
            *[weighing] * self._node.weighed,
            runs.launch("list_pieces", out.buffer, runs.starts, runs.parent, *weights),
            *runs.join(across=True),
            Launch(finding, (workers, 1, 1), _WORK_PER_NEIGHBOUR, _GROUP, "find_roots"),
        ]


class PaintKernel(Kernel):
    name = "paint_runs"

    def __init__(self, context: KernelContext, node: PaintedPieces) -> None:
        self._node = node
        self.source = text.render(
            "paint.cl",
            **_shared_values(context, node.connectivity, node.inputs[0].dtype),
            zeroed=text.stored_type(node.dtype),
            entry=text.stored_type(node.inputs[1].dtype),
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        runs, table = _Runs(self._node.connectivity, out, operands[0]), operands[1]
        entries, size = size_of(table.region) // 2, size_of(out.region)
        sizes = packed(len(table.region[-1]) // 2), packed(entries)
        roots: Arguments = [runs.geometry, *sizes, out.buffer, table.buffer]
        rest: Arguments = [runs.geometry, packed(size), out.buffer, runs.bits, runs.starts]
        return [
            runs.find(out.buffer),
            *runs.join(across=False),
            Launch(roots, (entries, 1, 1), 16, _GROUP, "paint_roots"),
            runs.launch("paint_starts", out.buffer, runs.starts, runs.parent),
            Launch(rest, (size, 1, 1), 16, _GROUP, "paint_runs"),
        ]


class _Runs:
    """This makes the launches of `components.cl` for the dense input `x` of one tile."""

    def __init__(self, connectivity: Connectivity, out: Placed, x: Placed) -> None:
        self._neighbours, self._input = len(connectivity.neighbours), x.buffer
        self.bits, self.starts, self.parent = map(out.temporary, ("bits", "starts", "parent"))
        lengths, block = shape_of(x.region), connectivity.block
        in_a_row = ceil_div(lengths[-1], WORD)
        self.words = prod(lengths[:-1]) * in_a_row
        phases = (span.start % size for span, size in zip(x.region, block, strict=True))
        masks = (size - 1 for size in block)
        self.geometry = packed(*lengths, *phases, *masks, in_a_row, self.words)

    def launch(self, function: str, *arguments: BufferName | bytes) -> Launch:
        """Return a launch that has one work-item for each word."""
        work = _WORK_PER_NEIGHBOUR * max(1, self._neighbours)
        return Launch([self.geometry, *arguments], (self.words, 1, 1), work, _GROUP, function)

    def find(self, *zeroed: BufferName) -> Launch:
        return self.launch("find_runs", self._input, self.bits, self.starts, self.parent, *zeroed)

    def join(self, across: bool) -> list[Launch]:
        arguments = self._input, self.bits, self.starts, self.parent, packed(across)
        return [self.launch("join_runs", *arguments)] if self._neighbours else []


def _shared_values(
    context: KernelContext, connectivity: Connectivity, dtype: DType
) -> dict[str, Any]:
    rank = len(connectivity.block)
    return {
        "rank": rank,
        "item": text.stored_type(dtype),
        "by_value": dtype.kind != "b",
        "neighbours": connectivity.neighbours,
        "has_runs": (*[0] * (rank - 1), -1) in connectivity.neighbours,
        "shared_reads": context.limits.cpu,
    }
