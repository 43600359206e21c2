"""This kernel computes Fourier transforms."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from clstream.codegen import text
from clstream.codegen.butterflies import butterfly
from clstream.codegen.kernel import Arguments, Command, Kernel, KernelContext, Launch, packed
from clstream.codegen.placement import Placed
from clstream.graph.dtypes import part_type
from clstream.graph.kinds.fourier import Fourier, twiddled
from clstream.graph.kinds.views import resized
from clstream.graph.regions import (
    LARGEST_PLAIN_REGION,
    Region,
    Shape,
    ceil_div,
    dense_strides,
    shape_of,
)
from clstream.graph.reshaped import spliced
from clstream.planning.limits import Limits
from clstream.planning.steps import COUNTERS, BufferName
from clstream.units import KIB

# NVIDIA's driver keeps a little of the local memory for itself.
_SPARE_BYTES = 64
_MOST_LOCAL_BYTES = 48 * KIB


class _Stage(NamedTuple):
    radix: int
    before: int
    """This is the product of the earlier radices."""
    butterflies: int
    """A column has this many butterflies."""
    rounds: int
    """One work-item has at most this many butterflies."""
    table: int


class _Launch(NamedTuple):
    length: int
    before: int
    table: int
    stages: list[_Stage]
    threads: int
    columns: int
    slots: int
    """A column takes this much local memory. Gaps in it keep work-items in different banks."""
    is_along: bool
    """It is true if neighbouring work-items take neighbouring elements of one column."""
    order: list[int]
    """Columns are numbered along these axes. The line's axis counts the parts of a long line."""


class _Side(NamedTuple):
    """This is the `side` of `fourier.cl`. The strides are those of `Fourier.lines`."""

    buffer: BufferName
    offset: int
    strides: Shape
    hop: int = 0
    low: int = 0
    high: int = LARGEST_PLAIN_REGION


class FourierKernel(Kernel):
    """This kernel transforms lines. The device decides how work is divided, but not the result."""

    name = "fourier"

    def __init__(self, context: KernelContext, node: Fourier) -> None:
        self._node, self._counter = node, context.first_counter
        self._line = node.axis + bool(node.hop)
        pair, lines = node.inputs[1].dtype, node.lines(node.shape)
        real = part_type(pair)
        axes = [a for a, length in enumerate(lines) if length > 1 or a == self._line]
        self._launches = _launches(node, axes, self._line, context.limits)
        self.source = text.render(
            "fourier.cl",
            real=text.value_type(real),
            pair=text.value_type(pair),
            item=text.value_type(node.inputs[0].dtype),
            result=text.value_type(node.dtype),
            butterflies={r: butterfly(r, real) for stages in node.radices for r in stages},
            launches=self._launches,
            rank=len(lines),
            line_axis=self._line,
            block_axis=node.axis if node.hop else None,
            length=node.length,
            width=node.width,
            overlap=node.length - node.hop if node.hop else 0,
            inverse=node.inverse,
            scale=text.literal(real.type(node.scale)),
            counts=bool(node.checks),
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node, commands = self._node, list[Command]()
        lines = node.lines(shape_of(out.region))
        between = dense_strides(resized(lines, self._line, node.length))
        source = self._source(out.region, operands[0])
        for number, launch in enumerate(self._launches):
            target = _Side(out.temporary(f"spectrum {number % 2}"), 0, between)
            if number == len(self._launches) - 1:
                target = self._target(out)
            lengths = resized(lines, self._line, node.length // launch.length)
            geometry = self._geometry(lengths, source, target)
            arguments: Arguments = [geometry, target.buffer, source.buffer, operands[1].buffer]
            arguments += [COUNTERS] * bool(node.checks and not number)
            group = launch.threads * launch.columns
            size = ceil_div(prod(lengths), launch.columns) * group, 1, 1
            work = 8 * launch.length * launch.length.bit_length() // launch.threads
            commands.append(Launch(arguments, size, work, (group, 1, 1), f"fourier{number}"))
            source = target
        return commands

    def counting(
        self, out: Placed, operands: Sequence[Any], counted: Sequence[Region]
    ) -> list[Command]:
        if not all(region := counted[0]):
            return []
        lines, source = self._node.lines(shape_of(region)), self._source(region, operands[0])
        target = source._replace(hop=int(not region[self._node.axis].start))
        arguments: Arguments = [self._geometry(lines, source, target), source.buffer, COUNTERS]
        return [Launch(arguments, (prod(lines), 1, 1), self._node.length, 64, "count_failures")]

    def _source(self, region: Region, held: Placed) -> _Side:
        node, axis = self._node, self._node.axis
        x = held.needed(region, node.links(0), node.shape)
        span, step = x.region[axis + node.joins], x.strides[axis]
        if not node.cuts:
            return _Side(x.buffer, x.offset, x.strides, high=len(span))
        missing = span.start - node.start - region[axis].start * node.hop
        strides = spliced(x.strides, axis, 1, [step * node.hop * (len(region[axis]) > 1), step])
        offset = x.offset - missing * step
        return _Side(x.buffer, offset, strides, node.hop, missing, missing + len(span))

    def _target(self, out: Placed) -> _Side:
        node, axis = self._node, self._node.axis
        if not node.joins:
            return _Side(out.buffer, 0, out.strides, low=node.skip)
        step, count = out.strides[axis], len(out.region[axis])
        strides = spliced(out.strides, axis, 1, [step * min(node.hop, count), step])
        return _Side(out.buffer, 0, strides, node.hop, node.skip, node.skip + count)

    def _geometry(self, lengths: Shape, *sides: _Side) -> bytes:
        words = [prod(lengths), self._counter, *lengths]
        for side in sides:
            words += [side.offset, side.strides[self._line], side.hop, side.low, side.high]
            words += resized(side.strides, self._line, 0)
        return packed(*words)


def _launches(node: Fourier, axes: list[int], line: int, limits: Limits) -> list[_Launch]:
    entries, tables = twiddled(node.radices), [0]
    for before, radix in entries:
        tables.append(tables[-1] + before * radix)
    places = iter(zip(entries, tables, strict=False))
    is_along = axes[-1] == line and len(node.radices) == 1
    room = min(limits.local_memory, _MOST_LOCAL_BYTES) - _SPARE_BYTES
    launches = []
    for radices in node.radices:
        (before, _), table = next(places)
        length, group = prod(radices), min(limits.largest_group, 256)
        # A work-item with two butterflies needs twice the registers, so it is better to idle a few.
        radix = min(radices) if 2 * max(radices) <= 3 * min(radices) else max(radices)
        threads, slots = min(length // radix, group), length + length // 32
        fitting = room // (slots * node.inputs[1].dtype.itemsize // 2)
        columns = max(1, min(group // (1 + is_along) // threads, fitting))
        stages = [
            _Stage(r, earlier, length // r, ceil_div(length // r, threads), place)
            for _, ((earlier, r), place) in zip(radices, places, strict=False)
        ]
        launches.append(
            _Launch(length, before, table, stages, threads, columns, slots, is_along, axes)
        )
    return launches
