"""Jobs from one compressed file to another, whose chunks are decoded and encoded in groups."""

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pytest
import scipy.ndimage as ndi
import zarr
from cases import case

import clstream as cs
from clstream.storage.io.diced import DicedChunks

pytestmark = pytest.mark.slow


@pytest.fixture
def bundled_reads(monkeypatch):
    regions, read = [], DicedChunks.read

    def noted(self, region, out):
        regions.extend([region] * (self._length > 1))
        return read(self, region, out)

    monkeypatch.setattr(DicedChunks, "read", noted)
    return regions


@pytest.mark.parametrize("transfer", ["zero-copy", "pinned"])
@pytest.mark.parametrize("seed", [case(n, is_extra=n >= 2) for n in range(6)])
def test_ragged_crops_are_right_and_decode_each_chunk_once(
    tmp_path, seed, transfer, tile_limit, bundled_reads
):
    rng = np.random.default_rng(seed)
    values = rng.integers(0, 999, rng.integers(50, 70, 3), "u2")
    chunks, out_chunks = (tuple(rng.integers(3, 9, 3).tolist()) for _ in range(2))
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=chunks, compression=1, shuffle=seed % 2)
    start, stop = int(rng.integers(0, 12)), int(rng.integers(40, 50))
    x = cs.maximum_filter(cs.open(tmp_path / "in.h5")[..., start:stop], 3)
    tile_limit(x.size // 3)
    compression = ("gzip", "zstd", "blosc")[seed % 3]
    places = tmp_path / "out.h5::x", tmp_path / "out.zarr"
    outputs = (cs.Output(x, to, chunks=out_chunks, compression=compression) for to in places)
    report = cs.store(*outputs, sync=False, transfer=transfer)

    expected = ndi.maximum_filter(values[..., start:stop], 3)
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file["x"], expected)
    np.testing.assert_array_equal(zarr.open_array(places[1]), expected)
    assert len(bundled_reads) > 1 if transfer == "zero-copy" else not bundled_reads
    rows = np.prod(np.ceil(np.divide(values.shape, chunks))[:2])
    assert report.chunks_decoded == rows * len({at // chunks[2] for at in range(start, stop)})
