"""These builders work on complex elements. `kernels/complex.cl` defines what their code calls."""

from collections.abc import Callable
from functools import partial

import numpy as np

from clstream.graph.dtypes import BOOL, complex_type, is_complex, part_type
from clstream.graph.kinds.maps import cast, complex_part, mapped, number
from clstream.graph.kinds.reductions import filled
from clstream.graph.nodes import DType, Node, Number

# As in NumPy, a whole power below this is a product.
_LEAST_BY_LOGARITHM = 100

# In this code, C stands for the name of the complex type.
_GIVING_COMPLEX = {
    "add": "make_C({0}.re + {1}.re, {0}.im + {1}.im)",
    "subtract": "make_C({0}.re - {1}.re, {0}.im - {1}.im)",
    "multiply": "multiply_C({0}, {1})",
    "divide": "divide_C({0}, {1})",
    "square": "multiply_C({0}, {0})",
    "positive": "{0}",
    "negative": "make_C(-{0}.re, -{0}.im)",
    "conjugate": "make_C({0}.re, -{0}.im)",
    "exp": "make_C(exp({0}.re) * cos({0}.im), {0}.im != 0 ? exp({0}.re) * sin({0}.im) : {0}.im)",
    "log": "make_C(log(hypot({0}.re, {0}.im)), atan2({0}.im, {0}.re))",
    "sqrt": "sqrt_C({0})",
}
_GIVING_REAL = {"absolute": "hypot({0}.re, {0}.im)", "angle": "atan2({0}.im, {0}.re)"}
_GIVING_BOOL = {
    "equal": "{0}.re == {1}.re && {0}.im == {1}.im",
    "not_equal": "{0}.re != {1}.re || {0}.im != {1}.im",
    "isnan": "isnan({0}.re) || isnan({0}.im)",
    "isinf": "isinf({0}.re) || isinf({0}.im)",
    "isfinite": "isfinite({0}.re) && isfinite({0}.im)",
}
_CODE = _GIVING_COMPLEX | _GIVING_REAL | _GIVING_BOOL


def _apply(name: str, *operands: Node) -> Node:
    shared = complex_type(*operands)
    dtype: DType = shared if name in _GIVING_COMPLEX else part_type(shared)
    code, dtype = _CODE[name].replace("_C", f"_{shared}"), BOOL if name in _GIVING_BOOL else dtype
    return mapped(name, code, getattr(np, name), operands, shared, dtype, takes_complex=True)


multiply = partial(_apply, "multiply")
angle = partial(_apply, "angle")


def real(x: Node) -> Node:
    return complex_part("real", x) if is_complex(x) else x


def imag(x: Node) -> Node:
    return complex_part("imag", x) if is_complex(x) else filled(x.shape, 0, x.dtype)


def _power(x: Node, exponent: Node) -> Node:
    constant = exponent.value if isinstance(exponent, Number) else None
    dtype = complex_type(x, exponent)
    if constant == 0.5:
        return _apply("sqrt", x)
    if constant in range(1 - _LEAST_BY_LOGARITHM, _LEAST_BY_LOGARITHM):
        return _whole_power(cast(x, dtype), int(complex(constant or 0).real))
    general = _apply("exp", multiply(_apply("log", x), exponent))
    code = "{0}.re || {0}.im || {1}.re < 0 ? {2} : make_C({1}.re == 0 && {1}.im == 0, 0)"
    if not general.shape:
        return mapped("power", "", np.power, [x, exponent], dtype, dtype, takes_complex=True)
    code, operands = code.replace("_C", f"_{dtype}"), [x, exponent, general]
    return mapped("power", code, np.power, operands, dtype, dtype, takes_complex=True)


def _whole_power(x: Node, exponent: int) -> Node:
    if exponent < 0:
        return _apply("divide", number(1), _whole_power(x, -exponent))
    if exponent < 2:
        return x if exponent else filled(x.shape, 1, x.dtype)
    even = _apply("square", _whole_power(x, exponent // 2))
    return multiply(even, x) if exponent % 2 else even


FUNCTIONS: dict[str, Callable[..., Node]] = {
    **{name: partial(_apply, name) for name in _CODE},
    "power": _power,
}
"""These take the place of the real functions of these names, if an operand is complex."""
