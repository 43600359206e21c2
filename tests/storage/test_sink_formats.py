"""Outputs as other programs see them."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue

import h5py
import numpy as np
import psutil
import pytest
import tifffile
import zarr
from storing import (
    EARLIER,
    job_state_of,
    leftovers,
    noise,
    read,
    sink_for,
    stop_after,
    store,
    write,
)

import clstream as cs
from clstream import api
from clstream.errors import InputError
from clstream.graph.regions import slices, whole
from clstream.options import Options
from clstream.storage.io.raw import RawLayout
from clstream.storage.output import folders
from clstream.storage.output.flat import FlatPart
from clstream.storage.output.settings import default_chunks
from clstream.storage.sinks import make_sink

COMPRESSIONS = ["gzip", "zstd", "lz4", "blosc", "bitshuffle"]


@pytest.mark.slow
@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("target", ["out.h5::/x", "out.zarr::/x", "old.zarr::/x"])
def test_every_compression_round_trips(tmp_path, target, compression):
    zarr.open_group(tmp_path / "old.zarr", zarr_format=2)
    cases = [("uint8", 3, True), ("int16", 40, False), ("float32", 33, True), ("bool", 50, True)]
    for dtype, chunks, shuffle in [*cases, ("float64", (1, 7), True)]:
        values = noise((45, 50), dtype)[: 6 if chunks in (3, (1, 7)) else None]
        options = {"compression": compression, "chunks": chunks, "shuffle": shuffle}
        store(f"{tmp_path}/{target}", values, overwrite=True, **options)
        np.testing.assert_array_equal(read(f"{tmp_path}/{target}"), values, strict=True)


@pytest.mark.parametrize("name", ["out.h5::/x", "out.zarr", "out.tif", "t_*.tif"])
@pytest.mark.parametrize(("compression", "level"), [("gzip", 1), ("gzip", 9), ("zstd", 7)])
def test_compression_shrinks_the_output(tmp_path, name, compression, level):
    values = np.broadcast_to(np.arange(300, dtype="u2"), (3, 401, 300))
    store(f"{tmp_path}/{name}", values, compression=compression, level=level)
    np.testing.assert_array_equal(read(f"{tmp_path}/{name}"), values)
    assert sum(f.stat().st_size for f in tmp_path.rglob("*") if f.is_file()) < values.nbytes / 4


@pytest.mark.parametrize(("sync", "is_large"), [(False, True), (False, False), (True, True)])
def test_only_a_large_unsynced_output_is_handed_to_the_disk_early(
    tmp_path, monkeypatch, sync, is_large
):
    values, path = noise((4, 30, 40)), tmp_path / "flat"
    memory = psutil.virtual_memory()._replace(total=values.nbytes * (9 if is_large else 11))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    asked = SimpleQueue()
    monkeypatch.setattr(os, "posix_fadvise", lambda fd, *request: asked.put(request[:2]))
    path.touch()
    with closing(FlatPart(path, RawLayout(128, values.shape, values.dtype)).open(sync)) as writer:
        for rows, columns in (((0, 1), (0, 20)), ((0, 1), (20, 40)), ((1, 4), (0, 40))):
            region = range(*rows), range(30), range(*columns)
            for task in writer.write(region, values[slices(region)].copy()):
                task()
        if is_large and not sync:
            assert asked.get(timeout=60) == (128 + values[0].nbytes, values[1:].nbytes)
    assert asked.empty()
    assert path.read_bytes()[128:] == values.tobytes()


AFTER_NETCDF = """
import netCDF4, h5py, numpy as np, clstream as cs
for name in ("blosc", "zstd", "bitshuffle", "blosc"):
    cs.asarray(np.arange(9000)).store("out.h5::x", compression=name, overwrite=True)
    with h5py.File("out.h5") as file:
        assert file["x"][:].tolist() == list(range(9000))
"""


@pytest.mark.slow
def test_netcdf4s_own_plugins_do_not_spoil_writing(tmp_path, monkeypatch):
    monkeypatch.delenv("HDF5_PLUGIN_PATH", raising=False)
    subprocess.run([sys.executable, "-c", AFTER_NETCDF], cwd=tmp_path, check=True)


@pytest.mark.slow
def test_hdf5plugins_own_folder_on_the_plugin_path_does_not_spoil_writing(tmp_path, monkeypatch):
    import hdf5plugin

    monkeypatch.setenv("HDF5_PLUGIN_PATH", hdf5plugin.PLUGIN_PATH)
    program = AFTER_NETCDF.replace("netCDF4", "os")
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_hdf5_is_contiguous_unless_asked_and_states_its_filters(tmp_path):
    values = noise((64, 64, 64))
    store(f"{tmp_path}/a.h5::/x", values, like_chunks=(8, 8, 8))
    store(f"{tmp_path}/b.h5::/x", values, like_chunks=(4, 16, 32), compression="gzip", level=4)
    with h5py.File(tmp_path / "a.h5") as plain, h5py.File(tmp_path / "b.h5") as packed:
        assert plain["x"].chunks is None
        assert list(plain) == ["x"]
        x = packed["x"]
        assert (x.chunks, x.compression, x.compression_opts) == ((4, 16, 32), "gzip", 4)
        assert x.shuffle


@pytest.mark.parametrize("shape", [(1,), (64,), (65,), (4096,), (4097,), (67, 70), (3, 5, 7, 2)])
def test_the_chunk_index_serves_hdf5_at_every_depth(tmp_path, shape):
    values = noise(shape)
    sink = sink_for(f"{tmp_path}/out.h5::/x", values, chunks=1)
    with job_state_of(sink) as job_state:
        write(job_state, sink, values, [whole(shape)])
        job_state.publish()
    with h5py.File(tmp_path / "out.h5", "r+") as file:
        np.testing.assert_array_equal(file["x"], values)
        file["x"][::2] = values[::2] = 7
        file["more"] = EARLIER
    np.testing.assert_array_equal(read(f"{tmp_path}/out.h5::/x"), values)


def test_hdf5_can_rewrite_chunks_and_delete_the_dataset(tmp_path):
    store(f"{tmp_path}/out.h5::/x", np.zeros((90, 90), "u2"), chunks=5, compression="gzip")
    with h5py.File(tmp_path / "out.h5", "r+") as file:
        file["x"][...] = noise((90, 90))
    with h5py.File(tmp_path / "out.h5", "r+") as file:
        np.testing.assert_array_equal(file["x"], noise((90, 90)))
        del file["x"]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("h5dump"), reason="h5dump is not installed")
@pytest.mark.parametrize("options", [{}, {"compression": "gzip", "chunks": 2}])
def test_h5dump_reads_the_data(tmp_path, options):
    values = noise((20, 21, 9))
    store(f"{tmp_path}/out.h5::/a b/é", values, **options)
    command = ["h5dump", "-d", "/a b/é", "-b", "LE", "-o", tmp_path / "dump", tmp_path / "out.h5"]
    subprocess.run(command, check=True, capture_output=True)
    assert (tmp_path / "dump").read_bytes() == values.tobytes()


def test_compressed_hdf5_is_finished_where_it_was_written(tmp_path):
    values = noise((64, 64, 64))
    sink = sink_for(f"{tmp_path}/out.h5::/x", values, compression="gzip")
    with job_state_of(sink) as job_state:
        write(job_state, sink, values)
        inode = (tmp_path / "out.h5.partial").stat().st_ino
        job_state.publish()
    with h5py.File(tmp_path / "out.h5") as file:
        stored = file["x"].id.get_storage_size()
    assert (tmp_path / "out.h5").stat().st_ino == inode
    assert (tmp_path / "out.h5").stat().st_size < stored + 20_000


@pytest.mark.parametrize("exists", [False, True])
def test_several_outputs_share_a_file(tmp_path, exists):
    if exists:
        with h5py.File(tmp_path / "out.h5", "w") as file:
            file["g/earlier"] = EARLIER
    outputs = {
        "out.h5::/g/raw": (noise(seed=1), {}),
        "out.h5::/g/gzip": (noise(seed=2), {"compression": "gzip", "chunks": 3}),
        "out.h5::/zstd": (noise(seed=3), {"compression": "zstd", "chunks": 2}),
        "out.h5::/one": (np.array(3.5), {}),
        "out.h5::/none": (noise((0, 2)), {}),
        "out.zarr::/g/a": (noise(seed=4), {}),
        "out.zarr/g/b": (noise((3,)), {}),
    }
    sinks = {sink_for(f"{tmp_path}/{n}", v, **o): v for n, (v, o) in outputs.items()}
    with job_state_of(*sinks) as job_state:
        for sink, values in sinks.items():
            write(job_state, sink, values)
        job_state.publish()
    for name, (values, _) in outputs.items():
        np.testing.assert_array_equal(read(f"{tmp_path}/{name}"), values)
    assert list(zarr.open_group(tmp_path / "out.zarr")["g"].array_keys()) in (
        ["a", "b"],
        ["b", "a"],
    )
    if exists:
        np.testing.assert_array_equal(read(f"{tmp_path}/out.h5::/g/earlier"), EARLIER)


@pytest.mark.parametrize("options", [{}, {"compression": "gzip", "chunks": 3}])
@pytest.mark.parametrize(
    "made",
    [{"libver": "latest"}, {"userblock_size": 1024}, {"fs_strategy": "page", "fs_persist": True}],
)
def test_an_hdf5_file_keeps_all_else_that_it_holds(tmp_path, made, options):
    path = tmp_path / "out.h5"
    with h5py.File(path, "w", **made) as file:
        file["earlier"], file["x"] = EARLIER, noise(seed=5)
        file["dangling"] = h5py.ExternalLink("gone.h5", "/x")
        file["second name"] = file["x"]
        file.attrs["reference"] = file["earlier"].ref
    path.chmod(0o640)
    (tmp_path / "link.h5").symlink_to(path)
    store(f"{tmp_path}/link.h5::/x", noise(), overwrite=True, **options)
    with h5py.File(path) as file:
        np.testing.assert_array_equal(file["x"], noise())
        np.testing.assert_array_equal(file["second name"], noise(seed=5))
        np.testing.assert_array_equal(file[file.attrs["reference"]], EARLIER)
        assert file.get("dangling", getlink=True).filename == "gone.h5"
        assert file.userblock_size == made.get("userblock_size", 0)
    assert (tmp_path / "link.h5").is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640


def test_each_output_records_how_it_was_made(tmp_path):
    for name in ("out.h5::/x", "out.zarr", "out.tif", "out.npy"):
        store(f"{tmp_path}/{name}", noise())
    with h5py.File(tmp_path / "out.h5") as file:
        assert list(file["x"].attrs) == ["clstream"]
        records = [file["x"].attrs["clstream"]]
    records.append(zarr.open_array(tmp_path / "out.zarr").attrs["clstream"])
    with tifffile.TiffFile(tmp_path / "out.tif") as stack:
        records.append(stack.shaped_metadata[0]["clstream"])
    with (tmp_path / "out.npy").open("rb") as file:
        np.load(file)
        records.append(np.load(file).item())
    for record in map(json.loads, records):
        assert (record["steps"], record["sources"]) == ("y = f(x)", ["in.h5::/x"])
        assert record["version"][0].isdigit()


def test_fewer_frames_leave_none_of_the_old_and_strangers_are_safe(tmp_path):
    store(f"{tmp_path}/t_*.tif", noise((5, 3, 3)))
    store(f"{tmp_path}/t_*.tif", noise((2, 3, 3)), job="other", overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["t_0000.tif", "t_0001.tif"]
    with pytest.raises(InputError, match=r"matches t_0000\.tif, which is not a numbered frame"):
        store(f"{tmp_path}/*.tif", noise(), overwrite=True)
    assert leftovers(tmp_path) == []


def test_default_chunks():
    assert default_chunks((2048,) * 3, (64, 128, 128)) == (64, 128, 128)
    assert default_chunks((2048,) * 3, None) == (64, 128, 128)
    assert default_chunks((2048,) * 3, (1, 2048, 2048)) == (1, 1024, 1024)
    assert default_chunks((2048,) * 3, (1, 1, 1)) == (64, 64, 64)
    assert default_chunks((30, 276, 325), (30, 276, 325)) == (30, 16, 16)
    assert default_chunks((0, 3), None) == (1, 3)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("out.h5", {}, "name the dataset"),
        ("out.h5::/", {}, "name the dataset"),
        ("$SCRATCH/out.h5::/x", {}, "variables are not expanded"),
        ("results\\out.npy", {}, "separated by '/'"),
        ("out.h5:/x", {}, "two colons"),
        ("out.h5:x", {}, "two colons"),
        ("out.h5::/x", {"compression": "none"}, "or leave it out"),
        ("out.npy::/x", {}, "one unnamed array"),
        ("out.npy", {"compression": "gzip"}, "has no compression"),
        ("out.tif", {"chunks": 2}, "has no chunks"),
        ("out.tif", {"compression": "lz4"}, "Use gzip or zstd"),
        ("t_*_*.tif", {}, r"one '\*'"),
        ("out.h5::/x", {"compression": "gzp"}, "Did you mean 'gzip'"),
        ("out.h5::/x", {"compression": "gzip", "level": 10}, "levels 0 to 9"),
        ("out.h5::/x", {"compression": "lz4", "level": 1}, "no levels"),
        ("out.h5::/x", {"level": 1}, "needs a compression"),
        ("out.h5::/x", {"chunks": (2, 2)}, "each axis of 9 x 10 x 11"),
        ("out.h5::/x", {"chunks": 0}, "positive"),
        ("out.h5::/x", {"chunks": True}, "positive"),
        ("out.h5::/x", {"shards": 4}, "store as Zarr"),
        ("out.h5::/x", {"fill_value": -1}, "from 0 to 65535"),
        ("out.h5::/x", {"fill_value": 1.5}, "whole number"),
        ("out.h5::/x", {"fill_value": np.nan}, "whole number"),
        ("out.nc::/x", {"dtype": np.dtype("f2")}, "NetCDF has no float16"),
        ("out.zarr", {"chunks": 2, "shards": 3}, "whole chunks"),
        ("out.zarr", {"chunks": 4096}, "limits are"),
        ("out.zarr::/../x", {}, "does not allow"),
    ],
)
def test_wrong_settings_are_refused(tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        make_sink(f"{tmp_path}/{name}", shape=(9, 10, 11), **{"dtype": np.dtype("u2"), **options})


def test_wrong_open_arrays_are_refused():
    values = noise()
    for target, options, message in [
        (np.zeros((9, 10), "u2"), {}, "has shape 9 x 10,"),
        (np.zeros(values.shape), {}, "holds float64"),
        (np.broadcast_to(values, values.shape), {}, "read-only"),
        (values.copy(), {"compression": "gzip"}, "its own chunks"),
        ([1, 2], {}, "A list cannot be a target"),
    ]:
        with pytest.raises(InputError, match=message):
            sink_for(target, values, **options)


def test_a_resumed_job_leaves_no_chunk_half_written(tmp_path, tile_limit, monkeypatch):
    np.save(tmp_path / "in.npy", noise((64, 8, 8)))
    output = cs.Output(cs.open(tmp_path / "in.npy"), tmp_path / "a.zarr", chunks=(1, 8, 8))
    tile_limit(64)
    stop_after(api.job([output], {}, Options()), 2000)
    written, write = [], folders._write_new
    monkeypatch.setattr(folders, "_write_new", lambda *a: written.append(a[0]) or write(*a))
    assert cs.store(output).tiles_resumed
    assert {Path(path).parent.name for path in written} == {"drafts"}
