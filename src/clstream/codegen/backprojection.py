"""This module prepares the kernel that reconstructs slices from their projections."""

from collections.abc import Sequence
from math import prod
from typing import Any

from clstream.codegen import text
from clstream.codegen.kernel import Command, Kernel, KernelContext, Launch, packed
from clstream.codegen.placement import Placed
from clstream.graph.kinds.backprojection import SIDE, Backprojection
from clstream.graph.regions import ceil_div, shape_of

# A strip holds a square's diagonal, and the taps at both its ends.
_STRIP = 52
_ANGLES = 16


class BackprojectionKernel(Kernel):
    """This kernel back-projects. A work-item takes several slices, which share their positions."""

    name = "backproject"

    def __init__(self, context: KernelContext, node: Backprojection) -> None:
        self._node = node
        self._lanes = node.lanes(context.lengths)
        self._group = 1 << min(context.limits.largest_group, 256).bit_length() - 1
        self.source = text.render(
            "backprojection.cl",
            real=text.value_type(node.dtype),
            order=node.order,
            circle=node.circle,
            lanes=self._lanes,
            group=self._group,
            side=SIDE,
            strip=_STRIP,
            angles=_ANGLES,
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node, (projections, directions, centre) = self._node, operands
        *others, rows, columns = shape_of(out.region)
        top, left = (span.start for span in out.region[-2:])
        detector = *node.inputs[0].shape[-2:], node.first, node.last
        geometry = packed(prod(others), rows, columns, top, left, node.shape[-1] // 2, *detector)
        buffers = [placed.buffer for placed in (out, projections, directions)]
        arguments = [geometry, *buffers, text.argument(centre, node.dtype)]
        squares = ceil_div(columns, SIDE) * self._group, ceil_div(rows, SIDE)
        size = *squares, ceil_div(prod(others), self._lanes)
        work = node.work * self._lanes * SIDE * SIDE // self._group
        return [Launch(arguments, size, work, (self._group, 1, 1))]
