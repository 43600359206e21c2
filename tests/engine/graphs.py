"""Random graphs, each built twice: lazily, and whole with NumPy and SciPy in float64."""

from typing import NamedTuple

import numpy as np
import scipy.ndimage as ndi
from vocabulary.namesakes import groupby_reduce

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


def both(x, story, function):
    """Apply a function that takes a library and an array."""
    return Pair(function(cs, x.lazy), function(np, x.whole), f"{story}({x.story})")


def an_axis(rng, x):
    axis = int(rng.integers(x.whole.ndim))
    return axis, x.whole.shape[axis]


def along_an_axis(rng, x):
    axis, length = an_axis(rng, x)
    weights = rng.uniform(1, 2, length).astype("f4")
    # Rounding could change a place or a rounded value, so each leads back to the elements.
    choices = {
        "sort": lambda xp, a: xp.sort(a, axis),
        "argsort": lambda xp, a: xp.take_along_axis(a, xp.argsort(-a, axis), axis),
        "cumsum": lambda xp, a: xp.cumsum(a / length, axis) - xp.nancumsum(a / -length, axis),
        "diff": lambda xp, a: xp.diff(a, axis=axis, prepend=1),
        "gradient": lambda xp, a: xp.gradient(a, axis=axis) if length > 1 else a,
        "average": lambda xp, a: a - xp.average(a, axis, weights, keepdims=True),
        "quantile": lambda xp, a: a - xp.quantile(a, 0.3, axis, keepdims=True),
        "nanquantile": lambda xp, a: a - xp.nanquantile(a, 0.9, axis, keepdims=True),
        "round": lambda xp, a: xp.round(xp.rad2deg(xp.deg2rad(a)), 4),
    }
    for place in ("argmin", "argmax", "nanargmin", "nanargmax"):
        choices[place] = lambda xp, a, place=place: (
            a - xp.take_along_axis(a, getattr(xp, place)(a, axis, keepdims=True), axis)
        )
    name = str(rng.choice(list(choices)))
    return both(x, f"{name} on {axis} of ", choices[name])


def arranged(rng, x):
    (axis, length), (other, _), count = an_axis(rng, x), an_axis(rng, x), int(rng.integers(1, 4))
    widths = [rng.integers(0, 4, 2) * (a in (axis, other)) for a in range(x.whole.ndim)]
    mode, counts = str(rng.choice(list(PADDING.values()))), rng.integers(1, 3, length)
    choices = {
        f"pad {mode} {widths}": lambda xp, a: xp.pad(a, widths, mode),
        "flip": lambda xp, a: xp.flip(a, axis),
        "roll": lambda xp, a: xp.roll(a, count, axis),
        "moveaxis": lambda xp, a: xp.moveaxis(a, axis, other),
        "swapaxes": lambda xp, a: xp.swapaxes(a, axis, other),
        "repeat": lambda xp, a: xp.repeat(a, count, axis),
        "repeat each": lambda xp, a: xp.repeat(a, counts, axis),
    }
    if x.whole.ndim < 5:
        choices["stack"] = lambda xp, a: xp.stack([a, -a], axis)
        choices["expand_dims"] = lambda xp, a: xp.expand_dims(a, axis)
        choices["broadcast_to"] = lambda xp, a: xp.broadcast_to(a, (count, *a.shape))
    name = str(rng.choice(list(choices)))
    return both(x, f"{name} {count} on {axis}, {other} of ", choices[name])


def reshaped(rng, x):
    shape, left = [], x.whole.size
    for _ in range(rng.integers(4)):
        shape.append(int(rng.choice([n for n in range(1, left + 1) if left % n == 0])))
        left //= shape[-1]
    return both(
        x,
        f"{(*shape, left)} from ",
        lambda xp, a: xp.ravel(a) if not shape else a.reshape(*shape, left),
    )


def with_made_arrays(rng, x):
    n = x.whole.shape[-1]
    choices = [
        lambda xp, a: xp.add(a, xp.arange(n)) * xp.linspace(0.5, 1, n),
        lambda xp, a: a * xp.ones(a.shape) + xp.zeros(n) - xp.full((n,), 0.5),
        lambda xp, a: a * xp.ones_like(a) + xp.zeros_like(a) - xp.full_like(a, 1),
    ]
    number = int(rng.integers(len(choices)))
    return both(x, f"made arrays {number} with ", choices[number])


def grouped(rng, x):
    axis, length = an_axis(rng, x)
    by = rng.integers(0, rng.integers(1, 6), length)
    by = np.sort(by) if rng.random() < 0.3 else by
    func = str(rng.choice(["mean", "nanmax", "std", "median"]))
    given = {"axis": axis, "expand": bool(rng.integers(2))}
    lazy, whole = (
        cs.groupby_reduce(x.lazy, by, func, **given),
        groupby_reduce(x.whole, by, func, **given),
    )
    return Pair(lazy, whole, f"groups({x.story}, {by.tolist()}, {func}, {given})")


def in_blocks(rng, x):
    mode, chunks = (
        str(rng.choice(list(PADDING))),
        [int(rng.integers(n // 3, n + 1)) + 1 for n in x.whole.shape],
    )

    def function(block):
        return ndi.maximum_filter(block.astype("f4"), 3)

    lazy = cs.map_overlap(function, x.lazy, depth=1, boundary=mode, dtype="f4", chunks=chunks)
    whole = padded_filter(function, x.whole, [1] * len(chunks), mode).astype("f8")
    return Pair(lazy, whole, f"blocks({x.story}, {chunks}, {mode})")


def resampled(rng, x):
    ndim, shape = x.whole.ndim, tuple(rng.integers(1, 14, x.whole.ndim).tolist())
    matrix = rng.uniform(-1.5, 1.5, (ndim, ndim)) * (rng.random((ndim, ndim)) < 0.6)
    mode = str(rng.choice(["constant", "grid-constant", "nearest", "mirror", "wrap", "grid-wrap"]))
    settings = {"order": int(rng.integers(4)), "mode": mode, "cval": 3}
    if not x.whole.size or not ndim:
        return x
    given = matrix, rng.uniform(-4, 9, ndim), shape
    return Pair(
        cs.affine_transform(x.lazy, *given, **settings),
        ndi.affine_transform(x.whole, *given, **settings),
        f"affine {given} {settings}({x.story})",
    )


def through_a_spectrum(rng, x):
    axis, length = an_axis(rng, x)
    if not x.whole.size:
        return x
    return both(
        x,
        f"spectrum on {axis} of ",
        lambda xp, a: xp.fft.irfft(xp.fft.rfft(a, length + 2, axis).conj(), length + 1, axis),
    )


CHAIN = [window, two_windows, gaussian, sliced, broadcast]
ANYTHING = [*CHAIN, window, picked, transposed, centred, branched, joined]
ALONG_AXES = [along_an_axis, arranged] * 3 + [reshaped, with_made_arrays, grouped, in_blocks]
GEOMETRY = [resampled, resampled, through_a_spectrum]


def draw(seed, steps, dtypes):
    """Every stage of one graph."""
    rng = np.random.default_rng(seed)
    ndim = int(rng.choice([1, 2, 2, 3, 3, 4]))
    shape = tuple(rng.integers(1, [60, 24, 12, 7][ndim - 1], ndim).tolist())
    stages = [source(rng, shape, dtypes)]
    for _ in range(rng.integers(2, 6)):
        stages.append(steps[rng.integers(len(steps))](rng, stages[-1]))
    return stages
