"""This module parses a step's text. Any syntax that it does not list is refused."""

import ast
import re
from itertools import accumulate

from clstream.errors import InputError
from clstream.units import KIB

MAX_BYTES = 64 * KIB
MAX_BRACKETS = 100
TOO_LONG = "An expression has at most 64 KiB. Split it into several steps."
CONSTANT_TOO_LARGE = "A constant has at most 1,024 bits. Use a smaller number."

_ONLY_EXPRESSIONS = (
    "A step holds only names, real numbers, text, tuples, lists, operators, slices and calls of "
    "named functions. A config cannot run Python."
)
_BRACKET_EACH = "with brackets round each comparison: (x > 1) & (x < 5)."
_NOT_OFFERED: dict[type, str] = {
    ast.And: f"'and' does not work on arrays. Write &, {_BRACKET_EACH}",
    ast.Or: "'or' does not work on arrays. Write |, with brackets round each comparison: "
    "(x < 1) | (x > 5).",
    ast.Not: "'not' does not work on arrays. Write ~, as in ~mask or ~(x > 1).",
    ast.IfExp: "'if' does not work on arrays. Write where(condition, a, b).",
    ast.MatMult: "There is no matrix product (@). Multiply with *, and then use sum().",
    **dict.fromkeys((ast.Is, ast.IsNot), "'is' does not work on arrays. Write == or isnan(x)."),
    **dict.fromkeys(
        (ast.In, ast.NotIn), "'in' does not work on arrays. Write (x == 1) | (x == 2)."
    ),
}


def parse(text: str) -> list[ast.expr]:
    """List an expression's nodes, each after its operands. It uses no recursion, for deep trees."""
    nodes, pending = [], [_parse_tree(text)]
    while pending:
        nodes.append(pending.pop())
        pending += operands(nodes[-1])
    # Only a parameter can use a mapping, so no step or list holds one.
    named = {k.value for node in nodes if isinstance(node, ast.Call) for k in node.keywords}
    if any(isinstance(node, ast.Dict) and node not in named for node in nodes):
        raise InputError(_ONLY_EXPRESSIONS)
    return nodes[::-1]


def operands(node: ast.expr) -> list[ast.expr]:
    """List the nodes whose values this one needs, from left to right."""
    for part in (node, getattr(node, "op", None), *getattr(node, "ops", ())):
        if type(part) in _NOT_OFFERED:
            raise InputError(_NOT_OFFERED[type(part)])
    match node:
        case ast.Name() | ast.Constant(value=None | int() | float() | complex() | str()):
            return []
        case ast.Constant() if node.value is ...:
            return []
        case ast.Tuple() | ast.List():
            return node.elts
        case ast.Dict() if all(node.keys):
            return [*filter(None, node.keys), *node.values]
        case ast.UnaryOp():
            return [node.operand]
        case ast.BinOp():
            return [node.left, node.right]
        case ast.Compare(comparators=[right]):
            return [node.left, right]
        case ast.Compare():
            raise InputError(f"Comparisons of arrays cannot be chained. Write &, {_BRACKET_EACH}")
        case ast.Subscript():
            return [node.value, node.slice]
        case ast.Slice():
            return [part for part in (node.lower, node.upper, node.step) if part]
        case ast.Attribute():
            return [node.value]
        case ast.Call(func=ast.Name() | ast.Attribute()) if all(k.arg for k in node.keywords):
            owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
            return [*owner, *node.args, *(keyword.value for keyword in node.keywords)]
    raise InputError(_ONLY_EXPRESSIONS)


def _parse_tree(text: str) -> ast.expr:
    text = text.strip()
    if not text:
        raise InputError("The expression is missing. Write one after the step's name.")
    if len(text.encode(errors="replace")) > MAX_BYTES:
        raise InputError(TOO_LONG)
    depths = [0, *accumulate(1 if mark in "([{" else -1 for mark in re.findall(r"[][(){}]", text))]
    if max(depths) > MAX_BRACKETS:
        raise InputError(
            f"An expression has at most {MAX_BRACKETS} nested brackets. Split it into steps."
        )
    # Brackets let an expression run over several lines.
    source = f"({text}\n)" if "\n" in text and min(depths) == 0 else text
    try:
        return ast.parse(source, mode="eval").body
    except SyntaxError as error:
        raise InputError(_explain(error, text)) from None
    except ValueError:
        raise InputError("The expression holds a character that is not text.") from None
    except (RecursionError, MemoryError):
        raise InputError(
            "The expression chains too many operators. Split it into several steps."
        ) from None


def _explain(error: SyntaxError, text: str) -> str:
    if "integer string conversion" in error.msg:
        return CONSTANT_TOO_LARGE
    shown = " ".join(text.split())
    shown = shown if len(shown) <= 60 else shown[:57] + "..."
    return f"Cannot read {shown!r}: {error.msg.rstrip('.?')}. Write it as you would in Python."
