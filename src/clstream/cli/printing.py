"""These functions print results on standard output, and warnings on standard error."""

import json
import math
from typing import Any

import click
import numpy as np

_MOST_ROWS, _END_ROWS = 100, 5


def echo_json(value: dict[str, Any]) -> None:
    click.echo(json.dumps(_as_json(value), allow_nan=False, default=str))


def echo_warning(text: str) -> None:
    click.echo(f"Warning: {text}", err=True)


def echo_value(name: str, value: Any) -> None:
    """Print a line such as `low = 0.25`. A long array is shortened as NumPy shortens it."""
    if isinstance(value, tuple) and any(isinstance(item, np.ndarray) for item in value):
        for index, item in enumerate(value):
            echo_value(f"{name}[{index}]", item)
    elif isinstance(value, dict):
        _echo_table(name, value)
    elif isinstance(value, np.ndarray) and value.ndim:
        click.echo(f"{name} = {np.array2string(value, 80, separator=', ', prefix=f'{name} = ')}")
    else:
        click.echo(f"{name} = {value!s}")


def _echo_table(name: str, table: dict[str, Any]) -> None:
    """Print the columns side by side. Of a long table, print only the first and last rows."""
    count, columns = len(next(iter(table.values()))), []
    for title, values in table.items():
        is_long = count > _MOST_ROWS
        shown = [*values[:_END_ROWS], "...", *values[-_END_ROWS:]] if is_long else values
        cells = [title, *(f"{x:.8g}" if isinstance(x, float) else str(x) for x in shown)]
        columns.append([cell.rjust(max(map(len, cells))) for cell in cells])
    click.echo(f"{name} = a table of {count:,} row{'s' * (count != 1)}")
    for row in zip(*columns, strict=True):
        click.echo("  " + "  ".join(row))


def _as_json(value: Any) -> Any:
    match value:
        case dict():
            return {key: _as_json(item) for key, item in value.items()}
        case list() | tuple():
            return [_as_json(item) for item in value]
        case np.ndarray() | np.generic():
            return _as_json(value.tolist())
        case complex():
            return _as_json({"real": value.real, "imag": value.imag})
        case float() if not math.isfinite(value):
            # JSON has no such numbers. Python's float and JavaScript's Number read these back.
            return json.dumps(value)
    return value
