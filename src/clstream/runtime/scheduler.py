"""The scheduler streams one pass through a device.

Each slot of staging memory belongs to one thread, which reads a tile, runs it on the device and
writes it. So threads share no staging buffer, and a slow stage holds the others back. The stages
overlap because each slot is at another one. Tiles take the device's queues in turn.
"""

import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from clstream.codegen.dicing import UndiceKernel
from clstream.codegen.pass_kernels import PassKernels
from clstream.device.buffers import Bytes
from clstream.device.executor import Executor
from clstream.device.workspace import Enqueued, Workspace
from clstream.errors import blame
from clstream.graph.io import TASK_BYTES, DicedReader, Reader, Source, Task
from clstream.graph.regions import Region, part_of, periods, shape_of, size_of
from clstream.graph.results import HEADER, Listing
from clstream.planning.grid import Tile
from clstream.planning.passes import Pass
from clstream.planning.steps import COUNTERS, BufferName
from clstream.runtime.building import build
from clstream.runtime.collectors import Collector, elements
from clstream.runtime.device_cache import DeviceCache, Shipment
from clstream.runtime.io_pool import IOPool
from clstream.runtime.parts import is_from_dask
from clstream.runtime.reporting.events import Busy, Counted, Listener, PassFinished, TilesDone
from clstream.storage.adapters.memory_source import MemorySource
from clstream.storage.io.cache import ChunkCache


@dataclass(frozen=True)
class PassInputs:
    """These are the sources and single numbers that a pass reads, by the keys of their nodes."""

    sources: Mapping[str, Source]
    numbers: Mapping[str, NDArray[Any]]


def stream(
    pass_: Pass,
    region: Region,
    inputs: PassInputs,
    collectors: Sequence[Collector],
    executor: Executor,
    listeners: Sequence[Listener] = (),
    most_held: int | None = None,
    job_cache: ChunkCache | None = None,
    kernels: PassKernels | None = None,
) -> PassFinished:
    """Run the tiles of `region`, and give each result of the pass to its collector.

    The device holds up to `most_held` bytes, including the buffers that earlier passes have left.
    By default that is the budget. Passes that are given the same `job_cache` share decoded chunks,
    on the host and on the device. Making the `kernels` takes milliseconds, so a caller that has
    many regions can make them once.
    """
    layout = pass_.layout
    kernels, cache = kernels or PassKernels(pass_), ChunkCache(pass_.cache_bytes, pass_.bundles)
    programs = build(executor, kernels, pass_.limits.threads)
    job_cache = job_cache or ChunkCache(0)
    earlier_decodes, in_memory = job_cache.decodes, dict(pass_.in_memory)
    with ExitStack() as stack:
        readers = {
            key: stack.enter_context(source.open(job_cache if source.token in in_memory else cache))
            for key, source in inputs.sources.items()
        }
        pool = stack.enter_context(IOPool(_threads(pass_, inputs), listeners))
        scheduler = _Scheduler(pass_, region, kernels, readers, inputs.numbers, collectors, pool)
        resident = scheduler.read_resident()
        calls_user = bool(pass_.program.block) or any(map(is_from_dask, inputs.sources.values()))
        lease = stack.enter_context(
            executor.allocator.lease(pass_, resident, most_held, calls_user)
        )
        queues = stack.enter_context(executor.queues(layout.queues))
        workspace = stack.enter_context(closing(Workspace(layout, lease, queues, programs)))
        scheduler.run(workspace, job_cache)
    return PassFinished(cache.decodes + job_cache.decodes - earlier_decodes, lease.peak)


def _threads(pass_: Pass, inputs: PassInputs) -> int:
    """A small pass from memory to memory gets none, as starting them takes longer than it does."""
    is_small = pass_.tiles == 1 and pass_.layout.staging_bytes <= TASK_BYTES
    in_memory = all(isinstance(source, MemorySource) for source in inputs.sources.values())
    has_no_files = in_memory and not any(pass_.sinks) and not pass_.program.in_scratch
    return 0 if is_small and has_no_files else pass_.threads


class _Scheduler:
    """A scheduler hands the tiles of a region to the slots' threads. `stream` holds it."""

    def __init__(
        self,
        pass_: Pass,
        region: Region,
        kernels: PassKernels,
        readers: Mapping[str, Reader],
        numbers: Mapping[str, NDArray[Any]],
        collectors: Sequence[Collector],
        pool: IOPool,
    ) -> None:
        self._pass, self._steps, self._kernels = pass_, pass_.program.steps, kernels
        self._readers, self._numbers = readers, numbers
        self._collectors, self._pool = collectors, pool
        needed = pass_.program.regions(region)
        self._resident = {step: needed[step] for step in pass_.layout.resident if step in needed}
        self._tiles, self._taking = pass_.grid.tiles(region), threading.Lock()
        self._lanes = [threading.Lock() for _ in range(pass_.layout.queues)]
        self._caches: dict[int, DeviceCache] = {}
        self._turn = 0
        """The number of the tile that may use the caches on the device."""

    def read_resident(self) -> dict[int, Bytes]:
        """Read the inputs that stay on the device for the whole pass."""
        contents = {s: np.empty(self._size(s, r), np.uint8) for s, r in self._resident.items()}
        tasks = [t for s, r in self._resident.items() for t in self._reading(s, r, contents[s])]
        if tasks:
            self._pool.together([partial(self._pool.run, "read", 0, tasks)])
        self._pool.publish(TilesDone(0, 0, self._from_files(self._resident), 0))
        return contents

    def run(self, workspace: Workspace, owner: object) -> None:
        """Process all tiles. Chunks on the device are kept for later passes of the `owner`."""
        for step, buffer in workspace.caches.items():
            self._caches[step] = DeviceCache(self._steps[step], buffer, owner)
        slots = range(self._pass.layout.slots)
        self._pool.together([partial(self._work, workspace, slot) for slot in slots])

    def _work(self, workspace: Workspace, slot: int) -> None:
        """Process tiles in one slot until none is left."""
        while True:
            with self._taking:
                if (tile := next(self._tiles, None)) is None:
                    return
                regions = self._pass.program.regions(tile.region)
                shipments = {
                    step: cache.claim(regions[step], workspace.staging(slot, step))
                    for step, cache in self._caches.items()
                    if step in regions
                }
            self._process(tile, regions, shipments, workspace, slot)

    def _process(
        self,
        tile: Tile,
        regions: dict[int, Region],
        shipments: Mapping[int, list[Shipment]],
        workspace: Workspace,
        slot: int,
    ) -> None:
        program, pool = self._pass.program, self._pool
        staging = partial(workspace.staging, slot)
        loads = {s: regions[s] for s in program.loads if s in regions and s not in self._resident}
        direct = {step: region for step, region in loads.items() if step not in shipments}
        reads = [task for s, r in direct.items() for task in self._reading(s, r, staging(s))]
        reads += [task for s, own in shipments.items() if own for task in self._decoding(s, own[0])]
        pool.run("read", tile.number, reads)

        uploads: dict[BufferName, int] = {s: self._size(s, region) for s, region in direct.items()}
        counted = self._pass.counters.counted(tile.region, regions)
        commands = self._kernels.commands(regions | self._resident, self._numbers, counted)
        staged = (step for step in program.results if step not in program.listings)
        downloads: dict[BufferName, int] = {s: self._size(s, tile.region) for s in staged}
        if program.counter_bytes:
            downloads[COUNTERS] = program.counter_bytes
        lane = tile.number % len(self._lanes)
        enqueued = self._ship(tile, shipments, workspace, lane) if self._caches else []
        with self._lanes[lane]:
            enqueued += workspace.enqueue(slot, lane, uploads, commands, downloads)
            if self._caches:
                self._end_turn(workspace, enqueued)
            # The queue's next tile will overwrite its buffers, so records are fetched first.
            written = {step: self._records(workspace, lane, step) for step in program.listings}
        workspace.wait(enqueued)
        spans = ((stage, workspace.times(event), what) for stage, what, event in enqueued)
        pool.publish(*(Busy(s, f"queue {lane}", tile.number, *t, what) for s, t, what in spans))
        if counted:
            self._report(staging(COUNTERS)[: program.counter_bytes].view(np.uint32), counted)

        for step, collector in zip(program.results, self._collectors, strict=True):
            data = written[step] if step in written else staging(step)[: downloads[step]]
            collector.collect(tile, data, pool)
        size = size_of(tile.region)
        stored = size * sum(sink.dtype.itemsize for sink in self._pass.sinks if sink)
        pool.publish(TilesDone(1, size * self._pass.weight, self._from_files(loads), stored))

    def _ship(
        self, tile: Tile, shipments: Mapping[int, list[Shipment]], workspace: Workspace, lane: int
    ) -> list[Enqueued]:
        """Wait for the tile's turn, and start to copy its new chunks to the caches."""
        self._pool.wait_for(lambda: self._turn == tile.number)
        enqueued: list[Enqueued] = []
        for step, own in shipments.items():
            for number, shipment in enumerate(own):
                if number:  # The first tiles need more chunks than their staging holds.
                    workspace.wait(enqueued)
                    self._pool.run("read", tile.number, self._decoding(step, shipment))
                enqueued += workspace.upload_chunks(lane, step, shipment.runs)
        return enqueued

    def _end_turn(self, workspace: Workspace, enqueued: Sequence[Enqueued]) -> None:
        """Let the next tile change the caches, once this one has taken what it needs."""
        workspace.wait([c for c in enqueued if c.stage == "upload" or c.what == UndiceKernel.name])
        with self._pool.changing():
            self._turn += 1

    def _report(self, words: NDArray[Any], counted: Mapping[int, Sequence[Region]]) -> None:
        """Publish the counters of a tile that are not zero, or fail if their check says so."""
        counters = self._pass.counters
        for counter in counters.distinct if words.any() else ():
            if count := int(words[counter.word]):
                if error := counter.check.error:
                    raise blame(error(counter.check.message), counter.node.key)
                region = counted[counter.step][counter.position]
                self._pool.publish(Counted(counter.name, region, count))

    def _records(self, workspace: Workspace, lane: int, step: int) -> Bytes:
        """Copy from the device only the records that a listing's kernel has counted."""
        node = self._steps[step].node
        assert isinstance(node, Listing)
        count = int(workspace.fetch(lane, step, 0, 4).view(np.uint32)[0])
        return workspace.fetch(lane, step, HEADER, count * node.record_bytes)

    def _reading(self, step: int, region: Region, into: Bytes) -> list[Task]:
        node = self._steps[step].node
        out, reader = elements(into, region, node), self._readers[node.key]
        return [
            task
            for here, there in periods(region, node.shape)
            for task in reader.read(there, part_of(out, here, region))
        ]

    def _decoding(self, step: int, shipment: Shipment) -> list[Task]:
        reader = cast(DicedReader, self._readers[self._steps[step].node.key])
        return reader.read_chunks(shipment.places, shipment.rows)

    def _size(self, step: int, region: Region) -> int:
        return self._steps[step].node.buffer_bytes(shape_of(region))

    def _from_files(self, loads: Mapping[int, Region]) -> int:
        return sum(self._size(s, region) for s, region in loads.items() if self._steps[s].source)
