"""Many functions share a parameter, so `parameters.txt` describes each once.

This module adds those descriptions to the docstrings. It runs on import, so it avoids the slow
parts of `inspect` and `textwrap`.
"""

from collections.abc import Callable, Mapping
from inspect import CO_VARARGS, CO_VARKEYWORDS, cleandoc, isfunction, unwrap
from pathlib import Path
from typing import Any, NamedTuple

HEADING = "Parameters:"


class Description(NamedTuple):
    type: str
    meaning: str


def _read_table() -> dict[tuple[str, str], Description]:
    """Return the descriptions by a word of their heading and by the name of their parameter."""
    table, scopes = {}, []
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines():
        if line.startswith("["):
            scopes = line[1:-1].split()
        elif line and not line.startswith("#"):
            name, _, rest = line.partition(" (")
            description = Description(*rest.split("): ", 1))
            for scope in scopes:
                table[scope, name] = description
    return table


TABLE = _read_table()


def public_functions(package: Any) -> dict[str, Callable[..., Any]]:
    """Return every public function, by names such as "open", "fft.rfft" and "Array.sum"."""
    names = [name for name in package.__all__ if isfunction(getattr(package, name))]
    found = {name: getattr(package, name) for name in ("Output", *names)}
    for owner in ("fft", "ndimage", "Array", "Table", "Plan"):
        for name in dir(getattr(package, owner)):
            member = getattr(getattr(package, owner), name) if name[0] != "_" else None
            if isfunction(member) and member is not found.get(name):
                found[f"{owner}.{name}"] = member
    return found


def descriptions(name: str, function: Any) -> dict[str, Description]:
    """Return what the table says of a function's parameters, in the order of its signature."""
    plain = unwrap(vars(function)["__init__"] if isinstance(function, type) else function)
    scopes = (name, name.rpartition(".")[2], plain.__module__.rpartition(".")[2] + ".py", "*")
    # The widest scope comes first, so that a narrower one replaces it.
    return {
        parameter: TABLE[scope, parameter]
        for parameter in _parameter_names(plain.__code__)
        for scope in reversed(scopes)
        if (scope, parameter) in TABLE
    }


def add_to_docstrings(functions: Mapping[str, Any]) -> None:
    """List each function's parameters in its docstring, before the example."""
    for name, function in functions.items():
        lines = [
            f"    {parameter} ({kind}): " + meaning.replace(". ", ".\n        ")
            for parameter, (kind, meaning) in descriptions(name, function).items()
        ]
        if lines and function.__doc__:
            prose, prompt, example = cleandoc(function.__doc__).partition("\n\n>>>")
            function.__doc__ = "\n".join([prose, "", HEADING, *lines]) + prompt + example


def _parameter_names(code: Any) -> list[str]:
    count = code.co_argcount + code.co_kwonlyargcount
    names, rest = list(code.co_varnames[:count]), iter(code.co_varnames[count:])
    if code.co_flags & CO_VARARGS:
        names.insert(code.co_argcount, f"*{next(rest)}")
    if code.co_flags & CO_VARKEYWORDS:
        names.append(f"**{next(rest)}")
    return names
