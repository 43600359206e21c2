"""These are the functions of `scipy.fft`. They are in `cs.fft`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clstream.array import Array, asarray
from clstream.errors import InputError
from clstream.graph.builders.arguments import (
    finite_number,
    is_sequence,
    parse_axes,
    whole_number,
)
from clstream.graph.dims import without_coordinates
from clstream.graph.dtypes import FLOAT32, complex_type, part_type
from clstream.graph.fingerprint import tagged
from clstream.graph.kinds.fourier import transform
from clstream.graph.kinds.lines import check_line
from clstream.graph.kinds.reductions import filled
from clstream.graph.kinds.views import resized, sliced
from clstream.graph.nodes import host, refuse_complex
from clstream.ops.arranging import roll
from clstream.ops.registry import spectral

_NORMS = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}
_MEANINGS = {
    "fft": "Find the discrete Fourier transform",
    "ifft": "Find the inverse discrete Fourier transform",
    "rfft": "Find the first half of the discrete Fourier transform of real numbers",
    "irfft": "Find the real numbers that have this first half of a discrete Fourier transform",
}
_EXAMPLES = {
    "fft": ("[[1, 2]]", "[[(3+0j), (-1+0j)]]"),
    "ifft": ("[[3, -1]]", "[[(1+0j), (2+0j)]]"),
    "rfft": ("[[1, 2]]", "[[(3+0j), (-1+0j)]]"),
    "irfft": ("[[3, -1]]", "[[1.0, 2.0]]"),
}


def _define_for_one_axis(kind: str) -> None:
    def function(x: Any, n: int | None = None, axis: Any = -1, norm: str | None = None) -> Array:
        return _transform_axes(kind, kind, x, None if n is None else [n], [axis], norm)

    _register(function, kind, "", "one axis, cut or padded with zeros to `n`")


def _define_for_axes(kind: str, suffix: str, default: Any, along: str) -> None:
    def function(x: Any, s: Any = None, axes: Any = default, norm: str | None = None) -> Array:
        return _transform_axes(kind + suffix, kind, x, s, axes, norm)

    _register(function, kind, suffix, f"{along}, cut or padded with zeros to `s`")


def _register(function: Callable[..., Array], kind: str, suffix: str, along: str) -> None:
    given, result = _EXAMPLES[kind]
    function.__name__ = function.__qualname__ = name = kind + suffix
    function.__doc__ = (
        f"{_MEANINGS[kind]}, along {along}. Unlike in SciPy, integers give single precision.\n\n"
        f">>> (cs.fft.{name}({given}).compute() + 0).tolist()\n{result}"
    )
    spectral(function)


for _kind in _MEANINGS:
    _define_for_one_axis(_kind)
    _define_for_axes(_kind, "2", (-2, -1), "two axes")
    _define_for_axes(_kind, "n", None, "several axes or all")


def _transform_axes(name: str, kind: str, given: Any, s: Any, axes: Any, norm: Any) -> Array:
    x = asarray(given)
    lengths = _parse_lengths(name, kind, x, s, axes)
    if not isinstance(norm, str | None) or norm not in _NORMS:
        raise InputError(
            f"{name}: norm must be 'backward', 'ortho' or 'forward', not {norm!r:.40}."
        )
    inverse, node, dims = kind.startswith("i"), x._node, x._dims
    if kind == "rfft":
        refuse_complex(name, [node])
    power = 1 - _NORMS[norm] if inverse else _NORMS[norm]
    # The real axis comes first in a forward transform, and last in an inverse one.
    order = list(lengths) if kind == "irfft" else list(reversed(lengths))
    if kind == "irfft":
        half = range(min(lengths[order[-1]] // 2 + 1, x.shape[order[-1]]))
        node = sliced(node, order[-1], half)
    for axis in order:
        length, gives_real = lengths[axis], kind == "irfft" and axis == order[-1]
        kept = range(length // 2 + 1 if kind == "rfft" and axis == order[0] else length)
        dims = without_coordinates(dims, axis, stretch=0)
        if not node.size:
            dtype = part_type(complex_type(node)) if gives_real else complex_type(node)
            node = filled(resized(node.shape, axis, len(kept)), 0, dtype)
            continue
        node = transform(
            name,
            node,
            axis,
            length,
            kept,
            inverse=inverse,
            scale=1 / length**power,
            gives_real=gives_real,
            counts=axis == order[0],
        )
    return Array(node, dims)


def _parse_lengths(name: str, kind: str, x: Array, s: Any, axes: Any) -> dict[int, int]:
    """Return the length of the transform along each axis."""
    given = [] if s is None else list(s) if is_sequence(s) else [s]
    along = parse_axes(range(-len(given), 0) if axes is None and given else axes, x._dims)
    if not along and "r" in kind:
        raise InputError(f"{name} needs an axis to transform.")
    if s is not None and len(given) != len(along):
        raise InputError(
            f"{name}: there are {len(given)} lengths for {len(along)} axes. Give one for each axis."
        )
    lengths = {axis: x.shape[axis] for axis in along}
    if s is None and kind == "irfft":
        lengths[along[-1]] = max(2 * (x.shape[along[-1]] - 1), x.shape[along[-1]])
    for axis, length in zip(along, given, strict=False):
        if whole_number(length, f"{name}: a length") != -1 or name == kind:
            lengths[axis] = int(length)
    if min(lengths.values(), default=1) < 1:
        raise InputError(
            f"{name}: a transform needs at least 1 element, not {min(lengths.values())}."
        )
    return lengths


@spectral
def fftfreq(n: int, d: float = 1.0) -> Array:
    """Give the frequency of each element of a transform of `n` samples that are `d` apart. Unlike
    in SciPy, the result is float32.

    >>> cs.fft.fftfreq(4, 0.5).compute().tolist()
    [0.0, 0.5, -1.0, -0.5]
    """
    return _frequencies("fftfreq", n, d)


@spectral
def rfftfreq(n: int, d: float = 1.0) -> Array:
    """Apply `fftfreq` for the result of `rfft`.

    >>> cs.fft.rfftfreq(4, 0.5).compute().tolist()
    [0.0, 0.5, 1.0]
    """
    return _frequencies("rfftfreq", n, d)


def _frequencies(name: str, n: Any, d: Any) -> Array:
    count, step = whole_number(n, "n"), finite_number(d, "d")
    if count < 1 or not step:
        raise InputError(f"{name}: n must be 1 or more, and d cannot be 0.")
    check_line(name, count)
    shape = (count if name == "fftfreq" else count // 2 + 1,)
    return Array(host(name, _frequency, shape=shape, dtype=FLOAT32, given=[name, count, step]))


@tagged("frequencies")
def _frequency(name: str, count: int, step: float) -> Any:
    return getattr(np.fft, name)(count, step)


@spectral
def fftshift(x: Any, axes: Any = None) -> Array:
    """Move the frequency 0 to the middle of some axes, or of all, as in SciPy.

    >>> cs.fft.fftshift([0, 1, 2, -2, -1]).compute().tolist()
    [-2, -1, 0, 1, 2]
    """
    return _shift(asarray(x), axes, 1)


@spectral
def ifftshift(x: Any, axes: Any = None) -> Array:
    """Undo `fftshift`, as in SciPy.

    >>> cs.fft.ifftshift([-2, -1, 0, 1, 2]).compute().tolist()
    [0, 1, 2, -2, -1]
    """
    return _shift(asarray(x), axes, -1)


def _shift(x: Array, axes: Any, sign: int) -> Array:
    along = parse_axes(axes, x._dims)
    return roll(x, [sign * (x.shape[axis] // 2) for axis in along], along)
