"""A job's limits come from its options, and from the machine where the options say nothing."""

from clstream.device import free_memory
from clstream.device.discovery import Device
from clstream.graph.kinds.dicing import LANES
from clstream.options import Options
from clstream.planning.limits import Limits, Transfer
from clstream.units import KIB, MIB


def limits_for(device: Device, options: Options) -> Limits:
    from dask.system import CPU_COUNT

    # A device that shares memory competes with the host's own buffers and the page cache.
    share = 0.25 if device.shares_memory else 0.8
    threads = options.threads or CPU_COUNT
    return Limits(
        device_memory=int(options.device_memory or _coarse(device.free_memory() * share)),
        max_buffer=device.max_buffer,
        host_memory=int(options.host_memory or _coarse(free_memory.on_host() / 2)),
        transfer=best_transfer(device) if options.transfer == "auto" else options.transfer,
        queues=options.queues,
        threads=threads,
        doubles=device.doubles,
        cpu=device.kind == "CPU",
        max_constant=device.handle.max_constant_buffer_size,
        max_arguments=device.handle.max_parameter_size,
        largest_group=min(device.handle.max_work_group_size, device.handle.max_work_item_sizes[0]),
        local_memory=device.handle.local_mem_size,
        keeps_inputs=True,
        deflates=_deflates_faster(device, threads),
    )


def _deflates_faster(device: Device, threads: int) -> bool:
    """About four compute units of a GPU deflate as fast as one of the host's cores."""
    handle = device.handle
    is_able = handle.max_work_group_size >= LANES and handle.local_mem_size > 32 * KIB
    return not device.shares_memory and is_able and handle.max_compute_units >= 4 * threads


def best_transfer(device: Device) -> Transfer:
    return "zero-copy" if device.shares_memory else "pinned"


def _coarse(size: float) -> int:
    """Round down to three binary digits, so that a plan does not change with each freed page."""
    whole = max(int(size), MIB)
    dropped = whole.bit_length() - 3
    return whole >> dropped << dropped
