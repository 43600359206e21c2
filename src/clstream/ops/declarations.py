"""This module reads a kernel's name and parameters from its OpenCL text."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from clstream.errors import InputError, UnsupportedError, suggestion
from clstream.graph.kinds.custom import Line, Parameter, Signature

_COMMENT_OR_TEXT = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_ATTRIBUTE = re.compile(r"__attribute__\s*\(\((?:[^()]|\([^()]*\))*\)\)")
_KERNEL = re.compile(r"\b(?:__)?kernel\s+void\s+(\w+)\s*\(([^()]*)\)\s*\{")
_CONSTANT = re.compile(
    r"\b(?:__)?constant\b(?=(?P<pointer>[\w \t]*\*)|(?P<table>[\w \t]*(?:\[[^]]*\]\s*)*=)|)"
)
_QUALIFIERS = {"global", "constant", "private", "const", "restrict", "volatile", "signed"}
_TYPES = {
    **{"char": "i1", "short": "i2", "int": "i4", "long": "i8", "float": "f4", "double": "f8"},
    **{"uchar": "u1", "ushort": "u2", "uint": "u4", "ulong": "u8"},
}


def parse_signature(
    lines: Sequence[Line], name: str | None, length: str | None, whole: Collection[str]
) -> Signature:
    text, places = "\n".join(line.text for line in lines), tuple(line.place for line in lines)
    file = places[0].rpartition(":")[0]
    code = without_comments(text)
    kernels = {found[1]: found for found in _KERNEL.finditer(code)}
    chosen = kernels[_choose_kernel(kernels, name, file)]
    where = f"{places[text.count(chr(10), 0, chosen.start())]}: kernel '{chosen[1]}'"
    # Another kernel may use macros that this one is not given.
    for other, found in kernels.items():
        if found is not chosen and len(re.findall(rf"\b{other}\s*\(", code)) == 1:
            text = _without_kernel(text, code, found)
    compiled = _with_global_pointers(text, range(*chosen.span(2)))
    declared = [part for part in chosen[2].split(",") if part.strip() not in ("", "void")]
    parameters = tuple(_parse_parameter(part, where, length, whole) for part in declared)
    if compiled != text:
        parameters = tuple(replace(p, is_constant=False) for p in parameters)
    _check_roles(parameters, where, length, whole)
    return Signature(text, places, chosen[1], parameters, chosen.end(2), compiled)


def _with_global_pointers(text: str, parameters: range) -> str:
    """Make `__constant` pointers global, because a device may have only 64 KiB of such memory.

    The text stays as it is if a pointer may point to a constant table that the text defines.
    """
    uses = list(_CONSTANT.finditer(without_comments(text)))
    others = {use.lastgroup for use in uses if use.start() not in parameters}
    if others not in (set(), {"pointer"}, {"table"}):
        return text
    for use in uses:
        if use.lastgroup == "pointer":
            text = text[: use.start()] + "CLS_READ".ljust(len(use[0])) + text[use.end() :]
    return text


def without_comments(text: str) -> str:
    """Replace comments, strings and attributes by spaces, so that positions do not change."""
    code = _COMMENT_OR_TEXT.sub(lambda found: _blank(found[0]), text)
    return _ATTRIBUTE.sub(lambda found: _blank(found[0]), code)


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _without_kernel(text: str, code: str, found: re.Match[str]) -> str:
    start, depth = len(code[: found.start()].rstrip()), 0
    for brace in re.finditer(r"[{}]|#", code[found.end() - 1 :]):
        if brace[0] == "#" and not code.startswith("pragma", found.end() - 1 + brace.end()):
            break  # What it defines may be needed below.
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            stop = found.end() - 1 + brace.end()
            return text[:start] + _blank(text[start:stop]) + text[stop:]
    return text


def _choose_kernel(names: Collection[str], name: str | None, file: str) -> str:
    if not names:
        raise InputError(f"{file} defines no kernel. One begins `__kernel void name(...) {{`.")
    if name is None and len(names) == 1:
        return next(iter(names))
    if name is None:
        raise InputError(f"{file} has several kernels: {', '.join(names)}. Pick one with `name`.")
    if name not in names:
        hint = suggestion(str(name), names) or f" It has {', '.join(names)}."
        raise InputError(f"{file} has no kernel '{name}'.{hint}")
    return name


def _parse_parameter(
    declared: str, where: str, length: str | None, whole: Collection[str]
) -> Parameter:
    name = ["", *re.findall(r"\w+", declared)][-1]
    pointee, star, _ = declared[: declared.rfind(name)].partition("*")
    words = [word.strip("_") for word in pointee.split()]
    kind = [word for word in words if word not in (*_QUALIFIERS, "unsigned")] or ["int"]
    spelled = "u" * ("unsigned" in words) + " ".join(kind).removesuffix(" int")
    is_global = "global" in words or "constant" in words
    if spelled not in _TYPES or declared.count("*") != is_global or "[" in declared:
        raise UnsupportedError(
            f"{where} cannot take `{' '.join(declared.split())}`. A parameter is a number or a "
            f"__global pointer to numbers, of one of these types: {', '.join(_TYPES)}."
        )
    dtype = np.dtype(_TYPES[spelled])
    if not star:
        return Parameter(name, dtype, "length" if name == length else "scalar")
    if "const" in words or "constant" in words:
        return Parameter(name, dtype, "table" if name in whole else "array", "constant" in words)
    return Parameter(name, dtype, "result")


def _check_roles(
    parameters: Collection[Parameter], where: str, length: str | None, whole: Collection[str]
) -> None:
    def named(*roles: str) -> list[str]:
        return [p.name for p in parameters if p.role in roles]

    if len(results := named("result")) != 1:
        raise InputError(
            f"{where} needs exactly one pointer that is not const, for its result; it has "
            f"{', '.join(results) or 'none'}. Declare each input `__global const`."
        )
    if length is not None and not any(
        p.role == "length" and p.dtype.kind != "f" for p in parameters
    ):
        hint = suggestion(str(length), named("scalar"))
        raise InputError(f"{where} has no integer parameter '{length}' for `length`.{hint}")
    for table in (table for table in whole if table not in named("table")):
        hint = suggestion(str(table), named("array"))
        raise InputError(f"{where} has no const pointer '{table}' for `whole`.{hint}")
    if not named("array"):
        raise InputError(f"{where} needs a const pointer, whose array gives the result its shape.")
