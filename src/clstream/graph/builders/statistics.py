"""These functions build NumPy's reductions by name, from folds and quantiles."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError
from clstream.graph.builders.logic import UFUNCS, where
from clstream.graph.dtypes import BOOL, is_complex
from clstream.graph.kinds.extremes import extreme
from clstream.graph.kinds.maps import by_parts, cast, number
from clstream.graph.kinds.quantiles import METHODS, quantiles
from clstream.graph.kinds.reductions import filled, fold, kept_shape
from clstream.graph.kinds.views import with_new_axes
from clstream.graph.nodes import Node, refuse_complex
from clstream.graph.regions import Shape


def with_an_axis(x: Node, axes: Shape) -> tuple[Node, Shape]:
    """Return `x` and `axes`. If `axes` is empty, add an axis of length 1 to reduce."""
    return (x, axes) if axes else (with_new_axes(x, [0]), (0,))


def reduction(name: str, x: Node, axes: Shape, ddof: float = 0) -> Node:
    """Apply NumPy's reduction of this name along `axes`, which are sorted."""
    x, axes = with_an_axis(x, axes)
    if name == "count_nonzero":
        return fold(cast(x, BOOL), "sum", axes, skips_nan=False)
    if name in ("any", "all"):
        if not x.size:
            return filled(kept_shape(x, axes), name == "all", BOOL)
        return fold(cast(x, BOOL), "max" if name == "any" else "min", axes, skips_nan=False)
    if is_complex(x) and name.endswith(("sum", "mean")):
        if name.startswith("nan"):
            x = where(UFUNCS["isnan"](x), number(complex(np.nan, np.nan)), x)
        return by_parts(partial(reduction, name, axes=axes), x)
    refuse_complex(name, [x])
    if "arg" in name:
        return extreme(name, x, axes)
    operation: Any = name.removeprefix("nan")
    return fold(x, operation, axes, skips_nan=name != operation, ddof=ddof)


def percentiles(name: str, x: Node, axes: Shape, q: NDArray[Any], method: str) -> Node:
    """Return percentiles or quantiles. `q` is from 0 to 1 for a quantile, and otherwise to 100."""
    refuse_complex(name, [x])
    top = 1 if name.endswith("quantile") else 100
    if q.ndim > 1 or not np.all((q >= 0) & (q <= top)):
        raise InputError(f"{name}: q must be a number from 0 to {top}, or a flat list of them.")
    if not isinstance(method, str) or method not in METHODS:
        raise InputError(f"{name}: method must be one of {', '.join(METHODS)}, not {method!r:.40}.")
    x, axes = with_an_axis(x, axes)
    fractions = np.asarray(q.astype(np.float64) / top)
    return quantiles(name, x, fractions, axes, method, skips_nan=name.startswith("nan"))
