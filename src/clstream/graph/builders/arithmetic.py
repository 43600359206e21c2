"""These builders do arithmetic, bit operations and maths functions, and choose the result's type.

Where an expression calls a function that OpenCL lacks, `kernels/numbers.cl` defines it.
"""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import UnsupportedError
from clstream.graph.checks import Check, wrapped
from clstream.graph.dtypes import (
    BOOL,
    INT64,
    UINT64,
    Bounds,
    bounds,
    common_type,
    float_type,
    holding,
    is_complex,
    is_float,
    narrowest,
    type_bounds,
)
from clstream.graph.fingerprint import tagged
from clstream.graph.kinds.maps import (
    Map,
    by_parts,
    cast,
    checked,
    known_bounds,
    mapped,
    number,
    roundings,
)
from clstream.graph.nodes import DType, Node, Number

_UINT32 = np.dtype("u4")
# Rounding an integer changes the results of these by no more than their own rounding does.
_INSENSITIVE = {"sqrt", "log", "log2", "log10", "log1p", "hypot", "arctan", "arctan2", "tanh"}


def _floating(name: str, code: str, *operands: Node) -> Node:
    dtype = float_type(*operands)
    node = mapped(name, code, getattr(np, name), operands, dtype, dtype)
    return node if name in _INSENSITIVE else checked(node, *roundings(operands, dtype))


def _modular(name: str, code: str, exact: Callable[..., int], *operands: Node) -> Node:
    """Compute integers in an unsigned type, where overflow is defined and keeps the low bits."""
    dtype = narrowest(*(exact(*ends) for ends in product(*map(bounds, operands))))
    work = UINT64 if dtype.itemsize == 8 else _UINT32
    node = mapped(name, code, getattr(np, name), operands, work, dtype)
    ends = [exact(*ends) for ends in product(*map(known_bounds, operands))]
    return within(node, ends, code.format("ROUGH({0})", "ROUGH({1})"), exact)


def within(node: Node, ends: list[int], rough: str, exact: Callable[..., Any]) -> Node:
    """Note that the true values of an integer node lie between `ends`, or count those that wrap.

    `rough` and `exact` give the true value, as `checks.wrapped` describes.
    """
    low, high = type_bounds(node.dtype)
    if min(ends) < low or max(ends) > high:
        return checked(node, wrapped(node.dtype, rough, exact))
    return replace(node, ends=(min(ends), max(ends))) if isinstance(node, Map) else node


def _apply_operator(
    name: str, symbol: str, exact: Callable[[int, int], int], a: Node, b: Node
) -> Node:
    code = f"{{0}} {symbol} {{1}}"
    if is_float(a) or is_float(b):
        return _floating(name, code, a, b)
    return _modular(name, code, exact, a, b)


add = partial(_apply_operator, "add", "+", operator.add)
subtract = partial(_apply_operator, "subtract", "-", operator.sub)
multiply = partial(_apply_operator, "multiply", "*", operator.mul)
divide = partial(_floating, "divide", "{0} / {1}")


def negative(x: Node) -> Node:
    if is_float(x):
        return _floating("negative", "-{0}", x)
    return _modular("negative", "-{0}", operator.neg, x)


def positive(x: Node) -> Node:
    return cast(x, float_type(x)) if is_float(x) else x


def absolute(x: Node) -> Node:
    if is_float(x):
        return _floating("absolute", "fabs({0})", x)
    dtype = narrowest(*map(abs, bounds(x)))
    return mapped("absolute", "abs({0})", np.absolute, [x], x.dtype, dtype)


def sign(x: Node) -> Node:
    if is_float(x):
        return _floating("sign", "{0} > 0 ? 1 : {0} < 0 ? -1 : {0} == 0 ? 0 : {0}", x)
    dtype = narrowest(*bounds(x))
    return mapped("sign", "({0} > 0) - ({0} < 1 && {0} != 0)", np.sign, [x], dtype, dtype)


def square(x: Node) -> Node:
    return _floating("square", "{0} * {0}", x) if is_float(x) else power(x, number(2))


def power(x: Node, exponent: Node) -> Node:
    constant = exponent.value if isinstance(exponent, Number) else None
    if not is_float(x) and isinstance(constant, int) and constant >= 0:
        # A power above 65 overflows whenever the power 64 or 65 does, and has the same sign.
        capped = min(constant, 64 + constant % 2)
        ends, known = (
            [end**capped for end in (low, high, min(max(0, low), high))]
            for low, high in (bounds(x), known_bounds(x))
        )
        code = "{0} * {0}" if constant == 2 else "whole_power({0}, {1})"
        node = mapped("power", code, np.power, [x, exponent], UINT64, narrowest(*ends))
        rough = "ROUGH({0}) * ROUGH({0})" if constant == 2 else f"pown(ROUGH({{0}}), {capped})"
        return within(node, known, rough, _capped_power)
    shortcuts: dict[Any, str] = {1: "{0}", 2: "{0} * {0}", -1: "1 / {0}", 0.5: "sqrt({0})"}
    node = _floating("power", shortcuts.get(constant, "pow({0}, {1})"), x, exponent)
    if constant == 0.5:
        return replace(node, checks=())
    if is_float(x) or is_float(exponent) or constant is not None:
        return node
    # An exponent may be negative, so the result is a float although it is often a whole number.
    wider = (
        "Convert the operands with astype('float64'), or use" if node.dtype.itemsize < 8 else "Use"
    )
    message = (
        f"{{count}} of integers {{were}} rounded to fit {node.dtype}. {wider} a constant exponent, "
        "which gives integers."
    )
    code = "{1} >= 0 && !IS_POWER(fabs({result}), abs({0}), {1})"
    return replace(node, checks=(Check("power", message, "power", code, _is_inexact_power),))


def _capped_power(base: int, exponent: int, cap: int = 64) -> Any:
    """Return the power, or a smaller one of the same sign if it has over `cap` bits anyway."""
    return base ** min(exponent, cap + exponent % 2)


def _is_inexact_power(result: float, base: int, exponent: int) -> bool:
    return exponent >= 0 and _capped_power(base, exponent, 1024) != result


def floor_divide(a: Node, b: Node) -> Node:
    if is_float(a) or is_float(b):
        return _floating("floor_divide", f"floor_divide_{float_type(a, b)}({{0}}, {{1}})", a, b)
    node = _division("floor_divide", a, b, narrowest(*_quotients(bounds(a), bounds(b))))
    ends = _quotients(known_bounds(a), known_bounds(b))
    return within(node, ends, "{1} ? ROUGH({0}) / ROUGH({1}) : 0", _quotient)


def _quotient(a: int, b: int) -> int:
    return a // b if b else 0


def _quotients(dividends: Bounds, divisors: Bounds) -> list[int]:
    """Return some quotients, among which are the least and the greatest."""
    low, high = divisors
    candidates = [d for d in (low, high, -1, 0, 1) if low <= d <= high]
    return [_quotient(end, d) for end in dividends for d in candidates]


def remainder(a: Node, b: Node) -> Node:
    if is_float(a) or is_float(b):
        return _floating("remainder", f"remainder_{float_type(a, b)}({{0}}, {{1}})", a, b)
    (least, most), (low, high) = bounds(a), bounds(b)
    top = max(high - 1, 0) if least < 0 else min(max(high - 1, 0), most)
    return _division("remainder", a, b, narrowest(min(low + 1, 0), top))


def _division(name: str, a: Node, b: Node, dtype: DType) -> Node:
    """Divide integers by sign and magnitude, which works for every mix of types."""
    size = max(a.dtype.itemsize, b.dtype.itemsize, dtype.itemsize, 4)
    signs = [f"{{{i}}} < 0" if bounds(n)[0] < 0 else "0" for i, n in enumerate((a, b))]
    code = f"{name}_uint{8 * size}(abs({{0}}), {signs[0]}, abs({{1}}), {signs[1]})"
    return mapped(name, code, _divide_exactly, [a, b], [a.dtype, b.dtype], dtype, [name])


@tagged("_divide_exactly")
def _divide_exactly(a: NDArray[Any], b: NDArray[Any], name: str) -> Any:
    both = divmod(int(a), int(b)) if b else (0, 0)
    return np.uint64(both[name == "remainder"] % 2**64)


def _refuse_floats(name: str, *operands: Node) -> None:
    if any(map(is_float, operands)):
        raise UnsupportedError(
            f"{name} takes integers or booleans, not floats. Comparisons need their own brackets, "
            "as in (a > 0) & (b < 1)."
        )


_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor}


def _bitwise(name: str, symbol: str, a: Node, b: Node) -> Node:
    _refuse_floats(f"'{symbol}'", a, b)
    typed = [n for n in (a, b) if not isinstance(n, Number)]
    dtype = common_type(a, b)
    if typed and typed[0].dtype != BOOL and np.can_cast(dtype, typed[0].dtype):
        dtype = typed[0].dtype
    node = mapped(name, f"{{0}} {symbol} {{1}}", getattr(np, name), [a, b], dtype, dtype)
    if holding(*known_bounds(a), *known_bounds(b)):
        return node
    # The true result has the same 64 bits, and a sign that follows from those of the operands.
    rough = f"(({{0}} < 0) {symbol} ({{1}} < 0)) == ({{result}} < 0) ? ROUGH({{result}}) : INFINITY"
    return checked(node, wrapped(dtype, rough, _BITWISE[symbol]))


def invert(x: Node) -> Node:
    _refuse_floats("'~'", x)
    return mapped("invert", "!{0}" if x.dtype == BOOL else "~{0}", np.invert, [x], x.dtype, x.dtype)


def left_shift(x: Node, bits: Node) -> Node:
    _refuse_floats("'<<'", x, bits)
    dtype = narrowest(*(end << min(max(bounds(bits)[1], 0), 64) for end in bounds(x)))
    code = "{1} < 64 ? {0} << {1} : 0"
    node = mapped("left_shift", code, np.left_shift, [x, bits], UINT64, dtype)
    ends = [0, *(_shifted(*pair) for pair in product(known_bounds(x), known_bounds(bits)))]
    rough = "{1} < 0 ? 0 : ldexp(ROUGH({0}), (int)min((ulong){1}, 64ul))"
    return within(node, [*ends, *known_bounds(x)], rough, _shifted)


def _shifted(value: int, bits: int) -> int:
    return 0 if bits < 0 else value << min(bits, 64)


def right_shift(x: Node, bits: Node) -> Node:
    _refuse_floats("'>>'", x, bits)
    dtype = holding(*bounds(x)) or UINT64
    work = INT64 if dtype.kind == "i" else UINT64
    code = "(ulong){1} < 64 ? {0} >> {1} : " + ("{0} >> 63" if dtype.kind == "i" else "0")
    return mapped("right_shift", code, np.right_shift, [x, bits], work, dtype)


def _rounding(name: str, x: Node) -> Node:
    return _floating(name, f"{name}({{0}})", x) if is_float(x) else x


def rounded(x: Node, decimals: int) -> Node:
    """Round to a number of decimals, with ties to even. For integers this is exact."""
    if is_complex(x):
        return by_parts(partial(rounded, decimals=decimals), x)
    if is_float(x):
        return _rounded_float(x, decimals) if decimals else _rounding("rint", x)
    if decimals >= 0:
        return x
    unit = 10 ** min(-decimals, 20)
    ends = [round(end, max(decimals, -20)) for end in bounds(x)]
    if not any(ends):
        return mapped("round", "0", np.zeros_like, [x], x.dtype, x.dtype)
    whole, rest = floor_divide(x, number(unit)), remainder(x, number(unit))
    code, given = "{0} > {1} || ({0} == {1} && {2} & 1)", [rest, number(unit // 2), whole]
    up = mapped("round", code, _rounds_up, given, UINT64, BOOL)
    nearest = cast(add(whole, up), narrowest(*(end // unit for end in ends)))
    return cast(multiply(nearest, number(unit)), narrowest(*bounds(x), *ends))


@tagged("rounds up")
def _rounds_up(rest: NDArray[Any], half: NDArray[Any], whole: NDArray[Any]) -> Any:
    return rest > half or (rest == half and whole & 1)


def _rounded_float(x: Node, decimals: int) -> Node:
    """Scale, round and scale back, as NumPy does. A value that is too large to scale has no such
    decimals, and stays as it is."""
    dtype = float_type(x)
    scale = number(10.0 ** min(abs(decimals), int(np.log10(np.finfo(dtype).max))))
    code = "rint({0} / {1}) * {1}"
    if decimals > 0:
        code = "isinf({0} * {1}) ? {0} : rint({0} * {1}) / {1}"
    return mapped("round", code, _round_scaled, [x, scale], dtype, dtype, [decimals > 0])


@tagged("round scaled")
def _round_scaled(x: NDArray[Any], scale: NDArray[Any], is_fine: bool) -> Any:
    if is_fine:
        return x if np.isinf(x * scale) else np.rint(x * scale) / scale
    return np.rint(x / scale) * scale


def _scaled(factor: float, x: Node) -> Node:
    return multiply(x, number(factor))


_MATHS = "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh"

FUNCTIONS: dict[str, Callable[..., Node]] = {
    "add": add,
    "subtract": subtract,
    "multiply": multiply,
    "divide": divide,
    "floor_divide": floor_divide,
    "remainder": remainder,
    "power": power,
    "negative": negative,
    "positive": positive,
    "absolute": absolute,
    "sign": sign,
    "square": square,
    "invert": invert,
    "left_shift": left_shift,
    "right_shift": right_shift,
    "bitwise_and": partial(_bitwise, "bitwise_and", "&"),
    "bitwise_or": partial(_bitwise, "bitwise_or", "|"),
    "bitwise_xor": partial(_bitwise, "bitwise_xor", "^"),
    "arctan2": partial(_floating, "arctan2", "atan2({0}, {1})"),
    **dict.fromkeys(("deg2rad", "radians"), partial(_scaled, np.pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), partial(_scaled, 180 / np.pi)),
    "hypot": partial(_floating, "hypot", "hypot({0}, {1})"),
    **{name: partial(_rounding, name) for name in ("floor", "ceil", "rint", "trunc")},
    **{
        name: partial(_floating, name, name.replace("arc", "a") + "({0})")
        for name in _MATHS.split()
    },
}
"""This holds the builders, by the names of NumPy's ufuncs."""
