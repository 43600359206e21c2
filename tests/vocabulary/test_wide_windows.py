"""Wide extremes and sums come from tables. NumPy visits every tap to give the right answers."""

from dataclasses import replace
from math import fsum

import numpy as np
import pytest
from engine.graphs import PADDING
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import clstream as cs
from clstream.device import discovery
from clstream.device.limits import limits_for
from clstream.graph.chords import cover
from clstream.graph.kinds.windows import Chords
from clstream.options import Options
from clstream.planning.grouping import Goal
from clstream.planning.limits import Limits
from clstream.planning.planner import make_plan

RING = cs.disk(12, bool) & ~np.pad(cs.disk(5, bool), 7)
FOOTPRINTS = {
    "line": np.ones(5000, bool),
    "column": np.ones((301, 1), bool),
    "disk": cs.disk(50, bool),
    "ball": cs.ball(12, bool),
    "ring": RING,
    "scattered": np.random.default_rng(0).random((9, 40, 3)) < 0.7,
}


@pytest.fixture(params=["CPU", "discrete GPU"])
def kind(request, monkeypatch):
    device = replace(discovery.choose("auto"), kind=request.param)
    monkeypatch.setattr(discovery, "choose", lambda *_: device)


def noise(shape, dtype="f4"):
    values = np.random.default_rng(1).normal(0, 30, shape)
    return values.astype(dtype if np.dtype(dtype).kind == "f" else int).astype(dtype)


def windows(x, footprint, mode="reflect", origin=0, cval=0):
    """Return the elements under the footprint, along a last axis."""
    before = np.array(footprint.shape) // 2 + origin
    widths = np.transpose([before, footprint.shape - before - 1])
    edge = {"constant_values": cval} if mode == "constant" else {}
    padded = np.pad(x, widths, PADDING[mode], **edge)
    return sliding_window_view(padded, footprint.shape)[..., footprint]


def box_mean(x, size, **placement):
    with np.errstate(invalid="ignore"):
        return windows(x.astype(float), np.ones(size, bool), **placement).mean(-1)


def assert_rounded_twice(found, right):
    """The sum is rounded once, and so is its quotient."""
    assert_allclose(found, right, rtol=np.finfo("f4").eps)


def assert_the_same_without_tables(x, budget):
    limits = limits_for(discovery.choose("auto"), Options(device_memory=budget))
    (pass_,) = make_plan([Goal(x._node)], limits).passes
    assert not any(isinstance(step.node, Chords) for step in pass_.program.steps)
    assert x.compute(device_memory=budget).tobytes() == x.compute().tobytes()


@pytest.mark.parametrize("may_overlap", [False, True])
@pytest.mark.parametrize("name", FOOTPRINTS)
def test_a_cover_visits_every_tap_and_for_a_sum_only_once(name, may_overlap):
    footprint = FOOTPRINTS[name]
    sweeps, taps = cover(footprint, may_overlap)
    table, visits = np.zeros(1, int), np.zeros(footprint.size, int)
    for sweep in sweeps:
        visited, taps = np.add.outer(taps[: sweep.loads], table).ravel(), taps[sweep.loads :]
        assert visited.max() <= sweep.reach
        if sweep.grows:
            table = visited
        else:
            np.add.at(visits, visited, 1)
    assert_array_equal(visits > 0 if may_overlap else visits, footprint.ravel())


def test_the_loads_of_a_line_hardly_grow_with_its_length():
    for may_overlap in (False, True):
        assert len(cover(np.ones(65_537, bool), may_overlap).taps) < 100


@pytest.mark.slow
@pytest.mark.tiny
@pytest.mark.portable
@pytest.mark.usefixtures("kind")
def test_each_kernel_on_ragged_rows():
    x, disk = noise((3, 21)), cs.disk(7, bool)
    x[0, 0] = np.nan
    mean, least, grown = cs.compute(
        cs.uniform_filter(x, (1, 131), mode="constant", cval=2),
        cs.minimum_filter(x, footprint=disk),
        cs.binary_dilation(x > 45, disk),
    )
    assert_rounded_twice(mean, box_mean(x, (1, 131), mode="constant", cval=2))
    assert_array_equal(least, windows(x, disk).min(-1))
    assert_array_equal(grown, ndimage.binary_dilation(x > 45, disk))


@pytest.mark.slow
@pytest.mark.parametrize("mode", PADDING)
def test_every_mode_with_an_origin_under_tiling(tile_limit, mode):
    x, place = noise((70, 45)), {"mode": mode, "cval": 7, "origin": (-9, 4)}
    greatest = cs.maximum_filter(x, footprint=RING, **place)
    mean = cs.uniform_filter(x, (150, 1), **place | {"origin": (-60, 0)})
    whole = cs.compute(greatest, mean)
    assert_array_equal(whole[0], ndimage.maximum_filter(x, footprint=RING, **place))
    assert_rounded_twice(whole[1], box_mean(x, (150, 1), **place | {"origin": (-60, 0)}))
    tile_limit(200)
    assert_array_equal(cs.compute(greatest, mean), whole)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["i1", "u2", "f2", "i8"])
def test_extremes_of_other_types_in_a_view(dtype):
    x, ball = noise((20, 9, 12), dtype), cs.ball(4, bool)
    found = cs.minimum_filter(cs.asarray(x).T[::-1], footprint=ball).compute()
    assert_array_equal(found, windows(x.T[::-1], ball).min(-1), strict=True)


@pytest.mark.slow
def test_a_top_hat_of_a_stack_with_channels():
    x, window = noise((2, 40, 50, 3), "u1"), {"footprint": cs.disk(9), "axes": (1, 2)}
    footprint = cs.disk(9)[None, :, :, None]
    found = cs.white_tophat(x, **window).compute()
    assert_array_equal(found, ndimage.white_tophat(x, footprint=footprint))


@pytest.mark.slow
def test_extremes_order_the_zeros_and_give_one_nan():
    x = np.repeat(np.float32([-0.0, 0.0, -np.nan, 0.0, -0.0]), [300, 300, 1, 300, 300])
    window = windows(x, np.ones(201, bool))
    for name, is_negative in {"minimum_filter": np.any, "maximum_filter": np.all}.items():
        right = is_negative(np.signbit(window), axis=-1) * np.uint32(1 << 31)
        right[np.isnan(window).any(-1)] = 0x7FFFFFFF
        assert_array_equal(getattr(cs, name)(x, 201).compute().view("u4"), right)


@pytest.mark.slow
@pytest.mark.portable
def test_sums_keep_oddities_in_their_boxes_and_their_bits_under_tiling(limit):
    # The large values cancel, so that another order of the sums would show.
    x = noise(6000)
    x[0::4], x[1::4] = 2.0**24, -(2.0**24)
    x[[700, 800, 900, 2002, 3002]] = np.inf, -np.inf, np.nan, np.inf, 3e38
    mean = cs.uniform_filter(x, 600, mode="wrap")
    whole = mean.compute()
    assert_allclose(whole, box_mean(x, 600, mode="wrap"), rtol=1e-6, atol=1e-5)
    limit(largest_tile=333, doubles=False)
    assert mean.compute().tobytes() == whole.tobytes()


@pytest.mark.slow
def test_a_wide_box_keeps_a_constant_and_the_greatest_float():
    for value in (np.uint16(65535), np.finfo("f4").max):
        assert_array_equal(cs.uniform_filter(np.full(400, value), 256).compute(), value)


@pytest.mark.slow
@pytest.mark.portable
def test_a_wide_box_of_doubles(doubles):
    if not doubles:
        pytest.skip("the device has no double precision")
    x = noise(900, "f8") + 1000
    right = [fsum(window) / 301 for window in windows(x, np.ones(301, bool))]
    assert_allclose(cs.uniform_filter(x, 301).compute(), right, rtol=np.finfo(float).eps)


@pytest.mark.slow
def test_skipna_in_wide_windows():
    x = noise(900) + 200
    x[::7] = np.nan
    window = windows(x.astype(float), np.ones(301, bool))
    mean, greatest = cs.compute(
        cs.uniform_filter(x, 301, skipna=True), cs.maximum_filter(x, 301, skipna=True)
    )
    assert_allclose(mean, np.nanmean(window, -1) + 0 * x, rtol=3e-7)
    assert_array_equal(greatest, np.nanmax(window, -1) + 0 * x)


@pytest.mark.slow
def test_equal_weights_on_any_footprint():
    x = noise((30, 60), "i2")
    assert_array_equal(cs.correlate(x, -2 * RING).compute(), -2 * windows(x, RING).sum(-1))


def test_no_table_outgrows_the_index_of_a_kernel():
    x = cs.maximum_filter(np.zeros((2, 1 << 20), "u1"), (65_537, 1))
    (pass_,) = make_plan([Goal(x._node)], Limits(1 << 42, 1 << 42, 1 << 42)).passes
    assert pass_.grid.tile[1] * 65_537 <= 1 << 30


@pytest.mark.slow
@pytest.mark.tiny
@pytest.mark.portable
def test_a_budget_without_room_for_tables_gives_the_same_bits():
    # The large values cancel, so that another order of the sums would show.
    x = noise((2, 24))
    x[:, 0::4], x[:, 1::4], x[1, 2] = 2.0**24, -(2.0**24), np.inf
    assert_the_same_without_tables(cs.uniform_filter(x, (1, 555), mode="wrap"), "8KiB")


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["constant", "mirror"])
def test_footprints_need_no_room_for_tables(mode):
    x, place = noise((30, 40)), {"mode": mode, "cval": 7, "origin": (-9, 4)}
    for result in (
        cs.correlate(x, 0.1 * RING, **place),
        cs.minimum_filter(x, footprint=RING, **place),
        cs.maximum_filter(x, footprint=RING, **place),
    ):
        assert_the_same_without_tables(result, "22KiB")
