"""A cut divides one pass into several, by keeping the arrays that cross it.

This module only proposes ways to divide a pass. The planner prices them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain

from clstream.graph.kinds.maps import Map
from clstream.graph.kinds.views import Concatenate, View
from clstream.graph.nodes import Node, ordered
from clstream.graph.regions import Shape
from clstream.planning.grouping import Goal, Goals
from clstream.planning.steps import TileProgram

Division = list[Goals]
"""The goals of passes that run one after another, and together replace one pass."""

# For a pass of at most this many nodes, the two best places for a cut are both priced.
_FEW_NODES = 8
_MANY_NODES = 128


class Cuts:
    """Cuts are the ways to divide one pass. The `Planner` makes them for each pass it tries."""

    def __init__(
        self, goals: Goals, program: TileProgram, is_loaded: Callable[[Node], bool]
    ) -> None:
        self._goals, self._program, self._is_loaded = goals, program, is_loaded
        self._nodes = ordered((goal.node for goal in goals), stop=is_loaded)
        self._computed = [node for node in self._nodes if not is_loaded(node)]

    def unrelated(self) -> Division:
        """Return the goals in sets that share neither a computation nor much of an input."""
        return self._sets(lambda node, x: not self._is_loaded(x) or _is_main_input(node, x))

    def of_work(self) -> list[Division]:
        """Return ways to shorten the chains of a pass, or to lower their number. Best first."""
        if len(sets := self._sets(lambda node, x: not self._is_loaded(x))) > 1:
            return [_halves(sets)]
        inner = self._inner()
        joins = (node for node in reversed(self._computed) if isinstance(node, Concatenate))
        for join in joins:
            if len(parts := [x for x in join.inputs if x in inner]) > 2:
                return [self._keeping(parts)]
        if inner:
            return list(map(self._keeping, self._narrow_places(inner)))
        return [_halves([(goal,) for goal in self._in_order()])] if len(self._goals) > 1 else []

    def of_layout(self, reads: Iterable[Node]) -> list[Division]:
        """Return ways to free the tiles from the chunks of these `reads`, or of the outputs.

        The first pass then follows the chunks of the input, and the second follows the outputs.
        """
        last = [goal.node if goal.sink else _main_input(goal.node) for goal in self._goals]
        own = {goal.node for goal in self._goals if not goal.sink}
        choices = [
            [node for node in reads if node not in own],
            [node for node in map(self._before_views, last) if not self._is_loaded(node)],
        ]
        return [self._keeping(kept) for kept in choices if kept and own.isdisjoint(kept)]

    def _before_views(self, node: Node) -> Node:
        return before_views(node, self._is_loaded)

    def _keeping(self, nodes: Sequence[Node]) -> Division:
        alike: dict[Shape, list[Goal]] = defaultdict(list)
        for node in filter(set(nodes).__contains__, self._nodes):
            alike[node.shape].append(Goal(node))
        return [*map(tuple, alike.values()), self._goals]

    def _in_order(self) -> list[Goal]:
        position = {node: index for index, node in enumerate(self._nodes)}
        return sorted(self._goals, key=lambda goal: position[goal.node])

    def _sets(self, is_tied: Callable[[Node, Node], bool]) -> Division:
        """Return the goals in connected sets. `is_tied` says if a node is tied to its input."""
        if len(self._goals) == 1:
            return [self._goals]
        ties: dict[Node, list[Node]] = defaultdict(list)
        for node in self._computed:
            for x in (x for x in node.inputs if is_tied(node, x)):
                ties[node].append(x)
                ties[x].append(node)
        sets: dict[Node, list[Goal]] = defaultdict(list)
        first: dict[Node, Node] = {}
        for goal in self._goals:
            reached = [goal.node]
            while reached:
                if (node := reached.pop()) not in first:
                    first[node] = goal.node
                    reached += ties[node]
            sets[first[goal.node]].append(goal)
        return list(map(tuple, sets.values()))

    def _inner(self) -> dict[Node, None]:
        """Return the nodes that are worth keeping, in order."""
        used = {x for node in self._computed for x in node.inputs}
        inner = [node for node in self._computed if node in used and node.size]
        # What follows from the loads element by element is quicker to compute again.
        cheap = {node for node in self._nodes if self._is_loaded(node)}
        for node in self._computed:
            if isinstance(node, Map | View) and cheap.issuperset(node.inputs):
                cheap.add(node)
        costly = [node for node in inner if node not in cheap]
        return dict.fromkeys(costly or (node for node in inner if not isinstance(node, View)))

    def _narrow_places(self, inner: dict[Node, None]) -> Iterator[list[Node]]:
        """Yield the nodes that cross a cut. It is near the middle, where few bytes cross."""
        reach = self._reaches()
        nodes = sorted(self._computed, key=lambda node: (node not in inner, -reach[node]))
        last_use = {x: place for place, node in enumerate(nodes) for x in node.inputs}
        # A cut at `place` comes after the node that is there.
        changes = [0] * (len(nodes) + 1)
        for place, node in enumerate(nodes[: len(inner)]):
            changes[place] += node.nbytes
            changes[last_use[node]] -= node.nbytes
        crossing = list(accumulate(changes))
        progress = [place / len(inner) - reach[nodes[place]] for place in range(len(inner))]
        middle, extent = (progress[0] + progress[-1]) / 2, progress[-1] - progress[0] or 1

        def penalty(place: int) -> tuple[float, float]:
            distance = abs(progress[place] - middle) / extent
            return crossing[place] * (1 if distance <= 1 / 4 else 4), distance

        places = [p for p in range(len(inner)) if self._before_views(nodes[p]) is nodes[p]]
        if len(inner) > _MANY_NODES:
            # Parts of very unequal length would make the time of planning quadratic.
            places = [p for p in places if 1 / 4 <= p / len(inner) <= 3 / 4] or places
        best = sorted(places or range(len(inner)), key=penalty)
        for place in best[: 2 if len(nodes) <= _FEW_NODES else 1]:
            yield [node for node in nodes[: place + 1] if last_use[node] > place]

    def _reaches(self) -> dict[Node, int]:
        """Return the halo of each node that a result needs, summed over the axes."""
        element = (1,) * len(self._program.domain)
        reach: dict[Node, int] = defaultdict(int)
        for step in self._program.steps:
            for x, links in ((operand.node, operand.links) for operand in step.operands):
                lengths = (link.bound(step.bounds).length(element, link.length) for link in links)
                reach[x] = max(reach[x], sum(lengths) - len(links))
        # An input never comes after the node that uses it, also behind a slice or in a fusion.
        for node in reversed(self._computed):
            for x in node.inputs:
                reach[x] = max(reach[x], reach[node])
        return reach


def before_views(node: Node, is_loaded: Callable[[Node], bool]) -> Node:
    """Return the array behind a transpose or a broadcast. It is the better one to keep."""
    while type(node) is View and node.inputs[0].size <= node.size and not is_loaded(node):
        node = node.inputs[0]
    return node


def _main_input(node: Node) -> Node:
    return max(node.inputs, key=lambda x: x.size, default=node)


def _is_main_input(node: Node, x: Node) -> bool:
    """Return False for a small side input, and for an array of which a small part is taken."""
    return 4 * x.size > node.size and not (isinstance(node, View) and x.size >= 2 * node.size)


def _halves(sets: Division) -> Division:
    middle = len(sets) // 2
    return [tuple(chain(*sets[:middle])), tuple(chain(*sets[middle:]))]
