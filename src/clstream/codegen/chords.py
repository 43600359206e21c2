"""These kernels compute wide extremes and sums."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from clstream.codegen import text
from clstream.codegen.edges import window_axes, window_words
from clstream.codegen.kernel import Command, Kernel, KernelContext, Launch, launch_size, packed
from clstream.codegen.placement import Placed, kernel_axes
from clstream.codegen.windows import WindowKernel
from clstream.graph.kinds.windows import SWEPT_TOGETHER, Chords, NestedSum
from clstream.graph.regions import ceil_div, shape_of, whole

# This many neighbouring work-items of a GPU load neighbouring elements.
_WARP = 32


class ChordsKernel(Kernel):
    """This kernel pads the region into a table, runs the node's sweeps, and crops their result."""

    name = "sweep"

    def __init__(self, context: KernelContext, node: Chords) -> None:
        self._node, self._links = node, context.step.operands[0].links
        self._axes = kernel_axes(node.shape, node.window_axes)
        last, cpu = self._axes[-1], context.limits.cpu
        assert last is not None
        self._width = max(n for n in (16, 4, 1) if n == 1 or (cpu and n <= node.shape[last]))
        # A CPU's registers hold only so many vectors.
        depth = min(8, 16 // (node.planes * node.dtype.itemsize)) if cpu else 8 // node.planes
        self._spread, self._elements = (1, 16 * depth) if cpu else (_WARP, depth)
        assert self._spread * self._elements <= SWEPT_TOGETHER
        values = {
            **text.element(node.inputs[0].dtype),
            "result": text.value_type(node.dtype),
            "operation": node.operation,
            "axes": window_axes(node, self._axes),
            "rank": len(self._axes),
            "last": context.strides[0][last],
            "width": self._width,
            "lanes": self._width if self._width > 1 else "",
            "vector": 16 if cpu else "",
            "depth": depth,
            "spread": self._spread,
        }
        if node.operation == "sum":
            values |= _factors(node)
        self.source = text.render("chords.cl", **values)

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node, axes, (source, edge, taps) = self._node, self._axes, operands
        source = source.needed(out.region, self._links, node.shape)
        padded = node.padded(shape_of(out.region))
        table, plane = Placed.dense(out.buffer, whole(padded)), prod(padded) + SWEPT_TOGETHER
        first, result = out.temporary(node.buffers[0][0]), out.temporary(node.buffers[-1][1])
        count = node.inputs[2].size
        locating = packed(count, *table.words(axes)[1:]), out.temporary("offsets"), taps.buffer
        padding = packed(
            plane,
            *table.lengths(axes),
            *table.words(axes),
            *source.words(axes),
            *window_words(node, axes, out.region, source.region),
        )
        cropping = packed(plane, *out.lengths(axes), *out.words(axes), *table.words(axes))
        return [
            Launch([*locating], (count, 1, 1), 16 * len(axes), 64, "locate"),
            self._over(
                table, "pad", padding, first, source.buffer, text.argument(edge, node.dtype)
            ),
            *self._sweeps(table, plane),
            self._over(out, "crop", cropping, out.buffer, result),
        ]

    def _over(self, placed: Placed, function: str, *arguments: Any) -> Launch:
        size = launch_size(placed.lengths(self._axes), 1, self._width)
        return Launch([*arguments], size, 32 * self._width, 256, function)

    def _sweeps(self, table: Placed, plane: int) -> list[Command]:
        node, first, has_begun = self._node, 0, False
        launches: list[Command] = []
        for sweep, (source, target) in zip(node.sweeps, node.buffers, strict=True):
            reach = np.dot(np.unravel_index(sweep.reach, node.taps.shape), table.strides)
            count = plane - SWEPT_TOGETHER - int(reach)
            resumes = has_begun and not sweep.grows
            geometry = packed(plane, count, first, first + sweep.loads, resumes)
            buffers = map(table.temporary, (target, source, "offsets"))
            items = ceil_div(count, self._spread * self._elements) * self._spread
            work = 2 * node.planes**2 * sweep.loads * self._elements
            launches.append(Launch([geometry, *buffers], (items, 1, 1), work, 128))
            first += sweep.loads
            has_begun |= not sweep.grows
        return launches


class NestedSumKernel(WindowKernel):
    """This kernel makes the additions of a sum's sweeps in nested loops, for each element."""

    _node: NestedSum

    def _render(self, values: dict[str, Any]) -> str:
        growths: list[range] = []
        gathers, loads = [], range(0)
        for sweep in self._node.sweeps:
            loads = range(loads.stop, loads.stop + sweep.loads)
            if sweep.grows:
                growths.append(loads)
            else:
                gathers.append((loads, len(growths)))
        values |= _factors(self._node)
        return text.render("nested_sum.cl", **values, growths=growths, gathers=gathers)


def _factors(node: Chords | NestedSum) -> dict[str, str]:
    return {
        "weight": text.literal(node.taps[node.taps != 0][0]),
        "divisor": text.literal(node.dtype.type(node.divisor)),
    }
