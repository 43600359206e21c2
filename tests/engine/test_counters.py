"""Each value that does not fit is counted once, whatever the tiles, the passes and the runs."""

import json
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from storing import leftovers, stop_after

import clstream as cs
from clstream import api
from clstream.graph.nodes import Read
from clstream.graph.regions import cut, slices, whole
from clstream.options import Options
from clstream.planning.counters import Counters
from clstream.planning.lowering import lower

VALUES = np.random.default_rng(0).uniform(-40, 300, (12, 10, 14)).astype("f4")
OUTSIDE = (VALUES <= -1) | (VALUES >= 256)


def warnings_of(*arrays, **options):
    values = {str(position): array for position, array in enumerate(arrays)}
    return api.job([], values, Options(**options)).run().warnings


def clamped(count):
    remedy = "Use a wider dtype, or clip the values first."
    return f"astype: {count} values did not fit uint8 and were clamped. {remedy}"


USES = {
    "window": lambda y: cs.maximum_filter(y, (5, 1, 3)),
    "wrap": lambda y: cs.maximum_filter(cs.minimum_filter(y, 3, mode="wrap"), 5, mode="wrap"),
    "reversed": lambda y: cs.maximum_filter(y[::-1], 3, mode="wrap").T,
    "shifted": lambda y: y[3:] - y[:-3],
    "joined": lambda y: cs.maximum_filter(
        cs.concatenate([np.zeros(y.shape, "u1"), cs.minimum_filter(y, 3)]), 3
    ),
    "binned": lambda y: cs.downscale_local_mean(y, (5, 3, 1)),
    "broadcast": lambda y: y[None] + np.zeros((3, 1, 1, 1), "u1"),
    "fused": lambda y: y + np.zeros((3, 1, 1, 1), "u1"),
}


@pytest.mark.parametrize("use", USES)
@settings(max_examples=15)
@given(tile=st.tuples(*[st.integers(1, 14)] * 4))
def test_the_tiles_share_out_each_element_once(use, tile):
    program = lower([USES[use](cs.astype(VALUES, "u1"))._node], lambda x: isinstance(x, Read))
    counters, times = Counters(program), np.zeros((1, *VALUES.shape), int)
    counter = counters.distinct[0]
    for region in cut(whole(program.domain), tile[: len(program.domain)]):
        counted = counters.counted(region, program.regions(region))
        if counter.step in counted and all(box := counted[counter.step][counter.position]):
            times[(..., *slices(box))] += 1
    assert (times == 1).all()


@pytest.mark.parametrize(
    "use", [pytest.param("wrap", marks=[pytest.mark.tiny, pytest.mark.portable]), "fused"]
)
@pytest.mark.parametrize("transfer", ["pinned", "zero-copy"])
def test_halos_and_broadcasts_are_not_counted_twice(use, transfer, tile_limit):
    tile_limit(500)
    y = USES[use](cs.astype(VALUES[:6], "u1"))
    assert warnings_of(y, transfer=transfer) == [clamped(OUTSIDE[:6].sum())]


def test_a_node_that_is_computed_several_times_is_counted_once(tile_limit):
    tile_limit(200)
    y = cs.astype(VALUES[:10, :, :10], "u1")
    assert warnings_of(y + y.T - y.mean(), y[:3]) == [clamped(OUTSIDE[:10, :, :10].sum())]


def test_the_warning_says_when_the_count_is_not_exact(tile_limit):
    tile_limit(200)
    y = cs.astype(VALUES, "u1")
    assert warnings_of(y[:5]) == [clamped(OUTSIDE[:5].sum())]
    assert warnings_of(y[:5], y[9:]) == [clamped(f"at least {OUTSIDE[:5].sum()}")]
    [text] = warnings_of(cs.maximum_filter(y, 2, axes=0)[::5])
    assert text in [clamped(f"at least {count}") for count in range(2, OUTSIDE.sum())]


def test_only_steps_that_can_fail_have_counters():
    x = cs.asarray(np.ones((4, 4), "u2"))
    flat_field = (x - x.T) / (x * 2 - x.T)
    assert not lower([flat_field._node], lambda x: isinstance(x, Read)).counter_bytes


@pytest.fixture
def x(tmp_path):
    np.save(tmp_path / "in.npy", VALUES)
    return cs.open(tmp_path / "in.npy")


def stop(outputs, share):
    """Stop after a share of the outputs. Each of three slots may still finish a tile."""
    job = api.job(outputs, {}, Options(threads=1, queues=1))
    stop_after(job, share * sum(o._node.nbytes for o in outputs))


def finish(outputs):
    return api.job(outputs, {}, Options()).run()


def test_counts_survive_stops_with_other_tiles(tmp_path, x, limit):
    y = cs.maximum_filter(x.astype("u1"), 3)
    outputs = [
        cs.Output(y, tmp_path / "y.npy"),
        cs.Output(x, f"{tmp_path}/x.h5::/x", dtype="u1", chunks=(2, 5, 7)),
    ]
    for tile in (100, 300, 35):
        limit(largest_tile=tile)
        stop(outputs, 0.05)
    limit(largest_tile=600)
    report = finish(outputs)
    rounded = (np.rint(VALUES) < 0) | (np.rint(VALUES) > 255)
    assert report.tiles_resumed
    assert sorted(report.warnings) == [
        clamped(rounded.sum()).replace("astype", outputs[1]._sink.name),
        clamped(OUTSIDE.sum()),
    ]
    assert leftovers(tmp_path) == []


def test_the_counts_of_a_pass_that_is_not_run_again_are_kept(tmp_path, x, tile_limit):
    tile_limit(200)
    outputs = [cs.Output(x - x.astype("u1").mean(), tmp_path / "y.npy")]
    stop(outputs, 0.5)
    report = finish(outputs)
    assert report.bytes_read < VALUES.nbytes
    assert report.warnings == [clamped(OUTSIDE.sum())]


def test_the_nans_in_a_journal_of_the_first_release_are_added(tmp_path, x, tile_limit):
    tile_limit(140)
    outputs = [cs.Output(cs.sqrt(x) * 16, tmp_path / "y.npy", dtype="u1")]
    stop(outputs, 0.5)
    journal, lines = tmp_path / "y.npy.partial.journal", []
    for record in (json.loads(line[9:]) for line in journal.read_bytes().splitlines()):
        if "regions" in record:
            boxes = (tuple(slice(*span) for span in box) for box in record["regions"])
            record["nans"] = sum(int((VALUES[box] < 0).sum()) for box in boxes)
        if "check" not in record:
            text = json.dumps(record).encode()
            lines.append(b"%08x %s\n" % (zlib.crc32(text), text))
    journal.write_bytes(b"".join(lines))
    report = finish(outputs)
    assert report.tiles_resumed
    assert ": at least " in report.warnings[0]
    assert f": {(VALUES < 0).sum()} NaNs became 0" in report.warnings[1]


def test_dask_blocks_warn_without_a_number():
    with pytest.warns(cs.ClstreamWarning, match="astype: some values did not fit uint8"):
        cs.astype(VALUES, "u1").to_dask(chunks=(6, 10, 14)).compute(scheduler="synchronous")
