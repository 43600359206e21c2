"""This module reads the units of coordinates: times in the CF calendars, and common measures."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple


class Unit(NamedTuple):
    """A coordinate `x` stands for `origin + size * x` of a quantity, such as seconds or metres."""

    quantity: str
    size: Fraction = Fraction(1)
    origin: Fraction = Fraction(0)


_DAY = 86400
_SPELLINGS = {
    "duration": {
        "1e-9": "ns nanosecond",
        "1e-6": "us microsecond",
        "1e-3": "ms msec millisecond",
        "1": "s sec second",
        "60": "min minute",
        "3600": "h hr hour",
        "86400": "d day",
        "604800": "week",
    },
    "length": {
        "1e-10": "angstrom",
        "1e-9": "nm nanometer nanometre",
        "1e-6": "um \N{MICRO SIGN}m \N{GREEK SMALL LETTER MU}m micron micrometer micrometre",
        "1e-3": "mm millimeter millimetre",
        "1e-2": "cm centimeter centimetre",
        "1": "m meter metre",
        "1e3": "km kilometer kilometre",
    },
    "pressure": {
        "1": "Pa pascal",
        "1e2": "hPa hectopascal mb mbar millibar",
        "1e3": "kPa",
        "1e4": "dbar decibar",
        "1e5": "bar",
    },
    "angle": {"1": "deg degree", "57.29577951308232": "rad radian"},
}
_UNITS = {
    name: Unit(quantity, Fraction(size))
    for quantity, sizes in _SPELLINGS.items()
    for size, names in sizes.items()
    for name in names.split()
}
_CALENDAR_ALIASES = {"gregorian": "standard", "365_day": "noleap", "366_day": "all_leap"}
_YEAR_LENGTHS = {"360_day": 360, "noleap": 365, "all_leap": 366}
_DAYS_BEFORE_MONTH = (0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334)
_EPOCH = re.compile(
    r"(?P<year>-?\d+)-(?P<month>0?[1-9]|1[0-2])-(?P<day>\d\d?)"
    r"(?:[T ]+(?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?(?:\.\d*)?))?)?)?"
    r" *(?:Z|UTC|GMT|(?P<sign>[+-]| )(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?)?"
)


def unit_of(attrs: Mapping[str, Any]) -> Unit | None:
    """Return the unit that the attributes `units` and `calendar` give, or None if it is unknown."""
    text = str(attrs.get("units", "")).strip()
    name, since, epoch = text.partition(" since ")
    if not since:
        return _named(name)
    calendar = str(attrs.get("calendar", "standard")).lower()
    calendar = _CALENDAR_ALIASES.get(calendar, calendar)
    # These two calendars count the same days, and give them the same dates from 1582 on.
    dates = f"{'standard' if calendar == 'proleptic_gregorian' else calendar} dates"
    step, origin = _named(name.strip().lower()), _seconds(epoch.strip(), calendar)
    if step is None or step.quantity != "duration" or origin is None:
        # Months have no fixed length, for example. Such times compare only in the same units.
        return Unit(f"{dates} in {text}")
    return Unit(dates, step.size, origin)


def _named(name: str) -> Unit | None:
    return _UNITS.get(name) or (_UNITS.get(name.lower().removesuffix("s")) if name[3:] else None)


def _seconds(epoch: str, calendar: str) -> Fraction | None:
    """Return the time from the calendar's origin to an epoch, or None if either is unknown."""
    if not (match := _EPOCH.fullmatch(epoch)):
        return None
    days = _day_number(int(match["year"]), int(match["month"]), int(match["day"]), calendar)
    if days is None:
        return None
    hour, minute, second, zone_hours, zone_minutes = (
        Fraction(match[part] or 0)
        for part in ("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    zone = (zone_hours * 60 + zone_minutes) * (-1 if match["sign"] == "-" else 1)
    return days * _DAY + (hour * 60 + minute - zone) * 60 + second


def _day_number(year: int, month: int, day: int, calendar: str) -> int | None:
    if calendar == "360_day":
        return year * 360 + (month - 1) * 30 + day
    day_of_year = _DAYS_BEFORE_MONTH[month - 1] + day
    if calendar in _YEAR_LENGTHS:
        return year * _YEAR_LENGTHS[calendar] + day_of_year + (calendar == "all_leap" and month > 2)
    if calendar not in ("standard", "julian", "proleptic_gregorian"):
        return None
    is_julian = calendar == "julian" or (
        calendar == "standard" and (year, month, day) < (1582, 10, 15)
    )
    if is_julian and year < 0:
        year += 1  # The Julian calendar has no year 0.
    last = year if month > 2 else year - 1
    # The Gregorian calendar is two days behind the Julian one in year 1.
    leap_days = last // 4 + (-2 if is_julian else last // 400 - last // 100)
    return year * 365 + leap_days + day_of_year
