"""A result that several passes need is kept, if that is cheaper than computing it again."""

from collections import Counter, defaultdict
from collections.abc import Collection
from math import prod

from clstream.graph.nodes import Node, ordered
from clstream.planning import cost
from clstream.planning.cuts import before_views
from clstream.planning.grouping import Goal, Goals, PassGrouping, is_given
from clstream.planning.limits import Limits
from clstream.planning.lowering import lower
from clstream.planning.steps import Step


def with_reuse(grouping: PassGrouping, limits: Limits) -> list[Goals]:
    """Return the goals of each pass, with more goals for the results that are worth keeping."""
    if len(grouping.groups) < 2:
        return grouping.groups
    reuse = _Reuse(grouping, limits)
    for goals in grouping.groups:
        reuse.add(goals)
    return [tuple(goals) for pass_ in reuse.passes for goals in pass_ if goals]


class _Reuse:
    """This visits the passes in order, and adds up the work that they repeat.

    When the repeats behind a result cost more than keeping it, the first pass that computed it
    keeps it. So a long chain is kept at intervals that suit the cost of its steps.
    """

    def __init__(self, grouping: PassGrouping, limits: Limits) -> None:
        self.passes: list[list[list[Goal]]] = []
        """For each group, the passes that were put before it, and then the group itself."""
        self._grouping, self._limits = grouping, limits
        self._kept: set[Node] = set()
        self._first: dict[Node, tuple[int, bool]] = {}
        """The group that first computed a node, and whether its tiles are those of the node."""
        self._times: Counter[Node] = Counter()
        self._spent: dict[Node, float] = defaultdict(float)

    def add(self, goals: Goals) -> None:
        roots = [goal.node for goal in goals]
        program = lower(roots, self._is_loaded)
        steps = {node: step for step in program.steps for node in (step.node, *step.fused)}
        seconds: dict[Node, float] = defaultdict(float)
        for step in program.steps:
            seconds[step.node] += cost.step_seconds(step, program.domain, self._limits)

        for node in self._handed_over(roots):
            is_mostly_used = node in steps and 2 * _size(steps[node], program.domain) >= node.size
            if is_mostly_used and self._is_worth_keeping(node, seconds):
                self._keep(node)

        for node in self._computed(roots):
            has_own_tiles = node in steps and _follows_tiles(steps[node], program.domain)
            self._first.setdefault(node, (len(self.passes), has_own_tiles))
            self._times[node] += 1
            self._spent[node] += seconds[node]
        self.passes.append([list(goals)])
        self._kept.update(goal.node for goal in goals if not goal.sink)

    def _is_loaded(self, node: Node) -> bool:
        return is_given(node) or node in self._kept

    def _computed(self, roots: Collection[Node]) -> list[Node]:
        return [node for node in ordered(roots, self._is_loaded) if not self._is_loaded(node)]

    def _handed_over(self, roots: list[Node]) -> list[Node]:
        """Return the results of earlier passes that the new work of this pass starts from."""
        nodes = self._computed(roots)
        used = [*roots, *(x for node in nodes if not self._times[node] for x in node.inputs)]
        found = {before_views(node, self._is_loaded) for node in used}
        return [node for node in nodes if node in found and self._times[node]]

    def _is_worth_keeping(self, node: Node, seconds: dict[Node, float]) -> bool:
        times, repeated = self._times[node], 0.0
        for x in ordered([node], self._is_loaded):
            if self._is_loaded(x):
                repeated += times * seconds[x]
            else:
                repeated += min(self._spent[x], self._times[x] * seconds[x])
        return repeated > cost.keeping_seconds(node, self._limits, reads=times)

    def _keep(self, node: Node) -> None:
        for x in self._computed([node]):
            self._times[x], self._spent[x] = 0, 0
        self._kept.add(node)
        index, has_own_tiles = self._first[node]
        if has_own_tiles:
            self.passes[index][-1].append(Goal(node))
        else:
            self.passes[index].insert(-1, [Goal(node)])


def _size(step: Step, domain: tuple[int, ...]) -> int:
    return prod(step.lengths(domain))


def _follows_tiles(step: Step, domain: tuple[int, ...]) -> bool:
    axes = [(bound.axis, bound.scale) for bound in step.bounds]
    return step.domain == domain and axes == [(axis, 1) for axis in range(len(domain))]
