"""dask graphs, on the threaded scheduler."""

import pickle
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import h5py
import numpy as np
import pytest
from dask.core import get_dependencies
from engine import graphs
from scipy import ndimage

import clstream as cs
from clstream.cluster.dask_graph import streaming
from clstream.errors import BudgetError, InputError, JobError

pytestmark = pytest.mark.slow

VALUES = np.random.default_rng(0).integers(0, 1000, (20, 30)).astype("u2")
UNEVEN = ((1, 7, 0, 2, 10), (13, 3, 14))


@pytest.fixture
def x():
    return da.from_array(VALUES, UNEVEN)


def random_chunks(rng, shape):
    cuts = (sorted(rng.integers(0, n + 1, rng.integers(0, 4))) for n in shape)
    return tuple(tuple(np.diff([0, *c, n]).tolist()) for c, n in zip(cuts, shape, strict=True))


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 4, 5, 17])
def test_any_graph_on_any_blocks_matches_whole_array_evaluation(seed, monkeypatch, tile_limit):
    def source(rng, shape, dtypes):
        values = rng.uniform(0, 100, shape).astype(str(rng.choice(dtypes)))
        blocks = da.from_array(values, random_chunks(rng, shape))
        return graphs.Pair(cs.asarray(blocks), values.astype("f8"), str(blocks.chunks))

    monkeypatch.setattr(graphs, "source", source)
    tile_limit(40)
    last = graphs.draw(seed, graphs.ANYTHING, ["u1", "i2", "f4"])[-1]
    chunks = random_chunks(np.random.default_rng(seed), last.whole.shape) if seed % 2 else None
    lazy = last.lazy.to_dask(chunks)
    result = lazy.compute()
    assert result.dtype == lazy.dtype == last.lazy.dtype
    assert lazy.chunks == (chunks or lazy.chunks)
    np.testing.assert_allclose(result, last.whole, rtol=1e-4, atol=1e-3, err_msg=last.story)


@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest", "wrap", "constant"])
def test_a_halo_may_be_wider_than_a_block(x, mode):
    lazy = cs.maximum_filter(x, (9, 8), mode=mode, cval=990).to_dask()
    assert lazy.chunks == ((1, 7, 2, 10), (13, 3, 14))
    expected = ndimage.maximum_filter(VALUES, (9, 8), mode=mode, cval=990)
    np.testing.assert_array_equal(lazy.compute(), expected, strict=True)


def test_a_chain_is_one_task_a_block_on_the_upstream_blocks_that_it_needs():
    x = da.from_array(VALUES, (5, 30))
    lazy = (cs.gaussian_filter(cs.median_filter(x, 3), 0.5) > 900).to_dask()
    graph = dict(lazy.dask)
    added = [key for key in graph.keys() - dict(x.dask).keys() if isinstance(key, tuple)]
    assert sorted(added) == [(lazy.name, row, 0) for row in range(4)]
    used = [
        sorted(k[1] for k in get_dependencies(graph, key) if k[0] == x.name)
        for key in sorted(added)
    ]
    assert used == [[0, 1], [0, 1, 2], [1, 2, 3], [2, 3]]
    assert type(lazy._meta) is np.ndarray
    assert (lazy._meta.shape, lazy._meta.dtype) == ((0, 0), bool)


def test_a_task_carries_no_upstream_data():
    values = np.zeros((2048, 1024), "u1")
    for x in (da.from_array(values, (256, -1)), values):
        lazy = (cs.asarray(x) + 1).to_dask((256, -1))
        assert len(pickle.dumps(dict(lazy.dask.layers[lazy.name]))) < 20_000


@pytest.mark.parametrize(
    ("view", "chunks"),
    [
        (lambda a: a.T, ((13, 3, 14), (1, 7, 2, 10))),
        (lambda a: a[4:, ::-1], ((4, 2, 10), (14, 3, 13))),
        (lambda a: a[3:15][::-1], ((5, 2, 5), (13, 3, 14))),
        (lambda a: np.concatenate([a + 1, a[:8] + 1]), ((1, 7, 2, 10, 1, 7), (13, 3, 14))),
    ],
)
def test_blocks_follow_their_data_through_views(x, view, chunks):
    assert view(cs.asarray(x)).to_dask().chunks == chunks


@pytest.mark.parametrize(
    ("wanted", "chunks"),
    [
        (15, ((15, 5), (15, 15))),
        ((-1, None), ((20,), (13, 3, 14))),
        ({-1: 20}, ((1, 7, 2, 10), (20, 10))),
        ("auto", ((20,), (30,))),
    ],
)
def test_chunks_are_given_as_to_rechunk(x, wanted, chunks):
    assert (cs.asarray(x) + 1).to_dask(wanted).chunks == chunks


@pytest.mark.parametrize("wanted", [(1, 2, 3), ((5, 5), 30), "many", {2: 4}, 0])
def test_chunks_that_do_not_fit_are_refused(x, wanted):
    with pytest.raises(InputError, match=r"does not suit an array of shape \(20, 30\)"):
        (cs.asarray(x) + 1).to_dask(wanted)


def test_a_file_gets_blocks_of_whole_chunks_and_a_sensible_size(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset(
            "x", (3000, 2000, 2000), "u2", chunks=(60, 100, 100), compression="gzip"
        )
    x = cs.open(tmp_path / "in.h5")
    for lazy in (x.to_dask(), cs.gaussian_filter(x, 1).to_dask()):
        assert all(n % size == 0 for n, size in zip(lazy.chunksize, (60, 100, 100), strict=True))
        assert 2**24 < np.prod(lazy.chunksize) * lazy.itemsize < 2**28


def test_picks_and_joins_of_dask_files_and_memory(x, tmp_path):
    np.save(tmp_path / "in.npy", VALUES[::-1])
    parts = [cs.asarray(x)[::-3], cs.open(tmp_path / "in.npy"), cs.asarray(VALUES), cs.asarray(x)]
    rows = np.random.default_rng(1).integers(0, 67, 40).tolist()
    expected = np.concatenate([VALUES[::-3], VALUES[::-1], VALUES, VALUES])[rows]
    joined = cs.concatenate(parts)[rows]
    np.testing.assert_array_equal(joined.to_dask().compute(), expected, strict=True)
    np.testing.assert_array_equal((joined + 1).to_dask().compute(), expected + 1)


def test_blocks_that_a_pick_skips_are_not_computed():
    seen = []

    def note(block, block_id=None):
        seen.append(block_id[0])
        return block

    x = da.from_array(VALUES, (1, -1)).map_blocks(note, meta=VALUES[:0])
    np.testing.assert_array_equal((cs.asarray(x)[::7] + 1).to_dask().compute(), VALUES[::7] + 1)
    assert sorted(seen) == [0, 7, 14]


def test_reductions_merge_in_a_tree():
    x = cs.asarray(da.from_array(VALUES, (1, 10)))
    lazy = [r.to_dask() for r in (x.sum(), x.std(), x.max(axis=0), cs.percentile(x, [10, 75]))]
    graph = dict(lazy[0].dask)
    assert max(len(get_dependencies(graph, key)) for key in graph) <= 16 < 60
    assert lazy[2].chunks == ((10, 10, 10),)
    total, deviation, most, percentiles = dask.compute(*lazy)
    assert total == VALUES.sum()
    assert deviation == pytest.approx(VALUES.std(), rel=1e-6)
    np.testing.assert_array_equal(most, VALUES.max(axis=0), strict=True)
    np.testing.assert_array_equal(percentiles, np.percentile(VALUES, [10, 75]))


def test_merging_leaves_the_results_of_other_tasks_alone(x):
    lazy = cs.asarray(x).sum().to_dask()
    graph = dict(lazy.dask)
    states = list(get_dependencies(graph, (lazy.name,)))
    kept = dict(zip(states, dask.get(graph, states), strict=True))
    assert [graph[lazy.name,](kept) for _ in range(2)] == [VALUES.sum()] * 2


def test_a_statistic_from_dask_is_a_kernels_argument():
    x = da.from_array(VALUES, 12)
    lazy = (cs.asarray(x) - cs.asarray(x.max())).to_dask()
    np.testing.assert_array_equal(lazy.compute(), VALUES.astype(int) - int(VALUES.max()))


def test_arrays_with_nothing_to_stream():
    empty = (cs.asarray(VALUES)[:0] + 1).to_dask().compute()
    assert (empty.shape, empty.dtype) == ((0, 30), "u4")
    assert (cs.asarray(2.5) * 2).to_dask().compute() == 5


def test_float64_is_narrowed_before_it_needs_a_device_with_doubles(monkeypatch):
    monkeypatch.setenv("CLSTREAM_NO_DOUBLES", "1")
    x = cs.asarray(da.from_array(np.array([0.1, 1e300, -np.inf, np.nan]), 3))
    expected = np.array([0.1, np.finfo("f4").max, np.inf, np.nan], "f4")
    np.testing.assert_array_equal(abs(x.astype("f4")).to_dask().compute(), expected, strict=True)
    with pytest.raises(InputError, match="no double precision"):
        # With threads, the other block would still be running during the next test.
        abs(x).to_dask().compute(scheduler="sync")


def test_blocks_larger_than_the_cap_are_streamed_and_threads_share_it(monkeypatch):
    values = np.random.default_rng(2).integers(0, 1000, (1024, 256)).astype("u2")
    cap, stream, peaks = 48 * 1024, streaming.stream, []
    monkeypatch.setattr(
        streaming, "stream", lambda *a, **k: peaks.append(stream(*a, **k).peak_device_bytes)
    )
    x = da.from_array(values, (128, 256))
    assert x.blocks[0].nbytes > cap
    result = cs.maximum_filter(x, 3).to_dask(device_memory=cap).compute(num_workers=8)
    np.testing.assert_array_equal(result, ndimage.maximum_filter(values, 3))
    assert len(peaks) == 8
    assert 0 < max(peaks) <= cap


def test_a_chain_too_long_for_the_cap_is_cut_into_passes():
    values = np.random.default_rng(3).integers(0, 1000, (90, 90)).astype("u2")
    x, expected = cs.asarray(da.from_array(values, 45)), values
    for _ in range(30):
        x, expected = cs.maximum_filter(x, 3), ndimage.maximum_filter(expected, 3)
    np.testing.assert_array_equal(x.to_dask(device_memory="32KiB").compute(), expected)


def test_what_cannot_work_is_refused(x):
    wide = cs.maximum_filter(da.zeros((500, 500), dtype="u2"), footprint=cs.disk(40))
    with pytest.raises(BudgetError, match="Raise device_memory"):
        wide.to_dask(device_memory="1KiB")
    with pytest.raises(BudgetError, match="raise host_memory"):
        wide.to_dask(host_memory="1KiB").compute()
    with pytest.raises(InputError, match="takes no scheduler"):
        cs.asarray(x).to_dask(scheduler="threads")


def test_a_block_that_is_not_what_dask_declared_is_an_error():
    x = da.from_array(VALUES, 10).map_blocks(lambda block: block[:1], meta=VALUES[:0])
    with pytest.raises(JobError, match=r"has shape \(1, 10\), not \(10, 10\)"):
        (cs.asarray(x) + 1).to_dask().compute()


BUILDING = """
import sys
import dask.array as da, numpy as np, clstream as cs
from clstream.storage.io.file_source import FileSource

def never(*_):
    raise SystemExit("data was read")

FileSource.open = never
x = da.ones((20, 30), dtype="u2", chunks=7).map_blocks(never, name="x", meta=np.empty((0, 0), "u2"))
smooth = cs.gaussian_filter(cs.open(sys.argv[1]) - x, 1)
print(sorted(map(str, (smooth > cs.threshold_otsu(smooth)).to_dask().dask)))
assert "pyopencl" not in sys.modules
"""


def test_building_reads_nothing_starts_no_opencl_and_gives_the_same_keys_anywhere(tmp_path):
    np.save(tmp_path / "in.npy", VALUES)
    command = [sys.executable, "-c", BUILDING, tmp_path / "in.npy"]
    first, second = (subprocess.check_output(command, text=True) for _ in range(2))
    assert "threshold_otsu" in first
    assert first == second


def test_keys_differ_where_tasks_do(x):
    plus = cs.asarray(x) + 1
    lazy = [plus.to_dask(), plus.to_dask(5), plus.to_dask(queues=1), (plus + 1).to_dask()]
    assert len({array.name for array in lazy}) == 4


@pytest.mark.parametrize("name", ["dask_pipeline", "xarray_pipeline"])
def test_the_example_runs_and_checks_itself(name, tmp_path):
    example = Path(__file__).parents[2] / "examples" / f"{name}.py"
    printed = subprocess.check_output([sys.executable, example], cwd=tmp_path, text=True)
    assert "matches SciPy" in printed
