"""Settling replaces the late nodes of a graph, so that the planner sees only ordinary ones."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from clstream.errors import JobError, blame
from clstream.graph.kinds.views import View
from clstream.graph.late import Late
from clstream.graph.links import broadcast_links
from clstream.graph.nodes import Node

Lookup = Callable[[Node], NDArray[Any] | None]
"""It returns the value of an awaited node, or None if that is not known yet."""


class SettledGraph:
    """This is a job's graph for one plan. `Stages` makes a new one whenever it knows more.

    A late node whose values are `known` is replaced with its real graph, which is remembered in
    `built`. Any other is replaced with a guess, and all that depends on a guess is `provisional`.
    Each node that is `carried` from an earlier stage is replaced with the one given for it.
    """

    def __init__(
        self,
        roots: Sequence[Node],
        known: Lookup,
        built: dict[Node, Node],
        carried: Mapping[Node, Node],
    ) -> None:
        self._known, self._built, self._carried = known, built, carried
        self._guesses: dict[Node, Node] = {}
        self.real = set(_walk(roots, self._real_inputs))
        """The nodes that the job has, whatever the awaited values turn out to be."""
        self._settled: dict[Node, Node] = {}
        for node in _walk(roots, self._planned_inputs):
            self._settled[node] = self._replacement(node)

    def __getitem__(self, node: Node) -> Node:
        return self._settled[node]

    @property
    def pending(self) -> list[Late]:
        """The late nodes that are planned with a guess."""
        return [node for node in self._guesses if isinstance(node, Late)]

    def _graph_of(self, node: Late) -> Node:
        if found := self._built.get(node) or self._guesses.get(node):
            return found
        values = [self._known(x) for x in node.awaited]
        is_real = all(value is not None for value in values)
        operands = []
        for x in node.operands:
            while isinstance(x, Late) and x.has_unknown_length:
                x, stand_in = self._graph_of(x), x
                is_real &= stand_in in self._built
            operands.append(x)
        values_used = [g if v is None else v for v, g in zip(values, node.guess, strict=True)]
        graph = node.build(values_used, operands)
        if is_real:
            _check(node, graph)
        (self._built if is_real else self._guesses)[node] = graph
        return graph

    def _real_inputs(self, node: Node) -> Sequence[Node]:
        node = self._carried.get(node, node)
        if isinstance(node, Late):
            graph = self._graph_of(node)
            return [graph] if node in self._built else node.inputs
        return node.inputs

    def _planned_inputs(self, node: Node) -> Sequence[Node]:
        inputs = self._real_inputs(node)
        return [*inputs, self._guesses[node]] if node in self._guesses else inputs

    def _replacement(self, node: Node) -> Node:
        node = self._carried.get(node, node)
        if node in self._guesses:
            guess = self._settled[self._guesses[node]]
            if guess.materialized and guess.shape:
                # The guess may be a real result, which must keep its own key.
                axes = broadcast_links(guess.shape, guess.shape)
                guess = View(
                    name=node.name, shape=guess.shape, dtype=guess.dtype, inputs=(guess,), axes=axes
                )
            return guess.standing_for(node, provisional=True)
        if node in self._built:
            return self._settled[self._built[node]]
        inputs = [self._settled[x] for x in node.inputs]
        is_provisional = node not in self.real or any(x.provisional for x in inputs)
        if is_provisional or any(a is not b for a, b in zip(inputs, node.inputs, strict=True)):
            return node.standing_for(node, inputs, provisional=is_provisional)
        return node


def _check(node: Late, graph: Node) -> None:
    assert (graph.dtype, graph.ndim) == (node.dtype, node.ndim)
    if any(0 <= min(a, b) < max(a, b) for a, b in zip(graph.shape, node.shape, strict=True)):
        error = JobError(
            f"'{node.name}' had the shape {node.shape} when it was asked for, and now has "
            f"{graph.shape}. Its input has changed. Open the input again."
        )
        raise blame(error, node.key)


def _walk(roots: Iterable[Node], inputs_of: Callable[[Node], Sequence[Node]]) -> Iterator[Node]:
    """Yield each node once, after its inputs. Rounds can be deeper than Python's stack."""
    seen: set[Node] = set()
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(roots))]
    while stack:
        if child := next((x for x in stack[-1][1] if x not in seen), None):
            seen.add(child)
            stack.append((child, iter(inputs_of(child))))
        elif node := stack.pop()[0]:
            yield node
