"""A fingerprint is the digest by which a later run recognises a job's stored work.

Journals and outputs hold these digests, so what goes into them is a file format. Nothing here
depends on how Python names a class, a field or a function:

- A class is known by the tag and the list of fields that it gives to `fingerprinted`.
- A function is known by the tag that it gives to `tagged`. NumPy's are known by NumPy's names.
- A field that is added later has a default, and is left out while it has that value.
- A corrected result has a `Revision`, which changes the fingerprint on purpose.

A tag or a list of fields never changes once it is released.
"""

from collections.abc import Callable, Iterator
from dataclasses import MISSING, fields
from hashlib import blake2b
from typing import Any, NamedTuple, TypeVar

import numpy as np

from clstream.units import MIB

_T = TypeVar("_T")

# These numbers decide which nodes a function builds, so they are part of the format too.
TAPS_WITHOUT_TABLE = 129
"""A window with more taps than this counts as if a table of them were one of its inputs."""
RUNS_WITHOUT_GATHER = 16
"""A pick of more runs than this from a computed array is read from a kept copy of it."""
LARGEST_ON_HOST = MIB
"""NumPy takes the views and picks of a reduction that has at most this many bytes."""
OTSU_VALUES = 1 << 17
"""Otsu's threshold of wide integers is exact while they span at most this many values."""


class Revision(NamedTuple):
    """A revision is a correction of results that an earlier release got wrong.

    Give one to the nodes or sources that it affects. Stored work on them then starts afresh, and
    the user is told the reason. Raise the number for each further correction.
    """

    number: int = 0
    reason: str = ""
    """What was wrong, as a clause: "the median of wide integers was rounded"."""


UNREVISED = Revision()


class _Format(NamedTuple):
    tag: str
    stored: list[str]
    added: list[tuple[str, Any]]
    """The other fields, with their defaults."""


_FORMATS: dict[type, _Format] = {}
_TAGS: dict[object, str] = {}


def fingerprinted(stored: str, tag: str = "") -> Callable[[type[_T]], type[_T]]:
    """Let a dataclass be part of a fingerprint.

    `stored` names the attributes that always count, in order. Every other field needs a default,
    and counts only where it differs from that. A field with `compare=False` never counts.
    """

    def register(cls: Any) -> Any:
        names = stored.split()
        others = [part for part in fields(cls) if part.compare and part.name not in names]
        for part in others:
            if part.default is MISSING:
                raise TypeError(
                    f"{cls.__name__}.{part.name} is not among the stored fields, so it needs a "
                    "default. In a class that is not yet released, list it as stored."
                )
        if tag:
            _claim(tag, cls)
        _FORMATS[cls] = _Format(tag, names, [(part.name, part.default) for part in others])
        return cls

    return register


def tagged(tag: str) -> Callable[[_T], _T]:
    """Let a function be part of a fingerprint, under a tag that outlasts its name."""

    def register(function: _T) -> _T:
        _claim(tag, function)
        return function

    return register


def digest(*parts: object) -> str:
    """Return a hash of the values that is the same in every process and in every release."""
    return blake2b(_spell(parts).encode(errors="surrogatepass"), digest_size=16).hexdigest()


def key_of(node: Any) -> str:
    """Return the fingerprint of a node from its tag, its fields and the keys of its inputs."""
    tag = _format_of(node).tag
    revision = [_Text(f"revision={node.revision.number}")] if node.revision.number else []
    return digest(_Text(tag), *_values(node), *revision)


class Keyed:
    """Such an object stands in a fingerprint as a short text, which it has worked out itself."""

    @property
    def spelling(self) -> str:
        raise NotImplementedError


class _Text(Keyed):
    def __init__(self, text: str) -> None:
        self._text = text

    @property
    def spelling(self) -> str:
        return self._text


def _claim(tag: str, owner: object) -> None:
    if tag in _TAGS.values():
        raise TypeError(f"The tag '{tag}' is taken. Choose another for {owner}.")
    _TAGS[owner] = tag


def _format_of(value: object) -> _Format:
    if type(value) not in _FORMATS:
        raise TypeError(
            f"A {type(value).__name__} cannot be part of a fingerprint. Give its class a tag with "
            "node_kind, or its stored fields with fingerprinted."
        )
    return _FORMATS[type(value)]


def _values(record: object) -> Iterator[object]:
    _, stored, added = _format_of(record)
    yield from (getattr(record, name) for name in stored)
    for name, default in added:
        if (value := _spell(getattr(record, name))) != _spell(default):
            yield _Text(f"{name}={value}")


def _tag_of(function: Any) -> str:
    if function in _TAGS:
        return _TAGS[function]
    name = str(getattr(function, "__name__", ""))
    if function is not getattr(np, name, None):
        raise TypeError(
            f"{function} has no tag, so a later run could not recognise its results. Define it at "
            "the top of a module, with @tagged."
        )
    return name


def _spell(part: Any) -> str:
    if isinstance(part, Keyed):
        return part.spelling
    if isinstance(part, tuple | list):
        return f"({','.join(map(_spell, part))})"
    if isinstance(part, np.generic):
        return repr(part.item())
    if part is None or isinstance(part, str | int | float | complex | range):
        return repr(part)
    if isinstance(part, np.dtype):
        return part.str
    if isinstance(part, np.ndarray):
        return f"{part.dtype}{part.shape}{blake2b(part.tobytes()).hexdigest()}"
    if callable(part):
        return _tag_of(part)
    return _spell(list(_values(part)))
