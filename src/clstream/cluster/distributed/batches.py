"""A worker runs these functions. A batch is a part of a pass that one worker reads and writes."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from distributed import get_worker

from clstream.cluster.distributed.plugin import plugin_of
from clstream.codegen.pass_kernels import PassKernels
from clstream.device.executor import executor_for
from clstream.errors import ClstreamError
from clstream.graph.regions import Region
from clstream.options import Options
from clstream.planning.passes import Pass
from clstream.runtime.building import build
from clstream.runtime.collectors import Collector, collector_for
from clstream.runtime.reporting.events import Busy, Event, PassFinished
from clstream.runtime.resume.writers import Remote
from clstream.runtime.scheduler import PassInputs, stream
from clstream.storage.output.base import ChunkRecords, PartWriter


@dataclass(frozen=True)
class BatchSpec:
    """All the batches of a pass share this. It goes to each worker once."""

    job: str
    pass_: Pass
    inputs: PassInputs
    remotes: Sequence[Remote | None]
    """There is one for each result. It is None if that goes to the client, or is not wanted."""
    missing: Sequence[list[Region]]
    options: Options
    keep: int


class Piece(NamedTuple):
    """This says that a region of one of the pass's results is now in its file."""

    position: int
    region: Region
    chunk_records: ChunkRecords


@dataclass
class Outcome:
    """A worker returns this to the client for each batch."""

    events: list[Event] = field(default_factory=list)
    """Their times come from `time.time`, which is the same on all hosts."""
    written: list[Piece] = field(default_factory=list)
    returned: dict[int, Any] = field(default_factory=dict)
    """These are values, or the states of reductions, by their position among the results."""
    finished: PassFinished = field(default_factory=lambda: PassFinished(0, 0))


def run_batch(spec: BatchSpec, region: Region) -> Outcome | ClstreamError:
    """Run one batch. A repeat is harmless, because only what reaches the client is recorded."""
    try:
        return _run_batch(spec, region)
    except ClstreamError as error:
        return without_causes(error)


def check_kernels(pass_: Pass, options: Options) -> ClstreamError | None:
    try:
        executor = executor_for(plugin_of(get_worker()).device(options).handle)
        build(executor, PassKernels(pass_), pass_.threads)
    except ClstreamError as error:
        return without_causes(error)
    return None


async def halt(job: str, dask_worker: Any) -> None:
    await asyncio.to_thread(plugin_of(dask_worker).halt, job)


def without_causes(error: ClstreamError) -> ClstreamError:
    """Copy an error without its causes, which may not pickle.

    A task returns this error and does not raise it, because dask logs what a task raises.
    """
    twin = type(error)(*error.args)
    twin._culprit = error._culprit
    return twin


def _run_batch(spec: BatchSpec, region: Region) -> Outcome:
    worker, outcome = get_worker(), Outcome()
    plugin, clock = plugin_of(worker), time.time() - time.perf_counter()

    def listen(event: Event) -> None:
        plugin.check(spec.job)
        if isinstance(event, Busy):
            who = f"{event.worker} of worker {worker.name}"
            event = replace(event, worker=who, start=event.start + clock, stop=event.stop + clock)
        outcome.events.append(event)

    with plugin.running(spec.job), ExitStack() as files:
        executor = executor_for(plugin.device(spec.options).handle)
        # Only one batch streams at a time, to fit host_memory. The next starts while this syncs.
        with plugin.streaming:
            plugin.check(spec.job)
            collectors = [
                _collector(spec, position, region, files, outcome)
                for position in range(len(spec.remotes))
            ]
            outcome.finished = stream(
                spec.pass_, region, spec.inputs, collectors, executor, [listen], spec.keep
            )
    outcome.returned = {
        i: collectors[i].partial_result() for i, remote in enumerate(spec.remotes) if remote is None
    }
    return outcome


def _collector(
    spec: BatchSpec, position: int, region: Region, files: ExitStack, outcome: Outcome
) -> Collector:
    remote, missing = spec.remotes[position], spec.missing[position]
    if remote is None:
        return collector_for(spec.pass_, position, region, missing, None)
    writer: PartWriter = files.enter_context(remote.open(spec.options.sync))

    def finished(piece: Region) -> None:
        outcome.written.append(Piece(position, piece, writer.chunk_records(piece)))

    return collector_for(spec.pass_, position, region, missing, writer, finished)
