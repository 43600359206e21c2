"""Choosing the shape of a pass's tiles: the quickest that fits every cap."""

from collections.abc import Iterator, Sequence
from math import lcm, prod
from typing import NamedTuple

from clstream.graph.io import Sink
from clstream.graph.regions import Shape
from clstream.planning.grid import Grid
from clstream.planning.limits import Limits
from clstream.planning.passes import Pass
from clstream.planning.steps import Routine

# Kernels index with 32-bit integers.
LARGEST_REGION = 1 << 28
LARGEST_TILE = LARGEST_REGION


class Fit(NamedTuple):
    best: Pass | None
    """None if no tile fits."""
    nearest: Pass
    """The one that is least over its caps."""


def fit(
    routine: Routine,
    sinks: Sequence[Sink | None],
    limits: Limits,
    unit: Shape | None = None,
    domain: Shape | None = None,
) -> Fit:
    """Cells are whole `unit`s. A `domain` smaller than the routine's plans for a part of it."""
    domain = routine.domain if domain is None else domain
    unit = common_unit(domain, [unit])
    units = dict.fromkeys([unit, common_unit(domain, [unit, chunk_unit(routine)])])
    tried = [
        candidate
        for unit in units
        for candidate in _halving(Pass(routine, tuple(sinks), Grid(domain, unit, domain), limits))
    ]
    fitting = [candidate for candidate in tried if excess(candidate) <= 1]
    return Fit(min(fitting, key=lambda p: p.seconds, default=None), min(tried, key=excess))


def common_unit(domain: Shape, units: Sequence[Shape | None]) -> Shape:
    """The smallest box that is made of whole ones of each of `units`."""
    given = [unit for unit in units if unit]
    return tuple(min(lcm(*(unit[a] for unit in given)), n) for a, n in enumerate(domain))


def excess(candidate: Pass) -> float:
    """The worst ratio of a need to its cap."""
    layout, limits, tile = candidate.layout, candidate.limits, candidate.grid.tile
    return max(
        layout.device_bytes / limits.device_memory,
        layout.largest / limits.max_buffer,
        candidate.host_bytes / limits.host_memory,
        prod(tile) / LARGEST_TILE,
        max(prod(step.lengths(tile)) for step in candidate.routine.steps) / LARGEST_REGION,
    )


def _halving(current: Pass) -> Iterator[Pass]:
    """Ever smaller tiles, each time halved along the axis where that costs least."""
    quickest = float("inf")
    while current.seconds < 1.5 * quickest:
        yield current
        if excess(current) <= 1:
            quickest = min(quickest, current.seconds)
        grids = [current.grid.halved(a) for a, n in enumerate(current.grid.tile) if n > 1]
        if not grids:
            return
        halves = [Pass(current.routine, current.sinks, grid, current.limits) for grid in grids]
        current = min(halves, key=lambda half: _merit(current, half))


def _merit(current: Pass, half: Pass) -> tuple[bool, float]:
    # While a tile is too large, halving is of use only where it saves memory.
    is_useless = excess(current) > 1 and _volume(half) > 0.9 * _volume(current)
    return is_useless, half.seconds


def _volume(candidate: Pass) -> int:
    return sum(candidate.layout.staged.values()) + sum(candidate.layout.resident.values())


def chunk_unit(routine: Routine) -> Shape | None:
    """The chunks of the largest compressed source, along the axes of the domain."""
    chunked = [(s.source, s.frames) for s in routine.steps if s.source and s.source.chunks]
    if not chunked:
        return None
    source, frames = max(chunked, key=lambda pair: prod(pair[0].shape))
    sizes = {f.axis: n for f, n in zip(frames, source.chunks or (), strict=True) if f.scale == 1}
    return tuple(sizes.get(axis, 1) for axis in range(len(routine.domain)))
