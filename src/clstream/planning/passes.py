"""One sweep over the sources, with what it takes in memory and time."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

from clstream.graph.io import Sink, Source
from clstream.graph.nodes import Node
from clstream.graph.reductions import Reduce
from clstream.graph.regions import Shape, ceil_div, size_of, whole
from clstream.planning.decoding import Decoding, decoding
from clstream.planning.grid import Grid
from clstream.planning.layout import Layout, lay_out
from clstream.planning.limits import Limits
from clstream.planning.steps import Routine, Step
from clstream.units import GIB, KIB, MIB

# Rough rates, which only have to rank tile shapes. Bytes a second, unless named otherwise.
_COPY_A_THREAD = 4e9
_DECODE_A_THREAD = 0.7e9
_BUS = 30e9
_GPU_OPERATIONS = 3e12
_CPU_OPERATIONS_A_THREAD = 2e10
_PINNING = GIB / 0.48
_FAULTING = GIB / 0.25
_TILE_SECONDS = 3e-4
_STEP_SECONDS = 4e-5
_PIECE_SECONDS = 3e-5
# Starting a run of bytes in a file costs as much as moving this many.
_RUN_BYTES = 64 * KIB
_READER_SCRATCH = 4 * MIB
_ENCODER_STATE = 384 * KIB
_CPU_CACHE = 16 * MIB


@dataclass(frozen=True)
class Pass:
    routine: Routine
    sinks: tuple[Sink | None, ...]
    """For each of the routine's results; None for one that the job holds under its node's key."""
    grid: Grid
    limits: Limits

    @cached_property
    def layout(self) -> Layout:
        return lay_out(self.routine, self.grid, self.limits)

    @property
    def tiles(self) -> int:
        return prod(self.grid.counts)

    @cached_property
    def targets(self) -> list[tuple[Node, Sink | None]]:
        nodes = [self.routine.steps[index].node for index in self.routine.results]
        return list(zip(nodes, self.sinks, strict=True))

    @property
    def purpose(self) -> str:
        names = (sink.name.rsplit("/", 1)[-1] if sink else node.name for node, sink in self.targets)
        return ", ".join(dict.fromkeys(names))

    @cached_property
    def reads(self) -> list[tuple[Step, Source]]:
        return [(step, step.source) for step in self.routine.steps if step.source]

    @cached_property
    def weight(self) -> int:
        """Progress is counted in bytes of the largest input: this many for each element."""
        loads = [self.routine.steps[index].node for index in self.routine.loads]
        return max(loads, key=lambda node: node.size).dtype.itemsize

    @cached_property
    def threads(self) -> int:
        """Fewer than allowed if their scratch would take over a quarter of host memory."""
        return max(1, min(self.limits.threads, self.limits.host_memory // 4 // self._scratch))

    @cached_property
    def decodings(self) -> list[tuple[Source, Decoding]]:
        chunked = [(step.frames, source) for step, source in self.reads if source.chunks]
        room = (self.limits.host_memory - self._buffer_bytes) // max(len(chunked), 1)
        return [(s, decoding(s, f, self.grid, self.layout.slots, room)) for f, s in chunked]

    @property
    def cache_bytes(self) -> int:
        return sum(entry.cache_bytes for _, entry in self.decodings)

    @property
    def host_bytes(self) -> int:
        return self._buffer_bytes + self.cache_bytes

    @property
    def bytes_read(self) -> int:
        return sum(
            self._loaded_bytes(i) for i in self.routine.loads if self.routine.steps[i].source
        )

    @property
    def bytes_written(self) -> int:
        return sum(n.nbytes for n, sink in self.targets if sink)

    @property
    def repetition(self) -> float:
        """How many times over its steps are computed, because halos overlap."""
        steps = [step for step in self.routine.steps if step.work]
        grids = self.grid, replace(self.grid, tile=self.grid.domain)
        asked, needed = (sum(grid.swept(s.frames, s.domain) for s in steps) for grid in grids)
        return asked / needed

    @cached_property
    def seconds(self) -> float:
        """An estimate."""
        layout, threads, steps = self.layout, self.threads, self.routine.steps
        loaded = sum(map(self._loaded_bytes, self.routine.loads))
        returned = self.tiles * sum(layout.staged[index] for index in self.routine.results)
        decoded = sum(entry.decodes * source.chunk_bytes for source, entry in self.decodings)
        host = (loaded + returned + self._seeking()) / (_COPY_A_THREAD * min(threads, 8))
        host += decoded / (_DECODE_A_THREAD * threads) + self._merged() / _COPY_A_THREAD
        # Moving an element through memory costs about as much as this many operations.
        moving = 6 if self.limits.cpu and sum(layout.working) <= _CPU_CACHE else 16
        operations = sum(
            self.grid.swept(step.frames, step.domain) * (step.work + moving)
            for step in steps
            if step.work
        )
        if self.limits.cpu:
            device = operations / (_CPU_OPERATIONS_A_THREAD * self.limits.threads)
            setting_up = (layout.device_bytes + self.cache_bytes) / _FAULTING
        else:
            device = operations / _GPU_OPERATIONS + (loaded + returned) / _BUS
            setting_up = layout.staging_bytes / _PINNING + self.cache_bytes / _FAULTING / threads
        overhead = self.tiles * (_TILE_SECONDS + _STEP_SECONDS * len(steps))
        overhead += _PIECE_SECONDS * sum(entry.pieces for _, entry in self.decodings)
        # Nothing overlaps the first tile's reading or the last one's writing.
        return (host + device) * (1 + 1 / self.tiles) + overhead + setting_up

    def _loaded_bytes(self, index: int) -> int:
        step = self.routine.steps[index]
        if index in self.layout.resident:
            return self.layout.resident[index]
        return self.grid.swept(step.frames, step.domain) * step.node.dtype.itemsize

    def _seeking(self) -> int:
        """What short runs cost, in bytes."""
        cost = 0
        for index in self.routine.loads:
            step = self.routine.steps[index]
            source = step.source
            if index not in self.layout.resident and not (source and source.chunks):
                order = slice(None, None, -1 if source and source.order == "F" else 1)
                lengths = step.lengths(self.grid.tile)[order]
                cost += _run_cost(lengths, step.domain[order], step.node.dtype.itemsize)
        for node, sink in self.targets:
            if not isinstance(node, Reduce) and not (sink and sink.unit):
                cost += _run_cost(self.grid.tile, node.shape, node.dtype.itemsize)
        return cost * self.tiles

    def _merged(self) -> int:
        """Bytes of partial results that one thread at a time merges."""
        reductions = (node for node, _ in self.targets if isinstance(node, Reduce))
        return 3 * self.tiles * sum(node.buffer_bytes(self.grid.tile) for node in reductions)

    @cached_property
    def _scratch(self) -> int:
        """What one thread keeps for reading, decoding and encoding."""
        reading = min(max(self.layout.staged.values()), _READER_SCRATCH)
        chunks = [source.chunk_bytes for _, source in self.reads]
        units = [prod(sink.unit) * sink.dtype.itemsize for sink in self.sinks if sink and sink.unit]
        encoding = 4 * max(units) + _ENCODER_STATE if units else 0
        return reading + 3 * max(chunks, default=0) + encoding

    @cached_property
    def _buffer_bytes(self) -> int:
        """Host memory other than the cache."""
        layout, grid = self.layout, self.grid
        total = layout.staging_bytes + sum(layout.resident.values()) + self.threads * self._scratch
        cells = prod(map(ceil_div, grid.domain, grid.cell))
        for node, sink in self.targets:
            if isinstance(node, Reduce):
                in_cell = all(grid.cell[axis] >= grid.domain[axis] for axis in node.axes)
                unfinished = size_of(node.kept(whole(grid.cell if in_cell else grid.domain)))
                total += unfinished * node.state_bytes + 4 * node.buffer_bytes(grid.tile)
            elif sink and not grid.is_aligned(sink.unit):
                total += min(cells, layout.slots) * prod(grid.cell) * node.dtype.itemsize
        return total


def _run_cost(lengths: Shape, shape: Shape, itemsize: int) -> int:
    """The cost of starting each contiguous run of a box in a C array."""
    axis = max((a for a in range(len(shape)) if lengths[a] < shape[a]), default=0)
    gap = (prod(shape[axis:]) - prod(lengths[axis:])) * itemsize
    # Short gaps are read through, and further apart every run is a call of its own.
    return prod(lengths[:axis]) * max(0, min(gap, _RUN_BYTES))
