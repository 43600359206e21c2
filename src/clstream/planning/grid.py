"""A grid says how a pass is cut into tiles. The tiles are computed, and never listed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

from clstream.graph.links import LinkBounds
from clstream.graph.regions import (
    Region,
    Shape,
    ceil_div,
    cut,
    in_boxes,
    overlap,
    rounded_up,
    shape_of,
)


class Tile(NamedTuple):
    """A tile is the region of a pass's domain that goes to the device at once."""

    number: int
    region: Region
    write_unit: Region


@dataclass(frozen=True)
class Grid:
    """The domain is cut into write units, which are made of whole `unit`s, and these into tiles.

    A write unit is one tile, unless tiles are smaller than the unit, which is often a chunk. Then
    the tiles of a chunk follow one another, so that it is decoded once, or assembled and written in
    one piece. Each `Pass` holds a grid.
    """

    domain: Shape
    unit: Shape
    tile: Shape
    box: Shape | None = None
    """The smallest tile. The unit and the tile are made of whole boxes."""

    @cached_property
    def write_unit(self) -> Shape:
        return tuple(map(max, self.tile, self.unit))

    @cached_property
    def counts(self) -> Shape:
        """The number of tiles along each axis."""
        return self._counts(self.domain)

    @property
    def write_units(self) -> int:
        return prod(map(ceil_div, self.domain, self.write_unit))

    def count(self, region: Region) -> int:
        if self._aligned(region) != region:
            return sum(1 for _ in self.tiles(region))
        return prod(self._counts(shape_of(region)))

    def tiles(self, region: Region) -> Iterator[Tile]:
        pairs = (
            (tile, write_unit)
            for write_unit in cut(self._aligned(region), self.write_unit)
            for tile in cut(write_unit, self.tile)
        )
        if self._aligned(region) != region:
            inside = ((overlap(tile, region), overlap(unit, region)) for tile, unit in pairs)
            return (Tile(n, *pair) for n, pair in enumerate(p for p in inside if all(p[0])))
        return (Tile(number, *pair) for number, pair in enumerate(pairs))

    def is_aligned(self, unit: Shape | None) -> bool:
        """Return whether every tile is made of whole pieces of this shape."""
        axes = zip(self.tile, self.write_unit, unit or self.tile, strict=True)
        return all(tile == write_unit or tile % length == 0 for tile, write_unit, length in axes)

    def halved(self, axis: int) -> "Grid":
        """Return the grid with tiles half as long along `axis`, or itself if they are one box."""
        length, unit = self.tile[axis], self.unit[axis]
        multiple = unit if length > unit else self.box[axis] if self.box else 1
        half = min(length, rounded_up(ceil_div(length, 2), multiple))
        return replace(self, tile=(*self.tile[:axis], half, *self.tile[axis + 1 :]))

    def swept(self, bounds: tuple[LinkBounds, ...], lengths: Shape, shape: Shape) -> int:
        """Return how many elements all tiles ask of an array, if each asks for up to `lengths`."""
        followed = {bound.axis for bound in bounds}
        total = prod(count for axis, count in enumerate(self.counts) if axis not in followed)
        for bound, length, limit in zip(bounds, lengths, shape, strict=True):
            if bound.axis is not None and (count := self.counts[bound.axis]) > 1:
                seams = (count - 1) * bound.margin
                length = min(count * length, bound.length(self.domain, limit) + seams)
            total *= max(1, length)
        return total

    def _aligned(self, region: Region) -> Region:
        """A resumed job may ask for a region that begins inside a box. Tiles must not shift."""
        if not self.box:
            return region
        units = tuple(unit if box > 1 else 1 for unit, box in zip(self.unit, self.box, strict=True))
        return in_boxes(region, units, self.domain)

    def _counts(self, shape: Shape) -> Shape:
        return tuple(
            length // write_unit * ceil_div(write_unit, tile) + ceil_div(length % write_unit, tile)
            for length, write_unit, tile in zip(shape, self.write_unit, self.tile, strict=True)
        )
