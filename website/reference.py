"""This module writes the reference from the signatures and the docstrings."""

import inspect
import re
import textwrap

import clstream as cs
from clstream.ops.registry import GROUPS
from clstream.parameters import HEADING, descriptions, public_functions

FUNCTIONS = public_functions(cs)
OPTIONS = "[options of the job](../configs.md#options)"


def _members(owner):
    return [name for name in FUNCTIONS if name.startswith(f"{owner}.")]


def _properties(owner):
    found = inspect.getmembers(getattr(cs, owner), lambda member: isinstance(member, property))
    return [f"{owner}.{name}" for name, _ in found if not name.startswith("_")]


def _chapters():
    """Return the names on each page. The first page takes every name that no other has."""
    pages = {
        f"The {owner} class": [owner, *_properties(owner), *_members(owner)]
        for owner in ("Array", "Table", "Plan")
    }
    pages |= {group.capitalize(): sorted(names) for group, names in GROUPS.items()}
    pages |= {"Fourier transforms": _members("fft"), "Statistics by label": _members("ndimage")}
    placed = {"fft", "ndimage"}.union(*pages.values())
    return {"Files, jobs and your own code": sorted({*cs.__all__} - placed, key=str.lower)} | pages


CHAPTERS = _chapters()


def pages():
    return {
        _path(title): "\n\n".join([_top(title), *map(_entry, names)])
        for title, names in CHAPTERS.items()
    }


def index():
    return "\n\n".join(
        f"## {title}\n\n{' · '.join(map(link, names))}" for title, names in CHAPTERS.items()
    )


def link(name):
    [title] = (title for title, names in CHAPTERS.items() if name in names)
    return f"[`{name}`]({_path(title)}#{name})"


def paragraphs(name):
    """Return the paragraphs of a docstring, without its parameters and its example."""
    prose = inspect.getdoc(_named(name)).partition("\n\n>>>")[0].partition(HEADING)[0]
    return [_escaped(" ".join(text.split())) for text in prose.strip().split("\n\n")]


def _named(name):
    found = cs
    for part in name.split("."):
        found = getattr(found, part)
    return found


def _path(title):
    return f"reference/{'-'.join(re.findall(r'[a-z]+', title.lower()))}.md"


def _top(title):
    return f"# {title}\n\nThe [reference](../reference.md) explains the types, and lists all names."


def _entry(name):
    # The anchor keeps its case, because `plan` and `Plan` are different names.
    parts = [f"## `{name}` {{#{name}}}"]
    if name in FUNCTIONS:
        parts += [f"```python\n{_call(name)}\n```", *paragraphs(name), _table(name)]
    else:
        parts += paragraphs(name)
    _, prompt, example = inspect.getdoc(_named(name)).partition("\n\n>>>")
    return "\n\n".join([*parts, f"```pycon\n>>>{example}\n```" if prompt else ""])


def _parameters(name):
    found = inspect.signature(FUNCTIONS[name]).parameters.values()
    return {p.name: p.replace(annotation=p.empty) for p in found if p.name != "self"}


def _call(name):
    start = name if name.startswith(("Array.", "Table.", "Plan.")) else f"cs.{name}"
    call = f"{start}{inspect.Signature(_parameters(name).values())}"
    return textwrap.fill(call, 80, subsequent_indent=" " * 4, break_on_hyphens=False)


def _table(name):
    rows = []
    for parameter, (kind, meaning) in descriptions(name, FUNCTIONS[name]).items():
        default = _parameters(name)[parameter.lstrip("*")].default
        shown = "" if default is inspect.Parameter.empty else f"`{default!r}`"
        meaning = _escaped(meaning).replace("options of the job", OPTIONS)
        rows.append(f"| `{parameter}` | {kind} | {shown} | {meaning} |")
    head = ["| parameter | type | default | meaning |", "|---|---|---|---|"]
    return "\n".join([*head, *rows]) if rows else ""


def _escaped(text):
    """Keep Markdown from reading a star or a bracket outside code as its own."""
    return re.sub(r"(`[^`]*`)|[*\[]", lambda found: found[1] or f"\\{found[0]}", text)
