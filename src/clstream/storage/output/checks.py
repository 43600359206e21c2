"""This module makes every check on a job's outputs that can come before any work."""

import os
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from clstream import system
from clstream.errors import InputError
from clstream.graph.io import Sink, Source
from clstream.storage.adapters.array_sink import ArraySink
from clstream.storage.adapters.hidden_inputs import check_visible
from clstream.storage.adapters.open_arrays import arrays_behind, file_of, shares_data
from clstream.storage.io.versions import Versioned
from clstream.storage.io.watch import InputWatch
from clstream.storage.output import permissions
from clstream.storage.output.apart import check_apart, files_written
from clstream.storage.output.base import Destination, FileSink
from clstream.storage.output.disk import (
    Identity,
    bytes_used,
    identities,
    is_locked,
    nearest_existing,
)
from clstream.storage.output.provenance import Provenance
from clstream.units import KIB, show_bytes

__all__ = ["OutputChecks", "Provenance", "check_not_read"]

# A file's structures and its journal need this. HDF5 crashes if it runs out of space.
_SPARE_BYTES = 128 * KIB


class OutputChecks:
    """This checks a job's outputs, and sorts them into those that are done and the rest.

    A `Job` makes it before planning, and gives it to the `JobState`. The constructor refuses
    whatever would fail later or lose data.
    """

    def __init__(
        self,
        sinks: Sequence[Sink],
        sources: Sequence[Source],
        provenances: Sequence[Provenance],
        *,
        overwrite: bool,
        threads: int | None = None,
    ) -> None:
        self.sinks = tuple(sinks)
        self.done: set[Sink] = set()
        """These sinks already hold this job's result."""
        self.destinations: list[Destination[Any]] = []
        """These files and folders are to be written."""
        self.finished: list[Destination[Any]] = []
        """These files and folders need nothing more."""
        self.notes: list[str] = []
        """The plan shows these notes to the user."""
        check_apart(self.sinks)
        check_not_read(self.sinks, sources)
        # Zarr reads a missing chunk as zeros, also where dask or xarray does the reading.
        behind = (file for source in sources for file in _files_behind(source))
        self.inputs = InputWatch(sources, filter(Path.is_dir, behind))
        self._sources = sources
        self.provenances: dict[FileSink, Provenance] = {}
        # An outdated token would make an earlier run's work count as this one's.
        for source in sources if any(isinstance(sink, FileSink) for sink in sinks) else ():
            if isinstance(source, Versioned):
                source.check_unchanged()
        by_path: defaultdict[Path, list[FileSink]] = defaultdict(list)
        for sink, provenance in zip(sinks, provenances, strict=True):
            if isinstance(sink, FileSink):
                contents = provenance.fingerprint and self.inputs.digest(provenance.source_tokens)
                self.provenances[sink] = provenance._replace(contents=contents or "")
                by_path[sink.path].append(sink)
        for path, group in by_path.items():
            with _checking(path):
                self._add(group, overwrite)
        for destination in self.destinations:
            destination.threads = threads
        check_not_read((), sources, self.destinations)
        self._check_space()

    @property
    def disk_bytes(self) -> int:
        """The outputs need this space while they are written, if nothing compresses."""
        return sum(destination.most_bytes for destination in self.destinations)

    @cached_property
    def _open_files(self) -> dict[Identity, bool]:
        return system.open_files()

    @cached_property
    def _read(self) -> set[Identity]:
        return identities(file for source in self._sources for file in _files_read(source))

    def _add(self, sinks: list[FileSink], overwrite: bool) -> None:
        removed = []
        for sink in sinks:
            found = sink.found(self.provenances[sink])
            if found is None:
                continue
            if overwrite:
                removed.append(sink.occupant())
            elif not found:
                raise _exists(sink, self.provenances[sink])
            elif damage := sink.damage():
                raise InputError(
                    f"{sink.name} was made by this job, but has since been damaged or changed: "
                    f"{damage}. Set overwrite (--overwrite) to make it again."
                )
            else:
                self.done.add(sink)
        pending = [sink for sink in sinks if sink not in self.done]
        destination = sinks[0].destination(
            {sink: self.provenances[sink] for sink in pending or sinks}
        )
        if not pending:
            self.finished.append(destination)
            return
        removed += destination.spare(self._read)
        _check_writable(destination)
        if is_locked(destination.journal):
            raise being_written(destination.path)
        destination.check_free()
        destination.check_replaceable(self._open_files)
        destination.warnings += permissions.losses(destination.footprint)
        self.destinations.append(destination)
        if removed:
            self.notes.append(f"This job will remove and replace {', '.join(removed)}.")
        self.notes += destination.notes + destination.warnings

    def _check_space(self) -> None:
        disks: dict[int, list[Destination[Any]]] = {}
        for destination in self.destinations:
            disk = nearest_existing(destination.partial.parent).stat().st_dev
            disks.setdefault(disk, []).append(destination)
        for destinations in disks.values():
            free = shutil.disk_usage(nearest_existing(destinations[0].partial.parent)).free
            spare = sum(map(_spare_bytes, destinations))
            least = spare + sum(destination.least_bytes for destination in destinations)
            most = spare + sum(destination.most_bytes for destination in destinations)
            if free < most:
                # What an earlier run left is either continued or removed.
                free += sum(bytes_used(path) for d in destinations for path in d.leftovers())
            names = " and ".join(str(destination.path) for destination in destinations)
            if free < least:
                raise InputError(
                    f"Not enough space for {names}: {show_bytes(least)} is needed and "
                    f"{show_bytes(free)} is free. Free some, compress, or choose another disk."
                )
            if free < most:
                self.notes.append(
                    f"{names} may not fit: {show_bytes(most)} is needed if nothing compresses, "
                    f"and {show_bytes(free)} is free."
                )


def being_written(path: Path) -> InputError:
    return InputError(
        f"{path} is being written by another run. Wait for that to end, or choose another file."
    )


def _exists(sink: FileSink, provenance: Provenance) -> InputError:
    reasons = [f"In earlier versions, {reason}. " for _, reason in provenance.revisions]
    if sink.found(provenance._replace(contents="")):
        reasons = ["An input has other contents now, although its size and time are the same. "]
    return InputError(
        f"{sink.name} already exists, and is not known to be this job's result. "
        f"{''.join(reasons)}Set overwrite (--overwrite) to replace it, or choose another name."
    )


@contextmanager
def _checking(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror or error}.") from error


def _spare_bytes(destination: Destination[Any]) -> int:
    dims = [dim for sink in destination.provenances for dim in sink.settings.dims if dim]
    return _SPARE_BYTES + sum(np.asarray(dim.coordinates).nbytes for dim in dims)


def _check_writable(destination: Destination[Any]) -> None:
    places = destination.footprint
    for folder in {nearest_existing(path.parent) for path in (destination.partial, *places)}:
        if not folder.is_dir():
            raise InputError(
                f"{destination.path} cannot be made: {folder} is not a folder. Choose another path."
            )
        if not os.access(folder, os.W_OK | os.X_OK):
            raise InputError(
                f"{destination.path} cannot be made: the folder {folder} is not writable. "
                "Choose another, or change its permissions."
            )
    for place in places:
        if place.exists() and not os.access(place, os.W_OK):
            raise InputError(f"{place} is read-only. Choose another, or change its permissions.")


def check_not_read(
    sinks: Sequence[Sink], sources: Sequence[Source], destinations: Sequence[Destination[Any]] = ()
) -> None:
    """Refuse outputs, and temporary files of destinations, that would change an input."""
    outputs = [(sink.name, files_written(sink)) for sink in sinks]
    temporary = [(str(d.path), [d.partial, d.journal, d.scratch]) for d in destinations]
    written: dict[Identity, str] = {}
    around_written: dict[Identity, str] = {}
    for name, paths in outputs + temporary:
        written |= dict.fromkeys(identities(paths), name)
        around_written |= dict.fromkeys(identities(_above(paths)), name)
    targets = [sink.array for sink in sinks if isinstance(sink, ArraySink)]
    for source in sources if outputs or temporary else ():
        arrays = list(arrays_behind(getattr(source, "array", None)))
        if any(shares_data(target, array) for array in arrays for target in targets):
            raise InputError(
                f"The target is also an input ({source.name}), which a job never writes to. "
                "Store the result in another array."
            )
        files = _files_read(source)
        read, around_read = identities(files), identities(_above(files))
        # A Zarr array is a folder, so neither of the two may lie inside the other.
        clashes = [*map(written.get, read | around_read), *map(around_written.get, read)]
        for name in filter(None, clashes):
            raise InputError(
                f"{name} is in a file that the input {source.name} is read from, and a job "
                "never writes to what it reads. Choose another file for the output."
            )
        check_visible(source, outputs)


def _files_read(source: Source) -> set[Path]:
    return {*source.files, *_files_behind(source)}


def _files_behind(source: Source) -> Iterator[Path]:
    return filter(None, map(file_of, arrays_behind(getattr(source, "array", None))))


def _above(paths: Iterable[Path]) -> set[Path]:
    folders = {Path(os.path.realpath(path)).parent for path in paths}
    return {up for folder in folders for up in (folder, *folder.parents)}
