"""Compiled programs are kept on disk for Intel's CPU runtime. Other drivers keep their own."""

import os
import socket
import sys
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from clstream import disk_cache
from clstream.device.opencl import cl
from clstream.graph.fingerprint import digest
from clstream.units import MIB

CAPACITY = 256 * MIB
_SUFFIX = ".kernel"
_CHECKSUM_BYTES = 32


def build_program(context: Any, source: str, options: list[str]) -> Any:
    """Return the built program. It is compiled only if no earlier process has kept it."""
    (device,) = context.devices
    path = _path(device, source, options)
    if path and (binary := _load(path)):
        with suppress(cl.Error):  # The runtime refuses what was compiled for another processor.
            return cl.Program(context, [device], [binary]).build(options)
    # pyopencl's cache is still on if the user's program imported it first.
    program = cl.Program(context, source).build(options, cache_dir=False)
    if path:
        _save(path, program.binaries[0])
    return program


def _path(device: Any, source: str, options: list[str]) -> Path | None:
    if not (device.type & cl.device_type.CPU and device.platform.name.startswith("Intel")):
        return None
    # Machines may share a home folder, and virtual ones give many processors the same name.
    processor = socket.gethostname(), device.name, device.native_vector_width_int
    # The runtime accepts a binary of another operating system, and then crashes.
    runtime = sys.platform, device.driver_version
    settings = sorted(pair for pair in os.environ.items() if pair[0].startswith("CL_CONFIG_"))
    name = digest(source, options, processor, runtime, settings)
    return Path(os.environ.get("CLSTREAM_KERNEL_CACHE") or disk_cache.folder(), name + _SUFFIX)


def _load(path: Path) -> bytes | None:
    """A damaged binary could crash the process, so each file starts with a checksum."""
    with suppress(OSError):
        stored = path.read_bytes()
        checksum, binary = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
        if checksum == sha256(binary).digest():
            os.utime(path)
            return binary
    return None


def _save(path: Path, binary: bytes) -> None:
    _trim_once(path.parent)
    with suppress(OSError), disk_cache.new_entry(path) as file:
        file.write(sha256(binary).digest() + binary)


@cache
def _trim_once(folder: Path) -> None:
    disk_cache.trim(folder, _SUFFIX, CAPACITY)
