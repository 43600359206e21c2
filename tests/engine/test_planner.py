"""Plans are values, so these need no device."""

from dataclasses import replace
from math import prod
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import clstream as cs
from clstream.array import from_source
from clstream.codegen.kernel import Launch
from clstream.codegen.networks import Network
from clstream.graph.io import Sink, Source
from clstream.graph.regions import slices, whole
from clstream.planning.grid import Grid
from clstream.planning.grouping import Goal
from clstream.planning.limits import Limits
from clstream.planning.planner import make_plan
from clstream.units import GIB

CARD = Limits(device_memory=8 * GIB, max_buffer=2 * GIB, host_memory=16 * GIB, threads=8)


class Described(Source):
    def open(self, cache):
        raise AssertionError("planning reads nothing")


def described(shape, dtype="u2", **layout):
    token = str((shape, dtype, layout))
    source = Described(
        name="x", shape=shape, dtype=np.dtype(dtype), token=token, route="", **layout
    )
    return from_source(source, decode=False)


def passes(*arrays, limits=CARD):
    return make_plan([Goal(x._node) for x in arrays], limits).passes


def kernels(pass_):
    return [step for step in pass_.program.steps if step.work]


X = described((512, 2048, 2048))


def test_per_element_steps_are_one_kernel_and_side_inputs_stay_on_the_device():
    dark, flat = described((2048, 2048), "f4"), described((2048, 2048), "u2")
    (pass_,) = passes(-cs.log(cs.maximum((X - dark) / (flat - dark), 1e-6)))
    assert len(kernels(pass_)) == 1
    assert len(pass_.layout.resident) == 2


def test_a_chain_of_windows_is_one_pass_with_their_summed_halo_and_few_buffers():
    (pass_,) = passes(cs.gaussian_filter(cs.median_filter(X, 3), (2, 1, 0.5)) > 900)
    assert pass_.program.halo == (9, 5, 3)
    assert len(pass_.layout.working) == 2
    assert pass_.tiles > 16


def test_a_large_flat_file_is_written_in_whole_frames_where_there_are_many_cores():
    x = cs.gaussian_filter(cs.median_filter(described((2048, 2048, 2048)), 3), 2) > 900
    sink = Sink(name="x", shape=x.shape, dtype=x.dtype, token="x", route="", path=Path("x"))
    for threads, is_whole in ((16, True), (4, False)):
        limits = replace(CARD, threads=threads)
        (pass_,) = make_plan([Goal(x._node, sink)], limits).passes
        assert (pass_.grid.tile[1:] == x.shape[1:]) == is_whole


def test_small_zarr_chunks_take_fewer_threads_unless_other_chunks_need_more():
    small = described(X.shape, chunks=(64, 64, 64), most_threads=8)
    other, many = described(X.shape, chunks=(64, 128, 128)), replace(CARD, threads=16)
    threads = [passes(x, limits=many)[0].threads for x in (small + X, small + other, X + 1)]
    assert threads == [8, 16, 16]


def test_statistics_of_one_array_share_passes():
    x = X / 2
    assert len(passes(x.mean(), x.std(), x.min(), x.max(axis=0))) == 1
    assert len(passes(cs.percentile(x, 1), cs.percentile(x, [50, 99]), x.mean())) == 2
    assert len(passes(cs.threshold_otsu(X) < X, cs.median(X))) == 2


def test_a_plane_of_a_result_reads_only_itself_and_its_halo():
    (pass_,) = passes(cs.gaussian_filter(X, 2)[100])
    (load,) = pass_.program.loads
    assert pass_.program.regions(whole((2048, 2048)))[load] == (
        range(92, 109),
        *whole((2048, 2048)),
    )


def test_a_smoothed_flat_field_is_computed_once():
    first, second = passes(X / cs.median_filter(X[0], 5))
    assert (first.grid.domain, len(kernels(second))) == ((2048, 2048), 1)


def test_sinograms_are_read_once_and_in_long_runs():
    (pass_,) = passes(X.transpose(1, 0, 2))
    assert pass_.bytes_read == X.nbytes
    assert pass_.grid.tile[2] == 2048
    assert min(pass_.grid.tile[:2]) >= 16


def test_tiles_take_uncompressed_chunks_whole():
    mask = described((2048, 2048, 2048), bool, brick=(64, 128, 128))
    lines, _ = passes(cs.distance_transform_edt(mask).max())
    assert [length % 128 for length in lines.grid.tile] == [0, 0, 0]


def test_tiles_follow_the_order_in_the_file():
    (pass_,) = passes(described((2048, 2048, 512), order="F").max())
    assert pass_.grid.tile[:2] == (2048, 2048)


@pytest.mark.parametrize("chunks", [(1, 2048, 2048), (64, 128, 128), (512, 32, 32)])
def test_chunks_are_planned_to_be_decoded_about_once(chunks):
    (pass_,) = passes(cs.gaussian_filter(described(X.shape, chunks=chunks), 2))
    (decoding,) = pass_.decodings.values()
    assert decoding.decodes <= 1.25 * decoding.chunks
    assert pass_.host_bytes <= CARD.host_memory


def test_chunks_are_bundled_only_where_tiles_span_the_last_axis():
    x = described(X.shape, chunks=(64, 128, 128), can_bundle=True)
    (pass_,) = passes(cs.gaussian_filter(x, 2), limits=replace(CARD, threads=16))
    assert (pass_.grid.tile[2], *pass_.bundles.values()) == (2048, 4)
    narrower = replace(pass_, grid=pass_.grid.halved(2))
    uncached = replace(pass_, limits=replace(CARD, host_memory=pass_.layout.staging_bytes))
    (two_spans,) = passes(x[..., 128:] - x[..., :-128])
    for other in (narrower, uncached, two_spans):
        assert list(other.bundles.values()) == [1]


def test_a_petabyte_is_planned_without_listing_its_tiles():
    (pass_,) = passes(cs.gaussian_filter(described((1 << 17, 1 << 16, 1 << 16)), 2))
    assert pass_.tiles > 10**6
    assert next(pass_.grid.tiles(whole(pass_.grid.domain))).region == whole(pass_.grid.tile)


@pytest.mark.slow
def test_ten_thousand_steps_need_no_deep_stack():
    x = described((64, 64), "f4")
    for _ in range(10_000):
        x = x + 1
    (pass_,) = passes(x)
    assert sum(len(step.fused) for step in kernels(pass_)) == 10_000


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(1, 6), st.integers(0, 4)), max_size=3))
def test_a_grid_covers_its_domain_once(axes):
    domain = tuple(length for length, _, _ in axes)
    grid = Grid(domain, tuple(min(unit, length) for length, unit, _ in axes), domain)
    for axis, (_, _, halvings) in enumerate(axes):
        for _ in range(halvings):
            grid = grid.halved(axis)
    covered, tiles = np.zeros(domain), list(grid.tiles(whole(domain)))
    for tile in tiles:
        covered[slices(tile.region)] += 1
        assert all(s.start % u == 0 for s, u in zip(tile.write_unit, grid.unit, strict=True))
    assert (covered == 1).all()
    assert len(tiles) == prod(grid.counts)


@pytest.mark.parametrize(("size", "work"), [((100, 3, 70_000), 1), ((1000, 30, 7), 1 << 22)])
def test_launches_are_cut_for_watchdogs_and_cover_every_item_once(size, work):
    covered = np.zeros([n + 128 for n in size[:1]] + [n + 1 for n in size[1:]], "u1")
    parts = list(Launch([], size, work, 128).ranges(256, (256, 256, 64)))
    for lengths, group, offset in parts:
        covered[tuple(slice(o, o + n) for o, n in zip(offset, lengths, strict=True))] += 1
        assert prod(lengths) * work <= 1 << 34
        assert lengths[2] // group[2] <= 65535
    assert len(parts) > 1
    assert (covered[slices(whole(size))] == 1).all()


@given(st.data())
def test_a_network_selects_any_rank_of_any_footprint(data):
    taps = data.draw(st.sets(st.tuples(st.integers(0, 5), st.integers(0, 4)), min_size=1))
    rank = data.draw(st.integers(0, len(taps) - 1))
    windows = [
        frozenset((y + row, x) for y, x in taps) for row in range(data.draw(st.integers(1, 8)))
    ]
    names = {tap: f"t{tap[0]}_{tap[1]}" for tap in frozenset.union(*windows)}
    samples = np.random.default_rng(0).integers(0, 30, (len(names), 200))
    values = dict(zip(names.values(), samples, strict=True))
    network = Network(names)
    chosen = network.select(windows, rank)
    for statement in network.statements(chosen):
        name, function, a, b = statement.translate(str.maketrans("=(,)", "    ")).split()[2:]
        values[name] = (np.minimum if function == "min" else np.maximum)(values[a], values[b])
    for name, window in zip(chosen, windows, strict=True):
        expected = np.sort([values[names[tap]] for tap in window], axis=0)[rank]
        np.testing.assert_array_equal(values[name], expected)
