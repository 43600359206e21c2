"""What every kind of output must do."""

import multiprocessing
import pickle
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from storing import (
    KINDS,
    checks_of,
    earlier_is_intact,
    job_state_of,
    leftovers,
    noise,
    prepare,
    read,
    sink_for,
    store,
    tasks_for,
    tiles,
    write,
    write_remotely,
)

from clstream.errors import InputError, JobError
from clstream.storage.sinks import target_dtype

TYPES = ["bool", "uint8", "int16", "uint32", "int64", "float16", "float32", "float64"]
every_kind = pytest.mark.parametrize("kind", KINDS)


def same(found, values):
    if found.dtype == np.uint8 and values.dtype == bool:  # as TIFF has it
        values = values.astype(np.uint8)
    np.testing.assert_array_equal(found, values, strict=True)


@every_kind
@settings(max_examples=10)
@given(shape=st.lists(st.integers(1, 7), min_size=3, max_size=4), dtype=st.sampled_from(TYPES))
def test_any_shape_and_type_reads_back(kind, shape, dtype):
    values = noise(shape, dtype)
    with tempfile.TemporaryDirectory() as folder:
        location, options = prepare(Path(folder), kind)
        store(location, values, **options)
        same(read(location), values)
        assert earlier_is_intact(location)
        assert leftovers(Path(folder)) == []


@every_kind
@pytest.mark.parametrize("shape", [(), (5,), (0, 3, 3), (3, 0, 2)])
def test_scalars_vectors_and_empty_arrays(tmp_path, kind, shape):
    location, options = prepare(tmp_path, kind)
    values = noise(shape) + np.uint16(1)
    if location.endswith(".tif"):
        with pytest.raises(InputError, match="holds images"):
            sink_for(location, values, **options)
    else:
        store(location, values, **options)
        same(read(location), values)


@every_kind
def test_checking_writes_nothing(tmp_path, kind):
    location, options = prepare(tmp_path, kind)
    before = {path: path.stat().st_mtime_ns for path in (tmp_path, *tmp_path.rglob("*"))}
    sink = sink_for(location, noise(), **options)
    assert checks_of(sink).disk_bytes >= noise().nbytes
    assert pickle.loads(pickle.dumps(sink)).token == sink.token
    assert {path: path.stat().st_mtime_ns for path in (tmp_path, *tmp_path.rglob("*"))} == before


@every_kind
def test_nothing_appears_before_it_is_whole(tmp_path, kind):
    location, options = prepare(tmp_path, kind)
    sink = sink_for(location, noise(), **options)
    with job_state_of(sink) as job_state:
        write(job_state, sink, noise(), tiles(job_state, sink, units=1)[1:])
        with pytest.raises(JobError, match="not complete"):
            job_state.publish()
    with pytest.raises((FileNotFoundError, KeyError, ValueError)):
        read(location)
    assert earlier_is_intact(location)


@pytest.mark.windows
@every_kind
def test_only_overwrite_replaces_and_the_same_result_is_done(tmp_path, kind):
    location, options = prepare(tmp_path, kind)
    first, second = noise(), noise((7, 5, 6), seed=1)
    sink = store(location, first, **options)
    assert checks_of(sink).done == {sink}
    assert checks_of(sink, overwrite=True).done == set()
    for job in ("another", None):
        with pytest.raises(InputError, match=r"already exists.*overwrite"):
            checks_of(sink, job=job)
    same(read(location), first)
    store(location, second, job=None, overwrite=True, **options)
    same(read(location), second)
    with pytest.raises(InputError, match="already exists"):
        store(location, second, job=None, **options)
    assert earlier_is_intact(location)
    assert leftovers(tmp_path) == []


@pytest.mark.windows
@every_kind
@pytest.mark.parametrize("sync", [False, True])
def test_remote_writers_may_repeat_each_others_work(tmp_path, kind, sync):
    location, options = prepare(tmp_path, kind)
    values = noise()
    sink = sink_for(location, values, **options)
    with job_state_of(sink, sync=sync) as job_state:
        remote = pickle.loads(pickle.dumps(job_state.remote(sink)))
        own, *others = tiles(job_state, sink)
        write(job_state, sink, values, [own])
        with remote.open(sync) as presumed_dead:
            for tile in others:
                with remote.open(sync) as writer:
                    for task in tasks_for(writer, tile, values):
                        task()
                job_state.finished(
                    sink, tile, chunk_records=pickle.loads(pickle.dumps(writer.chunk_records(tile)))
                )
                for task in tasks_for(presumed_dead, tile, values):
                    task()
        job_state.publish()
    same(read(location), values)
    assert leftovers(tmp_path) == []


@pytest.mark.windows
@pytest.mark.slow
def test_workers_in_other_processes_write_side_by_side(tmp_path):
    values = noise((8, 8, 8))
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as workers:
        for kind in KINDS:
            (tmp_path / kind).mkdir()
            location, options = prepare(tmp_path / kind, kind)
            sink = sink_for(location, values, **options)
            with job_state_of(sink) as job_state:
                receipts = {
                    tile: workers.submit(write_remotely, job_state.remote(sink), tile, values)
                    for tile in tiles(job_state, sink, units=1)
                }
                for tile, chunk_records in receipts.items():
                    job_state.finished(sink, tile, chunk_records=chunk_records.result())
                job_state.publish()
            same(read(location), values)


@every_kind
def test_a_worker_of_an_earlier_job_reaches_nothing(tmp_path, kind):
    location, options = prepare(tmp_path, kind)
    old, new = noise(), noise(seed=1)
    sink = sink_for(location, old, **options)
    with job_state_of(sink, job="old") as job_state:
        remote, tile = job_state.remote(sink), tiles(job_state, sink)[0]
    with remote.open(False) as straggler, job_state_of(sink, job="new") as job_state:
        write(job_state, sink, new)
        for task in tasks_for(straggler, tile, old):
            try:
                task()
            except JobError as error:
                assert "No such file" in str(error)
        with pytest.raises(JobError, match="has ended"), remote.open(False):
            pass
        job_state.publish()
    same(read(location), new)


@pytest.fixture(params=["numpy", "strided", "big-endian", "memmap", "h5py", "zarr", "sharded"])
def open_array(request, tmp_path):
    with h5py.File(tmp_path / "open.h5", "w") as file:
        yield lambda shape: {
            "numpy": lambda: np.zeros(shape, "u2"),
            "strided": lambda: np.zeros(shape[::-1], "u2").T,
            "big-endian": lambda: np.zeros(shape, ">u2"),
            "memmap": lambda: np.lib.format.open_memmap(tmp_path / "m.npy", "w+", "u2", shape),
            "h5py": lambda: file.create_dataset("x", shape, "u2"),
            "zarr": lambda: zarr.create_array(
                {}, shape=shape, dtype="u2", chunks=(4,) * len(shape)
            ),
            "sharded": lambda: zarr.create_array(
                tmp_path / "z",
                shape=shape,
                dtype="u2",
                chunks=(3,) * len(shape),
                shards=(6,) * len(shape) or None,
            ),
        }[request.param]()


@pytest.mark.parametrize("shape", [(9, 10, 11), (), (2, 0)])
def test_open_arrays(open_array, shape):
    target, values = open_array(shape), noise(shape) + np.uint16(1)
    assert target_dtype(target) == np.uint16
    sink = store(target, values)
    np.testing.assert_array_equal(target[...], values)
    with job_state_of(sink) as job_state, pytest.raises(InputError, match="open array"):
        job_state.remote(sink)


def test_a_large_tile_is_copied_by_many_tasks():
    values, target = noise((9, 1024, 1024)), np.zeros((9, 1024, 1024), "u2")
    sink = sink_for(target, values)
    with job_state_of(sink) as job_state:
        tasks = tasks_for(job_state.writer(sink), job_state.remaining(sink)[0], values)
        assert len(tasks) > 2
        for task in tasks:
            task()
    same(target, values)


def test_four_workers_fill_shards_exactly_fifty_times(tmp_path):
    for round_ in range(50):
        values = noise((8, 8), seed=round_)
        target = zarr.create_array({}, shape=(8, 8), dtype="u2", chunks=(2, 2), shards=(4, 4))
        for place, options in [(target, {}), (tmp_path / "s.zarr", {"chunks": 2, "shards": 4})]:
            sink = sink_for(place, values, **options)
            with job_state_of(sink, overwrite=True) as job_state:
                write(job_state, sink, values, tiles(job_state, sink, units=1))
                job_state.publish()
        same(target[...], values)
        same(read(tmp_path / "s.zarr"), values)
