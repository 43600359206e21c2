"""These are the errors that clstream raises on purpose.

Each is also the built-in error that NumPy raises for the same mistake.
"""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack
from typing import TypeVar

_Error = TypeVar("_Error", bound="ClstreamError")

RESUMING = "Finished tiles are kept: the same command continues a job that writes files."


class ClstreamError(Exception):
    """Every error that clstream raises on purpose is one of these."""

    # A config uses this key of the faulty node to find the step and its line.
    _culprit: str | None = None


class InputError(ClstreamError, ValueError):
    """A job was refused before any work."""


class UnsupportedError(InputError, TypeError):
    """clstream does not take this type, argument or function."""


class NotOfferedError(UnsupportedError, AttributeError):
    """clstream has no function or method of this name."""


class IndexingError(InputError, IndexError):
    """An index or an axis is out of range."""


class AxisNameError(IndexingError, UnsupportedError):
    """An array has no axis of this name."""


class CoordinateError(IndexingError, KeyError):
    """An axis has no such coordinate."""

    __str__ = Exception.__str__


class ColumnError(InputError, LookupError):
    """A table has no column of this name."""


class WindowError(InputError, RuntimeError):
    """A filter's parameter is invalid. SciPy raises `ValueError` or `RuntimeError` for this."""


class BudgetError(InputError):
    """The job does not fit in the memory allowed."""


class JobError(ClstreamError, RuntimeError):
    """A job failed after it had started."""


class ClstreamWarning(UserWarning):
    """This warning tells the user something about a job's result or set-up."""


def blame(error: _Error, node_key: str) -> _Error:
    """Mark `error` as caused by one node of the graph."""
    error._culprit = node_key
    return error


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that names the nearest known word, or nothing if none is near.

    The sentence starts with a space, so that it can be added to a message.
    """
    nearest = get_close_matches(word, list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def warn(text: str) -> None:
    """Give a `ClstreamWarning` that points at the user's own line."""
    modules = (frame.f_globals.get("__package__") or "" for frame, _ in walk_stack(currentframe()))
    ours = takewhile(lambda name: name.split(".")[0] == __package__, modules)
    warnings.warn(text, ClstreamWarning, stacklevel=len(list(ours)) + 1)
