"""This module reads a signature such as "(a,n),(a)->(y,x)", which names a kernel's core axes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from clstream.errors import InputError
from clstream.graph.builders.arguments import whole_number
from clstream.graph.regions import Shape

_AXIS = r"(?:[A-Za-z_]\w*|[1-9]\d*)"
_OPERAND = rf"\((?:{_AXIS}(?:,{_AXIS})*)?\)"


class Cores(NamedTuple):
    """This holds the names of the last axes, which a kernel sees whole. A number is a fixed
    length."""

    inputs: list[list[str]]
    output: list[str]
    output_sizes: dict[str, int]

    @property
    def names(self) -> set[str]:
        return {name for axes in (*self.inputs, self.output) for name in axes if not name.isdigit()}

    def sizes(self, shapes: Mapping[str, Shape], given: Mapping[str, Any]) -> dict[str, int]:
        """Return the length of each axis, from the arrays' shapes and the arguments of a call."""
        known = {
            name: int(name)
            for axes in (*self.inputs, self.output)
            for name in axes
            if name.isdigit()
        }
        known |= self.output_sizes | {name: _parse_length(name, n) for name, n in given.items()}
        for (argument, shape), axes in zip(shapes.items(), self.inputs, strict=True):
            where = f"'{argument}' has the shape {shape}, whose last axes are ({', '.join(axes)})"
            if len(shape) < len(axes):
                raise InputError(f"{where}. It needs at least {len(axes)} axes.")
            for name, length in zip(axes, shape[len(shape) - len(axes) :], strict=True):
                if not length or known.setdefault(name, length) != length:
                    raise InputError(
                        f"{where}. But {name} must be {known.get(name, 'at least 1')}."
                    )
        for name in self.names - known.keys():
            raise InputError(f"No array has the axis '{name}'. Give its length in output_sizes.")
        return known


def parse_cores(signature: Any, output_sizes: Any, arrays: Sequence[str]) -> Cores:
    """Check and read a signature. `arrays` names the kernel's inputs, apart from its tables."""
    text = re.sub(r"\s", "", str(signature))
    if not re.fullmatch(rf"{_OPERAND}(?:,{_OPERAND})*->{_OPERAND}", text, re.ASCII):
        raise InputError(
            "signature names the last axes of each array and of the one result, as in "
            f"'(a,n),(a)->(y,x)'. It cannot be {signature!r:.60}."
        )
    *inputs, output = (re.findall(r"\w+", operand) for operand in re.findall(_OPERAND, text))
    if len(inputs) != len(arrays):
        raise InputError(
            f"signature describes {len(inputs)} arrays, but the kernel takes {', '.join(arrays)}. "
            "Tables named in `whole` do not count."
        )
    if not isinstance(output_sizes, Mapping | None):
        raise InputError("output_sizes maps the names of axes to lengths, as in {'y': 512}.")
    sizes = {name: _parse_length(name, length) for name, length in (output_sizes or {}).items()}
    for name in sizes.keys() - {name for name in output if not name.isdigit()}:
        raise InputError(f"output_sizes has {name!r:.40}, which is not an axis of the result.")
    return Cores(inputs, output, sizes)


def _parse_length(name: str, value: Any) -> int:
    if (length := whole_number(value, f"The length of '{name}'")) < 1:
        raise InputError(f"The length of '{name}' must be at least 1, not {length}.")
    return length
