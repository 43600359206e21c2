"""This module gives an array's type, packing and coordinates one form for all formats."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from clstream.errors import UnsupportedError
from clstream.graph.dims import Dimension
from clstream.graph.packing import MISSING, SCALING, VALID_RANGE
from clstream.graph.regions import MAX_AXES, Shape

NETCDF_DEFAULT_FILL = 15 * 2.0**119
"""NetCDF writes this, about 9.97e36, for a missing float if the variable has no `_FillValue`."""

_HELPER_LISTS = ("coordinates", "bounds", "climatology", "grid_mapping")
_BOOKKEEPING = {"CLASS", "NAME", "REFERENCE_LIST", "DIMENSION_LIST", "DIMENSION_LABELS"}
_BOOKKEEPING |= {"_Netcdf4Dimid", "_Netcdf4Coordinates", "_ARRAY_DIMENSIONS", "target"}
_KINDS = {"S": "strings", "U": "strings", "T": "strings", "O": "strings or objects"}
_KINDS |= {"V": "compound records", "M": "dates", "m": "durations"}
# Coordinates are held in memory.
_MOST_COORDINATES = 1 << 24


def checked_dtype(name: str, shape: Shape, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the type in which a source delivers an array, or refuse an unsupported array."""
    if dtype.kind not in "biufc" or dtype.itemsize > (16 if dtype.kind == "c" else 8):
        raise UnsupportedError(
            f"{name} holds {_KINDS.get(dtype.kind, 'numbers')} of type {dtype}, which is not "
            "supported. Use bool, an 8- to 64-bit integer, float16, float32, float64, "
            "complex64 or complex128."
        )
    if len(shape) > MAX_AXES:
        raise UnsupportedError(f"{name} has {len(shape)} axes; the limit is {MAX_AXES}.")
    return np.dtype(f"{dtype.kind}{dtype.itemsize}")


def packing(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of an array's attributes that say what its stored numbers stand for."""
    found = {key: plain(attrs[key]) for key in (*SCALING, *MISSING, *VALID_RANGE) if key in attrs}
    # NetCDF has no booleans, so xarray writes bytes and marks them.
    return found | {"dtype": "bool"} if str(plain(attrs.get("dtype"))) == "bool" else found


def plain(value: Any) -> Any:
    """Return an attribute's value with text as `str`, and a single value out of its array."""
    if isinstance(value, np.ndarray):
        if value.size == 1:
            return plain(value.reshape(-1)[0])
        return [plain(item) for item in value] if value.dtype.kind in "SUO" else value
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value) if isinstance(value, str) else value


def dimension(name: str, length: int, values: Any, attrs: Mapping[str, Any]) -> Dimension:
    """Make a named axis, with coordinates if the lazy array `values` has one for each element."""
    if getattr(values, "shape", None) != (length,) or length > _MOST_COORDINATES:
        return Dimension(name)
    coordinates = np.asarray(values[:])
    if coordinates.dtype.kind in "SUOT":
        texts = [plain(item) for item in coordinates.tolist()]
        if not all(isinstance(text, str) for text in texts):
            return Dimension(name)
        coordinates = np.array(texts, str)
    elif coordinates.dtype.kind in "biuf":
        coordinates = coordinates.astype(f"{coordinates.dtype.kind}{coordinates.itemsize}")
    else:
        return Dimension(name)
    return Dimension(name, coordinates, description(attrs))


def description(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes that hold text or numbers, apart from a format's own bookkeeping."""
    found = {}
    for key in (key for key in attrs if key not in _BOOKKEEPING):
        with suppress(OSError, TypeError):  # h5py cannot read attributes of some types.
            found[key] = plain(attrs[key])
    return {key: value for key, value in found.items() if _is_portable(value)}


def helper_names(attrs: Mapping[str, Any]) -> list[str]:
    """Return the names of the arrays that, by the CF conventions, only describe this one."""
    return [
        word for key in _HELPER_LISTS if key in attrs for word in str(plain(attrs[key])).split()
    ]


def _is_portable(value: Any) -> bool:
    items = value if isinstance(value, list | np.ndarray) else [value]
    return all(isinstance(item, str | int | float | np.integer | np.floating) for item in items)
