"""Chunks that the device compresses, read back by zlib, h5py, h5dump and zarr."""

import gzip
import shutil
import subprocess
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from storing import read, stop_after

import clstream as cs
from clstream import api
from clstream.options import Options
from clstream.planning import cost, dicing, tiling
from clstream.storage.output.chunking import Chunking, is_deflated

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_empty_folder")]

APART = {"transfer": "pinned", "sync": False, "overwrite": True}


@pytest.fixture(autouse=True)
def came_deflated(monkeypatch, limit):
    """Which of True and False were so of the tiles that were written."""
    seen, encode = set(), Chunking.encode

    def noted(self, batch, region, data):
        seen.add(is_deflated(data))
        return encode(self, batch, region, data)

    monkeypatch.setattr(Chunking, "encode", noted)
    monkeypatch.setattr(dicing, "_SMALLEST_DEFLATED", 1)
    # At these sizes, whether cutting through chunks is quicker depends on the machine.
    monkeypatch.setattr(tiling, "seconds", lambda pass_: cost.seconds(pass_) + pass_.assembly_bytes)
    limit(deflates=True)
    return seen


def fibonacci(rng, size):
    """With such counts, the best codes are longer than deflate allows."""
    counts = [1, 1]
    while sum(counts) < size:
        counts.append(sum(counts[-2:]))
    return rng.permutation(np.repeat(np.arange(len(counts)), counts)[:size])


def periodic(rng, size):
    period = rng.choice([2, 3, 5, 255, 256, 259, 32767, 32768, 32769, 65536])
    return np.resize(rng.integers(0, 256, period), size)


def mixed(rng, size):
    parts = [KINDS[rng.integers(len(KINDS) - 1)](rng, size // 3 + 1) for _ in range(3)]
    return np.concatenate(parts)[:size]


KINDS = [
    lambda rng, size: rng.integers(0, 256, size),
    lambda rng, size: np.zeros(size),
    lambda rng, size: np.full(size, 255),
    lambda rng, size: rng.integers(0, 2, size),
    lambda rng, size: np.cumsum(rng.random(size) < 0.01) % 256,
    lambda rng, size: np.cumsum(rng.integers(-1, 2, size)) % 256,
    fibonacci,
    periodic,
    mixed,
]


def made(kind, seed, size, dtype):
    return (
        kind(np.random.default_rng(seed), size * np.dtype(dtype).itemsize).astype("u1").view(dtype)
    )


def check_hdf5(values, chunk, shuffle=True):
    output = cs.Output(values, "a.h5::/x", compression="gzip", chunks=chunk, shuffle=shuffle)
    cs.store(output, **APART)
    with h5py.File("a.h5") as file:
        assert file["x"][:].tobytes() == values.tobytes()
        streams = [file["x"].id.read_direct_chunk((at,))[1] for at in range(0, len(values), chunk)]
    rows = np.pad(values, (0, -len(values) % chunk)).view("u1").reshape(-1, chunk, values.itemsize)
    for stream, row in zip(streams, rows, strict=True):
        inflater = zlib.decompressobj()
        assert inflater.decompress(stream) == (row.T if shuffle else row).tobytes()
        assert inflater.eof and not inflater.unused_data
        assert len(stream) <= 1.002 * row.size + 20


def check_zarr(values, chunk):
    cs.store(cs.Output(values, "a.zarr", compression="gzip", chunks=chunk), **APART)
    assert zarr.open_array("a.zarr")[:].tobytes() == values.tobytes()
    assert gzip.decompress(Path("a.zarr/c/0").read_bytes()) == values[:chunk].tobytes()


SIZES = st.sampled_from([1, 3, 515, 516, 517, 65535, 131072, 131073]) | st.integers(1, 300_000)


@settings(max_examples=40)
@given(
    kind=st.sampled_from(KINDS),
    seed=st.integers(0, 999),
    chunk=SIZES,
    chunks=st.floats(1, 3),
    dtype=st.sampled_from(["u1", "u2", "u4"]),
    shuffle=st.booleans(),
)
def test_every_reader_takes_the_streams(kind, seed, chunk, chunks, dtype, shuffle, came_deflated):
    values = made(kind, seed, int(chunk * chunks), dtype)
    check_hdf5(values, chunk, shuffle)
    check_zarr(values, chunk)
    assert came_deflated == {True}
    if shutil.which("h5dump"):
        command = ["h5dump", "-d", "/x", "-b", "LE", "-o", "dumped", "a.h5"]
        subprocess.run(command, check=True, capture_output=True)
        assert Path("dumped").read_bytes() == values.tobytes()


@pytest.mark.portable
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_data_in_several_segments(kind, came_deflated):
    values = made(kind, 0, 300_001, "u1")
    check_hdf5(values, 270_001)
    check_zarr(values, 270_001)
    assert came_deflated == {True}


@pytest.mark.parametrize("size", [65534, 65535, 65536, 131070, 131071, 131072, 140_000])
def test_noise_is_stored_as_it_is_for_readers_to_copy(size, came_deflated):
    noise = made(KINDS[0], 0, size, "u1")
    check_hdf5(noise, size)
    check_zarr(noise, size)
    check_hdf5(noise + np.uint16(1024), size)
    with h5py.File("a.h5") as file:
        stream = file["x"].id.read_direct_chunk((0,))[1]
    assert noise[:65535].tobytes() in stream
    assert len(stream) < 1.01 * size
    assert came_deflated == {True}


def test_a_tile_may_have_more_streams_than_one_system_call_takes(came_deflated):
    check_hdf5(made(mixed, 0, 5000, "u1"), 2)
    assert came_deflated == {True}


@pytest.mark.tiny
def test_coded_and_stored_segments_follow_each_other(came_deflated):
    high = made(KINDS[4], 0, 4099, "u1").astype("u2") << 8
    check_hdf5(high + made(KINDS[0], 0, 4099, "u1"), 4099)
    check_zarr(made(KINDS[5], 0, 1101, "u1"), 700)
    assert came_deflated == {True}


@pytest.mark.parametrize("kind", ["counts", "smooth", "smoother", "floats", "mask", "labels"])
def test_files_are_at_most_a_twentieth_larger_than_the_hosts(kind, came_deflated, limit):
    rng, wave = np.random.default_rng(0), np.linspace(0, 2, 128)
    light = 1000 + 400 * np.sin(3 * wave[:64, None, None] + 2 * wave[:, None]) * np.cos(wave)
    counts = rng.poisson(light).astype("f4")
    smooth = ndimage.gaussian_filter(counts, 4 if kind == "smoother" else 2)
    values = {
        "counts": counts.astype("u2"),
        "floats": smooth,
        "mask": smooth > light,
        "labels": ndimage.label(smooth > light + 3)[0],
    }.get(kind, smooth.astype("u2"))
    sizes = []
    for deflates in (True, False):
        limit(deflates=deflates)
        came_deflated.clear()
        cs.store(cs.Output(values, f"{deflates}.h5::/x", compression="gzip", chunks=128), **APART)
        assert came_deflated == {deflates}
        with h5py.File(f"{deflates}.h5") as file:
            np.testing.assert_array_equal(file["x"], values)
            sizes.append(file["x"].id.get_storage_size())
    assert sizes[0] <= 1.05 * sizes[1]


def test_deflating_gives_way_to_the_cap(came_deflated):
    values = made(mixed, 0, 20_000, "u2")
    output = cs.Output(values, "a.h5::/x", compression="gzip", chunks=len(values))
    needed = cs.plan(output, **APART).planned_device_bytes
    assert cs.store(output, device_memory=needed - 1, **APART).peak_device_bytes < needed
    np.testing.assert_array_equal(read("a.h5::/x"), values)
    assert came_deflated == {False}


def test_other_levels_are_left_to_the_host(came_deflated):
    cs.store(cs.Output(np.arange(99), "a.h5::/x", compression="gzip", level=6, chunks=9), **APART)
    assert came_deflated == {False}


@pytest.mark.parametrize(("location", "shards"), [("a.h5::/x", None), ("a.zarr", (8, 16, 16))])
def test_the_host_finishes_what_the_device_began(location, shards, came_deflated, limit):
    values = made(mixed, 0, 64 * 20 * 21, "u2").reshape(64, 20, 21)
    np.save("in.npy", values)
    given = {"compression": "gzip", "chunks": (4, 8, 8), "shards": shards}
    output = cs.Output(cs.open("in.npy"), location, **given)
    limit(largest_tile=8 * 16 * 16)
    stop_after(api.job([output], {}, Options(**APART)), 0.3 * values.nbytes)
    assert came_deflated == {True}
    assert cs.store(output, transfer="zero-copy").tiles_resumed
    assert came_deflated == {True, False}
    np.testing.assert_array_equal(read(location), values)
