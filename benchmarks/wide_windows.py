"""Time wide windows beside CuPy's, and wide boxes and lines beside SciPy's.

Each time is that of a whole call, from memory to memory. A peer that visits every tap is timed on a
corner of the input, and its result there is compared with clstream's.
"""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import click
import numpy as np
from ceilings import seconds
from scipy import ndimage

import clstream as cs

# CuPy's corner has about this many elements times taps. That is enough to fill a card.
CORNER_TAPS = 2 * 10**11


def ours(name, data, window):
    return getattr(cs, name)(data, **window).compute(progress=False)


def with_cupy(name, data, window):
    cupy = import_module("cupy")
    window = {k: cupy.asarray(v) if isinstance(v, np.ndarray) else v for k, v in window.items()}
    function = getattr(import_module("cupyx.scipy.ndimage"), name)
    return function(cupy.asarray(data), **window).get()


def with_scipy(name, data, window):
    return getattr(ndimage, name)(data, **window)


def rate(function, name, data, window, repeats=2):
    """Return the best rate in GB/s of input. Only a first call compiles kernels."""
    run = partial(function, name, data, window)
    return data.nbytes / min(seconds(run) for _ in range(repeats)) / 1e9


def corner_of(data, window):
    taps = max(np.size(value) for value in window.values())
    share = min(1, CORNER_TAPS / taps / data.size) ** (1 / data.ndim)
    return np.ascontiguousarray(data[tuple(slice(int(n * share)) for n in data.shape)])


def check(name, data, window, expected):
    found = ours(name, data, window)
    is_right = partial(np.allclose, rtol=1e-5) if name == "uniform_filter" else np.array_equal
    assert is_right(found, expected), f"{name} differs from its peer"


def compare_with_cupy(side):
    rng = np.random.default_rng(0)
    image = rng.integers(0, 1 << 16, (side, side), "u2")
    floats = image[: side // 2].astype("f4")
    edge = round(side ** (2 / 3))
    volume = image.ravel()[: edge**2 * (side**2 // edge**2)].reshape(-1, edge, edge)
    # CuPy leaves a window at its first hit, so its time depends on how many elements are set.
    sparse, dense = volume < 7, volume < 655
    ring = cs.disk(50, bool) & ~np.pad(cs.disk(40, bool), 10)
    jobs = [
        ("white_tophat", "disk(50)", image, {"footprint": cs.disk(50)}),
        ("binary_dilation", "ball(12), 0.01% set", sparse, {"structure": cs.ball(12)}),
        ("binary_dilation", "ball(12), 1% set", dense, {"structure": cs.ball(12)}),
        ("binary_dilation", "ball(5), 0.01% set", sparse, {"structure": cs.ball(5)}),
        ("white_tophat", "disk(15)", image, {"footprint": cs.disk(15)}),
        ("white_tophat", "disk(50)", floats, {"footprint": cs.disk(50)}),
        ("grey_erosion", "disk(100)", image, {"footprint": cs.disk(100)}),
        ("maximum_filter", "a ring from 40 to 50", image, {"footprint": ring}),
        ("maximum_filter", "size 151", volume, {"size": 151}),
        ("uniform_filter", "size 151", volume[: len(volume) // 2].astype("f4"), {"size": 151}),
    ]
    for name, title, data, window in jobs:
        our_rate = rate(ours, name, data, window, 3)
        line = f"{name}, {title}, {data.shape} {data.dtype}: {our_rate:.3f} GB/s"
        if find_spec("cupy"):
            corner = corner_of(data, window)
            check(name, corner, window, with_cupy(name, corner, window))
            theirs = rate(with_cupy, name, corner, window, 1)
            line += f"; CuPy {theirs:.3f} on {corner.shape}: {our_rate / theirs:.1f} times as fast"
        print(line, flush=True)


def compare_with_scipy(side):
    image = np.random.default_rng(0).random((side, side), "f4")
    jobs = [("uniform_filter", image, size) for size in (151, 301, 1001)]
    jobs += [("maximum_filter", image.ravel(), size) for size in (151, 1001, 10_001)]
    for name, data, size in jobs:
        window = {"size": size}
        check(name, data, window, with_scipy(name, data, window))
        our_rate, theirs = rate(ours, name, data, window), rate(with_scipy, name, data, window, 1)
        print(
            f"{name}, size {size}, {data.shape} {data.dtype}: {our_rate:.3f} GB/s; "
            f"SciPy {theirs:.3f}: {our_rate / theirs:.1f} times as fast",
            flush=True,
        )


@click.command(help=__doc__)
@click.option("--side", default=16384, help="Beside CuPy, the image is side x side.")
@click.option("--scipy-side", default=3000, help="The same beside SciPy.")
@click.option("--only", multiple=True, type=click.Choice(["cupy", "scipy"]))
def main(side, scipy_side, only):
    if only != ("scipy",):
        compare_with_cupy(side)
    if only != ("cupy",):
        compare_with_scipy(scipy_side)


if __name__ == "__main__":
    main()
