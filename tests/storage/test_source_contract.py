"""What every kind of source promises."""

import gc
import json
import pickle
import weakref
from functools import partial

import dask.array as da
import h5py
import hdf5plugin
import numpy as np
import psutil
import pytest
import tifffile
import xarray as xr
import zarr
from storage.reading import assert_holds, noise, read, read_with, run

from clstream.graph.regions import cut, whole
from clstream.storage.adapters.xarray_source import xarray_source
from clstream.storage.io.cache import ChunkCache
from clstream.storage.sources import as_source, open_source

VALUES = noise((7, 20, 37))
CHUNKS = (3, 8, 16)


def hdf5(folder, values, **settings):
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_dataset("x", data=values, **settings)
    return open_source(folder / "a.h5")


def virtual(folder, values, step=1):
    layout = h5py.VirtualLayout(values.shape, values.dtype)
    for part in range(2):
        with h5py.File(folder / f"{part}.h5", "w") as file:
            stored = values[part::2].repeat(step, axis=-1)
            dataset = file.create_dataset("x", data=stored, chunks=CHUNKS, compression="gzip")
            layout[part::2] = h5py.VirtualSource(dataset)[..., ::step]
    with h5py.File(folder / "a.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    return open_source(folder / "a.h5")


def writable(folder, values):
    with h5py.File(folder / "a.h5", "w") as file:
        return as_source(file.create_dataset("x", data=values, chunks=CHUNKS, compression="gzip"))


def npy(folder, values, order="C"):
    np.save(folder / "a.npy", np.asarray(values, order=order))
    return open_source(folder / "a.npy")


def raw(folder, values):
    values.tofile(folder / "a.raw")
    described = {"shape": values.shape, "dtype": values.dtype.str, "clstream": {}}
    (folder / "a.raw.json").write_text(json.dumps(described))
    return open_source(folder / "a.raw")


def memmap(folder, values):
    np.save(folder / "a.npy", values)
    return as_source(np.load(folder / "a.npy", mmap_mode="r"))


def in_zarr(folder, values, **settings):
    zarr.create_array(folder / "a.zarr", data=values, chunks=CHUNKS, **settings)
    return open_source(folder / "a.zarr")


def tiff(folder, values, **settings):
    tifffile.imwrite(folder / "a.tif", values, photometric="minisblack", **settings)
    return open_source(folder / "a.tif")


def frames(folder, values, **settings):
    for index, frame in enumerate(values):
        tifffile.imwrite(folder / f"t{index * 3}.tif", frame, **settings)
    return open_source(folder / "*.tif")


def netcdf(folder, values):
    encoding = {"x": {"zlib": True, "chunksizes": CHUNKS}}
    xr.DataArray(values, name="x").to_netcdf(folder / "a.nc", engine="h5netcdf", encoding=encoding)
    return xarray_source(xr.open_dataarray(folder / "a.nc", engine="h5netcdf"), largest_copied=0)


IN_FILES = {
    "hdf5": hdf5,
    "hdf5 chunks": partial(hdf5, chunks=CHUNKS),
    "hdf5 frames": partial(hdf5, chunks=(1, 20, 37)),
    "hdf5 gzip": partial(hdf5, chunks=CHUNKS, compression="gzip", shuffle=True),
    "hdf5 bzip2": partial(hdf5, chunks=CHUNKS, **hdf5plugin.BZip2()),
    "virtual": virtual,
    "virtual irregular": partial(virtual, step=2),
    "npy": npy,
    "raw": raw,
    "npy fortran": partial(npy, order="F"),
    "zarr 2": partial(in_zarr, zarr_format=2, order="F"),
    "zarr 3": in_zarr,
    "zarr shards": partial(in_zarr, shards=(6, 16, 16)),
    "tiff": tiff,
    "tiff strips": partial(tiff, compression="zlib", rowsperstrip=3),
    "tiff tiles": partial(tiff, tile=(16, 16)),
    "frames": frames,
    "frames lzw": partial(frames, compression="lzw"),
}
KINDS = IN_FILES | {
    "hdf5 writable": writable,
    "memory": lambda _, values: as_source(values),
    "memmap": memmap,
    "zarr in memory": lambda _, values: as_source(
        zarr.create_array({}, data=values, chunks=CHUNKS)
    ),
    "dask": lambda _, values: as_source(da.from_array(values, ((1, 0, 6), (9, 11), (30, 2, 5)))),
    "xarray": lambda _, values: xarray_source(xr.DataArray(values), largest_copied=0),
    "xarray netcdf": netcdf,
}


@pytest.mark.windows
@pytest.mark.parametrize("kind", KINDS)
def test_gives_its_values_also_after_pickling(tmp_path, kind):
    source = KINDS[kind](tmp_path, VALUES)
    assert_holds(source, VALUES, 4)
    copy = pickle.loads(pickle.dumps(source))
    assert copy.token == source.token
    assert_holds(copy, VALUES, 1)


@pytest.mark.parametrize("kind", KINDS)
def test_other_values_have_another_token_and_share_a_cache(tmp_path, kind):
    cache, tokens = ChunkCache(1 << 20), set()
    for offset in range(2):
        (folder := tmp_path / str(offset)).mkdir()
        source = KINDS[kind](folder, VALUES + offset)
        tokens.add(source.token)
        np.testing.assert_array_equal(read(source, cache=cache), VALUES + offset)
    assert len(tokens) == 2


@pytest.mark.parametrize("kind", KINDS)
def test_tiles_read_together_decode_each_chunk_once(tmp_path, kind):
    source = KINDS[kind](tmp_path, VALUES)
    at_once, tiled, out = ChunkCache(1 << 20), ChunkCache(1 << 20), np.empty_like(VALUES)
    read(source, cache=at_once)
    with source.open(tiled) as reader:
        tiles = cut(whole(VALUES.shape), (4, 7, 20))
        views = ((tile, out[tuple(slice(s.start, s.stop) for s in tile)]) for tile in tiles)
        run([task for tile, view in views for task in reader.read(tile, view)])
    np.testing.assert_array_equal(out, VALUES)
    assert tiled.decodes == at_once.decodes
    assert (tiled.decodes > 0) == (source.chunks is not None)


@pytest.mark.parametrize("bundle", [1, 2])
@pytest.mark.parametrize("kind", KINDS)
def test_a_closed_reader_lets_go_of_its_cache_at_once(tmp_path, kind, bundle, request):
    source = KINDS[kind](tmp_path, VALUES)
    request.addfinalizer(gc.enable)
    gc.disable()
    cache = ChunkCache(1 << 20, {source.token: bundle})
    with source.open(cache) as reader:
        run(reader.read(whole(source.shape), np.empty_like(VALUES)))
    reference = weakref.ref(cache)
    del cache, reader
    assert reference() is None


@pytest.mark.parametrize("kind", IN_FILES)
def test_names_its_files_and_leaves_none_open(tmp_path, kind):
    source = IN_FILES[kind](tmp_path, VALUES)
    with source.open(ChunkCache(0)) as reader:
        read_with(reader, source, whole(source.shape))
    assert source.durable
    assert set(source.files) == set(tmp_path.iterdir())
    assert source.token == open_source(source.name).token
    opened = [file.path for file in psutil.Process().open_files()]
    assert not [path for path in opened if path.startswith(str(tmp_path))]


@pytest.mark.parametrize("kind", ["hdf5", "hdf5 chunks", "hdf5 gzip", "npy", "zarr 2", "tiff"])
@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", ">i4", "u8", "f2", ">f4", "f8"])
def test_types_arrive_in_native_order(tmp_path, kind, dtype):
    values = (VALUES[:4, :9] % 3).astype(dtype)
    assert_holds(KINDS[kind](tmp_path, values), values, 1)
