"""This module corrects the metadata of Zarr arrays that the zarr library refuses or misreads."""

import json
import os
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from clstream.graph.fingerprint import UNREVISED, Revision
from clstream.storage.zarr.remote_path import Folder

KeyEncoding = tuple[str, str]
"""This is the name of a chunk key encoding, and its separator."""

_SEPARATOR = Revision(1, "Zarr chunks with another separator than the declared one were not read")


def stored_metadata(folder: Folder) -> dict[str, Any] | None:
    """Read an array's metadata. A group has none."""
    for name in ("zarr.json", ".zarray"):
        if (folder / name).is_file():
            metadata: dict[str, Any] = json.loads((folder / name).read_bytes())
            return metadata if "shape" in metadata else None
    return None


def corrected_metadata(folder: Folder, stored: dict[str, Any]) -> dict[str, Any]:
    """Return an array's metadata as the zarr library needs it."""
    metadata = dict(stored)
    encoding = _undeclared_encoding(folder, stored)
    if stored["zarr_format"] == 2:
        if re.fullmatch("[<>][biu]1", str(stored["dtype"])):  # One byte has no order.
            metadata["dtype"] = f"|{stored['dtype'][1:]}"
        if encoding:
            metadata["dimension_separator"] = encoding[1]
    elif encoding:
        name, separator = encoding
        metadata["chunk_key_encoding"] = {"name": name, "configuration": {"separator": separator}}
    return metadata


def with_attributes(folder: Folder, metadata: dict[str, Any]) -> dict[str, Any]:
    """Add the attributes that version 2 keeps in a file of their own."""
    if metadata["zarr_format"] == 2 and (folder / ".zattrs").is_file():
        return metadata | {"attributes": json.loads((folder / ".zattrs").read_bytes())}
    return metadata


def metadata_of(array: Folder) -> dict[str, Any]:
    """Return all the metadata of an array, corrected."""
    stored = stored_metadata(array)
    assert stored is not None
    return with_attributes(array, corrected_metadata(array, stored))


def revision_of(folder: Path) -> Revision:
    """Return the revision of an array that an earlier release read as its fill value."""
    metadata = stored_metadata(folder)
    return _SEPARATOR if metadata and _undeclared_encoding(folder, metadata) else UNREVISED


def register_codecs(metadata: dict[str, Any]) -> None:
    """Make the codecs of imagecodecs known to zarr, if this array uses one."""
    codecs = [metadata.get("compressor") or {}, *(metadata.get("filters") or [])]
    if names := [codec["id"] for codec in codecs if codec.get("id", "").startswith("imagecodecs_")]:
        from imagecodecs import numcodecs

        numcodecs.register_codecs(names, verbose=False)


def _undeclared_encoding(folder: Folder, metadata: dict[str, Any]) -> KeyEncoding | None:
    """Return the encoding of the chunks' names, if no chunk has the one that is declared."""
    axes = len(metadata["shape"])
    declared = _declared_encoding(metadata)
    if not axes or declared[0] not in ("default", "v2"):
        return None
    found = None
    for name, is_folder in _contents(folder, axes, declared):
        encoding = _encoding_of(name, is_folder, axes, declared)
        if encoding == declared:
            return None
        # Version 2 has only the one encoding.
        if encoding and (metadata["zarr_format"] > 2 or encoding[0] == "v2"):
            found = encoding
    return found


def _contents(folder: Folder, axes: int, declared: KeyEncoding) -> Iterator[tuple[str, bool]]:
    """Yield the names in an array's folder, and whether each is a folder."""
    if isinstance(folder, Path):
        with os.scandir(folder) as entries:
            yield from ((entry.name, entry.is_dir()) for entry in entries)
        return
    # A web server cannot list a folder, so it is asked for the first chunk by each of its names.
    encodings = dict.fromkeys([declared, *product(("default", "v2"), "/.")])
    firsts = [between.join("c" * (name == "default") + "0" * axes) for name, between in encodings]
    for name in folder.some_files(firsts):
        yield name.partition("/")[0], "/" in name


def _declared_encoding(metadata: dict[str, Any]) -> KeyEncoding:
    if metadata["zarr_format"] == 2:
        return "v2", metadata.get("dimension_separator") or "."
    given = metadata["chunk_key_encoding"]
    name, settings = (
        (given, {}) if isinstance(given, str) else (given["name"], given.get("configuration", {}))
    )
    return name, settings.get("separator", "." if name == "v2" else "/")


def _encoding_of(
    name: str, is_folder: bool, axes: int, declared: KeyEncoding
) -> KeyEncoding | None:
    """Return the encoding that explains an entry of an array's folder, if any does."""
    if is_folder:
        if name == "c":
            return "default", "/"
        return ("v2", "/") if name.isdigit() and axes > 1 else None
    if re.fullmatch(rf"c(\.\d+){{{axes}}}", name):
        return "default", "."
    if re.fullmatch(rf"\d+(\.\d+){{{axes - 1}}}", name):
        return "v2", "." if axes > 1 else declared[1]
    return None
