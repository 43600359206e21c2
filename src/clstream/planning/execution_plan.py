"""An execution plan puts the passes in order, and says where their results are kept."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from clstream.graph.nodes import Node
from clstream.graph.regions import Region, Shape, size_of, whole
from clstream.planning.bricks import brick_shape
from clstream.planning.caching import with_caches
from clstream.planning.grouping import Goal, PassGrouping
from clstream.planning.limits import Limits
from clstream.planning.passes import Pass
from clstream.planning.slabs import Sweep, in_slabs


class Lifetime(NamedTuple):
    """A kept result is needed from the sweep that writes it until the last sweep that reads it."""

    node: Node
    region: Region
    first: int
    last: int

    @property
    def nbytes(self) -> int:
        return size_of(self.region) * self.node.dtype.itemsize


@dataclass(frozen=True)
class ExecutionPlan:
    """An execution plan is everything that a job will do.

    The `Planner` makes it, the `Runner` follows it, and the public `Plan` describes it.
    """

    grouping: PassGrouping
    passes: tuple[Pass, ...]
    sweeps: tuple[Sweep, ...]
    """The passes in the order in which they run. A pass that runs in slabs has several sweeps."""
    in_memory: frozenset[Node]
    """The kept results that need no scratch."""

    @property
    def goals(self) -> tuple[Goal, ...]:
        return self.grouping.goals

    @cached_property
    def kept(self) -> dict[Node, Pass]:
        """Each result that has no sink, with the pass that makes it."""
        return {node: pass_ for pass_ in self.passes for node in pass_.kept}

    @cached_property
    def gathered(self) -> set[Node]:
        """The results that several slabs fill. They are in scratch, so that a resume keeps each."""
        return {node for sweep in self.sweeps if sweep.gathers for node in sweep.pass_.kept}

    @cached_property
    def stage(self) -> tuple[Sweep, ...]:
        """The sweeps to run. If the job awaits some values, these end when it has found them."""
        if not self.grouping.awaited:
            return self.sweeps
        wanted = self.grouping.behind(self.grouping.awaited)
        ends = (i for i, sweep in enumerate(self.sweeps, 1) if wanted & set(sweep.pass_.kept))
        return self.sweeps[: max(ends, default=0)]

    @cached_property
    def lifetimes(self) -> list[Lifetime]:
        lifetimes = []
        last = dict.fromkeys(self.grouping.used_at_the_end, len(self.sweeps))
        for index, sweep in reversed(list(enumerate(self.sweeps))):
            for node in sweep.pass_.kept if sweep.begins else ():
                region = whole(node.shape) if node.merged_axes else sweep.held
                lifetimes.append(Lifetime(node, region, index, last.pop(node, index)))
            for node in self.grouping.behind(sweep.inputs):
                last.setdefault(node, index)
        return lifetimes

    @cached_property
    def bricks(self) -> dict[Node, Shape]:
        """The shape of the bricks in which each result is written to scratch."""
        readers = defaultdict(list)
        for pass_ in self.passes:
            for step in (pass_.program.steps[index] for index in pass_.program.loads):
                if not step.source:
                    readers[step.node].append((step, pass_.grid.tile))
        in_scratch = (node for node in self.kept if node not in self.in_memory)
        return {n: brick_shape(n, self.kept[n].grid.tile, readers[n]) for n in in_scratch}

    @property
    def device_bytes(self) -> int:
        return max((pass_.layout.device_bytes for pass_ in self.passes), default=0)

    @cached_property
    def host_bytes(self) -> int:
        cuts = self.in_memory - self.grouping.in_memory
        kept = self._bytes_by_sweep(life for life in self.lifetimes if life.node in cuts)
        sizes = (sweep.pass_.host_bytes + n for sweep, n in zip(self.sweeps, kept, strict=False))
        return self.grouping.memory_bytes + max(sizes, default=0)

    @cached_property
    def scratch_bytes(self) -> int:
        """The most that scratch holds at one time."""
        in_scratch = (life for life in self.lifetimes if life.node not in self.in_memory)
        return max(self._bytes_by_sweep(in_scratch))

    def _bytes_by_sweep(self, lifetimes: Iterable[Lifetime]) -> list[int]:
        changes = [0] * (len(self.sweeps) + 2)
        for life in lifetimes:
            changes[life.first] += life.nbytes
            changes[life.last + 1] -= life.nbytes
        return list(accumulate(changes))


def arranged(
    grouping: PassGrouping, passes: Sequence[Pass], limits: Limits, stored: Collection[str]
) -> ExecutionPlan:
    """Order the passes so that results are freed early, and find a place for each result."""
    ordered = with_caches(_depth_first(grouping, passes))
    sweeps = tuple(Sweep.of(pass_) for pass_ in ordered)
    plan = ExecutionPlan(grouping, ordered, sweeps, frozenset(grouping.in_memory))
    plan = ExecutionPlan(grouping, ordered, sweeps, _in_memory(plan, limits))
    if plan.scratch_bytes <= limits.host_memory // 4:
        return plan
    undivided = [node for node in plan.kept if node in plan.in_memory or node.key in stored]
    plan = replace(plan, sweeps=in_slabs(grouping, ordered, undivided))
    return replace(plan, in_memory=plan.in_memory - plan.gathered)


def _depth_first(grouping: PassGrouping, passes: Sequence[Pass]) -> list[Pass]:
    """Put each pass as near as possible to the first pass that needs it."""
    makers: Mapping[Node, int] = {n: i for i, pass_ in enumerate(passes) for n in pass_.kept}
    inputs = (grouping.behind(pass_.kept_inputs) for pass_ in passes)
    needs = [sorted({makers[node] for node in used if node in makers}) for used in inputs]
    needed = {index for indices in needs for index in indices}
    done: dict[int, None] = {}
    stack = [index for index in reversed(range(len(passes))) if index not in needed]
    stack += sorted(makers[node] for node in grouping.behind(grouping.awaited))[::-1]
    while stack:
        if waiting := [index for index in needs[stack[-1]] if index not in done]:
            stack += reversed(waiting)
        else:
            done[stack.pop()] = None
    return [passes[index] for index in done]


def _in_memory(plan: ExecutionPlan, limits: Limits) -> frozenset[Node]:
    """A small result stays in memory, if every pass leaves room for it while it is needed."""
    grouping = plan.grouping
    free = [
        min(limits.host_memory // 4, limits.host_memory - sweep.pass_.host_bytes)
        - grouping.memory_bytes
        for sweep in plan.sweeps
    ]
    in_memory = set(grouping.in_memory)
    for life in sorted(plan.lifetimes, key=lambda life: life.nbytes):
        during = slice(life.first, life.last + 1)
        may_stay = life.node not in in_memory and not grouping.needs_scratch(life.node)
        if may_stay and life.nbytes <= min(free[during]):
            in_memory.add(life.node)
            free[during] = [room - life.nbytes for room in free[during]]
    return frozenset(in_memory)
