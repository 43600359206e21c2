"""Continuing an interrupted job, without a device."""

import os
import pickle
import threading
import time
from itertools import count
from pathlib import Path

import h5py
import numpy as np
import pytest
from cases import case
from hypothesis import given
from hypothesis import strategies as st
from storing import (
    KINDS,
    checks_of,
    earlier_is_intact,
    interrupt,
    job_state_of,
    leftovers,
    noise,
    prepare,
    read,
    sink_for,
    store,
    tiles,
    write,
)

from clstream.errors import JobError
from clstream.graph.regions import cut, size_of, slices, whole
from clstream.runtime.resume import recorder, records
from clstream.runtime.resume.coverage import Coverage
from clstream.runtime.resume.journal import Journal
from clstream.storage.io.cache import ChunkCache
from clstream.storage.output.scratch import ScratchName

every_kind = pytest.mark.parametrize("kind", KINDS)
VALUES = noise()


def finish(sink, values=VALUES, **details):
    """Run to the end. Gives the job's notes, and how many elements had to be written."""
    with job_state_of(sink, **details) as job_state:
        left = sum(map(size_of, job_state.remaining(sink)))
        write(job_state, sink, values, tiles(job_state, sink, units=3))
        job_state.publish()
    np.testing.assert_array_equal(read(sink.name), values)
    return " ".join(job_state.notes), left


@pytest.mark.windows
@every_kind
@pytest.mark.parametrize("sync", [False, True])
def test_a_job_continues_with_other_tiles(tmp_path, kind, sync):
    location, options = prepare(tmp_path, kind)
    sink = sink_for(location, VALUES, **options)
    written = interrupt(sink, VALUES, sync=sync)
    notes, left = finish(sink, sync=sync)
    assert "Continuing" in notes
    assert left == VALUES.size - sum(map(size_of, written))
    assert earlier_is_intact(location)
    assert leftovers(tmp_path) == []


@every_kind
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"job": "other"}, "steps or kernels have changed"),
        ({"source": "v2"}, "input in.h5::/x has changed"),
        ({"job": None}, "in-memory or dask inputs"),
    ],
)
def test_a_changed_job_starts_afresh_and_says_why(tmp_path, kind, change, reason):
    location, options = prepare(tmp_path, kind)
    sink = sink_for(location, VALUES, **options)
    interrupt(sink, noise(seed=1))
    notes, left = finish(sink, **change)
    assert reason in notes
    assert left == VALUES.size


def test_changed_settings_or_outputs_start_afresh(tmp_path):
    interrupt(sink_for(f"{tmp_path}/out.h5::/x", VALUES), VALUES)
    notes, _ = finish(sink_for(f"{tmp_path}/out.h5::/x", VALUES, compression="gzip"))
    assert "settings have changed" in notes
    interrupt(sink_for(f"{tmp_path}/b.h5::/x", VALUES), VALUES)
    assert "other outputs" in finish(sink_for(f"{tmp_path}/b.h5::/y", VALUES))[0]
    with h5py.File(tmp_path / "b.h5") as file:
        assert list(file) == ["y"]


def test_what_is_added_to_the_old_file_between_runs_is_kept(tmp_path):
    sink = sink_for(prepare(tmp_path, "hdf5 extended")[0], VALUES)
    interrupt(sink, VALUES)
    with h5py.File(sink.path, "r+") as file:
        file["later"] = 5
    assert "file that it is added to has changed" in finish(sink)[0]
    assert read(f"{sink.path}::/later") == 5


@pytest.mark.parametrize("kind", ["hdf5", "hdf5 gzip", "npy", "zarr", "frames"])
def test_a_partial_that_has_lost_data_is_not_trusted(tmp_path, kind):
    location, options = prepare(tmp_path, kind)
    sink = sink_for(location, VALUES, **options)
    interrupt(sink, VALUES)
    (partial,) = tmp_path.glob("*.partial")
    if partial.is_dir():
        next(path for path in partial.rglob("*") if path.is_file()).unlink()
    else:
        os.truncate(partial, partial.stat().st_size // 2)
    assert "has lost data" in finish(sink)[0]


@pytest.mark.windows
@pytest.mark.parametrize(("sync", "trusted"), [(True, True), (False, False)])
def test_unsynced_work_is_not_trusted_after_a_restart(tmp_path, monkeypatch, sync, trusted):
    sink = sink_for(tmp_path / "out.npy", VALUES)
    interrupt(sink, VALUES, sync=sync)
    monkeypatch.setattr(records.psutil, "boot_time", lambda: time.time() + 3600)
    notes, left = finish(sink)
    assert (left < VALUES.size, "has restarted" not in notes) == (trusted, trusted)


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("kind", "overwrite"),
    [
        case(kind, overwrite, is_extra=overwrite != number % 2)
        for number, kind in enumerate(KINDS)
        for overwrite in (False, True)
    ],
)
def test_publishing_can_be_cut_short_at_any_step(tmp_path, monkeypatch, kind, overwrite):
    values = noise((3, 4, 4))

    def dying(function):
        def call(*args, **keywords):
            if next(calls) >= last:
                raise Killed
            return function(*args, **keywords)

        return call

    for last in count():
        folder = tmp_path / str(last)
        folder.mkdir()
        location, options = prepare(folder, kind)
        if overwrite:
            store(location, values + 1, job="old", **options)
        sinks = [sink_for(location, values, **options), sink_for(folder / "second.npy", values)]
        calls = count()
        try:
            with (
                monkeypatch.context() as patch,
                job_state_of(*sinks, overwrite=overwrite) as job_state,
            ):
                for sink in sinks:
                    write(job_state, sink, values)
                for name in ("replace", "unlink"):
                    patch.setattr(Path, name, dying(getattr(Path, name)))
                patch.setattr(os, "rmdir", dying(os.rmdir))
                job_state.publish()
            break
        except Killed:
            assert earlier_is_intact(location)
        with job_state_of(*sinks, overwrite=overwrite) as job_state:
            for sink in sinks:
                assert overwrite or job_state.remaining(sink) == []
                write(job_state, sink, values)
            job_state.publish()
        for sink in sinks:
            np.testing.assert_array_equal(read(sink.name), values)
        assert earlier_is_intact(location)
        assert leftovers(folder) == []
    assert last > 4


def test_a_finished_job_leaves_another_jobs_partial_alone(tmp_path):
    done = store(f"{tmp_path}/out.h5::/x", VALUES)
    other = sink_for(f"{tmp_path}/out.h5::/y", VALUES)
    interrupt(other, VALUES)
    assert finish(done) == ("", 0)
    assert "Continuing" in finish(other)[0]


def test_data_is_synced_before_the_journal_claims_it(tmp_path, monkeypatch):
    sink, events, recorded = sink_for(tmp_path / "out.npy", VALUES), [], threading.Event()
    fsync, append = os.fsync, Journal.append
    monkeypatch.setattr(recorder, "INTERVAL_SECONDS", 0.01)
    with job_state_of(sink, sync=True) as job_state:
        names = {path.stat().st_ino: path.suffix for path in tmp_path.iterdir()}
        monkeypatch.setattr(
            os, "fsync", lambda fd: (fsync(fd), events.append(names[os.fstat(fd).st_ino]))
        )
        monkeypatch.setattr(
            Journal, "append", lambda *a: (events.append("record"), append(*a), recorded.set())
        )
        write(job_state, sink, VALUES, [whole(VALUES.shape)])
        assert recorded.wait(60)
    assert events == [".partial", "record", ".journal"]


def test_a_failed_sync_fails_the_job_and_is_never_recorded(tmp_path, monkeypatch):
    sink, threads = sink_for(tmp_path / "out.npy", VALUES), threading.active_count()
    fsync, failed = os.fsync, threading.Event()

    def fail_once(fd):
        if not failed.is_set():
            failed.set()
            raise OSError(5, "Input/output error")
        fsync(fd)

    monkeypatch.setattr(recorder, "INTERVAL_SECONDS", 0.01)
    with (
        pytest.raises(JobError, match="Input/output error"),
        job_state_of(sink, sync=True) as job_state,
    ):
        monkeypatch.setattr(os, "fsync", fail_once)
        first, *rest = tiles(job_state, sink)
        write(job_state, sink, VALUES, [first])
        assert failed.wait(60)
        write(job_state, sink, VALUES, rest)
    assert threading.active_count() <= threads
    assert finish(sink)[1] == VALUES.size


def test_writers_wait_for_a_disk_that_is_far_behind(monkeypatch):
    disk, through = threading.Event(), threading.Event()
    slow = recorder.Recorder(lambda is_urgent: disk.wait())
    writer = threading.Thread(target=lambda: (slow.added(3 << 30), through.set()))
    writer.start()
    assert not through.wait(0.1)
    disk.set()
    writer.join()
    slow.stop()
    assert through.is_set()


def read_source(source):
    out = np.empty(source.shape, source.dtype)
    with pickle.loads(pickle.dumps(source)).open(ChunkCache(0)) as reader:
        for task in reader.read(whole(source.shape), out):
            task()
    return out


@pytest.mark.windows
@pytest.mark.parametrize("scratch", [None, "elsewhere"])
def test_scratch_and_reductions_are_kept_until_the_job_is_done(tmp_path, scratch):
    sink = sink_for(tmp_path / "out.npy", VALUES)
    scratch = scratch and tmp_path / scratch
    with job_state_of(sink, scratch=scratch, sync=True) as job_state:
        middle = job_state.scratch_sink(ScratchName("ab"), VALUES.shape, VALUES.dtype)
        assert job_state.scratch_sink(ScratchName("ab"), VALUES.shape, VALUES.dtype) is middle
        assert middle.path.is_relative_to(scratch or tmp_path)
        first = tiles(job_state, middle)[:5]
        write(job_state, middle, VALUES, first)
        assert job_state.saved("cd") is None
        job_state.save("cd", np.array(2.5))
    with job_state_of(sink, scratch=scratch) as job_state:
        assert job_state.saved("cd") == 2.5
        middle = job_state.scratch_sink(ScratchName("ab"), VALUES.shape, VALUES.dtype)
        left = sum(map(size_of, job_state.remaining(middle)))
        assert left == VALUES.size - sum(map(size_of, first))
        write(job_state, middle, VALUES)
        np.testing.assert_array_equal(
            read_source(job_state.scratch_source(ScratchName("ab"))), VALUES
        )
        job_state.discard(ScratchName("ab"))
        assert list(tmp_path.rglob("ab.*")) == []
        job_state.scratch_sink(ScratchName("ef"), (3,), VALUES.dtype)
        write(job_state, sink, VALUES)
        job_state.publish()
    assert leftovers(tmp_path) == []


def test_another_jobs_or_a_damaged_reduction_is_not_used(tmp_path):
    sink = sink_for(tmp_path / "out.npy", VALUES)
    with job_state_of(sink) as job_state:
        job_state.save("cd", np.full(50, 7, "u1"))
        (file,) = tmp_path.rglob("cd.*")
        file.write_bytes(file.read_bytes().replace(b"\7" * 50, b"\7" * 49 + b"\6"))
        assert job_state.saved("cd") is None
        job_state.save("cd", np.array(1))
    with job_state_of(sink, source="v2") as job_state:
        assert job_state.saved("cd") is None
    assert list(tmp_path.rglob("cd.*")) == []


def test_a_job_without_files_makes_no_file_or_thread_but_scratch(tmp_path):
    sink, threads = sink_for(np.empty_like(VALUES), VALUES), threading.active_count()
    with pytest.raises(Killed), job_state_of(sink, scratch=tmp_path, sync=True) as job_state:
        job_state.save("cd", np.array(1))
        job_state.finished(sink, whole(VALUES.shape))
        assert (job_state.saved("cd"), job_state.remaining(sink)) == (None, [])
        assert (list(tmp_path.iterdir()), threading.active_count()) == ([], threads)
        write(
            job_state, job_state.scratch_sink(ScratchName("ab"), VALUES.shape, VALUES.dtype), VALUES
        )
        np.testing.assert_array_equal(
            read_source(job_state.scratch_source(ScratchName("ab"))), VALUES
        )
        raise Killed
    assert (list(tmp_path.iterdir()), threading.active_count()) == ([], threads)


def test_a_forked_child_does_not_keep_the_lock(tmp_path):
    sink = sink_for(tmp_path / "out.npy", VALUES)
    with job_state_of(sink) as job_state:
        inherited = os.dup(job_state._outputs[0]._journal._fd)
    assert checks_of(sink).destinations
    os.close(inherited)


@given(st.lists(st.tuples(st.integers(1, 7), st.integers(1, 3)), max_size=3), st.randoms())
def test_coverage_leaves_exactly_the_rest(axes, random):
    shape, tile = tuple(axis[0] for axis in axes), tuple(axis[1] for axis in axes)
    boxes = list(cut(whole(shape), tile))
    random.shuffle(boxes)
    coverage, times = Coverage(), np.zeros(shape, int)
    for box in boxes[: random.randint(0, len(boxes))]:
        coverage.add(box)
        times[slices(box)] += 1
    for box in coverage.missing(shape):
        times[slices(box)] += 1
    assert (times == 1).all()


def test_tiles_in_order_take_a_few_boxes():
    coverage = Coverage()
    for box in cut(whole((20, 20, 20)), (1, 1, 1)):
        coverage.add(box)
        assert len(list(coverage)) <= 3
