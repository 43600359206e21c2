"""A layout lists the buffers of a pass. The plan adds them up, and the allocator makes them."""

from dataclasses import dataclass
from heapq import heappop, heappush
from math import prod
from typing import Literal, NamedTuple

from clstream.graph.regions import Shape, ceil_div, rounded_up
from clstream.planning.grid import Grid
from clstream.planning.limits import Limits, Transfer
from clstream.planning.steps import COUNTERS, BufferName, Temporary, TileProgram
from clstream.units import MIB


class BufferSpec(NamedTuple):
    """This describes one buffer to the allocator."""

    kind: Literal["device"] | Transfer
    size: int
    holds: str = ""
    """A cache of chunks has the token of their source here, so that no other use spoils it."""


@dataclass(frozen=True)
class Layout:
    """A layout has the size of each buffer, in bytes, by the step that fills it.

    Each `Pass` holds one, and a `Workspace` holds the buffers themselves.
    """

    lengths: list[Shape]
    """The largest region that each step takes for a tile."""
    transfer: Transfer
    slots: int
    """This many tiles are under way at once. Each slot has its own staging."""
    queues: int
    resident: dict[int, int]
    """These loads are the same for every tile, so they are uploaded once."""
    staged: dict[BufferName, int]
    """The other loads, the results and the counters."""
    working: tuple[int, ...]
    """The device buffers of one queue."""
    places: dict[BufferName, int]
    """Which of those holds each result and temporary. With zero-copy, staged steps have none."""
    caches: dict[int, BufferSpec]
    """The decoded chunks of some loads. All queues share them."""

    @property
    def staging(self) -> list[BufferSpec]:
        return [BufferSpec(self.transfer, size) for size in self.staged.values()]

    @property
    def specs(self) -> list[BufferSpec]:
        """All but the resident buffers, which are made from their contents."""
        return (
            self.staging * self.slots
            + [BufferSpec("device", n) for n in self.working] * self.queues
            + list(self.caches.values())
        )

    @property
    def staging_bytes(self) -> int:
        return self.slots * sum(self.staged.values())

    @property
    def device_bytes(self) -> int:
        """Staging counts if it comes from OpenCL: NVIDIA charges pinned memory to the card."""
        staging = 0 if self.transfer == "pageable" else self.staging_bytes
        shared = sum(self.resident.values()) + sum(spec.size for spec in self.caches.values())
        return shared + self.queues * sum(self.working) + staging

    @property
    def largest(self) -> int:
        caches = (spec.size for spec in self.caches.values())
        return max([*self.resident.values(), *self.staged.values(), *self.working, *caches])


def lay_out(program: TileProgram, grid: Grid, limits: Limits) -> Layout:
    steps, tiles = program.steps, prod(grid.counts)
    lengths = [step.lengths(grid.tile) for step in steps]
    sizes: dict[BufferName, int] = {
        index: step.node.buffer_bytes(lengths[index])
        for index, step in enumerate(steps)
        if step.role != "view"
    }
    moving = {axis for axis, count in enumerate(grid.counts) if count > 1 or tiles == 1}
    resident = {
        index: sizes.pop(index)
        for index in program.loads
        if moving.isdisjoint(axis for bound in steps[index].bounds for axis in bound.axes)
        and index not in program.exact_operands
    }
    if program.counter_bytes:
        sizes[COUNTERS] = program.counter_bytes
    crossing: list[BufferName] = [*program.loads, *program.results, COUNTERS]
    staged = {n: _rounded(sizes[n]) for n in crossing if n in sizes and n not in program.listings}
    for index, step in enumerate(steps):
        if step.cached and step.source:
            staged[index] = _rounded(rounded_up(sizes[index], step.source.chunk_bytes))
    if limits.transfer == "zero-copy":
        sizes = {index: size for index, size in sizes.items() if index not in staged}
    working, places = _shared(_uses(program, lengths, sizes))
    caches = {
        index: BufferSpec("device", step.cache_bytes, step.source.token)
        for index, step in enumerate(steps)
        if step.cached and step.source
    }
    # Beside the tiles on the device, one is being read and one written; more keep many cores busy.
    slots = limits.queues + 2 + min(limits.threads // 8, 4)
    return Layout(
        lengths,
        limits.transfer,
        min(slots, tiles),
        min(limits.queues, tiles),
        resident,
        staged,
        tuple(map(_rounded, working)),
        places,
        caches,
    )


class _Use(NamedTuple):
    """A use says from which step to which a buffer is needed."""

    name: BufferName
    size: int
    first: int
    last: int


def _uses(program: TileProgram, lengths: list[Shape], sizes: dict[BufferName, int]) -> list[_Use]:
    """List the buffers in `sizes`, and the temporaries of every step."""
    steps, end = program.steps, len(program.steps)
    last_use = dict.fromkeys(program.results, end)
    for index in reversed(range(end)):
        needed_until = last_use[index] if steps[index].role == "view" else index
        for source, _ in steps[index].arrays:
            last_use[source] = max(last_use.get(source, 0), needed_until)
    # Uploads come before every kernel.
    results = [
        _Use(i, size, -1 if steps[i].role == "load" else i, last_use[i])
        if isinstance(i, int)
        else _Use(i, size, -1, end)
        for i, size in sizes.items()
    ]
    return results + [
        _Use(Temporary(i, name), max(size, 1), i, i)
        for i, step in enumerate(steps)
        if step.role == "compute"
        for name, size in step.node.temporaries(lengths[i]).items()
    ]


def _shared(uses: list[_Use]) -> tuple[list[int], dict[BufferName, int]]:
    """Give each use a buffer, reusing those whose contents no later step needs."""
    buffers: list[int] = []
    free: list[int] = []
    busy: list[tuple[int, int]] = []
    places = {}
    for name, size, first, last in sorted(uses, key=lambda use: use.first):
        while busy and busy[0][0] < first:
            free.append(heappop(busy)[1])
        if free:
            place = min(free, key=lambda p: (buffers[p] < size, abs(buffers[p] - size), p))
            free.remove(place)
            buffers[place] = max(buffers[place], size)
        else:
            place = len(buffers)
            buffers.append(size)
        heappush(busy, (last, place))
        places[name] = place
    return buffers, places


def _rounded(size: int) -> int:
    """Large sizes are rounded coarsely, so that the next pass or job can reuse the buffers."""
    step = 256 if size < MIB else 1 << size.bit_length() - 5
    return ceil_div(size, step) * step
