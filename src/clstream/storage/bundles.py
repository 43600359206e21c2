"""Chunks that lie side by side along the last axis, decoded and cached as one.

Each call that leaves the interpreter has to win its lock back, and on many cores that costs more
than decoding does. A bundle takes one read, one unshuffling and one copy to each tile.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.io import Task
from clstream.graph.regions import Region, Shape, ceil_div, slices, whole
from clstream.storage.buffers import by_chunk
from clstream.storage.readers import ChunkReader, Index
from clstream.storage.slabs import chunk_memory


@dataclass(frozen=True)
class BundleReader:
    """For a pass whose tiles all need the same span of the last axis."""

    single: ChunkReader
    chunks: Shape
    dtype: np.dtype[Any]
    length: int
    """Chunks in a bundle."""
    decode: Callable[[list[Index]], NDArray[Any] | None]
    """Gives whole chunks, stacked, or None if they have to be decoded one by one."""
    _readers: dict[range, ChunkReader] = field(default_factory=dict)

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        span, width = region[-1], self.chunks[-1]
        columns = range(span.start // width, ceil_div(span.stop, width))
        return self._readers.setdefault(columns, self._reader(columns)).read(region, out)

    def _reader(self, columns: range) -> ChunkReader:
        single, length = self.single, self.length
        starts = [column * self.chunks[-1] for column in (*columns[::length], columns.stop)]

        def places(bundle: Index) -> list[Index]:
            return [(*bundle[:-1], column) for column in columns[bundle[-1] * length :][:length]]

        def blank(bundle: Index) -> Any:
            fills = list(map(single.blank, places(bundle)))
            return None if any(fill is None for fill in fills) else fills[0]

        return replace(
            single,
            key=(single.key, columns),
            edges=(*single.edges[:-1], starts),
            decode=lambda bundle: self._joined(places(bundle)),
            blank=blank,
            count=lambda bundle: sum(single.blank(place) is None for place in places(bundle)),
        )

    def _joined(self, places: list[Index]) -> NDArray[Any]:
        shape = (*self.chunks[:-1], len(places) * self.chunks[-1])
        joined = chunk_memory(prod(shape) * self.dtype.itemsize).view(self.dtype).reshape(shape)
        parts = by_chunk(joined, self.chunks)[(0,) * (len(shape) - 1)]
        if (stack := self.decode(places)) is not None:
            parts[...] = stack
            return joined
        for index, place in enumerate(places):
            if (fill := self.single.blank(place)) is not None:
                parts[index] = fill
            else:
                chunk = self.single.decode(place)
                parts[index][slices(whole(chunk.shape))] = chunk
        return joined
