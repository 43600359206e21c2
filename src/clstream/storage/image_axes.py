"""The axes of an image are t, c, z, y and x, and s for the samples of an RGB pixel."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from clstream.graph.dims import Dimension

# Each unit as OME-Zarr spells it, then its symbol in OME-TIFF, then its other spellings.
_UNITS = """
    angstrom Å Å ångström
    picometer pm
    nanometer nm
    micrometer µm μm um micron \\u00b5m
    millimeter mm
    centimeter cm
    meter m
    kilometer km
    inch in inches
    nanosecond ns
    microsecond µs μs us
    millisecond ms msec
    second s sec
    minute min
    hour h hr
    day d
"""
SYMBOLS = {row.split()[0]: row.split()[1] for row in _UNITS.strip().splitlines()}
_NAMES = {word: row.split()[0] for row in _UNITS.strip().splitlines() for word in row.split()}
_TIME_UNITS = ("nanosecond", "microsecond", "millisecond", "second", "minute", "hour", "day")


def unit_name(text: str | None) -> str | None:
    """Return a unit spelled out, as in "micrometer". One that is not known stays as it is."""
    if not text:
        return None
    word = text.lower().replace("metre", "meter").removesuffix("s") if len(text) > 3 else text
    return _NAMES.get(text) or _NAMES.get(word, text)


def is_ome_unit(unit: str | None, letter: str) -> bool:
    """Tell whether OME has a unit, spelled out, for the axis with this letter."""
    return unit in SYMBOLS and (unit in _TIME_UNITS) == (letter == "t")


def image_axis(
    name: str, spacing: Any = None, units: str | None = None, channels: Sequence[str] | None = None
) -> Dimension:
    """Describe an axis of an image. A spacing that is not a positive number is left out."""
    step = float(spacing) if spacing is not None and 0 < float(spacing) < math.inf else None
    return Dimension(
        name,
        np.array(channels, str) if channels and all(channels) else None,
        spacing=step,
        spacing_units=unit_name(units) if step else None,
        inferred="name",
    )
