"""Some outputs have a file for each chunk, shard or frame."""

import os
import zlib
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from math import prod
from operator import attrgetter, floordiv, mul
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from clstream import system
from clstream.graph.io import Task
from clstream.graph.regions import Region, Shape, ceil_div, chunks_touching, dense_strides
from clstream.storage.output import permissions
from clstream.storage.output.base import ChunkRecords, ChunkTable, Destination, Part, S
from clstream.storage.output.disk import clear_folder, descriptor, writing
from clstream.units import KIB

_SYNCS_AT_ONCE = 16
# A file's checksum in the journal covers this many bytes at each of its ends.
_END_BYTES = 2 * KIB
_start = attrgetter("start")


class FolderDestination(Destination[S]):
    """This destination has a folder as its partial.

    Each attempt has its own subfolder, so a worker of an earlier attempt reaches nothing.
    """

    is_folder = True

    def create(self, attempt: str) -> dict[S, int]:
        (self.partial / attempt).mkdir(parents=True)
        for folder in (self.content(attempt), self.drafts(attempt)):
            folder.mkdir()
        return dict.fromkeys(self.provenances, 0)

    def protect(self, path: Path) -> None:
        if self.is_private:
            permissions.make_private(path)

    def clear(self) -> None:
        clear_folder(self.partial)

    def content(self, attempt: str) -> Path:
        return self.partial / attempt / "content"

    def drafts(self, attempt: str) -> Path:
        return self.partial / attempt / "drafts"


@dataclass(frozen=True, kw_only=True)
class FolderPart(Part):
    """This part has one file for each unit: a chunk, a shard or a frame."""

    shape: Shape
    unit: Shape
    drafts: Path

    @abstractmethod
    def file(self, unit: Region) -> str:
        """Return the path of a unit's file. With many small files, `Path` would be too slow."""

    @abstractmethod
    def looks_whole(self, file: Path) -> bool:
        """Tell whether a file seems complete, if the journal is of 0.1.0 and lacks its size."""

    def number(self, unit: Region) -> int:
        """Return a unit's place in C order."""
        return sum(map(mul, map(floordiv, map(_start, unit), self.unit), self._strides))

    def holds(self, regions: list[Region], chunk_table: ChunkTable) -> bool:
        return self.drafts.is_dir()

    def lost(self, regions: list[Region], chunk_table: ChunkTable, most_read: int) -> list[Region]:
        units = (unit for region in regions for unit in chunks_touching(region, self.unit))
        every = ceil_div(len(chunk_table), most_read)
        return [
            unit
            for count, unit in enumerate(units)
            if not self._has(unit, chunk_table, reads=count % every == 0)
        ]

    def blank_chunk_table(self) -> ChunkTable:
        return np.zeros((prod(self._grid), 2), np.uint64)

    def written_file(self, unit: Region) -> str:
        """Return the place where a unit is now."""
        return self.file(unit)

    @property
    def _grid(self) -> Shape:
        return tuple(map(ceil_div, self.shape, self.unit))

    @cached_property
    def _strides(self) -> Shape:
        return dense_strides(self._grid)

    def _has(self, unit: Region, chunk_table: ChunkTable, reads: bool) -> bool:
        file = self.written_file(unit)
        checksum, size = chunk_table[self.number(unit)].tolist()
        try:
            if not size:
                return self.looks_whole(Path(file))
            if not reads:
                return bool(os.stat(file).st_size == size)  # noqa: PTH116
            return stamp_of(file) == (checksum, size)
        except FileNotFoundError:
            return False


def stamp_of(file: str) -> tuple[int, int]:
    """Return the checksum and the size that the journal has of a file that is whole."""
    with descriptor(file) as fd:
        size = os.fstat(fd).st_size
        head = system.read_at(fd, _END_BYTES, 0)
        tail = system.read_at(fd, _END_BYTES, max(0, size - _END_BYTES))
    return zlib.crc32(head + tail), size


class FolderWriter(ABC):
    """This writer stores files. It replaces one by renaming, so two writers may do so at once.

    A job's first run writes new ones in place, as a file system renames only one file at a time.
    """

    def __init__(self, part: FolderPart, sync: bool) -> None:
        self._files = part
        # After an earlier run, the journal may list a lost file without knowing its size.
        self._is_first = not any(part.drafts.with_name("content").glob("*"))
        self._unsynced: deque[str] = deque(maxlen=None if sync else 0)
        self._written: dict[int, tuple[int, int]] = {}

    @abstractmethod
    def write(self, region: Region, data: NDArray[Any]) -> list[Task]: ...

    def chunk_records(self, region: Region) -> ChunkRecords:
        numbers = map(self._files.number, chunks_touching(region, self._files.unit))
        return [field for number in numbers for field in (number, *self._written.pop(number))]

    def sync(self) -> None:
        if self._unsynced:
            files = [Path(self._unsynced.popleft()) for _ in range(len(self._unsynced))]
            sync_files(files, self._files.drafts.parent.parent)

    def close(self) -> None:  # noqa: B027
        pass

    def _put(self, unit: Region, pieces: Sequence[bytes | memoryview]) -> None:
        path = self._files.file(unit)
        try:
            if not (self._is_first and _try_to_write_new(path, pieces)):
                self._replace(path, pieces)
        except OSError:
            with writing(path):
                raise
        if len(pieces) == 1:
            ends = bytes(pieces[0][:_END_BYTES]) + pieces[0][-_END_BYTES:]
        else:
            ends = b"".join([piece[:_END_BYTES] for piece in pieces])[:_END_BYTES]
            ends += b"".join([piece[-_END_BYTES:] for piece in pieces])[-_END_BYTES:]
        self._written[self._files.number(unit)] = zlib.crc32(ends), sum(map(len, pieces))
        self._unsynced.append(path)

    def _replace(self, path: str, pieces: Sequence[bytes | memoryview]) -> None:
        # This fails once another attempt has taken over, so that no removed folder is made again.
        _write_new(draft := self._files.drafts / uuid4().hex, pieces)
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(path)


def _try_to_write_new(path: str, pieces: Sequence[bytes | memoryview]) -> bool:
    """Write a file. Return False instead if it exists, or if its folder does not."""
    try:
        _write_new(path, pieces)
    except (FileExistsError, FileNotFoundError):
        return False
    return True


def _write_new(path: str | Path, pieces: Sequence[bytes | memoryview]) -> None:
    """Write a file that must not exist. This takes fewer system calls than `open` does."""
    fd = system.open_file(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL)
    try:
        for piece in pieces:
            written = 0
            while written < len(piece):
                written += os.write(fd, piece[written:])
    finally:
        os.close(fd)


def sync_files(files: list[Path], top: Path) -> None:
    """Force files to disk, and the folders that lead to them from `top`."""
    folders = {up for folder in {file.parent for file in files} for up in (folder, *folder.parents)}
    paths = [*files, *(up for up in folders if up.is_relative_to(top))]
    # A file system commits syncs that arrive together as one.
    with ThreadPoolExecutor(_SYNCS_AT_ONCE, "clstream-sync") as pool:
        list(pool.map(system.sync_path, paths))
