"""The table of a batch is a CSV file with the printed numbers, in one row for each file."""

import csv
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import clstream as cs
from clstream import system
from clstream.cli.batch import Outcome
from clstream.config.operators import describe
from clstream.errors import InputError
from clstream.storage.output.disk import nearest_existing, with_ending, writing

_STATUS = "status"
_MOST_NUMBERS = 1024
# A spreadsheet takes such a name for a formula, a number, a date or a missing value.
_MISREAD = re.compile(r"""(?s)[-=+@'"\s].*|[^./\\]*|[\d\WeE]*""")


def check_path(path: Path, variable: str, overwrite: bool) -> None:
    """Refuse a path that is not writable, or that holds a file which is not a batch's table."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"--table {path}: A table's name ends in .csv.")
    folder = nearest_existing(path.absolute().parent)
    if not folder.is_dir() or not os.access(path if path.exists() else folder, os.W_OK):
        raise InputError(f"--table {path}: This place is not writable. Choose another.")
    if path.exists() and not overwrite:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            header = file.readline().strip().split(",")
        if header != [""] and (header[0], header[-1]) != (variable, _STATUS):
            raise InputError(
                f"--table {path}: This file is not the table of an earlier batch. Choose another "
                "name, or remove it."
            )


def check_columns(printed: Mapping[str, Any], variable: str) -> None:
    """Refuse printed outputs that do not fit in one row. They may still be lazy."""
    if _STATUS in (variable, *printed) or variable in printed:
        raise InputError(
            f"--table: The first column is '{variable}' and the last is '{_STATUS}', and no other "
            "may have these names. Rename the variable or the printed step."
        )
    for name, whole in printed.items():
        for title, value in _parts(name, whole):
            if not isinstance(value, cs.Array | np.ndarray | np.number | int | float | complex):
                problem = f"is {describe(value)}"
            elif isinstance(value, cs.Array) and value._node.has_unknown_length:
                problem = "has a length that depends on the data"
            elif (size := getattr(value, "size", 1)) > _MOST_NUMBERS:
                problem = f"has {size:,} numbers"
            else:
                continue
            raise InputError(
                f"--table: The printed output '{title}' {problem}, and a row takes a number or an "
                f"array of up to {_MOST_NUMBERS:,}. Give this output a location instead."
            )


def write(path: Path, variable: str, outcomes: Sequence[Outcome]) -> None:
    """Write the whole table, and then rename it into place."""
    rows = [dict(_cells(outcome.values)) for outcome in outcomes]
    titles = dict.fromkeys(title for row in rows for title in row)
    text = io.StringIO()
    writer = csv.DictWriter(text, [variable, *titles, _STATUS])
    writer.writeheader()
    for outcome, row in zip(outcomes, rows, strict=True):
        status = f"failed: {' '.join(outcome.error.split())}" if outcome.error else "done"
        writer.writerow({variable: _as_text(outcome.file), **row, _STATUS: status})
    # Excel needs the byte-order mark to read accents. Some other programs misread the mark.
    encoding = "ascii" if text.getvalue().isascii() else "utf-8-sig"
    path = path.resolve()
    draft = with_ending(path, ".partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(text.getvalue().encode(encoding, "backslashreplace"))
        system.sync_path(draft)
        draft.replace(path)


def _as_text(file: str) -> str:
    """Return a path to the same file that every spreadsheet keeps as text."""
    return f"./{file}" if _MISREAD.fullmatch(file) and not Path(file).is_absolute() else file


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _parts(f"{name}[{index}]", item)
    else:
        yield name, value


def _cells(values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield a title and a text for each number. The text reads back as the same number."""
    for name, whole in values.items():
        for title, value in _parts(name, whole):
            for index, number in np.ndenumerate(value):
                text = str(int(number) if isinstance(number, np.bool) else number)
                yield title + "".join(f"[{position}]" for position in index), text
