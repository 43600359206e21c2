"""This module reads HDF5 datasets. It avoids h5py, which has one lock for all threads."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import JobError
from clstream.graph.io import Cache, Dicing, Reader, Task
from clstream.graph.regions import Region, Shape, chunk_boxes, shape_of, show_region, slices
from clstream.storage.codecs.filters import SizeError
from clstream.storage.codecs.pipeline import FLETCHER32, Pipeline
from clstream.storage.hdf5.files import DAMAGE
from clstream.storage.hdf5.index import ChunkIndex, Handle
from clstream.storage.io import raw
from clstream.storage.io.buffers import Bytes, view
from clstream.storage.io.diced import DicedChunks
from clstream.storage.io.raw import Piece, RawLayout
from clstream.storage.io.readers import (
    ChunkReader,
    Index,
    SliceReader,
    chunk_region,
    fill_tasks,
    flat_tasks,
    regular_edges,
    shares,
)
from clstream.storage.io.versions import FileVersion, OpenFiles

Stored = Callable[[Index], "tuple[int, Bytes | bytes] | None"]
"""This gives a chunk's filter mask and stored bytes, or None to leave the chunk to h5py."""


@dataclass(frozen=True)
class Storage:
    """A Storage says how a dataset is stored, and makes its readers. The source holds it."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]
    """This is the stored type, in either byte order."""
    chunks: Shape
    """This is the shape of a chunk. It is empty if the dataset has no chunks."""
    pipeline: Pipeline | None
    """This has the filters of its chunks. It is None if only HDF5 can decode them."""
    fill: Any

    @property
    def dicing(self) -> Dicing:
        return Dicing(self.chunks, bool(self.pipeline and self.pipeline.shuffles))

    def library_reader(self, handle: Handle, cache: Cache, key: str) -> Reader:
        """Make a reader that reads through h5py, but decodes chunks itself where it can."""
        if not self.chunks:
            return SliceReader(partial(self._read_region, handle))
        decode = partial(self._decode, handle, partial(self._fetch, handle))
        return ChunkReader(cache, key, regular_edges(self.shape, self.chunks), decode)

    def indexed_reader(
        self,
        handle: Handle,
        cache: Cache,
        key: str,
        index: ChunkIndex,
        files: OpenFiles,
        at: FileVersion,
    ) -> Reader:
        """Make a reader that reads chunks from the file, at the offsets in `index`."""
        assert self.pipeline
        if not self.pipeline.filters:
            return _UnfilteredReader(self, index["offset"], files, at)
        chunks, offsets = _IndexedChunks(self, self.pipeline, index, files, at), index["offset"]
        single = ChunkReader(
            cache,
            key,
            regular_edges(self.shape, self.chunks),
            partial(self._decode, handle, chunks.stored),
            lambda place: None if offsets.item(place) else self.fill,
        )
        return DicedChunks(single, self.dicing, self.dtype, chunks.decode)

    def _decode(self, handle: Handle, stored: Stored, place: Index) -> NDArray[Any]:
        pipeline = self.pipeline
        if pipeline and (found := stored(place)):
            mask, data = found
            # A chunk at the edge may be stored unfiltered, with nothing in the file to say so.
            if len(data) != pipeline.chunk_bytes or not self._is_at_edge(place):
                try:
                    return pipeline.decode(data, mask).view(self.dtype).reshape(self.chunks)
                except ValueError as error:
                    # HDF5 accepts some oddities of old writers. But it pads a short chunk with
                    # whatever is in memory, and its plugins trust damaged headers.
                    plugins = any(number > FLETCHER32 for number, _ in pipeline.filters)
                    if plugins or isinstance(error, SizeError):
                        raise self.damaged(place, error) from error
                    return self._read_with_h5py(handle, place, error)
        return self._read_with_h5py(handle, place, None)

    def _read_with_h5py(self, handle: Handle, place: Index, cause: object) -> NDArray[Any]:
        with handle() as dataset:
            try:
                return np.asarray(dataset[slices(chunk_region(place, self.shape, self.chunks))])
            except DAMAGE as error:
                raise self.damaged(place, cause or error) from error

    def _fetch(self, handle: Handle, place: Index) -> tuple[int, bytes] | None:
        start = tuple(i * size for i, size in zip(place, self.chunks, strict=True))
        with handle() as dataset:
            try:
                found: tuple[int, bytes] = dataset.id.read_direct_chunk(start)
            except (*DAMAGE, MemoryError):  # Any of these, for a chunk that is not stored.
                return None
        return found

    def _read_region(self, handle: Handle, region: Region) -> NDArray[Any]:
        # Where the mappings of a virtual dataset overlap, HDF5 may leave its gaps unfilled.
        values = np.full(shape_of(region), self.fill, self.dtype)
        with handle() as dataset:
            try:
                dataset.read_direct(values, slices(region))
            except DAMAGE as error:
                raise JobError(
                    f"{self.name}: reading {show_region(region)} failed: {error}."
                ) from error
        return values

    def _is_at_edge(self, place: Index) -> bool:
        axes = zip(place, self.chunks, self.shape, strict=True)
        return any((i + 1) * size > n for i, size, n in axes)

    def damaged(self, place: Index, cause: object) -> JobError:
        where = show_region(chunk_region(place, self.shape, self.chunks))
        return JobError(
            f"{self.name}: the chunk at {where} is damaged ({cause}). Copy or write the file again."
        )


@dataclass(frozen=True)
class _IndexedChunks:
    """This class reads filtered chunks at their offsets in the file."""

    storage: Storage
    pipeline: Pipeline
    index: ChunkIndex
    files: OpenFiles
    file: FileVersion

    def stored(self, place: Index) -> tuple[int, Bytes]:
        offset, size, mask = self.index.item(place)
        if not 0 < size <= self.file.size - offset:
            raise self.storage.damaged(place, "it lies past the end of the file")
        return mask, self._read([(offset, size)])[0]

    def decode(self, places: Sequence[Index], rows: Bytes) -> list[int]:
        """Decode chunks into rows. Return those that are absent, damaged or perhaps unfiltered."""
        extents, left = {}, []
        for number, (offset, size, mask) in enumerate(map(self.index.item, places)):
            is_stored = offset and 0 < size <= self.file.size - offset
            if mask or not is_stored or size == self.pipeline.chunk_bytes:
                left.append(number)
            else:
                extents[number] = offset, size
        stored = self._read(list(extents.values())) if extents else []
        for number, data in zip(extents, stored, strict=True):
            try:
                self.pipeline.decode_into(data, rows[number])
            except ValueError:
                left.append(number)
        return left

    def _read(self, extents: list[tuple[int, int]]) -> list[Bytes]:
        with self.files.raw(self.file) as opened:
            return raw.read_extents(opened, extents)


@dataclass(frozen=True)
class _UnfilteredReader:
    """This reader takes each chunk as a flat array, and reads it straight into the tile."""

    storage: Storage
    offsets: NDArray[np.int64]
    files: OpenFiles
    file: FileVersion

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        pieces: list[Piece] = []
        blanks = []
        for offset, part, target in self._runs(region, out):
            if offset:
                layout = RawLayout(offset, (len(target), *self.storage.chunks), self.storage.dtype)
                pieces += raw.read_pieces(layout, part, target, room=out.nbytes)
            else:
                blanks.append(target)
        return flat_tasks(self.files, self.file, pieces) + fill_tasks(blanks, self.storage.fill)

    def _runs(
        self, region: Region, out: NDArray[Any]
    ) -> Iterator[tuple[int, Region, NDArray[Any]]]:
        """Yield runs of chunks that follow each other along one axis and in the file.

        Each has its offset, its region in a stack of chunks, and its target as such a stack.
        """
        shape, chunks = self.storage.shape, self.storage.chunks
        axis = max((a for a, size in enumerate(chunks) if size < shape[a]), default=0)
        chunk_bytes = RawLayout(0, chunks, self.storage.dtype).nbytes
        for part, across, within in chunk_boxes(region[axis], chunks[axis]):
            box = out[(slice(None),) * axis + (part,)]
            split = (*box.shape[:axis], len(across), len(within), *box.shape[axis + 1 :])
            stacks = np.moveaxis(box.reshape(split), axis, 0)
            first = (*region[:axis], within, *region[axis + 1 :])
            for place, in_chunk, in_region in shares(first, regular_edges(shape, chunks)):
                offsets = view(self.offsets, place[:axis])[across.start : across.stop].ravel()
                breaks = offsets[1:] != np.where(offsets[:-1], offsets[:-1] + chunk_bytes, 0)
                ends = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(offsets)]
                inner = [range(span.start, span.stop) for span in in_chunk]
                for begin, end in pairwise(ends):
                    target = stacks[(slice(begin, end), *in_region)]
                    yield offsets.item(begin), (range(end - begin), *inner), target
