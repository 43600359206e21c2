"""This module describes Zarr arrays, of versions 2 and 3, as sources."""

import base64
import hashlib
import os
import posixpath
import struct
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError, JobError, warn
from clstream.graph.dims import Dimension, Dims
from clstream.graph.io import Cache, Reader, Source, useful_threads
from clstream.graph.regions import ceil_div, show_region, slices
from clstream.storage.adapters.open_arrays import file_of
from clstream.storage.entries import Entry, no_such_array
from clstream.storage.extras import require
from clstream.storage.io.diced import DicedChunks
from clstream.storage.io.readers import ChunkReader, Index, chunk_region, regular_edges
from clstream.storage.io.server import RefusedError, RequestError
from clstream.storage.io.versions import FileVersion, OpenFiles, changed, size_and_time, token_of
from clstream.storage.metadata import checked_dtype, description, dimension, packing
from clstream.storage.zarr import ZARR_METADATA, multiscales, quirks
from clstream.storage.zarr.catalogue import (
    array_in,
    codec_names,
    dimension_names,
    entries,
    is_group,
    listed_entries,
    location_of,
    open_node,
)
from clstream.storage.zarr.chunk_format import ChunkFormat
from clstream.storage.zarr.local_chunks import LocalChunks
from clstream.storage.zarr.remote_chunks import RemoteChunks
from clstream.storage.zarr.remote_path import Folder, RemotePath
from clstream.storage.zarr.remote_source import RemoteSource


@dataclass(frozen=True, eq=False, kw_only=True)
class ZarrSource(Source):
    """This source reads a Zarr array chunk by chunk. A `Read` node holds it."""

    array: Any
    """It holds no handle, and pickles as its store's address."""
    versions: tuple[FileVersion, ...] = ()
    chunk_format: ChunkFormat | None = None
    """It is None if only the zarr library can decode the chunks."""

    @contextmanager
    def open(self, cache: Cache) -> Iterator[Reader]:
        with OpenFiles(*self.versions):
            edges = regular_edges(self.shape, self.array.chunks)
            single = ChunkReader(cache, self.token, edges, self._decoded)
            if not self.chunk_format:
                yield single
                return
            fill = 0 if self.array.fill_value is None else self.array.fill_value
            chunks = LocalChunks(self.files[0], self.chunk_format, fill, self._damaged)
            dicing, stored = self.chunk_format.dicing, self.chunk_format.codecs.dtype
            yield DicedChunks(single, dicing, stored, chunks.decode)

    def check_unchanged(self) -> None:
        for folder in self.files:
            if _digest_folder(folder) != self.token:
                raise changed(folder)

    def _decoded(self, place: Index) -> NDArray[Any]:
        region = chunk_region(place, self.shape, self.array.chunks)
        try:
            return np.asarray(self.array[slices(region)])
        except Exception as error:  # Each codec and store has errors of its own.
            raise self._damaged(place, error) from error

    def _damaged(self, place: Index, cause: Exception) -> JobError:
        where = show_region(chunk_region(place, self.shape, self.array.chunks))
        return JobError(
            f"{self.name}: the chunk at {where} is damaged or cannot be read ({cause}). "
            "Copy or write the array again."
        )


def zarr_source(path: Folder, inner: str | None, resolution: Any = None) -> Source:
    inner = (inner or "").strip("/")
    node = open_node(path / inner)
    if node is not None and (is_group(node) or resolution is not None):
        inner = array_in(path, inner, resolution)
        node = open_node(path / inner)
    if node is None or is_group(node):
        raise no_such_array(path, f"/{inner}", entries(path, "/"))
    name, folder = location_of(path, inner), path / inner
    if isinstance(folder, RemotePath):
        return _on_server(name, node, folder)
    return _in_folder(name, node, folder.absolute())


def open_array_source(array: Any) -> ZarrSource:
    """Describe a Zarr array that the user has open, in any store."""
    if folder := file_of(array):
        if (node := open_node(folder)) is None:
            raise InputError(f"{folder} no longer holds a Zarr array. Open the array again.")
        return _in_folder(str(folder), node, folder.absolute())
    name = f"Zarr array {array.store_path}"
    dims = _dims(array, partial(_open_sibling, array))
    return ZarrSource(
        **_described(name, array), token=uuid4().hex, durable=False, dims=dims, array=array
    )


def zarr_entries(path: Folder, inner: str = "/") -> list[Entry]:
    return [e._replace(inner=None) if e.inner == "/" else e for e in listed_entries(path, inner)]


def _in_folder(name: str, array: Any, folder: Path) -> ZarrSource:
    metadata = [folder / file for file in (*ZARR_METADATA, ".zattrs")]
    dims = _dims(array, lambda sibling: open_node(folder.parent / sibling))
    fields = _described(name, array)
    chunk_format = array.ndim and array.size and ChunkFormat(quirks.metadata_of(folder))
    if chunk_format and chunk_format.codecs.is_known:
        dicing = chunk_format.dicing if chunk_format.codecs.dtype.isnative else None
        fields |= {"chunk_format": chunk_format, "can_bundle": True, "dicing": dicing}
        fields["most_threads"] = useful_threads(chunk_format.codecs.nbytes)
    return ZarrSource(
        **fields,
        token=_digest_folder(folder),
        files=(folder,),
        dims=multiscales.level_dims(name, folder, array.shape, dims),
        revision=quirks.revision_of(folder),
        array=array,
        versions=tuple(FileVersion.of(file) for file in metadata if file.is_file()),
    )


def _on_server(name: str, array: Any, folder: RemotePath) -> RemoteSource:
    fields, versions = _described(name, array), folder.versions()
    dims = _dims(array, lambda sibling: _RemoteValues(folder.parent / sibling))
    route = fields["route"] + ("" if versions else ", with no listing to resume by")
    return RemoteSource(
        **fields | {"route": route},
        token=token_of([], str(folder), sorted(versions.items())) if versions else uuid4().hex,
        durable=bool(versions),
        dims=multiscales.level_dims(name, folder, array.shape, dims),
        server=folder.server,
        folder=folder.key,
        metadata=quirks.metadata_of(folder),
        versions=versions,
    )


class _RemoteValues:
    """These are the coordinates of an axis, if a server has an array at this place."""

    def __init__(self, folder: RemotePath) -> None:
        self._folder, self._array = folder, open_node(folder)
        self.shape, self.dtype, self.attrs = self._array.shape, self._array.dtype, self._array.attrs

    def __getitem__(self, index: slice) -> NDArray[Any]:
        folder, (length,) = self._folder, self.shape
        chunks = RemoteChunks(folder.server, folder.key, quirks.metadata_of(folder))
        places: list[Index] = [(n,) for n in range(ceil_div(length, self._array.chunks[0]))]
        with closing(chunks):
            stored = chunks.fetch(places)
        values = np.concatenate([chunks.decode(stored.get(place)) for place in places])
        return values[:length][index]


def _described(name: str, array: Any) -> dict[str, Any]:
    """Return the fields of a source that do not depend on where the array is."""
    dtype = checked_dtype(name, array.shape, array.dtype)
    _warn_of_hidden_mask(name, array)
    details = ", ".join([*codec_names(array), *(["sharded"] if array.shards else [])])
    return {
        "name": name,
        "shape": array.shape,
        "dtype": dtype,
        "route": f"Zarr v{array.metadata.zarr_format}" + (f" ({details})" if details else ""),
        "chunks": array.chunks or None,
        "attrs": packing(_attrs(array)),
        "description": description(_attrs(array)),
    }


def _warn_of_hidden_mask(name: str, array: Any) -> None:
    """Warn if xarray may have kept `_FillValue` as Zarr v2's fill value, which is read as data."""
    attrs, fill = array.attrs, array.metadata.fill_value
    from_xarray = array.metadata.zarr_format == 2 and "_ARRAY_DIMENSIONS" in attrs
    is_masked = "_FillValue" in attrs or "missing_value" in attrs
    if from_xarray and fill and not np.isnan(fill) and not is_masked:
        warn(
            f"{name}: its fill_value, {fill}, is read as data. If it marks missing values, open "
            "the store with xarray and pass the variable to cs.asarray, or mask it with where."
        )


def _open_sibling(array: Any, name: str) -> Any:
    path = posixpath.join(posixpath.dirname(array.path), name)
    with suppress(ValueError, FileNotFoundError):
        return require("zarr", "zarr").open_array(array.store, path=path, mode="r")
    return None


def _attrs(array: Any) -> dict[str, Any]:
    attrs = dict(array.attrs)
    if isinstance(fill := attrs.get("_FillValue"), str) and array.dtype.kind == "f":
        # JSON has no NaN, so xarray writes a float's bytes in base 64.
        with suppress(ValueError, struct.error):
            (attrs["_FillValue"],) = struct.unpack("<d", base64.b64decode(fill, validate=True))
    return attrs


def _dims(array: Any, sibling: Callable[[str], Any]) -> Dims | None:
    def dim(name: str, length: int) -> Dimension:
        try:
            values = sibling(name)
            return dimension(name, length, values, {} if values is None else _attrs(values))
        except Exception as error:  # Damaged coordinates do not spoil the values.
            if isinstance(error, RequestError) and not isinstance(error, RefusedError):
                raise
            return dimension(name, length, None, {})

    axes = zip(dimension_names(array), array.shape, strict=False)
    return tuple(dim(name, length) if name else None for name, length in axes) or None


def _digest_folder(folder: Path) -> str:
    """Return a digest of the path, size and modification time of every file of an array."""
    digest = hashlib.sha256(os.fsencode(folder.resolve()))
    start = len(str(folder))
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders.sort()
        for file in sorted(files):
            digest.update(repr((parent[start:], file, *size_and_time(f"{parent}/{file}"))).encode())
    return digest.hexdigest()[:32]
