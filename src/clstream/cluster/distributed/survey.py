"""This module asks a cluster's workers for their resources, and finds limits that suit all."""

import asyncio
import socket
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any, NamedTuple

from clstream.cluster.distributed.batches import without_causes
from clstream.cluster.distributed.plugin import DevicePlugin, plugin_of
from clstream.device.limits import limits_for
from clstream.errors import ClstreamError, InputError
from clstream.options import Options
from clstream.planning.limits import Limits


class WorkerResources(NamedTuple):
    """One worker reports its host, its device and its limits in this form."""

    host: str
    device_index: int
    device_name: str
    shares_memory: bool
    limits: Limits
    """These limits hold if no other worker shares the host."""
    memory_limit: int | None
    """dask kills the worker if it uses more bytes than this."""


def survey(client: Any, options: Options) -> tuple[str, Limits]:
    """Give each worker its device. Return a description of the devices, and their limits."""
    workers: list[WorkerResources] = []
    while not workers:
        # A task makes an adaptive cluster start a worker, and waits for one that is queued.
        client.submit(socket.gethostname, pure=False).result()
        _check_versions(client)
        client.register_plugin(DevicePlugin())
        for address, answer in ask_workers(client, _resources, options).items():
            if isinstance(answer, Exception):
                raise InputError(f"Worker {address}: {answer}") from answer
            workers.append(answer)
    counts = Counter(worker.device_name for worker in workers)
    name = ", ".join(f"{n} worker{'s' * (n > 1)} on {device}" for device, n in counts.items())
    return name, joint_limits(workers, options)


def ask_workers(client: Any, function: Any, *arguments: Any) -> dict[str, Any]:
    """Call a function on each worker, and return its result or error. Leave out dead workers."""
    given = client.run(function, *arguments, on_error="return")
    return {worker: answer for worker, answer in given.items() if not isinstance(answer, OSError)}


def joint_limits(workers: Sequence[WorkerResources], options: Options) -> Limits:
    shares = [_share(worker, workers, options) for worker in workers]
    transfers = {limits.transfer for limits in shares}
    return Limits(
        device_memory=min(limits.device_memory for limits in shares),
        max_buffer=min(limits.max_buffer for limits in shares),
        host_memory=min(limits.host_memory for limits in shares),
        transfer=transfers.pop() if len(transfers) == 1 else "pinned",
        queues=options.queues,
        threads=min(limits.threads for limits in shares),
        doubles=all(limits.doubles for limits in shares),
        cpu=all(limits.cpu for limits in shares),
        max_constant=min(limits.max_constant for limits in shares),
        max_arguments=min(limits.max_arguments for limits in shares),
        largest_group=min(limits.largest_group for limits in shares),
        local_memory=min(limits.local_memory for limits in shares),
        deflates=all(limits.deflates for limits in shares),
    )


def _share(own: WorkerResources, workers: Sequence[WorkerResources], options: Options) -> Limits:
    """Divide a host's free memory among its workers. A cap from the user holds for each one."""
    on_host = [worker for worker in workers if worker.host == own.host]
    on_device = [o for o in on_host if own.shares_memory or o.device_index == own.device_index]
    host = own.limits.host_memory // len(on_host)
    device = own.limits.device_memory // len(on_device)
    if own.memory_limit:
        host = min(host, own.memory_limit // 3)
        device = min(device, own.memory_limit // 4) if own.shares_memory else device
    return replace(
        own.limits,
        device_memory=int(options.device_memory or device),
        host_memory=int(options.host_memory or host),
    )


def _check_versions(client: Any) -> None:
    ours = version("clstream")
    for worker, theirs in ask_workers(client, version, "clstream").items():
        if theirs != ours:
            has = "no clstream" if isinstance(theirs, Exception) else f"clstream {theirs}"
            raise InputError(f"Worker {worker} has {has}. Install version {ours} on every worker.")


async def _resources(options: Options, dask_worker: Any) -> WorkerResources | ClstreamError:
    # Starting OpenCL takes seconds, in which the worker must go on answering its scheduler.
    return await asyncio.to_thread(_find_resources, options, dask_worker)


def _find_resources(options: Options, worker: Any) -> WorkerResources | ClstreamError:
    try:
        device = plugin_of(worker).device(options)
    except ClstreamError as error:
        return without_causes(error)
    limits = replace(limits_for(device, options), threads=options.threads or worker.state.nthreads)
    host, memory_limit = socket.gethostname(), worker.memory_manager.memory_limit
    return WorkerResources(
        host, device.index, device.name, device.shares_memory, limits, memory_limit
    )
