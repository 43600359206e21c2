"""This module prepares a kernel that the user has written."""

import struct
from collections.abc import Sequence
from math import prod
from typing import Any, NoReturn

import numpy as np

from clstream.codegen import text
from clstream.codegen.edges import WindowAxis, axis_words
from clstream.codegen.kernel import Arguments, Command, Kernel, KernelContext, Launch, packed
from clstream.codegen.placement import Placed
from clstream.errors import UnsupportedError, blame
from clstream.graph.kinds.custom import Custom
from clstream.graph.regions import shape_of, size_of, whole
from clstream.planning.steps import COUNTERS
from clstream.units import show_bytes


class CustomKernel(Kernel):
    """This is a user's kernel. The parameters that its macros need follow the user's own."""

    def __init__(self, context: KernelContext, node: Custom) -> None:
        self.node, signature = node, node.signature
        self.name, self._counter = signature.name, context.first_counter
        self._around = [p for p in signature.given if p.role == "array" and node.halo is not None]
        self._links = [x.links for x in context.step.operands[len(node.inputs) :]]
        arrays = [(p.name, text.value_type(p.dtype)) for p in self._around]
        added = ", const cls_geometry cls" + ", __global uint *cls_counters" * (
            node.halo is not None
        )
        for name, kind in arrays:
            added += f", __global const {kind} *cls_around_{name}, const {kind} cls_edge_{name}"
        sizes = [2 * reach + 1 for reach in node.halo or ()]
        self.source = text.render(
            "custom.cl",
            rank=node.ndim,
            arrays=arrays,
            cores=node.core_sizes,
            axes=list(map(WindowAxis, sizes, node.modes, node.shape)),
            text=signature.compiled[: signature.closes_at]
            + added
            + signature.compiled[signature.closes_at :],
        )
        # Runtimes for CPUs state these limits too, but they run kernels that exceed them.
        if not context.limits.cpu:
            self._check_constants(context)
            self._check_arguments(context.limits.max_arguments)

    def users_line(self, line: int) -> int:
        """Return the number in the user's text of a line of the whole source.

        A `#line` directive cannot do this, because NVIDIA's compiler ignores it.
        """
        return line - self.source.count("\n") + self.node.signature.text.count("\n")

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node, rest = self.node, list(operands)
        arguments: Arguments = []
        for parameter in node.signature.parameters:
            if parameter.role == "result":
                arguments.append(out.buffer)
            elif parameter.role == "length":
                arguments.append(text.argument(np.asarray(size_of(out.region)), parameter.dtype))
            elif parameter.role == "scalar":
                arguments.append(text.argument(rest.pop(0), parameter.dtype))
            else:
                arguments.append(rest.pop(0).buffer)
        edges, around = rest[: len(self._around)], rest[len(rest) - len(self._around) :]
        around = [
            x.needed(out.region, links, node.shape)
            for x, links in zip(around, self._links, strict=True)
        ]
        arguments += [self._geometry(out, around), *[COUNTERS] * (node.halo is not None)]
        for parameter, placed, edge in zip(self._around, around, edges, strict=True):
            arguments += [placed.buffer, text.argument(edge, parameter.dtype)]
        return [Launch(arguments, (size_of(out.region),), 4 * node.work, None)]

    def _check_constants(self, context: KernelContext) -> None:
        limit = context.limits.max_constant
        for parameter, x in zip(self.node.signature.given, self.node.inputs, strict=False):
            tiled = self.node.tiled_axes * (parameter.role == "array")
            count = prod(context.lengths[:tiled]) * prod(x.shape[tiled:])
            if parameter.is_constant and (size := count * parameter.dtype.itemsize) > limit:
                self._refuse(
                    f"takes {show_bytes(size)} as `__constant {parameter.name}`, and this device "
                    f"allows {show_bytes(limit)}. Declare it `__global const`."
                )

    def _check_arguments(self, limit: int) -> None:
        node, origin = self.node, Placed.dense(0, whole((1,) * self.node.ndim))
        pointers = len(node.signature.parameters) + 2 * len(self._around) + 1
        size = 8 * pointers + len(self._geometry(origin, [origin] * len(self._around)))
        if size > limit:
            self._refuse(
                f"needs {size:,} bytes of arguments, and this device allows {limit:,}. Split it "
                "into kernels that take fewer arrays."
            )

    def _refuse(self, reason: str) -> NoReturn:
        raise blame(UnsupportedError(f"Kernel '{self.name}' {reason}"), self.node.key)

    def _geometry(self, out: Placed, around: list[Placed]) -> bytes:
        starts, shape = [span.start for span in out.region], self.node.shape
        words = [*shape_of(out.region), *out.strides, self._counter]
        for placed in around:
            words += placed.words(range(len(shape)))
            words += (
                word for axis in map(axis_words, starts, placed.region, shape) for word in axis
            )
        padding = [0] * (len(words) % 2)
        return struct.pack(f"{2 * len(shape)}q", *starts, *shape) + packed(*words, *padding)
