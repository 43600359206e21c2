"""This module reads what the CF attributes say about an array's stored numbers."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError

SCALING = ("_Unsigned", "scale_factor", "add_offset")
"""The attributes that turn a stored number into another value."""
MISSING = ("_FillValue", "missing_value")
VALID_RANGE = ("valid_range", "valid_min", "valid_max")


class Packing(NamedTuple):
    """A packing has the rules that turn stored numbers into values. They apply in the order of the
    fields."""

    dtype: np.dtype[Any]
    """The stored type, with the sign that `_Unsigned` gives it."""
    missing: tuple[Any, ...] = ()
    low: Any = None
    """The least valid number. It is None if `missing` already covers all lower numbers."""
    high: Any = None
    scale: float | None = None
    offset: float | None = None

    @property
    def has_range(self) -> bool:
        return self.low is not None or self.high is not None

    @property
    def is_scaled(self) -> bool:
        return self.scale is not None or self.offset is not None

    @property
    def gives_floats(self) -> bool:
        return bool(self.missing) or self.has_range or self.is_scaled

    @property
    def merges_in_float32(self) -> bool:
        """Whether `float32` gives one value to two valid integers of up to 16 bits."""
        if self.dtype.kind not in "iu" or self.dtype.itemsize > 2 or not self.is_scaled:
            return False
        limits = np.iinfo(self.dtype)
        low = limits.min if self.low is None else int(self.low)
        high = limits.max if self.high is None else int(self.high)
        valid = np.arange(low, high + 1)
        valid = valid[~np.isin(valid, self.missing)]
        single, double = (self.scaled(valid.astype(real)) for real in ("f4", "f8"))
        return bool(np.any((single[1:] == single[:-1]) & (double[1:] != double[:-1])))

    def scaled(self, numbers: NDArray[Any]) -> NDArray[Any]:
        """Apply the scale and the offset to floats, in their own type."""
        with np.errstate(all="ignore"):
            scale = 1 if self.scale is None else self.scale
            return np.asarray(numbers * scale + (self.offset or 0))


def packing_of(name: str, stored: np.dtype[Any], attrs: Mapping[str, Any]) -> Packing:
    """Read the packing of an array of type `stored`. Messages call the array `name`."""
    scale, offset = (_coefficient(name, attrs, key) for key in ("scale_factor", "add_offset"))
    if stored.kind not in "iuf":
        return Packing(stored)
    kind = {"true": "u", "false": "i"}.get(str(attrs.get("_Unsigned")).lower())
    dtype = np.dtype(f"{kind}{stored.itemsize}") if kind and stored.kind != "f" else stored
    codes = [code for key in MISSING for code in _numbers(name, attrs, key)]
    missing = _missing_values(codes, stored, dtype)
    low, high = _valid_range(attrs, stored, dtype)
    if dtype.kind != "f":
        limits = np.iinfo(dtype)
        if low is not None and _all_missing(range(limits.min, int(low)), missing):
            low = None
        if high is not None and _all_missing(range(int(high) + 1, limits.max + 1), missing):
            high = None
    return Packing(dtype, missing, low, high, scale, offset)


def _missing_values(
    codes: list[Any], stored: np.dtype[Any], dtype: np.dtype[Any]
) -> tuple[Any, ...]:
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return tuple(dtype.type(code) for code in dict.fromkeys(codes) if code == code)
    # With _Unsigned, a code may be written with either sign.
    limits = np.iinfo(dtype), np.iinfo(stored)
    least, most = min(limit.min for limit in limits), max(limit.max for limit in limits)
    whole = [int(code) for code in codes if least <= code <= most and code == int(code)]
    return tuple(np.uint64(code % 2**64).astype(dtype) for code in dict.fromkeys(whole))


def _valid_range(
    attrs: Mapping[str, Any], stored: np.dtype[Any], dtype: np.dtype[Any]
) -> list[Any]:
    """Return the least and the greatest valid number, each None where there is no limit."""
    both, least, most = (_fitting(attrs.get(key), stored).astype(dtype) for key in VALID_RANGE)
    if len(both) == 2:
        least, most = both[:1], both[1:]
    return [
        end[0] if len(end) == 1 and end[0] == end[0] and end[0] != unlimited else None
        for end, unlimited in ((least, -np.inf), (most, np.inf))
    ]


def _fitting(attribute: Any, stored: np.dtype[Any]) -> NDArray[Any]:
    """Return an attribute's numbers in the stored type, or none if one of them does not fit.

    The netCDF4 library ignores such limits too. They are usually meant for the unpacked values.
    """
    given = np.ravel(attribute)
    if given.dtype.kind in "iuf":
        with np.errstate(all="ignore"):
            converted = given.astype(stored)
        if np.array_equal(converted, given, equal_nan=True):
            return converted
    return np.empty(0, stored)


def _all_missing(span: range, missing: tuple[Any, ...]) -> bool:
    return all(number in missing for number in span)


def _coefficient(name: str, attrs: Mapping[str, Any], key: str) -> float | None:
    values = _numbers(name, attrs, key)
    if len(values) > 1:
        raise _refusal(name, attrs, key)
    return float(values[0]) if values else None


def _numbers(name: str, attrs: Mapping[str, Any], key: str) -> list[Any]:
    values = np.ravel(attrs.get(key, []))
    try:
        return list((values if values.dtype.kind in "iuf" else values.astype(float)).tolist())
    except (TypeError, ValueError):
        raise _refusal(name, attrs, key) from None


def _refusal(name: str, attrs: Mapping[str, Any], key: str) -> InputError:
    return InputError(
        f"{name}: attribute {key} is {attrs[key]!r}, not a number. "
        "Open it with decode=False to get the stored values."
    )
