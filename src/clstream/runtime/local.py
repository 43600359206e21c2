"""Running passes on a device of this process."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from clstream.device.buffers import Bytes
from clstream.device.discovery import Device
from clstream.device.executor import executor_for
from clstream.graph.io import Sink, Writer
from clstream.graph.reductions import Reduce
from clstream.graph.regions import Region
from clstream.plan.grid import Tile
from clstream.plan.passes import Pass
from clstream.runtime.collectors import ArrayWriter, Collector, Reducing, Storing, finishing
from clstream.runtime.crew import Crew
from clstream.runtime.events import Listener, PassFinished
from clstream.runtime.ledger import Ledger
from clstream.runtime.runner import Target
from clstream.runtime.scheduler import Supplies, stream


class Discarding:
    """For a result that an earlier run finished, in a pass that others still need."""

    def collect(self, tile: Tile, written: Bytes, crew: Crew) -> None:
        pass


@dataclass(frozen=True)
class LocalStreamer:
    device: Device
    ledger: Ledger
    listeners: Sequence[Listener]
    planned_bytes: int

    def __call__(
        self, sweep: Pass, region: Region, supplies: Supplies, targets: Sequence[Target]
    ) -> PassFinished:
        collectors = [self._collector(sweep, region, target) for target in targets]
        executor = executor_for(self.device.handle)
        return stream(
            sweep, region, supplies, collectors, executor, self.listeners, self.planned_bytes
        )

    def _collector(self, sweep: Pass, region: Region, target: Target) -> Collector:
        node, place, missing = target
        if not missing:
            return Discarding()
        writer: Writer = (
            self.ledger.writer(place) if isinstance(place, Sink) else ArrayWriter(place)
        )
        if isinstance(node, Reduce):
            return Reducing(node, region, sweep.limits.doubles, finishing(node, writer))
        if not isinstance(place, Sink):
            return Storing(node, writer, missing)
        assembles = not sweep.grid.is_aligned(place.unit)
        return Storing(node, writer, missing, assembles, partial(self.ledger.finished, place))
