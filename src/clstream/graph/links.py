"""Links say which part of an input a node needs, one axis at a time.

A `Link` gives the part for one region, while tiles run. A `LinkBounds` gives a limit that holds for
every tile of a pass, and the planner sizes buffers from it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from math import gcd, lcm

from clstream.graph.fingerprint import fingerprinted
from clstream.graph.regions import Region, Shape, ceil_div, rounded_down, rounded_up

# Requests further apart than this are evaluated separately, and not as one region.
_NEAR = 8


class Reach(ABC):
    """A reach limits the length of a span that may lie anywhere in an input, as in a rotation.

    A reach equals only itself, so requests are served together only if they have the same reach.
    """

    wanted: tuple["LinkBounds", ...]
    """The bounds of those axes of the result that move the span. The one that moves it most is
    first."""

    @abstractmethod
    def length(self, tile: Shape) -> int:
        """Return the length of the longest span for a tile of this shape."""


@dataclass(frozen=True)
class LinkBounds:
    """Element `t` along a tile's `axis` needs elements `scale * t + low` to `scale * t + high`.

    With no axis, every tile needs the same elements. A `Step` holds one for each of its axes.
    """

    axis: int | None
    scale: int = 1
    low: int = 0
    high: int = 0
    past_edges: bool = False
    multiple: int = 1
    """The bound holds for a tile whose two ends are first moved out to multiples of this."""
    divisor: int = 1
    """The input has one element for this many of those that `scale`, `low` and `high` count."""
    reach: Reach | None = None
    """If this is set, there is no axis, and `t` runs through this span instead."""

    @property
    def axes(self) -> list[int]:
        """The axes of a tile that its elements depend on. The one with most effect is first."""
        if self.reach:
            return [axis for bound in self.reach.wanted for axis in bound.axes]
        return [] if self.axis is None else [self.axis]

    def length(self, tile: Shape, limit: int) -> int:
        """Return the most elements that one tile needs of an axis that has `limit` of them."""
        count = 1 if self.axis is None else rounded_up(tile[self.axis], self.multiple)
        count = self.reach.length(tile) if self.reach else count
        length = ceil_div(abs(self.scale) * (count - 1) + self.high - self.low + 1, self.divisor)
        return length if self.past_edges else min(length, limit)

    def is_near(self, other: "LinkBounds") -> bool:
        gap = max(self.low - other.high, other.low - self.high)
        widths = (self.high - self.low, other.high - other.low)
        # Without a common axis, a union can be far larger than its parts.
        alike = bool(self.axes) or max(widths) <= 2 * min(widths) + _NEAR
        ours, theirs = ((b.axis, b.scale, b.divisor, b.reach) for b in (self, other))
        return ours == theirs and gap <= _NEAR and alike

    @property
    def margin(self) -> int:
        """How many elements two neighbouring tiles share. It is negative if they leave a gap."""
        return (self.high - self.low + 1 - abs(self.scale)) // self.divisor

    def hull(self, other: "LinkBounds") -> "LinkBounds":
        low, high = min(self.low, other.low), max(self.high, other.high)
        past_edges, multiple = (
            self.past_edges or other.past_edges,
            lcm(self.multiple, other.multiple),
        )
        return replace(self, low=low, high=high, past_edges=past_edges, multiple=multiple)

    def in_boxes(self, box: int) -> "LinkBounds":
        """Return the bound for the whole boxes of this length that hold the needed elements."""
        if box == 1:
            return self
        box *= self.divisor
        if self.reach:
            return replace(self, low=self.low - box + 1, high=self.high + box - 1)
        # One end of the tile is a multiple, and its last element is one step before the other.
        before, after = min(self.scale, 0), max(self.scale, 0)
        if self.axis is None:
            before = after = 0
        return replace(
            self,
            low=rounded_down(self.low - before, box) + before,
            high=rounded_up(self.high + 1 - after, box) + after - 1,
            multiple=1 if self.axis is None else lcm(self.multiple, box // gcd(box, self.scale)),
        )

    def unaligned(self) -> "LinkBounds":
        """Return a wider bound, which holds for tiles that begin and end anywhere."""
        margin = abs(self.scale) * (self.multiple - 1)
        return replace(self, low=self.low - margin, high=self.high + margin, multiple=1)


@fingerprinted("axis length step low high wraps")
@dataclass(frozen=True)
class Link:
    """Element `g` along a result's `axis` needs `step * g + low` to `step * g + high` of an input
    axis of `length`. With no axis, every element needs `low` to `high`.

    Positions past the input's edges are left out, unless the link `wraps`. Then the input is asked
    for them, and it repeats periodically. A node gives one link for each axis of each input.
    """

    axis: int | None
    length: int
    step: int = 1
    low: int = 0
    high: int = 0
    wraps: bool = False
    divisor: int = 1
    """In a node with boxes of this length, `g` may need element `g // divisor` instead."""

    @classmethod
    def whole(cls, length: int) -> "Link":
        return cls(None, length, high=length - 1)

    @property
    def is_plain(self) -> bool:
        return (
            self.axis is not None and self.step == self.divisor == 1 and self.low == self.high == 0
        )

    def span(self, region: Region, shape: Shape) -> range:
        """Return the positions that `region` of a result of `shape` needs."""
        if self.axis is None:
            return range(self.low, self.high + 1)
        wanted = region[self.axis]
        if self.divisor > 1:
            return range(wanted.start // self.divisor, ceil_div(wanted.stop, self.divisor))
        if self.is_plain and shape[self.axis] == self.length:
            return wanted
        first, last = sorted((self.step * wanted[0], self.step * wanted[-1]))
        if self.wraps and wanted != range(self.length):
            return range(first + self.low, last + self.high + 1)
        return range(max(first + self.low, 0), min(last + self.high + 1, self.length))

    def bound(self, bounds: tuple[LinkBounds, ...]) -> LinkBounds:
        """Return a bound on `span` that holds for all regions within `bounds`."""
        if self.axis is None:
            return LinkBounds(None, 0, self.low, self.high)
        wanted = bounds[self.axis]
        divisor = wanted.divisor
        if self.divisor > 1:
            return replace(wanted, divisor=divisor * self.divisor)
        ends = self.step * wanted.low, self.step * (wanted.high + 1 - divisor)
        first, last = ends if self.step > 0 else ends[::-1]
        low, high = first + self.low * divisor, last + (self.high + 1) * divisor - 1
        past_edges, scale = wanted.past_edges or self.wraps, self.step * wanted.scale
        # In lowest terms, a bound that has been through blocks is near one that has not.
        common = gcd(scale, divisor) if wanted.axes else 1
        scale, low, high, divisor = (n // common for n in (scale, low, high, divisor))
        return replace(
            wanted, scale=scale, low=low, high=high, divisor=divisor, past_edges=past_edges
        )


Links = tuple[Link, ...]
"""There is one link for each axis of an input."""


def broadcast_links(shape: Shape, result: Shape) -> Links:
    """Return the links to an operand of `shape` that lines up with the last axes of `result`."""
    skipped = len(result) - len(shape)
    return tuple(
        Link(axis, length) if length == result[axis] else Link.whole(1)
        for axis, length in enumerate(shape, skipped)
    )


def whole_links(shape: Shape) -> Links:
    return tuple(map(Link.whole, shape))
