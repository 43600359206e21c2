"""These functions work on each element, as in NumPy. Several in a row become one kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from clstream.array import Array, asarray, elementwise, operand
from clstream.errors import InputError
from clstream.graph.builders import arithmetic, complex_numbers, logic
from clstream.graph.builders.arguments import whole_number
from clstream.ops.registry import operation

_register = operation("per element")

_FLOAT = "Unlike in NumPy, the result is float32 unless an input array is float64."
_EXACT = "Unlike in NumPy, an integer result has the narrowest type in which nothing wraps around."
_WHOLE = "Integers are not changed."
_TEST = "The result is bool, as NumPy's is."


def _define(
    function: Callable[..., Array], name: str, text: str, example: str
) -> Callable[..., Array]:
    given, result = example.split(" -> ")
    shown = ".astype(float).round(2)" if "." in result else ""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{text}\n\n>>> cs.{name}({given}).compute(){shown}.tolist()\n{result}"
    return _register(function)


def _unary(name: str, meaning: str, example: str, rule: str = _FLOAT) -> Callable[[Any], Array]:
    def function(x: Any) -> Array:
        return elementwise(logic.UFUNCS[getattr(np, name).__name__], x)

    return _define(function, name, f"{meaning} {rule}", example)


def _binary(name: str, meaning: str, example: str, rule: str) -> Callable[[Any, Any], Array]:
    def function(x1: Any, x2: Any) -> Array:
        return elementwise(logic.UFUNCS[getattr(np, name).__name__], x1, x2)

    return _define(function, name, f"{meaning} {rule}", example)


_HALVES = "np.float32([-1.5, 2.5])"
_NOT_FINITE = "np.float32([1, np.nan, np.inf])"

abs = _unary("abs", "Find the magnitude.", "np.int8([-128, 5]) -> [128, 5]", _EXACT)
sign = _unary("sign", "Find the sign; NaN stays NaN.", "[-7, 0, 3] -> [-1, 0, 1]", _EXACT)
square = _unary("square", "Square each element.", "np.uint16([300]) -> [90000]", _EXACT)
sqrt = _unary("sqrt", "Find the square root.", "[4, 9] -> [2.0, 3.0]")
exp = _unary("exp", "Raise e to the power of x.", "[0, 1] -> [1.0, 2.72]")
expm1 = _unary("expm1", "Find exp(x) - 1, accurately near 0.", "[0, 1] -> [0.0, 1.72]")
log = _unary("log", "Find the natural logarithm.", "[1, 10] -> [0.0, 2.3]")
log2 = _unary("log2", "Find the logarithm to base 2.", "[1, 8] -> [0.0, 3.0]")
log10 = _unary("log10", "Find the logarithm to base 10.", "[1, 100] -> [0.0, 2.0]")
log1p = _unary("log1p", "Find log(1 + x), accurately near 0.", "[0, 9] -> [0.0, 2.3]")
sin = _unary("sin", "Find the sine of an angle in radians.", "[0, 1] -> [0.0, 0.84]")
cos = _unary("cos", "Find the cosine of an angle in radians.", "[0, 1] -> [1.0, 0.54]")
tan = _unary("tan", "Find the tangent of an angle in radians.", "[0, 1] -> [0.0, 1.56]")
arcsin = _unary("arcsin", "Find the inverse sine, in radians.", "[0, 1] -> [0.0, 1.57]")
arccos = _unary("arccos", "Find the inverse cosine, in radians.", "[0, 1] -> [1.57, 0.0]")
arctan = _unary("arctan", "Find the inverse tangent, in radians.", "[0, 1] -> [0.0, 0.79]")
sinh = _unary("sinh", "Find the hyperbolic sine.", "[0, 1] -> [0.0, 1.18]")
cosh = _unary("cosh", "Find the hyperbolic cosine.", "[0, 1] -> [1.0, 1.54]")
tanh = _unary("tanh", "Find the hyperbolic tangent.", "[0, 1] -> [0.0, 0.76]")
floor = _unary("floor", "Round down.", f"{_HALVES} -> [-2.0, 2.0]", _WHOLE)
ceil = _unary("ceil", "Round up.", f"{_HALVES} -> [-1.0, 3.0]", _WHOLE)
rint = _unary("rint", "Round to nearest, ties to even.", f"{_HALVES} -> [-2.0, 2.0]", _WHOLE)
isnan = _unary("isnan", "Mark where x is NaN.", f"{_NOT_FINITE} -> [False, True, False]", _TEST)
isinf = _unary(
    "isinf", "Mark where x is infinite.", f"{_NOT_FINITE} -> [False, False, True]", _TEST
)
isfinite = _unary(
    "isfinite", "Mark where x is finite.", f"{_NOT_FINITE} -> [True, False, False]", _TEST
)
arctan2 = _binary("arctan2", "Find the angle of the point (x2, x1).", "[1], [-1] -> [2.36]", _FLOAT)
hypot = _binary("hypot", "Find the length of the vector (x1, x2).", "[3], [4] -> [5.0]", _FLOAT)
minimum = _binary(
    "minimum", "Take the lesser value, or NaN if there is one.", "[1, 9], 5 -> [1, 5]", _EXACT
)
maximum = _binary(
    "maximum", "Take the greater value, or NaN if there is one.", "[1, 9], 5 -> [5, 9]", _EXACT
)
exp2 = _unary("exp2", "Raise 2 to the power of x.", "[0, 3] -> [1.0, 8.0]")
trunc = _unary("trunc", "Round towards zero.", f"{_HALVES} -> [-1.0, 2.0]", _WHOLE)
deg2rad = _unary("deg2rad", "Convert degrees to radians.", "[0, 180] -> [0.0, 3.14]")
radians = _unary("radians", "This is `deg2rad`.", "[0, 180] -> [0.0, 3.14]")
rad2deg = _unary("rad2deg", "Convert radians to degrees.", "[0, 1] -> [0.0, 57.3]")
degrees = _unary("degrees", "This is `rad2deg`.", "[0, 1] -> [0.0, 57.3]")
absolute = _unary("absolute", "This is `abs`.", "np.int8([-128, 5]) -> [128, 5]", _EXACT)
negative = _unary("negative", "This is `-x`.", "np.uint8([3]) -> [-3]", _EXACT)
positive = _unary("positive", "This is `+x`.", "[3] -> [3]", _WHOLE)
invert = _unary("invert", "This is `~x`.", "np.uint8([1]) -> [254]", "The type is kept.")
add = _binary("add", "This is `x1 + x2`.", "np.uint8([200]), 100 -> [300]", _EXACT)
subtract = _binary("subtract", "This is `x1 - x2`.", "np.uint8([1]), 3 -> [-2]", _EXACT)
multiply = _binary("multiply", "This is `x1 * x2`.", "np.uint8([200]), 2 -> [400]", _EXACT)
divide = _binary("divide", "This is `x1 / x2`.", "[3], 2 -> [1.5]", _FLOAT)
true_divide = _binary("true_divide", "This is `divide`.", "[3], 2 -> [1.5]", _FLOAT)
floor_divide = _binary("floor_divide", "This is `x1 // x2`.", "[-3], 2 -> [-2]", _EXACT)
remainder = _binary("remainder", "This is `x1 % x2`.", "[-3], 2 -> [1]", _EXACT)
mod = _binary("mod", "This is `remainder`.", "[-3], 2 -> [1]", _EXACT)
power = _binary("power", "This is `x1 ** x2`.", "np.uint8([20]), 2 -> [400]", _EXACT)
left_shift = _binary("left_shift", "This is `x1 << x2`.", "np.uint8([129]), 1 -> [258]", _EXACT)
right_shift = _binary("right_shift", "This is `x1 >> x2`.", "[5], 1 -> [2]", _EXACT)
bitwise_and = _binary("bitwise_and", "This is `x1 & x2`.", "[6], 3 -> [2]", _EXACT)
bitwise_or = _binary("bitwise_or", "This is `x1 | x2`.", "[6], 3 -> [7]", _EXACT)
bitwise_xor = _binary("bitwise_xor", "This is `x1 ^ x2`.", "[6], 3 -> [5]", _EXACT)
less = _binary("less", "This is `x1 < x2`.", "[1, 2], 2 -> [True, False]", _TEST)
less_equal = _binary("less_equal", "This is `x1 <= x2`.", "[2, 3], 2 -> [True, False]", _TEST)
greater = _binary("greater", "This is `x1 > x2`.", "[2, 3], 2 -> [False, True]", _TEST)
greater_equal = _binary("greater_equal", "This is `x1 >= x2`.", "[1], 2 -> [False]", _TEST)
equal = _binary("equal", "This is `x1 == x2`.", "[1, 2], 2 -> [False, True]", _TEST)
not_equal = _binary("not_equal", "This is `x1 != x2`.", "[1, 2], 2 -> [True, False]", _TEST)
logical_and = _binary("logical_and", "Mark where neither is zero.", "[2], [1] -> [True]", _TEST)
logical_or = _binary("logical_or", "Mark where either is not zero.", "[2], [0] -> [True]", _TEST)
logical_xor = _binary("logical_xor", "Mark where just one is zero.", "[2], [1] -> [False]", _TEST)
logical_not = _unary("logical_not", "Mark where x is zero.", "[2, 0] -> [False, True]", _TEST)
conjugate = _unary("conjugate", "Negate the imaginary part.", "[1 + 2j] -> [(1-2j)]", _WHOLE)
conj = _unary("conj", "This is `conjugate`.", "[1 + 2j] -> [(1-2j)]", _WHOLE)


@_register
def real(val: Any) -> Array:
    """Take the real part, as in NumPy.

    >>> cs.real([1 + 2j]).compute().tolist()
    [1.0]
    """
    return elementwise(complex_numbers.real, val)


@_register
def imag(val: Any) -> Array:
    """Take the imaginary part, as in NumPy.

    >>> cs.imag([1 + 2j]).compute().tolist()
    [2.0]
    """
    return elementwise(complex_numbers.imag, val)


@_register
def angle(z: Any, deg: bool = False) -> Array:
    """Find the phase, in radians or in degrees. Unlike in NumPy, integers give float32.

    >>> cs.angle([1j], deg=True).compute().tolist()
    [90.0]
    """
    phase = elementwise(complex_numbers.angle, z)
    return degrees(phase) if deg else phase


@_register
def round(a: Any, decimals: int = 0) -> Array:
    """Round to a number of decimals, with ties to even. Unlike in NumPy, an integer result is
    exact, and gets a wider type if it needs one.

    >>> cs.round(np.uint8([25, 35, 255]), -1).compute().tolist()
    [20, 40, 260]
    """
    return elementwise(partial(arithmetic.rounded, decimals=whole_number(decimals, "decimals")), a)


@_register
def clip(
    a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Array:
    """Limit each element to a range, either end of which may be None. Unlike in NumPy, an integer
    result has the narrowest type that holds it.

    >>> cs.clip([-5, 7, 300], 0, 255).compute()
    array([  0,   7, 255], dtype=uint8)
    """
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise InputError("clip takes each end once: a_min or min, a_max or max.")
    return operand(a).clip(min if a_min is None else a_min, max if a_max is None else a_max)


@_register
def where(condition: Any, x: Any, y: Any) -> Array:
    """Choose `x` where `condition` is true, and `y` elsewhere. Unlike in NumPy, it needs all three
    arguments, and an integer result has the narrowest type that holds both choices.

    >>> cs.where([True, False], np.uint8([200, 201]), -1).compute()
    array([200,  -1], dtype=int16)
    """
    return elementwise(logic.where, condition, x, y)


@_register
def nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    """Replace NaN and the infinities. By default they become 0 and the type's least and greatest
    values. There is no `copy`, because arrays never change.

    >>> cs.nan_to_num(np.float32([1, np.nan, np.inf]), posinf=9).compute()
    array([1., 0., 9.], dtype=float32)
    """
    array = asarray(x)
    if array.dtype.kind not in "fc":
        return array
    largest = float(np.finfo(array.dtype).max)
    ends = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return elementwise(logic.nan_to_num, array, nan, *ends)


@_register
def astype(x: Any, dtype: Any, *, copy: bool = True) -> Array:
    """Convert to another type, truncating towards zero. Unlike in NumPy, it clamps to the type's
    range, and NaN becomes 0 in an integer type. The job warns of both.

    >>> cs.astype(np.float32([-0.9, 2.9, 255]), "uint8").compute()
    array([  0,   2, 255], dtype=uint8)
    """
    return asarray(x).astype(dtype)
