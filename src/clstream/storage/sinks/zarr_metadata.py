"""The metadata and coordinates of Zarr outputs, made by the library."""

import json
import posixpath
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from clstream.graph.labels import Dimension
from clstream.storage.extras import require
from clstream.storage.formats import ZARR_METADATA
from clstream.storage.metadata import dimension
from clstream.storage.sinks.axes import OUR_DIMENSION, Axis, named_axes
from clstream.storage.sinks.base import FileSink
from clstream.storage.sinks.recipe import RECORD, Recipe
from clstream.storage.sinks.settings import Compression
from clstream.storage.sinks.zarr_chunks import BLOSC_SHUFFLES, blosc_settings

zarr = require("zarr", "zarr")


def node_at(folder: Path) -> Any:
    """The group or array in a folder; None if it is neither."""
    if not any((folder / name).is_file() for name in ZARR_METADATA):
        return None
    return zarr.open(str(folder), mode="r")


def is_consolidated(store: Path) -> bool:
    root = store / "zarr.json"
    if root.exists():
        return json.loads(root.read_bytes()).get("consolidated_metadata") is not None
    return (store / ".zmetadata").exists()


class Hierarchy:
    """What a job adds to a store, other than its outputs' chunks."""

    def __init__(self, store: Path, version: int, recipes: Mapping[Any, Recipe]) -> None:
        self._store, self._version = store, version
        self._outputs = {sink.inner for sink in recipes}
        self._files: dict[str, Any] = {}
        # For each group, its dimensions by name; None for a name that something else has taken.
        self._groups: dict[str, dict[str, Axis | None]] = {}
        self.coordinates: list[str] = []
        for sink, recipe in recipes.items():
            self._add_output(sink, recipe)

    def write(self, folder: Path) -> list[Path]:
        files = [folder / key for key in self._files]
        for file, content in zip(files, self._files.values(), strict=True):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.to_bytes())
        return files

    def _add_output(self, sink: Any, recipe: Recipe) -> None:
        request = sink.request
        attrs: dict[str, Any] = {RECORD: recipe.record()}
        if request.fill_value is not None:
            attrs["_FillValue"] = request.fill_value
        self._add_array(
            sink.inner,
            self._add_dimensions(sink),
            attrs,
            shape=sink.shape,
            dtype=sink.dtype,
            chunks=sink.chunks,
            shards=sink.shards,
            compressors=self._compressor(request.compression, sink.dtype.itemsize),
            fill_value=request.fill_value,
        )

    def _add_dimensions(self, sink: FileSink) -> list[str] | None:
        labels = sink.request.labels
        if not sink.inner:
            # An array that is the whole store has no group to keep coordinates in.
            return list(named_axes(sink.shape, labels, lambda *_: True)) if any(labels) else None
        group = posixpath.dirname(sink.inner)
        if group not in self._groups:
            self._groups[group] = self._existing(group)
        known = self._groups[group]
        axes = named_axes(sink.shape, labels, partial(_is_usable, known))
        for name, axis in axes.items():
            if name not in known and (values := axis.label.coordinates) is not None:
                self.coordinates.append(posixpath.join(group, name))
                attrs = {key: np.asarray(value).tolist() for key, value in axis.attrs.items()}
                array = self._add_array(
                    self.coordinates[-1],
                    [name],
                    attrs | {RECORD: OUR_DIMENSION},
                    shape=values.shape,
                    dtype=str if values.dtype.kind == "U" else values.dtype,
                    chunks=(max(axis.length, 1),),
                    fill_value=None,
                )
                array[:] = values
            known[name] = axis
        return list(axes)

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
            attributes=attrs,
            config={"order": "C"},
            **({"order": "C"} if self._version == 2 else {}),
            **layout,
        )

    def _existing(self, group: str) -> dict[str, Axis | None]:
        """The names in a group that outlive the arrays that this job replaces."""
        folder, prefix = self._store / group, posixpath.join(group, "")
        outputs = [path.removeprefix(prefix) for path in self._outputs if path.startswith(prefix)]
        known: dict[str, Axis | None] = {path.partition("/")[0]: None for path in outputs}
        others = [child for child in folder.glob("*") if child.name not in known]
        nodes = {child.name: node_at(child) for child in others}
        ours = [name for name, node in nodes.items() if _attr(node, RECORD) == OUR_DIMENSION]
        for name, node in nodes.items():
            if name not in ours:
                known[name] = None
        for name, node in nodes.items():
            if name in ours:
                continue
            for axis, length in _dimensions_of(node).items():
                values = nodes.get(axis)
                if axis not in nodes and axis not in known:
                    known[axis] = Axis(Dimension(axis), length)
                elif list(_dimensions_of(values)) == [axis]:
                    known[axis] = Axis(dimension(axis, length, values, values.attrs), length)
        return known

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


def _is_usable(known: Mapping[str, Axis | None], name: str, axis: Axis) -> bool:
    other = known.get(name)
    return name not in known or (other is not None and axis.equals(other))


def _dimensions_of(node: Any) -> dict[str, int]:
    if not isinstance(node, zarr.Array):
        return {}
    names = getattr(node.metadata, "dimension_names", None) or _attr(node, "_ARRAY_DIMENSIONS")
    return dict(zip(names or (), node.shape, strict=False))


def _attr(node: Any, name: str) -> Any:
    return None if node is None else node.attrs.get(name)
