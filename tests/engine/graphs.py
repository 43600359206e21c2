"""Random graphs, each built twice: lazily, and whole with NumPy and SciPy in float64."""

from typing import NamedTuple

import numpy as np
import scipy.ndimage as ndi

import clstream as cs

PADDING = {
    "reflect": "symmetric",
    "mirror": "reflect",
    "nearest": "edge",
    "wrap": "wrap",
    "constant": "constant",
}


class Pair(NamedTuple):
    lazy: cs.Array
    whole: np.ndarray
    story: str


def padded_filter(function, whole, reaches, mode, cval=0):
    """SciPy departs from its own boundary rules on tiny axes, so NumPy does the padding."""
    extra = {"constant_values": cval} if mode == "constant" else {}
    padded = np.pad(whole, [(r, r) for r in reaches], PADDING[mode], **extra)
    return function(padded)[
        tuple(slice(r, r + n) for r, n in zip(reaches, whole.shape, strict=True))
    ]


def source(rng, shape, dtypes):
    dtype = np.dtype(str(rng.choice(dtypes)))
    values = rng.uniform(0 if dtype.kind == "u" else -100, 100, shape).astype(dtype)
    return Pair(cs.asarray(values), values.astype("f8"), f"{dtype}{shape}")


def window(rng, x):
    mode, ndim = str(rng.choice(list(PADDING))), x.whole.ndim
    size = [1] * ndim
    for axis in rng.choice(ndim, min(ndim, 2), replace=False):
        size[axis] = int(rng.integers(1, 5))
    name = str(rng.choice(["correlate", "median_filter", "maximum_filter", "uniform_filter"]))
    given = rng.uniform(-1, 1, size) / np.prod(size) if name == "correlate" else size
    origin = [int(rng.integers(-(n // 2), (n - 1) // 2 + 1)) for n in size]
    lazy = getattr(cs, name)(x.lazy, given, mode=mode, cval=1, origin=origin)
    whole = padded_filter(
        lambda a: getattr(ndi, name)(a, given, origin=origin), x.whole, size, mode, 1
    )
    return Pair(lazy, whole, f"{name}({x.story}, {size}, {mode}, {origin})")


def gaussian(rng, x):
    mode = str(rng.choice(list(PADDING)))
    sigma = rng.choice([0, 0, 0.7], x.whole.ndim).tolist()
    whole = padded_filter(lambda a: ndi.gaussian_filter(a, sigma), x.whole, [3] * len(sigma), mode)
    return Pair(
        cs.gaussian_filter(x.lazy, sigma, mode=mode), whole, f"gauss({x.story}, {sigma}, {mode})"
    )


def sliced(rng, x):
    index = []
    for length in x.whole.shape:
        start = int(rng.integers(0, (length + 1) // 2))
        choices = [slice(None), slice(start, None), slice(None, None, -1), slice(start, None, 2)]
        index.append(choices[rng.integers(len(choices))])
    if len(index) > 1 and rng.random() < 0.2:
        index[rng.integers(len(index))] = 0
    return Pair(x.lazy[tuple(index)], x.whole[tuple(index)], f"{x.story}{index}")


def picked(rng, x):
    axis = int(rng.integers(x.whole.ndim))
    positions = rng.integers(0, x.whole.shape[axis], rng.choice([3, 20])).tolist()
    index = (*[slice(None)] * axis, positions)
    return Pair(x.lazy[index], x.whole[index], f"{x.story}{index}")


def transposed(rng, x):
    order = rng.permutation(x.whole.ndim).tolist()
    return Pair(x.lazy.transpose(order), x.whole.transpose(order), f"{x.story}.transpose({order})")


def centred(rng, x):
    name = str(rng.choice(["mean", "max", "min", "std", "median"]))
    axis = tuple(np.flatnonzero(rng.random(x.whole.ndim) < 0.5).tolist()) or None
    lazy, whole = (a - getattr(np, name)(a, axis=axis, keepdims=True) for a in x[:2])
    return Pair(lazy, whole, f"({x.story} less its {name} on {axis})")


def branched(rng, x):
    other = window(rng, x) if rng.random() < 0.5 else Pair(x.lazy[:1], x.whole[:1], "its first")
    lazy, whole = np.maximum(x.lazy * 0.5, other.lazy), np.maximum(x.whole * 0.5, other.whole)
    return Pair(lazy - other.lazy, whole - other.whole, f"branch({x.story}, {other.story})")


def two_windows(rng, x):
    a, b = window(rng, x), window(rng, x)
    return Pair(a.lazy - b.lazy, a.whole - b.whole, f"({a.story} - {b.story})")


def broadcast(rng, x):
    shape = [n if rng.random() < 0.6 else 1 for n in x.whole.shape[rng.integers(x.whole.ndim) :]]
    side = source(rng, tuple(shape), ["u1", "f4"])
    return Pair(x.lazy + side.lazy, x.whole + side.whole, f"({x.story} + {side.story})")


def joined(rng, x):
    axis = int(rng.integers(x.whole.ndim))
    lazy, whole = (np.concatenate([abs(a), a[::-1]], axis) for a in x[:2])
    return Pair(lazy, whole, f"join({x.story}, {axis})")


CHAIN = [window, two_windows, gaussian, sliced, broadcast]
ANYTHING = [*CHAIN, window, picked, transposed, centred, branched, joined]


def draw(seed, steps, dtypes):
    """Every stage of one graph."""
    rng = np.random.default_rng(seed)
    ndim = int(rng.choice([1, 2, 2, 3, 3, 4]))
    shape = tuple(rng.integers(1, [60, 24, 12, 7][ndim - 1], ndim).tolist())
    stages = [source(rng, shape, dtypes)]
    for _ in range(rng.integers(2, 6)):
        stages.append(steps[rng.integers(len(steps))](rng, stages[-1]))
    return stages
