"""These are the number rules, which say what type a result has."""

from typing import Any

import numpy as np

from clstream.errors import InputError, UnsupportedError
from clstream.graph.nodes import DType, Node, Number, refuse_complex

BOOL = np.dtype(bool)
FLOAT16, FLOAT32, FLOAT64 = np.dtype("f2"), np.dtype("f4"), np.dtype("f8")
COMPLEX64, COMPLEX128 = np.dtype("c8"), np.dtype("c16")
INT64, UINT64 = np.dtype("i8"), np.dtype("u8")
_INTEGERS = [np.dtype(f"{kind}{size}") for size in (1, 2, 4, 8) for kind in "ui"]
_BOUNDS = {BOOL: (0, 1)} | {t: (int(np.iinfo(t).min), int(np.iinfo(t).max)) for t in _INTEGERS}

Bounds = tuple[int, int]


def parse_dtype(name: Any) -> DType:
    """Return a type in native byte order, or refuse one that clstream does not support."""
    try:
        dtype: DType = np.dtype(name).newbyteorder("=")
    except (TypeError, ValueError, SyntaxError):
        raise UnsupportedError(f"{name!r} is not a type; write one such as 'uint16'.") from None
    if dtype not in (*_BOUNDS, FLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128):
        raise UnsupportedError(
            f"Type {dtype} is not supported. Use bool, an 8- to 64-bit integer, float16, float32, "
            "float64, complex64 or complex128."
        )
    return dtype


def is_float(node: Node) -> bool:
    return node.dtype.kind == "f"


def is_complex(node: Node) -> bool:
    return node.dtype.kind == "c"


def is_inexact(node: Node) -> bool:
    return node.dtype.kind in "fc"


def single(dtype: DType) -> DType:
    """Return a float or complex type in single precision. Any other is returned as it is."""
    return {"f": FLOAT32, "c": COMPLEX64}.get(dtype.kind, dtype)


def part_type(dtype: DType) -> DType:
    """Return the type of a complex type's two parts. Any other type is returned as it is."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype


def type_bounds(dtype: DType) -> Bounds:
    return _BOUNDS[dtype]


def bounds(node: Node) -> Bounds:
    """Return the least and greatest value that an integer or boolean operand may have."""
    refuse_complex("This step", [node])
    return (int(node.value),) * 2 if isinstance(node, Number) else _BOUNDS[node.dtype]


def holding(*values: int) -> DType | None:
    """Return the narrowest integer type that holds all of `values`. Unsigned types come first."""
    low, high = min(values), max(values)
    return next((t for t in _INTEGERS if _BOUNDS[t][0] <= low and high <= _BOUNDS[t][1]), None)


def narrowest(*values: int) -> DType:
    """Return the type that `holding` gives, or else the 64-bit type in which the values wrap."""
    return holding(*values) or (INT64 if min(values) < 0 else UINT64)


def float_type(*operands: Node) -> DType:
    """Return the type in which floating-point work on `operands` is done."""
    if arrays := [part_type(operand.dtype) for operand in operands if operand.shape]:
        return FLOAT64 if FLOAT64 in arrays else FLOAT32
    # The host computes single numbers, and there double precision costs nothing.
    typed = (part_type(n.dtype) for n in operands if not isinstance(n, Number))
    floats = [dtype for dtype in typed if dtype.kind == "f"]
    return FLOAT32 if floats and FLOAT64 not in floats else FLOAT64


def complex_type(*operands: Node) -> DType:
    return COMPLEX128 if float_type(*operands) == FLOAT64 else COMPLEX64


def common_type(*operands: Node) -> DType:
    """Return the type of a result whose elements are each taken from one of `operands`."""
    if any(map(is_complex, operands)):
        return complex_type(*operands)
    if any(map(is_float, operands)):
        return float_type(*operands)
    if all(operand.dtype == BOOL for operand in operands):
        return BOOL
    return narrowest(*(end for operand in operands for end in bounds(operand)))


def fitted(value: Any, dtype: DType, what: str) -> Any:
    """Return `value` as a scalar of `dtype`. Refuse it if it does not fit, apart from the rounding
    of a float."""
    if dtype.kind == "c" and isinstance(value, complex | np.complexfloating):
        parts = (fitted(part, part_type(dtype), what) for part in (value.real, value.imag))
        return dtype.type(complex(*parts))
    if not isinstance(value, int | float | np.integer | np.floating | np.bool):
        raise UnsupportedError(f"{what} must be a number, not {value!r}.")
    value = value.item() if isinstance(value, np.generic) else value
    if dtype.kind in "fc":
        fits = not float(np.finfo(dtype).max) < abs(value) < float("inf")
    else:
        fits = _BOUNDS[dtype][0] <= value <= _BOUNDS[dtype][1] and value == int(value)
    if not fits:
        raise InputError(
            f"{what} is {value!r}, which does not fit {dtype}. "
            "Give a value that does, or convert the array with astype."
        )
    return dtype.type(value)
