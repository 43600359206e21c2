"""A footprint is made of chords: runs of taps along one axis.

A table holds the extreme or the sum of the few elements that start at each position. Each table is
made from the one before it, and is longer. A chord then takes a few loads, however long it is.
"""

from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clstream.graph.regions import ceil_div

Integers = NDArray[np.integer[Any]]

# A table is at most this many times as long as the one before it. This fixes the order of sums.
_GROWTH = 16
SWEEP = 16
"""To take an element through memory once more costs about as much as this many loads."""


class Sweep(NamedTuple):
    """A sweep combines a few elements of the latest table, at every position."""

    loads: int
    grows: bool
    """Whether it makes the next table. Otherwise it adds to the result."""
    reach: int
    """Its loads cover no tap beyond the one with this flat index, along any axis."""


class Cover(NamedTuple):
    """A cover lists the sweeps that together visit all taps of a footprint."""

    sweeps: tuple[Sweep, ...]
    taps: NDArray[np.int32]
    """For each load of each sweep, this has the flat index of the first tap that it covers."""


def cover(footprint: NDArray[np.bool], may_overlap: bool) -> Cover:
    """Cover a footprint. An extreme may visit a tap twice, but a sum may not."""
    axes = reversed(range(footprint.ndim))
    step, starts, lengths = min((_chords(footprint, a) for a in axes), key=lambda c: len(c[1]))
    tables = _quickest_tables(lengths) if may_overlap else _whole_tables(int(lengths.max()))
    sweeps, taps = [], []
    for table, longer in zip(tables, [*tables[1:], 0], strict=True):
        # This table takes the end of each chord that the longer one cannot.
        parts = lengths
        if longer:
            parts = lengths * (lengths < longer) if may_overlap else lengths % longer
        lengths = lengths - parts
        if parts.any():
            taps.append(_pieces(starts + lengths * step, parts, table, step))
            sweeps.append(Sweep(len(taps[-1]), False, footprint.size - 1))
        if longer:
            taps.append(_pieces(np.array([0]), np.array([longer]), table, step))
            sweeps.append(Sweep(len(taps[-1]), True, (longer - 1) * step))
    return Cover(tuple(sweeps), np.concatenate(taps).astype(np.int32))


def _chords(footprint: NDArray[np.bool], axis: int) -> tuple[int, Integers, Integers]:
    """Return the flat step along `axis`, and the flat start and the length of each chord."""
    lines = np.moveaxis(footprint, axis, -1).astype(np.int8)
    changes = np.diff(lines, prepend=np.int8(0), append=np.int8(0))
    *others, first = np.nonzero(changes > 0)
    starts = np.ravel_multi_index((*others[:axis], first, *others[axis:]), footprint.shape)
    return prod(footprint.shape[axis + 1 :]), starts, np.nonzero(changes < 0)[-1] - first


def _whole_tables(longest: int) -> list[int]:
    """Return lengths of which each is a multiple of the one before it."""
    tables = [1]
    while 2 * _GROWTH * tables[-1] <= longest:
        tables.append(_GROWTH * tables[-1])
    return tables


def _quickest_tables(lengths: Integers) -> list[int]:
    """Return the lengths of the tables that save more loads than they cost."""
    distinct, counts = np.unique(lengths, return_counts=True)
    tables = [1]
    for longer in sorted({*distinct.tolist(), *_whole_tables(int(distinct[-1]))}):
        served, table = distinct[distinct >= longer], tables[-1]
        saved = (-served // longer - -served // table) @ counts[-len(served) :]
        if saved > ceil_div(longer, table) + 2 * SWEEP:
            tables.append(longer)
    return tables


def _pieces(starts: Integers, lengths: Integers, table: int, step: int) -> Integers:
    """Return the starts of the pieces that fill chords. A chord's last piece ends where it does."""
    counts = -(-lengths // table)
    chord = np.repeat(np.arange(len(counts)), counts)
    number = np.arange(len(chord)) - (np.cumsum(counts) - counts)[chord]
    return np.sort(starts[chord] + step * np.minimum(number * table, lengths[chord] - table))
