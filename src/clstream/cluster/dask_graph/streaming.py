"""This module streams one of dask's blocks through this process's device."""

import sys
import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from clstream.cluster.dask_graph.specs import BlockSpec
from clstream.codegen.pass_kernels import PassKernels
from clstream.device import discovery
from clstream.device.executor import executor_for
from clstream.device.limits import limits_for
from clstream.device.opencl import refuse_if_forked
from clstream.errors import BudgetError, warn
from clstream.graph.io import Source
from clstream.graph.regions import Region
from clstream.planning.grid import Grid
from clstream.planning.limits import Limits
from clstream.planning.passes import Pass
from clstream.planning.refusals import refuse_doubles
from clstream.planning.tiling import excess, fit
from clstream.runtime.collectors import collector_for
from clstream.runtime.reporting.events import Counted, Event
from clstream.runtime.scheduler import PassInputs, stream
from clstream.storage.io.cache import LRUCache
from clstream.units import show_bytes


class _Fitted(NamedTuple):
    """A process keeps this for each pass, so that all its blocks share one tiling."""

    device: discovery.Device
    pass_: Pass
    kernels: PassKernels
    turns: threading.Semaphore
    """It lets as many tasks run as fit in host memory. The allocator limits device memory."""


_fitted: LRUCache[_Fitted] = LRUCache(64, lambda _: 1)


def stream_block(
    spec: BlockSpec,
    region: Region,
    sources: Mapping[str, Source],
    numbers: Mapping[str, NDArray[Any]],
) -> list[NDArray[Any]]:
    refuse_if_forked()
    plugin = _plugin()
    device, pass_, kernels, turns = _fitted.get((spec.name, plugin), partial(_fit, spec, plugin))
    events: list[Event] = []
    with turns:
        kept = [collector_for(pass_, i, region, [region], None) for i in range(len(pass_.targets))]
        inputs, executor = PassInputs(sources, numbers), executor_for(device.handle)
        stream(pass_, region, inputs, kept, executor, [events.append], kernels=kernels)
    # The warning has no count, because each block is a separate task.
    failed = {event.name for event in events if isinstance(event, Counted)}
    for counter in pass_.counters.distinct:
        if counter.name in failed:
            text = f"{counter.node.name}: {counter.check.warning(0)}"
            warn(text)
    return [collector.partial_result() for collector in kept]


def _plugin() -> Any:
    """Return the plugin of the dask.distributed worker that runs this task, if there is one."""
    if not sys.modules.get("distributed"):
        return None
    from clstream.cluster.distributed.plugin import current_plugin

    return current_plugin()


def _fit(spec: BlockSpec, plugin: Any) -> _Fitted:
    device = plugin.device(spec.options) if plugin else discovery.choose(spec.options.device)
    limits = limits_for(device, spec.options)
    if not limits.doubles:
        refuse_doubles(spec.program)
    pass_ = _block_pass(spec, limits)
    turns = threading.Semaphore(limits.host_memory // pass_.host_bytes)
    return _Fitted(device, pass_, PassKernels(pass_), turns)


def _block_pass(spec: BlockSpec, limits: Limits) -> Pass:
    """Choose one tiling for all blocks, so that they share their kernels and pinned buffers."""
    block = spec.largest_block
    program = spec.program.unaligned(range(len(block)))
    sinks = [None] * len(program.results)
    # Buffers are pinned once for all blocks, so first try the tile that suits the whole array.
    if overall := fit(program, sinks, limits, unit=block).best:
        pass_ = replace(overall, grid=Grid(block, block, tuple(map(min, overall.grid.tile, block))))
        if excess(pass_) <= 1:
            return pass_
    best, nearest = fit(program, sinks, limits, domain=block)
    if best is None:
        raise BudgetError(
            f"'{nearest.purpose}' needs {show_bytes(nearest.layout.device_bytes)} of device memory "
            f"and {show_bytes(nearest.host_bytes)} of host memory for its smallest tile; there is "
            f"{show_bytes(limits.device_memory)} and {show_bytes(limits.host_memory)}. Give "
            "to_dask the device_memory that is free, raise host_memory, or use smaller chunks."
        )
    return best
