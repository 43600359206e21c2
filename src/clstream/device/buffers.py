"""This module makes the kinds of memory that a tile passes through."""

import mmap
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.device.opencl import cl
from clstream.planning.layout import BufferSpec
from clstream.planning.limits import LONGEST_FILL

Bytes = NDArray[np.uint8]
_READ_WRITE = cl.map_flags.READ | cl.map_flags.WRITE


class Buffer:
    """This is one buffer of a layout. It is touched at once, since OpenCL may allocate lazily."""

    memory: Any = None
    """This is the OpenCL object. Pageable memory has none."""
    _mapping: Any = None
    host: Bytes
    """A staging buffer has its bytes here."""
    contents: tuple[weakref.ref[object], NDArray[np.int64]] | None = None
    """A cache of chunks names the job that filled it, and has the number of each chunk in it."""

    def __init__(self, spec: BufferSpec, queue: Any) -> None:
        self.spec = spec
        flags = cl.mem_flags.READ_WRITE
        match spec.kind:
            case "device":
                self.memory = cl.Buffer(queue.context, flags, spec.size)
                touched = min(spec.size, LONGEST_FILL)
                cl.enqueue_fill_buffer(queue, self.memory, np.uint8(0), 0, touched).wait()
            case "pinned":
                # It stays mapped, as the host side of copies. No kernel ever gets it.
                flags |= cl.mem_flags.ALLOC_HOST_PTR
                self.memory = cl.Buffer(queue.context, flags, spec.size)
                self.map(queue).wait()
                self.host = self._mapping
            case "zero-copy":
                self.host = _pages(spec.size)
                flags |= cl.mem_flags.USE_HOST_PTR
                self.memory = cl.Buffer(queue.context, flags, hostbuf=self.host)
                self.map(queue).wait()
            case "pageable":
                self.host = _pages(spec.size)

    def map(self, queue: Any) -> Any:
        """Give the buffer to the host. The host may use it once the returned event has happened."""
        self._mapping, event = cl.enqueue_map_buffer(
            queue, self.memory, _READ_WRITE, 0, (self.spec.size,), np.uint8, is_blocking=False
        )
        return event

    def unmap(self, queue: Any) -> Any:
        mapping, self._mapping = self._mapping, None
        return mapping.base.release(queue)

    def retire(self, queue: Any) -> None:
        """Unmap shared memory before it is freed. A later unmap could meet its next owner."""
        if self.spec.kind == "zero-copy" and self._mapping is not None:
            self.unmap(queue).wait()


def charged(spec: BufferSpec) -> int:
    """Return the bytes that a buffer counts against `device_memory`."""
    return 0 if spec.kind == "pageable" else spec.size


def _pages(size: int) -> Bytes:
    """Return bytes that start on a page, which a device needs in order to share them."""
    spare = np.empty(size + mmap.PAGESIZE, np.uint8)
    start = -spare.ctypes.data % mmap.PAGESIZE
    return spare[start : start + size]
