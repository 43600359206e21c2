"""A pyramid holds an image at ever coarser levels, each made from the one before.

The first levels are made from the tiles as they stream by. For that, the image is written in blocks
that hold whole chunks of all those levels. The rest are small, and are made at the end.
"""

import os
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import count, pairwise
from math import prod
from operator import floordiv, mul
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clstream.graph.io import Task
from clstream.graph.regions import (
    Region,
    Shape,
    ceil_div,
    chunks_touching,
    cut,
    overlap,
    part_of,
    shape_of,
    slices,
    whole,
)
from clstream.storage.output.base import ChunkRecords, ChunkTable, Part
from clstream.storage.output.folders import stamp_of
from clstream.storage.zarr.chunks import ZarrPart
from clstream.units import MIB

# An axis is halved unless its elements are this much longer than the shortest.
_COARSE = 1.5
_SEALING_BYTES = 256 * MIB


class Level(NamedTuple):
    shape: Shape
    factors: Shape
    """One of its elements stands for this many of the finest level."""

    def part(self, region: Region) -> Region:
        """Return the region of this level that covers a region of the finest level."""
        spans = zip(region, self.factors, strict=True)
        return tuple(range(span.start // n, ceil_div(span.stop, n)) for span, n in spans)


def levels(shape: Shape, spacing: Sequence[float | None]) -> Iterator[Level]:
    """Yield levels without end. Only the axes with a `spacing` are halved, the finest first."""
    factors = (1,) * len(shape)
    while True:
        yield (level := Level(tuple(map(ceil_div, shape, factors)), factors))
        sizes = {a: s * factors[a] for a, s in enumerate(spacing) if s and level.shape[a] > 1}
        halved = [axis for axis in sizes if sizes[axis] <= _COARSE * min(sizes.values())]
        factors = tuple(n * (1 + (axis in halved)) for axis, n in enumerate(factors))


class Method(NamedTuple):
    """A method makes a coarser level. It takes the mean of each pair, or `picks` the first."""

    picks: bool
    fill_value: int | None
    """Like NaN, this makes a mean missing."""

    def coarser(self, data: NDArray[Any], fine: Level, coarse: Level) -> NDArray[Any]:
        steps = tuple(map(floordiv, coarse.factors, fine.factors))
        if self.picks or max(steps) == 1:
            return np.ascontiguousarray(data[tuple(slice(None, None, step) for step in steps)])
        missing = None if self.fill_value is None else data == self.fill_value
        if data.dtype.kind != "f" and data.itemsize == 8:
            # No float that all systems have holds such an integer, so each half has its own mean.
            high, low = (_means(half, missing, steps) for half in divmod(data, 1 << 32))
            is_missing = np.isnan(high)
            high[is_missing] = low[is_missing] = 0
            whole = (high * 2**32).astype(data.dtype) + np.rint(low).astype(data.dtype)
            whole[is_missing] = self.fill_value or 0
            return np.ascontiguousarray(whole)
        means = _means(data, missing, steps)
        if self.fill_value is not None:
            means[np.isnan(means)] = self.fill_value
        return np.ascontiguousarray(means if data.dtype.kind == "f" else np.rint(means), data.dtype)


def _means(data: NDArray[Any], missing: NDArray[np.bool_] | None, steps: Shape) -> NDArray[Any]:
    """Halve the axes whose step is over 1. The mean of eight integers of 32 bits is exact."""
    means = data.astype(np.promote_types(data.dtype, np.float32))
    if missing is not None:
        means[missing] = np.nan
    for axis in (axis for axis, step in enumerate(steps) if step > 1):
        lines = means.swapaxes(0, axis)
        pairs = len(lines) // 2
        lines[: 2 * pairs] *= 0.5
        with np.errstate(invalid="ignore"):
            lines[: 2 * pairs : 2] += lines[1::2]
        means = lines[::2].swapaxes(0, axis)
    return means


@dataclass(frozen=True, kw_only=True)
class PyramidPart(Part):
    """This part has the levels that are streamed. The journal has one record for each `block`."""

    block: Shape
    levels: tuple[Level, ...]
    parts: tuple[ZarrPart, ...]
    method: Method

    def open(self, sync: bool) -> "PyramidWriter":
        return PyramidWriter(self, sync)

    def number(self, block: Region) -> int:
        place = [span.start // length for span, length in zip(block, self.block, strict=True)]
        return int(np.ravel_multi_index(place, self._grid))

    def blocks(self, region: Region) -> list[Region]:
        return [overlap(block, region) for block in chunks_touching(region, self.block)]

    def blank_chunk_table(self) -> ChunkTable:
        return np.zeros((prod(self._grid), 2), np.uint64)

    def holds(self, regions: list[Region], chunk_table: ChunkTable) -> bool:
        return self.parts[0].drafts.is_dir()

    def lost(self, regions: list[Region], chunk_table: ChunkTable, most_read: int) -> list[Region]:
        every = ceil_div(prod(map(ceil_div, self.parts[0].shape, self.parts[0].unit)), most_read)
        blocks = enumerate(block for region in regions for block in self.blocks(region))
        return [block for n, block in blocks if not self._has(block, chunk_table, n % every == 0)]

    @property
    def _grid(self) -> Shape:
        return tuple(map(ceil_div, self.levels[0].shape, self.block))

    def _has(self, block: Region, chunk_table: ChunkTable, reads: bool) -> bool:
        pairs = zip(self.levels, self.parts, strict=True)
        files = [
            p.file(u) for level, p in pairs for u in chunks_touching(level.part(block), p.unit)
        ]
        checksum, size = map(int, chunk_table[self.number(block)])
        try:
            if reads:
                return _summed([n for file in files for n in stamp_of(file)]) == [checksum, size]
            return sum(map(os.path.getsize, files)) == size
        except FileNotFoundError:
            return False


def _summed(stamps: list[int]) -> list[int]:
    """Return one checksum and one size for files that each have both."""
    return [zlib.crc32(np.array(stamps, "<u8").tobytes()), sum(stamps[1::2])]


class PyramidWriter:
    """This writer stores a tile at the finest level, and makes the coarser levels of its blocks."""

    def __init__(self, part: PyramidPart, sync: bool) -> None:
        self._part = part
        self._writers = [level.open(sync) for level in part.parts]

    def write(self, region: Region, data: NDArray[Any]) -> list[Task]:
        blocks = self._part.blocks(region) if len(self._writers) > 1 else []
        coarse = [task for block in blocks for task in self._coarse_tasks(block, region, data)]
        return [*coarse, *self._writers[0].write(region, data)]

    def chunk_records(self, region: Region) -> ChunkRecords:
        records = []
        for block in self._part.blocks(region):
            pairs = zip(self._part.levels, self._writers, strict=True)
            own = [n for level, writer in pairs for n in writer.chunk_records(level.part(block))]
            del own[::3]
            records += [self._part.number(block), *_summed(own)]
        return records

    def sync(self) -> None:
        for writer in self._writers:
            writer.sync()

    def close(self) -> None:
        pass

    def _coarse_tasks(self, block: Region, region: Region, data: NDArray[Any]) -> list[Task]:
        """Return a task for each file of a block's second level. The last also makes the rest."""
        (finest, second, *later), method = self._part.levels, self._part.method
        pieces = list(cut(block, tuple(map(mul, self._part.parts[1].unit, second.factors))))
        made: dict[Region, NDArray[Any]] = {}
        finished = count(1)

        def store(piece: Region) -> None:
            values = method.coarser(part_of(data, piece, region), finest, second)
            _run(self._writers[1].write(second.part(piece), values))
            made[second.part(piece)] = values
            if next(finished) < len(pieces):
                return
            values = np.empty(shape_of(second.part(block)), data.dtype)
            while made:
                place, chunk = made.popitem()
                part_of(values, place, second.part(block))[...] = chunk
            for (fine, level), writer in zip(
                pairwise([second, *later]), self._writers[2:], strict=True
            ):
                values = method.coarser(values, fine, level)
                _run(writer.write(level.part(block), values))

        return [partial(store, piece) for piece in pieces]


def fill(
    part: ZarrPart, level: Level, array: Any, fine: Level, method: Method, threads: int | None
) -> None:
    """Make a whole level from the one before it, which is a Zarr `array`."""
    from dask.system import CPU_COUNT

    writer, steps = part.open(sync=False), tuple(map(floordiv, level.factors, fine.factors))

    def store(unit: Region) -> None:
        spans = zip(unit, steps, strict=True)
        below = tuple(range(span.start * step, span.stop * step) for span, step in spans)
        _run(writer.write(unit, method.coarser(array[slices(below)], fine, level)))

    room = _SEALING_BYTES // (3 * prod(part.unit) * prod(steps) * array.dtype.itemsize)
    with ThreadPoolExecutor(max(1, min(room, threads or CPU_COUNT)), "clstream-pyramid") as pool:
        list(pool.map(store, cut(whole(level.shape), part.unit)))


def _run(tasks: list[Task]) -> None:
    for task in tasks:
        task()
