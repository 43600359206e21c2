"""These builders convolve by multiplying spectra.

A short axis is transformed whole. A long one is transformed in overlapping blocks, which are fixed
to the array, so that the result does not depend on the tiles.
"""

from collections.abc import Mapping
from math import inf
from typing import NamedTuple

import numpy as np

from clstream.graph.builders import arithmetic, complex_numbers, logic
from clstream.graph.checks import not_finite
from clstream.graph.dtypes import complex_type, float_type, is_complex, is_float
from clstream.graph.kinds.fourier import transform
from clstream.graph.kinds.maps import astype, cast, checked, mapped, number
from clstream.graph.kinds.reductions import filled
from clstream.graph.kinds.views import sliced
from clstream.graph.nodes import DType, Node
from clstream.graph.radices import fast_length

# These decide how a result rounds, so they never change.
_SHORTEST_BLOCK = 128
_KERNELS_IN_A_BLOCK = 8

_GUARD = 1e-12
_SPREADS = not_finite("all or much of the result")


class _Axis(NamedTuple):
    number: int
    length: int
    """The length of the transform."""
    kept: range
    """The part of each inverse transform that is wanted. Nothing has wrapped around into it."""
    blocks: range
    """Where each block starts in the input. It is empty if the axis is transformed whole."""
    results: int


def convolved(
    name: str, x: Node, kernel: Node, spans: Mapping[int, range], counts: tuple[bool, bool]
) -> Node:
    """Return the `spans` of the full convolution along their axes. The other axes broadcast.

    `counts` says of each operand whether its values that are not finite are counted.
    """
    if not spans or complex_type(x) != complex_type(kernel):
        dtype = result_type(x, kernel)
        x, kernel = cast(x, dtype), cast(kernel, dtype)
    if not spans:
        return logic.UFUNCS["multiply"](x, kernel)
    axes = [_axis(axis, x.shape[axis], kernel.shape[axis], spans[axis]) for axis in sorted(spans)]
    is_real = not (is_complex(x) or is_complex(kernel))
    in_one_block = [a._replace(blocks=range(0, 1, a.length)) if a.blocks else a for a in axes]
    x = complex_numbers.multiply(
        _spectrum(name, x, axes, is_real, counts[0]),
        _spectrum(name, kernel, in_one_block, is_real, counts[1]),
    )
    for axis in axes:
        x = transform(
            name,
            x,
            axis.number,
            axis.length,
            axis.kept,
            inverse=True,
            scale=1 / axis.length,
            gives_real=is_real and axis is axes[-1],
            blocks=range(0, axis.results, len(axis.kept)) if axis.blocks else range(0),
        )
    return x


def result_type(*operands: Node) -> DType:
    return complex_type(*operands) if any(map(is_complex, operands)) else float_type(*operands)


def _axis(number: int, length: int, taps: int, span: range) -> _Axis:
    block = max(_KERNELS_IN_A_BLOCK * taps, _SHORTEST_BLOCK)
    if len(span) <= 2 * block:
        # The ends may wrap around, as far as they stay out of the span.
        padded = fast_length(max(length + taps - 1 - span.start, span.stop, length, taps))
        return _Axis(number, padded, span, range(0), len(span))
    kept = range(taps - 1, fast_length(block))
    blocks = range(span.start - kept.start, span.stop - kept.start, len(kept))
    return _Axis(number, kept.stop, kept, blocks, len(span))


def _spectrum(name: str, x: Node, axes: list[_Axis], is_real: bool, counts: bool) -> Node:
    for axis in reversed(axes):
        is_first = axis is axes[-1]
        kept = range(axis.length // 2 + 1 if is_real and is_first else axis.length)
        x = transform(
            name, x, axis.number, axis.length, kept, counts=counts and is_first, blocks=axis.blocks
        )
    return x


def centred(length: int, taps: int) -> range:
    """Return the part of a full convolution that lies over the input."""
    return range((taps - 1) // 2, (taps - 1) // 2 + length)


def richardson_lucy(image: Node, psf: Node, rounds: int, least_blur: float) -> Node:
    """Deconvolve `image` by a `psf` with the same number of axes. The estimate starts at 0.5, and
    is 0 outside the array."""
    name, dtype = "richardson_lucy", float_type(image)
    psf = flipped = astype(psf, dtype)
    spans = {a: centred(image.shape[a], taps) for a, taps in enumerate(psf.shape) if taps > 1}
    for axis in spans:
        flipped = sliced(flipped, axis, range(psf.shape[axis])[::-1])
    estimate = filled(image.shape, 0.5, dtype)
    code = "{1} + {2} < {3} ? 0 : {0} / ({1} + {2})"
    for done in range(rounds):
        blurred = convolved(name, estimate, psf, spans, (False, True))
        operands = [image, blurred, number(_GUARD), number(least_blur or -inf)]
        ratio = mapped(name, code, np.divide, operands, dtype, dtype)
        ratio = checked(ratio, _SPREADS) if is_float(image) and not done else ratio
        correction = convolved(name, ratio, flipped, spans, (False, False))
        estimate = arithmetic.multiply(estimate, correction)
    return estimate
