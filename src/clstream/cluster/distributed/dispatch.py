"""This module runs a region of a pass on a cluster. It sends batches and records their outcomes."""

import pickle
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from math import prod
from typing import Any

import cloudpickle
import dask
from distributed import as_completed

from clstream.cluster.distributed.batches import BatchSpec, Outcome, halt, run_batch
from clstream.graph.io import Sink
from clstream.graph.regions import Region, Shape, ceil_div, cut, shape_of, slab_shape
from clstream.planning.passes import Pass
from clstream.runtime.collectors import collector_for
from clstream.runtime.reporting.events import Busy, Counted, Listener, PassFinished
from clstream.runtime.results import Target
from clstream.runtime.resume.job_state import JobState
from clstream.units import GIB

# A batch of this size fills a device's pipeline, and little is lost if its worker is killed.
_BATCH_BYTES = GIB
_LEAST_BATCHES_PER_WORKER = 8
_RUNNING_PER_WORKER = 2
# States wait on the client for earlier batches, so batches must not be sent far ahead of those.
_AHEAD_PER_WORKER = 4


def dispatch(
    client: Any,
    spec: BatchSpec,
    region: Region,
    targets: Sequence[Target],
    job_state: JobState,
    listener: Listener,
) -> PassFinished:
    shape = batch_shape(spec.pass_, region, targets, max(1, len(client.nthreads())))
    receiver = _Receiver(spec.pass_, region, targets, job_state, listener)
    with closing(_Batches(client, spec, cut(region, shape))) as batches:
        while batches.submit_more(receiver.merged):
            receiver.take(*batches.next_done())
    return receiver.total


def batch_shape(pass_: Pass, region: Region, targets: Sequence[Target], workers: int) -> Shape:
    """Choose batches of whole write units. They extend along reduced axes, to send few states."""
    write_unit, weight, reduced = list(pass_.grid.write_unit), pass_.weight, set[int]()
    for node, place, missing in targets:
        if missing and node.merged_axes:
            reduced.update(node.merged_axes)
            # A reduction that goes to scratch is finished by the workers, so they need whole lines.
            for axis in node.merged_axes if isinstance(place, Sink) else ():
                write_unit[axis] = node.domain[axis]
        elif missing and not isinstance(place, Sink):
            weight += 8 * node.dtype.itemsize
    axes = sorted(range(len(write_unit)), key=reduced.__contains__)
    counts = tuple(ceil_div(shape_of(region)[axis], write_unit[axis]) for axis in axes)
    even_share = prod(counts) // (_LEAST_BATCHES_PER_WORKER * workers)
    write_units = slab_shape(counts, min(even_share, _BATCH_BYTES // (prod(write_unit) * weight)))
    return tuple(write_units[axes.index(axis)] * length for axis, length in enumerate(write_unit))


class _Batches:
    """This holds the running tasks. Closing it stops any that are left, and waits for that."""

    def __init__(self, client: Any, spec: BatchSpec, regions: Iterator[Region]) -> None:
        self._client, self._job = client, spec.job
        self._regions = enumerate(regions)
        self._submitted = 0
        self._running: dict[Any, tuple[int, Region, str | None]] = {}
        self._done = as_completed(loop=client.loop)
        self._is_settled = False
        # Unlike scattered data, a task's result can be made again if its workers die.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": 1 << 62}):
            key = f"clstream-plan-{spec.job}"
            self._spec = client.submit(pickle.loads, cloudpickle.dumps(spec), key=key)

    def submit_more(self, merged: int) -> bool:
        """Give every worker enough tasks, and return whether any task is running."""
        # By itself, dask sends every batch to the worker that already has the `BatchSpec`.
        workers = list(self._client.nthreads()) or [None]
        while self._submitted - merged < _AHEAD_PER_WORKER * len(workers):
            load = Counter(worker for *_, worker in self._running.values())
            worker = min(workers, key=load.__getitem__)
            if load[worker] >= _RUNNING_PER_WORKER or not (batch := next(self._regions, None)):
                break
            future = self._client.submit(
                run_batch,
                self._spec,
                batch[1],
                key=(f"clstream-batch-{self._job}", batch[0]),
                workers=worker,
                allow_other_workers=worker is not None,
                priority=-batch[0],
            )
            self._running[future] = (*batch, worker)
            self._done.add(future)
            self._submitted += 1
        self._is_settled = not self._running
        return not self._is_settled

    def next_done(self) -> tuple[int, Region, Outcome]:
        future = next(self._done)
        outcome = future.result()
        number, region, _ = self._running.pop(future)
        future.release()
        if isinstance(outcome, Exception):
            raise outcome
        return number, region, outcome

    def close(self) -> None:
        # The error that ended the job is more useful than one about a lost scheduler.
        with suppress(Exception):
            if not self._is_settled:
                self._client.cancel([self._spec, *self._running])
                self._client.run(halt, self._job, on_error="ignore")
            self._spec.release()


class _Receiver:
    """This records what batches have written. It merges states in order, for reproducible sums."""

    def __init__(
        self,
        pass_: Pass,
        region: Region,
        targets: Sequence[Target],
        job_state: JobState,
        listener: Listener,
    ) -> None:
        self.total = PassFinished(0, 0)
        self.merged = 0
        """This many batches, counted from the first, have all finished."""
        self._pass, self._targets, self._job_state, self._listener = (
            pass_,
            targets,
            job_state,
            listener,
        )
        self._tiles = 0
        self._early: dict[int, tuple[Region, Outcome]] = {}
        self._collectors = {
            position: collector_for(pass_, position, region, missing, place)
            for position, (_, place, missing) in enumerate(targets)
            if not isinstance(place, Sink)
        }

    def take(self, number: int, batch: Region, outcome: Outcome) -> None:
        # Record the counts before the regions that they belong to.
        for event in outcome.events:
            if isinstance(event, Counted):
                self._listener(event)
        for position, *piece in outcome.written:
            self._job_state.finished(self._targets[position].place, *piece)  # type: ignore[arg-type]
        self._early[number] = batch, outcome
        while self.merged in self._early:
            self._merge(*self._early.pop(self.merged))
            self.merged += 1
        clock = time.perf_counter() - time.time()
        for event in outcome.events:
            if isinstance(event, Busy):
                start, stop = event.start + clock, event.stop + clock
                event = replace(event, tile=self._tiles + event.tile, start=start, stop=stop)
            if not isinstance(event, Counted):
                self._listener(event)
        self._tiles += self._pass.grid.count(batch)
        self.total = PassFinished(
            self.total.chunks_decoded + outcome.finished.chunks_decoded,
            max(self.total.peak_device_bytes, outcome.finished.peak_device_bytes),
        )

    def _merge(self, batch: Region, outcome: Outcome) -> None:
        for position, partial_result in outcome.returned.items():
            if collector := self._collectors.get(position):
                for task in collector.take(batch, partial_result):
                    task()
