"""pyopencl, set up to find the `cpu` extra's runtime and to stay out of forked processes."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from clstream.errors import InputError, JobError

# That runtime's own .icd file holds a wrong path. The loader reads this at its first call.
_BUNDLED = Path(sys.prefix, "lib", "libintelocl.so")
_listed = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]
if _BUNDLED.exists() and str(_BUNDLED) not in _listed:
    os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join([*_listed, str(_BUNDLED)])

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
    """Call this before using OpenCL."""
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
