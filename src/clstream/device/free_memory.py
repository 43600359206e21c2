"""How much memory is really free. OpenCL has no query for it."""

from pathlib import Path
from typing import Any

import psutil

from clstream.units import KIB

_CGROUP_LIMITS = "/sys/fs/cgroup{}/memory.max", "/sys/fs/cgroup/memory{}/memory.limit_in_bytes"


def on_host() -> int:
    """What the machine has available, or this process's cgroup still allows."""
    used = psutil.Process().memory_info().rss
    return int(min([psutil.virtual_memory().available, *(n - used for n in _cgroup_limits())]))


def on_card(handle: Any) -> int:
    """The card's whole memory where its maker offers no way to ask."""
    if "cl_amd_device_attribute_query" in handle.extensions:
        return int(handle.global_free_memory_amd[0]) * KIB
    if "cl_nv_device_attribute_query" in handle.extensions:
        import pynvml

        place = handle.pci_domain_id_nv, handle.pci_bus_id_nv, handle.pci_slot_id_nv
        address = "{:08x}:{:02x}:{:02x}.0".format(*place)
        try:
            pynvml.nvmlInit()
            return int(
                pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByPciBusId(address)).free
            )
        except pynvml.NVMLError:
            pass
    return int(handle.global_mem_size)


def _cgroup_limits() -> list[int]:
    """A batch system sets its limit on some ancestor of the process's own group."""
    membership = Path("/proc/self/cgroup")
    lines = membership.read_text().splitlines() if membership.exists() else []
    groups = {Path(line.split(":", 2)[2]) for line in lines}
    files = {
        Path(pattern.format(ancestor))
        for group in groups
        for ancestor in (group, *group.parents)
        for pattern in _CGROUP_LIMITS
    }
    texts = [file.read_text().strip() for file in files if file.exists()]
    return [int(text) for text in texts if text.isdecimal()]
