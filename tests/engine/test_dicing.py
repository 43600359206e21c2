"""Results that the device cuts into chunks, as it does unless it shares the host's memory."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
from scipy import ndimage
from storing import noise, read, stop_after

import clstream as cs
from clstream import api
from clstream.errors import ClstreamWarning
from clstream.graph.regions import size_of
from clstream.options import Options
from clstream.planning import cost, tiling
from clstream.planning.dicing import with_dicing
from clstream.planning.lowering import lower
from clstream.storage.output.chunking import Chunking

pytestmark = pytest.mark.slow

APART = {"transfer": "pinned", "sync": False}
GZIP = {"compression": "gzip", "chunks": (3, 4, 5)}
OUTPUTS = {
    "shuffled": ("out.h5::/x", {"compression": "gzip"}),
    "not shuffled": ("out.h5::/x", {"compression": "zstd", "shuffle": False}),
    "shuffled by the codec": ("out.h5::/x", {"compression": "blosc"}),
    "uncompressed": ("out.h5::/x", {}),
    "zarr": ("out.zarr", {"compression": "blosc"}),
    "sharded": ("out.zarr", {"compression": "zstd", "shards": (6, 8, 10)}),
}


@pytest.fixture(autouse=True)
def came_diced(monkeypatch, tmp_path, limit):
    """Which of True and False were so of the tiles that the host encoded."""
    limit(deflates=False)
    seen, encode = set(), Chunking.encode

    def noted(self, batch, region, data):
        seen.add(data.ndim > len(region))
        return encode(self, batch, region, data)

    monkeypatch.setattr(Chunking, "encode", noted)
    monkeypatch.chdir(tmp_path)
    return seen


@pytest.fixture(autouse=True)
def whole_chunks_if_they_fit(monkeypatch):
    """At these sizes, whether cutting through chunks is quicker depends on the machine."""
    monkeypatch.setattr(tiling, "seconds", lambda pass_: cost.seconds(pass_) + pass_.assembly_bytes)


def any_bits(shape, dtype, seed=0):
    size = np.prod(shape) * np.dtype(dtype).itemsize
    return np.frombuffer(np.random.default_rng(seed).bytes(size), dtype).reshape(shape)


def stored_chunks(path):
    with h5py.File(path) as file:
        corners = [[span.start for span in chunk] for chunk in file["x"].iter_chunks()]
        return [file["x"].id.read_direct_chunk(corner) for corner in corners]


@pytest.mark.parametrize("kind", OUTPUTS)
def test_every_chunked_output_takes_diced_tiles(kind, tile_limit, came_diced):
    location, settings = OUTPUTS[kind]
    values = any_bits((14, 19, 23), "u2")
    tile_limit(2000)
    smallest = cs.minimum_filter(values, 3)
    report = cs.store(cs.Output(smallest, location, chunks=(3, 4, 5), **settings), **APART)
    np.testing.assert_array_equal(read(location), ndimage.minimum_filter(values, 3), strict=True)
    assert came_diced == {True}
    assert report.tiles > 2
    assert report.bytes_written == values.nbytes


@pytest.mark.portable
@pytest.mark.parametrize(
    ("dtype", "shape", "chunks"),
    [
        ("u1", (131,), (7,)),
        pytest.param("i2", (5, 11), (2, 3), marks=pytest.mark.tiny),
        ("f2", (9, 1, 13), (4, 1, 1)),
        ("f4", (1, 9, 7), (1, 2, 7)),
        ("u8", (4, 5, 6, 3, 7), (2, 3, 2, 1, 4)),
    ],
)
def test_the_device_stores_the_same_bytes_as_the_host(
    dtype, shape, chunks, tile_limit, came_diced, monkeypatch
):
    values, settings = any_bits(shape, dtype), {"compression": "gzip", "chunks": chunks}
    tile_limit(values.size // 2)
    cs.store(cs.Output(values, "device.h5::/x", **settings), **APART)
    assert came_diced == {True}
    monkeypatch.setattr("clstream.planning.planner.with_dicing", lambda pass_: pass_)
    cs.store(cs.Output(values, "host.h5::/x", **settings), **APART)
    assert came_diced == {True, False}
    assert read("device.h5::/x").tobytes() == values.tobytes()
    assert stored_chunks("device.h5") == stored_chunks("host.h5")


@pytest.mark.tiny
@pytest.mark.parametrize("dtype", ["u1", "i2"])
def test_lost_nans_are_still_counted(dtype, tile_limit, came_diced):
    values = noise((5, 7, 9), "f4")
    values[values > 80] = np.nan
    tile_limit(120)
    with pytest.warns(ClstreamWarning, match=f": {np.isnan(values).sum()} NaNs became 0"):
        cs.store(cs.Output(values, "out.h5::/x", dtype=dtype, **GZIP), **APART)
    np.testing.assert_array_equal(read("out.h5::/x"), np.nan_to_num(values))
    assert came_diced == {True}


def test_one_result_goes_out_in_several_shapes_at_once(tile_limit, came_diced):
    values = noise((14, 19, 23))
    x = cs.maximum_filter(values, 3)
    tile_limit(2000)
    settings = {"a.h5::/x": GZIP, "b.zarr": {"chunks": (6, 2, 5)}, "c.npy": {}}
    outputs = [cs.Output(x, location, **given) for location, given in settings.items()]
    report = cs.store(*outputs, cs.Output(x > 90, "d.h5::/x", **GZIP), **APART)
    expected = ndimage.maximum_filter(values, 3)
    np.testing.assert_array_equal(list(map(read, settings)), [expected] * 3)
    np.testing.assert_array_equal(read("d.h5::/x"), expected > 90, strict=True)
    assert (report.passes, came_diced) == (1, {True})


def test_a_zarr_chunk_may_be_longer_than_the_array(came_diced):
    values = noise((1, 6, 9))
    cs.store(cs.Output(values, "out.zarr", chunks=(2, 3, 9)), **APART)
    np.testing.assert_array_equal(read("out.zarr"), values)
    assert came_diced == {True}


def test_an_output_that_is_further_on_gets_only_its_part_of_a_tile(
    tile_limit, came_diced, monkeypatch
):
    values = noise((20, 19, 23))
    np.save("in.npy", values)
    x = cs.open("in.npy")
    ahead, behind = (cs.Output(x, f"{name}.h5::/x", **GZIP) for name in ("ahead", "behind"))
    tile_limit(120)
    stop_after(api.job([ahead], {}, Options(**APART)), 0.4 * values.nbytes)
    tile_limit(values.size)
    sizes, batches = [], Chunking.batches
    monkeypatch.setattr(
        Chunking, "batches", lambda *given: sizes.append(size_of(given[1])) or batches(*given)
    )
    assert cs.store(ahead, behind, **APART).tiles == 1
    assert values.size < sum(sizes) < 1.7 * values.size
    np.testing.assert_array_equal([read("ahead.h5::/x"), read("behind.h5::/x")], [values] * 2)
    assert came_diced == {True}


def test_the_host_dices_tiles_that_are_smaller_than_a_chunk(tile_limit, came_diced):
    values = noise((5, 7, 9))
    tile_limit(30)
    cs.store(cs.Output(values, "out.h5::/x", **GZIP), **APART)
    np.testing.assert_array_equal(read("out.h5::/x"), values)
    assert came_diced == {False}


@pytest.mark.parametrize(("transfer", "chunks"), [("zero-copy", (1, 3, 9)), ("pinned", (3, 3, 9))])
def test_the_host_dices_in_its_own_memory_and_where_most_is_padding(transfer, chunks, came_diced):
    values = noise((1, 6, 9))
    cs.store(cs.Output(values, "out.zarr", chunks=chunks), transfer=transfer)
    np.testing.assert_array_equal(read("out.zarr"), values)
    assert came_diced == {False}


def test_outputs_that_are_diced_alike_share_their_staging(came_diced):
    values = noise((6, 8, 10))
    x = cs.asarray(values)
    outputs = [cs.Output(x, f"{name}.h5::/x", **GZIP) for name in "ab"]
    alone = cs.plan(outputs[0], **APART).planned_device_bytes
    assert cs.store(*outputs, **APART).planned_device_bytes == alone
    np.testing.assert_array_equal([read("a.h5::/x"), read("b.h5::/x")], [values] * 2)
    assert came_diced == {True}


def test_dicing_takes_no_room_from_the_chunk_cache(tile_limit):
    tile_limit(32 * 32 * 33)
    with h5py.File("in.h5", "w") as file:
        # The device takes no big-endian chunks, so these need the host's cache.
        file.create_dataset("x", (256, 256, 33), ">u2", chunks=(32, 32, 33), compression=1)
    x = cs.minimum_filter(cs.open("in.h5"), 3)
    output = cs.Output(x, "out.h5::/x", compression="gzip", chunks=32)
    (diced,) = cs.plan(output, threads=1, **APART)._plan.passes
    undiced = replace(diced, program=lower([x._node], lambda node: not node.inputs))
    assert with_dicing(undiced).host_bytes == diced.host_bytes > undiced.host_bytes
    tight = replace(undiced, limits=replace(undiced.limits, host_memory=undiced.host_bytes))
    assert with_dicing(tight) is tight


def test_dicing_gives_way_to_the_cap(came_diced):
    values = noise((32, 32, 33))
    output = cs.Output(values, "out.h5::/x", compression="gzip", chunks=32)
    needed = cs.plan(output, **APART).planned_device_bytes
    report = cs.store(output, device_memory=needed - 1, **APART)
    np.testing.assert_array_equal(read("out.h5::/x"), values)
    assert report.peak_device_bytes < needed
    assert (report.tiles, came_diced) == (1, {False})
