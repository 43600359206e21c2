"""This module opens the files of a pattern, in any format, and checks that they make one array."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from clstream.errors import InputError, warn
from clstream.graph.builders.arguments import parse_axis
from clstream.graph.calendars import is_time
from clstream.graph.dims import (
    UNNAMED,
    Dimension,
    Dims,
    agreed,
    joined,
    names_of,
    without_coordinates,
)
from clstream.graph.io import Source
from clstream.storage.locations import Location
from clstream.storage.numbering import doubts_about
from clstream.storage.patterns import Matches, is_pattern, matching
from clstream.storage.registry import input_format
from clstream.storage.sources import open_source
from clstream.storage.tiff import Tiff
from clstream.units import show_shape

_BY_HAND = "Narrow the pattern, or open each file by its name and join them with `concatenate`."
# Months differ in length by less than this.
_LARGEST_STEP = 1.5


def is_series(where: Location, settings: dict[str, Any]) -> bool:
    """Tell whether a location is read as several sources. Plain TIFF frames are one source."""
    if "along" in settings:
        return True
    if not is_pattern(where.path):
        return False
    first = Location(matching(where.path, Tiff.suffixes).paths[0], where.inner)
    return bool(settings) or not isinstance(input_format(first), Tiff)


def open_series(
    where: Location, along: Any = None, **settings: Any
) -> tuple[list[Source], int | None]:
    """Describe the files, and return the axis that joins them. That is None for a new axis."""
    alone = Matches(where.path.parent, [where.path.name], [])
    matches = matching(where.path, Tiff.suffixes) if is_pattern(where.path) else alone
    sources = [open_source(Location(path, where.inner), **settings) for path in matches.paths]
    _refuse_shared_files(where, sources, matches.paths)
    axis = None if along is None else parse_axis(along, _dims(sources[0]))
    if axis is None and len({source.shape for source in sources}) == 1:
        sources = _without_own_times(sources)
    for source in sources[1:]:
        if misfit := _misfit(source, sources[0], axis):
            raise InputError(f"{where}: {source.name} {misfit}. {_BY_HAND}")
    if axis is not None and _has_times(_dims(sources[0])[axis]):
        doubts = _check_times(where, [source for source in sources if source.shape[axis]], axis)
    else:
        doubts = doubts_about(matches.names)
    for doubt in (*matches.doubts, *doubts):
        warn(f"{where}: {doubt}")
    return sources, axis


def _refuse_shared_files(where: Location, sources: Sequence[Source], paths: list[Path]) -> None:
    """Refuse files that each describe the same whole image, as those of OME-TIFF may."""
    matched = {path.absolute() for path in paths}
    for source in sources:
        if len(matched.intersection(source.files)) > 1:
            raise InputError(
                f"{where}: {source.name} already includes other files of this pattern. Open that "
                "file by its name, or narrow the pattern."
            )


def _dims(source: Source) -> Dims:
    return source.dims or (None,) * len(source.shape)


def _has_times(dim: Dimension | None) -> bool:
    if dim is None or dim.coordinates is None or dim.coordinates.dtype.kind not in "iuf":
        return False
    return is_time(dim) or dim.name.lower() in ("t", "time")


def _without_own_times(sources: list[Source]) -> list[Source]:
    """Remove times that differ between files, since a stack has only one time axis."""
    first = _dims(sources[0])
    differing = {
        axis
        for source in sources
        for axis, (model, dim) in enumerate(zip(first, _dims(source), strict=True))
        if _has_times(model) and _disagreement(model, dim)
    }
    return [replace(s, dims=reduce(without_coordinates, differing, _dims(s))) for s in sources]


def _misfit(source: Source, first: Source, axis: int | None) -> str:
    """Say why a file cannot be joined to the first, if it cannot."""
    lengths = [[n for at, n in enumerate(s.shape) if at != axis] for s in (source, first)]
    if len(source.shape) != len(first.shape) or lengths[0] != lengths[1]:
        return f"is {show_shape(source.shape)}, but {first.name} is {show_shape(first.shape)}"
    ours, theirs = _dims(source), _dims(first)
    if any(
        a and b and a.name and b.name and a.name != b.name
        for a, b in zip(ours, theirs, strict=True)
    ):
        names = [", ".join(names_of(dims)) for dims in (ours, theirs)]
        return f"has the axes {names[0]}, but {first.name} has {names[1]}"
    units = [str(s.description.get("units", "")).strip() for s in (source, first)]
    if all(units) and units[0] != units[1]:
        return f"is in '{units[0]}', but {first.name} is in '{units[1]}'"
    for at, (dim, model) in enumerate(zip(ours, theirs, strict=True)):
        name = names_of(theirs)[at]
        if at != axis and _disagreement(model, dim):
            return f"has other coordinates on '{name}' than {first.name}"
        if at == axis and _has_times(model) and not _has_times(joined([model, dim])):
            return f"has no times on '{name}' that can follow those of {first.name} in one calendar"
    return ""


def _disagreement(first: Dimension | None, second: Dimension | None) -> bool:
    try:
        both = agreed(first, second)
    except InputError:
        return True
    # Channel names that differ are dropped, and not refused.
    return (first or UNNAMED).coordinates is not None and (both or UNNAMED).coordinates is None


def _check_times(where: Location, sources: Sequence[Source], axis: int) -> list[str]:
    """Refuse times that repeat or run backwards from one file to the next. Warn of a gap."""
    if len(sources) < 2:
        return []
    times = (joined([_dims(source)[axis] for source in sources]) or UNNAMED).unpacked()
    steps = np.diff(times.astype(object)).astype(float)
    joints = np.cumsum([source.shape[axis] for source in sources])[:-1] - 1
    between, within = steps[joints], np.delete(steps, joints)
    for number in np.flatnonzero(~(between > 0)).tolist():
        raise InputError(
            f"{where}: the times in {sources[number + 1].name} do not start after those in "
            f"{sources[number].name} end. Files are joined in the order of their names. {_BY_HAND}"
        )
    doubts = [
        f"the times repeat or run backwards within {sources[number].name}."
        for number in np.searchsorted(joints, np.flatnonzero(~(steps > 0))[:1])
    ]
    usual = max(within.max(initial=0), between.min() if len(between) > 1 or not len(within) else 0)
    return doubts + [
        f"the times jump between {sources[number].name} and {sources[number + 1].name}. Restore "
        "the files that are missing, if any are."
        for number in np.flatnonzero(between > _LARGEST_STEP * usual)[:1]
    ]
