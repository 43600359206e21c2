"""This module writes rows as text. It uses NumPy, as Python takes a microsecond for each float.

Each column becomes several arrays, whose items are the same few characters of every number. Zero
bytes fill the places that a number does not use, and are taken out at the end.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.pairs import Pair

_Characters = list[NDArray[Any]]

_FEWEST_ROWS, _MOST_ROWS = 1 << 8, 1 << 15
# More threads would only wait for the interpreter's lock.
_THREADS = 4
_GROUP = 10_000
_DIGITS = 17
_POWERS = np.array([float(10**n) for n in range(23)])
_WHOLE_POWERS = 10 ** np.arange(_DIGITS + 1, dtype=np.int64)
# In this range, an exact power of ten brings a float's 17 digits in front of the point.
_DECADES = np.array([float(f"1e{n}") for n in range(-6, 15)])


def _groups(texts: list[str]) -> NDArray[np.uint32]:
    return np.array(texts, "S4").view(np.uint32)


_PLAIN = [f"{n:04}" for n in range(_GROUP)]
_LEADING = _groups([*_PLAIN, *(text.lstrip("0") for text in _PLAIN)])
_TRAILING = _groups([*_PLAIN, *(text.rstrip("0") for text in _PLAIN)])
_ZEROS = np.array(["0" * n for n in range(8)], "S8").view(np.uint64)


def header(columns: np.dtype[Any]) -> bytes:
    return f"{','.join(columns.names or ())}\n".encode()


def blocks(rows: NDArray[Any]) -> Iterator[bytes]:
    """Yield the header, and then the lines in order. Several threads make them."""
    yield header(rows.dtype)
    # Text takes ten times the memory of its rows while it is made, so a block is a small share.
    length = min(max(len(rows) // 64, _FEWEST_ROWS), _MOST_ROWS)
    with ThreadPoolExecutor(_THREADS, "clstream-csv") as pool:
        waiting: deque[Future[bytes]] = deque()
        for start in range(0, len(rows), length):
            waiting.append(pool.submit(lines, rows[start : start + length]))
            if len(waiting) > _THREADS:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def lines(rows: NDArray[Any]) -> bytes:
    """Return the lines of a structured array. Every number reads back with the same value."""
    parts = []
    for name in rows.dtype.names or ():
        column = np.ascontiguousarray(rows[name])
        parts += _floats(column) if column.dtype.kind == "f" else _integers(column)
        parts.append(np.array(b","))
    parts[-1] = np.array(b"\n")
    text = np.empty(len(rows), [("", part.dtype) for part in parts])
    for name, part in zip(text.dtype.names or (), parts, strict=True):
        text[name] = part
    return text.tobytes().translate(None, b"\0")


def _integers(column: NDArray[Any]) -> _Characters:
    # `abs` leaves the lowest number of a signed type negative. Read as unsigned, it is right.
    size = np.abs(column).view(f"u{column.itemsize}").astype(np.uint64)
    return _mark("-", column < 0) + _whole_digits(size)


def _floats(column: NDArray[np.float64]) -> _Characters:
    size = np.abs(column)
    is_usual = ((size >= _DECADES[0]) & (size < _DECADES[-1])) | (size == 0)
    size = np.where(is_usual, size, 0)
    whole = size.astype(np.int64)
    parts = _mark("-", np.signbit(column)) + _whole_digits(whole) + _mark(".", is_usual)
    parts += _mark("0", is_usual) if (whole == size).all() else _fraction_digits(size, whole)
    if is_usual.all():
        return parts
    texts = np.array(list(map(repr, column[~is_usual].tolist())), "S")
    unusual = np.zeros(len(column), texts.dtype)
    unusual[~is_usual] = texts
    return [*(part * is_usual for part in parts), unusual]


def _fraction_digits(size: NDArray[np.float64], whole: NDArray[np.int64]) -> _Characters:
    """Write what follows the point, with 15, 16 or 17 digits in all, as the number needs."""
    decade = np.searchsorted(_DECADES, size, "right")
    places = np.where(size > 0, len(_POWERS) - decade, _DIGITS)
    scaled = Pair.of_product(size, _POWERS[places])
    digits = longest = scaled.high.astype(np.int64) + np.rint(scaled.low).astype(np.int64)
    for dropped in (1, 2):
        shorter = (longest + 10**dropped // 2) // 10**dropped
        # Both operands are exact, so the division rounds as a parser of the text does.
        reads_back = (shorter < 2**53) & (shorter / _POWERS[places - dropped] == size)
        digits = np.where(reads_back, shorter * 10**dropped, digits)
    shown = np.minimum(places, _DIGITS)
    fraction = (digits - whole * _WHOLE_POWERS[shown]) * _WHOLE_POWERS[_DIGITS - shown]
    groups, has_ended = [], np.ones(len(size), bool)
    for _ in range(4):
        higher = fraction // _GROUP
        group = fraction - higher * _GROUP
        groups.append(_TRAILING.take(group + _GROUP * has_ended))
        fraction, has_ended = higher, has_ended & (group == 0)
    zeros = [_ZEROS.take(places - shown)] if places.max() > _DIGITS else []
    return [*zeros, (fraction + ord("0")).astype(np.uint8), *reversed(groups)]


def _whole_digits(rest: NDArray[Any]) -> _Characters:
    groups, zero = [], _mark("0", rest == 0)
    while rest.any():
        higher = rest // _GROUP
        group = (rest - higher * _GROUP).astype(np.intp)
        groups.append(_LEADING.take(group + _GROUP * (higher == 0)))
        rest = higher
    return [*zero, *reversed(groups)]


def _mark(character: str, where: NDArray[np.bool]) -> _Characters:
    return [where * np.uint8(ord(character))] if where.any() else []
