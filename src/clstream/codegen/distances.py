"""These are the kernels of distance transforms."""

import math
import struct
from collections.abc import Sequence
from typing import Any

from clstream.codegen import text
from clstream.codegen.kernel import Command, Kernel, KernelContext, Launch, launch_size, packed
from clstream.codegen.placement import Placed, kernel_axes
from clstream.graph.kinds.distances import AtNearest, Distance, Nearest, Positional
from clstream.graph.nodes import DType
from clstream.graph.regions import size_of

_EXACT_IN_DOUBLES = 1 << 53


class _PositionalKernel(Kernel):
    """This kernel works on positions. Lengths and sampling are arguments, so arrays share it."""

    def __init__(
        self,
        context: KernelContext,
        node: Positional,
        template: str,
        position: DType,
        **values: Any,
    ) -> None:
        self._node, self._axes = node, kernel_axes(node.shape, node.axes)
        self._is_whole = _has_whole_numbers(node)
        doubles = context.limits.doubles
        self.source = text.render(
            template,
            name=self.name,
            real="long" if self._is_whole else "double" if doubles else "emulated",
            metric=node.metric,
            position=text.bits_type(position),
            rank=len(self._axes),
            fields=[self._axes.index(axis) for axis in node.axes],
            **values,
        )

    def _arguments(self, out: Placed, operands: Sequence[Placed], within: float = 0) -> list[Any]:
        """Return the `geometry` of `positions.cl`, and the buffers."""
        node = self._node
        reals = [*(node.sampling or [1] * len(node.axes)), within]
        if self._is_whole:
            reals = [int(min(real, _EXACT_IN_DOUBLES)) for real in reals]
        words = [*node.shifts, *(out.region[axis].start for axis in node.axes)]
        words += out.lengths(self._axes)
        for operand in (operands[0], operands[-1]):
            words += operand.narrowed(out.region).words(self._axes)
        geometry = struct.pack(f"{len(reals)}{'q' if self._is_whole else 'd'}", *reals)
        geometry += packed(*words, *[0] * (len(words) % 2))
        return [geometry, out.buffer, *(operand.buffer for operand in operands)]


class NearestKernel(_PositionalKernel):
    name = "nearest"

    def __init__(self, context: KernelContext, node: Nearest) -> None:
        item = text.bits_type(node.inputs[0].dtype)
        super().__init__(context, node, "nearest.cl", node.dtype, item=item)

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node = self._node
        length = node.shape[node.axes[-1]]
        stack = [out.temporary("stack")] if len(node.axes) > 1 else []
        lines = (size_of(out.region) // length, 1, 1)
        # A tile has few lines. Small groups spread them over all of a GPU's processors.
        return [Launch([*self._arguments(out, operands), *stack], lines, node.work * length, 32)]


class DistanceKernel(_PositionalKernel):
    name = "distances"

    def __init__(self, context: KernelContext, node: Distance) -> None:
        result = text.stored_type(node.dtype)
        super().__init__(context, node, "distance.cl", node.inputs[0].dtype, result=result)
        self._within = _largest_square(node.within or 0)

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        size = launch_size(out.lengths(self._axes))
        return [Launch(self._arguments(out, operands, self._within), size, self._node.work, 256)]


class AtNearestKernel(_PositionalKernel):
    name = "at_nearest"

    def __init__(self, context: KernelContext, node: AtNearest) -> None:
        result = text.bits_type(node.dtype)
        super().__init__(context, node, "distance.cl", node.inputs[0].dtype, result=result)

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        size = launch_size(out.lengths(self._axes))
        return [Launch(self._arguments(out, operands), size, self._node.work, 256)]


def _has_whole_numbers(node: Positional) -> bool:
    """Return whether integers give exactly the same results as double precision."""
    lengths = [node.shape[axis] for axis in node.axes]
    largest = sum(length**2 for length in lengths) * lengths[-1]
    return node.metric != "euclidean" or (not node.sampling and largest < _EXACT_IN_DOUBLES)


def _largest_square(distance: float) -> float:
    """Return the largest double whose square root, rounded to a double, is at most `distance`."""
    if not distance:
        return 0
    distance = min(max(distance, 1e-100), 1e100)
    square = math.nextafter(distance * distance, 0)
    while math.sqrt(larger := math.nextafter(square, math.inf)) <= distance:
        square = larger
    return square
