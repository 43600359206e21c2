"""This module copies the headers that a kernel includes into its text.

In this way the headers are part of the job's fingerprint, and workers do not need the files.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from clstream import system
from clstream.errors import InputError
from clstream.graph.kinds.custom import Line
from clstream.ops.declarations import without_comments

_DIRECTIVE = re.compile(r"\s*#\s*(include|pragma\s+once)\b")
_HEADER = re.compile(r'\s*["<]([^">]+)[">]')


def kernel_lines(source: str | os.PathLike[str]) -> list[Line]:
    if isinstance(source, str) and ("{" in source or "\n" in source):
        return list(_expand_lines(source, Path("<kernel>"), set()))
    path = Path(system.expand_home(source))
    return list(_expand_lines(_read(path), path, set()))


def _expand_lines(text: str, file: Path, closed: set[Path]) -> Iterator[Line]:
    """Yield each line, with the headers in place. `closed` holds the files that are being included
    now, and those with `#pragma once`."""
    is_once = False
    closed.add(file.resolve())
    pairs = zip(text.split("\n"), without_comments(text).split("\n"), strict=True)
    for number, (line, code) in enumerate(pairs, 1):
        place = f"{file}:{number}"
        if not (directive := _DIRECTIVE.match(code)):
            yield Line(place, line)
            continue
        rest = directive.end()
        # What stands around the directive may end or begin a comment.
        yield Line(place, line[: code.index("#")])
        if directive[1] != "include":
            is_once = True
        elif named := _HEADER.match(line, rest):
            rest = named.end()
            yield from _include_header(named[1], file.parent, place, closed)
        else:
            raise InputError(f'{place}: spell out the header\'s name, as in #include "gain.h".')
        yield Line(place, line[rest:])
    if not is_once:
        closed.remove(file.resolve())


def _include_header(name: str, folder: Path, place: str, closed: set[Path]) -> Iterator[Line]:
    path = folder / name
    if not path.is_file():
        # It may stand in an #if that is false.
        yield Line(place, f'#error "the header {name} does not exist"')
    elif path.resolve() not in closed:
        yield from _expand_lines(_read(path), path, closed)


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot read the kernel file {path}: {error.strerror}.") from None
