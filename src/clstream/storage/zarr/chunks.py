"""This module writes Zarr's chunk and shard files without the library's one event loop."""

from dataclasses import dataclass
from functools import partial
from itertools import count
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.io import Task
from clstream.graph.regions import Region, Shape, chunks_touching, overlap
from clstream.storage.codecs import filters
from clstream.storage.io.buffers import Bytes
from clstream.storage.output.chunking import Chunking
from clstream.storage.output.folders import FolderPart, FolderWriter
from clstream.storage.output.settings import Compression

_BLOSC_LZ4 = 1
BLOSC_SHUFFLES = ("noshuffle", "shuffle", "bitshuffle")


def blosc_settings(compression: Compression) -> tuple[int, int]:
    """Return the level and the shuffle. Zarr has LZ4 and bitshuffle only as parts of Blosc."""
    shuffle = 2 if compression.name == "bitshuffle" else int(compression.shuffle)
    return 5 if compression.level is None else compression.level, shuffle


def encode(compression: Compression | None, chunk: NDArray[Any], out: Bytes) -> Bytes:
    data = chunk.view(np.uint8)
    if compression is None:
        return data
    level = compression.level or 0
    if compression.name == "gzip":
        return filters.gzip_encode(data, (level,), out, as_file=True)
    if compression.name == "zstd":
        return filters.zstd_encode(data, (level,), out)
    settings = (0, 0, chunk.itemsize, 0, *blosc_settings(compression), _BLOSC_LZ4)
    return filters.blosc_encode(data, settings, out)


@dataclass(frozen=True, kw_only=True)
class ZarrPart(FolderPart):
    """This part is the folder of one array's chunks or shards."""

    folder: Path
    chunking: Chunking
    shards: Shape | None
    version: int
    raw_bytes: int | None
    """Each file has this size. It is None if the sizes differ."""
    separator: str = "."
    """In version 2, this stands between the numbers in a file's name."""

    def file(self, unit: Region) -> str:
        place = [str(span.start // len(span)) for span in unit]
        key = (self.separator.join(place) or "0") if self.version == 2 else "/".join(["c", *place])
        return f"{self.folder}/{key}"

    def open(self, sync: bool) -> "ZarrWriter":
        return ZarrWriter(self, sync)

    def looks_whole(self, file: Path) -> bool:
        size = file.stat().st_size
        return size > 0 and self.raw_bytes in (None, size)


class ZarrWriter(FolderWriter):
    """This writer encodes chunks, and stores each chunk or shard as one file."""

    def __init__(self, part: ZarrPart, sync: bool) -> None:
        super().__init__(part, sync)
        self._part = part

    def write(self, region: Region, data: NDArray[Any]) -> list[Task]:
        if self._part.shards:
            shards = chunks_touching(region, self._part.shards)
            return [task for shard in shards for task in self._shard_tasks(shard, region, data)]
        batches = self._part.chunking.batches(region, data)
        return [partial(self._store_chunks, batch, region, data) for batch in batches]

    def _store_chunks(self, batch: Region, region: Region, data: NDArray[Any]) -> None:
        for chunk, stored in self._part.chunking.encode(batch, region, data).items():
            self._put(chunk, [stored])

    def _shard_tasks(self, shard: Region, region: Region, data: NDArray[Any]) -> list[Task]:
        """Return tasks that each encode some of a shard's chunks. The last one writes the file."""
        batches = self._part.chunking.batches(overlap(shard, region), data)
        encoded: dict[Region, bytes] = {}
        finished = count(1)

        def store(batch: Region) -> None:
            for chunk, stored in self._part.chunking.encode(batch, region, data).items():
                encoded[chunk] = bytes(stored)
            if next(finished) == len(batches):
                self._put(shard, _shard(shard, self._part.chunking.chunks, encoded))
                encoded.clear()

        return [partial(store, batch) for batch in batches]


def _shard(shard: Region, chunks: Shape, encoded: dict[Region, bytes]) -> list[bytes]:
    """Return the chunks, then a table of their places and sizes. All ones mark an absent chunk."""
    index = np.full((prod(map(len, shard)) // prod(chunks), 2), (1 << 64) - 1, "<u8")
    pieces, address = [], 0
    for number, chunk in enumerate(chunks_touching(shard, chunks)):
        if stored := encoded.get(chunk):
            index[number] = address, len(stored)
            pieces.append(stored)
            address += len(stored)
    return [*pieces, filters.crc32c_encode(index.tobytes())]
