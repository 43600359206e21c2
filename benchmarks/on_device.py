"""These benchmarks time kernels alone, and the scheduler when it waits only for the bus."""

from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, replace
from importlib.util import find_spec
from statistics import median

import numpy as np
import volumes
from ceilings import seconds

import clstream as cs
from clstream.array import from_source
from clstream.device import discovery
from clstream.device.executor import executor_for
from clstream.device.limits import limits_for
from clstream.graph.io import Source
from clstream.graph.regions import whole
from clstream.options import Options
from clstream.planning.grouping import Goal
from clstream.planning.planner import make_plan
from clstream.runtime.collectors import Collector
from clstream.runtime.memo import Memo
from clstream.runtime.reporting.events import Busy
from clstream.runtime.results import Results
from clstream.runtime.resume.job_state import JobState
from clstream.runtime.scheduler import stream
from clstream.storage.output.checks import OutputChecks

FILTERS = {
    "Gaussian sigma 2": ("gaussian_filter", 2, "f4"),
    "median 3x3x3": ("median_filter", (3, 3, 3), "u2"),
    "median 1x5x5": ("median_filter", (1, 5, 5), "u2"),
    "median 5x5x5": ("median_filter", (5, 5, 5), "u2"),
    "maximum 15x15x15": ("maximum_filter", (15, 15, 15), "u2"),
}


def _streamer(x, queues, tile=None):
    """Make a function that streams `x`, drops the results and returns the scheduler's events."""
    device = discovery.choose("auto")
    plan = make_plan([Goal(x._node)], limits_for(device, Options(queues=queues)))
    (pass_,) = plan.passes
    pass_ = replace(pass_, grid=replace(pass_.grid, tile=tile or pass_.grid.tile))
    checks = OutputChecks([], [], [], overwrite=False)
    job_state, memo = JobState(checks, scratch=None, sync=False), Memo([], checks.inputs, None)
    inputs = Results(plan, job_state, memo).inputs(pass_.program, pass_.kept_inputs)

    def run():
        events = []
        stream(
            pass_,
            whole(x.shape),
            inputs,
            [Collector()],
            executor_for(device.handle),
            [events.append],
        )
        return [event for event in events if isinstance(event, Busy)]

    run()
    return run


def kernel_seconds(x, tile=None):
    """Return how long the kernels of an array's one pass take, without its transfers."""
    run = _streamer(x, 1, tile)
    return median(sum(e.stop - e.start for e in run() if e.stage == "kernel") for _ in range(3))


def seconds_by_kernel(x):
    """Return the time of each kernel of an array's one pass."""
    times = Counter()
    for event in _streamer(x, 1)():
        if event.stage == "kernel":
            times[event.what] += event.stop - event.start
    return times


def _clstream(name, size, data):
    return kernel_seconds(getattr(cs, name)(data, size), data.shape)


def _cupy(name, size, data):
    import cupy
    import cupyx.scipy.ndimage as ndi

    x = cupy.asarray(data)

    def run():
        getattr(ndi, name)(x, size)
        cupy.cuda.Device().synchronize()

    run()
    return median(seconds(run) for _ in range(3))


def _pyclesperanto(name, size, data):
    import pyclesperanto as cle

    x = cle.push(data)
    out = cle.create_like(x)
    if name == "gaussian_filter":
        function, reach = cle.gaussian_blur, {f"sigma_{axis}": size for axis in "zyx"}
    else:
        function = cle.median if name == "median_filter" else cle.maximum_filter
        reach = {f"radius_{axis}": n // 2 for axis, n in zip("zyx", size, strict=True)}
    cle.wait_for_kernel_to_finish(True)
    function(x, out, **reach)
    return seconds(function, x, out, **reach)


def kernels():
    """Return voxels per second on 64 frames."""
    tools = {"clstream": _clstream, "CuPy": _cupy, "pyclesperanto": _pyclesperanto}
    present = {tool: time for tool, time in tools.items() if find_spec(tool.lower())}
    rates = {}
    for title, (name, size, dtype) in FILTERS.items():
        data = volumes.slab().astype(dtype)
        rates[title] = {tool: data.size / time(name, size, data) for tool, time in present.items()}
        corner = data[:20, :40, :40]
        if "CuPy" in present:
            import cupy
            import cupyx.scipy.ndimage as ndi

            theirs = getattr(ndi, name)(cupy.asarray(corner), size).get()
            np.testing.assert_allclose(getattr(cs, name)(corner, size).compute(), theirs, rtol=1e-5)
    return rates


@dataclass(frozen=True, eq=False, kw_only=True)
class _FreeSource(Source):
    def open(self, cache):
        return nullcontext(self)

    def read(self, region, out):
        return []


def queues(frames):
    """Return bytes per second in each direction, for each number of queues."""
    shape = (frames, volumes.SIDE, volumes.SIDE)
    source = _FreeSource(name="nothing", shape=shape, dtype=np.dtype("f4"), token="", route="")
    x = from_source(source, decode=False) * 2
    runs = {count: _streamer(x, count) for count in (1, 2)}
    return {count: x.nbytes / median(seconds(run) for _ in range(3)) for count, run in runs.items()}
