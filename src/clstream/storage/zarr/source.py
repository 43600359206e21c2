"""Zarr arrays, v2 and v3, as sources. The zarr library decodes their chunks."""

import base64
import hashlib
import os
import posixpath
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from clstream.errors import ClstreamWarning, InputError, JobError
from clstream.graph.dims import Dimension, Dims
from clstream.graph.io import Cache, Reader, Source
from clstream.graph.regions import show_region, slices
from clstream.storage.adapters.open_arrays import file_of
from clstream.storage.extras import require
from clstream.storage.io.readers import ChunkReader, Index, chunk_region, regular_edges
from clstream.storage.io.versions import FileVersion, OpenFiles, changed, size_and_time
from clstream.storage.metadata import (
    Entry,
    checked_dtype,
    description,
    dimension,
    helper_names,
    no_such_array,
    only_array,
    packing,
)
from clstream.storage.zarr import ZARR_METADATA, multiscales, quirks


@dataclass(frozen=True, eq=False, kw_only=True)
class ZarrSource(Source):
    """This source reads a Zarr array chunk by chunk. A `Read` node holds it."""

    array: Any
    """It holds no handle, and pickles as its store's address."""
    versions: tuple[FileVersion, ...] = ()

    @contextmanager
    def open(self, cache: Cache) -> Iterator[Reader]:
        with OpenFiles(*self.versions):
            edges = regular_edges(self.shape, self.array.chunks)
            yield ChunkReader(cache, self.token, edges, self._decoded)

    def check_unchanged(self) -> None:
        for folder in self.files:
            if _contents(folder) != self.token:
                raise changed(folder)

    def _decoded(self, place: Index) -> NDArray[Any]:
        region = chunk_region(place, self.shape, self.array.chunks)
        try:
            return np.asarray(self.array[slices(region)])
        except Exception as error:  # Each codec and store has errors of its own.
            raise JobError(
                f"{self.name}: the chunk at {show_region(region)} is damaged or cannot be read "
                f"({error}). Copy or write the array again."
            ) from error


def zarr_source(path: Path, inner: str | None, resolution: Any = None) -> ZarrSource:
    inner = (inner or "").strip("/")
    node = _node(path / inner)
    if node is not None and (_is_group(node) or resolution is not None):
        inner = _array_in(path, inner, resolution)
        node = _node(path / inner)
    if node is None or _is_group(node):
        raise no_such_array(path, f"/{inner}", _entries(path, "/"))
    return _in_folder(_name(path, inner), node, (path / inner).absolute())


def _array_in(path: Path, group: str, resolution: Any) -> str:
    """Return the name of the array that a group stands for: a level, or its only array."""
    name = _name(path, group)
    levels = [posixpath.join(group, level) for level in multiscales.levels_in(name, path / group)]
    if resolution is not None:
        return multiscales.level_at(name, levels, resolution)
    if levels and (finest := _node(path / levels[0])) is not None and not _is_group(finest):
        return levels[0]
    inner = only_array(name, _entries(path, f"/{group}")).strip("/")
    if inner in levels:
        warnings.warn(
            f"{name} lacks its finest level, '{levels[0]}', so the coarser '{inner}' is read. "
            f"Write '{_name(path, inner)}' if this is meant.",
            ClstreamWarning,
            stacklevel=1,
        )
    return inner


def _name(path: Path, inner: str) -> str:
    return f"{path}::/{inner}" if inner else str(path)


def open_array_source(array: Any) -> ZarrSource:
    """Describe a Zarr array that the user has open, in any store."""
    if folder := file_of(array):
        if (node := _node(folder)) is None:
            raise InputError(f"{folder} no longer holds a Zarr array.")
        return _in_folder(str(folder), node, folder.absolute())
    return _described(f"Zarr array {array.store_path}", array, lambda name: _sibling(array, name))


def zarr_entries(path: Path) -> list[Entry]:
    return [e._replace(inner=None) if e.inner == "/" else e for e in _entries(path, "/")]


def _in_folder(name: str, array: Any, folder: Path) -> ZarrSource:
    metadata = [folder / file for file in (*ZARR_METADATA, ".zattrs")]
    source = _described(name, array, lambda sibling: _node(folder.parent / sibling))
    return replace(
        source,
        dims=multiscales.level_dims(name, folder, source.shape, source.dims),
        token=_contents(folder),
        files=(folder,),
        durable=True,
        revision=quirks.revision_of(folder),
        versions=tuple(FileVersion.of(file) for file in metadata if file.is_file()),
    )


def _described(name: str, array: Any, sibling: Callable[[str], Any]) -> ZarrSource:
    dtype = checked_dtype(name, array.shape, array.dtype)
    _warn_of_hidden_mask(name, array)
    details = ", ".join([*_codecs(array), *(["sharded"] if array.shards else [])])
    return ZarrSource(
        name=name,
        shape=array.shape,
        dtype=dtype,
        token=uuid4().hex,
        route=f"Zarr v{array.metadata.zarr_format}" + (f" ({details})" if details else ""),
        chunks=array.chunks or None,
        durable=False,
        attrs=packing(_attrs(array)),
        description=description(_attrs(array)),
        dims=_dims(array, sibling),
        array=array,
    )


def _warn_of_hidden_mask(name: str, array: Any) -> None:
    """In Zarr v2, xarray keeps `_FillValue` as the format's own fill value, which is just data."""
    attrs, fill = array.attrs, array.metadata.fill_value
    from_xarray = array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attrs
    is_masked = "_FillValue" in attrs or "missing_value" in attrs
    if from_xarray and fill and not np.isnan(fill) and not is_masked:
        warnings.warn(
            f"{name}: its fill_value, {fill}, is read as data. If it marks missing values, open "
            "the store with xarray and pass the variable to cs.asarray, or mask it with where.",
            ClstreamWarning,
            stacklevel=1,
        )


def _node(folder: Path) -> Any:
    """Open the array or group in a folder, if there is one."""
    if not any((folder / file).is_file() for file in ZARR_METADATA):
        return None
    zarr = require("zarr", "zarr")
    try:
        # zarr takes a text path with '::' or '#' in it for a URL, so it gets a store.
        store = zarr.storage.LocalStore(folder.absolute(), read_only=True)
        quirks.register_codecs(folder)
        if metadata := quirks.corrected_metadata(folder):
            return zarr.Array.from_dict(zarr.storage.StorePath(store), metadata)
        return zarr.open(store, mode="r")
    except Exception as error:  # Its parsers raise whatever a wrong field happens to cause.
        raise InputError(
            f"{folder}: its Zarr metadata is damaged or not supported ({error!r})."
        ) from error


def _is_group(node: Any) -> bool:
    return isinstance(node, require("zarr", "zarr").Group)


def _sibling(array: Any, name: str) -> Any:
    path = posixpath.join(posixpath.dirname(array.path), name)
    with suppress(ValueError, FileNotFoundError):
        return require("zarr", "zarr").open_array(array.store, path=path, mode="r")
    return None


def _entries(path: Path, inner: str) -> list[Entry]:
    entries: list[Entry] = []
    helpers: set[str] = set()
    pending = [inner]
    while pending:
        name = pending.pop()
        folder = path / name.strip("/")
        try:
            node = _node(folder)
        except InputError as error:
            if name == inner:
                raise
            entries.append(Entry(name, problem=str(error)))
            continue
        if _is_group(node):
            children = sorted(child.name for child in folder.iterdir() if child.is_dir())
            pending += [posixpath.join(name, child) for child in reversed(children)]
        elif node is not None:
            entries.append(
                Entry(name, node.shape, node.dtype, node.chunks, " + ".join(_codecs(node)))
            )
            described = [*helper_names(node.attrs), *filter(None, _dimension_names(node))]
            helpers.update(posixpath.join(posixpath.dirname(name), word) for word in described)
    return [entry._replace(is_coordinate=entry.inner in helpers) for entry in entries]


def _codecs(array: Any) -> list[str]:
    codecs = [*array.filters, *array.compressors]
    return [getattr(codec, "codec_id", None) or codec.to_dict()["name"] for codec in codecs]


def _attrs(array: Any) -> dict[str, Any]:
    attrs = dict(array.attrs)
    if isinstance(fill := attrs.get("_FillValue"), str) and array.dtype.kind == "f":
        # JSON has no NaN, so xarray writes a float's bytes in base 64.
        with suppress(ValueError, struct.error):
            (attrs["_FillValue"],) = struct.unpack("<d", base64.b64decode(fill, validate=True))
    return attrs


def _dimension_names(array: Any) -> list[str | None]:
    names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")
    fitting = isinstance(names, list | tuple) and len(names) == array.ndim
    return [name if isinstance(name, str) else None for name in names] if fitting else []


def _dims(array: Any, sibling: Callable[[str], Any]) -> Dims | None:
    def dim(name: str, length: int) -> Dimension:
        try:
            values = sibling(name)
            return dimension(name, length, values, {} if values is None else _attrs(values))
        except Exception:  # Damaged coordinates do not spoil the values.
            return dimension(name, length, None, {})

    axes = zip(_dimension_names(array), array.shape, strict=False)
    return tuple(dim(name, length) if name else None for name, length in axes) or None


def _contents(folder: Path) -> str:
    """Return a digest of the path, size and modification time of every file of an array."""
    digest = hashlib.sha256(os.fsencode(folder.resolve()))
    start = len(str(folder))
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders.sort()
        for file in sorted(files):
            digest.update(repr((parent[start:], file, *size_and_time(f"{parent}/{file}"))).encode())
    return digest.hexdigest()[:32]
