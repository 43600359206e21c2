"""This module keeps the progress of a whole job across runs."""

import threading
from collections import defaultdict
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from clstream import system
from clstream.errors import InputError
from clstream.graph.io import Sink, Source, Writer
from clstream.graph.regions import Region, Shape, size_of
from clstream.runtime.resume.counts import CountLog
from clstream.runtime.resume.coverage import Coverage
from clstream.runtime.resume.leftovers import check_ours, finish_publishing
from clstream.runtime.resume.output_state import OutputState
from clstream.runtime.resume.recorder import Recorder
from clstream.runtime.resume.scratch_folder import ScratchFolder
from clstream.runtime.resume.writers import Remote
from clstream.storage.adapters.array_sink import ArraySink, ArrayWriter
from clstream.storage.output.base import ChunkRecords
from clstream.storage.output.checks import OutputChecks
from clstream.storage.output.provenance import Provenance
from clstream.storage.output.scratch import ScratchName, ScratchSink, scratch_sink

# A job with more outputs than this would use up the descriptors if it kept all their files open.
_MOST_KEPT_OPEN = 64


def check_names(checks: OutputChecks, scratch: Path | None) -> None:
    """Refuse a job if a user's file has a name that the job needs. This writes nothing."""
    for destination in checks.destinations:
        check_ours(destination)
    ScratchFolder(checks, scratch, sync=False).check_ours()


class JobState:
    """A job's state knows what this run and earlier ones have written, and what is left.

    A running `Job` holds one, and it holds an `OutputState` for each file. Entering it locks the
    outputs and makes or reopens their partials. Leaving it without publishing keeps the finished
    work for the next run. No write task may be running when it publishes, discards or is left.
    """

    def __init__(self, checks: OutputChecks, *, scratch: Path | None, sync: bool) -> None:
        self.notes: list[str] = []
        """These say what is continued, and why anything starts afresh."""
        self.warnings: list[str] = []
        self._checks, self._sync = checks, sync
        self._scratch_folder = ScratchFolder(checks, scratch, sync)
        self._recorder = Recorder(self._commit)
        self._outputs: list[OutputState] = []
        self._output_states: dict[Sink, OutputState] = {}
        self._scratch: dict[ScratchName, ScratchSink] = {}
        self._arrays = {s: ArrayWriter(s) for s in checks.sinks if isinstance(s, ArraySink)}
        self._assigned: dict[Sink, Coverage] = {sink: Coverage() for sink in self._arrays}
        self.counts = CountLog()
        self._has_unchecked_work = False
        self._lock, self._recording = threading.Lock(), threading.Lock()
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            done: defaultdict[Path, set[str]] = defaultdict(set)
            for sink in self._checks.provenances.keys() & self._checks.done:
                done[sink.path].add(sink.inner)
            is_frugal = len(self._checks.provenances) > _MOST_KEPT_OPEN
            self._scratch_folder.check_ours()
            # Every lock is taken before anything is touched.
            for destination in self._checks.destinations:
                check_ours(destination)
                state = OutputState(destination, done[destination.path], self._sync, is_frugal)
                self._outputs.append(state)
                stack.callback(self._outputs[-1].close)
            for destination in self._checks.finished:
                finish_publishing(destination)
            if self._outputs:
                self._scratch_folder.drop_other_jobs()
            for output_state in self._outputs:
                self._open(output_state)
                self.notes += output_state.notes
                self.warnings += output_state.warnings
            # Each journal gets all the counts, since any of the others may start afresh later.
            for output_state in self._outputs:
                self.counts.update(output_state.work.counts)
            stack.callback(self._close_scratch)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # The error that ended the job says more than one met while clearing up after it.
        with suppress(Exception) if error else nullcontext(), self._stack:
            self._recorder.stop()

    def remaining(self, sink: Sink) -> list[Region]:
        """Return disjoint regions, of whole units, that are still to be written."""
        if sink in self._checks.done:
            return []
        if sink in self._assigned:
            with self._lock:
                return self._assigned[sink].missing(sink.shape)
        return self._output_states[sink].remaining(sink)

    def writer(self, sink: Sink) -> Writer:
        if isinstance(sink, ArraySink):
            return self._arrays[sink]
        return self._output_states[sink].writers[sink]

    def remote(self, sink: Sink) -> Remote:
        if isinstance(sink, ArraySink):
            raise InputError(
                f"Workers cannot write to an open array ({sink.name}). "
                "Give a location on a file system that they share."
            )
        return self._output_states[sink].remote(sink)

    def finished(
        self, sink: Sink, region: Region, chunk_records: ChunkRecords | None = None
    ) -> None:
        """Note, once, that all of a region's write tasks have run. Any thread may call this."""
        if sink in self._assigned:
            with self._lock:
                self._assigned[sink].add(region)
            return
        output_state = self._output_states[sink]
        output_state.finished(sink, region, chunk_records)
        self._has_unchecked_work = True
        is_unsynced = self._sync and chunk_records is None
        self._recorder.added(size_of(region) * sink.dtype.itemsize if is_unsynced else 0)

    def old_nans(self, sink: Sink) -> dict[Region, int]:
        """Return the counts of NaNs that 0.1.0 recorded for the regions that it wrote."""
        output_state = self._output_states.get(sink)
        return output_state.work.old_nans.get(sink, {}) if output_state else {}

    def scratch_sink(self, name: ScratchName, shape: Shape, dtype: np.dtype[Any]) -> Sink:
        """Return the place of an intermediate result. Other values must have another key."""
        if name not in self._scratch:
            sink = scratch_sink(self._scratch_folder.path, name, shape, np.dtype(dtype))
            provenance = Provenance(name.key, "", (), ())
            sync = self._sync and self._scratch_folder.is_kept
            output_state = OutputState(sink.destination({sink: provenance}), set(), sync)
            try:
                self._open(output_state)
            except BaseException:
                output_state.close()
                raise
            self._scratch[name] = sink
        return self._scratch[name]

    def found_in_scratch(self) -> list[ScratchName]:
        """Return the files in scratch that this run or an earlier one has begun."""
        return self._scratch_folder.begun()

    def scratch_source(self, name: ScratchName) -> Source:
        return self._scratch[name].source()

    def discard(self, name: ScratchName) -> None:
        """Remove an intermediate result, once what was made from it is on record."""
        if name in self._scratch:
            self._recorder.flush()
            output_state = self._output_states.pop(self._scratch.pop(name))
            try:
                output_state.retire()
            finally:
                output_state.close()

    def save(self, key: str, value: NDArray[Any]) -> None:
        """Keep a finished reduction for a later run. `key` must differ whenever it would."""
        if self._scratch_folder.is_kept:
            with self._recording:
                self._scratch_folder.save(key, value)
            if not self._record([], is_urgent=False):
                self._has_unchecked_work = True
                self._recorder.added(0)

    def flush(self) -> None:
        """Put all finished work on record, if a later run could use it."""
        if self._scratch_folder.is_kept:
            self._recorder.flush()

    def saved(self, key: str) -> NDArray[Any] | None:
        if key in self._scratch_folder.drafts():
            self._recorder.flush()
        return self._scratch_folder.saved(key) if self._scratch_folder.is_kept else None

    def discard_saved(self, key: str) -> None:
        if self._scratch_folder.is_kept:
            self._recorder.flush()
            self._scratch_folder.discard_saved(key)

    def publish(self) -> None:
        """Put every output in place, and remove all that was kept for a later run."""
        # Results that are only returned or printed need the inputs' last check too.
        self._has_unchecked_work = True
        self._recorder.stop()
        for writer in self._arrays.values():
            writer.flush(self._sync)
        for name in list(self._scratch):
            self.discard(name)
        # All that can fail comes first, so that the outputs appear together.
        # The job's own descriptors on the old files are for reading.
        open_files = system.open_files() if self._outputs else {}
        being_written = {file: True for file, may_write in open_files.items() if may_write}
        for output_state in self._outputs:
            output_state.seal(being_written)
        self._scratch_folder.remove()
        for output_state in self._outputs:
            output_state.publish()
        for output_state in self._outputs:
            output_state.retire()

    def _open(self, output_state: OutputState) -> None:
        output_state.open()
        self._output_states.update(
            dict.fromkeys(output_state.destination.provenances, output_state)
        )

    def _commit(self, is_urgent: bool) -> None:
        states = list(dict.fromkeys(list(self._output_states.values())))
        had_work, self._has_unchecked_work = self._has_unchecked_work, False
        for state in states:
            state.sync()
        if had_work and not self._record(states, is_urgent):
            self._has_unchecked_work = True

    def _record(self, states: list[OutputState], is_urgent: bool) -> bool:
        """Check the inputs, then record finished work. Return False if that has to wait."""
        with self._recording:
            if not (is_urgent or self._checks.inputs.is_due):
                return False
            drafts, counts = self._scratch_folder.drafts(), self.counts.take_changes()
            self._checks.inputs.check()
            # Counts go first, so that no work is on record without them.
            for state in self._outputs if counts else ():
                state.record_counts(counts)
            for state in states:
                state.record()
            self._scratch_folder.keep(drafts)
            return True

    def _close_scratch(self) -> None:
        with ExitStack() as stack:
            if not self._scratch_folder.is_kept:
                stack.callback(self._scratch_folder.remove)
            for sink in self._scratch.values():
                stack.callback(self._output_states[sink].close)
