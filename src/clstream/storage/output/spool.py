"""A spool is a file to which any process appends encoded chunks, in any order."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream import system
from clstream.errors import JobError
from clstream.graph.io import Task
from clstream.graph.regions import Region, chunks_touching
from clstream.storage.io.raw import RawFile, read_into, write_from
from clstream.storage.io.samples import Extent, spread
from clstream.storage.output.base import ChunkRecords, ChunkTable, Part
from clstream.storage.output.chunking import Chunking, is_deflated
from clstream.storage.output.disk import descriptor, writing
from clstream.storage.output.mapped import is_worth_mapping, write_mapped
from clstream.units import MIB

# This keeps the writers of one process apart where the file system has no locks.
_growing = threading.Lock()


@dataclass(frozen=True)
class SpoolPart(Part):
    """This part is an array whose chunks are appended to a spool."""

    path: Path
    chunking: Chunking

    def open(self, sync: bool) -> "SpoolWriter":
        return SpoolWriter(self)

    def check_shareable(self) -> None:
        with descriptor(self.path, os.O_RDWR) as fd, system.taking_turns(fd) as is_locked:
            if not is_locked:
                raise JobError(
                    f"Workers cannot append chunks to {self.path}, because its file system has "
                    "no locks. Store as Zarr or without chunks and compression, or run the job "
                    "on one device."
                )

    def holds(self, regions: list[Region], chunk_table: ChunkTable) -> bool:
        return self.path.stat().st_size >= int(chunk_table.sum(axis=1).max(initial=0))

    def extents(self, regions: list[Region], chunks: ChunkRecords, most: int) -> list[Extent]:
        return [(chunks[at + 1], chunks[at + 2]) for at in spread(range(0, len(chunks), 3), most)]

    def blank_chunk_table(self) -> ChunkTable:
        return np.zeros((prod(self.chunking.grid), 2), np.uint64)


class Tail:
    """A tail hands out the space at a file's end, and never the same space twice.

    The file's size is the cursor that all processes share, so a worker that is thought dead but
    still writes cannot overwrite the chunks of others.
    """

    def __init__(self, path: Path) -> None:
        self.file = RawFile(system.open_among_writers(path), str(path))
        self._lock = threading.Lock()
        self._next = self._end = self._taken = 0

    def claim(self, size: int) -> int:
        with self._lock:
            if self._next + size > self._end:
                self._grow(size)
            address = self._next
            self._next += size
            self._taken += size
        return address

    def close(self) -> None:
        try:
            with self._lock_end() as size:
                if size == self._end:
                    system.resize(self.file.fd, self._next)
        finally:
            os.close(self.file.fd)

    def _grow(self, needed: int) -> None:
        with self._lock_end() as size:
            if size != self._end:
                self._next, self._taken = size, 0
            # Claiming ahead saves system calls. It leaves a hole if another writer comes between,
            # so only a writer that has long been alone claims much.
            end = self._next + needed + min(self._taken // 16, 64 * MIB)
            system.resize(self.file.fd, end)
            self._end = end

    @contextmanager
    def _lock_end(self) -> Iterator[int]:
        with writing(self.file.name), _growing, system.taking_turns(self.file.fd):
            yield os.fstat(self.file.fd).st_size


class SpoolWriter:
    """This writer appends chunks, and remembers where each went."""

    def __init__(self, part: SpoolPart) -> None:
        self._chunking = part.chunking
        self._tail = Tail(part.path)
        self._written: dict[int, tuple[int, int]] = {}

    def write(self, region: Region, data: NDArray[Any]) -> list[Task]:
        # Threads help only if they have something to encode.
        batches = [region] if is_deflated(data) else self._chunking.batches(region, data)
        return [partial(self._store, batch, region, data) for batch in batches]

    def chunk_records(self, region: Region) -> ChunkRecords:
        numbers = map(self._chunking.number, chunks_touching(region, self._chunking.chunks))
        return [field for number in numbers for field in (number, *self._written.pop(number))]

    def sync(self) -> None:
        system.sync(self._tail.file.fd)

    def close(self) -> None:
        self._tail.close()

    def _store(self, batch: Region, region: Region, data: NDArray[Any]) -> None:
        encoded = self._chunking.encode(batch, region, data)
        address = self._tail.claim(size := sum(map(len, encoded.values())))
        put = write_mapped if is_worth_mapping(self._tail.file, size) else write_from
        put(self._tail.file, address, list(encoded.values()))
        for chunk, stored in encoded.items():
            self._written[self._chunking.number(chunk)] = address, len(stored)
            address += len(stored)


def check_chunk_table(path: Path, chunk_table: ChunkTable) -> None:
    """Refuse to index chunks of which one is missing, or two lie on top of each other."""
    starts, sizes = chunk_table[np.argsort(chunk_table[:, 0])].T
    if not sizes.all() or (starts[:-1] + sizes[:-1] > starts[1:]).any():
        raise JobError(
            f"{path} has missing or overlapping chunks, as happens where file locks do not reach "
            "all workers. Remove it and run the job again, on one machine or to Zarr."
        )


@contextmanager
def spooled(path: Path, chunk_table: ChunkTable) -> Iterator[Iterator[bytes]]:
    """Give an iterator over the stored chunks, in C order."""

    def read(address: int, size: int) -> bytes:
        stored = np.empty(size, np.uint8)
        read_into(RawFile(fd, str(path)), int(address), [stored])
        return stored.tobytes()

    with descriptor(path) as fd:
        yield (read(*place) for place in chunk_table)
