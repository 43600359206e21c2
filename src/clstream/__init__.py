"""NumPy and scipy.ndimage on arrays larger than video memory, on any OpenCL device."""

import sys as _sys
from collections.abc import Mapping as _Mapping
from os import PathLike as _PathLike
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from clstream import fft as fft
from clstream import ndimage as ndimage
from clstream import ops, parameters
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
    """Run a config, as `clstream run` does. An option given here overrides the file's.

    Outputs marked `print` are in the report's `values`.

    >>> with open("job.yaml", "w") as file:
    ...     print("{steps: {total: sum(arange(5))}, outputs: {total: print}}", file=file)
    >>> int(cs.run("job.yaml").values["total"])
    10
    """
    from clstream import config

    return config.run(config_path, vars or {}, options)


parameters.add_to_docstrings(parameters.public_functions(_sys.modules[__name__]))

if not _TYPE_CHECKING:

    def __getattr__(name: str) -> _Any:
        raise ops.namesakes.not_offered(name, [*__all__, *ops.registry.config_functions()])
