"""A pass is one sweep over the sources. It knows how much memory it takes."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

from clstream.graph.io import TASK_BYTES, Sink, Source, chunks_in_a_task
from clstream.graph.kinds.dicing import Deflated
from clstream.graph.links import LinkBounds
from clstream.graph.nodes import Node
from clstream.graph.regions import Shape, ceil_div
from clstream.planning.counters import Counters
from clstream.planning.decoding import Decoding, predict_decoding
from clstream.planning.grid import Grid
from clstream.planning.layout import Layout, lay_out
from clstream.planning.limits import Limits
from clstream.planning.steps import Step, TileProgram
from clstream.units import KIB

_ENCODER_STATE = 384 * KIB


@dataclass(frozen=True)
class Pass:
    """A pass runs one `TileProgram` on each tile of a `Grid`, and sends the results to its sinks.

    The `ExecutionPlan` holds the passes. A pass holds no graph and no handle, so it pickles.
    """

    program: TileProgram
    sinks: tuple[Sink | None, ...]
    """There is one for each of the program's results. It is None for one that the job keeps."""
    grid: Grid
    limits: Limits
    decoded: tuple[tuple[int, float], ...] = ()
    """These loads need no cache of the pass's own on the host. Each comes with its decodes."""
    in_memory: tuple[tuple[str, int], ...] = ()
    """The job keeps these sources decoded in host memory. Each token comes with its bytes."""

    @cached_property
    def layout(self) -> Layout:
        return lay_out(self.program, self.grid, self.limits)

    @cached_property
    def counters(self) -> Counters:
        return Counters(self.program)

    @property
    def tiles(self) -> int:
        return prod(self.grid.counts)

    @cached_property
    def targets(self) -> list[tuple[Node, Sink | None]]:
        nodes = [self.program.steps[index].node for index in self.program.results]
        return list(zip(nodes, self.sinks, strict=True))

    @cached_property
    def kept(self) -> list[Node]:
        """The results that have no sink."""
        return [node for node, sink in self.targets if not sink]

    @cached_property
    def kept_inputs(self) -> list[Node]:
        """The results of earlier passes, and of the host, that it uses."""
        loads = (self.program.steps[index] for index in self.program.loads)
        return [*(step.node for step in loads if not step.source), *self.program.numbers]

    @property
    def purpose(self) -> str:
        names = (sink.name.rsplit("/", 1)[-1] if sink else node.name for node, sink in self.targets)
        return ", ".join(dict.fromkeys(names))

    @cached_property
    def reads(self) -> list[tuple[Step, Source]]:
        return [(step, step.source) for step in self.program.steps if step.source]

    @cached_property
    def weight(self) -> int:
        """Progress is counted in bytes of the largest input: this many for each element."""
        loads = [self.program.steps[index].node for index in self.program.loads]
        return max(loads, key=lambda node: node.size).dtype.itemsize

    @cached_property
    def threads(self) -> int:
        """The number of threads. Their buffers may take at most a quarter of host memory."""
        fitting = self.limits.host_memory // 4 // self._thread_bytes
        return max(1, min(self.limits.threads, fitting, self._useful_threads))

    @property
    def _useful_threads(self) -> int:
        """The most threads that any of its sources and sinks of chunks can use."""
        every = self.limits.threads
        sinks = [sink for node, sink in self.targets if sink and not isinstance(node, Deflated)]
        wanted = [source.most_threads or every for source in self.chunked.values()]
        wanted += [sink.most_threads or every for sink in sinks if sink.unit]
        return every if self.program.block else max(wanted, default=every)

    @cached_property
    def chunked(self) -> dict[int, Source]:
        """The sources that are decoded in whole chunks, by their loads."""
        steps = enumerate(self.program.steps)
        return {index: step.source for index, step in steps if step.source and step.source.chunks}

    @cached_property
    def decodings(self) -> dict[int, Decoding]:
        """What it costs to read each of the `chunked` sources, by their loads."""
        decoded, found = dict(self.decoded), {}
        room = self.limits.host_memory - self._buffer_bytes
        room //= max(len(self.chunked) - len(decoded), 1)
        for index, source in self.chunked.items():
            bounds = self.program.steps[index].bounds
            found[index] = predict_decoding(source, bounds, self.grid, self.layout.slots, room)
            if index in decoded:
                found[index] = found[index]._replace(decodes=decoded[index], cache_bytes=0)
        return found

    @cached_property
    def bundles(self) -> dict[str, int]:
        """How many chunks of each source are decoded as one, by its token."""
        # A bundle at a tile's end is copied in parts, so it has to be cached between them.
        cached = {entry.source.token: entry.cache_bytes for entry in self.decodings.values()}
        return {key: self._possible_bundles[key] if size else 1 for key, size in cached.items()}

    @property
    def cache_bytes(self) -> int:
        return sum(entry.cache_bytes for entry in self.decodings.values())

    @property
    def host_bytes(self) -> int:
        return self._buffer_bytes + self.cache_bytes

    @cached_property
    def listing_room(self) -> int:
        """The host memory that each of its listings may grow into."""
        spare = max(0, self.limits.host_memory - self.host_bytes)
        return (self.set_aside + spare) // max(1, len(self.program.listings))

    @property
    def set_aside(self) -> int:
        """The size of a listing is not known, so tiles and caches get only half of the memory."""
        return self.limits.host_memory // 2 if self.program.listings else 0

    @property
    def bytes_read(self) -> int:
        return sum(self.loaded_bytes(i) for i in self.program.loads if self.program.steps[i].source)

    @property
    def bytes_written(self) -> int:
        return sum(n.nbytes for n, sink in self.targets if sink)

    @property
    def repetition(self) -> float:
        """How many times each element is computed on average, because halos overlap."""
        steps = {index: step for index, step in enumerate(self.program.steps) if step.work}
        needed = sum(max(1, prod(step.lengths(self.grid.domain))) for step in steps.values())
        return sum(map(self.swept, steps)) / needed

    def swept(self, index: int) -> int:
        """Return how many elements all the tiles ask of a step. Halos count each time."""
        step = self.program.steps[index]
        return self.grid.swept(step.bounds, self.layout.lengths[index], step.domain)

    def loaded_bytes(self, index: int) -> int:
        step = self.program.steps[index]
        if index in self.layout.resident:
            return self.layout.resident[index]
        return self.swept(index) * step.node.dtype.itemsize

    @cached_property
    def assembly_bytes(self) -> int:
        """The memory in which write units are assembled, if tiles are not whole chunks."""
        grid = self.grid
        sizes = (s.dtype.itemsize for s in self.sinks if s and not grid.is_aligned(s.unit))
        return min(grid.write_units, self.layout.slots) * prod(grid.write_unit) * sum(sizes)

    @cached_property
    def _possible_bundles(self) -> dict[str, int]:
        """Reads can share bundles only if they all need the same span of the last axis."""
        lengths: dict[str, int] = {}
        spans: dict[str, tuple[LinkBounds, ...]] = {}
        for step, source in self.reads:
            if source.token not in spans:
                spans[source.token] = step.bounds[-1:]
                lengths[source.token] = self._bundle(step, source)
            elif spans[source.token] != step.bounds[-1:]:
                lengths[source.token] = 1
        return lengths

    def _bundle(self, step: Step, source: Source) -> int:
        if not (source.can_bundle and source.chunks):
            return 1
        last, lengths = step.bounds[-1], step.lengths(self.grid.tile)
        if last.past_edges or any(self.grid.counts[axis] > 1 for axis in last.axes):
            return 1
        most = chunks_in_a_task(source.chunk_bytes, prod(lengths) * source.dtype.itemsize)
        return min(most, ceil_div(lengths[-1], source.chunks[-1]))

    def _batch_bytes(self, unit: Shape, itemsize: int) -> int:
        """Return how many bytes one task encodes."""
        written = self.grid.tile if self.grid.is_aligned(unit) else self.grid.write_unit
        size = prod(unit) * itemsize
        return size * chunks_in_a_task(size, prod(written) * itemsize)

    @cached_property
    def _thread_bytes(self) -> int:
        """The bytes that one thread keeps for reading, decoding and encoding."""
        reading = min(max(self.layout.staged.values(), default=1), TASK_BYTES)
        chunks = [s.chunk_bytes * self._possible_bundles[s.token] for _, s in self.reads]
        units = [self._batch_bytes(s.unit, s.dtype.itemsize) for s in self.sinks if s and s.unit]
        encoding = 4 * max(units) + _ENCODER_STATE if units else 0
        return reading + 3 * max(chunks, default=0) + encoding

    @cached_property
    def _buffer_bytes(self) -> int:
        """The host memory that it takes, apart from the chunk cache."""
        layout, grid = self.layout, self.grid
        total = layout.staging_bytes + sum(layout.resident.values())
        total += self.threads * self._thread_bytes + sum(size for _, size in self.in_memory)
        if block := self.program.block:
            total += layout.slots * block.nbytes
        for node, _ in self.targets:
            if node.merged_axes and not node.is_listing:
                in_write_unit = all(grid.write_unit[a] >= grid.domain[a] for a in node.merged_axes)
                unfinished = node.state_bytes(grid.write_unit if in_write_unit else grid.domain)
                # Every slot may be turning its tile into a state at once.
                temporaries = (3 * layout.slots + 1) * node.buffer_bytes(grid.tile)
                total += unfinished + temporaries
        return total + self.assembly_bytes + self.set_aside
