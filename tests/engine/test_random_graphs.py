import os

import numpy as np
import pytest
from cases import case
from engine import graphs

import clstream as cs

pytestmark = pytest.mark.slow

SEEDS = [case(n, is_extra=n >= 2) for n in range(int(os.environ.get("CLSTREAM_TEST_SEEDS", "16")))]
STEPS = {
    "windows": graphs.ANYTHING,
    "axes": graphs.ALONG_AXES,
    "both": graphs.ANYTHING + graphs.ALONG_AXES,
    "geometry": graphs.ANYTHING + graphs.ALONG_AXES[:4] + 3 * graphs.GEOMETRY,
}


def drawn_options(rng):
    return {
        "device_memory": int(2 ** rng.uniform(14.5, 18)),
        "transfer": str(rng.choice(["pinned", "zero-copy", "pageable"])),
        "queues": int(rng.integers(1, 4)),
        "threads": int(rng.integers(1, 4)),
        "sync": False,
    }


def stored(stages, options):
    results = [np.empty(stage.lazy.shape, stage.lazy.dtype) for stage in stages]
    outputs = [cs.Output(stage.lazy, out) for stage, out in zip(stages, results, strict=True)]
    report = cs.store(*outputs, **options)
    assert 0 < report.peak_device_bytes <= report.planned_device_bytes <= options["device_memory"]
    return results


def types(doubles):
    return ["u1", "i2", "u2", "i4", "f2", "f4", *["f8"] * doubles]


def assert_right(result, stage):
    np.testing.assert_allclose(result, stage.whole, rtol=1e-4, atol=1e-3, err_msg=stage.story)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_chain_is_right_and_its_tiling_never_shows(seed, tile_limit, doubles):
    rng = np.random.default_rng(seed)
    last = graphs.draw(seed, graphs.CHAIN, types(doubles))[-1]
    untiled = last.lazy.compute()
    assert_right(untiled, last)
    for tiles in (3, 40):
        tile_limit(max(1, last.whole.size // tiles))
        (tiled,) = stored([last], drawn_options(rng))
        assert tiled.tobytes() == untiled.tobytes(), last.story


@pytest.mark.parametrize("seed", [*SEEDS, pytest.param(1000, marks=pytest.mark.portable)])
@pytest.mark.parametrize("steps", STEPS)
def test_any_graph_matches_whole_array_evaluation(steps, seed, tile_limit, doubles):
    rng = np.random.default_rng(seed)
    stages = graphs.draw(seed, STEPS[steps], types(doubles))
    wanted = [stages[rng.integers(len(stages))], stages[-1]]
    tile_limit(max(2, max(stage.whole.size for stage in stages) // rng.integers(2, 60)))
    options = drawn_options(rng)
    if steps == "geometry":  # One sample of a spline in four dimensions may take 12**4 elements.
        options["device_memory"] *= 32
    for result, stage in zip(stored(wanted, options), wanted, strict=True):
        assert_right(result, stage)


@pytest.mark.portable
def test_maths_functions_round_alike_wherever_an_element_falls(tile_limit):
    """A CPU runtime may use one routine for whole vectors and another for what is left."""
    x = cs.asarray(np.random.default_rng(0).uniform(0.01, 0.99, 1003).astype("f4"))
    names = "exp expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh sqrt"
    results = [getattr(cs, name)(x * 0.9) for name in names.split()]
    results += [x**1.7, cs.hypot(x, 0.3), cs.arctan2(x, 0.3), 1 / x]
    untiled = cs.compute(*results)
    tile_limit(7)
    for tiled, expected in zip(cs.compute(*results), untiled, strict=True):
        assert tiled.tobytes() == expected.tobytes()
