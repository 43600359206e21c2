"""This module reads a time coordinate as dates, in any of the CF calendars."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError, suggestion
from clstream.graph.dims import Dimension

# Each part of a date, with cftime's name for it.
_PARTS = {name: name for name in ("year", "month", "day", "hour", "minute", "second")}
_PARTS |= {"dayofyear": "dayofyr", "season": "month"}
_SEASONS = np.array(["DJF", "MAM", "JJA", "SON"])


def is_time(dim: Dimension) -> bool:
    return dim.coordinates is not None and " since " in str(dim.attrs.get("units", ""))


def dates(dim: Dimension) -> NDArray[Any]:
    """Return the times as `datetime64`, or as cftime's dates in a calendar that NumPy lacks."""
    found = _decode(dim, only_use_cftime_datetimes=False)
    return found if len(found) and hasattr(found[0], "calendar") else found.astype("M8[us]")


def date_part(dim: Dimension, part: str) -> NDArray[Any]:
    """Return one part of each date, such as its month."""
    if part not in _PARTS:
        hint = suggestion(part, _PARTS) or f" It has {', '.join(_PARTS)}."
        raise InputError(f"A date has no part '{part}'.{hint}")
    if not is_time(dim):
        raise InputError(
            f"Axis '{dim.name}' has no {part}, because its coordinates are not dates. Dates have "
            "units such as 'days since 2000-01-01'."
        )
    found = _decode(dim, only_use_cftime_datetimes=True)
    values = np.array([getattr(date, _PARTS[part]) for date in found], np.int64)
    return _SEASONS[values // 3 % 4] if part == "season" else values


def as_dimension(name: str, times: NDArray[Any]) -> Dimension:
    """Store `datetime64` values or cftime's dates as numbers with units, as a file does."""
    import cftime

    if times.dtype.kind == "M":
        times = times.astype("M8[us]").astype(object)
    calendar = getattr(times[0], "calendar", "proleptic_gregorian") if len(times) else "standard"
    step = "microseconds" if any(time.microsecond for time in times) else "seconds"
    attrs = {"units": f"{step} since 1970-01-01", "calendar": calendar}
    return Dimension(
        name, np.asarray(cftime.date2num(times, attrs["units"], calendar), np.int64), attrs
    )


def _decode(dim: Dimension, **keywords: Any) -> NDArray[Any]:
    import cftime

    units, calendar = str(dim.attrs["units"]), str(dim.attrs.get("calendar", "standard"))
    try:
        if np.isnan(numbers := dim.unpacked()).any():
            raise ValueError("some are missing")
        return np.asarray(cftime.num2date(numbers, units, calendar, **keywords))
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(
            f"The coordinates of '{dim.name}' cannot be read as {units}, in the {calendar} "
            f"calendar: {error}. Give others with with_metadata."
        ) from error
