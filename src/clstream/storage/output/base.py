"""Every output format provides these classes. Sinks that share a file form one destination."""

import glob
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from clstream import system
from clstream.errors import InputError
from clstream.graph.io import Sink, Writer
from clstream.graph.regions import Region
from clstream.storage.io.samples import Extent
from clstream.storage.output import permissions
from clstream.storage.output.disk import Identity, identities, refuse_held_open, with_ending
from clstream.storage.output.provenance import Provenance
from clstream.storage.output.settings import OutputSettings

ChunkRecords = list[int]
"""Each chunk that was written has three numbers: its number, its address, and its size.

A chunk that is a file of its own has a checksum in place of an address. Data that is written by
position has no such records.
"""
ChunkTable = NDArray[np.uint64]
"""This table has a row for each chunk, with its address and its size."""


class PartWriter(Writer, Protocol):
    """A part's writer is what opening a `Part` gives."""

    def chunk_records(self, region: Region) -> ChunkRecords:
        """Return the records of a region. Ask once, after all of its tasks have run."""

    def sync(self) -> None:
        """Force what finished tasks wrote to disk."""

    def close(self) -> None: ...


class Part(ABC):
    """A part is the place of one sink's data within a partial output.

    A `Destination` makes it, and a `WrittenWork` holds it. It pickles, so workers can open it.
    """

    @abstractmethod
    def open(self, sync: bool) -> PartWriter:
        """Return a writer. `sync` says whether it will be asked to sync."""

    def check_shareable(self) -> None:  # noqa: B027
        """Refuse a part that several processes cannot write at the same time."""

    def holds(self, regions: list[Region], chunk_table: ChunkTable) -> bool:
        """Tell whether the partial can still be built on. If not, it is made again."""
        return True

    def lost(self, regions: list[Region], chunk_table: ChunkTable, most_read: int) -> list[Region]:
        """Return the written chunks that are damaged, if they can be written again one by one."""
        return []

    def extents(self, regions: list[Region], chunks: ChunkRecords, most: int) -> list[Extent]:
        """Return some of the extents of the partial that hold these written regions."""
        return []

    def blank_chunk_table(self) -> ChunkTable:
        return np.zeros((0, 2), np.uint64)


@dataclass(frozen=True, eq=False, kw_only=True)
class FileSink(Sink, ABC):
    """A file sink describes an array that a job stores at a location. It writes nothing."""

    path: Path
    settings: OutputSettings
    inner: str = ""
    """This is its name within the file, with no leading slash."""
    cautions: tuple[str, ...] = ()
    """The plan and the run show these warnings."""
    holds_others: ClassVar[bool] = False
    """It is true if other outputs may lie inside it."""
    inner_is_folder: ClassVar[bool] = False
    """It is true if `inner` names a folder. Some systems ignore the case of such a name."""

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def footprint(self) -> list[Path]:
        """Storing it replaces these files or folders."""
        return [self.path]

    @abstractmethod
    def found(self, provenance: Provenance) -> bool | None:
        """Return True if the place holds this result, False if another, and None if it is free.

        Raise an error if the place cannot be used even with `overwrite`.
        """

    def damage(self) -> str:
        """Say what is wrong with the result that `found` has recognised, if anything is."""
        return ""

    def occupant(self) -> str:
        """Name what is in its place now, for the plan."""
        return self.name

    @abstractmethod
    def destination(self, provenances: Mapping[Any, Provenance]) -> "Destination[Any]":
        """Return the file that takes these sinks, which have this one's format and path."""


S = TypeVar("S", bound=FileSink)


class Destination(ABC, Generic[S]):
    """A destination is a file or folder. It is built as a `.partial`, sealed, and then renamed.

    `OutputChecks` makes one for each path that a job writes, and an `OutputState` takes it through
    these steps. Until the renaming, every step can be repeated after a kill. The constructor
    writes nothing.
    """

    is_folder = False
    """This says whether the partial is a folder."""
    signatures: tuple[bytes, ...] = ()
    """A partial file starts with one of these. They tell it from a user's file of its name."""
    threads: int | None = None
    """`seal` computes with at most this many threads. None means one for each usable core."""

    def __init__(self, path: Path, provenances: Mapping[S, Provenance]) -> None:
        self.path = path
        self.provenances = provenances
        self.partial = with_ending(path, ".partial")
        self.notes: list[str] = []
        self.warnings = [text for sink in provenances for text in sink.cautions]
        self.basis: list[int] | None = None
        """These are the size and time of the file whose contents the partial copies, if any."""
        self.least_bytes = sum(sink.nbytes for sink in provenances if not sink.settings.compression)
        """This much space is certainly needed."""
        self.most_bytes = sum(sink.nbytes for sink in provenances)
        """This much space is needed if nothing compresses."""
        self._before = self._version()

    @property
    def journal(self) -> Path:
        return with_ending(self.partial, ".journal")

    @property
    def scratch(self) -> Path:
        """Intermediate results go here by default, if this is a job's first output."""
        return with_ending(self.partial, ".scratch")

    @property
    def footprint(self) -> list[Path]:
        """Publishing replaces these files or folders."""
        return list(dict.fromkeys(path for sink in self.provenances for path in sink.footprint))

    @property
    def is_private(self) -> bool:
        """This says whether what it replaces, or is added to, is closed to some users."""
        return permissions.is_private([self.path, *self.footprint])

    def assembled(self, attempt: str) -> Path:
        """Return the file in which `seal` builds an output that it cannot finish in place."""
        return with_ending(self.partial, f".{attempt[:9]}")

    def leftovers(self) -> list[Path]:
        """Return the large files of an earlier run, which the next continues or removes."""
        assembled = self.partial.parent.glob(glob.escape(self.partial.name) + ".?????????")
        return [self.partial, *assembled]

    def spare(self, read: Collection[Identity]) -> list[str]:
        """Plan to keep the files that the job reads. List what is removed with the old arrays."""
        return []

    @abstractmethod
    def create(self, attempt: str) -> dict[S, int]:
        """Make the partial. Return an address in it for each sink, which later steps are given."""

    def protect(self, path: Path) -> None:
        """Make a temporary file as private as the file that it will replace."""
        if self.path.exists():
            path.touch(0o600)
            permissions.inherit(self.path, path, extra_mode=0o600)

    def structure(self, addresses: Mapping[S, int], size: int) -> list[Extent]:
        """Return the extents of a new partial of this size that are never written again."""
        return []

    @abstractmethod
    def part(self, sink: S, address: int, attempt: str) -> Part: ...

    def seal(
        self, addresses: Mapping[S, int], chunk_table: Mapping[S, ChunkTable], attempt: str
    ) -> Path:
        """Finish a partial that has all its data, and return the path of the finished output."""
        return self.partial

    def sync(self, built: Path) -> None:
        """Force to disk what `create` or `seal` has built."""
        system.sync_path(built)
        system.sync_path(built.parent)

    def publish(self, sealed: Path, sync: bool) -> None:
        if self.path.exists():
            permissions.inherit(self.path, sealed)
        sealed.replace(self.path)
        if sync:
            system.sync_path(self.path.parent)

    def announce(self) -> None:
        """Do what must follow publishing. If the run is killed first, the next one does it."""

    def clear(self) -> None:
        """Remove the partial."""
        self.partial.unlink(missing_ok=True)

    def guarded(self) -> AbstractContextManager[None]:
        """Keep other programs from writing to what this job will replace."""
        return nullcontext()

    def check_free(self) -> None:
        """Refuse a file that another program has locked."""

    def check_replaceable(self, open_files: Mapping[Identity, bool]) -> None:
        """Refuse to replace a file if that loses data. This process has `open_files` open."""
        for path in self.footprint:
            refuse_held_open(path)
            # An empty file may be a temporary one, which is open only to keep its name.
            if any(map(open_files.get, identities([path]))) and path.stat().st_size:
                raise InputError(
                    f"{path} is open for writing in this process, and later writes to it would "
                    "be lost. Close it, or choose another file."
                )

    def is_unchanged(self) -> bool:
        """Tell whether the target is as it was when the job was checked."""
        return self._version() == self._before

    def _version(self) -> object:
        return version_of(self.path)


def version_of(path: Path) -> list[int] | None:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return [status.st_size, status.st_mtime_ns]


def holds_data(path: Path) -> bool:
    """Tell whether a file exists and is not empty. `mkstemp`, for one, leaves an empty file."""
    if not os.path.lexists(path):
        return False
    if not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Choose another name for the output.")
    return path.stat().st_size > 0
