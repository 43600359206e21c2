"""A cache keeps decoded chunks for the neighbouring tiles that share them."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from numpy.typing import NDArray

T = TypeVar("T")


class LRUCache(Generic[T]):
    """This thread-safe cache holds up to `capacity` bytes. It drops what was used longest ago."""

    def __init__(self, capacity: int, nbytes: Callable[[T], int]) -> None:
        self.capacity = capacity
        self.decodes = 0
        self.held_bytes = 0
        self._nbytes = nbytes
        self._held: OrderedDict[Hashable, tuple[T, int]] = OrderedDict()
        self._decoding: dict[Hashable, Future[T]] = {}
        self._lock = threading.Lock()

    def get(
        self, key: Hashable, decode: Callable[[], T], count: Callable[[], int] = lambda: 1
    ) -> T:
        """Return the value. Decode it unless it is cached, or another thread is decoding it."""
        with self._lock:
            if key in self._held:
                self._held.move_to_end(key)
                return self._held[key][0]
            theirs = self._decoding.get(key)
            if theirs is None:
                ours = self._decoding[key] = Future()
        if theirs is not None:
            return theirs.result()
        try:
            value = decode()
            size, decodes = self._nbytes(value), count()
        except BaseException as error:
            with self._lock:
                del self._decoding[key]
            ours.set_exception(error)
            raise
        self._keep(key, value, size, decodes)
        ours.set_result(value)
        return value

    def find(self, key: Hashable) -> T | None:
        """Return the value if it is cached."""
        with self._lock:
            if key not in self._held:
                return None
            self._held.move_to_end(key)
            return self._held[key][0]

    def _keep(self, key: Hashable, value: T, size: int, count: int) -> None:
        dropped = []  # They are freed after the lock is released.
        with self._lock:
            del self._decoding[key]
            self.decodes += count
            if size > self.capacity:
                return
            self._held[key] = value, size
            self.held_bytes += size
            while self.held_bytes > self.capacity:
                dropped.append(self._held.popitem(last=False)[1])
                self.held_bytes -= dropped[-1][1]


class ChunkCache(LRUCache[NDArray[Any]]):
    """The scheduler makes one cache of decoded chunks for a pass. All its readers share it."""

    def __init__(self, capacity: int, bundles: Mapping[str, int] | None = None) -> None:
        super().__init__(capacity, lambda chunk: chunk.nbytes)
        self.bundles = bundles or {}

    def add_decodes(self, count: int) -> None:
        with self._lock:
            self.decodes += count
