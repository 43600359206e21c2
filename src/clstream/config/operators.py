"""This module applies a step's operators. Plain numbers follow Python's rules, within limits."""

import ast
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

import clstream as cs
from clstream.config.syntax import CONSTANT_TOO_LARGE
from clstream.errors import InputError

MAX_BITS = 1024
MAX_ITEMS = 1_000_000
TOO_MANY_ITEMS = "The lists of a config hold at most a million items. Read a table from a file."

_Number = int | float | complex
_OPERATORS: dict[type[ast.AST], tuple[str, Callable[..., Any]]] = {
    ast.UAdd: ("+", operator.pos),
    ast.USub: ("-", operator.neg),
    ast.Invert: ("~", operator.invert),
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.FloorDiv: ("//", operator.floordiv),
    ast.Mod: ("%", operator.mod),
    ast.Pow: ("**", operator.pow),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
}


def apply(node: ast.AST, operands: list[Any]) -> Any:
    symbol, function = _OPERATORS[type(node)]
    operands = [as_lazy(operand) for operand in operands]
    if all(isinstance(operand, _Number) for operand in operands):
        return _on_numbers(symbol, function, operands)
    has_array = any(isinstance(operand, cs.Array) for operand in operands)
    if has_array and all(isinstance(x, cs.Array | _Number | list | tuple) for x in operands):
        return function(*operands)
    match symbol, *operands:
        case ("+", list(), list()) | ("+", tuple(), tuple()):
            return function(*operands)
        case ("*", list() | tuple() as items, int(n)) | ("*", int(n), list() | tuple() as items):
            if len(items) * n > MAX_ITEMS:
                raise InputError(TOO_MANY_ITEMS)
            return items * n
    kinds = " and ".join(describe(operand) for operand in operands)
    has_list = any(isinstance(operand, list | tuple) for operand in operands)
    hint = " A list is not an array: apply it to each item." if has_list else ""
    raise InputError(f"The operator {symbol} does not take {kinds}.{hint}")


def as_lazy(value: Any) -> Any:
    """Make a NumPy array lazy, so that it follows clstream's rules and cannot fill the memory."""
    return cs.asarray(value) if isinstance(value, np.ndarray) else value


def describe(value: Any) -> str:
    """Name the kind of a value for a message."""
    match value:
        case cs.Array() | np.ndarray():
            return "an array"
        case cs.Table():
            return "a table"
        case int() | float() | complex():
            return "a number"
        case str():
            return f"the text {value!r:.40}"
        case list() | tuple():
            return f"a {type(value).__name__} of {len(value)}"
    return repr(value)


def _on_numbers(symbol: str, function: Callable[..., Any], numbers: list[Any]) -> Any:
    match symbol, *numbers:
        case "~", bool(flag):
            return not flag
        # These take too long to compute. Smaller results are checked afterwards.
        case "**", int(base), int(power) if abs(base) > 1 and power > MAX_BITS:
            raise InputError(CONSTANT_TOO_LARGE)
        case "<<", int(base), int(shift) if base and shift > MAX_BITS:
            raise InputError(CONSTANT_TOO_LARGE)
    try:
        result = function(*numbers)
    except ZeroDivisionError:
        raise InputError("A number is divided by zero. For infinity, write inf.") from None
    except OverflowError:
        raise InputError(f"The result of {symbol} is too large for a float.") from None
    except TypeError:
        if any(isinstance(x, complex) for x in numbers):
            raise InputError(f"The operator {symbol} takes no complex numbers.") from None
        raise InputError(f"The operator {symbol} takes whole numbers. A power is **.") from None
    if isinstance(result, complex) and not any(isinstance(x, complex) for x in numbers):
        raise InputError(
            "A negative number has no real fractional power. Add 0j to make it complex."
        )
    return result
