"""This module checks that files are still as they were when a source was described."""

import hashlib
import os
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, TypeVar, runtime_checkable

from clstream import system
from clstream.errors import InputError, JobError
from clstream.storage.io.raw import RawFile

T = TypeVar("T")

# A job may read more files than a process can have open, so all readers share this allowance.
_kept_open = threading.Semaphore(128)


class FileVersion(NamedTuple):
    """A version is a file's size and time at one moment. The file's source holds it."""

    path: Path
    size: int
    modified: int | None
    """This is None where only the size is checked."""

    @classmethod
    def of(cls, path: Path) -> "FileVersion":
        return cls(path.absolute(), *size_and_time(path))

    def check(self) -> None:
        try:
            now = FileVersion.of(self.path)
        except InputError as error:
            raise JobError(f"{error} It was there when the input was opened.") from error
        if now.size != self.size or self.modified not in (None, now.modified):
            raise changed(self.path)


@runtime_checkable
class Versioned(Protocol):
    """A versioned source knows the versions of its files."""

    def check_unchanged(self) -> None:
        """Fail if any file behind the source's token has changed since it was opened."""


def size_and_time(path: str | Path) -> tuple[int, int]:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    return status.st_size, status.st_mtime_ns


def changed(name: object) -> JobError:
    return JobError(
        f"{name} has changed since it was opened. Wait until it is written in full, "
        "then open it again."
    )


def token_of(versions: Iterable[FileVersion], *details: object) -> str:
    facts = [(os.path.realpath(path), size, modified) for path, size, modified in versions]
    return hashlib.sha256(repr((facts, details)).encode()).hexdigest()[:32]


class OpenFiles:
    """A reader keeps its handles here. Each file is checked at its first use and at the end."""

    def __init__(self, *versions: FileVersion) -> None:
        self._used = set(versions)
        self._kept: dict[Hashable, AbstractContextManager[Any]] = {}
        self._stack = ExitStack()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._check()
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._lock:
            self._kept.clear()
            self._stack.close()
        if failure is None:
            self._check()

    def use(self, *versions: FileVersion) -> None:
        """Check these files now, and again when the reader closes."""
        for version in versions:
            version.check()
        with self._lock:
            self._used.update(versions)

    def raw(self, file: FileVersion) -> AbstractContextManager[RawFile]:
        return self.handle(file, None, partial(_open_raw, file.path))

    def handle(
        self, file: FileVersion, name: str | None, opener: Callable[[], AbstractContextManager[T]]
    ) -> AbstractContextManager[T]:
        """Return a handle on something in a file. If too many are kept, each use opens its own."""
        if (kept := self._kept.get((file, name))) is not None:
            return kept
        self.use(file)
        with self._lock:
            if (file, name) not in self._kept:
                if not _kept_open.acquire(blocking=False):
                    return opener()
                self._stack.callback(_kept_open.release)
                self._kept[file, name] = nullcontext(self._stack.enter_context(opener()))
            return self._kept[file, name]

    def _check(self) -> None:
        for version in self._used:
            version.check()


@contextmanager
def _open_raw(path: Path) -> Iterator[RawFile]:
    try:
        fd = system.open_file(path, os.O_RDONLY)
    except OSError as error:
        raise JobError(f"{path} cannot be read: {error.strerror}.") from error
    try:
        yield RawFile(fd, str(path))
    finally:
        os.close(fd)
