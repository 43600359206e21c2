"""The runner follows a plan. It runs the passes that are still needed, on what is still to do."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.io import Sink
from clstream.graph.nodes import Node
from clstream.graph.regions import Region, in_boxes, part_of, size_of, without
from clstream.planning.execution_plan import ExecutionPlan
from clstream.planning.passes import Pass
from clstream.planning.slabs import Sweep
from clstream.planning.tiling import common_unit
from clstream.runtime.memo import Memo
from clstream.runtime.reporting.events import Listener, PassFinished, PassStarted, TilesDone
from clstream.runtime.results import Results, Target, within
from clstream.runtime.resume.job_state import JobState
from clstream.runtime.scheduler import PassInputs

Streamer = Callable[[Pass, Region, PassInputs, Sequence[Target]], PassFinished]
"""A streamer runs a region of a pass, here or on a cluster, and fills the targets."""


class Runner:
    """A `Job` makes a runner for each `ExecutionPlan`. The runner holds the job's `Results`.

    It asks the `JobState` what an earlier run has finished, and gives the rest to a `Streamer`.
    """

    def __init__(
        self,
        plan: ExecutionPlan,
        job_state: JobState,
        memo: Memo,
        publish: Listener,
        earlier_passes: int,
    ) -> None:
        self.results = Results(plan, job_state, memo)
        self._plan, self._job_state, self._publish = plan, job_state, publish
        self._earlier_passes = earlier_passes
        self._numbers: dict[int, int] = {}
        self.unfinished: set[Node] = set()
        """The kept results that are needed, and that no earlier run has finished."""
        self._needed = self._find_needed()

    def run(self, streamer: Streamer) -> None:
        """Run the passes of the plan's stage."""
        freed_after = defaultdict(list)
        for lifetime in self._plan.lifetimes:
            freed_after[lifetime.last].append(lifetime.node)
        for index, sweep in enumerate(self._plan.stage):
            self._run_sweep(sweep, self._needed[index], streamer)
            for node in freed_after[index]:
                self.results.free(node)

    def finish(self) -> list[NDArray[Any]]:
        """Write what the host has computed, and return the values of the goals with no sink."""
        plan, results = self._plan, self.results
        for node, sink in plan.grouping.direct:
            assert sink
            self._write(node, sink)
        returned = plan.grouping.returned
        return [results.value(n) if n.size else np.empty(n.shape, n.dtype) for n in returned]

    def _find_needed(self) -> list[set[Node]]:
        """Return, for each sweep, those of its kept results that some later work needs."""
        grouping = self._plan.grouping
        later, needed = set(grouping.used_at_the_end), []
        # Go backwards, because a result that is finished needs nothing that led to it.
        for sweep in reversed(self._plan.sweeps):
            pass_, region = sweep.pass_, sweep.region
            needed.append(own := later.intersection(pass_.kept))
            if sweep.begins:
                later -= own
            unfinished = [node for node in own if not self.results.is_finished(node, region)]
            self.unfinished.update(unfinished)
            if unfinished or any(self._missing(sink, region) for sink in pass_.sinks if sink):
                later |= grouping.behind(sweep.inputs)
        return needed[::-1]

    def _missing(self, sink: Sink, region: Region) -> list[Region]:
        return within(self._job_state.remaining(sink), region)

    def _run_sweep(self, sweep: Sweep, needed: set[Node], streamer: Streamer) -> None:
        pass_, results = sweep.pass_, self.results
        targets = [
            Target(node, sink, self._missing(sink, sweep.region))
            if sink
            else results.target(node, sweep.region, node in needed)
            for node, sink in pass_.targets
        ]
        regions = _covering([region for t in targets for region in t.missing], pass_)
        self._announce(sweep, regions)
        self._job_state.counts.begin(pass_, regions)
        decoded = peak = 0
        for region in regions:
            finished = streamer(pass_, region, results.inputs(pass_.program, sweep.inputs), targets)
            decoded, peak = decoded + finished.chunks_decoded, max(peak, finished.peak_device_bytes)
        if tuple(span.stop for span in sweep.region) == pass_.grid.domain:  # Its last slab.
            self._job_state.counts.finish()
        results.keep([target for target in targets if target.missing], sweep.region)
        self._publish(PassFinished(decoded, peak))

    def _announce(self, sweep: Sweep, regions: list[Region]) -> None:
        pass_, grid = sweep.pass_, sweep.pass_.grid
        size, left = size_of(sweep.region), sum(map(size_of, regions))
        resumed = grid.count(sweep.region) - sum(map(grid.count, regions))
        is_repeat = id(pass_) in self._numbers
        number = self._numbers.setdefault(id(pass_), len(self._numbers) + 1)
        started = PassStarted(
            self._earlier_passes + number,
            self._earlier_passes + len(self._plan.passes),
            pass_.purpose,
            size * pass_.weight,
            (size - left) * pass_.weight,
            max(1, resumed) if left < size else 0,
            is_repeat,
            pass_.limits.threads - pass_.threads,
        )
        self._publish(started)

    def _write(self, node: Node, sink: Sink) -> None:
        value = self.results.value(node)
        for region in self._job_state.remaining(sink):
            part = np.asarray(part_of(value, region), order="C")
            for task in self._job_state.writer(sink).write(region, part):
                task()
            self._job_state.finished(sink, region)
            self._publish(TilesDone(0, 0, 0, part.nbytes))


def _covering(regions: list[Region], pass_: Pass) -> list[Region]:
    """Return disjoint regions of whole units that hold all of `regions`."""
    units = [sink.unit for sink in pass_.sinks if sink]
    block = pass_.program.block
    unit = common_unit(pass_.grid.domain, [*units, block and block.shape])
    covering: list[Region] = []
    for region in sorted(regions, key=size_of, reverse=True):
        pieces = [in_boxes(region, unit, pass_.grid.domain)]
        for other in covering:
            pieces = without(pieces, other)
        covering += pieces
    return sorted(covering, key=lambda region: [span.start for span in region])
