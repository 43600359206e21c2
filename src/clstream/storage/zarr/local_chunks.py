"""This module reads a Zarr array's chunk and shard files, without the library's one event loop."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from clstream import system
from clstream.errors import JobError
from clstream.storage.codecs.filters import CutShortError, room_for
from clstream.storage.io import raw
from clstream.storage.io.buffers import Bytes, temporary
from clstream.storage.io.cache import LRUCache
from clstream.storage.io.raw import RawFile
from clstream.storage.io.readers import Index
from clstream.storage.output.disk import descriptor
from clstream.storage.zarr.chunk_format import ChunkFormat
from clstream.units import KIB, MIB


class LocalChunks:
    """This decodes the chunks in a folder. It leaves to zarr any that is damaged or unusual."""

    def __init__(
        self,
        folder: Path,
        chunk_format: ChunkFormat,
        fill: object,
        damaged: Callable[[Index, Exception], JobError],
    ) -> None:
        self._format, self._codecs = chunk_format, chunk_format.codecs
        self._name = f"{str(folder).replace('%', '%%')}/{chunk_format.key}"
        self._fill, self._damaged = fill, damaged
        self._indexes = LRUCache[NDArray[np.uint64]](16 * MIB, lambda index: index.nbytes + KIB)

    def decode(self, places: Sequence[Index], rows: Bytes) -> list[int]:
        """Put each chunk into its row, and return the rows for which that failed."""
        if not self._format.is_sharded:
            return self._decode_files(places, rows)
        shards: dict[Index, dict[Index, int]] = defaultdict(dict)
        for number, place in enumerate(places):
            shards[self._format.file_of(place)][place] = number
        failed: list[int] = []
        for shard, numbers in shards.items():
            name, own = self._name % shard, {place: rows[n] for place, n in numbers.items()}
            try:
                with descriptor(name) as fd:
                    is_whole = self._decode_shard(shard, RawFile(fd, name), own)
                failed += [] if is_whole else numbers.values()
            except FileNotFoundError:
                self._fill_blank(*own.values())
            except OSError:
                failed += numbers.values()
        return failed

    def _decode_files(self, places: Sequence[Index], rows: Bytes) -> list[int]:
        """Decode chunks that each have a file. The loop needs the interpreter, so it is short."""
        # Asking for too much saves a call that would find a file's size.
        data, is_raw, failed = temporary("stored", room_for(rows.shape[1])), self._codecs.is_raw, []
        for number, (place, row) in enumerate(zip(places, rows, strict=True)):
            try:
                fd = system.open_file(self._name % place, os.O_RDONLY)
                try:
                    size = system.read_into_at(fd, [row, data] if is_raw else [data], 0)
                finally:
                    os.close(fd)
            except FileNotFoundError:
                self._fill_blank(row)
                continue
            except OSError:
                size = 0
            if is_raw:
                is_whole = size == len(row)
            else:
                is_whole = 0 < size < len(data) and self._decode(place, data[:size], row)
            if not is_whole:
                failed.append(number)
        return failed

    def _decode_shard(self, place: Index, file: RawFile, rows: dict[Index, Bytes]) -> bool:
        try:
            index = self._indexes.get(place, partial(self._read_index, file))
        except Exception:  # Each codec has errors of its own.
            return False
        spans = self._format.spans(index, rows)
        self._fill_blank(*(row for chunk, row in rows.items() if chunk not in spans))
        if not all(0 < len(span) <= room_for(self._codecs.nbytes) for span in spans.values()):
            return False
        extents = [(span.start, len(span)) for span in spans.values()]
        stored = raw.read_extents(file, extents) if extents else []
        return all(map(self._decode, spans, stored, map(rows.__getitem__, spans)))

    def _decode(self, place: Index, data: Bytes, row: Bytes) -> bool:
        try:
            return self._codecs.decode_into(data, row)
        except CutShortError as error:
            raise self._damaged(place, error) from error

    def _read_index(self, file: RawFile) -> NDArray[np.uint64]:
        part = self._format.index_part
        data = np.empty(len(part), np.uint8)
        raw.read_into(file, part.start % os.fstat(file.fd).st_size, [data])
        return self._format.index(data)

    def _fill_blank(self, *rows: Bytes) -> None:
        for row in rows:
            row.view(self._codecs.dtype)[:] = self._fill
