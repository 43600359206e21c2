"""This module keeps track of the decoded chunks that a load holds on the device."""

import weakref
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from clstream.device.buffers import Buffer, Bytes
from clstream.graph.regions import Region, ceil_div, periods
from clstream.planning.steps import Step


class Shipment(NamedTuple):
    """These chunks are decoded into staging together, and are then copied to the cache."""

    places: list[tuple[int, ...]]
    """Where they are in the source's grid of chunks."""
    rows: Bytes
    """The staging memory, with a row for each."""
    runs: list[tuple[int, Bytes]]
    """The rows that follow one another in the cache, each with their offset there."""


class DeviceCache:
    """A chunk has one place in this cache: its place in the source, modulo the cache's grid.

    Tiles must use the cache one at a time, in the order in which they called `claim`.
    """

    def __init__(self, step: Step, buffer: Buffer, owner: object) -> None:
        """Chunks that the buffer still has from an earlier pass count only for the same `owner`."""
        assert step.cached and step.source and step.source.dicing
        self._source, self._chunks = step.source, step.source.dicing.chunks
        self._grid = tuple(map(ceil_div, self._source.shape, self._chunks))
        earlier, held = buffer.contents or (None, np.empty(0, np.int64))
        if not earlier or earlier() is not owner or held.shape != step.cached:
            held = np.full(step.cached, -1, np.int64)
        buffer.contents, self._held = (weakref.ref(owner), held), held

    def claim(self, region: Region, staging: Bytes) -> list[Shipment]:
        """Count the chunks of a region as held. Return those that have to be brought first."""
        touched = np.ix_(*self._touched(region))
        numbers = np.ravel_multi_index(touched, self._grid).ravel()
        slots = np.ravel_multi_index(touched, self._held.shape, mode="wrap").ravel()
        held = self._held.reshape(-1)
        is_new = held[slots] != numbers
        held[slots] = numbers
        assert (held[slots] == numbers).all(), "Two chunks of a tile have one place in the cache."
        return list(self._shipments(numbers[is_new], slots[is_new], staging))

    def _touched(self, region: Region) -> Iterator[list[int]]:
        for span, length, size in zip(region, self._source.shape, self._chunks, strict=True):
            parts = (part for _, (part,) in periods((span,), (length,)))
            yield sorted({n for p in parts for n in range(p.start // size, ceil_div(p.stop, size))})

    def _shipments(
        self, numbers: NDArray[np.intp], slots: NDArray[np.intp], staging: Bytes
    ) -> Iterator[Shipment]:
        size = self._source.chunk_bytes
        most = len(staging) // size
        for start in range(0, len(numbers), most):
            some, targets = numbers[start : start + most], slots[start : start + most]
            places = np.transpose(np.unravel_index(some, self._grid)).tolist()
            rows = staging[: len(some) * size].reshape(-1, size)
            ends = [0, *(np.flatnonzero(np.diff(targets) != 1) + 1).tolist(), len(some)]
            runs = [(int(targets[a]) * size, rows[a:b]) for a, b in pairwise(ends)]
            yield Shipment(list(map(tuple, places)), rows, runs)
