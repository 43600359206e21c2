"""Grouping finds the results that need a pass, and which of them can share one."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import NamedTuple

from clstream.graph.io import Sink
from clstream.graph.kinds.custom import Custom
from clstream.graph.kinds.maps import Map
from clstream.graph.kinds.reductions import Count
from clstream.graph.kinds.windows import Window
from clstream.graph.late import Finished
from clstream.graph.nodes import Host, Node, Read, Reread, ordered
from clstream.graph.regions import Shape
from clstream.planning.limits import Limits
from clstream.planning.tiling import common_unit
from clstream.units import GIB


class Goal(NamedTuple):
    """A goal is a node that a job or a pass has to compute, and the place for its values."""

    node: Node
    sink: Sink | None = None
    """This is None for a result that the job keeps, for a later pass or for the caller."""

    @property
    def domain(self) -> Shape:
        return self.node.shape if self.sink else self.node.domain


Goals = tuple[Goal, ...]
"""Goals that have the same domain, so that one pass can compute them all."""


def is_given(node: Node) -> bool:
    """Return whether a pass can load the node, although no pass computes it."""
    return isinstance(node, Read | Host | Reread)


@dataclass
class _Group:
    level: int
    """How many passes, one after another, it has to wait for."""
    unit: Shape
    goals: list[Goal] = field(default_factory=list)


class PassGrouping:
    """A grouping has the fewest passes that a job can have. The `Planner` may divide them further.

    A pass has to end at a node that is `materialized`, such as a reduction, and at each of `cuts`.
    The `ExecutionPlan` holds the grouping.
    """

    def __init__(self, goals: Sequence[Goal], cuts: Collection[Node], limits: Limits) -> None:
        self.goals, self._limits = tuple(goals), limits
        self.nodes = {node: node for node in ordered(goal.node for goal in goals)}
        """Every node, after its inputs. The outline of a node finds the whole node here."""
        reread = (x for node in self.nodes if isinstance(node, Reread) for x in node.inputs)
        whole = {*cuts, *(x for x in reread if not isinstance(x, Read))}
        whole.update(_costly_side_inputs(self.nodes))
        self.materialized = {
            node: None
            for node in self.nodes
            if (node.materialized or node in whole)
            and not isinstance(node, Host | Reread)
            and node.size
        }
        self.returned = [goal.node for goal in goals if goal.sink is None]
        self.in_memory, self.memory_bytes = self._kept_in_memory(set(self.returned))
        self.direct = [g for g in goals if g.sink and g.node.size and self._is_at_hand(g.node)]
        """The outputs that the host writes at the end, from values in its memory."""
        self.groups = self._grouped()
        self.in_memory.update(self.returned)

    @cached_property
    def used_at_the_end(self) -> set[Node]:
        # A pick that is returned is the result of a pass of its own.
        picks = {node for node in self.returned if isinstance(node, Reread)}
        others = [node for node in self.returned if node not in picks]
        return picks | self.behind([*others, *(goal.node for goal in self.direct)])

    @cached_property
    def awaited(self) -> list[Node]:
        """The values that can be found now, if the job has to plan again once it knows them."""
        has_guesses = any(node.provisional for node in self.nodes)
        return [x for x in self.returned if has_guesses and x.on_host and not x.provisional]

    def behind(self, used: Iterable[Node]) -> set[Node]:
        """Return the results of passes that these nodes are, or that the host makes them from."""
        nodes = (self.nodes[node] for node in used)
        found = ordered(nodes, stop=lambda node: not isinstance(node, Host | Reread))
        return {node for node in found if not isinstance(node, Host | Reread)}

    def needs_scratch(self, node: Node) -> bool:
        """Return whether the node is sure to be in scratch, if it is kept."""
        if node in self.in_memory:
            return False
        return node in self.materialized or not self._limits.may_stay_in_memory(node.nbytes)

    def unit(self, goals: Goals) -> Shape:
        """Return the smallest region that a pass can finish for all these goals at once."""
        return common_unit(goals[0].domain, [self._unit(goal) for goal in goals])

    def purpose(self, node: Node) -> str:
        """Return what a kept node is for. Counts are only a means to some statistic."""
        if not isinstance(node, Count):
            return node.name
        return f"counts for {self._statistics.get(node, 'percentiles')}"

    @cached_property
    def _statistics(self) -> dict[Node, str]:
        hosts = (n for n in self.nodes if isinstance(n, Host) and n.name not in ("digits", "view"))
        return {x: node.name for node in reversed(list(hosts)) for x in node.inputs}

    def _is_at_hand(self, node: Node) -> bool:
        return isinstance(node, Host) or node in self.in_memory

    def _kept_in_memory(self, returned: set[Node]) -> tuple[set[Node], int]:
        """Return the materialized nodes that need no scratch, and their bytes under the cap."""
        for_host = {x for node in self.nodes if isinstance(node, Host) for x in node.inputs}
        kept = {
            node
            for node in self.materialized
            if node in for_host or node in returned or not node.shape
        }
        used = sum(node.nbytes for node in kept - returned)
        used += sum(x.value.nbytes for x in self.nodes.keys() - returned if isinstance(x, Finished))
        # Only scratch keeps the finished part of a pass, and a user's function may be slow.
        may_resume = any(sink and sink.path for _, sink in self.goals)
        optional = (node for node in self.materialized if not (may_resume and _calls(node)))
        for node in sorted(optional, key=lambda node: node.nbytes):
            if node not in kept and self._limits.may_stay_in_memory(node.nbytes, beside=used):
                kept.add(node)
                used += node.nbytes
        return kept, used

    def _grouped(self) -> list[Goals]:
        by_domain: dict[object, dict[int, list[_Group]]] = defaultdict(lambda: defaultdict(list))
        groups: list[_Group] = []

        def place(goal: Goal, levels: Sequence[int]) -> None:
            """Add the goal to a group at one of these levels, or start one at the last of them."""
            unit = self.unit((goal,))
            alike = by_domain[goal if _calls(goal.node) and not goal.sink else goal.domain]
            for group in (g for level in levels for g in alike[level]):
                joint = common_unit(goal.domain, [group.unit, unit])
                if prod(joint) <= max(
                    prod(unit), prod(group.unit), self._limits.host_memory // 1024
                ):
                    group.unit = joint
                    group.goals.append(goal)
                    return
            groups.append(_Group(levels[-1], unit, [goal]))
            alike[levels[-1]].append(groups[-1])

        waits: dict[Node, int] = {}
        known = 0
        for node in sorted(self.nodes, key=lambda node: node.provisional):
            # What depends on a guess comes after the passes that find the real values.
            waits[node] = max([known * node.provisional, *(waits[x] for x in node.inputs)])
            if node in self.materialized:
                place(Goal(node), [waits[node]])
                waits[node] += 1
            if node in self.awaited:
                known = max(known, waits[node])
        # Nothing waits for the job's own goals, so they may join any later pass.
        last = [
            g for g in dict.fromkeys(self.goals) if g.node.size and not self._is_at_hand(g.node)
        ]
        highest = max(waits.values(), default=0)
        for goal in sorted(last, key=lambda goal: -waits[goal.node]):
            place(goal, range(highest, waits[goal.node] - 1, -1))
        return [tuple(group.goals) for group in sorted(groups, key=lambda group: group.level)]

    def _unit(self, goal: Goal) -> Shape | None:
        """A reduction that is too large to keep unfinished is done a few whole lines at a time."""
        node = goal.node
        if goal.sink:
            return goal.sink.unit
        if node.state_bytes(node.domain) > min(self._limits.host_memory // 16, GIB):
            return tuple(n if axis in node.merged_axes else 1 for axis, n in enumerate(node.domain))
        return None


def _calls(node: Node) -> bool:
    """Return whether the node keeps the results of a user's function. It has a pass of its own."""
    return any(x.block for x in node.inputs)


def _costly_side_inputs(nodes: Collection[Node]) -> list[Node]:
    """Filtered arrays that are broadcast, such as a smoothed flat field, are computed once."""
    costly: set[Node] = set()
    for node in nodes:
        if not node.materialized and (
            isinstance(node, Window | Custom) or costly & set(node.inputs)
        ):
            costly.add(node)
    maps = (node for node in nodes if isinstance(node, Map))
    return [x for node in maps for x in node.inputs if x in costly and 4 * x.size <= node.size]
