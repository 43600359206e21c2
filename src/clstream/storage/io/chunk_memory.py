"""This module cuts the memory for decoded chunks from larger buffers, and uses it again.

With malloc, each chunk costs a system call under the interpreter's lock, and hundreds of page
faults. NumPy puts a large buffer in huge pages.
"""

import weakref
from collections import defaultdict

import numpy as np

from clstream.graph.io import TASK_BYTES
from clstream.storage.io.buffers import Bytes
from clstream.units import KIB, MIB

_SMALLEST, _LARGEST_BUFFER = 256 * KIB, 64 * MIB
_MOST_IN_A_BUFFER = 16

# A buffer lives only as long as some chunk in it does.
_free_places: dict[int, list[tuple[weakref.ref[Bytes], int]]] = defaultdict(list)


def chunk_memory(size: int) -> Bytes:
    """Return bytes that the caller may use until it drops them and every view of them."""
    if not _SMALLEST <= size <= TASK_BYTES:
        return np.empty(size, np.uint8)
    buffer, start = _take_place(size)
    # The memoryview makes views refer to the chunk rather than to the buffer.
    chunk = np.frombuffer(buffer.data[start : start + size], np.uint8)
    weakref.finalize(chunk, _free_places[size].append, (weakref.ref(buffer), start)).atexit = False
    return chunk


def _take_place(size: int) -> tuple[Bytes, int]:
    try:
        while True:
            reference, start = _free_places[size].pop()
            if (buffer := reference()) is not None:
                return buffer, start
    except IndexError:
        count = min(_MOST_IN_A_BUFFER, _LARGEST_BUFFER // size)
        buffer = np.empty(count * size, np.uint8)
        _free_places[size] += [(weakref.ref(buffer), at * size) for at in range(count - 1, 0, -1)]
        return buffer, 0
