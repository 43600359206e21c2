"""This package reads and writes Zarr arrays and groups, in versions 2 and 3."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from clstream.graph.io import Sink, Source
from clstream.storage.entries import Entry
from clstream.storage.formats import Format
from clstream.storage.locations import Location

if TYPE_CHECKING:
    from clstream.storage.output.settings import OutputSettings

ZARR_METADATA = ("zarr.json", ".zarray", ".zgroup")


class Zarr(Format):
    name = "Zarr"
    suffixes = (".zarr",)
    has_names = True
    settings = ("resolution",)

    def recognises(self, path: Path, head: bytes) -> bool:
        return path.is_dir() and any((path / name).is_file() for name in ZARR_METADATA)

    def source(self, where: Location) -> Source:
        from clstream.storage.zarr.source import zarr_source

        return zarr_source(where.path, where.inner, where.settings.resolution)

    def entries(self, where: Location) -> list[Entry]:
        from clstream.storage.zarr.source import zarr_entries

        return zarr_entries(where.path)

    def writes(self, where: Location) -> bool:
        return _store_of(where) is not None

    def sink(self, where: Location, settings: "OutputSettings") -> Sink:
        from clstream.storage.zarr.ome_sink import store_sink

        store = _store_of(where)
        assert store
        names = [*where.real_path.relative_to(store).parts, *where.names]
        return store_sink(store, names, settings)


def _store_of(where: Location) -> Path | None:
    """Find the root of the store that an output is, or lies in."""
    path, nearest = where.real_path, None
    if where.suffix == ".zarr" or _is_zarr(path):
        nearest = path
    elif not where.names:
        nearest = next((up for up in path.parents if up.suffix == ".zarr" or _is_zarr(up)), None)
    while nearest and nearest != nearest.parent and _is_zarr(nearest.parent):
        nearest = nearest.parent
    return nearest


def _is_zarr(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in ZARR_METADATA)  # noqa: PTH113
