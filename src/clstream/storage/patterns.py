"""This module finds the files that a pattern such as `*.tif` matches, or nearly matches."""

import glob
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from clstream.errors import InputError
from clstream.storage.numbering import natural_order, some_of


class Matches(NamedTuple):
    """These are the files that a pattern matches, with `t2` before `t10`."""

    folder: Path
    names: list[str]
    """They are relative to the folder."""
    doubts: list[str]
    """Each is a warning about files that the pattern nearly matches."""

    @property
    def paths(self) -> list[Path]:
        return [self.folder / name for name in self.names]


def is_pattern(path: Path) -> bool:
    return not path.exists() and bool(re.search(r"[*?[]", _split(path)[1]))


def matching(pattern: Path, suffixes: Sequence[str]) -> Matches:
    """Find the files of a pattern. `suffixes` are the spellings of their format's suffix."""
    folder, rest = _split(pattern)
    names, doubts = _glob(folder, rest), []
    # Brackets are a set of characters if that matches something. Otherwise they are themselves.
    literal = rest.replace("[", "[[]")
    bracketed = _glob(folder, literal) if literal != rest else []
    if not names and bracketed:
        names, rest = bracketed, literal
    elif left_out := sorted(set(bracketed) - set(names)):
        doubts.append(
            f"brackets match one of the characters inside them, which leaves out "
            f"{some_of(left_out)}. To read those, write '{_shown(pattern, literal)}'."
        )
    doubts += _other_suffixes(pattern, folder, rest, names, suffixes)
    if not names:
        raise InputError(": ".join([f"No file matches {pattern}", *doubts]).rstrip(".") + ".")
    return Matches(folder, names, doubts)


def _other_suffixes(
    pattern: Path, folder: Path, rest: str, names: list[str], suffixes: Sequence[str]
) -> list[str]:
    """Return a warning if files are left out only because their suffix is spelled differently."""
    stem, dot, suffix = rest.rpartition(".")
    if f"{dot}{suffix}".lower() not in suffixes:
        return []
    letters = min(suffixes, key=len)[1:]
    wider = f"{stem}.{''.join(f'[{letter}{letter.upper()}]' for letter in letters)}*"
    found = _glob(folder, wider)
    wanted = [name for name in found if Path(name).suffix.lower() in suffixes]
    if not (left_out := sorted(set(wanted) - set(names), key=natural_order)):
        return []
    if len(spellings := {Path(name).suffix for name in wanted}) == 1:
        remedy = f"write '{_shown(pattern, stem + spellings.pop())}'"
    elif wanted == found:
        remedy = f"write '{_shown(pattern, wider)}'"
    else:
        remedy = "give every file the same suffix"
    return [f"its suffix leaves out {some_of(left_out)}. To read them all, {remedy}."]


def _split(pattern: Path) -> tuple[Path, str]:
    """Split off the folder that exists. Its name is never a pattern, even if it has brackets."""
    folder = next(parent for parent in pattern.absolute().parents if parent.is_dir())
    return folder, str(pattern.absolute().relative_to(folder))


def _shown(pattern: Path, rest: str) -> Path:
    """Return the pattern as the user wrote it, with another part after its folder."""
    return pattern.parents[len(Path(rest).parts) - 1] / rest


def _glob(folder: Path, pattern: str) -> list[str]:
    names = glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
    return sorted(names, key=natural_order)
