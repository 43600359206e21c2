"""This module prepares the environment for OpenCL, imports pyopencl, and translates its errors."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clstream import system
from clstream.errors import InputError, JobError


def _register_cpu_runtime() -> None:
    """Tell the loader of the `cpu` extra's runtime, whose own .icd file holds a wrong path."""
    bundled = system.CPU_RUNTIME
    listed = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]
    if bundled.exists() and str(bundled) not in listed:
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join([*listed, str(bundled)])


def _give_pocl_a_cache() -> None:
    """Give PoCL a temporary folder if its own cannot be written. It compiles only through files."""
    if "POCL_CACHE_DIR" in os.environ:
        return
    caches = os.environ.get("XDG_CACHE_HOME") or system.expand_home("~/.cache")
    own = Path(caches, "pocl", "kcache")
    nearest = next(folder for folder in (own, *own.parents) if os.access(folder, os.F_OK))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        os.environ["POCL_CACHE_DIR"] = tempfile.mkdtemp(prefix="clstream-pocl-")
        atexit.register(shutil.rmtree, os.environ["POCL_CACHE_DIR"], ignore_errors=True)


_register_cpu_runtime()
_give_pocl_a_cache()
# pyopencl's caches fail in a read-only home folder, and a killed process leaves them locked.
os.environ.setdefault("PYOPENCL_NO_CACHE", "1")

import pyopencl as cl  # noqa: E402

__all__ = ["DeviceError", "OutOfMemoryError", "cl", "doing", "refuse_if_forked"]

_started_in: list[int] = []
_EXHAUSTED = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_RESOURCES,
    cl.status_code.OUT_OF_HOST_MEMORY,
)


class DeviceError(JobError):
    """OpenCL failed. Its context may be unusable."""


class OutOfMemoryError(DeviceError):
    """The device had less room than planned."""


def refuse_if_forked() -> None:
    """Raise an error in a process that was forked after OpenCL started. Call it before each use."""
    if not _started_in:
        _started_in.append(os.getpid())
    if os.getpid() != _started_in[0]:
        raise InputError(
            "This process was forked after OpenCL had started, and OpenCL would hang here. "
            "Start processes with spawn: multiprocessing.get_context('spawn')."
        )


@contextmanager
def doing(stage: str) -> Iterator[None]:
    """Name the stage in any error of OpenCL's."""
    try:
        yield
    except cl.Error as error:
        if stage == "allocation" and error.code in _EXHAUSTED:
            raise OutOfMemoryError(f"The device is out of memory: {error}") from error
        raise DeviceError(f"The device failed in the {stage} stage: {error}") from error
