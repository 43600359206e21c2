"""This module turns a user's own OpenCL kernel into a function on arrays."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clstream.array import Array, as_numpy, asarray
from clstream.errors import InputError, UnsupportedError, suggestion
from clstream.graph.builders.arguments import as_list, is_sequence, parse_shape, whole_number
from clstream.graph.dims import Dimension, broadcast_dims
from clstream.graph.dtypes import BOOL, FLOAT64, fitted, is_float
from clstream.graph.kinds import maps, views
from clstream.graph.kinds.custom import Custom, Parameter, Signature
from clstream.graph.kinds.reductions import filled
from clstream.graph.nodes import Node, literal
from clstream.graph.regions import Shape
from clstream.ops.cores import Cores, parse_cores
from clstream.ops.declarations import parse_signature, without_comments
from clstream.ops.includes import kernel_lines
from clstream.ops.placement import check_length, parse_modes, per_axis
from clstream.recipes import recorded


@dataclass(frozen=True, repr=False)
class Kernel:
    """This is the function that `kernel` returns. It takes arrays in the order of the kernel's
    pointers, and scalars by name."""

    signature: Signature
    halo: int | Shape | None
    mode: Any
    cval: Any
    cores: Cores | None = None

    def __repr__(self) -> str:
        return f"<kernel {self._usage}>"

    def __call__(self, /, *arrays: Any, **named: Any) -> Array:
        return recorded(f"{self.signature.name}({{all}})")(self._apply)(*arrays, **named)

    def _apply(self, /, *arrays: Any, **named: Any) -> Array:
        values = self._bind(arrays, named)
        given = [p for p in self.signature.given if p.name in values]
        arguments = {p.name: self._convert(values[p.name], p) for p in given}
        tiled = {p.name: arguments[p.name] for p in given if p.role == "array"}
        if self.cores:
            lengths = {name: values[name] for name in self._lengths if name in values}
            return self._apply_to_cores(self.cores, arguments, tiled, lengths)
        shape = maps.broadcast_shape(self.signature.name, [x._node for x in tiled.values()])
        if not shape:
            raise InputError(f"{self._usage} needs an array with at least one axis.")
        axes = range(len(shape))
        halo = None if self.halo is None else tuple(per_axis(self.halo, axes, "halo"))
        modes = tuple(parse_modes(self.mode, axes))
        inputs = [
            views.broadcast_to(x._node, shape) if name in tiled else x._node
            for name, x in arguments.items()
        ]
        if halo is not None:
            cval = self.cval if "constant" in modes else 0
            inputs += [literal(np.asarray(fitted(cval, x.dtype, "cval"))) for x in tiled.values()]
        node = self._node(shape, inputs, halo=halo, modes=modes)
        return Array(node, broadcast_dims([(x.shape, x._dims) for x in tiled.values()], shape))

    def _apply_to_cores(
        self, cores: Cores, arguments: dict[str, Array], tiled: dict[str, Array], lengths: Any
    ) -> Array:
        """Apply a kernel that has a signature. The axes before the core axes broadcast, and a
        result with no axis is computed with one."""
        sizes = cores.sizes({name: x.shape for name, x in tiled.items()}, lengths)
        core_dims: dict[str, Dimension] = {}
        loops, nodes = [], {name: x._node for name, x in arguments.items()}
        for x, axes in zip(tiled.values(), cores.inputs, strict=True):
            count = x.ndim - len(axes)
            loops.append((x.shape[:count], x._dims[:count]))
            core_dims |= {a: dim for a, dim in zip(axes, x._dims[count:], strict=True) if dim}
        loop = maps.broadcast_shape(self.signature.name, [filled(s, 0, BOOL) for s, _ in loops])
        dims = (*broadcast_dims(loops, loop), *(core_dims.get(axis) for axis in cores.output))
        loop = loop if dims else (1,)
        for name, axes in zip(tiled, cores.inputs, strict=True):
            nodes[name] = views.broadcast_to(
                nodes[name], (*loop, *map(sizes.__getitem__, axes)) or (1,)
            )
        for p in (p for p in self.signature.given if p.name in self._lengths):
            nodes[p.name] = self._convert(sizes[p.name], p)._node
        node = self._node(
            parse_shape((*loop, *(sizes[axis] for axis in cores.output))),
            [nodes[p.name] for p in self.signature.given],
            halo=None,
            modes=(),
            loops=len(loop),
            core_sizes=tuple((name, sizes[name]) for name in sorted(cores.names)),
        )
        return Array(node, dims) if dims else Array(node)[0]

    def _node(self, shape: Shape, inputs: Sequence[Node], **fields: Any) -> Node:
        return Custom(
            name=self.signature.name,
            shape=shape,
            dtype=next(p.dtype for p in self.signature.parameters if p.role == "result"),
            inputs=tuple(inputs),
            signature=self.signature,
            **fields,
        )

    @property
    def _lengths(self) -> set[str]:
        """The integer parameters that have the name of a core axis, and so receive its length."""
        integers = (p for p in self.signature.given if p.role == "scalar" and p.dtype.kind != "f")
        return {p.name for p in integers} & (self.cores.names if self.cores else set())

    @property
    def _usage(self) -> str:
        given = sorted(self.signature.given, key=lambda p: p.role == "scalar")
        shown = [f"{p.name}=..." if p.role == "scalar" else p.name for p in given]
        return f"{self.signature.name}({', '.join(shown)})"

    def _bind(self, arrays: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        names = [p.name for p in self.signature.given]
        pointers = [p.name for p in self.signature.given if p.role != "scalar"]
        if len(arrays) > len(pointers):
            raise UnsupportedError(
                f"{self._usage} was given {len(arrays)} arguments by position, and takes "
                f"{len(pointers)}. Give scalars by name."
            )
        values = dict(zip(pointers, arrays, strict=False))
        for name in named:
            if name not in names:
                hint = suggestion(name, names)
                raise UnsupportedError(f"{self._usage} has no argument '{name}'.{hint}")
            if name in values:
                raise UnsupportedError(f"{self._usage} was given '{name}' twice.")
        values.update(named)
        if missing := [f"'{name}'" for name in names if name not in {*values, *self._lengths}]:
            raise UnsupportedError(f"{self._usage} is missing {', '.join(missing)}.")
        return values

    def _convert(self, value: Any, parameter: Parameter) -> Array:
        what, dtype = f"Argument '{parameter.name}' of {self.signature.name}", parameter.dtype
        is_number = isinstance(value, int | float | np.generic)
        if is_number or (parameter.role == "scalar" and not hasattr(value, "shape")):
            value = fitted(value, dtype, what)
        elif isinstance(value, list | tuple) and dtype.kind == "f":
            value = as_numpy(value, what).astype(dtype)  # Python's numbers have no fixed type.
        x = asarray(value)
        if parameter.role == "scalar" and x.ndim:
            raise UnsupportedError(
                f"{what} must be a single number, not an array of shape {x.shape}."
            )
        if parameter.role == "table" and not (x.ndim and x.size):
            raise UnsupportedError(f"{what} is a table, so it needs an axis and an element.")
        if _loses_values(x._node, parameter):
            raise UnsupportedError(
                f"{what} is declared {dtype}, but was given {x.dtype}. If the loss is meant, "
                f"write astype(x, '{dtype}')."
            )
        return x.astype(dtype)


def _loses_values(x: Node, parameter: Parameter) -> bool:
    if parameter.dtype.kind != "f":
        return is_float(x)
    return bool(x.shape) and x.dtype == FLOAT64 != parameter.dtype


def kernel(
    source_or_path: str | os.PathLike[str],
    *,
    name: str | None = None,
    length: str | None = None,
    whole: str | Sequence[str] = (),
    halo: int | Sequence[int] | None = None,
    mode: str | Sequence[str] = "reflect",
    cval: float = 0,
    signature: str | None = None,
    output_sizes: Mapping[str, int] | None = None,
) -> Kernel:
    """Make a function on arrays from an OpenCL kernel, given as text or as a file. It runs with one
    work-item for each element of a tile. Its one pointer that is not `const` is the result.

    With a `halo`, the kernel finds its neighbours with `CLS_AT(x, dy, dx)`. `CLS_INDEX(axis)` and
    `CLS_SHAPE(axis)` give its place. With a `signature`, only the axes before the named ones are
    tiled. The kernel finds a named length as `CLS_CORE(n)`, or in a parameter of that name.

    >>> scale = cs.kernel('''
    ... __kernel void scale(__global const float *x, __global float *out, float gain) {
    ...     out[get_global_id(0)] = gain * x[get_global_id(0)];
    ... }''')
    >>> scale([1, 2], gain=1.5).compute()
    array([1.5, 3. ], dtype=float32)
    """
    tables = [whole] if isinstance(whole, str) else list(whole)
    declared = parse_signature(kernel_lines(source_or_path), name, length, tables)
    parse_modes(mode, range(len(mode) if is_sequence(mode) else 1))
    looks_around = "CLS_AT" in without_comments(declared.text)
    if signature is not None:
        if looks_around or halo is not None:
            raise InputError("A kernel with a signature takes no halo. Make those axes core axes.")
        arrays = [p.name for p in declared.given if p.role == "array"]
        return Kernel(declared, None, mode, cval, parse_cores(signature, output_sizes, arrays))
    if output_sizes is not None:
        raise InputError("output_sizes needs a signature, such as '(n)->(m)'.")
    if halo is None and looks_around:
        raise InputError(f"Kernel '{declared.name}' uses CLS_AT. Say how far it reaches: halo=1.")
    return Kernel(declared, None if halo is None else _parse_halo(halo), mode, cval)


def _parse_halo(halo: Any) -> int | Shape:
    reaches = [whole_number(n, "halo") for n in as_list(halo)]
    if any(reach < 0 for reach in reaches):
        raise InputError(f"halo cannot be negative, but it is {halo!r:.60}.")
    check_length(2 * max(reaches, default=0) + 1)
    return tuple(reaches) if is_sequence(halo) else reaches[0]
