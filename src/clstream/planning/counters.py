"""Counters say how many elements of a tile failed each check, and which elements a tile counts.

Tiles overlap where a step has a halo or is broadcast. An element is counted by the first tile that
computes it, so the sum over the tiles does not depend on how the pass was cut.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from clstream.graph.checks import Check
from clstream.graph.kinds.views import Concatenate
from clstream.graph.links import Link
from clstream.graph.nodes import Node
from clstream.graph.regions import Region, overlap, replaced, whole
from clstream.planning.steps import Step, TileProgram


class CounterName(NamedTuple):
    """This names a count in the same way under any tiling, in any pass and in any run."""

    node: str
    check: str
    extent: Region | None
    """All that the pass computes of the node. It is None if tiles cannot share that out exactly."""


class Counter(NamedTuple):
    """A counter is one check of one step, and a 32-bit word in the buffer of counters."""

    name: CounterName
    node: Node
    check: Check
    step: int
    position: int
    """Its place among the checks of the step."""
    word: int


class Counters:
    """These are all the counters of a pass. The `Pass` holds them."""

    def __init__(self, program: TileProgram) -> None:
        self._program = program
        self.by_step: dict[int, list[Counter]] = {}
        if not program.counter_bytes:
            return
        regions, inexact, word = program.regions(whole(program.domain)), _inexact(program), 0
        for index, step in enumerate(program.steps):
            for position, (node, check) in enumerate(step.checks):
                is_exact = index in regions and index not in inexact
                extent = _extent(node, step, regions[index]) if is_exact else None
                name = CounterName(node.key, check.name, extent)
                counter = Counter(name, node, check, index, position, word + position)
                self.by_step.setdefault(index, []).append(counter)
            word += step.counter_words

    @property
    def distinct(self) -> list[Counter]:
        """The counters without repeats. A pass may compute a node twice, as in `x + x.T`."""
        counters = (counter for step in self.by_step.values() for counter in step)
        return list(
            {
                c.name if c.name.extent and not c.check.error else c.word: c for c in counters
            }.values()
        )

    def counted(self, tile: Region, regions: Mapping[int, Region]) -> dict[int, list[Region]]:
        """Return, by step, the region that each counter counts. The tile computes `regions`."""
        own = {step: regions[step] for step in self.by_step if step in regions}
        exact = [step for step in own if self.by_step[step][0].name.extent]
        for axis, span in enumerate(tile if exact else ()):
            if span.start:
                earlier = self._program.regions(replaced(tile, axis, range(span.start)))
                for step in earlier.keys() & exact:
                    own[step] = overlap(own[step], _rest(regions[step], earlier[step]))
        steps = self._program.steps
        return {
            step: [
                overlap(region, c.name.extent or _extent(c.node, steps[step], region))
                for c in self.by_step[step]
            ]
            for step, region in own.items()
        }


def _extent(node: Node, step: Step, region: Region) -> Region:
    """Narrow a step's region to one copy of each element of a node that the step computes."""
    lengths = (1,) * (len(region) - node.ndim) + node.shape if step.fused else step.domain
    return tuple(span[:length] for span, length in zip(region, lengths, strict=True))


def _rest(region: Region, earlier: Region) -> Region:
    """Return what `earlier` leaves of `region`. They differ along one axis, at one end."""
    for axis, (span, other) in enumerate(zip(region, earlier, strict=True)):
        if span.start < other.start:
            return replaced(region, axis, range(span.start, min(span.stop, other.start)))
        if span.stop > other.stop:
            return replaced(region, axis, range(max(span.start, other.stop), span.stop))
    return (range(0),) * len(region)


def _inexact(program: TileProgram) -> set[int]:
    """Return the steps whose regions leave gaps between tiles, or do not advance steadily."""
    irregular: set[int] = set()
    joined: set[int] = set()
    users: dict[int, int] = defaultdict(int)
    for index, step in reversed(list(enumerate(program.steps))):
        # The parts of a join may ask for the pieces of a step in any order.
        if index in joined and users[index] > 1:
            irregular.add(index)
        for source, links in step.arrays:
            users[source] += 1
            if index in joined or isinstance(step.node, Concatenate):
                joined.add(source)
            if index in irregular or any(type(link) is not Link for link in links):
                irregular.add(source)
    return irregular | {
        index
        for index, step in enumerate(program.steps)
        for bound in step.bounds
        if bound.axis is not None and abs(bound.scale) > bound.high - bound.low + 1
    }
