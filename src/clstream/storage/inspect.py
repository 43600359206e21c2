"""This module lists the arrays in a file, for `clstream inspect`."""

import os
import warnings
from typing import Any, NamedTuple

import numpy as np

from clstream.errors import ClstreamWarning, InputError
from clstream.graph.axis_text import show_axes
from clstream.graph.regions import Shape
from clstream.storage.entries import Entry
from clstream.storage.locations import Location, is_url, parse_location
from clstream.storage.metadata import checked_dtype
from clstream.storage.patterns import matching
from clstream.storage.registry import input_format
from clstream.storage.series import is_series
from clstream.storage.sources import open_source


class Listing(NamedTuple):
    """A listing describes one array, whether or not clstream can read it."""

    location: str
    """The user can paste it into `cs.open` or a config."""
    shape: Shape | None
    """It is None if the array cannot be reached."""
    dtype: np.dtype[Any] | None
    chunks: Shape | None
    compression: str
    is_coordinate: bool
    """It is true if the array only describes other arrays."""
    problem: str
    """It says why the array cannot be read, and is otherwise empty."""


def list_arrays(path: str | os.PathLike[str], anonymous: bool = False) -> list[Listing]:
    """List every array in a file. If the location has a name, list those at and below it.

    If the location is a pattern that is not TIFF frames, list its first file.
    """
    if is_url(path):
        from clstream.storage.zarr.urls import url_entries

        return [_listing(*found) for found in url_entries(path, anonymous)]
    where = parse_location(path)
    if anonymous:
        raise InputError(f"{where} is not a URL. Leave out --anonymous.")
    if is_series(where, {}):
        where = Location(matching(where.path, ()).paths[0], where.inner)
    found = input_format(where)
    prefix = f"/{(where.inner or '').strip('/')}".rstrip("/") + "/"
    entries = [e for e in found.entries(where) if f"{e.inner or ''}/".startswith(prefix)]
    if where.inner and not entries:
        found.source(where)  # Its error suggests the nearest name.
    return [_listing(str(Location(where.path, entry.inner)), entry) for entry in entries]


def axes_of(listing: Listing, anonymous: bool = False) -> str:
    """Return the names and spacing of an array's axes. This opens the array, so it takes time."""
    if listing.problem or listing.is_coordinate:
        return ""
    try:
        with warnings.catch_warnings(action="ignore", category=ClstreamWarning):
            return show_axes(open_source(listing.location, anonymous=anonymous or None).dims)
    except InputError:
        return ""


def _listing(location: str, entry: Entry) -> Listing:
    problem = entry.problem
    try:
        if not problem and entry.shape is not None and entry.dtype is not None:
            checked_dtype("It", entry.shape, entry.dtype)
    except InputError as error:
        problem = str(error)
    return Listing(location, *entry[1:6], problem)
