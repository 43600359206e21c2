"""These builders compare operands, and choose between them element by element."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.builders import complex_numbers
from clstream.graph.builders.arithmetic import FUNCTIONS as ARITHMETIC
from clstream.graph.builders.arithmetic import within
from clstream.graph.dtypes import (
    BOOL,
    FLOAT32,
    bounds,
    common_type,
    float_type,
    holding,
    is_complex,
    is_float,
    narrowest,
    single,
    type_bounds,
)
from clstream.graph.fingerprint import tagged
from clstream.graph.kinds.maps import cast, checked, known_bounds, mapped, roundings
from clstream.graph.nodes import DType, Node, host, refuse_complex

_SYMBOLS = {
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
    "equal": "==",
    "not_equal": "!=",
}


def compare(name: str, a: Node, b: Node) -> Node:
    """Compare two operands. With an integer array this is exact, even if no type holds both."""
    symbol, on_host = _SYMBOLS[name], getattr(np, name)
    if not a.shape and not b.shape:
        return host(name, _compare_exactly, a, b, shape=(), dtype=BOOL, given=[on_host])
    if shared := _exact_type(a, b):
        return mapped(name, f"{{0}} {symbol} {{1}}", on_host, [a, b], shared, BOOL)
    swap = is_float(a) or not a.shape
    x, other = (b, a) if swap else (a, b)
    operands, order = _order(x, other)
    code = f"0 {symbol} ({order})" if swap else f"({order}) {symbol} 0"
    return mapped(name, code, on_host, operands, [n.dtype for n in operands], BOOL)


def _exact_type(a: Node, b: Node) -> DType | None:
    if not is_float(a) and not is_float(b):
        return holding(*bounds(a), *bounds(b))
    integers = [n for n in (a, b) if n.shape and not is_float(n)]
    if not integers or (a.shape and b.shape and integers[0].dtype.itemsize <= 2):
        return float_type(a, b)
    return None


def _order(x: Node, other: Node) -> tuple[list[Node], str]:
    """Return an expression with the sign of `x - other`, for an integer array `x`."""
    ordering = "({0} > {1}) - ({0} < {1})"
    if not other.shape:
        near = host("floor", _nearest_below, other, shape=(), dtype=x.dtype, given=[x.dtype])
        rest = host("sign", _sign_of_rest, other, near, shape=(), dtype=FLOAT32)
        return [x, near, rest], f"{{0}} == {{1}} || isnan({{2}}) ? -{{2}} : {ordering}"
    if not is_float(other):
        signed, side = ("{0}", -1) if x.dtype.kind == "i" else ("{1}", 1)
        unsigned = ordering.format("(ulong){0}", "(ulong){1}")
        return [x, other], f"{signed} < 0 ? {side} : {unsigned}"
    # Rounding x cannot reverse the order. Where it makes the two equal, `other` is a whole number.
    real = cast(other, float_type(other))
    back = ordering.format("{0}", f"saturate_{x.dtype}({{1}})")
    past_top = f"{{1}} >= {type_bounds(x.dtype)[1] + 1}.0f"
    code = f"{{2}} != {{1}} ? {{2}} - {{1}} : {past_top} ? -1 : {back}"
    return [x, real, cast(x, real.dtype)], code


@tagged("_compare_exactly")
def _compare_exactly(a: NDArray[Any], b: NDArray[Any], on_host: Callable[..., Any]) -> Any:
    return on_host(a.astype(object), b.astype(object))


@tagged("_nearest_below")
def _nearest_below(value: NDArray[Any], dtype: DType) -> Any:
    low, high = type_bounds(dtype)
    return dtype.type(0 if np.isnan(value) else math.floor(min(max(value.item(), low), high)))


@tagged("_sign_of_rest")
def _sign_of_rest(value: NDArray[Any], near: NDArray[Any]) -> float:
    exact, whole = value.item(), near.item()
    return math.nan if math.isnan(exact) else float((exact > whole) - (exact < whole))


def where(condition: Node, a: Node, b: Node, dtype: DType | None = None) -> Node:
    if dtype is None:
        dtype = common_type(a, b)
        # A choice between two single numbers is an array here, so floats have single precision.
        if condition.shape and not (a.shape or b.shape):
            dtype = single(dtype)
    operands, types = [cast(condition, BOOL), a, b], [BOOL, dtype, dtype]
    node = mapped("where", "{0} ? {1} : {2}", np.where, operands, types, dtype, takes_complex=True)
    if dtype.kind not in "iu":
        return checked(node, *roundings(operands, dtype, if_chosen=True))
    ends = [*known_bounds(a), *known_bounds(b)]
    return within(node, ends, "{0} ? ROUGH({1}) : ROUGH({2})", _chosen)


def _chosen(condition: bool, a: int, b: int) -> int:
    return a if condition else b


def _extreme(name: str, a: Node, b: Node) -> Node:
    pick, test = (min, "less") if name == "minimum" else (max, "greater")
    code = f"{{0}} {_SYMBOLS[test]} {{1}} ? {{0}} : {{1}}"
    dtype = shared = common_type(a, b)
    if dtype.kind == "f":
        code = "isnan({0}) || " + code
    elif dtype != BOOL:
        dtype = narrowest(*map(pick, bounds(a), bounds(b)))
        if not holding(*bounds(a), *bounds(b)):
            return where(compare(test, a, b), a, b, dtype)
    node = mapped(name, code, getattr(np, name), [a, b], shared, dtype)
    return checked(node, *roundings([a, b], dtype, if_chosen=True))


minimum = partial(_extreme, "minimum")
maximum = partial(_extreme, "maximum")


def clip(x: Node, low: Node, high: Node) -> Node:
    result = minimum(maximum(x, low), high)
    if result.dtype.kind in "fb":
        return result
    ends = map(min, map(max, bounds(x), bounds(low)), bounds(high))
    return cast(result, narrowest(*ends))


def classify(name: str, x: Node) -> Node:
    code = f"{name}({{0}}) != 0" if is_float(x) else str(int(name == "isfinite"))
    return mapped(name, code, getattr(np, name), [x], x.dtype, BOOL)


def nan_to_num(x: Node, nan: Node, posinf: Node, neginf: Node) -> Node:
    operands = [x, nan, posinf, neginf]
    dtype = float_type(*operands)
    code = "isnan({0}) ? {1} : !isinf({0}) ? {0} : {0} > 0 ? {2} : {3}"
    return mapped("nan_to_num", code, _nan_to_num, operands, dtype, dtype)


@tagged("_nan_to_num")
def _nan_to_num(x: NDArray[Any], nan: Any, posinf: Any, neginf: Any) -> Any:
    return np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)


def _logical(bitwise: str, *operands: Node) -> Node:
    return ARITHMETIC[bitwise](*(cast(operand, BOOL) for operand in operands))


_ON_REALS: dict[str, Callable[..., Node]] = {
    **ARITHMETIC,
    "conjugate": ARITHMETIC["positive"],
    **{name: partial(compare, name) for name in _SYMBOLS},
    **{name: partial(classify, name) for name in ("isnan", "isinf", "isfinite")},
    **{f"logical_{name}": partial(_logical, f"bitwise_{name}") for name in ("and", "or", "xor")},
    "logical_not": partial(_logical, "invert"),
    "minimum": minimum,
    "maximum": maximum,
}


def _ufunc(name: str, *operands: Node) -> Node:
    if name in complex_numbers.FUNCTIONS and any(map(is_complex, operands)):
        return complex_numbers.FUNCTIONS[name](*operands)
    if not name.startswith("logical"):
        refuse_complex(name, operands)
    return _ON_REALS[name](*operands)


UFUNCS: dict[str, Callable[..., Node]] = {name: partial(_ufunc, name) for name in _ON_REALS}
"""This holds every per-element function that is a ufunc in NumPy, by its name there."""
