"""The allocator counts every buffer that a process holds on a device, and enforces the cap."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from clstream.device.buffers import Buffer, Bytes, charged
from clstream.device.opencl import cl, doing
from clstream.planning.layout import BufferSpec, Layout
from clstream.planning.passes import Pass

# More passes at once than this cannot use the device better, and would only pin more memory.
_MOST_LEASES = 4
_IDLE_SECONDS = 30


@dataclass(eq=False)
class Lease:
    """A lease holds the buffers that the allocator has lent to one pass."""

    calls_user: bool
    """It is true if the pass computes dask blocks, which may need passes of their own."""
    buffers: list[Buffer] = field(default_factory=list)
    """They are in the order of the layout's `specs`."""
    resident: dict[int, Any] = field(default_factory=dict)
    peak: int = 0
    """These are the most bytes that the allocator held during the lease."""


class Allocator:
    """This lends buffers to passes. Pinning is slow, so it keeps returned buffers for a while."""

    def __init__(self, queue: Any) -> None:
        self._queue = queue
        self._idle: list[Buffer] = []
        self._leases: list[Lease] = []
        self._changed = threading.Condition()
        self._timer: threading.Timer | None = None

    @property
    def total(self) -> int:
        with self._changed:
            return self._lent + sum(charged(buffer.spec) for buffer in self._idle)

    @property
    def _lent(self) -> int:
        sizes = [charged(buffer.spec) for lease in self._leases for buffer in lease.buffers]
        return sum(sizes) + sum(m.size for lease in self._leases for m in lease.resident.values())

    @contextmanager
    def lease(
        self, pass_: Pass, resident: dict[int, Bytes], most_held: int | None, calls_user: bool
    ) -> Iterator[Lease]:
        """Wait for room, and lend a pass its buffers. Idle ones stay if all fit `most_held`."""
        lease, cap = Lease(calls_user), pass_.limits.device_memory
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._has_room(lease, pass_))
                self._stop_timer()
                self._leases.append(lease)
                self._make_room(pass_, min(most_held or cap, cap - self._lent))
                self._fill(lease, pass_.layout, resident)
            yield lease
        except BaseException:
            lease.buffers.clear()
            self.trim()
            raise
        finally:
            self._take_back(lease)

    def trim(self) -> None:
        """Free the idle buffers."""
        with self._changed:
            self._stop_timer()
            while self._idle:
                self._idle.pop().retire(self._queue)
            self._queue.finish()

    def _has_room(self, lease: Lease, pass_: Pass) -> bool:
        # A pass that calls the user's code, as a dask block does, may be waiting for this very one.
        ahead = [other for other in self._leases if lease.calls_user or not other.calls_user]
        fits = self._lent + pass_.layout.device_bytes <= pass_.limits.device_memory
        return not ahead or (len(ahead) < _MOST_LEASES and fits)

    def _make_room(self, pass_: Pass, room: int) -> None:
        """Free the oldest of the idle buffers that the pass cannot use."""
        layout = pass_.layout
        useful = [buffer for spec in layout.specs if (buffer := self._reuse(spec))]
        spare = min(room - layout.device_bytes, pass_.limits.host_memory - pass_.host_bytes)
        while self._idle and sum(buffer.spec.size for buffer in self._idle) > spare:
            self._idle.pop(0).retire(self._queue)
        self._idle += useful

    def _fill(self, lease: Lease, layout: Layout, resident: dict[int, Bytes]) -> None:
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        with doing("allocation"):
            self._queue.finish()
            for spec in layout.specs:
                lease.buffers.append(self._reuse(spec) or Buffer(spec, self._queue))
            for step, contents in resident.items():
                lease.resident[step] = cl.Buffer(self._queue.context, flags, hostbuf=contents)
                cl.enqueue_migrate_mem_objects(self._queue, [lease.resident[step]]).wait()
        for lent in self._leases:
            lent.peak = max(lent.peak, self.total)

    def _reuse(self, spec: BufferSpec) -> Buffer | None:
        found = next((buffer for buffer in self._idle if buffer.spec == spec), None)
        if found:
            self._idle.remove(found)
        return found

    def _take_back(self, lease: Lease) -> None:
        with self._changed:
            self._idle += lease.buffers
            lease.buffers, lease.resident = [], {}
            self._leases = [other for other in self._leases if other is not lease]
            if self._idle and not self._leases:
                self._stop_timer()
                self._timer = threading.Timer(_IDLE_SECONDS, self.trim)
                self._timer.name, self._timer.daemon = "clstream-idle", True
                self._timer.start()
            self._changed.notify_all()

    def _stop_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
