"""A job keeps results between its passes, in memory or in scratch."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clstream.graph.io import Sink, Source
from clstream.graph.nodes import Host, HostSource, Node, Read, Reread, ordered
from clstream.graph.regions import Region, overlap, whole
from clstream.graph.results import Merged
from clstream.planning.execution_plan import ExecutionPlan
from clstream.planning.steps import TileProgram
from clstream.runtime.collectors import InMemory
from clstream.runtime.memo import Memo
from clstream.runtime.resume.job_state import JobState
from clstream.runtime.scheduler import PassInputs
from clstream.storage.adapters.memory_source import memory_source
from clstream.storage.io.cache import ChunkCache
from clstream.storage.output.scratch import ScratchName


class Target(NamedTuple):
    """A target says where one result of a pass goes, and what is missing there."""

    node: Node
    place: Sink | InMemory
    missing: list[Region]
    """These are regions of the pass's domain."""


class Results:
    """The `Runner` holds the results. It asks them what is missing, and what a pass should load.

    An earlier run may have kept a result in the other place. That work is used too.
    """

    def __init__(self, plan: ExecutionPlan, job_state: JobState, memo: Memo) -> None:
        self.values: dict[Node, NDArray[Any]] = {}
        self.in_scratch: dict[Node, ScratchName] = {}
        self._plan, self._job_state, self._memo = plan, job_state, memo
        self._nodes = plan.grouping.nodes
        self._found = {(name.key, name.slab): name for name in job_state.found_in_scratch()}

    def value(self, wanted: Node) -> NDArray[Any]:
        """Return a result that is in memory or gathered, or that the host computes from those."""
        gathered = self._plan.gathered
        for node in ordered([self._nodes[wanted]], lambda x: x in self.values or x in gathered):
            if node in gathered and node not in self.values:
                self.values[node] = _loaded(self._source(node))
            if node not in self.values:
                assert isinstance(node, Host)
                inputs = [self.values[x] for x in node.inputs]
                self.values[node] = node.evaluate(*inputs)
                self._memo.note(node, self.values[node])
                if node.checks:
                    numbers = [x.item() for x in inputs]
                    self._job_state.counts.test(node, self.values[node].item(), numbers)
        return self.values[wanted]

    def is_finished(self, node: Node, region: Region) -> bool:
        """Return whether an earlier run finished this part of a result. Nothing is begun."""
        if self._nodes[node].provisional:
            return False
        name = self._name(node, region)
        is_in_scratch = (node.key, name.slab) in self._found and not self._missing(
            node, name, region
        )
        if node in self.values or (is_in_scratch and node not in self._plan.in_memory):
            return True
        if is_in_scratch:
            self.values[node] = _loaded(self._job_state.scratch_source(name))
        elif node in self._plan.in_memory or self._may_load(node, name):
            if (saved := self._job_state.saved(node.key)) is None:
                return False
            self._take(node, name, saved)
        else:
            return False
        return True

    def target(self, node: Node, region: Region, is_needed: bool) -> Target:
        """Return the place for a result of a sweep over `region`."""
        if node in self._plan.in_memory or not is_needed:
            missing = [region] if is_needed and node not in self.values else []
            return Target(node, InMemory(node, whole(node.shape)), missing)
        name = self.in_scratch[node] = self._name(node, region)
        return Target(node, self._sink(node, name), self._missing(node, name, region))

    def keep(self, targets: Sequence[Target], region: Region) -> None:
        """Record what is whole only at the end of its pass: a result in memory, or a reduction."""
        for node, place, _ in sorted(targets, key=lambda target: bool(target.node.merged_axes)):
            if node.merged_axes and self._plan.grouping.awaited:
                # It may say that a round's state is final, so that state goes on record first.
                self._job_state.flush()
            if not isinstance(place, Sink):
                self.values[node] = place.value
                self._job_state.save(node.key, place.value)
                self._memo.note(node, place.value)
            elif isinstance(node, Merged):
                self._job_state.finished(place, node.kept(region))

    def free(self, node: Node) -> None:
        """Remove a result that no later pass uses. The smallest ones stay on disk for a resume."""
        self.values.pop(node, None)
        if name := self.in_scratch.pop(node, None):
            self._job_state.discard(name)
        if not self._nodes[node].on_host:
            self._job_state.discard_saved(node.key)

    def inputs(self, program: TileProgram, used: Collection[Node]) -> PassInputs:
        """Return the program's files and numbers, and the kept arrays that a sweep has `used`."""
        loads = [program.steps[index] for index in program.loads]
        kept = {step.node for step in loads if not step.source}.intersection(used)
        sources = {step.node.key: step.source for step in loads if step.source}
        sources |= {node.key: self._source(self._nodes[node]) for node in kept}
        return PassInputs(sources, {node.key: self.value(node) for node in program.numbers})

    def _source(self, node: Node) -> Source:
        if isinstance(node, Reread):
            return node.source(*map(self._source, node.inputs))
        if isinstance(node, HostSource):
            return node.source(*map(self.value, node.inputs))
        if isinstance(node, Host) or node in self.values:
            return memory_source(self.value(node), node.key)
        if isinstance(node, Read) and node not in self.in_scratch:
            return node.source
        return self._job_state.scratch_source(self.in_scratch[node])

    def _name(self, node: Node, region: Region) -> ScratchName:
        """A file that an earlier run began keeps its bricks."""
        slab = None if region == whole(node.domain) or node in self._plan.gathered else region
        brick = self._plan.bricks.get(node, node.shape)
        planned = ScratchName(node.key, slab, None if brick == node.shape else brick)
        return self._found.get((node.key, slab), planned)

    def _sink(self, node: Node, name: ScratchName) -> Sink:
        return self._job_state.scratch_sink(name, node.shape, node.dtype)

    def _missing(self, node: Node, name: ScratchName, region: Region) -> list[Region]:
        missing = self._job_state.remaining(self._sink(node, name))
        if isinstance(node, Merged):
            return [region] if within(missing, node.kept(region)) else []
        return within(missing, region)

    def _may_load(self, node: Node, name: ScratchName) -> bool:
        """No pass has started yet, so all of the host's memory is free."""
        return not name.slab and node.nbytes <= self._plan.passes[0].limits.host_memory

    def _take(self, node: Node, name: ScratchName, saved: NDArray[Any]) -> None:
        if node in self._plan.in_memory:
            self.values[node] = saved
            return
        self._found[node.key, None] = name
        sink = self._sink(node, name)
        for task in self._job_state.writer(sink).write(whole(node.shape), saved):
            task()
        self._job_state.finished(sink, whole(node.shape))


def within(regions: Sequence[Region], region: Region) -> list[Region]:
    """Return the parts of these regions that lie in `region`."""
    return [part for part in (overlap(other, region) for other in regions) if all(part)]


def _loaded(source: Source) -> NDArray[Any]:
    value = np.empty(source.shape, source.dtype)
    with source.open(ChunkCache(0)) as reader:
        for task in reader.read(whole(source.shape), value):
            task()
    return value
