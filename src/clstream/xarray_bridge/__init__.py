"""This package puts a lazy array in a `DataArray`, which then keeps its names and coordinates."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from clstream.array import Array
from clstream.errors import CoordinateError
from clstream.graph.auxiliaries import companions
from clstream.graph.dims import Dimension, names_of
from clstream.xarray_bridge.duck import DuckArray


def as_data_array(x: Array) -> xr.DataArray:
    x = x._sized()
    names = names_of(x._dims)
    others = {
        c.variable.name: ([names[int(axis)] for axis in c.axes], c.values, dict(c.variable.attrs))
        for c in companions([dim.auxiliaries if dim else () for dim in x._dims])[0]
        if c.variable.role in ("coordinates", "grid_mapping") and str not in map(type, c.axes)
    }
    coords = _decode([dim for dim in x._dims if dim and dim.coordinates is not None], others)
    inner = DuckArray(x._node, tuple(dim and _what_xarray_lacks(dim) for dim in x._dims))
    return xr.DataArray(inner, coords, names, attrs=x.attrs)


def _what_xarray_lacks(dim: Dimension) -> Dimension:
    """Keep only what a DataArray cannot hold: spacing, bounds and measures."""
    kept = tuple(x for x in dim.auxiliaries if x.variable.role != "coordinates")
    return replace(dim.unnamed(), auxiliaries=kept)


def located(dim: Dimension, label: Any, method: str | None, tolerance: Any) -> Any:
    """Return the position, or the positions, that xarray's `sel` picks along an axis."""
    assert dim.coordinates is not None
    positions = xr.DataArray(np.arange(len(dim.coordinates)), _decode([dim]), [dim.name])
    try:
        return positions.sel({dim.name: label}, method, tolerance).to_numpy()
    except (KeyError, ValueError, TypeError, NotImplementedError) as error:
        raise CoordinateError(f"Axis '{dim.name}' has no {label!r:.80}: {error}") from error


def _decode(dims: list[Dimension], others: dict[str, Any] | None = None) -> xr.Coordinates:
    """Decode coordinates as xarray does when it opens a file."""
    stored = {dim.name: (dim.name, dim.coordinates, dict(dim.attrs)) for dim in dims}
    # Months and years have no fixed length, and xarray refuses them as units.
    dates = {
        dim.name: not str(dim.attrs.get("units")).startswith(("month", "year"))
        or dim.attrs.get("calendar") == "360_day"
        for dim in dims
    }
    return xr.decode_cf(
        xr.Dataset(coords=(others or {}) | stored), decode_times=dates, decode_timedelta=False
    ).coords
