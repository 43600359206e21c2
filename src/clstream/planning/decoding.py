"""This module predicts how often the chunks of a compressed source are decoded."""

from math import ceil, gcd, prod
from typing import NamedTuple

from clstream.graph.io import Source
from clstream.graph.links import LinkBounds
from clstream.graph.regions import Shape, ceil_div
from clstream.planning.grid import Grid


class Decoding(NamedTuple):
    """This is what it costs one pass to read one compressed source."""

    decodes: float
    chunks: int
    """The number of different chunks."""
    cache_bytes: int
    pieces: float
    """The number of copies from a chunk to a tile."""
    source: Source


def predict_decoding(
    source: Source, bounds: tuple[LinkBounds, ...], grid: Grid, slots: int, room: int
) -> Decoding:
    """Return the fewest decodes with a cache of at most `room` bytes, and the size of that cache.

    The cache drops what was used longest ago. So a chunk stays from one write unit to the next
    along an axis only if the cache holds all that a sweep of the later axes touches.
    """
    fixed, spanned = _touched(source, bounds, grid.domain, grid)
    per_write_unit = _touched(source, bounds, grid.write_unit, grid)[1]
    per_tile = _touched(source, bounds, grid.tile, grid)[1]
    chunks = round(fixed * prod(spanned))
    # Tiles under way may read out of order, but most of what they touch is shared.
    under_way = prod(per_tile) + slots * ceil(prod(spanned) / prod(grid.counts))

    pieces = fixed * prod(per_tile) * prod(grid.counts)
    choices = []
    for axis, decodes in enumerate(_by_axis(fixed, per_write_unit, spanned, grid)):
        held = prod(map(ceil, per_write_unit[: axis + 1])) * prod(spanned[axis + 1 :])
        cache_bytes = ceil(min(fixed * (held + under_way), chunks)) * source.chunk_bytes
        if cache_bytes <= room:
            choices.append(Decoding(decodes, chunks, cache_bytes, pieces, source))
    uncached = fixed * prod(_in_all(grid.tile, per_tile, spanned, grid))
    return min(choices, default=Decoding(uncached, chunks, 0, pieces, source))


def decodes_by_axis(source: Source, bounds: tuple[LinkBounds, ...], grid: Grid) -> list[float]:
    """Return, for each axis, the decodes if chunks are kept along that axis and all later ones.

    One more entry is for chunks that are kept only within a write unit.
    """
    fixed, spanned = _touched(source, bounds, grid.domain, grid)
    return _by_axis(fixed, _touched(source, bounds, grid.write_unit, grid)[1], spanned, grid)


def _by_axis(
    fixed: float, per_write_unit: list[float], spanned: list[float], grid: Grid
) -> list[float]:
    touches = _in_all(grid.write_unit, per_write_unit, spanned, grid)
    return [fixed * prod(touches[:a]) * prod(spanned[a:]) for a in range(len(spanned) + 1)]


def _in_all(piece: Shape, each: list[float], spanned: list[float], grid: Grid) -> list[float]:
    """Return the chunks that all pieces along each axis touch. The last piece may be short."""
    counts = grid.counts if piece == grid.tile else map(ceil_div, grid.domain, piece)
    axes = zip(counts, each, spanned, piece, grid.domain, strict=True)
    return [max(c * n - (c * size - length) * s / length, s) for c, n, s, size, length in axes]


def _touched(
    source: Source, bounds: tuple[LinkBounds, ...], piece: Shape, grid: Grid
) -> tuple[float, list[float]]:
    """Return how many chunks a piece touches on average, as one factor and one for each axis."""
    fixed, along = 1.0, [1.0] * len(piece)
    for bound, limit, size in zip(bounds, source.shape, source.chunks or (), strict=True):
        length = bound.length(piece, limit)
        # Pieces start at multiples of their length, which fall on only some places in a chunk.
        is_alone = bound.axis is None or piece[bound.axis] >= grid.domain[bound.axis]
        advance = 0 if is_alone else bound.scale * piece[bound.axis or 0] // bound.divisor
        stride = 1 if bound.reach else gcd(size, advance)
        first = (max(bound.low, 0) if is_alone else bound.low) // bound.divisor % stride
        touched = min(1 + (first + length - 1) // stride * stride / size, ceil_div(limit, size))
        if bound.axes:
            along[bound.axes[0]] *= touched
        else:
            fixed *= touched
    return fixed, along
