"""This module chooses the array that a location means, among the arrays of its file."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from clstream.errors import InputError, suggestion
from clstream.graph.regions import Shape

_MOST_LISTED = 12


class Entry(NamedTuple):
    """An Entry describes an array in a file, whether or not clstream can read it."""

    inner: str | None
    shape: Shape | None = None
    dtype: np.dtype[Any] | None = None
    chunks: Shape | None = None
    compression: str = ""
    is_coordinate: bool = False
    """It is true if the array only describes other arrays."""
    problem: str = ""
    """It says why the array cannot be described, and is otherwise empty."""


def choose_entry(path: object, inner: str | None, entries: Collection[Entry]) -> str:
    """Return the full name of the entry that `inner` names. Without it, there must be only one."""
    name = f"/{(inner or only_array(str(path), entries)).strip('/')}"
    if name not in [entry.inner for entry in entries]:
        raise no_such_array(path, name, entries)
    return name


def only_array(where: str, entries: Collection[Entry]) -> str:
    """Return the name of the one array that a location without a name can mean."""
    names = candidates(entries)
    if len(names) == 1:
        return names[0]
    if not names:
        raise InputError(f"{where} holds no array.")
    raise InputError(f"{where} holds {len(names)} arrays; name one after '::'.{_listing(names)}")


def no_such_array(path: object, inner: str, entries: Collection[Entry]) -> InputError:
    names = [str(entry.inner) for entry in entries]
    # A name that is right but in the wrong group is nearer than any other spelling.
    moved = [name for name in names if name.endswith(f"/{inner.rpartition('/')[2]}")]
    hint = suggestion(inner, names) if len(moved) != 1 else f" Did you mean '{moved[0]}'?"
    return InputError(f"{path} has no array '{inner}'.{hint}{_listing(candidates(entries))}")


def candidates(entries: Iterable[Entry]) -> list[str]:
    """List the arrays that a user might mean. Coordinates, text and single numbers come last."""
    ranks: dict[str, tuple[bool, ...]] = {}
    for entry in entries:
        numeric = entry.dtype is None or entry.dtype.kind in "biufc"
        ranks[str(entry.inner)] = (numeric, not entry.is_coordinate, entry.shape != ())
    best = max(ranks.values(), default=())
    return [name for name, rank in ranks.items() if rank == best]


def _listing(names: list[str]) -> str:
    more = len(names) - _MOST_LISTED
    rest = f" and {more} more, which `clstream inspect` lists" if more > 0 else ""
    return f" It holds {', '.join(names[:_MOST_LISTED])}{rest}." if names else ""
