"""This module manages the host memory that data passes through between a file and a tile."""

import threading
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.io import TASK_BYTES

Bytes = NDArray[np.uint8]

_LARGEST_KEPT = TASK_BYTES * 9 // 8
_kept = threading.local()


def temporary(purpose: str, size: int) -> Bytes:
    """Return bytes that this thread may use until it asks again with the same purpose.

    They are reused, because the page faults of new memory cost more than filling it.
    """
    if size > _LARGEST_KEPT:
        return np.empty(size, np.uint8)
    buffer: Bytes | None = getattr(_kept, purpose, None)
    if buffer is None or len(buffer) < size:
        buffer = np.empty(size, np.uint8)
        setattr(_kept, purpose, buffer)
    return buffer[:size]


def view(array: NDArray[Any], index: Iterable[slice | int]) -> NDArray[Any]:
    """Return a view of part of an array. Plain indexing copies a part that has no axes."""
    key: Any = (*index, ...)
    part: NDArray[Any] = array[key]
    return part


def deliver(values: NDArray[Any], out: NDArray[Any]) -> None:
    """Copy stored values to `out` as kernels expect them: in native order, and true as 1."""
    if values.dtype.kind == out.dtype.kind == "b":
        np.copyto(out, values.view(np.uint8), casting="unsafe")
    else:
        np.copyto(out, values, casting="safe")
