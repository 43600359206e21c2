"""Each array remembers the call that made it, so that an output can record a config."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from clstream.units import show_shape

_Function = TypeVar("_Function", bound=Callable[..., Any])

# A larger array or list is described, and not written out.
MOST_NUMBERS = 1024
_MOST_STEPS = 4096
_is_inside: ContextVar[bool] = ContextVar("is_inside", default=False)

# These tables give the method name and the sign of each ufunc that has an operator.
_BINARY = {
    "add": ("add", "+"),
    "subtract": ("sub", "-"),
    "multiply": ("mul", "*"),
    "divide": ("truediv", "/"),
    "floor_divide": ("floordiv", "//"),
    "remainder": ("mod", "%"),
    "power": ("pow", "**"),
    "left_shift": ("lshift", "<<"),
    "right_shift": ("rshift", ">>"),
    "bitwise_and": ("and", "&"),
    "bitwise_or": ("or", "|"),
    "bitwise_xor": ("xor", "^"),
}
_COMPARING = {
    "less": ("lt", "<"),
    "less_equal": ("le", "<="),
    "greater": ("gt", ">"),
    "greater_equal": ("ge", ">="),
    "equal": ("eq", "=="),
    "not_equal": ("ne", "!="),
}
_UFUNCS = _BINARY | _COMPARING
OPERATORS = {
    **{f"__{name}__": f"{{0}} {sign} {{1}}" for name, sign in _UFUNCS.values()},
    **{f"__r{name}__": f"{{1}} {sign} {{0}}" for name, sign in _BINARY.values()},
    "__rpow__": "({1}) ** {0}",
    **{"__neg__": "-{0}", "__pos__": "+{0}", "__invert__": "~{0}", "__abs__": "abs({0})"},
    "__getitem__": "{0}[{index}]",
}
"""A config writes each operator in this form."""


def ufunc_form(name: str) -> str:
    """Return the form of a call of one of NumPy's ufuncs."""
    return OPERATORS[f"__{_UFUNCS[name][0]}__"] if name in _UFUNCS else f"{name}({{all}})"


@dataclass(frozen=True, eq=False)
class Step:
    """A step is one call. In its arguments, each array is replaced by the step that made it."""

    form: str
    """This is the call's text. `{all}` stands for all arguments, and `{rest}` omits the first."""
    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    operands: tuple["Step", ...] = ()


def as_input(path: str, **settings: Any) -> Step:
    return Step("", keywords={"path": path, **settings})


class Recorded:
    """This base class lets an array or a table remember the step that made it."""

    _step: Step | None = None


def recorded(form: str) -> Callable[[_Function], _Function]:
    """Record each call of a function in its results. A call inside another one is not recorded."""

    def decorate(function: _Function) -> _Function:
        @wraps(function)
        def call(*args: Any, **keywords: Any) -> Any:
            if _is_inside.get():
                return function(*args, **keywords)
            token = _is_inside.set(True)
            try:
                result = function(*args, **keywords)
            finally:
                _is_inside.reset(token)
            operands: list[Step] = []
            given = tuple(_snapshot(value, operands) for value in args)
            named = {name: _snapshot(value, operands) for name, value in keywords.items()}
            _remember(result, Step(form, given, named, tuple(operands)))
            return result

        return cast(_Function, call)

    return decorate


def begin(x: Recorded, step: Step) -> None:
    """Record where an array comes from, unless it is made inside a recorded call."""
    if not _is_inside.get():
        x._step = step


def record_methods(cls: type, names: Iterable[str]) -> None:
    """Record these methods and operators of a class, wherever it inherits them from."""
    for name in names:
        owner = next(base for base in cls.__mro__ if name in vars(base))
        method = vars(owner)[name]
        if isinstance(method, property):
            getter: Any = method.fget
            setattr(owner, name, property(recorded(f"{{0}}.{name}")(getter)))
        else:
            setattr(owner, name, recorded(OPERATORS.get(name, f"{{0}}.{name}({{rest}})"))(method))


def _remember(result: Any, step: Step) -> None:
    if isinstance(result, Recorded):
        result._step = result._step or step
    for position, item in enumerate(result if type(result) in (tuple, list) else ()):
        _remember(item, Step(OPERATORS["__getitem__"], (step, position), operands=(step,)))


def _snapshot(value: Any, operands: list[Step]) -> Any:
    """Return an argument in a form that the user cannot change later, and that holds no data."""
    if type(value) is dict:
        return {key: _snapshot(item, operands) for key, item in value.items()}
    if type(value) in (list, tuple):
        if len(value) <= MOST_NUMBERS or isinstance(value[0], Recorded):
            return type(value)(_snapshot(item, operands) for item in value)
    elif type(value) is slice:
        return slice(*_snapshot((value.start, value.stop, value.step), operands))
    elif type(value) is np.ndarray and value.size <= MOST_NUMBERS:
        return value.copy()
    elif (
        isinstance(value, np.generic | np.dtype | type | int | float | complex | str | None)
        or value is ...
        or (type(value) is range and len(value) <= MOST_NUMBERS)
    ):
        return value
    operands.append(step_of(value))
    return operands[-1]


def step_of(value: Any) -> Step:
    """Return the step that made a value. Any other value becomes an input with a description."""
    if isinstance(value, Recorded) and value._step:
        return value._step
    what = getattr(value, "__qualname__", type(value).__name__)
    if isinstance(value, np.ndarray):
        what = f"array in memory, {show_shape(value.shape)} {value.dtype}"
    return as_input(f"<{what}>")


def recipe(last: Step) -> dict[str, Any]:
    """Return the inputs and the steps of a config, and the name of its result."""
    names: dict[Step, str] = {}
    inputs: dict[str, Any] = {}
    steps: dict[str, str] = {}
    stack = [last]
    while stack:
        if waiting := [step for step in stack[-1].operands if step not in names]:
            stack += reversed(waiting)
        elif (step := stack.pop()) in names:
            continue
        elif not step.form:
            names[step] = name = f"input{len(inputs) + 1}"
            inputs[name] = step.keywords
        else:
            names[step] = name = f"step{len(steps) + 1}"
            steps[name] = _expression(step, names) if len(steps) < _MOST_STEPS else "<left out>"
    return {"inputs": inputs, "steps": steps, "result": names[last]}


def _expression(step: Step, names: dict[Step, str]) -> str:
    args = [_spell(value, names) for value in step.args]
    named = [f"{name}={_spell(value, names)}" for name, value in step.keywords.items()]
    last = step.args[-1] if step.args and type(step.args[-1]) is tuple else step.args[-1:]
    index = ", ".join(_spell(item, names, True) for item in last if "index" in step.form)
    every, rest = ", ".join(args + named), ", ".join(args[1:] + named)
    return step.form.format(*args, all=every, rest=rest, index=index or "()")


def _spell(value: Any, names: dict[Step, str], is_index: bool = False) -> str:
    match value:
        case Step():
            return names[value]
        case np.ndarray() if value.dtype.kind in "biuf" and value.dtype not in (bool, int):
            return f"astype({_spell(value.tolist(), names)}, '{value.dtype}')"
        case np.ndarray() | np.generic():
            return _spell((value.astype(str) if value.dtype.kind == "M" else value).tolist(), names)
        case list() | range():
            return f"[{', '.join(_spell(item, names) for item in value)}]"
        case tuple():
            return f"({', '.join(_spell(item, names) for item in value)}{',' * (len(value) == 1)})"
        case dict():
            pairs = (": ".join(_spell(x, names) for x in pair) for pair in value.items())
            return f"{{{', '.join(pairs)}}}"
        case slice() if not is_index:
            return f"slice{_spell((value.start, value.stop, value.step), names)}"
        case slice():
            ends = (value.start, value.stop, value.step)
            text = ":".join("" if end is None else _spell(end, names) for end in ends)
            return text.removesuffix(":")
        case np.dtype() | type():
            return repr(np.dtype(value).name)
    return "..." if value is ... else repr(value)
