"""The planner turns goals and limits into passes, and divides a pass where that is quicker."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import inf

from clstream.graph.nodes import Node, Read, outline
from clstream.graph.regions import Shape, periods, whole
from clstream.planning import cost
from clstream.planning.cuts import Cuts, Division
from clstream.planning.dicing import with_dicing
from clstream.planning.execution_plan import ExecutionPlan, arranged
from clstream.planning.expansion import expand
from clstream.planning.grouping import Goal, Goals, PassGrouping, is_given
from clstream.planning.limits import Limits
from clstream.planning.lowering import lower
from clstream.planning.passes import Pass
from clstream.planning.refusals import NoFitError, budget_error, refuse_doubles
from clstream.planning.reuse import with_reuse
from clstream.planning.steps import TileProgram
from clstream.planning.tiling import Fit, excess, fit

# A pass that repeats its work or its decoding less than this many times is left whole.
_WASTEFUL = 1.5
# A division has to save this share of the time, because the prices are rough.
_LEAST_GAIN = 0.1
# Pricing a longer chain of windows takes a long time, so its parts are priced first.
_MOST_STEPS = 128
_SHORT_HALO = 16


def make_plan(goals: Sequence[Goal], limits: Limits, stored: Collection[str] = ()) -> ExecutionPlan:
    """Plan a job. `stored` has the keys of the results that an earlier run began to keep."""
    try:
        plan = _planned(goals, limits, stored)
    except NoFitError as failure:
        raise budget_error(failure, limits, lambda caps: _planned(goals, caps, stored)) from None
    for pass_ in plan.passes:
        for index, region in pass_.program.regions(whole(pass_.program.domain)).items():
            if source := pass_.program.steps[index].source:
                for _, piece in periods(region, source.shape):
                    source.require(piece)
    for node in (node for node in plan.grouping.nodes if node.block):
        for x in (x for x in node.inputs if isinstance(x, Read)):
            x.source.require(whole(x.shape))
    return plan


def _planned(goals: Sequence[Goal], limits: Limits, stored: Collection[str]) -> ExecutionPlan:
    """Plan with the quickest kernels, or with the most frugal ones if those do not fit."""
    expanding = partial(expand, [goal.node for goal in goals], limits.table_room, limits.doubles)
    quick = expanding()
    try:
        return _planned_as(quick, goals, limits, stored)
    except NoFitError:
        if all(node.frugal() is node for node in quick.values()):
            raise
    return _planned_as(expanding(frugal=True), goals, limits, stored)


def _planned_as(
    expanded: Mapping[Node, Node], goals: Sequence[Goal], limits: Limits, stored: Collection[str]
) -> ExecutionPlan:
    goals = [Goal(expanded[node], sink) for node, sink in goals]
    plan = Planner(PassGrouping(goals, (), limits), limits).plan(stored)
    # Under another budget the cuts fall elsewhere, but finished work must still be used.
    earlier = [node for node in plan.grouping.nodes if node.key in stored]
    if all(node in plan.kept for node in earlier):
        return plan
    return Planner(PassGrouping(goals, earlier, limits), limits).plan(stored)


class Planner:
    """The planner finds the quickest passes for each group of a `PassGrouping`.

    It prices a group as one pass. If that pass does not fit or repeats much of its work, it divides
    the pass in two, treats each part in the same way, and takes whichever plan is quicker.
    """

    def __init__(self, grouping: PassGrouping, limits: Limits) -> None:
        self._grouping, self._limits = grouping, limits
        room = max(1, limits.host_memory - grouping.memory_bytes)
        self._pass_limits = replace(limits, host_memory=room)
        self._kept: set[Node] = set()
        self._fits: dict[Hashable, Fit] = {}

    def plan(self, stored: Collection[str]) -> ExecutionPlan:
        passes = []
        for goals in with_reuse(self._grouping, self._limits):
            fits = self._quickest(goals, frozenset(), is_part=False)
            self._kept |= _kept_by(fits)
            for best, nearest in fits:
                if not best:
                    raise NoFitError(nearest, self._grouping.memory_bytes)
                passes.append(with_dicing(best))
        return arranged(self._grouping, passes, self._limits, stored)

    def _quickest(self, goals: Goals, cuts: frozenset[Node], is_part: bool = True) -> list[Fit]:
        """Return the passes for these goals. Earlier parts of the group have kept `cuts`."""

        def is_kept(node: Node) -> bool:
            return node in cuts or node in self._kept

        def is_loaded(node: Node) -> bool:
            return is_given(node) or is_kept(node)

        if not (goals := tuple(goal for goal in goals if goal.sink or not is_kept(goal.node))):
            return []
        program = self._with_places(lower([node for node, _ in goals], is_loaded), goals, is_kept)
        ways = Cuts(goals, program, is_loaded)
        # In one pass, unrelated goals need their scratch at the same time.
        if program.in_scratch and len(unrelated := ways.unrelated()) > 1:
            return self._in_turn(unrelated, cuts)
        is_long = len(program.steps) > _MOST_STEPS and max(program.halo, default=0) > _SHORT_HALO
        if is_long and not is_part:
            # Halos stop growing at the length of an axis, so even a long chain may waste nothing.
            undivided = self._fit(program, goals).best
            is_long = not undivided or undivided.repetition > _WASTEFUL
        if is_long and self._limits.spare_scratch and (divisions := ways.of_work()):
            parts = self._in_turn(divisions[0], cuts)
            if len(parts) > len(divisions[0]) or _seconds(parts) == inf:
                return parts
            return _quicker([self._fit(program, goals)], parts)
        best = [found := self._fit(program, goals)]
        for division in self._promising(found, ways, goals):
            parts = self._in_turn(division, cuts)
            if _seconds(parts) == inf and not found.best:
                return parts
            best = _quicker(best, parts)
        return best

    def _in_turn(self, division: Division, cuts: frozenset[Node]) -> list[Fit]:
        fits: list[Fit] = []
        for goals in division:
            fits += (found := self._quickest(goals, cuts))
            if not all(best for best, _ in found):
                break
            cuts |= _kept_by(found)
        return fits

    def _promising(self, found: Fit, ways: Cuts, goals: Goals) -> list[Division]:
        """Return the divisions that could save more than it costs to keep their results."""
        if not (pass_ := found.best):
            return ways.of_work() or ways.of_layout(())
        if pass_.tiles == 1:  # It repeats nothing.
            return []
        decodes = {d.source.token: d.decodes / d.chunks for d in pass_.decodings.values()}
        reads = [step.node for step, s in pass_.reads if decodes.get(s.token, 1) > _WASTEFUL]
        divisions = ways.of_layout(reads) if reads else []
        if pass_.repetition > _WASTEFUL:
            divisions += ways.of_work()
        waste = _seconds([found]) * (1 - 1 / max(pass_.repetition, *decodes.values(), 1))
        # Hundreds of buffers can leave room only for tiles that are too small to be quick.
        if len(pass_.program.steps) > _MOST_STEPS and not divisions and pass_.tiles > _MOST_STEPS:
            divisions, waste = ways.of_work(), _seconds([found])
        return [d for d in divisions if self._keeping_seconds(d, goals) < waste]

    def _keeping_seconds(self, division: Division, goals: Goals) -> float:
        added = {goal for part in division for goal in part}.difference(goals)
        keeping = sum(cost.keeping_seconds(node, self._limits, reads=1) for node, _ in added)
        return keeping + cost.PASS

    def _with_places(
        self, program: TileProgram, goals: Goals, is_kept: Callable[[Node], bool]
    ) -> TileProgram:
        """Tell a program which of its arrays are kept, and which of those are in scratch."""
        steps = list(program.steps)
        loads = [index for index in program.loads if is_kept(steps[index].node)]
        for index in loads:
            # A file that has been copied is no longer read.
            steps[index] = replace(steps[index], node=outline(steps[index].node))
        results = (i for i, goal in zip(program.results, goals, strict=True) if not goal.sink)
        in_scratch = [i for i in (*loads, *results) if self._grouping.needs_scratch(steps[i].node)]
        return replace(program, steps=tuple(steps), in_scratch=frozenset(in_scratch))

    def _fit(self, program: TileProgram, goals: Goals) -> Fit:
        """Find the tiles of a pass. The rounds of a loop are alike, so they share one search."""
        if not self._limits.doubles:
            refuse_doubles(program)
        sinks, unit = tuple(sink for _, sink in goals), self._grouping.unit(goals)
        likeness = _likeness(program, unit), *(s and (s.unit, s.path is None) for s in sinks)
        if alike := self._fits.get(likeness):
            pass_ = Pass(program, sinks, (alike.best or alike.nearest).grid, self._pass_limits)
            if (excess(pass_) <= 1) == bool(alike.best):
                return Fit(alike.best and pass_, pass_)
        found = fit(program, sinks, self._pass_limits, unit)
        if (found.best or found.nearest).program is program:
            self._fits[likeness] = found
        return found


def _likeness(program: TileProgram, unit: Shape) -> tuple[object, ...]:
    """Return what the choice of tiles depends on."""
    steps = tuple(
        (
            (step.role, type(step.node), step.domain, step.work, step.box),
            step.node.buffer_bytes(step.domain),
            tuple(replace(b, low=0, high=b.high - b.low) for b in step.bounds),
            tuple(index for index, _ in step.arrays),
            (s := step.source) and (s.chunks, s.brick, s.order, bool(s.files)),
        )
        for step in program.steps
    )
    return steps, program.results, program.in_scratch, program.block, unit


def _kept_by(fits: Sequence[Fit]) -> set[Node]:
    return {node for found in fits for node, sink in found.nearest.targets if not sink}


def _seconds(fits: Sequence[Fit]) -> float:
    return sum(cost.seconds(best) + cost.PASS if best else inf for best, _ in fits)


def _quicker(best: list[Fit], divided: list[Fit]) -> list[Fit]:
    return divided if _seconds(divided) < (1 - _LEAST_GAIN) * _seconds(best) else best
