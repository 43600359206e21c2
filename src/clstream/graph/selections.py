"""These sources pick positions along one axis of another source."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError
from clstream.graph.fingerprint import digest
from clstream.graph.io import TASK_BYTES, Cache, Reader, Source, Task
from clstream.graph.mosaic import parts_of_join
from clstream.graph.regions import Region, cut, replaced, shape_of, slab_shape, slices
from clstream.units import KIB, MIB

Indices = range | NDArray[np.int64]
Positions = NDArray[np.int64]

# Reading through a gap this small is quicker than asking for each side of it.
SMALL_GAP = 16 * KIB
_SLAB = MIB
# Sorting takes about 50 bytes for each position, which may be far more than its data.
_MOST_SORTED = 1 << 16


@dataclass(frozen=True, eq=False, kw_only=True)
class DerivedSource(Source):
    """This source rearranges the elements of another. A `Read` node holds it."""

    base: Source

    @property
    def chunk_bytes(self) -> int:
        return self.base.chunk_bytes


@dataclass(frozen=True, eq=False, kw_only=True)
class PickedSource(DerivedSource):
    """This source reads only the chosen positions of its base."""

    axis: int
    indices: Indices

    def require(self, region: Region) -> None:
        wanted = self.indices[region[self.axis].start : region[self.axis].stop]
        ends = (
            (wanted[0], wanted[-1]) if isinstance(wanted, range) else (wanted.min(), wanted.max())
        )
        try:
            self.base.require(replaced(region, self.axis, range(min(ends), max(ends) + 1)))
        except InputError:
            # What is absent may lie between the positions.
            for run in runs_of(np.unique(as_array(wanted))):
                self.base.require(replaced(region, self.axis, run))

    @contextmanager
    def open(self, cache: Cache) -> Iterator[Reader]:
        with self.base.open(cache) as base:
            yield _PickingReader(self.indices, self.axis, base, self.base)


@dataclass(frozen=True)
class _PickingReader:
    """This reader sorts the positions, and reads those that lie close together as one group."""

    indices: Indices
    axis: int
    base: Reader
    source: Source
    """`base` reads this source."""

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        count = out.shape[self.axis]
        if count <= _MOST_SORTED or out.nbytes // count * _MOST_SORTED > TASK_BYTES:
            return self._sorted_tasks(region, out)
        lengths = (*out.shape[: self.axis], _MOST_SORTED, *out.shape[self.axis + 1 :])
        return [
            partial(self._sort_and_read, piece, out[slices(piece, region)])
            for piece in cut(region, lengths)
        ]

    def _sort_and_read(self, region: Region, out: NDArray[Any]) -> None:
        run_tasks(self._sorted_tasks(region, out))

    def _sorted_tasks(self, region: Region, out: NDArray[Any]) -> list[Task]:
        picked = as_array(self.indices[region[self.axis].start : region[self.axis].stop])
        places = np.argsort(picked, kind="stable")
        picked = picked[places]
        stride = prod(out.shape[self.axis + 1 :]) * out.itemsize
        groups = _groups(picked, places, stride)
        spans = picked[groups[:, 1] - 1] - picked[groups[:, 0]] + 1
        costs = prod(out.shape[: self.axis]) * np.maximum(spans * stride, SMALL_GAP)

        def tasks_of(start: int, stop: int) -> list[Task]:
            return self._group_tasks(region, picked[start:stop], places[start:stop], out)

        def read_each(batch: Positions) -> None:
            for start, stop in batch.tolist():
                run_tasks(tasks_of(start, stop))

        # Small groups share a task, because one task for each takes more memory than the tile.
        small = costs < _SLAB
        ends = np.flatnonzero(np.diff(np.cumsum(costs[small]) // _SLAB)) + 1
        batches = [batch for batch in np.split(groups[small], ends) if len(batch)]
        tasks = [task for start, stop in groups[~small].tolist() for task in tasks_of(start, stop)]
        return tasks + [partial(read_each, batch) for batch in batches]

    def _group_tasks(
        self, region: Region, group: Positions, places: Positions, out: NDArray[Any]
    ) -> list[Task]:
        """Return tasks that read the sorted positions `group` into their `places` in `out`."""
        span = range(int(group[0]), int(group[-1]) + 1)
        around = replaced(region, self.axis, span)
        target: Any = places
        if _is_run(places):
            target = slice(places[0], places[-1] + 1)
            if _is_run(group):
                return self.base.read(around, out[(slice(None),) * self.axis + (target,)])
        if len(group) > 1 and not self._is_present(around):
            halves = slice(len(group) // 2), slice(len(group) // 2, None)
            return [t for h in halves for t in self._group_tasks(region, group[h], places[h], out)]
        across = shape_of(replaced(region, self.axis, range(1)))
        slab = list(slab_shape(across, _SLAB // out.itemsize // max(len(span), len(group))))
        slab[self.axis] = len(span)

        def read_and_take(piece: Region) -> None:
            everything = np.empty(shape_of(piece), out.dtype)
            run_tasks(self.base.read(piece, everything))
            index: list[Any] = list(slices(piece, around))
            index[self.axis] = target
            out[tuple(index)] = everything.take(group - span.start, self.axis)

        return [partial(read_and_take, piece) for piece in cut(around, tuple(slab))]

    def _is_present(self, region: Region) -> bool:
        try:
            self.source.require(region)
        except InputError:
            return False
        return True


def _groups(picked: Positions, places: Positions, stride: int) -> Positions:
    """Divide sorted positions into groups, and return a row with the start and stop of each.

    A group is either a long run, which is read straight into the tile, or lies within one slab.
    """
    steps = np.diff(picked)
    ends_run = (steps != 1) | (np.diff(places) != 1)
    lengths = np.diff(np.flatnonzero(ends_run), prepend=-1, append=len(steps))
    in_long_run = np.repeat(lengths * stride > SMALL_GAP, lengths)
    is_far = (steps * stride > SMALL_GAP) | (np.diff(picked * stride // _SLAB) != 0)
    edges = np.flatnonzero(np.where(in_long_run[1:] | in_long_run[:-1], ends_run, is_far)) + 1
    return np.stack([np.append(0, edges), np.append(edges, len(picked))], axis=1)


def _is_run(positions: Positions) -> bool:
    return len(positions) == 1 or bool((np.diff(positions) == 1).all())


def as_array(indices: Indices) -> Positions:
    if isinstance(indices, range):
        return np.arange(indices.start, indices.stop, indices.step)
    return indices


def run_tasks(tasks: list[Task]) -> None:
    for task in tasks:
        task()


def count_runs(indices: Positions) -> int:
    """Count the runs of consecutive positions."""
    return int(np.count_nonzero(np.diff(indices) != 1)) + bool(len(indices))


def runs_of(indices: Positions) -> list[range]:
    """Divide positions into runs of consecutive ones."""
    pieces = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
    return [range(int(piece[0]), int(piece[-1]) + 1) for piece in pieces if len(piece)]


def picked_source(base: Source, axis: int, indices: Indices) -> Source:
    """Pick positions along an axis. A pick from a list of positions becomes one new list."""
    shape, chunks, token = list(base.shape), base.chunks, digest(base, axis, indices)
    shape[axis] = len(indices)
    if chunks:
        per_chunk = max(1, chunks[axis] * len(indices) // base.shape[axis])
        chunks = (*chunks[:axis], per_chunk, *chunks[axis + 1 :])
    if isinstance(base, PickedSource) and base.axis == axis and not isinstance(base.indices, range):
        indices = base.indices[as_array(indices)]
        base = base.base
    return PickedSource(
        name=base.name,
        shape=tuple(shape),
        dtype=base.dtype,
        token=token,
        route=base.route,
        chunks=chunks,
        files=base.files,
        durable=base.durable,
        base=base,
        axis=axis,
        indices=indices,
    )


def underlying(source: Source) -> list[Source]:
    """List the stored arrays that a source is made of."""
    if isinstance(source, DerivedSource):
        return underlying(source.base)
    parts = parts_of_join(source)
    return [stored for part in parts for stored in underlying(part.source)] or [source]
