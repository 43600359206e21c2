"""A pyramid has several levels, and `resolution` chooses one of them."""

from dataclasses import replace
from math import log2
from numbers import Integral
from typing import Any

from clstream.errors import InputError
from clstream.graph.dims import Dimension
from clstream.graph.regions import Shape, ceil_div


def parse_resolution(name: object, resolution: Any, count: int) -> int:
    """Return the number of the level to read, or refuse one that the input does not have."""
    level = 0 if resolution is None else resolution
    if isinstance(level, bool) or not isinstance(level, Integral) or level not in range(count):
        levels = f"from 0, the finest, to {count - 1}" if count > 1 else "of 0, or leave it out"
        raise InputError(f"{name} has no level {resolution!r}. Give a resolution {levels}.")
    return int(level)


def binning(finest: Shape, level: Shape) -> list[float]:
    """Return the factors by which a level was made smaller, if its file gives only its shape."""
    pairs = list(zip(finest, level, strict=True))
    ratio = max(whole / max(part, 1) for whole, part in pairs) or 1
    # Lengths are rounded up or down, so their ratio is only near a whole factor.
    for factor in (2 ** round(log2(ratio)), round(ratio)):
        if factor >= 1 and all(
            n in (whole // factor, ceil_div(whole, factor)) for whole, n in pairs
        ):
            return [factor] * len(pairs)
    return [whole / max(part, 1) for whole, part in pairs]


def coarser(dim: Dimension, factor: float) -> Dimension:
    """Return an axis of a level. Its first element is at the centre of those that it covers."""
    if factor == 1 or not dim.spacing:
        return dim
    origin = (dim.origin or 0) + (factor - 1) * dim.spacing / 2
    return replace(dim, spacing=dim.spacing * factor, origin=origin)
