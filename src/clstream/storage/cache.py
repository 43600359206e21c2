"""Decoded chunks, kept for the neighbouring tiles that share them."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any

from numpy.typing import NDArray


class ChunkCache:
    """Holds up to `capacity` bytes, and drops what was used longest ago. Thread-safe."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.decodes = 0
        self.held_bytes = 0
        self._held: OrderedDict[Hashable, NDArray[Any]] = OrderedDict()
        self._decoding: dict[Hashable, Future[NDArray[Any]]] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable, decode: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        """The chunk, decoded only if it is neither held nor being decoded by another thread."""
        with self._lock:
            if key in self._held:
                self._held.move_to_end(key)
                return self._held[key]
            theirs = self._decoding.get(key)
            if theirs is None:
                ours = self._decoding[key] = Future()
        if theirs is not None:
            return theirs.result()
        try:
            chunk = decode()
        except BaseException as error:
            with self._lock:
                del self._decoding[key]
            ours.set_exception(error)
            raise
        self._keep(key, chunk)
        ours.set_result(chunk)
        return chunk

    def _keep(self, key: Hashable, chunk: NDArray[Any]) -> None:
        dropped = []  # Freed after the lock is released.
        with self._lock:
            del self._decoding[key]
            self.decodes += 1
            if chunk.nbytes > self.capacity:
                return
            self._held[key] = chunk
            self.held_bytes += chunk.nbytes
            while self.held_bytes > self.capacity:
                dropped.append(self._held.popitem(last=False)[1])
                self.held_bytes -= dropped[-1].nbytes
