"""This module runs passes on a device of this process."""

from collections.abc import Callable, Sequence
from functools import partial

from clstream.codegen.pass_kernels import PassKernels
from clstream.device import discovery
from clstream.device.executor import executor_for
from clstream.device.limits import limits_for
from clstream.graph.io import Sink
from clstream.graph.regions import Region
from clstream.options import Options
from clstream.planning.execution_plan import ExecutionPlan
from clstream.planning.passes import Pass
from clstream.runtime.building import build
from clstream.runtime.collectors import Collector, collector_for
from clstream.runtime.reporting.events import Listener, PassFinished
from clstream.runtime.results import Target
from clstream.runtime.resume.job_state import JobState
from clstream.runtime.runner import Streamer
from clstream.runtime.scheduler import PassInputs, stream
from clstream.storage.io.cache import ChunkCache


class LocalBackend:
    """This backend runs all tiles on one device. A job holds it unless it runs on a cluster."""

    def __init__(self, options: Options, notify: Callable[[str], None]) -> None:
        self._device = discovery.choose(options.device, notify)
        self.name = self._device.name
        self.limits = limits_for(self._device, options)

    def check(self, plan: ExecutionPlan) -> None:
        """Compile the user's own kernels, so that a mistake in one is found before any work."""
        for pass_ in plan.passes:
            if pass_.program.users_kernels:
                build(executor_for(self._device.handle), PassKernels(pass_), pass_.threads)

    def streamer(self, plan: ExecutionPlan, job_state: JobState, listener: Listener) -> Streamer:
        cache = ChunkCache(max((sum(dict(p.in_memory).values()) for p in plan.passes), default=0))

        def run(
            pass_: Pass, region: Region, inputs: PassInputs, targets: Sequence[Target]
        ) -> PassFinished:
            collectors = [_collector(pass_, i, region, t, job_state) for i, t in enumerate(targets)]
            executor, held = executor_for(self._device.handle), plan.device_bytes
            return stream(pass_, region, inputs, collectors, executor, [listener], held, cache)

        return run


def _collector(
    pass_: Pass, position: int, region: Region, target: Target, job_state: JobState
) -> Collector:
    _, place, missing = target
    if not isinstance(place, Sink):
        return collector_for(pass_, position, region, missing, place)
    writer = job_state.writer(place) if missing else None
    finished = partial(job_state.finished, place)
    return collector_for(pass_, position, region, missing, writer, finished)
