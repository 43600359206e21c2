"""A user types a location as a path, then perhaps `::` and an array's name inside the file."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeGuard

from clstream import system
from clstream.errors import InputError, UnsupportedError

SEPARATOR = "::"
_RESERVED = re.compile(r"^[A-Za-z][A-Za-z0-9+.-]*://|\$\{")


@dataclass(frozen=True)
class ReadSettings:
    """These are the keywords of `cs.open` that only some formats take. None means not given."""

    resolution: Any = None
    shape: Any = None
    dtype: Any = None
    offset: Any = None
    order: Any = None
    along: Any = None
    anonymous: Any = None

    @property
    def given(self) -> list[str]:
        return [name for name, value in vars(self).items() if value is not None]

    def refuse_others(self, taken: Collection[str], where: object, format_name: str) -> None:
        """Refuse a setting that is given, but that the input's format does not take."""
        for name in self.given:
            if name not in taken:
                raise InputError(
                    f"{where} is read as {format_name}, which takes no {name}. Leave it out."
                )


@dataclass(frozen=True)
class Location:
    """A location is a path, and perhaps the name of an array inside that file."""

    path: Path
    inner: str | None = None
    settings: ReadSettings = field(default_factory=ReadSettings)
    is_literal: bool = False
    """It is true if the path is a plain name, even if it looks like a pattern or a mistake."""

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def real_path(self) -> Path:
        """An output goes here, so that it replaces the file behind a link and not the link."""
        return Path(os.path.realpath(self.path))

    @property
    def names(self) -> list[str]:
        """These are the groups that lead to the array, and then the array's own name."""
        return [part for part in (self.inner or "").split("/") if part not in ("", ".")]

    def __str__(self) -> str:
        return str(self.path) if self.inner is None else f"{self.path}{SEPARATOR}{self.inner}"

    def __fspath__(self) -> str:
        """Return the location as text. `parse_location` does not parse a `Location` again."""
        return str(self)


def is_url(location: object) -> TypeGuard[str]:
    """Tell whether a location is a URL of a kind that clstream reads."""
    return isinstance(location, str) and bool(re.match(r"(?i)(s3|gs|https?)://", location))


def without_secrets(text: str) -> str:
    """Return a location for a message. A URL loses the parts that may hold credentials."""
    if "://" not in text:
        return text
    return re.sub(r"(?s)\?.*", "?...", re.sub(r"(?s)://.*@", "://...@", text))


def parse_location(location: str | os.PathLike[str]) -> Location:
    if isinstance(location, Location):
        return location
    if not isinstance(location, str | os.PathLike):
        raise UnsupportedError(
            f"A location is text or a path, not {location!r:.60}. `cs.asarray` takes open arrays."
        )
    text = os.fspath(location)
    if is_url(text):
        raise UnsupportedError(
            f"'{without_secrets(text)}' is a URL, and clstream only reads Zarr from those. Give "
            "the plain path of a file on a mounted file system, and upload a result afterwards."
        )
    if reserved := _RESERVED.search(text):
        hint = " In a config, define the variable under 'vars:'." * (reserved[0] == "${")
        raise InputError(
            f"'{without_secrets(text)}': '{reserved[0]}' is reserved in locations. "
            f"Give the plain path of a file on a mounted file system.{hint}"
        )
    path, _, inner = text.partition(SEPARATOR)
    if not path or "\0" in text:
        raise InputError(f"{text!r} names no file. Write a location like 'scan.h5::/data'.")
    return Location(Path(system.expand_home(path)), inner or None)
