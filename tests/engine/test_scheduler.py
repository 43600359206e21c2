"""Each of the scheduler's waits has a test here that fails without it."""

import random
import signal
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from engine import stages

import clstream as cs
from clstream import api
from clstream.device.opencl import cl
from clstream.errors import JobError
from clstream.options import Options
from clstream.planning.grid import Grid
from clstream.runtime import collectors
from clstream.runtime.io_pool import IOPool
from clstream.runtime.reporting.events import Busy

pytestmark = pytest.mark.slow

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


def test_slots_take_tiles_one_at_a_time(monkeypatch):
    tiles = Grid.tiles
    monkeypatch.setattr(Grid, "tiles", lambda *at: (time.sleep(0.002) or t for t in tiles(*at)))
    np.testing.assert_array_equal((cs.asarray(NUMBERS) // 1).compute(), NUMBERS)


def test_listeners_hear_one_event_at_a_time():
    listening, clashes = threading.Lock(), []

    def listen(event):
        clashes.append(listening.locked())
        with listening:
            time.sleep(0.001)

    api.job([], {"x": cs.asarray(NUMBERS) // 1}, Options()).run([listen])
    assert set(clashes) == {False}


def test_no_more_workers_start_than_allowed_and_all_have_ended_with_the_job(monkeypatch):
    start, work, started = threading.Thread.start, IOPool._work, []

    def slow_start(thread):
        if thread.name.startswith("clstream-io"):
            started.append(thread)
            time.sleep(0.05)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", slow_start)
    monkeypatch.setattr(IOPool, "_work", lambda *arguments: (work(*arguments), time.sleep(0.1)))
    (cs.asarray(NUMBERS) // 1).compute(threads=1)
    assert [thread.is_alive() for thread in started] == [False]


def test_tiles_that_share_a_chunk_assemble_it_in_turn(monkeypatch, tmp_path):
    class Slow(collectors._Assembly):
        def __setattr__(self, name, value):
            time.sleep(0.005)
            super().__setattr__(name, value)

    monkeypatch.setattr(collectors, "_Assembly", Slow)
    (cs.asarray(NUMBERS) // 1).store(f"{tmp_path}/x.h5::/x", chunks=(8, 64), compression="gzip")
    with h5py.File(tmp_path / "x.h5") as file:
        np.testing.assert_array_equal(file["x"], NUMBERS)


def test_jobs_wait_for_room_under_the_cap(monkeypatch):
    x = cs.asarray(NUMBERS) // 1
    cap = x.plan().planned_device_bytes
    stages.before_host_tasks(monkeypatch, lambda *_: time.sleep(0.002))
    with ThreadPoolExecutor(3) as pool:
        reports = pool.map(lambda _: x.store(np.empty_like(NUMBERS), device_memory=cap), range(3))
        assert max(report.peak_device_bytes for report in reports) <= cap


def failing(monkeypatch, *where):
    def fail(*here):
        if here == where:
            time.sleep(0.1)
            raise OSError("Broken")

    stages.before_host_tasks(monkeypatch, fail)


def test_a_failure_wakes_the_tiles_that_wait_to_be_merged(monkeypatch):
    failing(monkeypatch, "read", 0)
    with pytest.raises(JobError, match="Broken"):
        cs.sum(NUMBERS).compute(threads=4)


def test_a_tile_that_failed_to_be_written_is_not_recorded(tmp_path):
    np.save(tmp_path / "in.npy", NUMBERS)
    x = cs.open(tmp_path / "in.npy") // 1
    with pytest.MonkeyPatch.context() as patch, pytest.raises(JobError, match="Broken"):
        failing(patch, "write", 3)
        x.store(tmp_path / "out.npy")
    x.store(tmp_path / "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), NUMBERS)


def soon(queue):
    """An event that happens in a moment. It keeps the queue, since freeing one may also wait."""
    event, complete = cl.UserEvent(queue.context), cl.command_execution_status.COMPLETE
    threading.Timer(0.2, lambda _: event.set_status(complete), [queue]).start()
    return event


def test_times_are_taken_only_from_finished_commands(monkeypatch):
    marker, profile, statuses = cl.enqueue_marker, cl.Event.profile, set()

    def timed(event):
        statuses.add(event.command_execution_status)
        return profile.__get__(event)

    monkeypatch.setattr(cl, "enqueue_marker", lambda queue: marker(queue, [soon(queue)]))
    monkeypatch.setattr(cl.Event, "profile", property(timed))
    (cs.asarray(NUMBERS) // 1).compute()
    assert statuses == {cl.command_execution_status.COMPLETE}


def test_a_failed_job_leaves_nothing_running_on_the_device(monkeypatch):
    launch, events = cl.enqueue_nd_range_kernel, []

    def kept(queue, *arguments):
        events.extend([launch(queue, *arguments), cl.enqueue_marker(queue, [soon(queue)])])
        return events[-2]

    def fail(stage, _):
        if stage == "download":
            raise JobError("Broken")

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", kept)
    stages.before_commands(monkeypatch, fail)
    with pytest.raises(JobError, match="Broken"):
        (cs.asarray(NUMBERS[:1]) // 1).compute(transfer="pageable")
    assert {e.command_execution_status for e in events} == {cl.command_execution_status.COMPLETE}


@pytest.fixture
def ctrl_c_heeded():
    """A shell's background jobs start with SIGINT ignored, and Python then leaves it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c_heeded")
@pytest.mark.parametrize("stage", ["read", "kernel", "write"])
def test_ctrl_c_stops_every_thread_and_frees_the_device(stage, monkeypatch):
    once, seen = threading.Lock(), set()

    def interrupt(here, tile):
        seen.add(tile)
        if here == stage and tile == 5 and once.acquire(blocking=False):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.2)
        time.sleep(0.002)

    stages.before_host_tasks(monkeypatch, interrupt)
    stages.before_commands(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        (cs.asarray(np.tile(NUMBERS, (40, 1))) // 1).compute()
    assert len(seen) < 40 * len(NUMBERS)
    assert not stages.job_threads()
    assert stages.allocator().total == 0


@pytest.mark.exhaustive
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


def test_ctrl_c_while_threads_are_starting_lets_none_of_them_begin(monkeypatch):
    start, started, tiles = threading.Thread.start, [], []

    def interrupted(thread):
        start(thread)
        if thread.name.startswith("clstream-slot"):
            started.append(thread)
            if len(started) == 2:
                time.sleep(0.1)
                raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted)
    stages.before_host_tasks(monkeypatch, lambda _, tile: tiles.append(tile))
    with pytest.raises(KeyboardInterrupt):
        (cs.asarray(NUMBERS) // 1).compute()
    for thread in started:
        thread.join(20)
    assert not tiles
    assert not stages.job_threads()


def test_writes_that_queue_for_one_file_are_named_as_the_bottleneck(monkeypatch, tmp_path):
    disk = threading.Lock()

    def one_at_a_time(stage, _):
        if stage == "write":
            with disk:
                time.sleep(0.01)

    stages.before_host_tasks(monkeypatch, one_at_a_time)
    report = (cs.asarray(NUMBERS) // 1).store(tmp_path / "out.npy", threads=64)
    assert 0.01 * len(NUMBERS) * 0.8 <= report.busy_seconds["write"] <= report.seconds
