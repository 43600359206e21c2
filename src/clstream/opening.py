"""The public function `open` makes a lazy array from a file."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from numpy.typing import DTypeLike

from clstream import system
from clstream.array import Array, from_source
from clstream.graph.io import Source
from clstream.joining import join_files
from clstream.recipes import as_input, begin
from clstream.storage.locations import is_url, parse_location
from clstream.storage.series import is_series, open_series
from clstream.storage.sources import open_source

_DEFAULTS = {"offset": 0, "order": "C", "anonymous": False}


def open(
    location: str | PathLike[str],
    *,
    decode: bool = True,
    resolution: int | None = None,
    along: str | None = None,
    shape: int | Sequence[int] | None = None,
    dtype: DTypeLike | None = None,
    offset: int = 0,
    order: str = "C",
    anonymous: bool = False,
) -> Array:
    """Return a lazy array on a file. Only the file's description is read.

    >>> np.save("ones.npy", np.ones((4, 256), "uint8"))
    >>> cs.open("ones.npy")
    <clstream.Array (4, 256) uint8, 1 KiB>
    """
    raw = {"shape": shape, "dtype": dtype, "offset": offset, "order": order}
    x, _ = open_with_sources(
        location, decode, resolution=resolution, along=along, anonymous=anonymous, **raw
    )
    return x


def open_with_sources(
    location: str | PathLike[str], decode: bool = True, **settings: Any
) -> tuple[Array, list[Source]]:
    """Return the array at a location, and the sources that it is made of."""
    given = {name: value for name, value in settings.items() if not _is_default(name, value)}
    if not is_url(location) and is_series(where := parse_location(location), given):
        sources, axis = open_series(where, **given)
        x = join_files(sources, axis, decode)
    else:
        sources = [open_source(location, **given)]
        x = from_source(sources[0], decode)
    place = location if is_url(location) else str(Path(system.expand_home(location)).absolute())
    begin(x, as_input(place, **given, **{} if decode else {"decode": False}))
    return x, sources


def _is_default(name: str, value: Any) -> bool:
    return value is None or (name in _DEFAULTS and value == _DEFAULTS[name])
