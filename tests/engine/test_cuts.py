"""Where the planner keeps results, and how good the plans are. Most of these need no device."""

import sys
from contextlib import closing
from dataclasses import replace

import h5py
import numpy as np
import pytest
from cases import case
from engine.test_planner import CARD, described, kernels
from scipy import ndimage as ndi

import clstream as cs
from clstream.api import job
from clstream.graph.io import Sink
from clstream.graph.regions import cut, slices, whole
from clstream.options import parse_options
from clstream.planning.grouping import Goal
from clstream.planning.planner import make_plan
from clstream.runtime.reporting.events import PassStarted
from clstream.storage.output.scratch import ScratchName, scratch_sink
from clstream.units import GIB

PROCESSOR = replace(CARD, cpu=True, transfer="zero-copy", threads=2)
RNG = np.random.default_rng(0)


def planned(*arrays, limits=CARD, unit=None):
    """The plan of a job that stores each array."""
    sinks = (
        Sink(name=str(n), shape=x.shape, dtype=x.dtype, token=str(n), route="", unit=unit)
        for n, x in enumerate(arrays)
    )
    plan = make_plan([Goal(x._node, sink) for x, sink in zip(arrays, sinks, strict=True)], limits)
    assert plan.device_bytes <= limits.device_memory
    assert plan.host_bytes <= limits.host_memory
    return plan


def loaded(plan):
    return sum(p.loaded_bytes(index) for p in plan.passes for index in p.program.loads)


def launches(plan, name=None):
    steps = (step for pass_ in plan.passes for step in kernels(pass_))
    return sum(name in (None, step.node.name) for step in steps)


def decodes(plan):
    return sum(d.decodes / d.chunks for pass_ in plan.passes for d in pass_.decodings.values())


def calls_to_plan(*arrays, **options):
    """A measure of the planner's work that does not depend on the machine's speed."""
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        planned(*arrays, **options)
    finally:
        sys.setprofile(None)
    return calls


def deconvolved(x, rounds, sigma=4, keep_every=None, m=cs):
    estimate = x
    for number in range(1, rounds + 1):
        estimate = estimate * m.gaussian_filter(x / m.gaussian_filter(estimate, sigma), sigma)
        if keep_every and number % keep_every == 0 and number < rounds:
            estimate = cs.persist(estimate)
    return estimate


def normalised(y, rounds, m=cs):
    for _ in range(rounds):
        y = m.gaussian_filter(y, 1)
        y = y / y.max()
    return y


def test_thirty_rounds_of_deconvolution_load_little_more_than_a_plan_made_by_hand():
    x = described((2048,) * 3)
    plan, by_hand = planned(deconvolved(x, 30)), planned(deconvolved(x, 30, keep_every=2))
    assert loaded(plan) <= 1.5 * min(loaded(by_hand), 1585 * GIB)
    assert launches(plan) == 30 * 8
    assert plan.scratch_bytes == 2 * 32 * GIB


@pytest.mark.parametrize("form", ["one array", "joined", case("an output each", is_extra=True)])
def test_a_series_needs_scratch_for_only_a_few_time_points(form):
    series = described((100, 512, 2048, 2048))
    if form == "one array":
        results = [deconvolved(series, 10, (0, 4, 4, 4))]
    else:
        results = [deconvolved(series[t], 10) for t in range(16)]
    if form == "joined":
        results = [cs.concatenate([result[None] for result in results])]
    assert 0 < planned(*results).scratch_bytes <= 4 * series[0].size * 4


def test_slabs_repeat_no_work_where_they_overlap_or_share_an_input():
    series = described((100, 512, 1024, 1024))
    plan = planned(cs.gaussian_filter(cs.persist(cs.median_filter(series, 3)), 2))
    assert len(plan.sweeps) == len(plan.passes) == 2
    flat = cs.gaussian_filter(series[0], 2)
    plan = planned(deconvolved(series / flat, 10, (0, 4, 4, 4)))
    assert sum(flat._node in sweep.pass_.kept for sweep in plan.sweeps) == 1
    assert plan.scratch_bytes <= 8 * flat.nbytes


@pytest.mark.parametrize("limits", [CARD, PROCESSOR], ids=["card", "processor"])
@pytest.mark.parametrize("shape", [(64, 64, 64), (512, 2048, 2048)])
def test_kernels_grow_in_proportion_to_the_rounds_of_a_loop(shape, limits):
    x = described(shape, "f4")
    few, many = (planned(normalised(x, rounds), limits=limits) for rounds in (10, 100))
    assert launches(many) <= 12 * launches(few)
    assert many.scratch_bytes <= 2 * x.nbytes


@pytest.mark.parametrize("limits", [CARD, PROCESSOR], ids=["card", "processor"])
def test_a_costly_step_before_percentiles_runs_once_and_a_cheap_one_is_not_kept(limits):
    def eight_bits(y):
        low, high = cs.percentile(y, 1), cs.percentile(y, 99)
        return cs.rescale_intensity(y, in_range=(low, high), out_range=(0, 255)).astype("u1")

    x = described((512, 2048, 2048), "f4")
    plan = planned(eight_bits(cs.median_filter(x, 7)), limits=limits)
    assert (len(plan.passes), launches(plan, "median_filter")) == (3, 1)
    assert not planned(eight_bits(cs.log(x)), limits=limits).scratch_bytes


def test_a_result_is_computed_again_if_scratch_has_no_room_for_it(tmp_path):
    with h5py.File(tmp_path / "sparse.h5", "w") as file:
        file.create_dataset("x", (2**17, 2**16, 2**16), "u2", chunks=(64, 64, 64))
    y = cs.median_filter(cs.open(tmp_path / "sparse.h5"), 7)
    plan = (y > y.mean()).sum().plan()
    assert (plan.passes, plan.scratch_bytes) == (2, 0)
    assert "Not enough space" in plan.notes[-1]
    kept = cs.persist(y)
    with pytest.raises(cs.ClstreamError, match="Not enough space"):
        (kept > kept.mean()).sum().plan()


def test_a_job_runs_without_the_scratch_that_would_have_helped_it(tmp_path, limit, capsys):
    limit(largest_in_memory=0)
    values = RNG.integers(0, 99, (24, 48, 48), "u1")
    x, y = (y > y.mean() for y in (cs.median_filter(values, 7), ndi.median_filter(values, 7)))
    assert x.plan().scratch_bytes
    (tmp_path / "file").touch()
    np.testing.assert_array_equal(x.compute(scratch=tmp_path / "file"), y)
    assert "goes on with less scratch" in capsys.readouterr().err


def test_persist_keeps_even_a_cheap_result_and_its_views_and_picks_come_from_that():
    x = described((512, 2048, 2048), chunks=(1, 2048, 2048))
    y = cs.persist(x + 1)
    plan = planned(y - y.mean(), y[::2], y.T, y[[5, 3, 90]])
    assert (plan.scratch_bytes, decodes(plan)) == (y.nbytes, 1)


@pytest.mark.parametrize("largest_in_memory", [0, 1 << 20])
def test_persist_gives_the_same_values_from_memory_and_from_scratch(largest_in_memory, limit):
    limit(largest_in_memory=largest_in_memory)
    values = np.arange(600, dtype="i2").reshape(20, 30)
    kept = cs.persist(cs.asarray(values) + 1)
    x = kept - kept.max()
    assert bool(x.plan().scratch_bytes) == (largest_in_memory == 0)
    np.testing.assert_array_equal(x.compute(), values - 599)


@pytest.mark.parametrize("threads", [2, 16])
def test_frames_become_sinograms_with_one_decoding(threads):
    limits = replace(CARD, host_memory=4 * GIB, threads=threads)
    x = described((2048,) * 3, chunks=(1, 2048, 2048))
    copy = planned(x, limits=limits, unit=(2048, 1, 2048))
    assert (decodes(copy), loaded(copy)) == (1, 2 * x.nbytes)
    (brick,) = copy.bricks.values()
    assert brick == copy.passes[1].grid.tile

    clean = cs.median_filter(x, 3, axes=(1, 2)).transpose(1, 0, 2)
    plan = planned(clean, limits=limits, unit=(1, 2048, 2048))
    assert decodes(plan) == 1
    # The second pass also loads one row of halo on each side of 16 rows or more.
    assert loaded(plan) <= (2 + 2 / 16) * x.nbytes


@pytest.mark.parametrize("threads", [2, 16])
def test_a_percentile_over_days_decodes_each_day_once(threads):
    days = described((4096, 721, 1440), "f4", chunks=(1, 721, 1440))
    limits = replace(CARD, host_memory=4 * GIB, threads=threads)
    plan = planned(cs.nanpercentile(days, 90, axis=0), limits=limits)
    assert decodes(plan) == 1
    assert loaded(plan) <= 2.01 * days.nbytes


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    [
        "outputs",
        *(case(kind, is_extra=True) for kind in ("steps", "filtered outputs", "sum", "rounds")),
    ],
)
def test_the_work_of_planning_is_linear(kind):
    x, limits = described((400, 256, 256), "f4"), replace(CARD, device_memory=4 << 20)

    def arrays(count):
        if kind.endswith("outputs"):
            return [
                x[n] + 1 if kind == "outputs" else cs.uniform_filter(x[n], 3) for n in range(count)
            ]
        if kind == "rounds":
            return [normalised(x, count // 4)]
        y = x
        for n in range(count):
            y = (
                cs.maximum_filter(y, 3)
                if kind == "steps"
                else y + described(x.shape, chunks=(1, 1 + n, 8))
            )
        return [y]

    limits = limits if kind == "steps" else CARD
    few, many = (calls_to_plan(*arrays(count), limits=limits) for count in (50, 200))
    assert many <= 5 * few


def test_a_long_chain_on_a_short_axis_is_planned_in_linear_time():
    def calls(steps):
        y = described((64, 64, 64), "f4")
        for _ in range(steps):
            y = cs.uniform_filter(y, (1, 1, 3))
        return calls_to_plan(y)

    assert calls(800) < 5 * calls(200)


def test_a_divided_chain_gives_the_bits_of_an_undivided_one(tmp_path, limit):
    values = RNG.uniform(1, 2, (96, 160)).astype("f4")
    result = normalised(deconvolved(cs.asarray(values), 6, 1), 3)
    undivided = result.compute()
    expected = normalised(deconvolved(values, 6, 1, m=ndi), 3, ndi)
    np.testing.assert_allclose(undivided, expected, rtol=1e-4)
    limit(largest_in_memory=0)
    options = {"device_memory": "96KiB", "scratch": tmp_path}
    assert result.plan(**options).scratch_bytes
    np.testing.assert_array_equal(result.compute(**options), undivided)
    assert not list(tmp_path.iterdir())


class Scratch:
    """A listener that notes the most bytes in scratch, and can stop the job."""

    def __init__(self, folder, stop_at=None):
        self.folder, self.stop_at, self.peak, self.started = folder, stop_at, 0, []

    def __call__(self, event):
        if isinstance(event, PassStarted):
            sizes = (
                path.stat().st_size for path in self.folder.rglob("*.partial") if path.is_file()
            )
            self.peak = max(self.peak, sum(sizes))
            self.started.append(event)
            if len(self.started) == self.stop_at:
                raise KeyboardInterrupt

    @property
    def worked(self):
        return sum(event.resumed_bytes < event.nbytes for event in self.started)


def run(result, target, listener, *others, **options):
    options = parse_options({"scratch": listener.folder, "sync": False, **options})
    return job([cs.Output(result, target), *others], {}, options).run([listener])


@pytest.mark.parametrize("with_stacks", [True, False])
def test_a_projection_is_gathered_from_slabs_and_resumes(with_stacks, tmp_path, limit):
    values = RNG.uniform(1, 2, (6, 128, 160)).astype("f4")
    np.save(tmp_path / "in.npy", values)
    sharp = deconvolved(cs.open(tmp_path / "in.npy"), 3, (0, 1, 1), keep_every=1)
    expected = deconvolved(values, 3, (0, 1, 1), m=ndi)
    limit(largest_in_memory=8192, largest_tile=64 * 160)
    options, target = {"host_memory": "1MiB", "threads": 1}, tmp_path / "out.npy"
    projection, others = sharp.max(axis=1), [cs.Output(sharp, tmp_path / "all.npy")] * with_stacks
    plan = cs.plan(cs.Output(projection, target), *others, **options)
    first, second = Scratch(tmp_path / "scratch", stop_at=11), Scratch(tmp_path / "scratch")
    with pytest.raises(KeyboardInterrupt):
        run(projection, target, first, *others, **options)
    run(projection, target, second, *others, **options)
    assert second.worked == len(second.started) - 10
    assert max(first.peak, second.peak) == plan.scratch_bytes <= 3.1 * values[0].nbytes
    np.testing.assert_allclose(np.load(target), expected.max(axis=1), rtol=1e-5)
    np.testing.assert_allclose(sharp.mean(axis=2).compute(**options), expected.mean(2), rtol=1e-5)


@pytest.mark.parametrize("form", ["one array", "joined"])
def test_slabs_hold_what_the_plan_says_and_resume(form, tmp_path, limit):
    values = RNG.uniform(1, 2, (6, 128, 160)).astype("f4")
    np.save(tmp_path / "in.npy", values)
    x = cs.open(tmp_path / "in.npy")
    if form == "joined":
        result = cs.concatenate([deconvolved(x[t], 3, 1, keep_every=1)[None] for t in range(6)])
    else:
        result = deconvolved(x, 3, (0, 1, 1), keep_every=1)
    limit(largest_in_memory=0, largest_tile=64 * 160)
    options, target = {"host_memory": "1MiB", "threads": 1}, tmp_path / "out.npy"
    plan = cs.plan(cs.Output(result, target), **options)
    assert plan.schedule[-1]["slabs"] == 6
    first, second = Scratch(tmp_path / "scratch", stop_at=11), Scratch(tmp_path / "scratch")
    with pytest.raises(KeyboardInterrupt):
        run(result, target, first, **options)
    report = run(result, target, second, **options)
    assert second.worked == len(second.started) - 10
    assert max(first.peak, second.peak) == plan.scratch_bytes <= 3 * values[0].nbytes
    assert (report.passes, report.tiles) == (plan.passes, plan.tiles)
    np.testing.assert_allclose(np.load(target), deconvolved(values, 3, (0, 1, 1), m=ndi), rtol=1e-5)


@pytest.mark.parametrize(
    "sizes", [(0, 0), (0, GIB), (GIB, 0)], ids=["disk", "to memory", "to disk"]
)
def test_a_resume_with_another_budget_goes_on_from_the_last_cut(sizes, tmp_path, limit):
    values = RNG.integers(0, 255, (200, 200), "u1")
    np.save(tmp_path / "in.npy", values)
    x, expected = cs.open(tmp_path / "in.npy"), values
    for name in ("maximum_filter", "minimum_filter") * 20:
        x, expected = getattr(cs, name)(x, 3, origin=1), getattr(ndi, name)(expected, 3, origin=1)
    target = tmp_path / "out.npy"
    limit(largest_in_memory=sizes[0])
    passes = cs.plan(cs.Output(x, target), device_memory="48KiB").passes
    with pytest.raises(KeyboardInterrupt):
        run(x, target, Scratch(tmp_path / "scratch", stop_at=passes), device_memory="48KiB")
    limit(largest_in_memory=sizes[1])
    assert run(x, target, Scratch(tmp_path / "scratch")).bytes_read == 0
    np.testing.assert_array_equal(np.load(target), expected)


@pytest.mark.slow
def test_results_that_are_cut_along_only_their_last_axis_lie_in_bricks():
    x = cs.richardson_lucy(described((512, 1024, 1024)), np.ones((93, 78, 78), "f4"), 1)
    plan = planned(x, limits=replace(CARD, device_memory=GIB // 4))
    thin = [node for node in plan.bricks if plan.kept[node].grid.tile[-1] < 16]
    assert thin
    assert all(plan.bricks[node][-1] < 16 for node in thin)


def test_rechunking_through_bricks_is_exact_and_decodes_once(tmp_path):
    values = RNG.integers(0, 9, (250, 203, 512), "u2")
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=(1, 203, 512), compression="lzf")
    x = cs.open(f"{tmp_path}/in.h5::/x")
    output = cs.Output(x, f"{tmp_path}/out.h5::/x", chunks=(250, 1, 512), compression="lz4")
    options = {"host_memory": "12MiB", "threads": 1, "sync": False}
    assert cs.store(output, **options).chunks_decoded == 250
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file["x"], values)


@pytest.mark.parametrize("slab", [None, (range(2, 9), range(10), range(1, 6))])
@pytest.mark.parametrize("brick", [None, (4, 3, 7), (9, 4, 2)])
def test_any_region_of_a_file_in_bricks_is_written_and_read(brick, slab, tmp_path):
    values = RNG.integers(0, 1 << 16, (9, 10, 7), "u2")
    name, held = ScratchName("ab", slab, brick), slab or whole(values.shape)
    assert ScratchName.parse(str(name)) == name
    sink = scratch_sink(tmp_path, name, values.shape, values.dtype)
    (file := sink.destination({sink: None})).create("")
    with closing(file.part(sink, 0, "").open(sync=False)) as writer:
        for region in cut(held, (5, 4, 3)):
            for task in writer.write(region, values[slices(region)].copy()):
                task()
    assert file.partial.stat().st_size == values[slices(held)].nbytes
    with sink.source().open(None) as reader:
        for region in cut(held, (2, 7, 4)):
            out = np.empty_like(values[slices(region)])
            for task in reader.read(region, out):
                task()
            np.testing.assert_array_equal(out, values[slices(region)])
