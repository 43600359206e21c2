"""This module checks the arguments of an output. Each message starts with the output's `name`."""

from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from clstream.errors import InputError, suggestion
from clstream.graph.regions import Shape
from clstream.storage.output.provenance import RECORD
from clstream.storage.output.settings import Compression, storable
from clstream.units import show_shape

Lengths = int | Sequence[int]

# Each compression has its default level, and the range of its levels.
_LEVELS: dict[str, tuple[int | None, range]] = {
    "gzip": (1, range(10)),
    "zstd": (1, range(1, 23)),
    "lz4": (None, range(0)),
    "blosc": (5, range(10)),
    "bitshuffle": (None, range(0)),
}


def parse_lengths(name: str, setting: str, given: Any, shape: Shape) -> Shape | None:
    if given is None:
        return None
    lengths = list(given) if isinstance(given, Sequence | np.ndarray) else [given] * len(shape)
    if len(lengths) != len(shape) or not all(_is_whole(n) and n > 0 for n in lengths):
        raise InputError(
            f"{name}: {setting} cannot be {given!r}. Give one positive whole number, or one for "
            f"each axis of {show_shape(shape)}."
        )
    return tuple(map(int, lengths))


def parse_compression(name: str, given: Any, level: Any, shuffle: Any) -> Compression | None:
    if not isinstance(shuffle, bool | np.bool_):
        raise InputError(f"{name}: shuffle is true or false, not {shuffle!r}.")
    if given is None:
        if level is not None:
            raise InputError(f"{name}: a level needs a compression, such as gzip.")
        return None
    if not isinstance(given, str) or given not in _LEVELS:
        hint = suggestion(str(given).lower(), _LEVELS)
        raise InputError(
            f"{name}: there is no compression {given!r}.{hint} "
            f"Use one of {', '.join(_LEVELS)}, or leave it out."
        )
    default, levels = _LEVELS[given]
    if level is not None and not (_is_whole(level) and level in levels):
        known = f"levels {levels[0]} to {levels[-1]}" if levels else "no levels"
        raise InputError(f"{name}: level cannot be {level!r}: {given} has {known}.")
    return Compression(given, default if level is None else int(level), bool(shuffle))


def parse_fill(name: str, given: Any, dtype: np.dtype[Any]) -> int | None:
    """Return the number that stands for NaN in an integer output. Other types have none."""
    if given is None:
        return None
    if not isinstance(given, Real | np.bool_):
        raise InputError(f"{name}: fill_value is a number, not {given!r}.")
    if dtype.kind not in "iu":
        return None
    value: Any = given
    limits = np.iinfo(dtype)
    if not limits.min <= value <= limits.max or value != int(value):
        raise InputError(
            f"{name}: fill_value {given} is not a {dtype}. "
            f"Give a whole number from {limits.min} to {limits.max}."
        )
    return int(value)


def parse_attrs(name: str, setting: str, given: Any) -> dict[str, Any] | None:
    if given is None:
        return None
    if not isinstance(given, Mapping) or not all(key and isinstance(key, str) for key in given):
        raise InputError(f"{name}: {setting} maps names to values, as in {{'units': 'K'}}.")
    attrs = storable({k: list(v) if isinstance(v, tuple) else v for k, v in given.items()})
    if isinstance(attrs.get("_FillValue"), str):
        raise InputError(f"{name}: _FillValue is a number, not {attrs['_FillValue']!r:.40}.")
    for key in (key for key in given if key not in attrs or key in (RECORD, "ome", "multiscales")):
        raise InputError(
            f"{name}: {setting} cannot have '{key}': {given[key]!r:.40}. An attribute is a text, a "
            "number or a list of those, and its name is not one that the format uses."
        )
    return attrs


def parse_count(name: str, setting: str, given: Any, least: int) -> int | None:
    if given is not None and not (_is_whole(given) and given >= least):
        raise InputError(f"{name}: {setting} is a whole number from {least} up, not {given!r:.40}.")
    return given and int(given)


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
