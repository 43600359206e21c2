"""Each of the scheduler's waits has a test here that fails without it."""

import random
import threading
import time
import tracemalloc

import numpy as np
import pytest
from engine import stages

import clstream as cs
from clstream import api
from clstream.options import Options
from clstream.runtime.events import Busy

TRANSFERS = ["pinned", "zero-copy", "pageable"]
NUMBERS = np.arange(24 * 64, dtype="i4").reshape(24, 64)

slowly = cs.kernel("""
__kernel void slowly(__global const int *x, __global int *out, int rounds) {
    uint state = x[get_global_id(0)];
    for (int i = 0; i < rounds; i++) state = state * state | 1;
    out[get_global_id(0)] = x[get_global_id(0)] + (state == 0);
}""")


@pytest.fixture(autouse=True)
def a_row_a_tile(tile_limit):
    tile_limit(64)


@pytest.mark.parametrize("transfer", TRANSFERS)
@pytest.mark.parametrize("slow", ["read", "write"])
def test_a_slow_disk_holds_the_other_stages_back(slow, transfer, monkeypatch):
    stages.before_host_tasks(monkeypatch, lambda stage, _: time.sleep(0.01 * (stage == slow)))
    result = (cs.asarray(NUMBERS) // 1).compute(transfer=transfer, threads=8)
    np.testing.assert_array_equal(result, NUMBERS)


@pytest.mark.portable
@pytest.mark.parametrize("transfer", TRANSFERS)
def test_results_wait_for_a_slow_device(transfer):
    result = slowly(NUMBERS + 5, rounds=200_000).compute(transfer=transfer)
    np.testing.assert_array_equal(result, NUMBERS + 5)


@pytest.mark.parametrize("queues", [1, 2])
def test_tiles_on_one_queue_do_not_mix_their_commands(queues, monkeypatch):
    stages.before_commands(monkeypatch, lambda *_: time.sleep(0.002))
    result = (cs.asarray(NUMBERS) // 1).compute(transfer="pinned", queues=queues)
    np.testing.assert_array_equal(result, NUMBERS)


def test_a_sum_is_merged_in_order_whichever_tile_is_first(monkeypatch):
    x = np.zeros((3, 64), "f4")
    x[:, 0] = 1, 2.0**80, -(2.0**80)
    stages.before_host_tasks(monkeypatch, lambda _, tile: time.sleep(0.2 * (tile == 0)))
    assert cs.sum(x).compute(threads=4) == (1 + 2.0**80) - 2.0**80


@pytest.mark.parametrize("queues", [1, 2, 3])
def test_tiles_alternate_between_the_queues(queues):
    events = []
    api.job([], {"x": cs.asarray(NUMBERS) // 1}, Options(queues=queues)).run([events.append])
    used = {(e.tile, e.worker) for e in events if isinstance(e, Busy) and e.stage == "kernel"}
    assert used == {(tile, f"queue {tile % queues}") for tile in range(24)}


def test_reading_runs_ahead_while_a_tile_is_written(monkeypatch):
    ahead = threading.Event()

    def hook(stage, tile):
        if (stage, tile) == ("read", 5):
            ahead.set()
        if (stage, tile) == ("write", 0):
            assert ahead.wait(20)

    stages.before_host_tasks(monkeypatch, hook)
    np.testing.assert_array_equal((cs.asarray(NUMBERS) // 1).compute(threads=2), NUMBERS)


def test_ten_thousand_tiles_with_random_delays_in_flat_memory(monkeypatch):
    draw, sizes = random.Random(0).random, {}

    def dawdle(stage, tile):
        time.sleep(0.002 if draw() < 0.02 else 0)
        if stage == "write" and tile in (8000, 9900):
            if not sizes:
                tracemalloc.start()
            sizes[tile] = tracemalloc.get_traced_memory()[0]

    stages.before_host_tasks(monkeypatch, dawdle)
    stages.before_commands(monkeypatch, dawdle)
    x = np.repeat(np.arange(10_000, dtype="i4"), 64).reshape(-1, 64)
    result = np.empty_like(x)
    try:
        report = (cs.asarray(x) // 1).store(result, transfer="pinned", threads=4)
    finally:
        tracemalloc.stop()
    assert report.tiles >= 10_000
    np.testing.assert_array_equal(result, x)
    assert sizes[9900] - sizes[8000] < 200_000
