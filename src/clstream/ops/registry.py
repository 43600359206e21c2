"""The table of functions that serves configs, `clstream ops` and NumPy's function protocol."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from clstream.array import Array, not_offered

_Function = TypeVar("_Function", bound=Callable[..., Any])

VOCABULARY: dict[str, Callable[..., Any]] = {}
GROUPS: dict[str, list[str]] = {
    group: []
    for group in ("per element", "filters", "morphology", "reductions", "imaging", "views")
}

# NumPy has a `convolve` and a `correlate` too, with other meanings.
_FROM_NUMPY = ("per element", "reductions", "views")
_WITH_WINDOWS = ("filters", "morphology")
_ALIASES: dict[Any, str] = {np.amin: "min", np.amax: "max"}
_ATTRIBUTES = (np.shape, np.ndim, np.size)


def operation(group: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        if group in _WITH_WINDOWS:
            function = _with_known_numbers(function)
        VOCABULARY[function.__name__] = function
        GROUPS[group].append(function.__name__)
        return function

    return register


def _with_known_numbers(function: _Function) -> _Function:
    """A window's parameters decide its halo and its kernel, so a lazy number is computed first."""

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        return function(*map(_known, args), **{k: _known(v) for k, v in keywords.items()})

    return cast(_Function, call)


def _known(value: Any) -> Any:
    if isinstance(value, list | tuple) and any(isinstance(item, Array) for item in value):
        return list(map(_known, value))
    return np.asarray(value).item() if isinstance(value, Array) and not value.ndim else value


def call_for_numpy(function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    name = _ALIASES.get(function, function.__name__)
    if function in _ATTRIBUTES:
        return inspect.unwrap(function)(*args, **keywords)
    is_offered = any(name in GROUPS[group] for group in _FROM_NUMPY)
    if not is_offered or function is not getattr(np, function.__name__, None):
        raise not_offered(name)
    given = {k: v for k, v in keywords.items() if v is not None or k not in ("out", "dtype")}
    try:
        inspect.signature(VOCABULARY[name]).bind(*args, **given)
    except TypeError as error:
        raise not_offered(f"{name} with these arguments ({error})") from None
    return VOCABULARY[name](*args, **given)
