"""This module takes one output from creating or resuming its partial to publishing it."""

import threading
from contextlib import ExitStack, closing
from math import prod
from typing import Any
from uuid import uuid4

from clstream import system
from clstream.errors import InputError, JobError
from clstream.graph.io import Sink
from clstream.graph.regions import Region, size_of
from clstream.runtime.resume.counts import Counts
from clstream.runtime.resume.journal import Journal
from clstream.runtime.resume.leftovers import remove_assembled
from clstream.runtime.resume.records import (
    Boot,
    CountRecord,
    FileIdentity,
    Header,
    Restart,
    Sample,
    SinkRecord,
    StartAfresh,
    checked_header,
)
from clstream.runtime.resume.writers import BriefWriter, Remote
from clstream.runtime.resume.written_work import WrittenRegions, WrittenWork
from clstream.storage.output.base import (
    ChunkRecords,
    Destination,
    FileSink,
    PartWriter,
)
from clstream.storage.output.checks import being_written
from clstream.storage.output.disk import Identity, writing

# How many records' samples, and how many files of a folder, are read back. A run that resumes
# reads many, because the partial may be weeks old. One that ends reads a few.
_RESUMING, _SEALING = (256, 1 << 16), (16, 64)


class OutputState:
    """An output's state holds its `Journal`, which is its lock, its `WrittenWork` and its writers.

    A `JobState` holds one for each output file and each file in scratch.
    """

    work: WrittenWork
    """`open` sets this."""

    def __init__(
        self, destination: Destination[Any], done: set[str], sync: bool, is_frugal: bool = False
    ) -> None:
        """Take the lock. `done` names the arrays that the destination already holds.

        If it `is_frugal`, the journal is the only file that it keeps open.
        """
        self.destination = destination
        self.notes: list[str] = []
        self.writers: dict[Sink, PartWriter] = {}
        self._done, self._sync, self._is_frugal = done, sync, is_frugal
        self._synced: list[tuple[FileSink, WrittenRegions]] = []
        self._unrecorded: dict[FileSink, WrittenRegions] = {}
        self._lock = threading.Lock()
        self._is_over = False
        self._writing, self._holding, self._guard = ExitStack(), ExitStack(), ExitStack()
        with writing(destination.path), ExitStack() as stack:
            destination.partial.parent.mkdir(parents=True, exist_ok=True)
            journal = Journal.acquire(destination.journal)
            if journal is None:
                raise being_written(destination.path)
            self._journal = journal
            self.warnings = destination.warnings + [_no_locks(destination)] * (not journal.has_lock)
            stack.callback(lambda: journal.close(remove=self._is_over or journal.is_empty))
            if not is_frugal:
                stack.enter_context(self._guard).enter_context(destination.guarded())
            if not destination.is_unchanged():
                raise InputError(f"{destination.path} has just been written by another run.")
            self._holding = stack.pop_all()

    def open(self) -> None:
        """Continue the partial if that is possible, or else make a new one."""
        with writing(self.destination.path):
            if self._journal.is_empty or not self._can_resume():
                self._create()
            for sink, part in self.work.parts.items():
                if self._is_frugal and not self.destination.is_folder:
                    self.writers[sink] = BriefWriter(sink.name, part, self._sync)
                else:
                    self.writers[sink] = self._writing.enter_context(closing(part.open(self._sync)))

    def remote(self, sink: Any) -> Remote:
        self.work.parts[sink].check_shareable()
        return Remote(
            sink.name, self.work.parts[sink], self._journal.path, self.work.header.attempt
        )

    def remaining(self, sink: Sink) -> list[Region]:
        with self._lock:
            return self.work.regions[sink].missing(sink.shape)

    def finished(self, sink: Any, region: Region, chunk_records: ChunkRecords | None) -> None:
        if chunk_records is None:
            chunk_records = self.writers[sink].chunk_records(region)
        with self._lock:
            self.work.add(sink, [region], chunk_records)
            unrecorded = self._unrecorded.setdefault(sink, WrittenRegions())
            unrecorded.regions.add(region)
            unrecorded.chunks += chunk_records

    def sync(self) -> None:
        """Force finished regions to disk. Those that finish meanwhile wait for the next call."""
        with self._lock:
            batch, self._unrecorded = self._unrecorded, {}
        for sink in batch if self._sync else ():
            with writing(self.destination.path):
                self.writers[sink].sync()
        self._synced += batch.items()

    def record_counts(self, changes: Counts) -> None:
        """Add changed counts of values that did not fit to the journal."""
        records = [CountRecord.of(*change).model_dump() for change in changes.items()]
        with writing(self.destination.path):
            self._journal.append(records, self._sync)

    def record(self) -> None:
        """Add the regions that `sync` has covered to the journal."""
        synced, self._synced = self._synced, []
        if synced:
            with writing(self.destination.path):
                self._journal.append([self.work.as_record(*pair) for pair in synced], self._sync)

    def seal(self, open_files: dict[Identity, bool]) -> None:
        """Finish the output beside its place, and check that nothing is lost by publishing it."""
        destination = self.destination
        for sink in self.work.parts:
            if self.remaining(sink):
                raise JobError(f"{sink.name} is not complete, so it was not put in place.")
        with writing(destination.path):
            self._writing.close()
            if self.work.lost(*_SEALING) != {}:
                raise JobError(
                    f"{destination.partial} has lost data while the job ran. Run the job again."
                )
            self._sealed = destination.seal(
                self.work.addresses, self.work.chunk_tables, self.work.header.attempt
            )
            if self._sync:
                destination.sync(self._sealed)
            if not destination.is_unchanged():
                raise JobError(
                    f"{destination.path} was changed by something else while the job ran, so it "
                    "was not replaced. Run the job again."
                )
            try:
                destination.check_replaceable(open_files)
            except InputError as error:
                raise JobError(f"{error} The same job then ends without more work.") from None

    def publish(self) -> None:
        with writing(self.destination.path):
            if not system.REPLACES_OPEN_FILES:
                self._guard.close()
            self.destination.publish(self._sealed, self._sync)

    def retire(self) -> None:
        """Remove all that is left of the partial. `close` then removes the journal too."""
        with writing(self.destination.path):
            self._writing.close()
            self.destination.announce()
            remove_assembled(self.destination, self.work.header)
            self.destination.clear()
        self._is_over = True

    def close(self) -> None:
        with writing(self.destination.path), self._holding:
            self._writing.close()

    def _create(self) -> None:
        destination, partial, attempt = self.destination, self.destination.partial, uuid4().hex
        remove_assembled(destination, self._journal.first_record())
        self._journal.reset(self._sync)
        destination.clear()
        try:
            addresses = destination.create(attempt)
            destination.protect(partial)
            if self._sync:
                destination.sync(partial)
        except BaseException:
            destination.clear()
            raise
        sink_records = {
            sink.inner: SinkRecord.of(sink, provenance, addresses[sink])
            for sink, provenance in destination.provenances.items()
        }
        size = 0 if destination.is_folder else partial.stat().st_size
        header = Header(
            attempt=attempt,
            size=size,
            basis=destination.basis,
            sinks=sink_records,
            unsynced=self._unsynced(),
            structure=Sample.of(partial, destination.structure(addresses, size)),
            identity=None
            if destination.is_folder
            else FileIdentity.of(partial, destination.journal),
        )
        self._journal.append([header.model_dump()], self._sync)
        self.work = WrittenWork(destination, header)

    def _can_resume(self) -> bool:
        try:
            self._resume()
        except StartAfresh as reason:
            self.notes.append(f"Starting {self.destination.path} afresh: {reason}.")
            return False
        return True

    def _resume(self) -> None:
        with closing(self._journal.replay()) as records:
            header = checked_header(next(records, None), self.destination, self._done)
            self.work = WrittenWork(self.destination, header)
            self.work.replay(records, self._done)
        unsynced = self.work.unsynced
        if unsynced and unsynced.has_ended():
            raise StartAfresh("it was written with sync off, and the machine has restarted since")
        lost = self.work.lost(*_RESUMING)
        if lost is None or not self.work.has_readable_record():
            raise StartAfresh(f"{self.destination.partial.name} is missing or has lost data")
        if unsynced and self._sync:
            system.sync_tree(self.destination.partial)
        contents = {sink.inner: p.contents for sink, p in self.destination.provenances.items()}
        restart = Restart(unsynced=self._unsynced(), contents=contents)
        self._journal.append([restart.model_dump()], self._sync)
        for sink, units in lost.items():
            self.work.regions[sink].remove(units)
            count = f"{len(units):,} of its files"
            self.notes.append(f"{sink.name} has lost data, so {count} will be written again.")
        for sink in self.work.parts:
            if written := prod(sink.shape) - sum(map(size_of, self.remaining(sink))):
                percent = 100 * written // prod(sink.shape)
                self.notes.append(f"Continuing {sink.name}: {percent}% is already written.")

    def _unsynced(self) -> Boot | None:
        return None if self._sync else Boot.current()


def _no_locks(destination: Destination[Any]) -> str:
    return (
        f"The file system of {destination.path.parent} has no locks, so nothing stops two runs "
        "from writing the same output. Start only one at a time."
    )
