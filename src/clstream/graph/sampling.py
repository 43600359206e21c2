"""These links lead to the elements that interpolation needs, at positions that follow no grid."""

from dataclasses import dataclass, field
from math import ceil, floor
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clstream.graph.links import Link, LinkBounds, Reach
from clstream.graph.regions import Region, Shape, ceil_div, whole

Mode = Literal["constant", "grid-constant", "nearest", "mirror", "reflect", "wrap", "grid-wrap"]

FARTHEST = 2.0**60
"""A position beyond this counts as infinite."""


class Row(NamedTuple):
    """A row of an affine map gives the position `offset + sum((index + before) * factor)`.

    Kernels add in this order, and round as double precision does. So does SciPy.
    """

    factors: tuple[float, ...]
    offset: float = 0.0
    before: float = 0.0

    @property
    def axes(self) -> list[int]:
        return [axis for axis, factor in enumerate(self.factors) if factor]

    @property
    def is_whole(self) -> bool:
        """Whether every position is a whole number."""
        return all(float(n).is_integer() for n in (*self.factors, self.offset, self.before))

    def ends(self, region: Region) -> tuple[float, float]:
        """Return the least and the greatest position. Rounding keeps the order, so it is exact."""
        low = high = self.offset
        for axis in self.axes:
            span, factor = region[axis], self.factors[axis]
            first, last = sorted((index + self.before) * factor for index in (span[0], span[-1]))
            low, high = low + first, high + last
        return low, high


@dataclass(frozen=True, kw_only=True)
class SampledLink(Link):
    """A spline of `order` is sampled at some positions, after `padding` is added to them."""

    order: int
    mode: Mode
    padding: int
    shape: Shape
    """The shape of the result."""

    def ends(self, region: Region) -> tuple[float, float]:
        """Return the least and the greatest position of a region. Both are NaN if it has none."""
        raise NotImplementedError

    def spread(self, lengths: Shape) -> float:
        """Return the most that the positions of a region with these lengths can differ."""
        raise NotImplementedError

    def moving_axes(self) -> list[int]:
        raise NotImplementedError

    def span(self, region: Region, shape: Shape) -> range:
        low, high = (min(max(end + self.padding, -FARTHEST), FARTHEST) for end in self.ends(region))
        last = self.length - 1
        if not low <= high or (self.mode == "constant" and (high < 0 or low > last)):
            return range(0)
        if self.mode == "constant":
            low, high = max(low, 0), min(high, last)
        # An even order has a tap more here, for a tie that is mirrored.
        first, stop = floor(low) - self.order // 2, floor(high) + self.order // 2 + 2
        if self.mode == "grid-constant":
            return range(max(first, 0), min(stop, self.length))
        if self.mode == "nearest" or not last:
            return range(min(max(first, 0), last), max(min(stop, self.length), 1))
        if self.wraps:
            return self._wrapped(first, stop)
        return self._mirrored(first, stop)

    def bound(self, bounds: tuple[LinkBounds, ...]) -> LinkBounds:
        axes = self.moving_axes()
        reach = _Stretch(self, bounds, tuple(bounds[axis] for axis in axes))
        return LinkBounds(None, past_edges=self.wraps, reach=reach)

    @property
    def taps(self) -> int:
        """The most elements that a span has beyond the `spread` of its positions."""
        return (self.order + 3) * (1 + (self.mode == "wrap"))

    def _wrapped(self, first: int, stop: int) -> range:
        """The span may pass the input's ends. In mode "wrap", those two are the same position."""
        period = self.length - (self.mode == "wrap")
        start = first % period if not 0 <= first < stop <= self.length else first
        if self.mode == "wrap" and not 0 < first < stop < self.length:
            span = range(start - 1, start + stop - first + self.order + 2)
        else:
            span = range(start, start + stop - first)
        return span if len(span) < self.length else range(self.length)

    def _mirrored(self, first: int, stop: int) -> range:
        is_reflected = self.mode == "reflect"
        period = 2 * self.length - 2 * (not is_reflected)
        places = [first % period, (stop - 1) % period]
        ends = [at if at < self.length else period - is_reflected - at for at in places]
        ends += [end for end in (0, self.length - 1) if (end - first) % period < stop - first]
        return range(min(ends), max(ends) + 1)


@dataclass(frozen=True, kw_only=True)
class AffineLink(SampledLink):
    row: Row

    def ends(self, region: Region) -> tuple[float, float]:
        return self.row.ends(region)

    def spread(self, lengths: Shape) -> float:
        rounding = max(map(abs, self.row.ends(whole(self.shape)))) * 2**-48
        terms = zip(self.row.factors, lengths, strict=True)
        return sum(abs(factor) * (length - 1) for factor, length in terms) + rounding

    def moving_axes(self) -> list[int]:
        return sorted(self.row.axes, key=lambda axis: -abs(self.row.factors[axis]))


@dataclass(frozen=True, eq=False)
class Survey:
    """A survey has the least and the greatest coordinate in each block of a result."""

    block: Shape
    lows: NDArray[Any]
    highs: NDArray[Any]
    _spreads: dict[Shape, float] = field(default_factory=dict)

    def spread(self, counts: Shape) -> float:
        """Return the most that the coordinates differ in a box of this many blocks."""
        counts = tuple(map(min, counts, self.lows.shape))
        if counts not in self._spreads:
            with np.errstate(invalid="ignore"):
                spreads = _greatest(self.highs, counts) + _greatest(-self.lows, counts)
            self._spreads[counts] = float(np.fmax.reduce(spreads, axis=None, initial=0))
        return self._spreads[counts]


def _greatest(values: NDArray[Any], window: Shape) -> NDArray[Any]:
    """Return the greatest value in each window of this shape. Each step doubles the window."""
    for axis, length in enumerate(window):
        values, covered = values.swapaxes(0, axis), 1
        while step := min(covered, length - covered):
            values, covered = np.fmax(values[step:], values[:-step]), covered + step
        values = values.swapaxes(0, axis)
    return values


@dataclass(frozen=True, kw_only=True)
class SurveyedLink(SampledLink):
    survey: Survey

    def ends(self, region: Region) -> tuple[float, float]:
        spans = zip(region, self.survey.block, strict=True)
        blocks = tuple(slice(span.start // n, ceil_div(span.stop, n)) for span, n in spans)
        low = np.fmin.reduce(self.survey.lows[blocks], axis=None)
        return float(low), float(np.fmax.reduce(self.survey.highs[blocks], axis=None))

    def spread(self, lengths: Shape) -> float:
        blocks = zip(lengths, self.survey.block, strict=True)
        return self.survey.spread(tuple(ceil_div(length - 1, n) + 1 for length, n in blocks))

    def moving_axes(self) -> list[int]:
        def spread_along(axis: int) -> float:
            return self.spread(tuple(n if a == axis else 1 for a, n in enumerate(self.shape)))

        return sorted(range(len(self.shape)), key=spread_along, reverse=True)


@dataclass(frozen=True, eq=False)
class _Stretch(Reach):
    link: SampledLink
    bounds: tuple[LinkBounds, ...]
    wanted: tuple[LinkBounds, ...]

    def length(self, tile: Shape) -> int:
        link = self.link
        lengths = tuple(b.length(tile, n) for b, n in zip(self.bounds, link.shape, strict=True))
        return min(ceil(min(link.spread(lengths), FARTHEST)) + link.taps, link.length)
