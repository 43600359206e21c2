"""These kernels work element by element. They compute maps, and copy to pack or join arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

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
from clstream.graph.checks import Check
from clstream.graph.kinds.maps import Map
from clstream.graph.kinds.reshapes import Reshape
from clstream.graph.kinds.views import Concatenate
from clstream.graph.nodes import DType, Node
from clstream.graph.regions import Region, Shape, replaced
from clstream.graph.reshaped import spliced
from clstream.planning.steps import COUNTERS, BufferName

_COUNT_ROWS = 8


class _Array(NamedTuple):
    name: str
    stored: str
    last: int | None = None
    """This is the stride along the last axis. The kernel relies on it only if it is 0 or 1."""


class _Condition(NamedTuple):
    code: str
    group: int
    """This is the number of the first check that counts in the same region."""


class _PerElement(Kernel):
    name = "map"

    def __init__(self, context: KernelContext, shape: Shape) -> None:
        self._step, self._first_counter = context.step, context.first_counter
        self._axes = kernel_axes(shape)
        self._group = 4096 if context.limits.cpu else 256
        self._last_strides = [
            sum(
                link.step * stride
                for link, stride in zip(operand.links, strides, strict=True)
                if link.axis is not None and link.axis == self._axes[-1]
            )
            for operand, strides in zip(self._step.operands, context.strides, strict=True)
        ]

    def _render(self, **values: Any) -> str:
        common = {"rank": len(self._axes), "integers": text.INTEGERS}
        types = (t for x in self._step.fused for t in (x.dtype, *x.operand_types))
        has_complex = any(dtype.kind == "c" for dtype in types)
        return text.render("map.cl", has_complex=has_complex, **common, **values)

    def _copy(self, last_stride: int | None) -> str:
        bits = text.bits_type(self._step.node.dtype)
        return self._render(
            out=_Array("out", bits),
            arrays=[_Array("x0", bits, last_stride)],
            numbers=[],
            statements=[],
            result="x0_value",
            checks=[],
        )

    def _geometry(self, arrays: list[Placed], group: int = 0) -> tuple[bytes, list[int]]:
        """Return the kernel's first argument, and its lengths. The result is the first array."""
        lengths = arrays[0].lengths(self._axes)
        tables = [array.words(self._axes) for array in arrays]
        # Rows that adjoin in every array become one long row.
        for axis in reversed(range(len(lengths) - 1)):
            if all(table[1 + axis] == table[-1] * lengths[-1] for table in tables):
                lengths[-1], lengths[axis] = lengths[-1] * lengths[axis], 1
        words = (word for table in tables for word in table)
        return packed(*lengths, *words, self._first_counter, group), lengths

    def _launch(self, arrays: list[Placed], others: Sequence[BufferName | bytes] = ()) -> Launch:
        geometry, lengths = self._geometry(arrays)
        arguments: Arguments = [geometry, *(array.buffer for array in arrays), *others]
        return Launch(arguments, launch_size(lengths), self._step.work + 8, self._group)


class MapKernel(_PerElement):
    """This kernel computes a run of maps, and counts the elements that fail their checks."""

    def __init__(self, context: KernelContext, node: Map) -> None:
        super().__init__(context, node.shape)
        operands = self._step.operands
        self._positions = {operand.node: index for index, operand in enumerate(operands)}
        self._names = {x.node: f"x{i}_value" for i, x in enumerate(operands) if x.step is not None}
        # Single numbers are converted on the host, which has every type.
        self._numbers: dict[tuple[int, DType], str] = {}
        statements: list[str] = []
        for part in self._step.fused:
            code = part.code.format(*map(self._term, part.inputs, part.operand_types))
            name = self._names[part] = f"v{len(statements)}"
            statements.append(f"const {text.value_type(part.dtype)} {name} = {code}")
        # Maps that are broadcast alike count in the same region, so one launch serves them.
        shapes = [part.shape for part, _ in self._step.checks]
        self._checks = [
            _Condition(self._condition(part, check), shapes.index(part.shape))
            for part in self._step.fused
            for check in part.checks
        ]
        self._count_columns = 1024 if context.limits.cpu else 32
        self.source = self._render(
            out=_Array("out", text.stored_type(node.dtype)),
            arrays=[
                _Array(f"x{i}", text.stored_type(x.node.dtype), self._last_strides[i])
                for i, x in enumerate(operands)
                if x.step is not None
            ],
            numbers=[(name, text.value_type(dtype)) for (_, dtype), name in self._numbers.items()],
            statements=statements,
            result=self._names[node],
            checks=self._checks,
            count_rows=_COUNT_ROWS,
            count_columns=self._count_columns,
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        return [self._launch(self._arrays(out, operands), self._others(operands))]

    def counting(
        self, out: Placed, operands: Sequence[Any], counted: Sequence[Region]
    ) -> list[Command]:
        launches: list[Command] = []
        for group in sorted({check.group for check in self._checks if all(counted[check.group])}):
            arrays = self._arrays(out.narrowed(counted[group]), operands)
            geometry, lengths = self._geometry(arrays, group)
            arguments: Arguments = [
                geometry,
                *(array.buffer for array in arrays),
                *self._others(operands),
            ]
            size = launch_size(lengths, _COUNT_ROWS, self._count_columns)
            elements = min(lengths[-2], _COUNT_ROWS) * min(lengths[-1], self._count_columns)
            work = elements * (self._step.work + 8)
            launches.append(Launch(arguments, size, work, 64, "count_failures"))
        return launches

    def _term(self, x: Node, dtype: DType) -> str:
        """Return the expression for an input of a map, converted to `dtype`."""
        if x.shape and dtype.kind == "c":
            name = self._names[x]
            parts = f"{name}.re, {name}.im" if x.dtype.kind == "c" else f"{name}, 0"
            return f"make_{dtype}({parts})"
        if x.shape:
            return f"(({text.value_type(dtype)}){self._names[x]})"
        return self._numbers.setdefault((self._positions[x], dtype), f"n{len(self._numbers)}")

    def _condition(self, part: Map, check: Check) -> str:
        terms = [
            self._term(x, x.dtype if x.shape or x.dtype.kind != "f" else dtype)
            if f"{{{position}}}" in check.code
            else ""
            for position, (x, dtype) in enumerate(zip(part.inputs, part.operand_types, strict=True))
        ]
        return check.code.format(*terms, result=self._names[part])

    def _arrays(self, out: Placed, operands: Sequence[Any]) -> list[Placed]:
        return [out] + [
            placed.seen_from(out.region, operand.links)
            for placed, operand in zip(operands, self._step.operands, strict=True)
            if operand.step is not None
        ]

    def _others(self, operands: Sequence[Any]) -> Arguments:
        """Return the arguments that follow the arrays."""
        numbers = (text.argument(operands[index], dtype) for index, dtype in self._numbers)
        return [*numbers, *[COUNTERS] * bool(self._checks)]


class CopyKernel(_PerElement):
    """This kernel copies bits, so one program serves all types of a size."""

    def __init__(self, context: KernelContext, node: Node) -> None:
        super().__init__(context, node.shape)
        self.source = self._copy(1 if set(self._last_strides) == {1} else None)

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node, launches = self._step.node, list[Command]()
        for position, (placed, operand) in enumerate(
            zip(operands, self._step.operands, strict=True)
        ):
            region = out.region
            if isinstance(node, Concatenate):
                span, start = region[node.axis], node.starts[position]
                stop = start + operand.node.shape[node.axis]
                span = range(max(span.start, start), min(span.stop, stop))
                region = replaced(region, node.axis, span)
            if all(region):
                target = out.narrowed(region)
                launches.append(self._launch([target, placed.seen_from(region, operand.links)]))
        return launches


class ReshapeKernel(_PerElement):
    """This kernel copies in the shape that has the axis split."""

    def __init__(self, context: KernelContext, node: Reshape) -> None:
        super().__init__(context, node.shape if node.splits else node.inputs[0].shape)
        self._node, self.source = node, self._copy(None)

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node, axis = self._node, self._node.axis
        source = operands[0].needed(out.region, node.links(0), node.shape)
        if node.splits:
            step = source.strides[axis]
            # A step that is never taken could overflow a kernel's 32 bits.
            strides = [step * node.row * (len(out.region[axis]) > 1), step]
            source = source._replace(strides=spliced(source.strides, axis, 1, strides))
        else:
            out = Placed.dense(out.buffer, source.region)
        return [self._launch([out, source])]
