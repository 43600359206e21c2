"""Tiling chooses the shape of a pass's tiles. The quickest shape that fits every cap wins."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import lcm, prod
from typing import NamedTuple

from clstream.graph.io import Sink
from clstream.graph.regions import Shape
from clstream.planning.cost import PASS, filling_seconds, seconds
from clstream.planning.grid import Grid
from clstream.planning.limits import Limits
from clstream.planning.passes import Pass
from clstream.planning.steps import TileProgram


class Fit(NamedTuple):
    """A fit is the outcome of the search for a tile shape."""

    best: Pass | None
    """This is None if no tile fits."""
    nearest: Pass
    """This is the pass that is least over its caps."""


def fit(
    program: TileProgram,
    sinks: Sequence[Sink | None],
    limits: Limits,
    unit: Shape | None = None,
    domain: Shape | None = None,
) -> Fit:
    """Find the quickest tiles for a program. What is written at once is made of whole `unit`s.

    A `domain` that is smaller than the program's plans for a part of it.
    """
    domain = program.domain if domain is None else domain
    unit = common_unit(domain, [unit, program.block and program.block.shape])
    # Where chunks and boxes do not nest, computing some boxes twice may be the cheaper way.
    axes = enumerate(zip(unit, program.box, domain, strict=True))
    clashing = [a for a, (u, box, n) in axes if box < n and min(lcm(u, box), n) > max(u, box)]
    programs = [program, program.unaligned(clashing)] if clashing else [program]
    tried = [trial for p in programs for trial in _trials(p, tuple(sinks), limits, unit, domain)]
    return Fit(_quickest(tried), min(tried, key=lambda t: t.excess).pass_)


def common_unit(domain: Shape, units: Sequence[Shape | None]) -> Shape:
    """Return the smallest shape that is made of whole ones of each of `units`."""
    given = [unit for unit in units if unit]
    return tuple(min(lcm(*(unit[a] for unit in given)), n) for a, n in enumerate(domain))


def excess(pass_: Pass) -> float:
    """Return the worst ratio of a need to its cap."""
    layout, limits, tile = pass_.layout, pass_.limits, pass_.grid.tile
    regions = zip(pass_.program.steps, layout.lengths, strict=True)
    return max(
        layout.device_bytes / limits.device_memory,
        layout.largest / limits.max_buffer,
        pass_.host_bytes / limits.host_memory,
        prod(tile) / max(limits.largest_tile, prod(pass_.program.box)),
        max(prod(lengths) / step.largest_region for step, lengths in regions),
    )


class _Trial(NamedTuple):
    pass_: Pass
    seconds: float
    excess: float

    @classmethod
    def of(cls, pass_: Pass) -> "_Trial":
        return cls(pass_, seconds(pass_), excess(pass_))


def _trials(
    program: TileProgram, sinks: tuple[Sink | None, ...], limits: Limits, unit: Shape, domain: Shape
) -> list[_Trial]:
    box = program.box
    unit = common_unit(domain, [unit, box])
    units = dict.fromkeys([unit, common_unit(domain, [unit, chunk_unit(program)])])
    tile = unit if program.block else domain
    largest = [Pass(program, sinks, Grid(domain, u, tile, box), limits) for u in units]
    first = list(map(_Trial.of, largest))
    # For a small pass, the search would cost more than it could save.
    if first[0].excess <= 1 and first[0].seconds < PASS:
        return first
    tried = [trial for start in first for trial in _halving(start)]
    # A load seems cheap while no cut axis moves it, so the halving can miss the best tile.
    main = max((program.steps[index] for index in program.loads), key=lambda step: step.node.size)
    if 0 < len(moving := {a for bound in main.bounds for a in bound.axes}) < len(domain):
        tried += _halving(first[-1], moving)
    if len(domain) > 2 and filling_seconds(largest[-1]):  # Whole frames are written in long runs.
        tried += _halving(first[-1], range(len(domain) - 2))
    if (best := _quickest(tried)) and best.assembly_bytes:
        # The tiles may be tiny because the write buffer took the memory. Try a smaller buffer.
        tried += _halving(_Trial.of(replace(best, grid=Grid(domain, unit, unit, box))))
    return tried


def _quickest(tried: list[_Trial]) -> Pass | None:
    fitting = [trial for trial in tried if trial.excess <= 1]
    best = min(fitting, key=lambda t: t.seconds + filling_seconds(t.pass_), default=None)
    return best and best.pass_


def _halving(current: _Trial, axes: Collection[int] = ()) -> Iterator[_Trial]:
    """Halve a tile again and again where that costs least. If given, only `axes` are cut."""
    quickest = float("inf")
    while current.seconds < 1.5 * quickest:
        yield current
        if current.excess <= 1:
            quickest = min(quickest, current.seconds)
        grid = current.pass_.grid
        grids = [half for half in map(grid.halved, axes or range(len(grid.tile))) if half != grid]
        if not grids:
            return
        halves = [_Trial.of(replace(current.pass_, grid=half)) for half in grids]
        current = min(halves, key=partial(_merit, current))


def _merit(current: _Trial, half: _Trial) -> tuple[bool, float]:
    # While a tile is too large, halving is of use only where it saves memory.
    is_useless = current.excess > 1 and _volume(half.pass_) > 0.9 * _volume(current.pass_)
    return is_useless, half.seconds


def _volume(candidate: Pass) -> int:
    return sum(candidate.layout.staged.values()) + sum(candidate.layout.resident.values())


def chunk_unit(program: TileProgram) -> Shape | None:
    """Return the chunks of the largest compressed source, along the axes of the domain."""
    chunked = [(s.source, s.bounds) for s in program.steps if s.source and s.source.chunks]
    if not chunked:
        return None
    source, bounds = max(chunked, key=lambda pair: prod(pair[0].shape))
    axes = zip(bounds, source.chunks or (), strict=True)
    sizes = {bound.axis: n * bound.divisor for bound, n in axes if bound.scale == 1}
    return tuple(sizes.get(axis, 1) for axis in range(len(program.domain)))
