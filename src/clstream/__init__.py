"""NumPy and scipy.ndimage on arrays larger than video memory, on any OpenCL device."""

from collections.abc import Mapping as _Mapping
from os import PathLike as _PathLike
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from clstream import fft as fft
from clstream import ndimage as ndimage
from clstream import ops
from clstream.api import Output, compute, plan, store
from clstream.array import Array, asarray
from clstream.errors import ClstreamError, ClstreamWarning
from clstream.opening import open
from clstream.ops import *  # noqa: F403
from clstream.planning.summary import Plan
from clstream.runtime.reporting.report import Report
from clstream.table import Table

__all__ = ["Array", "ClstreamError", "ClstreamWarning", "Output", "Plan", "Report", "Table"]
__all__ += ["asarray", "compute", "fft", "ndimage", "open", "plan", "run", "store"]
__all__ += ops.__all__


def run(
    config_path: "str | _PathLike[str]",
    *,
    vars: "_Mapping[str, str | _PathLike[str] | int] | None" = None,
    **options: _Any,
) -> Report:
    """Run a config, as `clstream run` does. An option given here beats the file's.

    `vars` changes the config's variables. Paths given so start at the working directory. Outputs
    marked `print` are in the report's `values`.
    """
    from clstream import config

    return config.run(config_path, vars or {}, options)


if not _TYPE_CHECKING:

    def __getattr__(name: str) -> _Any:
        raise ops.namesakes.not_offered(name, [*__all__, *ops.registry.config_functions()])
