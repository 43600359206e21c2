"""A journal is a file to which records are appended. It is also the lock on an output."""

import json
import os
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

from clstream import system


class Journal:
    """This is an open journal. An `OutputState` holds it.

    Each line is the CRC-32 of a JSON object in hex, a space, and the object.
    """

    def __init__(self, path: Path, fd: int, has_lock: bool) -> None:
        self.path = path
        self.has_lock = has_lock
        """It is False on a file system without locks, where nothing keeps a second run out."""
        self._fd = fd

    @classmethod
    def acquire(cls, path: Path) -> "Journal | None":
        """Open or create a journal and lock it. Return None if another run has it."""
        while True:
            fd = system.open_file(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
            has_lock = system.has_locks(fd)
            if not system.try_lock(fd):
                os.close(fd)
                return None
            # The run before may have finished, and removed the file, since it was opened here.
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(fd), path.stat()):
                    return cls(path, fd, has_lock)
            os.close(fd)

    @property
    def is_empty(self) -> bool:
        return not os.fstat(self._fd).st_size

    def first_record(self) -> Any:
        """Return the header, or None if there is none."""
        return next((record for record, _ in self._read()), None)

    def replay(self) -> Generator[Any, None, None]:
        """Yield the records before the first damaged one, and then cut off what follows."""
        end = 0
        for record, end in self._read():  # noqa: B007
            yield record
        system.resize(self._fd, end)

    def append(self, records: Iterable[Any], sync: bool) -> None:
        texts = (json.dumps(record, separators=(",", ":")).encode() for record in records)
        data = memoryview(b"".join(b"%08x %s\n" % (zlib.crc32(text), text) for text in texts))
        while data:
            data = data[os.write(self._fd, data) :]
        if sync:
            system.sync(self._fd)

    def reset(self, sync: bool) -> None:
        system.resize(self._fd, 0)
        if sync:
            system.sync(self._fd)
            system.sync_path(self.path.parent)

    def close(self, remove: bool) -> None:
        try:
            if remove:
                self.path.unlink(missing_ok=True)
            # Closing alone would leave the lock with any child that was forked meanwhile.
            system.unlock(self._fd)
        finally:
            os.close(self._fd)

    def _read(self) -> Iterator[tuple[Any, int]]:
        # On SMB, only the descriptor that holds a file's lock can read it.
        with os.fdopen(self._fd, "rb", closefd=False) as file:
            file.seek(0)
            yield from _read(file)


def records_in(path: Path) -> Iterator[Any]:
    """Yield a journal's records without taking its lock."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        for record, _ in _read(file):
            yield record


def first_record(path: Path) -> Any:
    """Return a journal's header without taking its lock, or None if there is none."""
    return next(records_in(path), None)


def _read(file: BinaryIO) -> Iterator[tuple[Any, int]]:
    for line in file:
        text = line[9:-1]
        if line != b"%08x %s\n" % (zlib.crc32(text), text):
            return
        try:
            record = json.loads(text)
        except (ValueError, RecursionError):
            return
        yield record, file.tell()
