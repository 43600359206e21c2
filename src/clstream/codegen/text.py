"""This module renders the templates of kernels, and writes types and numbers in OpenCL C."""

from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np
from jinja2 import Environment, FunctionLoader, StrictUndefined
from numpy.typing import NDArray

from clstream.graph.nodes import DType

INTEGERS = {
    f"{sign}int{bits}": sign + name
    for bits, name in ((8, "char"), (16, "short"), (32, "int"), (64, "long"))
    for sign in ("", "u")
}
_STORED = INTEGERS | {"bool": "uchar", "float16": "half", "float32": "float", "float64": "double"}
_STORED |= {"complex64": "complex64", "complex128": "complex128"}


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    return Environment(
        loader=FunctionLoader(lambda name: (files("clstream.kernels") / name).read_text("utf-8")),
        line_statement_prefix="%",
        keep_trailing_newline=True,
        undefined=StrictUndefined,
    )


def stored_type(dtype: DType) -> str:
    return _STORED[dtype.name]


def value_type(dtype: DType) -> str:
    """Return the type to compute in. A `half` can only be stored, so it becomes a `float`."""
    return _STORED[dtype.name].replace("half", "float")


def bits_type(dtype: DType) -> str:
    return "ulong2" if dtype.itemsize == 16 else INTEGERS[f"uint{8 * dtype.itemsize}"]


def element(dtype: DType) -> dict[str, str]:
    """Return the variables that describe to a template the elements that it reads."""
    return {"item": value_type(dtype), "key": bits_type(dtype), "kind": dtype.kind}


def literal(value: np.floating[Any]) -> str:
    if not np.isfinite(value):
        return "NAN" if np.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
    return float(value).hex() + "f" * (value.dtype.itemsize == 4)


def argument(value: NDArray[Any], dtype: DType) -> bytes:
    """Return the bytes of a single number, for a parameter of `value_type(dtype)`."""
    with np.errstate(all="ignore"):
        converted = value.astype(dtype)
    return (converted.astype(np.float32) if dtype == np.float16 else converted).tobytes()
