"""This module enqueues the commands that take a tile through the buffers of a pass."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from clstream.codegen.kernel import Clear, Command
from clstream.device.allocator import Lease
from clstream.device.buffers import Bytes
from clstream.device.opencl import cl, doing
from clstream.device.programs import Program
from clstream.planning.layout import Layout
from clstream.planning.steps import BufferName, cache_of


class Enqueued(NamedTuple):
    """This is an enqueued command. Keep it until it ends: dropping a copy blocks every thread."""

    stage: Literal["upload", "kernel", "download"]
    what: str
    event: Any


class Workspace:
    """A workspace holds the buffers, queues and programs of a pass while the pass runs."""

    def __init__(
        self, layout: Layout, lease: Lease, queues: Sequence[Any], programs: Mapping[int, Program]
    ) -> None:
        buffers = iter(lease.buffers)
        self._slots = [{step: next(buffers) for step in layout.staged} for _ in range(layout.slots)]
        self._sets: list[dict[BufferName, Any]] = []
        for _ in queues:
            working = [next(buffers).memory for _ in layout.working]
            placed = [(name, working[place]) for name, place in layout.places.items()]
            self._sets.append(dict([*lease.resident.items(), *placed]))
        self.caches = {step: next(buffers) for step in layout.caches}
        for memory in self._sets:
            memory |= {cache_of(step): buffer.memory for step, buffer in self.caches.items()}
        self._queues, self._programs = queues, programs
        self._shares_memory = layout.transfer == "zero-copy"
        with doing("start-up"):
            marker = cl.enqueue_marker(queues[0])
            now = time.perf_counter()
            marker.wait()
            # On its own chips, Apple's driver counts ticks of 24 MHz in place of nanoseconds.
            self._tick = 1 / 24e6 if queues[0].device.name.startswith("Apple M") else 1e-9
            self._clock_offset = now - marker.profile.queued * self._tick

    def close(self) -> None:
        """Let go of the buffers, even if a traceback still refers to the workspace."""
        self._slots, self._sets, self.caches = [], [], {}

    def staging(self, slot: int, name: BufferName) -> Bytes:
        """Return a staging buffer. The host must leave it alone from `enqueue` to `wait`."""
        return self._slots[slot][name].host

    def upload_chunks(
        self, lane: int, step: int, runs: Sequence[tuple[int, Bytes]]
    ) -> list[Enqueued]:
        """Start to copy each run of staged chunks to its offset in the cache of a load."""
        copy = partial(cl.enqueue_copy, self._queues[lane], self.caches[step].memory)
        with doing("upload"):
            events = [copy(data, dst_offset=offset, is_blocking=False) for offset, data in runs]
        return [Enqueued("upload", "", event) for event in events]

    def enqueue(
        self,
        slot: int,
        lane: int,
        uploads: Mapping[BufferName, int],
        commands: Sequence[tuple[int, Command]],
        downloads: Mapping[BufferName, int],
    ) -> list[Enqueued]:
        """Start a tile on queue `lane`, which is in order: tiles must not be enqueued at once.

        `uploads` and `downloads` give the bytes to copy for each buffer.
        """
        queue, staging, memory = self._queues[lane], self._slots[slot], self._sets[lane]
        if self._shares_memory:
            memory = memory | {step: buffer.memory for step, buffer in staging.items()}
        enqueued = []
        with doing("upload"):
            for step in staging if self._shares_memory else uploads:
                if self._shares_memory:
                    event = staging[step].unmap(queue)
                else:
                    source = staging[step].host[: uploads[step]]
                    event = cl.enqueue_copy(queue, memory[step], source, is_blocking=False)
                enqueued.append(Enqueued("upload", "", event))
        with doing("kernel"):
            for index, command in commands:
                enqueued += self._run(queue, index, command, memory)
        with doing("download"):
            for step in staging if self._shares_memory else downloads:
                if self._shares_memory:
                    event = staging[step].map(queue)
                else:
                    target = staging[step].host[: downloads[step]]
                    event = cl.enqueue_copy(queue, target, memory[step], is_blocking=False)
                enqueued.append(Enqueued("download", "", event))
            queue.flush()
        return enqueued

    def fetch(self, lane: int, step: int, offset: int, size: int) -> Bytes:
        """Wait for a queue, and return a copy of some bytes of a result that has no staging."""
        data = np.empty(size, np.uint8)
        if size:
            with doing("download"):
                cl.enqueue_copy(self._queues[lane], data, self._sets[lane][step], src_offset=offset)
        return data

    def wait(self, enqueued: Sequence[Enqueued]) -> None:
        try:
            if enqueued:
                cl.wait_for_events([command.event for command in enqueued])
        except cl.Error:
            failed = (c.stage for c in enqueued if c.event.command_execution_status < 0)
            with doing(next(failed, "kernel")):
                raise

    def times(self, event: Any) -> tuple[float, float]:
        """Return when a finished command started and stopped, on `time.perf_counter`'s clock."""
        times, tick = event.profile, self._tick
        return times.start * tick + self._clock_offset, times.end * tick + self._clock_offset

    def _run(
        self, queue: Any, step: int, command: Command, memory: Mapping[BufferName, Any]
    ) -> Iterator[Enqueued]:
        if isinstance(command, Clear):
            buffer, offset, size = command
            event = cl.enqueue_fill_buffer(queue, memory[buffer], np.uint32(0), offset, size)
            yield Enqueued("kernel", "clear", event)
        else:
            program = self._programs[step]
            for event in program.launch(queue, command, memory):
                yield Enqueued("kernel", command.function or program.name, event)
