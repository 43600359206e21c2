"""The same graphs on each of dask's schedulers, and jobs on a cluster."""

import multiprocessing
import pickle
import socket
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import dask
import dask.array as da
import h5py
import numpy as np
import pytest
import zarr
from cases import case
from cluster import on_workers
from distributed import Future
from scipy import ndimage

import clstream as cs
from clstream import api
from clstream.errors import ClstreamWarning, InputError
from clstream.options import Options
from clstream.runtime.reporting.events import Busy, PassStarted, TilesDone

pytestmark = pytest.mark.slow

VALUES = np.random.default_rng(0).integers(0, 1000, (24, 32)).astype("u2")


@pytest.fixture(scope="module")
def pool():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        yield processes


@pytest.fixture(params=["threads", "processes", "distributed"])
def scheduler(request):
    """Keywords for dask's compute."""
    if request.param == "processes":
        return {"scheduler": "processes", "pool": request.getfixturevalue("pool"), "chunksize": 1}
    return {
        "scheduler": "threads" if request.param == "threads" else request.getfixturevalue("client")
    }


@pytest.fixture
def x(tmp_path, tile_limit, monkeypatch):
    """An input at a relative path, which workers could not follow."""
    tile_limit(32)
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", VALUES)
    return cs.open("in.npy")


def test_a_fresh_worker_reads_plugin_filters_and_names_an_unknown_one(client, data):
    assert not any(client.run(on_workers.has_imported, "hdf5plugin").values())
    total = cs.open(data / "eiger_bitshuffle.h5").sum()
    assert total.to_dask().compute(scheduler=client) == 1079334039595732
    assert total.compute(scheduler=client) == 1079334039595732
    unknown = f"{data / 'tfilters.h5'}::/myfilter"
    with pytest.raises(cs.ClstreamError, match="405"):
        cs.open(unknown).sum().compute(scheduler=client)
    with pytest.raises(cs.ClstreamError, match="405"):
        cs.open(unknown).sum().to_dask().compute(scheduler=client)


def test_a_dask_pipeline_matches_scipy_and_computes_each_block_once(scheduler, tmp_path):
    blocks = da.from_array(VALUES, ((1, 9, 14), (20, 12)))
    x = blocks.map_blocks(on_workers.noting, str(tmp_path), meta=VALUES[:0]) // 2
    peaks = cs.maximum_filter(x, (5, 1), mode="wrap")
    result = (peaks - peaks.sum()).to_dask()[::2].cumsum(axis=1).compute(**scheduler)
    expected = ndimage.maximum_filter(VALUES // 2, (5, 1), mode="wrap").astype(int)
    np.testing.assert_array_equal(result, (expected - expected.sum())[::2].cumsum(axis=1))
    computed = Counter(path.name.rpartition(" ")[0] for path in tmp_path.iterdir())
    assert list(computed.values()) == [1] * 6


def test_files_that_look_alike_keep_their_own_values(scheduler, tmp_path):
    for value in (0, 1):
        with h5py.File(tmp_path / f"{value}.h5", "w") as file:
            file["data"] = np.full((4, 6), value, "u2")
    opened = [cs.open(f"{tmp_path / str(value)}.h5::/data") for value in (0, 1)]
    lazy = [y.to_dask(2) for x in opened for y in (x, x + 2)]
    assert len({array.name for array in lazy}) == 4
    result = da.concatenate(lazy).compute(**scheduler)
    np.testing.assert_array_equal(result, np.repeat([0, 2, 1, 3], 24).reshape(16, 6))


def test_images_are_written_by_the_workers(client, x, monkeypatch):
    def store(folder, **options):
        y = x.with_metadata(spacing=0.5, spacing_units="um")
        outputs = [cs.Output(y, f"{folder}/{name}") for name in ("o.tif", "o.ome.tif")]
        outputs.append(cs.Output(y, f"{folder}/o.ome.zarr", chunks=4))
        outputs.append(cs.Output(y > 9, f"{folder}/o.ome.zarr::/labels/mask", chunks=4))
        cs.store(*outputs, **options)

    store("here")
    monkeypatch.setattr("clstream.runtime.resume.job_state.JobState.writer", None)
    store("there", scheduler=client.scheduler.address)
    levels = [f"o.ome.zarr::{inner}/{n}" for inner in ("", "/labels/mask") for n in range(4)]
    for name in ("o.tif", "o.ome.tif", *levels):
        here, there = cs.open(f"here/{name}"), cs.open(f"there/{name}")
        np.testing.assert_array_equal(here, there)
        assert here.spacing == there.spacing


@pytest.mark.parametrize("transfer", ["auto", "pinned"])
def test_every_format_is_written_by_the_workers(client, x, monkeypatch, transfer):
    monkeypatch.setattr("clstream.runtime.resume.job_state.JobState.writer", None)
    outputs = [
        cs.Output(x, "out.h5::/raw"),
        cs.Output(x, "out.h5::/packed", chunks=(5, 16), compression="gzip"),
        cs.Output(x, "out.zarr", chunks=(5, 8)),
        cs.Output(x, "out.npy"),
        cs.Output(x, "out.raw"),
    ]
    report = cs.store(*outputs, scheduler=client.scheduler.address, transfer=transfer)
    with h5py.File("out.h5") as file:
        stored = [file["raw"][:], file["packed"][:], zarr.open("out.zarr")[:], np.load("out.npy")]
    stored.append(np.fromfile("out.raw", VALUES.dtype).reshape(VALUES.shape))
    np.testing.assert_array_equal(stored, [VALUES] * 5)
    assert report.bytes_written == 5 * VALUES.nbytes
    assert report.device.startswith("2 workers on ")


def test_events_and_the_report_add_up_as_on_one_machine(client, x):
    job = api.job([cs.Output(x - x.sum(), "out.npy")], {}, Options(scheduler=client))
    plan, events = job.plan(), []
    report = job.run([events.append])
    for name in ("passes", "tiles", "bytes_read", "bytes_written"):
        assert getattr(report, name) == getattr(plan, name)
    assert 0 < report.peak_device_bytes <= plan.planned_device_bytes
    work = [sum(e.nbytes for e in events if type(e) is kind) for kind in (PassStarted, TilesDone)]
    assert work == [2 * VALUES.nbytes] * 2
    kernels = [e for e in events if isinstance(e, Busy) and e.stage == "kernel"]
    assert {e.worker.rpartition(" of ")[2] for e in kernels} == {"worker 0", "worker 1"}
    assert {e.tile for e in kernels} == set(range(24))
    np.testing.assert_array_equal(np.load("out.npy"), VALUES.astype(int) - int(VALUES.sum()))
    assert not client.futures


def test_compute_returns_arrays_and_reductions(client, x):
    side = cs.asarray(VALUES[0])
    results = cs.compute(x - side, x.sum(axis=0), x.sum(axis=1), scheduler=client)
    expected = VALUES.astype(int) - VALUES[0], VALUES.sum(axis=0), VALUES.sum(axis=1)
    for result, right in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, right)


def test_a_held_result_is_sent_once_and_few_batches_are_in_flight(client, monkeypatch, tile_limit):
    values = np.random.default_rng(1).integers(0, 1000, (32, 4096)).astype("u2")
    submit, sizes, in_flight = client.submit, [], []

    def watched(function, *arguments, **keywords):
        sizes.append(len(pickle.dumps([a for a in arguments if not isinstance(a, Future)])))
        in_flight.append(sum("batch" in str(key) for key in list(client.futures)))
        return submit(function, *arguments, **keywords)

    monkeypatch.setattr(client, "submit", watched)
    tile_limit(4096)
    x = cs.asarray(values)
    result = (x - x.sum(axis=0)).compute(scheduler=client)
    np.testing.assert_array_equal(result, values - values.sum(axis=0, dtype=int))
    assert len(sizes) > 30
    assert sum(size > 1000 for size in sizes) == 2
    assert max(in_flight) <= 6


def test_results_too_large_for_memory_go_through_scratch(client, x, limit):
    limit(largest_in_memory=0)
    output = cs.Output(x - x.sum(axis=0), "out.npy")
    assert cs.plan(output, scheduler=client).scratch_bytes
    cs.store(output, scheduler=client)
    np.testing.assert_array_equal(np.load("out.npy"), VALUES - VALUES.sum(axis=0, dtype=int))


def test_lost_nans_are_counted_across_workers(client, x):
    values = np.where(VALUES > 900, np.nan, VALUES).astype("f4")
    with pytest.warns(ClstreamWarning, match=f"{(VALUES > 900).sum()} NaNs became 0"):
        cs.asarray(values).store("out.npy", dtype="uint16", scheduler=client)


def test_what_workers_cannot_reach_is_refused_before_any_work(
    client, x, tmp_path, monkeypatch, limit
):
    limit(largest_sent=100)
    broken = cs.kernel("__kernel void k(__global const float *x, __global float *y) { y[0] = z; }")
    for array, target, message in [
        (x, np.empty_like(VALUES), "cannot write to an open array"),
        (cs.asarray(da.from_array(VALUES)) + 1, "out.npy", r"Use to_dask\(\)"),
        (cs.asarray(VALUES), "out.npy", "too large to send"),
        (broken(x), "out.npy", "does not compile"),
    ]:
        with pytest.raises(InputError, match=message):
            array.store(target, scheduler=client)
    with pytest.raises(InputError, match=r"Worker tcp.*No device matches 'abacus'"):
        x.store("out.npy", scheduler=client, device="abacus")
    # As if only the client could see the file.
    monkeypatch.setattr("clstream.storage.io.versions.FileVersion.check", lambda _: None)
    (tmp_path / "in.npy").unlink()
    with pytest.raises(InputError, match=r"Worker tcp.* cannot see .*in.npy"):
        x.store("out.npy", scheduler=client)
    assert not list(tmp_path.iterdir())


def test_a_scheduler_that_is_not_there_is_refused(x):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"No scheduler answers at tcp://127\.0\.0\.1"):
            x.store("out.npy", scheduler=f"tcp://127.0.0.1:{ours.getsockname()[1]}")
    with pytest.raises(InputError, match="Option scheduler cannot be 8786"):
        x.store("out.npy", scheduler=8786)


@pytest.mark.parametrize("runs", [5, case(50, is_extra=True)])
def test_four_workers_never_spoil_a_shard(runs, client, tmp_path, tile_limit):
    client.cluster.scale(4)
    client.wait_for_workers(4)
    tile_limit(4)
    for run in range(runs):
        values, target = VALUES[:8, :8] + np.uint16(run), tmp_path / f"{run}.zarr"
        output = cs.Output(values, target, chunks=(2, 2), shards=(4, 4))
        events = []
        api.job([output], {}, Options(scheduler=client, sync=False)).run([events.append])
        assert len({e.worker.rpartition(" of ")[2] for e in events if isinstance(e, Busy)}) > 1
        np.testing.assert_array_equal(zarr.open(target)[:], values)
