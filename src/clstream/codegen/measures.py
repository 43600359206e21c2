"""These kernels measure objects, and list the positions in a mask."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from clstream.codegen import text
from clstream.codegen.kernel import Arguments, Clear, Command, Kernel, KernelContext, Launch, packed
from clstream.codegen.placement import Placed
from clstream.graph.kinds.measures import Measure
from clstream.graph.kinds.positions import Positions
from clstream.graph.regions import Shape, ceil_div, dense_strides, shape_of, size_of
from clstream.graph.results import HEADER

# This is half of the local memory that every device has.
_LOCAL_BYTES = 16384
_LANES = 256


class _Word(NamedTuple):
    """This is one 32-bit word of a maximum."""

    offset: int
    key: str
    """This OpenCL expression gives an element's word."""
    ties: tuple["_Word", ...]
    """An element counts only if it equals the maximum in these words, from earlier sweeps."""


class MeasureKernel(Kernel):
    """This kernel gives each label of a tile a record, and fills the records in one or more sweeps.

    It uses only 32-bit atomics. A wider maximum takes one sweep for each word, and the sums of
    floats wait for the sweep that finds each object's largest exponent.
    """

    name = "claim"

    def __init__(self, context: KernelContext, node: Measure) -> None:
        self._node, self._cpu = node, context.limits.cpu
        offsets = {name: field[1] // 4 for name, field in (node.record.fields or {}).items()}
        words: dict[int, list[_Word]] = defaultdict(list)
        chains: dict[str | None, tuple[_Word, ...]] = {None: ()}
        for name, length, among in node.maxima:
            chain = chains[among]
            for word in reversed(range(length)):
                key = f"(uint)((ulong)key_{name} >> {32 * word})"
                chain += (_Word(offsets[name] + word, key, chain),)
                words[len(chain) - 1].append(chain[-1])
            chains[name] = chain
        adding = int("exponent" in offsets)
        self._sweeps = max(len(words), adding + 1)
        digits = [offsets[s.name] + 2 * place for s in node.sums for place in range(s.digits)]
        sweeps = [
            (words[n], node.sums, digits) if n == adding else (words[n], [], [])
            for n in range(self._sweeps)
        ]
        values = node.inputs[-1].dtype
        self.source = text.render(
            "measure.cl",
            **text.element(values),
            node=node,
            label=text.value_type(node.inputs[0].dtype),
            has_values=len(node.inputs) > 1,
            mantissa=np.finfo(values).nmant if values.kind == "f" else 0,
            rank=len(node.domain),
            header=HEADER // 4,
            offsets=offsets,
            sweeps=sweeps,
            entries=max(1, min(_LANES, _LOCAL_BYTES // (node.record_bytes + 4))),
            alone=self._cpu,
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node, lengths = self._node, shape_of(out.region)
        size, slots = prod(lengths), node.slots(lengths)
        lanes, pitch, depth = (1, 1, 1 << 16) if self._cpu else (_LANES, _pitch(lengths), 128)
        places = [*(span.start for span in out.region), *dense_strides(node.domain)]
        numbers = [*lengths, size, slots, pitch, depth, lengths[-1], prod(lengths[-2:])]
        geometry = struct.pack(f"{len(places)}Q{len(numbers)}i0Q", *places, *numbers)
        tables = out.temporary("owners"), out.temporary("numbers")
        arguments: Arguments = [
            geometry,
            out.buffer,
            *tables,
            *(operand.buffer for operand in operands),
        ]
        items, group = (pitch, ceil_div(size, pitch * depth), 1), (lanes, 1, 1)
        functions = ["claim", *(f"sweep{number}" for number in range(self._sweeps))]
        return [
            Clear(out.buffer, 0, 4),
            Clear(tables[0], 0, 4 * slots),
            *(Launch(arguments, items, depth * node.work, group, name) for name in functions),
        ]


def _pitch(lengths: Shape) -> int:
    """Return the step between the elements of one work-item on a GPU.

    With whole rows as the step, it walks down a column, where the label seldom changes.
    """
    row = lengths[-1]
    return row * ceil_div(_LANES, row) if prod(lengths) >= 16 * row else _LANES


class PositionsKernel(Kernel):
    name = "argwhere"

    def __init__(self, context: KernelContext, node: Positions) -> None:
        self._run = 4096 if context.limits.cpu else 64
        self.source = text.render("argwhere.cl", header=HEADER // 4)

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        size = size_of(out.region)
        arguments: Arguments = [packed(size, self._run), out.buffer, operands[0].buffer]
        items = ceil_div(size, self._run), 1, 1
        return [Clear(out.buffer, 0, 4), Launch(arguments, items, 8 * self._run, 64)]
