"""This kernel samples a spline, at affine positions or at given ones."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from clstream.codegen import text
from clstream.codegen.kernel import Command, Kernel, KernelContext, Launch, launch_size, packed
from clstream.codegen.placement import Placed, kernel_axes
from clstream.graph.kinds.resampling import Affine, Resample, Warp
from clstream.graph.links import Link
from clstream.graph.sampling import Row


class _Axis(NamedTuple):
    number: int
    is_sampled: bool
    """It is false for an axis that is only sliced."""
    follows: int | None
    """This is the kernel's axis that counts the elements of a sliced axis, or the cells."""
    order: int
    padding: int
    terms: list[int]
    has_before: bool


class ResampleKernel(Kernel):
    """This kernel samples a spline. The matrix is an argument, so one program serves all angles."""

    name = "resample"

    def __init__(self, context: KernelContext, node: Resample) -> None:
        self._node, self._operands = node, context.step.operands
        self._cell = node.cell if isinstance(node, Warp) else ()
        self._rows = node.rows if isinstance(node, Affine) else [Row(())] * len(node.orders)
        self._axes = kernel_axes(node.shape, [axis for row in self._rows for axis in row.axes])
        self._inputs = [self._axis(*pair) for pair in enumerate(node.links(0) or ())]
        coordinates = [(f"c{i}", text.value_type(x.dtype)) for i, x in enumerate(node.inputs[2:])]
        rank, doubles = len(self._axes), context.limits.doubles
        self._spare_words = 2 - (1 + rank + (1 + len(coordinates)) * (1 + rank)) % 2
        self.source = text.render(
            "resample.cl",
            real="double" if doubles else "emulated",
            rank=rank,
            mixes_axes=isinstance(node, Warp) or any(len(row.axes) > 1 for row in self._rows),
            axes=self._inputs,
            coordinates=coordinates,
            mode=node.mode,
            item=text.value_type(node.inputs[0].dtype),
            sample=text.value_type(node.sample_type),
            result=text.value_type(node.dtype),
            has_cells=bool(self._cell),
            spare_words=self._spare_words,
        )

    def _axis(self, number: int, link: Link) -> _Axis:
        node, row = self._node, self._rows[number]
        return _Axis(
            number,
            isinstance(node, Warp) or type(link) is not Link,
            self._axes.index(link.axis) if link.axis in set(self._axes) - {None} else None,
            node.orders[number],
            node.padding[number],
            [self._axes.index(axis) for axis in row.axes],
            bool(row.before),
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node, axes = self._node, self._axes
        held, outside, *coordinates = operands
        # A tile that lies wholly outside reads nothing, so it can take any buffer.
        held = held or Placed.dense(out.buffer, (range(0),) * len(self._inputs))
        geometry, offset = b"", held.offset
        for axis, link, row in zip(self._inputs, self._operands[0].links, self._rows, strict=True):
            span, stride = held.region[axis.number], held.strides[axis.number]
            if not axis.is_sampled:
                wanted = range(1) if link.axis is None else out.region[link.axis]
                offset += (link.low + link.step * wanted.start - span.start) * stride * bool(span)
                stride *= link.step * (len(wanted) > 1)
            cell = self._cell[axis.number] if self._cell else 1
            factors = [row.factors[a] if a in row.axes else 0 for a in axes]
            geometry += struct.pack("3q", link.length, span.start, cell)
            geometry += struct.pack(f"{2 + len(axes)}d", row.offset, row.before, *factors)
            geometry += packed(len(span), stride)
        firsts = [0 if axis is None else out.region[axis].start for axis in axes]
        words = [offset, *out.lengths(axes), *out.words(axes)]
        for placed, operand in zip(coordinates, self._operands[2:], strict=True):
            words += placed.seen_from(out.region, operand.links).words(axes)
        geometry += struct.pack(f"{len(axes)}q", *firsts) + packed(*words, *[0] * self._spare_words)
        arguments = [geometry, out.buffer, held.buffer, text.argument(outside, node.sample_type)]
        arguments += [placed.buffer for placed in coordinates]
        return [Launch(arguments, launch_size(out.lengths(axes)), 2 * node.work, 256)]
