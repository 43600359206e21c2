"""Decoded chunks that stay on the device, or in memory, for later tiles and passes."""

import h5py
import numcodecs
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from storing import noise
from zarr import codecs

import clstream as cs
from clstream import api
from clstream.errors import JobError
from clstream.options import Options
from clstream.runtime.device_cache import DeviceCache
from clstream.storage.zarr.source import ZarrSource

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_empty_folder")]

APART = {"transfer": "pinned"}
SHAPE, CHUNKS = (19, 22, 27), (4, 5, 6)


@pytest.fixture(autouse=True)
def shipments(monkeypatch):
    """The number of shipments that each tile has needed from a cache on the device."""
    counts, claim = [], DeviceCache.claim

    def noted(*arguments):
        counts.append(len(found := claim(*arguments)))
        return found

    monkeypatch.setattr(DeviceCache, "claim", noted)
    return counts


def in_hdf5(values, chunks=CHUNKS, **settings):
    with h5py.File("in.h5", "w") as file:
        settings = {"compression": 1, "shuffle": True} | settings
        file.create_dataset("x", data=values, chunks=chunks, **settings)
    return cs.open("in.h5")


def computed(x, **options):
    report = api.job([], {"x": x}, Options(**APART | options)).run()
    return report.values["x"], report


def chunks_in(shape, chunks=CHUNKS):
    return np.prod(np.ceil(np.divide(shape, chunks)))


STEPS = {
    "halo": lambda ndi, x: ndi.maximum_filter(x, (3, 5, 3)),
    "wrap": lambda ndi, x: ndi.minimum_filter(x, 3, mode="wrap"),
    "crop": lambda ndi, x: ndi.maximum_filter(x[3:, ::-1, 2:-1], 3),
    "stride": lambda ndi, x: x[::2, 1:, ::-1],
    "transposed": lambda ndi, x: ndi.maximum_filter(x.transpose(2, 0, 1), 3),
    "twice": lambda ndi, x: x[:, :11] | x[:, -11:],
    "turned": lambda ndi, x: ndi.rotate(x, 90, (1, 2), order=0, mode="nearest"),
}


@settings(max_examples=40)
@given(
    step=st.sampled_from(list(STEPS)),
    chunks=st.tuples(*[st.integers(1, 12)] * 3),
    tile=st.integers(300, 6000),
    queues=st.integers(1, 3),
)
def test_any_chunks_and_tiles_give_the_same_values(step, chunks, tile, queues, tile_limit):
    values = noise(SHAPE, "u2")
    tile_limit(tile)
    found, _ = computed(STEPS[step](cs, in_hdf5(values, chunks)), queues=queues)
    np.testing.assert_array_equal(found, STEPS[step](ndimage, values))


@pytest.mark.parametrize("step", ["halo", "wrap", "transposed"])
def test_neighbours_share_their_chunks(step, tile_limit, shipments):
    values = noise(SHAPE, "u2")
    tile_limit(1000)
    x = STEPS[step](cs, in_hdf5(values))
    found, report = computed(x)
    np.testing.assert_array_equal(found, STEPS[step](ndimage, values))
    assert len(shipments) == report.tiles > 8
    assert report.chunks_decoded == cs.plan(x, **APART).chunks_decoded == chunks_in(SHAPE)
    assert report.peak_device_bytes <= report.planned_device_bytes


def test_a_tile_may_need_more_chunks_than_its_staging_holds(tile_limit, shipments):
    values = noise((16, 32, 32), "u2")
    tile_limit(8**3)
    found, _ = computed(cs.maximum_filter(in_hdf5(values, (8, 8, 8)), 3))
    np.testing.assert_array_equal(found, ndimage.maximum_filter(values, 3))
    assert max(shipments) > 1


@pytest.mark.portable
@pytest.mark.parametrize(
    ("dtype", "shuffle"),
    [
        pytest.param("u2", True, marks=pytest.mark.tiny),
        pytest.param("u1", False, marks=pytest.mark.tiny),
        ("f4", False),
        ("i8", True),
        ("c8", True),
    ],
)
def test_chunks_that_were_never_written_have_the_fill_value(dtype, shuffle, tile_limit, shipments):
    with h5py.File("in.h5", "w") as file:
        given = {"chunks": (2, 3, 4), "compression": 1, "shuffle": shuffle}
        data = file.create_dataset("x", (5, 7, 9), dtype, fillvalue=np.array(77, dtype), **given)
        data[1:4, 2:, :5] = noise((3, 5, 5)).astype(dtype)
        values = data[:]
    tile_limit(150)
    np.testing.assert_array_equal(computed(cs.open("in.h5"))[0], values, strict=True)
    assert shipments


def test_any_byte_but_zero_is_true(shipments):
    values = noise(SHAPE, "u1") % 3 * 100
    found, _ = computed(in_hdf5(values.view(bool)).astype("u1"))
    np.testing.assert_array_equal(found, values != 0)
    assert shipments


def test_a_damaged_chunk_is_named_and_stops_every_tile(tile_limit, shipments):
    in_hdf5(noise(SHAPE, "u2"))
    with h5py.File("in.h5", "r+") as file:
        file["x"].id.write_direct_chunk((8, 5, 6), b"not a stream")
    tile_limit(1000)
    with pytest.raises(JobError, match=r"the chunk at \[8:12, 5:10, 6:12\] is damaged"):
        computed(cs.maximum_filter(cs.open("in.h5"), 3))
    assert shipments


def three_passes(xp, x):
    lowered = x - x.min()
    return xp.maximum_filter(x, 3) > (lowered * lowered).max() // 200


@pytest.mark.parametrize("transfer", ["pinned", "zero-copy"])
def test_several_passes_decode_each_chunk_once(transfer, tile_limit, shipments):
    values = noise(SHAPE, "i4")
    tile_limit(2000)
    x = three_passes(cs, in_hdf5(values))
    for _ in range(2):  # A later job starts with nothing.
        found, report = computed(x, transfer=transfer)
        np.testing.assert_array_equal(found, three_passes(ndimage, values))
        assert (report.passes, report.chunks_decoded) == (3, chunks_in(SHAPE))
    assert cs.plan(x, transfer=transfer).chunks_decoded == chunks_in(SHAPE)
    assert bool(shipments) == (transfer == "pinned")


def test_an_input_that_is_too_large_for_the_device_stays_in_memory(shipments):
    values = noise((64, 64, 64), "i4")
    x = three_passes(cs, in_hdf5(values, (8, 16, 16)))
    found, report = computed(x, device_memory=values.nbytes * 3 // 4)
    np.testing.assert_array_equal(found, three_passes(ndimage, values))
    assert report.chunks_decoded == chunks_in(values.shape, (8, 16, 16))
    assert report.peak_device_bytes < values.nbytes
    assert not shipments


BLOSC = codecs.BloscCodec(cname="lz4", shuffle="bitshuffle")
ZARRS = {
    "blosc": {"compressors": BLOSC},
    "gzip": {"compressors": codecs.GzipCodec()},
    "zstd with a checksum": {"compressors": [codecs.ZstdCodec(), codecs.Crc32cCodec()]},
    "uncompressed": {"compressors": None},
    "big-endian": {"serializer": codecs.BytesCodec(endian="big")},
    "shards": {"shards": (8, 10, 12), "compressors": BLOSC},
    "uncompressed shards": {"shards": (8, 10, 12), "compressors": None},
    "index first": {"shards": {"shape": (8, 10, 12), "index_location": "start"}},
    "dots": {"chunk_key_encoding": {"name": "default", "separator": "."}},
    "2, blosc": {"zarr_format": 2, "compressors": numcodecs.Blosc()},
    "2, zlib": {"zarr_format": 2, "compressors": numcodecs.Zlib()},
    "2, gzip": {"zarr_format": 2, "compressors": numcodecs.GZip()},
    "2, lz4": {"zarr_format": 2, "compressors": numcodecs.LZ4()},
    "2, big-endian": {"zarr_format": 2, "dtype": ">u2"},
}
UNUSUAL_ZARRS = {
    "transposed": {"filters": codecs.TransposeCodec(order=(2, 0, 1))},
    "transposed shards": {"shards": (8, 10, 12), "filters": codecs.TransposeCodec(order=(2, 0, 1))},
    "two compressors": {"compressors": [codecs.ZstdCodec(), codecs.GzipCodec()]},
    "2, Fortran": {"zarr_format": 2, "order": "F"},
    "2, delta": {"zarr_format": 2, "filters": numcodecs.Delta("u2")},
    "2, bz2": {"zarr_format": 2, "compressors": numcodecs.BZ2()},
}


def in_zarr(settings):
    """Make an array of which some chunks, and some whole shards, were never written."""
    given = {"shape": SHAPE, "chunks": CHUNKS, "dtype": "u2", "fill_value": 300} | settings
    array = zarr.create_array("in.zarr", **given)
    array[2:, :13, 7:] = 257 * noise((17, 13, 20), "u2") + 1
    return array[:].astype("u2")


@pytest.mark.parametrize("transfer", ["pinned", "zero-copy"])
@pytest.mark.parametrize("kind", ZARRS | UNUSUAL_ZARRS)
def test_zarr_is_left_to_its_library_only_if_it_is_unusual(kind, transfer, tile_limit, monkeypatch):
    values, calls, decoded = in_zarr((ZARRS | UNUSUAL_ZARRS)[kind]), [], ZarrSource._decoded
    monkeypatch.setattr(ZarrSource, "_decoded", lambda *given: calls.append(1) or decoded(*given))
    tile_limit(4000)
    found, report = computed(cs.maximum_filter(cs.open("in.zarr"), 3), transfer=transfer)
    np.testing.assert_array_equal(found, ndimage.maximum_filter(values, 3), strict=True)
    assert report.chunks_decoded == chunks_in(SHAPE)
    assert bool(calls) == (kind in UNUSUAL_ZARRS)


@pytest.mark.parametrize("transfer", ["pinned", "zero-copy"])
@pytest.mark.parametrize(
    "kind", ["blosc", "gzip", "zstd with a checksum", "uncompressed", "shards"]
)
@pytest.mark.parametrize("change", [-9, -1, 1])
def test_a_zarr_file_of_the_wrong_length_gives_no_wrong_value(kind, change, transfer, tmp_path):
    values = in_zarr(ZARRS[kind])
    file = tmp_path / "in.zarr/c/1/1/1"
    file.write_bytes((file.read_bytes() + b"\1")[: file.stat().st_size + change])
    try:
        found, _ = computed(cs.open("in.zarr"), transfer=transfer)
    except JobError as error:
        assert "is damaged" in str(error)
    else:  # Some codecs know where their data ends, and pass over what follows.
        assert change > 0 and kind in ("blosc", "gzip")
        np.testing.assert_array_equal(found, values)
