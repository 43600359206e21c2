"""This module finds the arrays and groups of a Zarr store, on disk or on a server."""

import json
import posixpath
from pathlib import Path
from typing import Any

from clstream.errors import InputError, warn
from clstream.storage.entries import Entry, only_array
from clstream.storage.extras import require
from clstream.storage.io.server import RequestError
from clstream.storage.levels import parse_resolution
from clstream.storage.metadata import helper_names
from clstream.storage.zarr import ZARR_METADATA, multiscales, quirks
from clstream.storage.zarr.remote_path import Folder, RemotePath


def open_node(folder: Folder) -> Any:
    """Open the array or group in a folder, if there is one.

    Only the metadata is fetched from a server. `RemoteChunks` reads the values.
    """
    if not any((folder / file).is_file() for file in ZARR_METADATA):
        return None
    zarr = require("zarr", "zarr")
    try:
        stored = quirks.stored_metadata(folder)
        quirks.register_codecs(stored or {})
        if isinstance(folder, RemotePath):
            store = zarr.storage.MemoryStore()
            if stored is None:
                return zarr.create_group(store)
            return zarr.Array.from_dict(zarr.storage.StorePath(store), quirks.metadata_of(folder))
        # zarr takes a text path with '::' or '#' in it for a URL, so it gets a store.
        store = zarr.storage.LocalStore(folder.absolute(), read_only=True)
        if stored and (metadata := quirks.corrected_metadata(folder, stored)) != stored:
            metadata = quirks.with_attributes(folder, metadata)
            return zarr.Array.from_dict(zarr.storage.StorePath(store), metadata)
        return zarr.open(store, mode="r")
    except RequestError:
        raise
    except Exception as error:  # Its parsers raise whatever a wrong field happens to cause.
        raise InputError(
            f"{folder}: its Zarr metadata is damaged or not supported ({error!r}). Copy or write "
            "it again."
        ) from error


def is_group(node: Any) -> bool:
    return isinstance(node, require("zarr", "zarr").Group)


def location_of(path: Folder, inner: str) -> str:
    return f"{path}::/{inner}" if inner else str(path)


def array_in(path: Folder, group: str, resolution: Any) -> str:
    """Return the name of the array that a group stands for: a level, or its only array."""
    name = location_of(path, group)
    levels = [posixpath.join(group, level) for level in multiscales.levels_in(name, path / group)]
    if resolution is not None:
        if not levels:
            raise InputError(
                f"{name} is not the group of an OME-Zarr image, so it has no levels to pick from. "
                "Leave out resolution, or name the image's group."
            )
        return levels[parse_resolution(name, resolution, len(levels))]
    if levels and (finest := open_node(path / levels[0])) is not None and not is_group(finest):
        return levels[0]
    inner = only_array(name, listed_entries(path, f"/{group}")).strip("/")
    if inner in levels:
        warn(
            f"{name} lacks its finest level, '{levels[0]}', so the coarser '{inner}' is read. "
            f"Write '{location_of(path, inner)}' if this is meant."
        )
    return inner


def listed_entries(path: Folder, inner: str) -> list[Entry]:
    """List the arrays at and below a name. A web server may hide them all, which is an error."""
    found = entries(path, inner)
    if not found and isinstance(path, RemotePath) and not path.server.is_bucket:
        raise InputError(
            f"{location_of(path, inner.strip('/'))} is a group with no consolidated metadata, and "
            f"a web server cannot list its arrays. Name one, as in '{path}::/name'."
        )
    return found


def entries(path: Folder, inner: str) -> list[Entry]:
    found: list[Entry] = []
    helpers: set[str] = set()
    pending, seen = [inner], set()
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        folder = path / name.strip("/")
        try:
            node = open_node(folder)
        except InputError as error:
            if name == inner or isinstance(error, RequestError):
                raise
            found.append(Entry(name, problem=str(error)))
            continue
        if is_group(node):
            pending += [posixpath.join(name, child) for child in sorted(_children(folder))[::-1]]
        elif node is not None:
            codecs = " + ".join(codec_names(node))
            found.append(Entry(name, node.shape, node.dtype, node.chunks, codecs))
            described = [*helper_names(node.attrs), *filter(None, dimension_names(node))]
            helpers.update(posixpath.join(posixpath.dirname(name), word) for word in described)
    return [entry._replace(is_coordinate=entry.inner in helpers) for entry in found]


def codec_names(array: Any) -> list[str]:
    codecs = [*array.filters, *array.compressors]
    return [getattr(codec, "codec_id", None) or codec.to_dict()["name"] for codec in codecs]


def dimension_names(array: Any) -> list[str | None]:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    fitting = isinstance(names, list | tuple) and len(names) == array.ndim
    return [name if isinstance(name, str) else None for name in names] if fitting else []


def _children(group: Folder) -> list[str]:
    if isinstance(group, Path):
        return [child.name for child in group.iterdir() if child.is_dir()]
    if group.server.is_bucket:
        return group.server.folders(group.key)
    try:
        return [*map(multiscales.checked_path, _consolidated(group)), *multiscales.parts_of(group)]
    except RequestError:
        raise
    except multiscales.DAMAGE as error:
        raise InputError(f"{group}: its metadata is damaged ({error!r}). Name an array.") from error


def _consolidated(group: RemotePath) -> list[str]:
    """List the paths that a group's consolidated metadata has, if it has any."""
    if (group / "zarr.json").is_file():
        listed = json.loads((group / "zarr.json").read_bytes()).get("consolidated_metadata")
        return list(listed["metadata"]) if listed else []
    if (group / ".zmetadata").is_file():
        files = json.loads((group / ".zmetadata").read_bytes())["metadata"]
        return [posixpath.dirname(file) for file in files if file.endswith("/.zarray")]
    return []
