"""These functions give an array's coordinates to the user, and take new ones."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import CoordinateError, InputError, UnsupportedError
from clstream.graph import calendars
from clstream.graph.builders.arguments import finite_number, parse_axis, parse_by_axis
from clstream.graph.dims import UNNAMED, Dimension, Dims, names_of
from clstream.graph.regions import Shape


def parse_coordinate(name: Any, dims: Dims) -> tuple[int, str, NDArray[Any]]:
    """Return the axis, the short name and the values of "lat", or of "time.month"."""
    part = ""
    if isinstance(name, str) and name not in names_of(dims) and "." in name:
        name, _, part = name.rpartition(".")
    dim = dims[axis := parse_axis(name, dims)]
    if dim is None or dim.coordinates is None:
        raise InputError(f"Axis {name!r} has no coordinates. Give it some with with_metadata.")
    if part:
        return axis, part, calendars.date_part(dim, part)
    return axis, dim.name, calendars.dates(dim) if calendars.is_time(dim) else dim.unpacked().copy()


def with_coordinates(name: str, given: Any, length: int) -> Dimension:
    """Make a dimension from numbers, texts or dates, or from a pair of numbers and attributes."""
    is_pair = isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], Mapping)
    values, attrs = given if is_pair else (given, getattr(given, "attrs", {}))
    values = np.array(values)
    if values.shape != (length,):
        raise InputError(f"Axis '{name}' needs {length} coordinates, not the shape {values.shape}.")
    if values.dtype.kind == "M" or any(hasattr(value, "microsecond") for value in values[:1]):
        return calendars.as_dimension(name, values)
    if values.dtype.kind in "OST" and all(isinstance(value, str | bytes) for value in values):
        values = np.array(values.tolist(), str)
    if values.dtype.kind not in "biufU":
        raise UnsupportedError(f"The coordinates of '{name}' must be numbers, texts or dates.")
    return Dimension(name, values, dict(attrs))


def described(
    dims: Dims, shape: Shape, names: Any, coords: Any, spacing: Any, spacing_units: Any
) -> Dims:
    """Return the dimensions, changed by each of the last four arguments that is not None."""
    new = [dim or UNNAMED for dim in dims]
    for axis, name in _by_axis(names, dims, "dims").items():
        if not isinstance(name, str | None):
            raise UnsupportedError(f"An axis's name must be a text, not {name!r:.40}.")
        new[axis] = replace(new[axis], name=name) if name else new[axis].unnamed()
    if len(set(names_of(tuple(new)))) < len(new):
        raise InputError(f"Each axis needs a name of its own, not {names_of(tuple(new))}.")
    for axis, given in _by_axis(coords, tuple(new), "coords").items():
        old, name = new[axis], names_of(tuple(new))[axis]
        dim = Dimension(name) if given is None else with_coordinates(name, given, shape[axis])
        kept = tuple(x for x in old.auxiliaries if x.variable.owner != x.axis)
        dim = replace(dim, spacing=old.spacing, spacing_units=old.spacing_units)
        new[axis] = replace(dim, origin=old.origin, auxiliaries=kept)
    for axis, step in _by_axis(spacing, tuple(new), "spacing").items():
        if step is not None and (step := finite_number(step, "spacing")) <= 0:
            raise InputError(f"spacing must be more than 0, not {step:g}.")
        old = new[axis]
        origin = old.origin and old.spacing and step and old.origin * step / old.spacing
        new[axis] = replace(old, spacing=step, origin=origin)
    for axis, units in _by_axis(spacing_units, tuple(new), "spacing_units").items():
        if not isinstance(units, str | None):
            raise UnsupportedError(f"spacing_units must be texts such as 'um', not {units!r:.40}.")
        new[axis] = replace(new[axis], spacing_units=units)
    return tuple(dim if dim.name or dim.spacing or dim.spacing_units else None for dim in new)


def _by_axis(given: Any, dims: Dims, what: str) -> dict[int, Any]:
    return {} if given is None else parse_by_axis(given, dims, what)


def located(dim: Dimension, label: Any) -> Any:
    """Return the index of a coordinate, of a list of them, or of a slice with both its ends."""
    values = dim.unpacked()

    def rounded(wanted: Any) -> Any:
        is_real = values.dtype.kind == "f" and isinstance(wanted, float)
        return values.dtype.type(wanted) if is_real else wanted

    def places(wanted: Any) -> NDArray[np.intp]:
        if not len(found := np.flatnonzero(values == rounded(wanted))):
            shown = np.array2string(values, threshold=8, separator=", ")
            hint = "" if values.dtype.kind == "U" else " For the nearest, add method='nearest'."
            raise CoordinateError(f"Axis '{dim.name}' has no {wanted!r}. It has {shown}.{hint}")
        return found

    if not isinstance(label, slice):
        if (wanted := np.asarray(label)).dtype.kind == "b" and wanted.ndim:
            return wanted
        found = [place for one in wanted.ravel().tolist() for place in places(one).tolist()]
        return found[0] if len(found) == 1 and not wanted.ndim else found
    forwards = (label.step or 1) > 0
    first, last = (label.start, label.stop) if forwards else (label.stop, label.start)
    rises, falls = np.all(values[1:] >= values[:-1]), np.all(values[1:] <= values[:-1])
    start, stop = 0, len(values)
    precedes = np.less if rises else np.greater
    if first is not None:
        start = precedes(values, rounded(first)).sum() if rises or falls else places(first)[0]
    if last is not None:
        stop = (~precedes(rounded(last), values)).sum() if rises or falls else places(last)[-1] + 1
    span = range(start, stop)[:: label.step]
    return slice(span.start, span.stop if span.stop >= 0 else None, span.step) if span else slice(0)
