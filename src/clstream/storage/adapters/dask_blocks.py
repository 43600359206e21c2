"""This module computes a dask array block by block. It does not repeat work that blocks share."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any

from dask.base import get_scheduler, optimize
from dask.core import flatten, get_dependencies, literal
from dask.local import get_sync
from dask.sizeof import sizeof
from dask.threaded import get as get_threaded

from clstream.storage.io.cache import LRUCache
from clstream.storage.io.readers import Index
from clstream.units import GIB, MIB

# The shared results that a block needs, such as its neighbours, are all in memory at once.
_MOST_SHARED = 32
_DEEPEST_SHARED = 4


def block_getter(array: Any, block_bytes: int) -> Callable[[Index], Any]:
    """Return a function that computes the block at an index. Many threads may call it."""
    client = getattr(get_scheduler(collections=[array]), "__self__", None)
    if client is None:
        return _LocalGraph(array, min(max(32 * block_bytes, 64 * MIB), GIB)).block
    starts = [[0, *accumulate(sizes)] for sizes in array.chunks]

    def on_cluster(index: Index) -> Any:
        block = array[tuple(slice(at[n], at[n + 1]) for at, n in zip(starts, index, strict=True))]
        return block.compute(scheduler=client)

    return on_cluster


class _LocalGraph:
    """This class computes blocks, and keeps recent results that several need, such as a mean."""

    def __init__(self, array: Any, capacity: int) -> None:
        (optimized,) = optimize(array)
        self._graph = dict(optimized.__dask_graph__())
        self._outputs = {key[1:]: key for key in flatten(optimized.__dask_keys__())}
        self._needs = {key: get_dependencies(self._graph, key) for key in self._graph}
        users = Counter(need for needs in self._needs.values() for need in needs)
        self._shared = {key for key, count in users.items() if count > 1}
        self._results: LRUCache[Any] = LRUCache(capacity, sizeof)

    def block(self, index: Index) -> Any:
        return self._compute(self._outputs[index], 0)

    def _compute(self, key: Any, depth: int) -> Any:
        tasks, shared = self._tasks(key, self._shared)
        if len(shared) > _MOST_SHARED or depth == _DEEPEST_SHARED:
            tasks, shared = self._tasks(key, set())
        for need in shared:
            result = self._results.get(need, partial(self._compute, need, depth + 1))
            tasks[need] = (literal(result),)
        return (get_threaded if len(tasks) > 8 * _MOST_SHARED else get_sync)(tasks, key)

    def _tasks(self, key: Any, stops: set[Any]) -> tuple[dict[Any, Any], set[Any]]:
        """Return the tasks that `key` needs up to the `stops`, and the stops that it reaches."""
        tasks, reached, pending = {}, set(), [key]
        while pending:
            key = pending.pop()
            if key not in tasks:
                tasks[key] = self._graph[key]
                reached |= self._needs[key] & stops
                pending += self._needs[key] - stops
        return tasks, reached
