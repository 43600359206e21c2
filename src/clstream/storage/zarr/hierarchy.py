"""The Zarr library makes the metadata and the coordinates of outputs."""

import json
import posixpath
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from clstream.storage.extras import require
from clstream.storage.output.axes import OUR_DIMENSION, Axis
from clstream.storage.output.provenance import RECORD, as_json
from clstream.storage.output.settings import Compression
from clstream.storage.zarr import ZARR_METADATA
from clstream.storage.zarr.chunks import BLOSC_SHUFFLES, ZarrPart, blosc_settings

zarr = require("zarr", "zarr")


def node_at(folder: Path) -> Any:
    """Open the group or array in a folder. Return None if it is neither."""
    if not any((folder / name).is_file() for name in ZARR_METADATA):
        return None
    return zarr.open(zarr.storage.LocalStore(folder, read_only=True), mode="r")


def consolidate_again(group: Path) -> None:
    """Refresh a group's consolidated metadata, if it has any. Readers trust it over the arrays'."""
    metadata = group / "zarr.json"
    if metadata.exists():
        has_any = json.loads(metadata.read_bytes()).get("consolidated_metadata") is not None
    else:
        has_any = (group / ".zmetadata").exists()
    if has_any:
        with warnings.catch_warnings(action="ignore"):
            zarr.consolidate_metadata(zarr.storage.LocalStore(group))


def update_attrs(folder: Path, attrs: Mapping[str, Any]) -> None:
    zarr.open(zarr.storage.LocalStore(folder), mode="r+").attrs.update(_as_json(attrs))


def _as_json(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return dict(json.loads(json.dumps(attrs, default=as_json)))


class Hierarchy:
    """A hierarchy holds in memory the files that a job adds to a store, other than chunks."""

    def __init__(self, version: int) -> None:
        self._version = version
        self._files: dict[str, Any] = {}

    def write(self, folder: Path) -> list[Path]:
        files = [folder / key for key in self._files]
        for file, content in zip(files, self._files.values(), strict=True):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.to_bytes())
        return files

    def add_output(self, sink: Any, dimensions: list[str] | None, record: str) -> None:
        settings = sink.settings
        attrs = settings.stored_attrs() | {RECORD: record}
        self._add_array(
            sink.inner,
            dimensions,
            attrs,
            shape=sink.shape,
            dtype=sink.dtype,
            chunks=sink.chunks,
            shards=sink.shards,
            compressors=self._compressor(settings.compression, sink.dtype.itemsize),
            fill_value=settings.fill_value,
        )

    def add_level(self, inner: str, part: ZarrPart, sink: Any) -> None:
        """Add a level of an image. Viewers take a mask as bytes."""
        settings = sink.settings
        self._add_array(
            inner,
            list(sink.letters),
            settings.stored_attrs(),
            shape=part.shape,
            dtype=np.uint8 if sink.dtype == bool else sink.dtype,
            chunks=part.chunking.chunks,
            shards=part.shards,
            compressors=self._compressor(settings.compression, sink.dtype.itemsize),
            fill_value=settings.fill_value or 0,
            chunk_key_encoding={
                "name": "v2" if self._version == 2 else "default",
                "separator": "/",
            },
        )

    def add_group(self, inner: str, attrs: dict[str, Any]) -> None:
        version: Any = self._version
        zarr.create_group(self._files, path=inner, zarr_format=version, attributes=_as_json(attrs))

    def add_coordinates(self, inner: str, axis: Axis) -> None:
        values: Any = axis.dim.coordinates
        array = self._add_array(
            inner,
            [posixpath.basename(inner)],
            axis.attrs | {RECORD: OUR_DIMENSION},
            shape=values.shape,
            dtype=str if values.dtype.kind == "U" else values.dtype,
            chunks=(max(axis.length, 1),),
            fill_value=None,
        )
        array[:] = values

    def _add_array(
        self, path: str, dimensions: list[str] | None, attrs: dict[str, Any], **layout: Any
    ) -> Any:
        if self._version == 3:
            layout["dimension_names"] = dimensions
        elif dimensions is not None:
            attrs = attrs | {"_ARRAY_DIMENSIONS": dimensions}
        return zarr.create_array(
            self._files,
            name=path or None,
            zarr_format=self._version,
            attributes=_as_json(attrs),
            config={"order": "C"},
            **({"order": "C"} if self._version == 2 else {}),
            **layout,
        )

    def _compressor(self, compression: Compression | None, itemsize: int) -> Any:
        if compression is None:
            return None
        if compression.name in ("gzip", "zstd"):
            name, settings = compression.name, dict[str, Any](level=compression.level)
            settings |= {"checksum": False} if name == "zstd" else {}
        else:
            level, shuffle = blosc_settings(compression)
            name, settings = "blosc", {"cname": "lz4", "clevel": level, "shuffle": shuffle}
            if self._version == 3:
                settings |= {"shuffle": BLOSC_SHUFFLES[shuffle], "typesize": itemsize}
        if self._version == 3:
            return {"name": name, "configuration": settings}
        return {"id": name, **settings}
