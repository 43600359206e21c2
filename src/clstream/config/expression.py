"""A step is evaluated by walking its syntax tree. Nothing is ever given to `eval`."""

import ast
import inspect
import math
from collections.abc import Callable, Collection, Mapping
from types import ModuleType
from typing import Any

import numpy as np

import clstream as cs
from clstream import fft, ndimage
from clstream.array import LAZY_METHODS
from clstream.config import operators, syntax
from clstream.config.operators import as_lazy, describe
from clstream.errors import ClstreamError, InputError, suggestion
from clstream.ops.namesakes import not_offered
from clstream.ops.registry import check_no_output

CONSTANTS = {"nan": math.nan, "inf": math.inf, "pi": math.pi, "true": True, "false": False}
PROPERTIES = ("shape", "ndim", "size", "T", "real", "imag", "dims", "spacing", "spacing_units")

_OWN_MODULES = {"ndimage": ndimage, "fft": fft}
_MODULES = ("np", "numpy", "cs", "clstream", "scipy", "skimage", "math", "da")
_INSTEAD = {
    "int": " For a whole number write a // b, or astype(x, 'int32').",
    "float": " Write astype(x, 'float32').",
    "len": " Write x.shape[0].",
}


class Evaluator:
    """This evaluates the steps of one config, for its workflow.

    `names` holds the values so far, and `declared` names every step.
    """

    def __init__(
        self,
        names: Mapping[str, Any],
        functions: Mapping[str, Callable[..., Any]],
        declared: Collection[str] = (),
    ) -> None:
        self._names = names
        self._functions = functions
        self._declared = declared
        self._items_left = operators.MAX_ITEMS

    def evaluate(self, text: str) -> Any:
        stack: list[Any] = []
        for node in syntax.parse(text):
            first = len(stack) - len(syntax.operands(node))
            try:
                value = self._value(node, stack[first:])
            except ClstreamError:
                raise
            except Exception as error:
                # Any value can reach any parameter, so whatever a function raises is a refusal.
                raise InputError(f"{_subject(node)} cannot take these values: {error}") from error
            if not isinstance(node, ast.Name):
                self._check_size(value)
            stack[first:] = [value]
        return stack[0]

    def _value(self, node: ast.expr, operands: list[Any]) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self._look_up(node.id)
            case ast.Tuple():
                return tuple(operands)
            case ast.List():
                return operands
            case ast.Dict():
                return dict(
                    zip(operands[: len(node.keys)], operands[len(node.keys) :], strict=True)
                )
            case ast.UnaryOp(op=sign) | ast.BinOp(op=sign) | ast.Compare(ops=[sign]):
                return operators.apply(sign, operands)
            case ast.Slice():
                parts = (node.lower, node.upper, node.step)
                return slice(*(operands.pop(0) if part else None for part in parts))
            case ast.Subscript():
                return self._index(*operands)
            case ast.Attribute():
                return _property(operands[0], node.attr)
            case ast.Call(func=ast.Attribute(attr=name)):
                return _call(_method(operands[0], name), name, node, operands[1:])
            case ast.Call(func=ast.Name(id=name)):
                return _call(self._function(name), name, node, operands)
        raise AssertionError(f"syntax.parse let {node} through")

    def _look_up(self, name: str) -> Any:
        if name in self._names:
            return self._names[name]
        if name in self._declared:
            raise InputError(
                f"'{name}' is used before it is defined. A step can use only the steps above it."
            )
        if name in CONSTANTS:
            return CONSTANTS[name]
        if name in self._functions:
            raise InputError(f"'{name}' is a function. Call it: {name}(...).")
        if name in _OWN_MODULES:
            return _OWN_MODULES[name]
        if name == "ndi":
            raise InputError("Write 'ndimage.' for 'ndi.', as in ndimage.mean(x, labels).")
        if name in _MODULES:
            raise InputError(
                f"Leave out '{name}.': a config calls functions by name, as in log(x)."
            )
        hint = suggestion(name, [*self._names, *CONSTANTS, "None"]) or (
            f" If it is text, write '{name}' in quotes, or \"'{name}'\" as a whole step."
        )
        raise InputError(f"There is no input or step '{name}'.{hint}")

    def _function(self, name: str) -> Callable[..., Any]:
        if name in self._functions:
            return self._functions[name]
        if name in self._names:
            raise InputError(f"'{name}' is {describe(self._names[name])}, not a function.")
        if name == "slice":
            return _slice
        if name in _INSTEAD:
            raise InputError(f"There is no function '{name}'.{_INSTEAD[name]}")
        raise not_offered(name, self._functions)

    def _index(self, value: Any, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        if any(isinstance(part, list | tuple | np.ndarray | cs.Array) for part in parts):
            value = as_lazy(value)  # NumPy's indexing can make a huge copy of a small array
        if isinstance(value, cs.Array | cs.Table):
            return value[index]
        if not isinstance(value, np.ndarray | list | tuple):
            raise InputError(
                f"Only arrays, tables, lists and tuples can be indexed, not {describe(value)}."
            )
        picked = value[index]
        return picked.item() if isinstance(picked, np.generic) else picked

    def _check_size(self, value: Any, depth: int = 0) -> None:
        # A list counts each time that it appears, because a few steps of [a, a] make billions.
        if isinstance(value, int) and value.bit_length() > operators.MAX_BITS:
            raise InputError(syntax.CONSTANT_TOO_LARGE)
        if isinstance(value, dict):
            value = [*value, *value.values()]
        if not isinstance(value, list | tuple):
            return
        self._items_left -= len(value)
        if self._items_left < 0:
            raise InputError(operators.TOO_MANY_ITEMS)
        if depth == syntax.MAX_BRACKETS:
            raise InputError(f"A list has at most {syntax.MAX_BRACKETS} nested brackets.")
        for item in value:
            self._check_size(item, depth + 1)


def _slice(*ends: Any) -> slice:
    """Make a slice for `sel` or `isel`, whose arguments cannot be written with a colon."""
    return slice(*ends)


def _property(owner: Any, name: str) -> Any:
    if isinstance(owner, ModuleType):
        path = f"{owner.__name__.removeprefix('clstream.')}.{name}"
        raise InputError(f"'{path}' is a function. Call it: {path}(...).")
    if name in LAZY_METHODS:
        raise InputError(f"'{name}' is a method. Call it: .{name}(...).")
    return _member(owner, name, PROPERTIES)


def _method(owner: Any, name: str) -> Any:
    if isinstance(owner, ModuleType):
        if name not in owner.__all__:
            raise not_offered(name, owner.__all__)
        return getattr(owner, name)
    if isinstance(owner, cs.Table) and name == "paint":
        return owner.paint
    if name in PROPERTIES:
        raise InputError(f"'{name}' is not a method. Write .{name} without brackets.")
    return _member(as_lazy(owner), name, LAZY_METHODS)


def _member(owner: Any, name: str, offered: Collection[str]) -> Any:
    if isinstance(owner, cs.Table):
        raise InputError(
            f"In a config, a table has no '.{name}'. Write table['area'] for a column, or "
            "table.paint('area', labels)."
        )
    if not isinstance(owner, cs.Array | np.ndarray):
        raise InputError(
            f"Only arrays have attributes: there is no '.{name}' on {describe(owner)}."
        )
    if name not in offered:
        hint = f" It has {', '.join(sorted(offered))}."
        if name in dir(np.ndarray):
            raise InputError(f"In a config, an array's '.{name}' is not offered.{hint}")
        hint = suggestion(name, offered) or hint
        raise InputError(f"In a config, an array has no '.{name}'.{hint}")
    return getattr(owner, name)


def _call(function: Callable[..., Any], name: str, node: ast.Call, operands: list[Any]) -> Any:
    positional, named = operands[: len(node.args)], operands[len(node.args) :]
    keywords = {
        str(keyword.arg): value for keyword, value in zip(node.keywords, named, strict=True)
    }
    if len(keywords) < len(named):
        raise InputError(f"{name}() is given the same parameter twice.")
    signature = inspect.signature(function)
    parameters = signature.parameters
    if all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters.values()):
        if parameters.keys().isdisjoint(("output", "out")):
            keywords = check_no_output(name, keywords)
        for unknown in (keyword for keyword in keywords if keyword not in parameters):
            hint = suggestion(unknown, parameters) or f" It takes {', '.join(parameters)}."
            if unknown in ("min_size", "area_threshold") and "max_size" in parameters:
                hint = " Use max_size, which is 1 less: it is the largest size that is removed."
            raise InputError(f"{name}() has no parameter '{unknown}'.{hint}")
    try:
        signature.bind(*positional, **keywords)
    except TypeError as error:
        raise InputError(f"{name}(): {error}. It takes {', '.join(parameters)}.") from None
    return function(*positional, **keywords)


def _subject(node: ast.expr) -> str:
    match node:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name)):
            return f"{name}()"
        case ast.Subscript():
            return "The index"
    return "The operator"
