"""This module builds NumPy's indexing, with slices, integers, `None`, `...` and one list."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import IndexingError, InputError, UnsupportedError
from clstream.graph.dims import Dimension, Dims
from clstream.graph.kinds import views
from clstream.graph.links import Link
from clstream.graph.nodes import Node
from clstream.graph.selections import Indices


class _IndexKindError(UnsupportedError, IndexingError):
    """NumPy raises `IndexError` for an index of the wrong kind."""


def indexed(x: Node, dims: Dims, index: tuple[Any, ...]) -> tuple[Node, Dims]:
    items = [_parse_item(item) for item in index]
    if sum(isinstance(item, np.ndarray) for item in items) > 1:
        raise _IndexKindError(
            "Only one axis can be picked by a list at a time. Write x[rows][:, columns]."
        )
    links: list[Link] = []
    picks: dict[int, Indices] = {}
    shape: list[int] = []
    kept: list[Dimension | None] = []
    for item in _expand_ellipsis(items, x):
        if item is None:
            shape.append(1)
            kept.append(None)
            continue
        axis = len(links)
        length, dim = x.shape[axis], dims[axis]
        if isinstance(item, int):
            _check_range(item, axis, length)
            links.append(Link(None, length, low=item % length, high=item % length))
            continue
        chosen = (
            _parse_slice(item, length)
            if isinstance(item, slice)
            else _parse_positions(item, axis, length)
        )
        if not isinstance(chosen, range) or chosen != range(length):
            picks[len(shape)] = chosen
            dim = dim and dim.picked(chosen)
        links.append(Link(len(shape), length))
        shape.append(length)
        kept.append(dim)
    x = views.view(x, links, tuple(shape))
    # Lists go last, so that as little as possible is gathered.
    for axis, chosen in sorted(picks.items(), key=lambda pick: not isinstance(pick[1], range)):
        x = views.pick(x, axis, chosen)
    first = [axis for axis, chosen in picks.items() if not isinstance(chosen, range)]
    if first and _pick_moves_first(items):
        order = first + [axis for axis in range(x.ndim) if axis not in first]
        return views.transpose(x, order), tuple(kept[axis] for axis in order)
    return x, tuple(kept)


def _parse_item(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if isinstance(item, int) and not isinstance(item, bool):
        return item
    # This is checked first, because converting a lazy mask computes it.
    if len(getattr(item, "shape", ())) > 1:
        remedy = "Use where(mask, x, nan)."
        if item.dtype.kind in "iu":
            remedy = "Only a table with one axis takes more, so look up each column in turn."
        raise _IndexKindError(f"A mask or a list of positions must have one axis. {remedy}")
    try:
        values = np.asarray(item)
    except InputError:
        raise
    except ValueError:
        values = np.asarray(None)
    if values.shape == (0,) and values.dtype.kind == "f":
        return values.astype(np.int64)
    if values.ndim > 1 or values.dtype.kind not in ("iub" if values.ndim else "iu"):
        raise _IndexKindError(
            f"{item!r:.60} is not an index. Use a whole number, a slice, None, ..., or a flat list "
            "of positions or booleans."
        )
    return values if values.ndim else int(values)


def _expand_ellipsis(items: list[Any], x: Node) -> list[Any]:
    """Add a slice for each axis that `...` stands for, or that is left out."""
    dots = [position for position, item in enumerate(items) if item is ...]
    if len(dots) > 1:
        raise IndexingError("An index can hold '...' only once.")
    used = sum(item is not None for item in items) - len(dots)
    if used > x.ndim:
        raise IndexingError(f"{used} indices are too many for an array of shape {x.shape}.")
    at = dots[0] if dots else len(items)
    return [*items[:at], *[slice(None)] * (x.ndim - used), *items[at + 1 :]]


def _parse_slice(item: slice, length: int) -> range:
    try:
        span = range(length)[item]
    except TypeError:
        raise UnsupportedError("A slice takes whole numbers. To halve one, write n // 2.") from None
    except ValueError:
        raise InputError("A slice's step cannot be 0.") from None
    return span if len(span) > 1 else range(span[0], span[0] + 1) if span else range(0)


def _parse_positions(values: NDArray[Any], axis: int, length: int) -> NDArray[np.int64]:
    if values.dtype.kind == "b":
        if len(values) != length:
            raise IndexingError(
                f"A mask of {len(values)} elements cannot pick from axis {axis}, of {length}."
            )
        return np.flatnonzero(values).astype(np.int64)
    for end in (values.min(), values.max()) if len(values) else ():
        _check_range(int(end), axis, length)
    return values.astype(np.int64) % max(length, 1)


def _check_range(position: int, axis: int, length: int) -> None:
    if not -length <= position < length:
        raise IndexingError(f"Index {position} is out of range for axis {axis}, of {length}.")


def _pick_moves_first(items: list[Any]) -> bool:
    """NumPy puts the picked axis first if anything stands between the list and an integer."""
    places = [place for place, item in enumerate(items) if isinstance(item, int | np.ndarray)]
    return places[-1] - places[0] >= len(places)
