"""This node is the discrete Fourier transform of whole lines, or of blocks of them."""

from math import prod
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from clstream.graph.builders import complex_numbers
from clstream.graph.checks import not_finite
from clstream.graph.dtypes import complex_type, part_type
from clstream.graph.fingerprint import tagged
from clstream.graph.kinds.lines import check_line
from clstream.graph.kinds.maps import widened
from clstream.graph.kinds.views import resized, sliced
from clstream.graph.links import Link, Links, whole_links
from clstream.graph.nodes import Node, host, node_kind
from clstream.graph.radices import Radices, fast_length, radices_of
from clstream.graph.regions import LARGEST_PLAIN_REGION, Shape, ceil_div
from clstream.graph.reshaped import spliced

SPREADS = not_finite("every result that is transformed together with them", code="")


@node_kind("Fourier", "axis radices inverse scale start skip hop")
class Fourier(Node):
    """This node transforms `length` elements along `axis`, from `start` on, with zeros beyond the
    input's ends. The result leaves out the first `skip` elements, and is multiplied by `scale`.

    If the result is real, the input is the first half of a symmetric spectrum.

    With a `hop`, lines come in blocks whose starts are that far apart. The forward transform puts
    two axes in the place of `axis`: the blocks, and their spectra. The inverse one joins `hop`
    elements of each block into one axis again. The second input is the table of `twiddles`.
    """

    axis: int
    radices: Radices
    inverse: bool
    scale: float
    start: int
    skip: int
    hop: int

    takes_complex: ClassVar[bool] = True

    @property
    def length(self) -> int:
        return prod(map(prod, self.radices))

    @property
    def cuts(self) -> bool:
        return bool(self.hop) and not self.inverse

    @property
    def joins(self) -> bool:
        return bool(self.hop) and self.inverse

    @property
    def width(self) -> int:
        """The number of elements that the result has of each transform."""
        return self.hop if self.joins else self.shape[self.axis + self.cuts]

    @property
    def box(self) -> Shape:
        return resized((1,) * self.ndim, self.axis + self.cuts, self.width)

    @property
    def largest_region(self) -> int:
        has_temporaries = len(self.radices) > 1
        return LARGEST_PLAIN_REGION * self.width // (self.length if has_temporaries else self.width)

    @property
    def work(self) -> int:
        return 6 * self.length.bit_length() * self.length // self.width

    def links(self, position: int) -> Links:
        axis, shape = self.axis, self.inputs[position].shape
        if position:
            return whole_links(shape)
        last = self.start + self.length - 1
        own = [Link(axis, shape[axis], self.hop, self.start, last)]
        if not self.cuts:
            length = shape[axis + self.joins]
            own = [Link(axis, shape[axis], divisor=self.hop)] * self.joins
            own.append(Link(None, length, high=min(last, length - 1)))
        shift = self.ndim - len(shape)
        others = tuple(Link(a + shift * (a > axis), length) for a, length in enumerate(shape))
        return spliced(others, axis, len(own), own)

    def lines(self, lengths: Shape) -> Shape:
        """Return a region's lengths with the blocks on their own axis, and 1 for each transform."""
        blocks = [ceil_div(lengths[self.axis], self.hop)] if self.joins else []
        return spliced(lengths, self.axis + self.cuts, 1, [*blocks, 1])

    def temporaries(self, lengths: Shape) -> dict[str, int]:
        size = prod(self.lines(lengths)) * self.length * self.inputs[1].dtype.itemsize
        return {f"spectrum {n}": size for n in range(min(len(self.radices) - 1, 2))}


def transform(
    name: str,
    x: Node,
    axis: int,
    length: int,
    kept: range,
    *,
    inverse: bool = False,
    scale: float = 1,
    gives_real: bool = False,
    counts: bool = False,
    blocks: range = range(0),
) -> Node:
    """Return the `kept` elements of a transform of any length.

    `blocks` has the start of each block, for a length that is fast. The inverse transform joins
    the blocks, and ends where `blocks` does. With `counts`, input that is not finite is counted.
    """
    check_line(name, length)
    dtype = complex_type(x)
    is_last = axis + bool(blocks and inverse) == x.ndim - 1
    if not (radices := radices_of(length, dtype.itemsize // 2, is_last)):
        return _by_convolution(name, x, axis, length, kept, inverse, scale, gives_real, counts)
    shape = spliced(x.shape, axis, 1, [len(blocks), len(kept)] if blocks else [len(kept)])
    if blocks and inverse:
        shape = spliced(x.shape, axis, 2, [blocks.stop])
    size = sum(before * radix for before, radix in twiddled(radices))
    table = host("twiddles", _twiddles, shape=(size,), dtype=dtype, given=[radices])
    return Fourier(
        name=name,
        shape=shape,
        dtype=part_type(dtype) if gives_real else dtype,
        inputs=(widened(x), table),
        axis=axis,
        radices=radices,
        inverse=inverse,
        scale=float(scale),
        start=0 if inverse else blocks.start,
        skip=kept.start,
        hop=blocks.step if blocks else 0,
        checks=(SPREADS,) * (counts and x.dtype.kind in "fc"),
    )


def twiddled(radices: Radices) -> list[tuple[int, int]]:
    """List each launch and then its stages, as the product of the earlier radices and its own.

    The table of twiddles has that many rows and columns for each, in this order.
    """
    entries, launches = [], list(map(prod, radices))
    for number, stages in enumerate(radices):
        entries.append((prod(launches[:number]), launches[number] if number else 0))
        entries += [(prod(stages[:stage]), radix) for stage, radix in enumerate(stages)]
    return entries


@tagged("twiddles")
def _twiddles(radices: Radices) -> NDArray[Any]:
    turns = [np.outer(range(r), range(n)).ravel() / (n * r) for n, r in twiddled(radices)]
    return np.asarray(np.exp(-2j * np.pi * np.concatenate(turns)))


def _by_convolution(
    name: str,
    x: Node,
    axis: int,
    length: int,
    kept: range,
    inverse: bool,
    scale: float,
    gives_real: bool,
    counts: bool,
) -> Node:
    """Bluestein's method multiplies by a chirp, convolves with its conjugate, and multiplies."""
    x = sliced(x, axis, range(min(length, x.shape[axis])))
    count, dtype = x.shape[axis], complex_type(x)
    padded = fast_length(count + kept.stop - 1)

    def table(function: Any, size: int, *given: Any) -> Node:
        shape = (size, *[1] * (x.ndim - axis - 1))
        return host("chirp", function, shape=shape, dtype=dtype, given=[length, inverse, *given])

    x = complex_numbers.multiply(x, table(_chirp, count, range(count), gives_real))
    x = transform(name, x, axis, padded, range(padded), counts=counts)
    x = complex_numbers.multiply(x, table(_chirp_spectrum, padded, padded, kept.stop))
    x = transform(name, x, axis, padded, kept, inverse=True, scale=scale / padded)
    x = complex_numbers.multiply(x, table(_chirp, len(kept), kept, False))
    return complex_numbers.real(x) if gives_real else x


@tagged("chirp")
def _chirp(length: int, inverse: bool, span: range, is_half: bool) -> NDArray[Any]:
    """Return a part of the chirp. In half of a symmetric spectrum, an element counts twice, unless
    it is its own mirror image."""
    at = np.arange(span.start, span.stop)
    chirp = np.exp((1j if inverse else -1j) * np.pi / length * (at * at % (2 * length)))
    return np.where(is_half & (2 * at % length != 0), 2 * chirp, chirp)


@tagged("spectrum of a chirp")
def _chirp_spectrum(length: int, inverse: bool, padded: int, results: int) -> NDArray[Any]:
    chirp = _chirp(length, not inverse, range(results - padded, results), is_half=False)
    return np.fft.fft(np.roll(chirp, results))
