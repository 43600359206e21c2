"""This module describes BigDataViewer's images as sources."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from clstream.errors import InputError
from clstream.graph.dims import Dims
from clstream.graph.io import Source
from clstream.storage.bigdataviewer.description import Description, Setup, read_description
from clstream.storage.entries import Entry, choose_entry
from clstream.storage.hdf5.files import describing, open_root
from clstream.storage.hdf5.volumes import joined_volumes
from clstream.storage.image_axes import image_axis
from clstream.storage.io.versions import FileVersion
from clstream.storage.levels import coarser, parse_resolution


def bigdataviewer_source(path: Path, inner: str | None, resolution: Any) -> Source:
    version, described = FileVersion.of(path), read_description(path)
    images = {f"/{number}": setups for number, setups in enumerate(described.images)}
    chosen = choose_entry(path, inner, [Entry(name) for name in images])
    name = f"{path}::{chosen}" if inner else str(path)
    return _source(name, version, described, images[chosen], resolution)


def bigdataviewer_entries(path: Path) -> list[Entry]:
    version, described = FileVersion.of(path), read_description(path)
    entries = []
    for number, setups in enumerate(described.images):
        source = _source(str(path), version, described, setups, None)
        inner = f"/{number}" if len(described.images) > 1 else None
        entries.append(Entry(inner, source.shape, source.dtype, source.chunks))
    return entries


def _source(
    name: str, version: FileVersion, described: Description, setups: list[Setup], resolution: Any
) -> Source:
    if not described.data.is_file():
        raise InputError(
            f"{name} keeps its data in {described.data}, which is missing. Put that file there."
        )
    versions = version, FileVersion.of(described.data)
    with ExitStack() as stack, describing(described.data):
        top = open_root(described.data, stack)
        pyramids = [top.item[f"s{setup.number:02}/resolutions"][()].tolist() for setup in setups]
        level = parse_resolution(name, resolution, min(map(len, pyramids)))
        datasets = [
            [f"/t{time:05}/s{setup.number:02}/{level}/cells" for setup in setups]
            for time in described.times
        ]
        source = joined_volumes(name, top, datasets, versions)
    return replace(source, dims=_dims(setups, pyramids[0][level][::-1]))


def _dims(setups: list[Setup], factors: list[float]) -> Dims:
    first = setups[0]
    unit = None if first.unit in ("px", "pixel", "pixels") else first.unit
    is_calibrated = first.spacing and (unit or set(first.spacing) != {1})
    spacing = first.spacing if is_calibrated else (None,) * 3
    space = (image_axis(name, step, unit) for name, step in zip("zyx", spacing, strict=True))
    channels = image_axis("c", channels=[setup.channel for setup in setups])
    return image_axis("t"), channels, *map(coarser, space, factors)
