"""These kernels sort lines, add them up, and pick from them."""

from collections.abc import Sequence
from typing import Any

from clstream.codegen import text
from clstream.codegen.kernel import (
    Arguments,
    Command,
    Kernel,
    KernelContext,
    Launch,
    launch_size,
    packed,
)
from clstream.codegen.placement import Placed, kernel_axes
from clstream.graph.kinds.lines import Scan, Sort, TakeAlong
from clstream.graph.regions import ceil_div, shape_of
from clstream.planning.steps import COUNTERS, BufferName

# A work-item first sorts this many elements in its registers.
_RUN = 16


class SortKernel(Kernel):
    """This kernel sorts short runs, and merges neighbouring runs until each line is one."""

    name = "sort_runs"

    def __init__(self, context: KernelContext, node: Sort) -> None:
        self._node, self._cpu = node, context.limits.cpu
        self.source = text.render(
            "sort.cl",
            **text.element(node.inputs[0].dtype),
            gives_order=node.gives_order,
            run=_RUN,
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node = self._node
        outer, length, inner = node.runs(shape_of(out.region))
        # Between the rounds, a CPU is faster with whole lines. A GPU reads across the lines.
        own, between = (1, inner), (length, 1) if self._cpu else (1, inner)
        source: list[BufferName] = [operands[0].buffer]
        launches: list[Command] = []
        rounds = (ceil_div(length, _RUN) - 1).bit_length()
        for number in range(rounds + 1):
            run, is_last = _RUN << number, number == rounds
            stretch = min(run, 256) if self._cpu else _RUN
            target: list[BufferName] = [out.temporary(f"values {number % 2}")]
            target += [out.temporary(f"order {number % 2}")] * node.gives_order
            strides = *(between if number else own), *(own if is_last else between)
            geometry = packed(outer, length, inner, run // 2, stretch, is_last, *strides)
            arguments: Arguments = [geometry, out.buffer, *target, *source]
            size = inner * ceil_div(length, stretch), outer, 1
            launches.append(Launch(arguments, size, 48 * stretch, 128, "merge" if number else None))
            source = target
        return launches


class ScanKernel(Kernel):
    """A work-item adds up one block of one line."""

    name = "scan"

    def __init__(self, context: KernelContext, node: Scan) -> None:
        self._node = node
        is_float = node.real.kind == "f"
        self.source = text.render(
            "scan.cl",
            item=text.value_type(node.inputs[0].dtype),
            result=text.value_type(node.dtype),
            # Signed overflow is undefined, and an unsigned sum has the same bits.
            real=text.value_type(node.real) if is_float else "ulong",
            gives=node.gives,
            has_carries=len(node.inputs) > 1,
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node = self._node
        span = node.links(0)[node.axis].span(out.region, node.shape)
        outer, _, inner = node.runs(shape_of(out.region))
        blocks = ceil_div(len(span), node.length)
        geometry = packed(outer, len(span), inner, node.length, blocks)
        arguments: Arguments = [geometry, out.buffer, *(operand.buffer for operand in operands)]
        return [Launch(arguments, (inner * blocks, outer, 1), 16 * node.length, 64)]


class TakeAlongKernel(Kernel):
    """This kernel copies bits, so one program serves all types of a size."""

    name = "take_along"

    def __init__(self, context: KernelContext, node: TakeAlong) -> None:
        self._node, self._counter = node, context.first_counter
        self._axes = kernel_axes(node.shape)
        self.source = text.render(
            "take_along.cl",
            rank=len(self._axes),
            bits=text.bits_type(node.dtype),
            place=text.value_type(node.inputs[1].dtype),
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node, axes = self._node, self._axes
        seen = [x.seen_from(out.region, node.links(i)) for i, x in enumerate(operands)]
        words = (word for placed in (out, *seen) for word in placed.words(axes))
        line = node.inputs[0].shape[node.axis], operands[0].strides[node.axis]
        geometry = packed(*out.lengths(axes), *words, *line, self._counter)
        arguments: Arguments = [geometry, out.buffer, *(x.buffer for x in operands), COUNTERS]
        return [Launch(arguments, launch_size(out.lengths(axes)), 16, 256)]
