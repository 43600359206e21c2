"""What is refused before any work."""

import os
import subprocess
import sys

import dask.array as da
import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from storing import (
    EARLIER,
    KINDS,
    checks_of,
    job_state_of,
    noise,
    prepare,
    read,
    sink_for,
    store,
    write,
)

import clstream as cs
from clstream import system
from clstream.errors import InputError, JobError
from clstream.runtime.resume.job_state import JobState
from clstream.storage.sinks import make_sink
from clstream.storage.sources import as_source, open_source


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Inputs of every format, and other ways to reach the HDF5 one."""
    monkeypatch.chdir(tmp_path)
    with h5py.File("in.h5", "w") as file:
        file["x"] = noise()
    with h5py.File("master.h5", "w") as file:
        file["linked"] = h5py.ExternalLink("in.h5", "/x")
        file["group"] = h5py.ExternalLink("in.h5", "/")
        layout = h5py.VirtualLayout(noise().shape, "u2")
        layout[...] = h5py.VirtualSource("in.h5", "x", noise().shape)
        file.create_virtual_dataset("virtual", layout)
    (tmp_path / "soft.h5").symlink_to("in.h5")
    (tmp_path / "hard.h5").hardlink_to("in.h5")
    (tmp_path / "out.h5.partial").hardlink_to("in.h5")
    (tmp_path / "here").symlink_to(".")
    for name in ("in.npy", "in.tif", "frames/*.tif", "in.zarr::/g/x"):
        store(name, noise())
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("in.h5::/x", "in.h5::/x"),
        ("in.h5::/x", "in.h5::/y"),
        ("in.h5::/x", "soft.h5::/y"),
        ("soft.h5::/x", "in.h5::/y"),
        ("in.h5::/x", "hard.h5::/y"),
        ("in.h5::/x", "here/frames/../in.h5::/y"),
        ("in.h5::/x", "master.h5::/linked"),
        ("in.h5::/x", "master.h5::/group/y"),
        ("out.h5.partial::/x", "out.h5::/y"),
        ("master.h5::/linked", "in.h5::/y"),
        ("master.h5::/linked", "master.h5::/y"),
        ("master.h5::/virtual", "in.h5::/y"),
        ("in.npy", "here/in.npy"),
        ("in.tif", "in.tif"),
        ("frames/*.tif", "frames/*.tif"),
        ("frames/*.tif", "frames/0003.tif"),
        ("in.zarr::/g/x", "in.zarr/g/x"),
        ("in.zarr::/g/x", "in.zarr::/g"),
        ("in.zarr::/g/x", "in.zarr/g/x/inside.npy"),
    ],
)
def test_an_input_is_never_written(folder, source, target):
    before = contents(folder)
    with pytest.raises(InputError, match=r"never writes to what it reads|through a link"):
        checks_of(sink_for(target, noise()), sources=[open_source(source)], overwrite=True)
    assert contents(folder) == before


@pytest.mark.windows
def test_a_store_that_is_read_can_take_another_array(folder):
    sink = sink_for("in.zarr::/g/y", noise())
    with job_state_of(sink, sources=[open_source("in.zarr::/g/x")]) as job_state:
        write(job_state, sink, noise(seed=1))
        job_state.publish()
    np.testing.assert_array_equal(read("in.zarr::/g/x"), noise())
    np.testing.assert_array_equal(read("in.zarr::/g/y"), noise(seed=1))


def test_an_open_array_that_is_an_input_is_refused(folder):
    large, mapped = noise((200, 100, 100)), np.load("in.npy", "r+")
    stored = zarr.open_array("in.zarr/g/x")
    with h5py.File("in.h5", "r+") as file:
        for source, target in [
            (as_source(large[1:]), large[:-1]),
            (open_source("in.npy"), mapped),
            (as_source(file["x"]), file.create_dataset("y", data=noise())),
            (as_source(stored), stored),
        ]:
            with pytest.raises(InputError, match="never writes"):
                checks_of(sink_for(target, target), sources=[source])


@pytest.mark.parametrize(
    ("source", "changed"),
    [
        ("in.npy", "in.npy"),
        ("master.h5::/virtual", "in.h5"),
        ("frames/*.tif", "frames/0003.tif"),
        ("in.zarr::/g/x", "in.zarr/g/x/c/0/0/0"),
    ],
)
def test_a_result_is_not_done_if_its_input_changed_after_opening(folder, source, changed):
    x = cs.open(source)
    x.store("result.npy")
    assert x.store("result.npy").tiles == 0
    os.utime(changed, ns=(0, 0))
    with pytest.raises(JobError, match="has changed since it was opened"):
        x.store("result.npy")


def test_an_input_is_seen_through_dask_and_xarray(folder):
    large, stored = noise((200, 100, 100)), zarr.open_array("in.zarr/g/x")
    field = xr.DataArray(noise(), name="x")
    field.to_netcdf("in.nc", engine="h5netcdf")
    field.to_zarr("field.zarr", consolidated=False)
    in_memory = zarr.create_array({}, data=noise())
    with (
        h5py.File("in.h5", "r+") as file,
        h5py.File("core", "w", driver="core", backing_store=False) as core,
        xr.open_dataarray("in.nc", engine="h5netcdf", chunks={}) as netcdf,
    ):
        core["x"] = noise()
        for source, target in [
            (da.from_array(file["x"], chunks=5) + 1, file["x"]),
            (da.from_array(file["x"], inline_array=True)[::-1], "hard.h5::/y"),
            (da.from_array(stored), stored),
            (da.from_zarr("in.zarr/g/x"), "in.zarr::/g/x"),
            (da.from_array(in_memory), in_memory),
            (core["x"], core["x"]),
            (xr.DataArray(large), large),
            (netcdf * 2, "in.nc::/y"),
            (netcdf.data, "in.nc::/y"),
            (xr.open_zarr("field.zarr", consolidated=False).x, "field.zarr::/x"),
            (xr.open_zarr("field.zarr", consolidated=False, chunks=None).x, "field.zarr::/x"),
        ]:
            with pytest.raises(InputError, match="never writes"):
                cs.asarray(source).store(target, overwrite=True)
        cs.asarray(da.from_array(core["x"])).store(file["x"])
    with pytest.raises(TypeError, match="DataArray cannot be a target"):
        cs.Output(noise(), field)


@pytest.mark.parametrize(
    "targets",
    [
        ("a.h5::/x", "here/a.h5::x/"),
        ("a.h5::/x", "a.h5::/x/y"),
        ("a.npy", "a.npy"),
        ("a.zarr", "a.zarr::/x"),
        ("a.zarr::/x", "a.zarr/x"),
        ("new/*.tif", "new/0001.tif"),
        ("new/b*.tif", "new/*.tif"),
    ],
)
def test_two_outputs_cannot_share_a_place(folder, targets):
    with pytest.raises(InputError, match="same place"):
        checks_of(*(sink_for(target, noise()) for target in targets))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("in.h5::/x/y", "not a group"),
        ("master.h5::/group", "is a link to in.h5::/"),
        ("notes.txt::/x", "cannot be read as HDF5"),
        ("notes.txt/out.h5::/x", "not a folder"),
        ("frames::/x", "not an ordinary file"),
        ("in.zarr::/g", "is a group"),
        ("in.zarr::/g/x/y", "is an array"),
        ("papers.zarr", "not part of a Zarr store"),
    ],
)
@pytest.mark.filterwarnings("ignore:notes.txt.* misleading name")
def test_overwrite_only_replaces_arrays(folder, target, message):
    (folder / "papers.zarr").mkdir()
    for name in ("notes.txt", "papers.zarr/thesis.txt"):
        (folder / name).write_text("precious")
    with pytest.raises(InputError, match=message):
        checks_of(sink_for(target, noise()), overwrite=True)


@pytest.mark.windows
def test_missing_folders_are_made_and_an_empty_file_is_no_obstacle(tmp_path):
    (tmp_path / "empty.h5").touch()
    (tmp_path / "empty.zarr").mkdir()
    for name in ("a/b/out.h5::/x", "empty.h5::/x", "empty.zarr::/x"):
        store(f"{tmp_path}/{name}", noise())
        np.testing.assert_array_equal(read(f"{tmp_path}/{name}"), noise())


@pytest.mark.skipif(system.user_id() == 0, reason="root may write anywhere")
def test_an_unwritable_folder_or_file_is_refused(tmp_path):
    sink = store(tmp_path / "out.npy", noise())
    sink.path.chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        checks_of(sink, overwrite=True)
    (tmp_path / "closed").mkdir(0o555)
    with pytest.raises(InputError, match="not writable"):
        checks_of(sink_for(tmp_path / "closed/out.npy", noise()))


def test_too_little_space_is_refused_unless_compression_may_help(tmp_path):
    petabyte = {"shape": (1 << 16, 1 << 17, 1 << 17), "dtype": np.dtype("u1")}
    with pytest.raises(InputError, match=r"Not enough space.*1 PiB is needed"):
        checks_of(make_sink(f"{tmp_path}/out.h5::/x", **petabyte))
    checks = checks_of(make_sink(f"{tmp_path}/out.h5::/x", compression="gzip", **petabyte))
    assert "may not fit" in checks.notes[0]


def test_the_plan_shows_the_cost_of_copying(tmp_path):
    location, _ = prepare(tmp_path, "hdf5 extended")
    checks = checks_of(sink_for(location, noise()))
    assert "shared.h5 holds other data, so it is copied" in checks.notes[0]
    assert checks.disk_bytes == noise().nbytes + (tmp_path / "shared.h5").stat().st_size


@pytest.mark.windows
@pytest.mark.slow
@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_that_another_process_has_open_is_refused(tmp_path, mode):
    location, _ = prepare(tmp_path, "hdf5 extended")
    hold = f"import h5py; f = h5py.File('shared.h5', {mode!r}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], cwd=tmp_path, **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(InputError, match="open in another process"):
            store(location, noise(), overwrite=True)
        holder.communicate(b"\n")
    np.testing.assert_array_equal(read(f"{tmp_path}/shared.h5::/earlier"), EARLIER)


@pytest.mark.windows
def test_during_a_run_the_old_file_can_be_read_but_not_written(tmp_path):
    location, _ = prepare(tmp_path, "hdf5 extended")
    with job_state_of(sink_for(location, noise())):
        np.testing.assert_array_equal(read(f"{tmp_path}/shared.h5::/earlier"), EARLIER)
        with pytest.raises(OSError) as refusal:
            h5py.File(tmp_path / "shared.h5", "r+")
        assert system.is_lock_refused(refusal.value)


@pytest.mark.windows
@pytest.mark.parametrize("kind", KINDS)
def test_a_second_run_is_refused_whenever_it_starts(tmp_path, kind):
    location, options = prepare(tmp_path, kind)
    sink = sink_for(location, noise(), **options)
    checked_early = checks_of(sink)
    with job_state_of(sink) as job_state:
        write(job_state, sink, noise())
        with pytest.raises(InputError, match="being written by another run"):
            checks_of(sink, job="another", overwrite=True)
        with pytest.raises(InputError, match="being written by another run"):
            JobState(checked_early, scratch=None, sync=False).__enter__()
        job_state.publish()
    with pytest.raises(InputError, match="just been written by another run"):
        JobState(checked_early, scratch=None, sync=False).__enter__()
    np.testing.assert_array_equal(read(location), noise())


def test_a_file_that_appears_during_the_run_is_not_replaced(tmp_path):
    sink = sink_for(f"{tmp_path}/out.h5::/x", noise())
    with job_state_of(sink) as job_state:
        write(job_state, sink, noise())
        with h5py.File(tmp_path / "out.h5", "w") as file:
            file["earlier"] = EARLIER
        with pytest.raises(JobError, match="changed by something else"):
            job_state.publish()
    np.testing.assert_array_equal(read(f"{tmp_path}/out.h5::/earlier"), EARLIER)
