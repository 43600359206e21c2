"""This module notices that a job's inputs have changed, during a run and between runs."""

import os
import stat
import time
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from clstream import system
from clstream.errors import InputError, JobError
from clstream.graph.io import Source
from clstream.storage.io.samples import sampled_checksum, spread
from clstream.units import KIB

# These numbers decide what a stored digest covers, so they never change.
_PIECES, _PIECE_BYTES, _LEAST_PIECE_BYTES = 128, 32 * KIB, 4 * KIB
_MOST_SAMPLED_IN_A_FOLDER = 256
# The pause after a check is this many times as long as the check, which can be slow.
_PAUSE = 50


class _Status(NamedTuple):
    """A status has hashes of what the file system says about a file, or a folder's files."""

    versions: int
    """This covers names, sizes and modification times."""
    change_times: int
    """No program can set these back, so they reveal a file that was changed and then restored."""
    access: int
    """This covers modes, owners and counts of links. Changing these moves the change time too."""

    def shows_writing_since(self, before: "_Status") -> bool:
        is_unexplained = self.change_times != before.change_times and self.access == before.access
        return self.versions != before.versions or is_unexplained


class InputWatch:
    """The watch remembers how the files behind a job's sources were when the job began.

    `OutputChecks` makes it. `JobState` calls `check` after work is done and before that work is
    recorded or published, so nothing that was read from a changed file is kept.
    """

    def __init__(self, sources: Iterable[Source], others: Iterable[Path] = ()) -> None:
        """Note the state of the sources' files, and of `others`, which another library reads."""
        self._files = {source.token: source.files for source in sources if source.durable}
        self._statuses: dict[Path, _Status] = {}
        self._sampled: dict[Path, list[tuple[str, int]]] = {}
        self._digests: dict[tuple[str, ...], str] = {}
        started = time.monotonic()
        for path in dict.fromkeys(chain(*self._files.values(), others)):
            sizes: list[tuple[str, int]] = []
            self._statuses[path] = _read_status(path, sizes)
            self._sampled[path] = spread(sorted(sizes), _MOST_SAMPLED_IN_A_FOLDER)
        self._due = _next_check(started)

    @property
    def is_due(self) -> bool:
        """This says whether a check now would keep the checks to a small share of the time."""
        return time.monotonic() >= self._due

    def check(self) -> None:
        """Fail if any of the files has been written to, replaced or removed."""
        started = time.monotonic()
        for path, before in self._statuses.items():
            now = _read_status(path, [])
            if now.shows_writing_since(before):
                raise JobError(
                    f"{path} has changed since it was opened, so the work that was done after the "
                    "change is not kept. Wait until it is written in full, then run the job again."
                )
            self._statuses[path] = now
        self._due = _next_check(started)

    def version(self, source: Source) -> int:
        """Return a number that changes whenever a file of this source does, within one process."""
        return hash(tuple(self._statuses.get(path) for path in source.files))

    def digest(self, tokens: Iterable[str] | None = None) -> str:
        """Return a digest of about 4 MiB, spread through the files of these sources or of all.

        It tells apart files that have the same size and time. It is empty if there are no files.
        """
        wanted = tuple(sorted(set(self._files if tokens is None else tokens)))
        if wanted not in self._digests:
            paths = (path for token in wanted for path in self._files.get(token, ()))
            files = [file for path in paths for file in self._sampled[path]]
            checksums = [_checksum(name, size, len(files)) for name, size in files]
            digest = blake2b(repr(checksums).encode(), digest_size=8).hexdigest()
            self._digests[wanted] = digest if files else ""
        return self._digests[wanted]


def _next_check(started: float) -> float:
    return time.monotonic() + _PAUSE * (time.monotonic() - started)


def files_in(path: str | Path) -> Iterator[tuple[str, os.stat_result]]:
    """Yield a file, or every file below a folder, with its status."""
    status = os.stat(path)  # noqa: PTH116
    if not stat.S_ISDIR(status.st_mode):
        yield str(path), status
        return
    folders = [path]
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_dir():
                    folders.append(entry.path)
                else:
                    yield entry.path, entry.stat()


_access = attrgetter("st_mode", "st_uid", "st_gid", "st_nlink")


def _read_status(path: Path, sizes: list[tuple[str, int]]) -> _Status:
    """Look at a file or folder, and add the name and size of each file to `sizes`."""
    versions = change_times = access = 0
    try:
        for name, status in files_in(path):
            sizes.append((name, status.st_size))
            versions += hash((name, status.st_size, status.st_mtime_ns))
            change_times += hash((name, system.change_time(name, status)))
            access += hash((name, _access(status)))
    except OSError:  # The reader says what is wrong with a file that is missing from the start.
        return _Status(0, 0, 0)
    return _Status(versions, change_times, access)


def _checksum(name: str, size: int, among: int) -> int:
    pieces = max(1, _PIECES // among)
    piece_bytes = max(_LEAST_PIECE_BYTES, min(_PIECE_BYTES, _PIECES * _PIECE_BYTES // among))
    try:
        with open(name, "rb", buffering=0) as file:  # noqa: PTH123
            return sampled_checksum(file.fileno(), [(0, size)], pieces, piece_bytes)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}.") from error
