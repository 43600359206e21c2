"""This module reduces the groups along an axis, such as the months of a time series."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.array import KEEPING_UNITS, Array, as_numpy, asarray
from clstream.errors import InputError, suggestion
from clstream.graph.builders import logic, statistics
from clstream.graph.builders.arguments import finite_number, parse_axis
from clstream.graph.builders.coordinates import parse_coordinate, with_coordinates
from clstream.graph.builders.groups import Reduction, reduce_groups
from clstream.graph.dims import Dimension, agreed, names_of
from clstream.graph.kinds import maps, views
from clstream.graph.nodes import Node, literal
from clstream.graph.reshaped import spliced
from clstream.ops.registry import operation
from clstream.storage.adapters.open_arrays import is_a

_RANKS = [nan + name for name in ("median", "percentile", "quantile") for nan in ("", "nan")]
_FOLDS = ("sum", "mean", "min", "max", "var", "std", "argmin", "argmax")
FUNCTIONS = [*_FOLDS, *(f"nan{name}" for name in _FOLDS), *_RANKS]
FUNCTIONS += ["any", "all", "count", "count_nonzero"]


@operation("reductions")
def groupby_reduce(
    x: Any,
    by: Any,
    func: str,
    *,
    axis: int | str | None = None,
    expand: bool = False,
    q: Any = None,
    ddof: float = 0,
    method: str = "linear",
) -> Array:
    """Reduce each group along an axis. `by` has a label for each position, or names a part of the
    dates, as in "time.month", or several parts. `func` names a reduction, such as "nanmean", or is
    "count". The sorted groups replace the axis; with `expand`, each element gets its group's value.

    >>> x = cs.asarray([1, 10, 3, 20])
    >>> cs.groupby_reduce(x, ["wet", "dry", "wet", "dry"], "mean").compute().tolist()
    [15.0, 2.0]
    >>> cs.groupby_reduce(x, [0, 1, 0, 1], "argmax", expand=True).compute().tolist()
    [2, 3, 2, 3]
    """
    x, reduce = asarray(x), _parse_reduction(func, q, finite_number(ddof, "ddof"), method)
    along, name, keys = _parse_keys(x, by, axis)
    labels, codes = _number_groups(keys)
    if len(labels):
        node, places = reduce_groups(x._node, along, codes, reduce, gives_places="arg" in func)
    else:
        nothing = views.with_new_axes(views.sliced(x._node, along, range(0)), [along + 1])
        node, places = reduce(nothing, along + 1), np.arange(0)
    added = node.ndim - x.ndim
    attrs = x._meaning if func in (*KEEPING_UNITS, *_RANKS) else None
    if expand:
        return Array(_expand(node, added + along, places, codes), (None,) * added + x._dims, attrs)
    others = spliced(names_of(x._dims), along, 1, [])
    dim = with_coordinates(f"{name}_{along}" if name in others else name, labels, len(labels))
    dims = (None,) * added + spliced(x._dims, along, 1, [dim])
    return Array(views.pick(node, added + along, places), dims, attrs)


def _parse_reduction(func: Any, q: Any, ddof: float, method: str) -> Reduction:
    if not isinstance(func, str) or func not in FUNCTIONS:
        hint = suggestion(f"{func!s:.40}", FUNCTIONS) or f" It is one of {', '.join(FUNCTIONS)}."
        raise InputError(
            f"groupby_reduce: func names a reduction, and cannot be {func!r:.40}.{hint}"
        )
    if (q is None) == (needs_q := func.endswith("ile")):
        raise InputError(f"groupby_reduce: {func} {'needs' if needs_q else 'takes no'} q.")
    if ddof and not func.endswith(("var", "std")):
        raise InputError(f"groupby_reduce: {func} takes no ddof.")
    ranks = as_numpy(50 if q is None else q, "q")

    def reduce(x: Node, axis: int) -> Node:
        if func in _RANKS:
            return statistics.percentiles(func, x, (axis,), ranks, method)
        if func == "count":
            return statistics.reduction("count_nonzero", logic.compare("equal", x, x), (axis,))
        return statistics.reduction(func, x, (axis,), ddof)

    return reduce


def _parse_keys(x: Array, by: Any, axis: Any) -> tuple[int, str, list[NDArray[Any]]]:
    """Return the axis, the name of the groups, and the arrays whose combinations make them."""
    names, given = names_of(x._dims), set() if axis is None else {parse_axis(axis, x._dims)}
    parts = by if isinstance(by, list | tuple) else [by]
    are_names = [isinstance(part, str) and part.split(".")[0] in names for part in parts]
    are_labels = len(parts) > 1 and len(parts) in x.shape and not isinstance(by, tuple)
    if isinstance(by, str) or (any(are_names) and (all(are_names) or not are_labels)):
        axes, short_names, keys = zip(*(parse_coordinate(p, x._dims) for p in parts), strict=True)
        if len(given.union(axes)) > 1:
            raise InputError(f"groupby_reduce groups one axis, and {by!r} is along another.")
        return axes[0], "_".join(short_names), list(keys)
    if (labels := _parse_labels(by)).ndim != 1:
        raise InputError(f"groupby_reduce: by needs one axis, not the shape {labels.shape}.")
    named = {names.index(name) for name in getattr(by, "dims", None) or () if name in names}
    fitting = [a for a in given or named or range(x.ndim) if x.shape[a] == len(labels)]
    if len(fitting) != 1:
        advice = (
            "Say which axis they are for, with `axis`."
            if fitting
            else "Give one label for each position along the axis."
        )
        raise InputError(
            f"groupby_reduce: by has {len(labels)} labels, and x has the shape {x.shape}. {advice}"
        )
    if is_a(by, "xarray", "DataArray") or isinstance(by, Array):
        agreed(x._dims[fitting[0]], _dimension(by))
    return fitting[0], str(getattr(by, "name", None) or "group"), [labels]


def _parse_labels(by: Any) -> NDArray[Any]:
    """Return the labels, with NaN for each that is missing."""
    if np.ma.is_masked(by):
        return np.where(by.mask, np.nan, by.data.astype(object))
    labels = np.asarray(by)
    # Among texts, NumPy turns NaN into a text too.
    return np.asarray(by, object) if labels.dtype.kind == "U" and "nan" in labels else labels


def _dimension(by: Any) -> Dimension | None:
    from clstream.storage.adapters.xarray_source import dims_of

    return (by._dims if isinstance(by, Array) else dims_of(by))[0]


def _number_groups(keys: list[NDArray[Any]]) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """Return the sorted labels that occur, and each position's number among them. NaN gets -1."""
    is_valid = np.all([key == key for key in keys], axis=0)
    try:
        values, numbers = zip(
            *(np.unique(k[is_valid], return_inverse=True) for k in keys), strict=True
        )
    except TypeError:
        raise InputError(
            "groupby_reduce: the labels must be all numbers, texts or dates."
        ) from None
    codes = np.full(len(is_valid), -1)
    combinations, inverse = np.unique(np.stack(numbers), axis=1, return_inverse=True)
    codes[is_valid] = inverse.ravel()  # NumPy 2.0.0 gives it two axes.
    if len(keys) == 1:
        labels = np.array(values[0].tolist()) if values[0].dtype == object else values[0]
        is_interval = len(labels) and is_a(labels[0], "pandas", "Interval")
        return labels.astype(str) if is_interval else labels, codes
    columns = [own[rows].tolist() for own, rows in zip(values, combinations, strict=True)]
    texts = ["-".join(str(part).zfill(2) for part in row) for row in zip(*columns, strict=True)]
    return np.array(texts, str), codes


def _expand(groups: Node, axis: int, places: NDArray[Any], codes: NDArray[Any]) -> Node:
    """Give each position the value of its group, or NaN if it has none."""
    shape = views.resized(groups.shape, axis, len(codes))
    if len(places):
        values = views.pick(views.persist(groups, "groups"), axis, places[codes])
    else:
        values = views.broadcast_to(maps.cast(maps.number(0), groups.dtype), shape)
    if codes.min(initial=0) >= 0:
        return values
    has_group = literal((codes >= 0).reshape(views.resized((1,) * len(shape), axis, -1)))
    return logic.where(has_group, values, maps.number(np.nan))
