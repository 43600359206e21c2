"""This module reconstructs slices from parallel projections, by filtered back-projection."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.array import Array, as_numpy, asarray, operand
from clstream.errors import InputError
from clstream.graph.builders import arithmetic, convolution
from clstream.graph.builders.arguments import parse_shape, whole_number
from clstream.graph.dtypes import float_type
from clstream.graph.fingerprint import tagged
from clstream.graph.kinds.backprojection import Backprojection
from clstream.graph.kinds.reductions import filled
from clstream.graph.kinds.views import moveaxis, sliced
from clstream.graph.nodes import Node, cautioned, host, refuse_complex
from clstream.ops.registry import operation

_ORDERS = {"nearest": 0, "linear": 1, "cubic": 3}
_FILTERS = ("ramp", "shepp-logan", "cosine", "hamming", "hann", None)
# The pole of a cubic spline's filter.
_POLE = math.sqrt(3) - 2


@operation("spectra")
def iradon(
    radon_image: Any,
    theta: Any = None,
    output_size: int | None = None,
    filter_name: str | None = "ramp",
    interpolation: str = "linear",
    circle: bool = True,
    *,
    center: Any = None,
) -> Array:
    """Reconstruct a slice from the last two axes, (detector, angle), for each index of the others.
    `theta` is in degrees. `center` is the position of the axis of rotation on the detector, and may
    be lazy. Unlike in scikit-image, integers give float32.

    >>> cs.iradon(np.ones((5, 64, 90), "uint16")).shape
    (5, 64, 64)
    """
    x = asarray(radon_image)
    refuse_complex("iradon", [x._node])
    if x.ndim < 2 or not all(x.shape[-2:]):
        raise InputError(f"iradon needs (detector, angle) as the last two axes, not {x.shape}.")
    *others, width, count = x.shape
    angles = _parse_angles(theta, count)
    if not isinstance(filter_name, str | None) or filter_name not in _FILTERS:
        raise InputError(f"iradon: filter_name must be one of {_FILTERS}, not {filter_name!r:.40}.")
    if not isinstance(interpolation, str) or interpolation not in _ORDERS:
        raise InputError(
            f"iradon: interpolation must be one of {(*_ORDERS,)}, not {interpolation!r:.40}."
        )
    side = width if circle else math.floor(math.sqrt(width**2 / 2))
    side = side if output_size is None else whole_number(output_size, "output_size")
    shape, dtype = parse_shape([*others, side, side]), float_type(x._node)
    order = _ORDERS[interpolation]
    spaced = (dim := x._dims[-2]) and dim.spacing and dim.unnamed()
    dims = (*x._dims[:-2], spaced or None, spaced or None)
    if not math.prod(shape):
        return Array(filled(shape, 0, dtype), dims)

    # As in scikit-image, the filtered projections of a circle reach to the slice's diagonal.
    reach = math.ceil(math.sqrt(2) * width) if circle else width
    if order == 3 and reach < 4:
        raise InputError("iradon: cubic interpolation needs a detector of at least 4 elements.")
    margin = order // 2
    start = width // 2 - reach // 2 - margin
    span = range(start, start + reach + 2 * margin)
    filtered = _filter_projections(
        moveaxis(x._node, x.ndim - 1, x.ndim - 2), span, reach, filter_name, order
    )
    position = operand(width // 2 if center is None else center)._node
    if position.shape or position.dtype.kind == "c":
        raise InputError(f"iradon: center must be one real number, not {center!r:.60}.")
    node = Backprojection(
        name="iradon",
        shape=shape,
        dtype=dtype,
        inputs=(
            _without_end_knots(filtered) if order == 3 else filtered,
            host("angles", _directions, shape=(count, 2), dtype=dtype, given=[angles]),
            host("center", _centre, position, shape=(), dtype=np.float64, given=[width, start]),
        ),
        order=order,
        first=margin,
        last=margin + reach - 1,
        circle=bool(circle),
    )
    is_narrow = count > 8 and np.ptp(angles) < 2.01 * np.pi
    cautions = [f"theta spans only {np.ptp(angles):.3g} degrees. If it is in radians, use rad2deg."]
    return Array(cautioned(node, cautions * int(is_narrow)), dims)


def _parse_angles(theta: Any, count: int) -> NDArray[Any]:
    if theta is None:
        return np.arange(count) * (180 / count)
    angles = as_numpy(theta, "theta").astype(float)
    if angles.shape != (count,) or not np.isfinite(angles).all():
        raise InputError(
            f"iradon: theta, of shape {angles.shape}, needs a finite angle for each of the {count} "
            "projections. They lie along the last axis, so write x.transpose(1, 2, 0) if they are "
            "the first axis of x."
        )
    return angles


@tagged("directions")
def _directions(degrees: NDArray[Any]) -> NDArray[Any]:
    return np.stack([np.cos(np.deg2rad(degrees)), np.sin(np.deg2rad(degrees))], axis=1)


@tagged("centre of rotation")
def _centre(position: NDArray[Any], width: int, start: int) -> float:
    if not -0.5 <= position <= width - 0.5:
        raise InputError(
            f"iradon: center is {position}, which is not on a detector of {width} elements."
        )
    return float(position) - start


def _filter_projections(
    x: Node, span: range, reach: int, filter_name: str | None, order: int
) -> Node:
    """Return the `span` of each filtered projection, as the coefficients of a spline."""
    count, width = x.shape[-2:]
    lags = range(span.start - width + 1, span.stop)
    taps = host(
        "filter",
        _taps,
        shape=(*[1] * (x.ndim - 1), len(lags)),
        dtype=float_type(x),
        given=[lags, reach, filter_name, order, count],
    )
    valid = {x.ndim - 1: range(width - 1, len(lags))}
    return convolution.convolved("iradon", x, taps, valid, (True, False))


@tagged("taps of a ramp filter")
def _taps(lags: range, reach: int, filter_name: str | None, order: int, count: int) -> NDArray[Any]:
    """Return the filter's weights. The ramp is built in real space, as Kak and Slaney do, and has
    scikit-image's length."""
    length = max(64, 1 << (2 * reach - 1).bit_length())
    frequencies = np.fft.fftfreq(length)
    distances = frequencies * length
    ramp = np.where(distances % 2, -2 / (np.pi * distances) ** 2, 0.5 * (distances == 0))
    windows = {
        "shepp-logan": np.sinc(frequencies),
        "cosine": np.cos(np.pi * frequencies),
        "hamming": np.fft.fftshift(np.hamming(length)),
        "hann": np.fft.fftshift(np.hanning(length)),
    }
    gains = np.fft.fft(ramp).real * windows.get(filter_name, 1) if filter_name else np.ones(length)
    if order == 3:
        gains *= 3 / (2 + np.cos(2 * np.pi * frequencies))
    return np.fft.ifft(gains * np.pi / (2 * count)).real.take(lags, mode="wrap")


def _without_end_knots(x: Node) -> Node:
    """Make the first two pieces of each cubic spline one cubic, and the last two, as SciPy does.

    Their fourth differences become 0 if the right powers of the pole are added, and that changes
    no value at a knot.
    """
    axis, length = x.ndim - 1, x.shape[-1]
    corrections = []
    for end in (range(5), range(length - 1, length - 6, -1)):
        first, second, third, fourth, fifth = (Array(sliced(x, axis, range(i, i + 1))) for i in end)
        difference = first + fifth - 4 * (second + fourth) + 6 * third
        fading = host("end", _fading, shape=(length,), dtype=x.dtype, given=[length, end.step])
        corrections.append(arithmetic.multiply(difference._node, fading))
    return arithmetic.subtract(x, arithmetic.add(*corrections))


@tagged("fading of an end knot")
def _fading(length: int, step: int) -> NDArray[Any]:
    """Return the powers whose fourth difference is 1 at one end, and 0 at the other."""
    near, far = _POLE ** np.arange(length), _POLE ** (length - 5)
    return np.asarray((near - far * near[::-1]) / ((1 - _POLE) ** 4 * (1 - far**2)))[::step]
