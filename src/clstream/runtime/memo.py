"""A process remembers small results, such as a threshold, while their files stay unchanged.

So a user who looks at one plane of a mask after another waits for the threshold only once.
"""

from collections.abc import Hashable, Iterable
from typing import Any

from numpy.typing import NDArray

from clstream.graph.late import Late
from clstream.graph.nodes import Host, Node, Read, ordered
from clstream.graph.selections import underlying
from clstream.storage.adapters.memory_source import MemorySource
from clstream.storage.io.cache import LRUCache
from clstream.storage.io.watch import InputWatch
from clstream.units import MIB

_LARGEST = MIB
_remembered = LRUCache[NDArray[Any]](16 * MIB, lambda value: value.nbytes + 512)


class Memo:
    """A memo has what earlier jobs found for one job, and what that job can leave for later ones.

    The running `Job` holds it. A result that the user asks for directly is always computed.
    """

    def __init__(self, roots: Iterable[Node], inputs: InputWatch, device: Hashable) -> None:
        self._roots = dict.fromkeys(roots)
        nodes = ordered(self._roots)
        versions = _versions(nodes, inputs)
        # A late node needs the states behind the values that it awaits, so it takes no part.
        used = (x for node in nodes if not isinstance(node, Host | Late) for x in node.inputs)
        self._keys = {
            x: (x.key, versions[x], device)
            for x in used
            if (x.on_host or x.materialized) and versions[x]
        }
        self._found: dict[Node, NDArray[Any]] = {}
        self._room = _remembered.capacity

    def recalled(self) -> dict[Node, NDArray[Any]]:
        """Return the results that this job need not compute."""
        values = {x: _remembered.find(key) for x, key in self._keys.items() if x not in self._roots}
        return {x: value.copy() for x, value in values.items() if value is not None}

    def note(self, node: Node, value: NDArray[Any]) -> None:
        """Take a result that the job has computed, if a later job could use it."""
        if node in self._keys and value.nbytes <= min(_LARGEST, self._room):
            self._found[node] = value.copy()
            self._room -= value.nbytes

    def commit(self) -> None:
        """Remember the results. Call this only once the job has checked its inputs again."""
        for node, value in self._found.items():
            _remembered.get(self._keys[node], value.view)


def _versions(nodes: list[Node], inputs: InputWatch) -> dict[Node, int | None]:
    """Return a hash of the files behind each node. It is 0 without files, None if unknown."""
    versions: dict[Node, int | None] = {}
    for node in nodes:
        if isinstance(node, Read):
            sources = underlying(node.source)
            is_watched = all(s.durable and not isinstance(s, MemorySource) for s in sources)
            versions[node] = inputs.version(node.source) if is_watched else None
        else:
            parts = [versions[x] for x in node.inputs]
            is_known = None not in parts and not node.block
            versions[node] = hash(tuple(parts)) * any(parts) if is_known else None
    return versions
