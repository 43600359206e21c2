from collections import Counter

import dask.array as da
import numpy as np
import pytest
from distributed import Client
from storage.reading import assert_holds, noise, read

from clstream.errors import InputError, JobError
from clstream.storage.sources import as_source

VALUES = noise((40, 30), "f8")
calls = []


def counted(block, block_id=None):
    calls.append(block_id)
    return block


@pytest.fixture
def upstream():
    calls.clear()
    return da.from_array(VALUES, ((3, 7, 10, 20), (4,) * 7 + (2,))).map_blocks(counted, meta=VALUES)


@pytest.mark.parametrize(
    "step",
    [
        lambda x: x + 1,
        lambda x: x - x.max(),
        lambda x: x.map_overlap(lambda block: block + 1, 1, "reflect", meta=VALUES),
        lambda x: x.rechunk((9, 9)),
    ],
)
def test_each_upstream_block_is_computed_once(upstream, step):
    source = as_source(step(upstream))
    assert not calls
    found = read(source)
    assert Counter(calls) == dict.fromkeys(np.ndindex(4, 8), 1)
    np.testing.assert_array_equal(found, step(upstream).compute())


def test_a_region_computes_only_its_blocks(upstream):
    read(as_source(upstream), (range(9, 11), range(4)))
    assert sorted(calls) == [(1, 0), (2, 0)]


def test_long_chains_and_wide_reductions():
    x = da.from_array(VALUES, (1, 5))
    assert_holds(as_source(x[:, :5].cumsum(0)), VALUES[:, :5].cumsum(0), 1)
    assert_holds(as_source((x - x.min()).max()), np.ptp(VALUES), 1)


def test_blocks_held_by_a_cluster():
    settings = {"processes": False, "n_workers": 1, "dashboard_address": "127.0.0.1:0"}
    with Client(**settings, protocol="tcp://", host="127.0.0.1"):
        assert_holds(as_source((da.from_array(VALUES, (25, 20)) + 1).persist()), VALUES + 1, 1)


def test_unknown_block_sizes_are_refused(upstream):
    with pytest.raises(InputError, match=r"compute_chunk_sizes\(\)"):
        as_source(upstream[upstream > 3])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda block: block[1:], r"has shape \(1,\), not \(2,\)"),
        (lambda block: block / 2, "has type float64, not uint8"),
        (lambda block: np.ma.masked_less(block, 9), "mask"),
        (lambda block: {}["key"], "failed: KeyError"),
    ],
)
def test_a_block_that_is_not_as_declared(function, words):
    array = da.ones(2, dtype="u1").map_blocks(function, meta=np.empty(0, "u1"))
    with pytest.raises(JobError, match=words):
        read(as_source(array))
