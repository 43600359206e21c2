"""These functions convolve and deconvolve through spectra, and filter spectra."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.array import Array, asarray
from clstream.errors import InputError
from clstream.graph.builders import convolution, logic
from clstream.graph.builders.arguments import finite_number, parse_axes, parse_axis, whole_number
from clstream.graph.dims import without_coordinates
from clstream.graph.dtypes import FLOAT32, complex_type, float_type, is_complex, is_inexact, single
from clstream.graph.fingerprint import tagged
from clstream.graph.kinds.maps import cast, number
from clstream.graph.kinds.reductions import filled
from clstream.graph.kinds.views import sliced, with_new_axes
from clstream.graph.nodes import Node, cautioned, host, refuse_complex
from clstream.ops.placement import per_axis
from clstream.ops.registry import channel_axes, operation

_register = operation("spectra")

_MOST_ROUNDS = 1000


@_register
def fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Array:
    """Convolve two arrays, with zeros beyond their edges. `mode` is "full", "same" for the shape of
    `in1`, or "valid". Unlike in SciPy, integers give float32.

    >>> cs.fftconvolve([0, 1, 0, 0], [1, 2, 3], "same").compute().round(3) + 0
    array([1., 2., 3., 0.], dtype=float32)
    """
    a, b = asarray(in1), asarray(in2)
    if isinstance(in2, list | tuple) and is_inexact(b._node) and float_type(a._node) == FLOAT32:
        # Python's floats have no type of their own.
        b = asarray(np.asarray(in2, single(b.dtype)))
    if a.ndim != b.ndim:
        raise InputError(
            f"fftconvolve: shapes {a.shape} and {b.shape} need the same number of axes. Add one "
            "with [None]."
        )
    if not isinstance(mode, str) or mode not in ("full", "same", "valid"):
        raise InputError(f"fftconvolve: mode must be 'full', 'same' or 'valid', not {mode!r:.40}.")
    chosen = parse_axes(axes, a._dims)
    if a.ndim and not chosen:
        raise InputError("fftconvolve needs an axis to convolve along.")
    if not a.size or not b.size:
        return Array(filled((0,), 0, convolution.result_type(a._node, b._node)))
    pairs = dict(enumerate(zip(a.shape, b.shape, strict=True)))
    along = {axis: pair for axis, pair in pairs.items() if axis in chosen and 1 not in pair}
    if any(1 not in (m, n) and m != n for axis, (m, n) in pairs.items() if axis not in along):
        raise InputError(
            f"fftconvolve: shapes {a.shape} and {b.shape} must broadcast along the other axes."
        )
    if mode == "valid" and len({m > n for m, n in along.values() if m != n}) > 1:
        raise InputError(
            f"fftconvolve: in mode 'valid', one of {a.shape} and {b.shape} must be at least as "
            "long as the other along every axis."
        )
    spans = {axis: _span(mode, *pair) for axis, pair in along.items()}
    large, small = (b, a) if b.size > a.size else (a, b)
    node = convolution.convolved("fftconvolve", large._node, small._node, spans, (True, True))
    cautions = _mixed_channels(large, small._node, "Name the axes to filter with `axes`.")
    cautions *= axes is None
    if mode == "same":
        for axis, length in enumerate(a.shape):
            node = sliced(node, axis, convolution.centred(length, node.shape[axis] - length + 1))
        return Array(cautioned(node, cautions), a._dims)
    dims = large._dims
    for axis in (a for a in range(node.ndim) if a in along or node.shape[a] != large.shape[a]):
        dims = without_coordinates(dims, axis)
    return Array(cautioned(node, cautions), dims)


def _mixed_channels(x: Array, weights: Node, remedy: str) -> list[str]:
    """Return a caution for each channel axis of `x` along which the weights reach a neighbour."""
    return [
        f"this mixes the channels of axis '{name}'. {remedy}"
        for axis, name in channel_axes(x).items()
        if min(x.shape[axis], weights.shape[axis]) > 1
    ]


def _span(mode: str, first: int, second: int) -> range:
    if mode == "same":
        return convolution.centred(first, second)
    return (
        range(first + second - 1)
        if mode == "full"
        else range(min(first, second) - 1, max(first, second))
    )


@_register
def richardson_lucy(
    image: Any, psf: Any, num_iter: int = 50, clip: bool = False, filter_epsilon: Any = None
) -> Array:
    """Undo the blur of a point spread function, in `num_iter` rounds. A `psf` with fewer axes works
    on the last ones. Unlike in scikit-image, integers give float32, and `clip` is off by default.

    >>> cs.richardson_lucy([0, 25, 50, 25, 0], [0.25, 0.5, 0.25], 200).compute().round().tolist()
    [0.0, 0.0, 100.0, 0.0, 0.0]
    """
    x, spread = asarray(image), asarray(psf)
    refuse_complex("richardson_lucy", [x._node, spread._node])
    if not 0 < spread.ndim <= x.ndim or not spread.size:
        raise InputError(
            f"richardson_lucy: a psf of shape {spread.shape} does not suit an image of shape "
            f"{x.shape}. It needs from 1 to {x.ndim} axes, none empty."
        )
    if not 0 <= (rounds := whole_number(num_iter, "num_iter")) <= _MOST_ROUNDS:
        raise InputError(
            f"richardson_lucy: num_iter must be from 0 to {_MOST_ROUNDS}, not {rounds}."
        )
    least_blur = finite_number(filter_epsilon or 0, "filter_epsilon")
    kernel = with_new_axes(spread._node, range(x.ndim - spread.ndim))
    node = convolution.richardson_lucy(x._node, kernel, rounds if x.size else 0, least_blur)
    cautions = _mixed_channels(x, kernel, "Deconvolve each channel by itself, with its own psf.")
    result = Array(cautioned(node, cautions, "richardson_lucy"), x._dims, x._meaning)
    return result.clip(-1, 1) if clip else result


@_register
def fourier_gaussian(input: Any, sigma: Any, n: int = -1, axis: Any = -1) -> Array:
    """Multiply a spectrum by the spectrum of a Gaussian. If it is from `rfft`, `n` is the length
    that `axis` had before. Unlike in SciPy, integers give float32.

    >>> cs.fourier_gaussian([1, 1, 1], 0.5, n=4).compute().round(2)
    array([1.  , 0.73, 0.29], dtype=float32)
    """
    return _filter_spectrum("fourier_gaussian", input, sigma, "sigma", n, axis)


@_register
def fourier_uniform(input: Any, size: Any, n: int = -1, axis: Any = -1) -> Array:
    """Multiply a spectrum by the spectrum of a box. The rest is as for `fourier_gaussian`.

    >>> cs.fourier_uniform([1, 1, 1], 2, n=4).compute().round(2)
    array([1.  , 0.64, 0.  ], dtype=float32)
    """
    return _filter_spectrum("fourier_uniform", input, size, "size", n, axis)


@_register
def fourier_shift(input: Any, shift: Any, n: int = -1, axis: Any = -1) -> Array:
    """Multiply a spectrum by the spectrum of a shift, which may be lazy. The rest is as for
    `fourier_gaussian`.

    >>> cs.fourier_shift([1, 1], 1, n=4).compute().round(2).tolist()
    [(1+0j), -1j]
    """
    return _filter_spectrum("fourier_shift", input, shift, "shift", n, axis)


def _filter_spectrum(name: str, input: Any, given: Any, what: str, n: Any, axis: Any) -> Array:
    x = asarray(input)
    real_axis, real_length = parse_axis(axis, x._dims), whole_number(n, "n")
    if not real_length:
        raise InputError(f"{name}: n must be the length before rfft, or -1 for a whole spectrum.")
    node = x._node
    dtype = complex_type(node) if name == "fourier_shift" else float_type(node)
    node = node if is_complex(node) else cast(node, dtype)
    given = list(given) if isinstance(given, Array) and given.ndim else given
    for along, value in enumerate(per_axis(given, tuple(range(x.ndim)), what)):
        amount = value._node if isinstance(value, Array) else number(finite_number(value, what))
        if amount.shape or is_complex(amount):
            raise InputError(f"{name}: {what} must be a real number, or one for each axis.")
        if x.shape[along] > 1:
            length = real_length if along == real_axis and real_length > 0 else 0
            shape = (x.shape[along], *[1] * (x.ndim - along - 1))
            factor = host(
                name, _factor, amount, shape=shape, dtype=dtype, given=[name, shape[0], length]
            )
            node = logic.UFUNCS["multiply"](node, factor)
    return Array(node, x._dims)


@tagged("factor of a Fourier filter")
def _factor(amount: NDArray[Any], name: str, count: int, real_length: int) -> NDArray[Any]:
    cycles = float(amount) * (
        np.arange(count) / real_length if real_length else np.fft.fftfreq(count)
    )
    if name == "fourier_uniform":
        return np.sinc(cycles)
    return np.exp(-2j * np.pi * cycles if name == "fourier_shift" else -2 * (np.pi * cycles) ** 2)
