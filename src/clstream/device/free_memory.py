"""This module finds out how much memory is really free. OpenCL has no query for that."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from clstream.units import KIB


class _CgroupFiles(NamedTuple):
    limits: tuple[str, ...]
    usage: str
    reclaimable: tuple[str, ...]
    """These entries of memory.stat count as usage, but the kernel frees them on demand."""


_VERSION_1 = _CgroupFiles(
    ("memory.limit_in_bytes",),
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
# Above memory.high a group is not killed, but it is slowed almost to a stop.
_VERSION_2 = _CgroupFiles(
    ("memory.max", "memory.high"),
    "memory.current",
    ("active_file", "inactive_file", "slab_reclaimable"),
)
# Version 1 gives a huge number for a group that has no limit.
_UNLIMITED = 1 << 62


def on_host() -> int:
    """Return the bytes that the machine has available and this process's cgroups still allow."""
    left = left_in_cgroups(_text("/proc/self/cgroup"), Path("/sys/fs/cgroup"))
    return int(min([psutil.virtual_memory().available, *left]))


def on_card(handle: Any) -> int:
    """Return a card's free bytes, or all its bytes if its maker offers no way to ask."""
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


def left_in_cgroups(membership: str, mount: Path) -> Iterator[int]:
    """Give the bytes that each limit on a process still allows, after all that its group uses.

    `membership` is the text of /proc/PID/cgroup. A batch system sets its limit on an ancestor of
    the process's own group, so the ancestors count too.
    """
    for folder, files in _groups(membership, mount):
        for limit in filter(str.isdecimal, (_text(f"{folder}/{file}") for file in files.limits)):
            if int(limit) < _UNLIMITED:
                yield max(int(limit) - _used(folder, files), 0)


@lru_cache(1)
def _groups(membership: str, mount: Path) -> list[tuple[Path, _CgroupFiles]]:
    groups = []
    for line in membership.splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        files, group = _VERSION_1 if controllers else _VERSION_2, Path(name.lstrip("/"))
        groups += [(mount / controllers / up, files) for up in (group, *group.parents)]
    return groups


def _used(folder: Path, files: _CgroupFiles) -> int:
    counts = dict(map(str.split, _text(folder / "memory.stat").splitlines()))
    cached = sum(int(counts.get(key, 0)) for key in files.reclaimable)
    return max(int(_text(folder / files.usage) or 0) - cached, 0)


def _text(path: str | Path) -> str:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read().decode().strip()
    except OSError:
        return ""
