"""This module decodes many chunks at once, into rows of memory that follow one another.

Each call that leaves the interpreter has to wait for its lock again. On many cores, that costs more
than decoding does. So the rows are staging memory if the device can put the chunks in place.
Otherwise they are a bundle, which takes one unshuffling and one copy to each tile.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.io import Dicing, Task, chunks_in_a_task
from clstream.graph.regions import Region, ceil_div, chunk_boxes, slices, whole
from clstream.storage.codecs import filters
from clstream.storage.io.buffers import Bytes, temporary
from clstream.storage.io.chunk_memory import chunk_memory
from clstream.storage.io.readers import ChunkReader, Index


@dataclass(frozen=True)
class DicedChunks:
    """This reader serves HDF5 and Zarr arrays whose codecs clstream runs itself."""

    single: ChunkReader
    """It decodes any one chunk, and says what is wrong with a damaged one."""
    dicing: Dicing
    dtype: np.dtype[Any]
    """This is the stored type, in either byte order."""
    decode: Callable[[Sequence[Index], Bytes], list[int]]
    """It puts chunks into rows, still shuffled. It returns the rows that it leaves to `single`."""
    _bundled: dict[range, ChunkReader] = field(default_factory=dict)

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        if self._length == 1:
            return self._unbundled.read(region, out)
        span, width, tasks = region[-1], self.dicing.chunks[-1], []
        columns = range(span.start // width, ceil_div(span.stop, width))
        if columns not in self._bundled:
            self._bundled[columns] = self._bundle_reader(columns)
        for part, across, within in chunk_boxes(span, width):
            target = out[..., part].reshape(*out.shape[:-1], len(across), len(within))
            tasks += self._bundled[columns].read((*region[:-1], across, within), target)
        return tasks

    def read_chunks(self, places: Sequence[Index], rows: Bytes) -> list[Task]:
        def read(part: slice) -> None:
            self._decoder.fill(places[part], rows[part])
            self.single.cache.add_decodes(self._decoder.count(places[part]))

        each = chunks_in_a_task(rows.shape[1], rows.nbytes)
        return [partial(read, slice(at, at + each)) for at in range(0, len(places), each)]

    @property
    def _length(self) -> int:
        """A bundle has this many chunks, which lie side by side along the last axis."""
        return self.single.cache.bundles.get(str(self.single.key), 1)

    @cached_property
    def _decoder(self) -> "_Decoder":
        return _Decoder(self.single, self.dicing, self.dtype, self.decode)

    @cached_property
    def _unbundled(self) -> ChunkReader:
        decoder = self._decoder
        return replace(self.single, decode=lambda place: decoder.stack([place])[0])

    def _bundle_reader(self, columns: range) -> ChunkReader:
        """Make a reader that sees the last axis as two: the column of chunks, and a place in it."""
        single, length, width = self.single, self._length, self.dicing.chunks[-1]
        decoder = self._decoder

        def places(bundle: Index) -> list[Index]:
            *row, number, _ = bundle
            return [(*row, column) for column in columns[number * length :][:length]]

        def count(bundle: Index) -> int:
            return decoder.count(places(bundle))

        return replace(
            single,
            key=(single.key, columns),
            edges=(*single.edges[:-1], [*columns[::length], columns.stop], [0, width]),
            decode=lambda bundle: np.moveaxis(decoder.stack(places(bundle)), 0, -2),
            blank=lambda bundle: None if count(bundle) else single.blank(places(bundle)[0]),
            count=count,
        )


@dataclass(frozen=True)
class _Decoder:
    """The readers of a `DicedChunks` refer to this, and not to their owner.

    A cycle of references would keep the cache in memory after its pass.
    """

    single: ChunkReader
    dicing: Dicing
    dtype: np.dtype[Any]
    decode: Callable[[Sequence[Index], Bytes], list[int]]

    def stack(self, places: Sequence[Index]) -> NDArray[Any]:
        """Return whole chunks in a stack, in memory of their own."""
        size = len(places) * prod(self.dicing.chunks) * self.dtype.itemsize
        stack = chunk_memory(size).reshape(len(places), -1)
        rows = temporary("rows", size).reshape(stack.shape) if self.dicing.shuffle else stack
        self.fill(places, rows)
        if self.dicing.shuffle:
            filters.shuffle_decode(rows, (self.dtype.itemsize,), stack)
        return stack.view(self.dtype).reshape(-1, *self.dicing.chunks)

    def count(self, places: Sequence[Index]) -> int:
        return sum(self.single.blank(place) is None for place in places)

    def fill(self, places: Sequence[Index], rows: Bytes) -> None:
        for index in self.decode(places, rows):
            place, (chunks, shuffle, _) = places[index], self.dicing
            values, part = self.single.blank(place), whole(chunks)
            if values is None:
                values = self.single.decode(place)
                part = whole(values.shape)
            # The last axis of these views has the bytes of an element.
            octets = np.asarray(values, self.dtype, order="C")[..., None].view(np.uint8)
            if shuffle:
                np.moveaxis(rows[index].reshape(-1, *chunks), 0, -1)[slices(part)] = octets
            else:
                rows[index].reshape(*chunks, -1)[slices(part)] = octets
