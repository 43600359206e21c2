"""This module reads a file as YAML nodes, within limits. Every scalar stays as it was typed."""

import re
from dataclasses import dataclass
from pathlib import Path

import yaml

from clstream.config import syntax
from clstream.errors import InputError, suggestion
from clstream.units import MIB

MAX_BYTES = 4 * MIB
MAX_NODES = 1_000_000
MAX_DEPTH = 100
MAX_STEPS = 10_000
TOO_MANY_STEPS = f"A config has at most {MAX_STEPS:,} steps."

# A level is the count of open collections, including the file itself.
_SECTION_LEVEL, _ENTRY_LEVEL = 2, 3
# Outside comments and quotes, this looks like a space but is not one to YAML or Python.
_NO_BREAK_SPACE = re.compile(rb"^[^#'\"\n]*\xc2\xa0", re.MULTILINE)
_TOO_DEEP = f"A config has at most {MAX_DEPTH} nested brackets."
_QUOTE_IT = "If the line holds an expression or a path, quote it: name: '...'."


@dataclass(slots=True)
class _Extent:
    """This is the size of a node once its aliases are expanded."""

    nodes: int
    characters: int
    depth: int = 0


def compose(path: Path) -> yaml.Node | None:
    """Return the file's one document, or None if the file is empty."""
    content = _read(path)
    if pasted := _NO_BREAK_SPACE.search(content):
        line = content.count(b"\n", 0, pasted.start()) + 1
        raise InputError(
            f"{path}:{line}: This line holds a no-break space, as text from a web page often does. "
            "Type its spaces again, or quote a path that really has one."
        )
    try:
        _check_limits(content, path)
        node: yaml.Node | None = yaml.compose(content, yaml.CBaseLoader)
    except yaml.MarkedYAMLError as error:
        raise InputError(_explain(error, content, path)) from None
    except yaml.reader.ReaderError as error:
        line = content.count(b"\n", 0, error.position) + 1
        raise InputError(
            f"{path}:{line}: This is not plain UTF-8 text ({error.reason}). "
            "A config is a YAML file saved as UTF-8."
        ) from None
    return node


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        hint = suggestion(str(path), map(str, path.parent.glob("*.y*ml")))
        raise InputError(f"{path}: Cannot read this config: {error.strerror}.{hint}") from None
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{path}: A config is a YAML file of at most 4 MiB, and this is larger. "
            "Keep data in files of its own, named under inputs."
        )
    return content


def _check_limits(content: bytes, path: Path) -> None:
    """Measure the document as a stream of events, so that a huge one is never built."""
    nodes = characters = in_steps = 0
    section = too_long = None
    anchors: dict[str | None, _Extent] = {}
    unclosed: list[tuple[str | None, _Extent]] = [(None, _Extent(0, 0))]

    for event in yaml.parse(content, yaml.CBaseLoader):
        kind, depth, problem = type(event), 0, None
        if len(unclosed) == _SECTION_LEVEL:
            section = event.value if kind is yaml.ScalarEvent else section
        elif len(unclosed) == _ENTRY_LEVEL and section == "steps":
            in_steps += 1  # a name, its step, or the end of them all

        if kind is yaml.ScalarEvent:
            nodes += 1
            characters += len(event.value)
            if event.anchor:
                anchors[event.anchor] = _Extent(1, len(event.value))
        elif kind is yaml.SequenceStartEvent or kind is yaml.MappingStartEvent:
            unclosed.append((event.anchor, _Extent(nodes, characters)))
            nodes += 1
        elif kind is yaml.SequenceEndEvent or kind is yaml.MappingEndEvent:
            anchor, start = unclosed.pop()
            depth = start.depth + 1
            anchors[anchor] = _Extent(nodes - start.nodes, characters - start.characters, depth)
            if (
                section == "steps"
                and len(unclosed) == _ENTRY_LEVEL
                and anchors[anchor].nodes > syntax.MAX_BYTES
            ):
                too_long = too_long or event.start_mark.line + 1
        elif kind is yaml.AliasEvent and event.anchor in anchors:
            extent = anchors[event.anchor]
            nodes += extent.nodes
            characters += extent.characters
            depth = extent.depth
        elif kind is yaml.AliasEvent:
            problem = f"The alias *{event.anchor} has no finished anchor above it. {_QUOTE_IT}"

        if depth:
            unclosed[-1][1].depth = max(unclosed[-1][1].depth, depth)
        if getattr(event, "tag", None):
            problem = "A config takes no YAML tags ('!...'). To negate a mask, write ~mask."
        elif nodes > MAX_NODES:
            problem = "A config has at most a million nodes once its aliases are expanded."
        elif characters > MAX_BYTES:
            problem = "A config has at most 4 MiB of text once its aliases are expanded."
        elif in_steps > 2 * MAX_STEPS + 1:
            problem = TOO_MANY_STEPS
        elif len(unclosed) + depth > MAX_DEPTH + _ENTRY_LEVEL:
            problem = _TOO_DEEP
        if problem:
            raise InputError(f"{path}:{event.start_mark.line + 1}: {problem}")
    if too_long:
        raise InputError(f"{path}:{too_long}: {syntax.TOO_LONG}")


def _explain(error: yaml.MarkedYAMLError, content: bytes, path: Path) -> str:
    # An unclosed bracket or quote, or a missing colon, is noticed lines after it was typed.
    context = error.context or ""
    began_earlier = any(word in context for word in ("flow", "quoted", "simple key"))
    mark = (error.context_mark if began_earlier else None) or error.problem_mark
    number = mark.line if mark else 0
    line = b"".join(content.splitlines()[number : number + 1])
    if "single document" in context:
        advice = "A config is one document: remove this '---'."
    elif "nesting depth" in (error.problem or ""):
        advice = _TOO_DEEP
    elif "anchor" in context and "duplicate" in context:
        advice = "Give each anchor a name of its own."
    elif line.startswith(b"```"):
        advice = "Remove the lines of backticks that were copied with the config."
    elif b"\t" in line[: len(line) - len(line.lstrip())]:
        advice = "Indent with spaces, not tabs."
    elif "escape" in (error.problem or "") or "hexdecimal" in (error.problem or ""):
        advice = "Put text with backslashes in single quotes."
    else:
        advice = f"Check the indentation and the space after each key's colon. {_QUOTE_IT}"
    problem = ", ".join(filter(None, (context, error.problem)))
    return f"{path}:{number + 1}: YAML cannot read this line ({problem}). {advice}"
