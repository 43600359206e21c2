"""Values that did not fit are counted here, over all tiles, passes and runs."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from clstream.graph.checks import LOST_NAN
from clstream.graph.nodes import Node
from clstream.graph.regions import Region, overlap, size_of, whole, without
from clstream.planning.counters import CounterName
from clstream.planning.passes import Pass
from clstream.runtime.reporting.events import Counted, Event

Counts = dict[CounterName, dict[Region | None, int]]
"""For each counter, this has the count in each region. A count under None has no known place."""


class CountLog:
    """The log keeps each count with its region, so that work that is done again counts once.

    `JobState` holds it, and puts its changes in the journals. A clean tile leaves no entry.
    """

    def __init__(self) -> None:
        self._changes: Counts = {}
        self._lock = threading.Lock()
        self._counts: Counts = defaultdict(dict)
        self._nodes: dict[str, Node] = {}
        self._counting: set[CounterName] = set()
        self._only_nans_are_whole = False

    def update(self, changes: Counts) -> None:
        """Set some counts. A count of 0 cancels an earlier one."""
        with self._lock:
            for name, entries in changes.items():
                self._counts[name].update(entries)
                self._changes.setdefault(name, {}).update(entries)

    def take_changes(self) -> Counts:
        """Return what has been set since the last call. Any thread may call this."""
        with self._lock:
            changes, self._changes = self._changes, {}
        return changes

    def adopt(self, node: Node, nans: Mapping[Region, int]) -> None:
        """Take an output's counts from a journal of 0.1.0, which counted nothing but its NaNs."""
        self._only_nans_are_whole |= bool(nans)
        for region, count in nans.items():
            if count:
                name = CounterName(node.key, LOST_NAN, whole(node.shape))
                self._counts[name].setdefault(region, count)

    def begin(self, pass_: Pass, regions: Sequence[Region]) -> None:
        """Start a pass over `regions`, and cancel the counts that it will make again."""
        program, counters = pass_.program, pass_.counters
        self._nodes |= {counter.node.key: counter.node for counter in counters.distinct}
        self._counting = {c.name for c in counters.distinct if not self._is_complete(c.name)}
        earlier = [c for c in counters.distinct if c.name.extent and self._counts.get(c.name)]
        if not earlier:
            return
        again = [counters.counted(region, program.regions(region)) for region in regions]
        for counter in earlier:
            if counter.name in self._counting:
                boxes = [x[counter.step][counter.position] for x in again if counter.step in x]
                self._cancel(counter.name, boxes)

    def listen(self, event: Event) -> None:
        """Note each count that a tile publishes."""
        if isinstance(event, Counted) and not self._is_complete(name := event.name):
            if name.extent:
                self.update({name: {event.region: event.count}})
            elif event.count > self._total(name):
                self.update({name: {None: event.count}})

    def finish(self) -> None:
        """End a pass. Its counts are now whole, so later passes need not make them again."""
        for name in self._counting:
            if (total := self._total(name)) and name.extent and not self._is_lower_bound(name):
                self.update({name: {name.extent: total}})
        self._counting = set()

    def test(self, node: Node, result: float, inputs: Sequence[float]) -> None:
        """Apply the checks of a single number that the host has computed."""
        self._nodes[node.key] = node
        for check in node.checks:
            if check.test and check.test(result, *inputs):
                self.update({CounterName(node.key, check.name, ()): {(): 1}})

    def warnings(self, nodes: Iterable[Node]) -> Iterator[tuple[Node, str]]:
        """Yield a warning for each check that has failed, with its node."""
        names: dict[tuple[str, str], list[CounterName]] = defaultdict(list)
        for name, entries in self._counts.items():
            if None in entries or any(entries.values()):
                names[name.node, name.check].append(name)
        for node in ({node.key: node for node in nodes} | self._nodes).values():
            for check in node.checks:
                if found := names.get((node.key, check.name)):
                    count, is_exact = self._best(node, found)
                    yield node, check.warning(count, at_least=not is_exact)

    def _best(self, node: Node, names: list[CounterName]) -> tuple[int, bool]:
        """Choose among counts over different parts of a node. Return one, and if it is exact."""
        name = max(names, key=lambda name: (self._total(name), size_of(name.extent or ())))
        covers_all = name.extent is not None and size_of(name.extent) == node.size
        is_whole = name.check == LOST_NAN or not self._only_nans_are_whole
        is_exact = is_whole and not self._is_lower_bound(name) and (covers_all or len(names) == 1)
        return self._total(name), is_exact

    def _cancel(self, name: CounterName, boxes: Sequence[Region]) -> None:
        changes: dict[Region | None, int] = {}
        for region, count in self._counts[name].items():
            if region and count and (met := [box for box in boxes if all(overlap(region, box))]):
                changes[region], rest = 0, [region]
                for box in met:
                    rest = without(rest, box)
                if rest:
                    changes[None] = count
        self.update({name: changes})

    def _is_complete(self, name: CounterName) -> bool:
        return bool(self._counts.get(name, {}).get(name.extent))

    def _is_lower_bound(self, name: CounterName) -> bool:
        return None in self._counts[name]

    def _total(self, name: CounterName) -> int:
        entries = self._counts.get(name, {})
        if name.extent is not None and self._is_complete(name):
            return entries[name.extent]
        if name.extent is None:
            # Tiles may count the same element, so only the count of one is sure.
            return entries.get(None, 0)
        return sum(count for region, count in entries.items() if region is not None)
