"""Collectors take a tile's results on the host. They write them, or merge them into a state."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.device.buffers import Bytes
from clstream.graph.io import TASK_BYTES, Task, Writer
from clstream.graph.kinds.dicing import Diced
from clstream.graph.nodes import Node
from clstream.graph.regions import Region, chunk_slices, cut, overlap, part_of, shape_of, slab_shape
from clstream.graph.results import Merged
from clstream.planning.grid import Tile
from clstream.planning.passes import Pass
from clstream.runtime.io_pool import IOPool


class Collector:
    """A collector receives one result of a pass, tile by tile. The scheduler holds one for each.

    This base class discards the result, which is right if an earlier run has finished it.
    """

    def collect(self, tile: Tile, written: Bytes, pool: IOPool) -> None:
        """Take one tile. Several threads call this, and `written` is reused once it returns."""

    def partial_result(self) -> Any:
        """Return what was collected without a writer, which a worker sends to its client."""

    def take(self, region: Region, partial_result: Any) -> list[Task]:
        """Take what a worker collected for `region`, and return the tasks that write it."""
        return []


def collector_for(
    pass_: Pass,
    position: int,
    region: Region,
    wanted: Sequence[Region],
    writer: Writer | None,
    finished: Callable[[Region], None] = lambda region: None,
) -> Collector:
    """Return the collector for one result of a pass, while the tiles of `region` run.

    Without a `writer`, the collector keeps a partial result. `finished` is told of each piece
    that has been written, except those of a merged result, which is only finished as a whole.
    """
    node, sink = pass_.targets[position]
    if not wanted:
        return Collector()
    if isinstance(node, Merged):
        return Merging(node, region, pass_.limits.doubles, pass_.listing_room, writer)
    if writer is None:
        return Storing(node, InMemory(node, region), [region])
    assembles = not pass_.grid.is_aligned(sink.unit if sink else None)
    return Storing(node, writer, wanted, assembles, finished)


@dataclass(frozen=True)
class MemoryWriter:
    """This writer fills a NumPy array that holds `region`."""

    array: NDArray[Any]
    region: Region

    def write(self, region: Region, data: NDArray[Any]) -> list[Task]:
        target = part_of(self.array, region, self.region)
        pieces = cut(region, slab_shape(data.shape, TASK_BYTES // data.itemsize))
        return [
            partial(np.copyto, part_of(target, p, region), part_of(data, p, region)) for p in pieces
        ]


class InMemory:
    """This writer holds a region of a result in memory. Its array is made at the first write."""

    def __init__(self, node: Node, region: Region) -> None:
        self._node, self._region = node, region
        self._lock = threading.Lock()

    @cached_property
    def value(self) -> NDArray[Any]:
        return np.empty(shape_of(self._region), self._node.dtype)

    def write(self, region: Region, data: NDArray[Any]) -> list[Task]:
        if self._node.is_listing:
            self.value = data
            return []
        with self._lock:
            array = self.value
        return MemoryWriter(array, self._region).write(region, data)


@dataclass
class _Assembly:
    """This is a write unit that is being filled. It still lacks `missing` elements."""

    data: NDArray[Any]
    missing: int


@dataclass
class Storing(Collector):
    """This collector writes what falls in `wanted`, and reports each piece that is finished.

    If tiles are not whole units of the sink, it `assembles` each write unit and writes that.
    """

    node: Node
    writer: Writer
    wanted: Sequence[Region]
    assembles: bool = False
    finished: Callable[[Region], None] = lambda region: None
    _write_units: dict[Region, _Assembly] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def collect(self, tile: Tile, written: Bytes, pool: IOPool) -> None:
        region = tile.region
        data = elements(written, region, self.node)
        if self.assembles and region != tile.write_unit:
            if not (write_unit := self._assemble(tile, data, pool)):
                return
            region, data = tile.write_unit, write_unit.data
        for wanted in self.wanted:
            if all(piece := overlap(region, wanted)):
                part = np.asarray(self._part(data, piece, region), order="C")
                pool.run("write", tile.number, self.writer.write(piece, part))
                self.finished(piece)

    def partial_result(self) -> NDArray[Any]:
        assert isinstance(self.writer, InMemory)
        return self.writer.value

    def take(self, region: Region, partial_result: NDArray[Any]) -> list[Task]:
        return self.writer.write(region, partial_result)

    def _part(self, data: NDArray[Any], piece: Region, region: Region) -> NDArray[Any]:
        if isinstance(self.node, Diced):
            return data[chunk_slices(piece, region, self.node.dicing.chunks)]
        return part_of(data, piece, region)

    def _assemble(self, tile: Tile, data: NDArray[Any], pool: IOPool) -> _Assembly | None:
        """Add a tile to its write unit, and return the unit if this was its last tile."""
        with self._lock:
            if tile.write_unit not in self._write_units:
                empty = np.empty(shape_of(tile.write_unit), data.dtype)
                self._write_units[tile.write_unit] = _Assembly(empty, empty.size)
            write_unit = self._write_units[tile.write_unit]
        pool.run(
            "write",
            tile.number,
            MemoryWriter(write_unit.data, tile.write_unit).write(tile.region, data),
        )
        with self._lock:
            write_unit.missing -= data.size
            return None if write_unit.missing else self._write_units.pop(tile.write_unit)


@dataclass
class Merging(Collector):
    """This collector merges the states of tiles in order, so that a sum repeats exactly.

    A part of the result is complete once it has all of `region`. It is then written, or kept as a
    state if there is no `writer`. A state may grow to `room` bytes.
    """

    node: Merged[Any]
    region: Region
    doubles: bool
    room: int
    writer: Writer | None
    _open: dict[Region, tuple[Any, int]] = field(default_factory=dict)
    _complete: list[tuple[Region, Any]] = field(default_factory=list)
    _next: int = 0

    def collect(self, tile: Tile, written: Bytes, pool: IOPool) -> None:
        state = self.node.state(written, tile.region, self.doubles)
        pool.wait_for(lambda: self._next == tile.number)
        complete = self._add(tile.region, state)
        with pool.changing():
            self._next += 1
        if complete is not None:
            pool.run("write", tile.number, self._deliver(tile.region, complete))

    def partial_result(self) -> Any:
        return self.node.joined(self._complete, self.node.kept(self.region))

    def take(self, region: Region, partial_result: Any) -> list[Task]:
        # An array that has crossed the network may be read-only, and merging overwrites.
        complete = self._add(region, partial_result.copy())
        return [] if complete is None else self._deliver(region, complete)

    def _add(self, piece: Region, state: Any) -> Any:
        """Merge the next piece's state. Return the state of its part if that is now complete."""
        kept, covered = self.node.kept(piece), self._depth(piece)
        if kept in self._open:
            earlier, already = self._open.pop(kept)
            state, covered = self.node.merge(earlier, state), covered + already
        self.node.check_room(state, self.room)
        if covered == self._depth(self.region):
            return state
        self._open[kept] = state, covered
        return None

    def _deliver(self, piece: Region, state: Any) -> list[Task]:
        kept = self.node.kept(piece)
        if self.writer is None:
            self._complete.append((kept, state))
            return []
        return self.writer.write(kept, self.node.finish(state, kept))

    def _depth(self, region: Region) -> int:
        return prod(len(region[axis]) for axis in self.node.merged_axes)


def elements(raw: Bytes, region: Region, node: Node) -> NDArray[Any]:
    """Return the start of a buffer as a C array of `region`, or of its chunks if it is diced."""
    shape, dtype = shape_of(region), node.dtype
    if isinstance(node, Diced):
        shape, dtype = (*node.counts(shape), *node.row.shape), node.row.base
    return raw[: prod(shape) * dtype.itemsize].view(dtype).reshape(shape)
