"""This module writes Zarr stores. Metadata comes last, so a partial array does not open."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, ClassVar
from uuid import uuid4

from clstream import system
from clstream.errors import InputError
from clstream.graph.io import Dicing, useful_threads
from clstream.graph.regions import Shape, ceil_div
from clstream.storage.io.watch import files_in
from clstream.storage.output import permissions
from clstream.storage.output.base import ChunkTable, Destination, FileSink, Part, version_of
from clstream.storage.output.chunking import Chunking
from clstream.storage.output.disk import Identity
from clstream.storage.output.folders import FolderDestination, sync_files
from clstream.storage.output.provenance import RECORD, Provenance, parse_record
from clstream.storage.output.settings import OutputSettings
from clstream.storage.zarr.chunks import ZarrPart, encode
from clstream.storage.zarr.dimensions import StoreDimensions, lost_coordinates
from clstream.storage.zarr.hierarchy import (
    Hierarchy,
    consolidate_again,
    node_at,
    update_attrs,
    zarr,
)
from clstream.units import show_shape

METADATA = ("zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata")
_CHUNK_KEY = re.compile(r"c|(c[./])?\d+([./]\d+)*")
# File browsers and killed Zarr writers leave these in an array's folder.
_LITTER = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|.*\.[0-9a-f]{32}\.partial|.*\.__lock")


@dataclass(frozen=True, eq=False, kw_only=True)
class ZarrSink(FileSink):
    """This sink is an array in a Zarr store."""

    chunks: Shape
    shards: Shape | None
    version: int

    inner_is_folder: ClassVar[bool] = True

    @property
    def footprint(self) -> list[Path]:
        return [self.path / self.inner]

    @property
    def raw_bytes(self) -> int | None:
        """Each chunk's file has this size. It is None if the sizes differ."""
        is_raw = not (self.settings.compression or self.shards)
        return prod(self.chunks) * self.dtype.itemsize if is_raw else None

    def found(self, provenance: Provenance) -> bool | None:
        place = self.path / self.inner
        for folder in reversed((place, *place.parents)):
            if not folder.is_relative_to(self.path):
                continue
            node = checked_node(self.name, folder)
            if node is None:
                return None
            if isinstance(node, zarr.Array) != (folder == place):
                kind = "a group" if folder == place else "an array"
                raise InputError(f"{self.name}: {folder} is {kind}. Choose another name.")
        return node.shape == self.shape and provenance.matches(node.attrs.get(RECORD))

    def damage(self) -> str:
        # Zarr reads a missing chunk as zeros, and clstream writes every chunk.
        place = self.path / self.inner
        count = prod(map(ceil_div, self.shape, self.shards or self.chunks))
        sizes = chunk_sizes(place)
        if len(sizes) < count:
            return f"{count - len(sizes):,} of its {count:,} chunk files are missing"
        if self.inner and (name := lost_coordinates(place, self.settings.dims)):
            return f"its coordinates '{name}' are missing"
        record = parse_record(node_at(place).attrs.get(RECORD))
        total = record.get("bytes") or count * (self.raw_bytes or 0) or sum(sizes)
        return "" if all(sizes) and sum(sizes) == total else "a chunk file has the wrong size"

    def destination(self, provenances: Mapping[Any, Provenance]) -> Destination[Any]:
        # If there is an image, its destination also takes the store's plain arrays.
        image = next((sink for sink in provenances if sink.holds_others), None)
        return image.destination(provenances) if image else ZarrStore(self.path, provenances)


def checked_node(name: str, folder: Path) -> Any:
    """Return the array or group in a folder that an output lies in, or None if it is free."""
    try:
        node = node_at(folder)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"{name}: {folder} has damaged metadata ({error}). Remove it, or choose another name."
        ) from error
    if node is None and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(
            f"{name}: {folder} exists, but is not part of a Zarr store. "
            "Remove it, or choose another name."
        )
    return node


def chunk_sizes(array: Path) -> list[int]:
    start = len(str(array)) + 1
    keys = ((name[start:].replace(os.sep, "/"), status) for name, status in files_in(array))
    return [status.st_size for key, status in keys if _CHUNK_KEY.fullmatch(key)]


class ZarrStore(FolderDestination[ZarrSink]):
    """The partial holds the new arrays and groups. A store that exists is not copied."""

    def __init__(self, path: Path, provenances: Mapping[ZarrSink, Provenance]) -> None:
        super().__init__(path, provenances)
        self._arrays: list[str] = []
        self._read: Collection[Identity] = ()
        self._old_coordinates: list[Path] = []
        self._sealed_files: list[Path] = []
        for sink in provenances:
            dims = sink.settings.dims
            if sink.settings.companions:
                names = ", ".join(x.variable.name for x in sink.settings.companions)
                self.notes.append(f"{sink.name} will lack {names}. NetCDF keeps such variables.")
            if not sink.inner and any(dim and dim.coordinates is not None for dim in dims):
                self.notes.append(
                    f"{sink.name} is a lone array, which has no place for coordinates. "
                    f"To keep them, name it: '{sink.name}::/data'."
                )

    @property
    def footprint(self) -> list[Path]:
        return [*super().footprint, *self._old_coordinates]

    def spare(self, read: Collection[Identity]) -> list[str]:
        self._read = read
        if not any(
            dim and dim.coordinates is not None for s in self.provenances for dim in s.settings.dims
        ):
            return []
        new = StoreDimensions(self.path, self.provenances, read).coordinates
        old = [inner for inner in new if (self.path / inner).exists()]
        self._old_coordinates = [self.path / inner for inner in old]
        return [f"{self.path}::/{inner}" for inner in old]

    def check_replaceable(self, open_files: Mapping[Identity, bool]) -> None:
        for place in self.footprint:
            refuse_strangers(place)

    def part(self, sink: ZarrSink, address: int, attempt: str) -> Part:
        return ZarrPart(
            shape=sink.shape,
            unit=sink.shards or sink.chunks,
            drafts=self.drafts(attempt),
            folder=self.content(attempt) / sink.inner,
            chunking=Chunking(sink.shape, sink.chunks, partial(encode, sink.settings.compression)),
            shards=sink.shards,
            version=sink.version,
            raw_bytes=sink.raw_bytes,
        )

    def seal(
        self,
        addresses: Mapping[ZarrSink, int],
        chunk_table: Mapping[ZarrSink, ChunkTable],
        attempt: str,
    ) -> Path:
        content, version = self.content(attempt), next(iter(self.provenances)).version
        dimensions = StoreDimensions(self.path, self.provenances, self._read)
        hierarchy = Hierarchy(version)
        for inner, axis in dimensions.coordinates.items():
            hierarchy.add_coordinates(inner, axis)
        for sink, provenance in self.provenances.items():
            # The sizes of chunks that version 0.1.0 wrote are not known.
            sizes = chunk_table[sink][:, 1]
            record = provenance.record(bytes=int(sizes.sum()) if sizes.all() else None)
            hierarchy.add_output(sink, dimensions.names[sink], record)
        self._sealed_files = hierarchy.write(content)
        # An output that is in place counts as done, so its coordinates must be there before it.
        self._arrays = [*dimensions.coordinates, *(sink.inner for sink in self.provenances)]
        if self.path.exists():
            permissions.inherit(self.path, content)
        for inner in self._arrays:
            if (self.path / inner).exists():
                metadata = "zarr.json" if version == 3 else ".zarray"
                permissions.inherit_folder(self.path / inner, content / inner, metadata)
        return content

    def sync(self, built: Path) -> None:
        sync_files(self._sealed_files, self.partial)
        super().sync(built)

    def publish(self, sealed: Path, sync: bool) -> None:
        # Old arrays go first, so that none is ever seen with new coordinates.
        for inner in reversed(self._arrays):
            if (self.path / inner).exists():
                (self.path / inner).replace(sealed.parent / f"replaced-{uuid4().hex}")
        for inner in self._arrays:
            # Of the groups that lead to an array, the first that is new brings all below it.
            way = [*reversed(Path(inner).parents), Path(inner)]
            step = next((step for step in way if node_at(self.path / step) is None), way[-1])
            new, place = sealed / step, self.path / step
            if new.exists():
                if place.exists():  # Windows renames no folder over another, even an empty one.
                    place.rmdir()
                new.replace(place)
                if sync:
                    system.sync_path(place.parent)

    def announce(self) -> None:
        for sink in self.provenances:
            if sink.settings.file_attrs:
                update_attrs(self.path, sink.settings.file_attrs)
        groups = {up for sink in self.provenances for up in Path(sink.inner).parents}
        for group in sorted(groups, reverse=True):
            consolidate_again(self.path / group)

    def _version(self) -> object:
        places = [self.path / sink.inner for sink in self.provenances]
        return [version_of(place / name) for place in places for name in METADATA]


def refuse_strangers(array: Path) -> None:
    """Refuse a file in an array's folder that is neither a chunk nor metadata."""
    start = len(str(array)) + 1
    for folder, _, names in os.walk(array):
        for name in names:
            key = f"{folder}/{name}"[start:].replace(os.sep, "/")
            if not (_CHUNK_KEY.fullmatch(key) or key in METADATA or _LITTER.fullmatch(name)):
                raise InputError(
                    f"{array} cannot be replaced: it holds {key}, which is not part of the "
                    "array and would be lost. Move that out, or choose another name."
                )


def zarr_sink(
    store: Path, names: list[str], settings: OutputSettings, usual_chunks: Shape | None = None
) -> ZarrSink:
    settings.refuse("plain Zarr", takes=("attrs", "file_attrs"))
    for name in names:
        is_reserved = name in METADATA or not name.strip(".") or name.startswith("__")
        if is_reserved or "\\" in name or re.search(system.FORBIDDEN_NAME, name):
            raise InputError(
                f"{settings.name}: Zarr does not allow the name '{name}'. Choose another."
            )
    version = 2 if any((store / name).exists() for name in (".zgroup", ".zarray")) else 3
    chunks, shards = settings.chosen_chunks(usual_chunks), settings.shards or None
    route = f"Zarr v{version}, chunks of {show_shape(chunks)}"
    if shards:
        if version == 2:
            raise InputError(f"{settings.name}: a Zarr v2 store has no shards. Leave them out.")
        if settings.chunks is None:
            chunks = tuple(map(_largest_divisor, shards, chunks))
        if any(shard % chunk for shard, chunk in zip(shards, chunks, strict=True)):
            raise InputError(
                f"{settings.name}: shards of {show_shape(shards)} are not made of whole chunks of "
                f"{show_shape(chunks)}. Make each length a multiple of the chunk's."
            )
        route = f"Zarr v3, chunks of {show_shape(chunks)} in shards of {show_shape(shards)}"
    inner, deflates = "/".join(names), settings.compression and settings.compression.suits_device
    is_slow = settings.compression and settings.compression.name in ("gzip", "zstd")
    unit = tuple(
        min(size, max(n, 1)) for size, n in zip(shards or chunks, settings.shape, strict=True)
    )
    return ZarrSink(
        name=settings.name,
        shape=settings.shape,
        dtype=settings.dtype,
        token=settings.token(store, inner, chunks, shards, version),
        route=f"{route}, {settings.compression or 'uncompressed'}",
        unit=unit or None,
        dicing=Dicing(chunks, False, "gzip" if deflates else None) if unit else None,
        most_threads=None if is_slow else useful_threads(prod(chunks) * settings.dtype.itemsize),
        path=store,
        inner=inner,
        settings=settings,
        chunks=chunks,
        shards=shards,
        version=version,
    )


def _largest_divisor(number: int, most: int) -> int:
    return next(size for size in range(min(most, number), 0, -1) if number % size == 0)
