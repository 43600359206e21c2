"""This module writes TIFF stacks."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from clstream.errors import InputError
from clstream.graph.regions import Shape
from clstream.storage.codecs.pipeline import Pipeline
from clstream.storage.extras import require
from clstream.storage.output.base import ChunkTable, Destination, FileSink, Part, holds_data
from clstream.storage.output.chunking import Chunking
from clstream.storage.output.disk import reserve
from clstream.storage.output.flat import FlatDestination
from clstream.storage.output.provenance import RECORD, Provenance
from clstream.storage.output.settings import OutputSettings, default_chunks
from clstream.storage.output.spool import SpoolPart, check_chunk_table, spooled
from clstream.storage.tiff import Tiff
from clstream.storage.tiff.description import Description, described
from clstream.storage.tiff.images import RECORD_TAG
from clstream.units import GIB, KIB, show_bytes, show_shape

tifffile = require("tifffile", "tiff")

_COMPRESSIONS = {"gzip": "zlib", "zstd": "zstd"}


@dataclass(frozen=True, eq=False, kw_only=True)
class TiffSink(FileSink):
    """This sink is one TIFF file, with a page for each plane."""

    description: Description

    def found(self, provenance: Provenance) -> bool | None:
        return provenance.matches(read_record(self.path)) if holds_data(self.path) else None

    def damage(self) -> str:
        return "" if is_whole(self.path, self.shape) else "it is cut short"

    def destination(self, provenances: Mapping[Any, Provenance]) -> Destination[Any]:
        return (CompressedStack if self.unit else FlatStack)(self.path, provenances)


class FlatStack(FlatDestination[TiffSink]):
    """Uncompressed pages lie one after the other, like any flat array."""

    signatures = Tiff.signatures

    def create(self, attempt: str) -> dict[TiffSink, int]:
        ((sink, provenance),) = self.provenances.items()
        address, _ = write_tiff(self.partial, None, sink.description, provenance, returnoffset=True)
        reserve(self.partial, address, sink.nbytes)
        return {sink: address}


class CompressedStack(Destination[TiffSink]):
    """Strips are spooled as they come, and put in order at the end."""

    signatures = (b"\x78", b"\x28\xb5\x2f\xfd")  # A strip of zlib, or one of zstd.

    def __init__(self, path: Path, provenances: Mapping[TiffSink, Provenance]) -> None:
        super().__init__(path, provenances)
        self.notes.append(
            f"{path}: the compressed strips are copied once at the end, to put them in order "
            f"(at most {show_bytes(self.most_bytes)})."
        )
        self.most_bytes *= 2

    def create(self, attempt: str) -> dict[TiffSink, int]:
        self.partial.touch(exist_ok=False)
        return dict.fromkeys(self.provenances, 0)

    def part(self, sink: TiffSink, address: int, attempt: str) -> Part:
        assert sink.unit and sink.settings.compression
        filters = sink.settings.compression._replace(shuffle=False).filters(sink.dtype.itemsize)
        codec = Pipeline(filters, prod(sink.unit) * sink.dtype.itemsize).encode
        return SpoolPart(self.partial, Chunking(sink.shape, sink.unit, codec, padded=False))

    def seal(
        self,
        addresses: Mapping[TiffSink, int],
        chunk_table: Mapping[TiffSink, ChunkTable],
        attempt: str,
    ) -> Path:
        ((sink, provenance),) = self.provenances.items()
        assert sink.unit
        check_chunk_table(self.partial, chunk_table[sink])
        rows = sink.unit[sink.description.row_axis]
        assembled = self.assembled(attempt)
        self.protect(assembled)
        with spooled(self.partial, chunk_table[sink]) as strips:
            write_tiff(assembled, strips, sink.description, provenance, rowsperstrip=rows)
        return assembled


def tiff_sink(path: Path, settings: OutputSettings) -> TiffSink:
    check_images(settings, leading_axes=0)
    unit, description = None, described(settings, is_ome(path))
    if settings.compression:
        axis = description.row_axis
        row = settings.shape[axis + 1 :]
        rows = prod(default_chunks(settings.shape, None)) // prod(row)
        unit = (*[1] * axis, max(1, min(rows, settings.shape[axis])), *row)
    return TiffSink(
        name=settings.name,
        shape=settings.shape,
        dtype=settings.dtype,
        token=settings.token(path, unit, *layout_of(description)),
        route=f"{settings.compression} strips, encoded in parallel" if unit else "parallel writes",
        unit=unit,
        path=path,
        settings=settings,
        cautions=description.cautions,
        description=description,
    )


def is_ome(path: Path) -> bool:
    return path.name.lower().endswith((".ome.tif", ".ome.tiff"))


def layout_of(description: Description) -> list[str]:
    """Return what a token needs beyond the settings, to tell an OME-TIFF from a plain one."""
    return ["ome"] * (description.kind == "ome")


def check_images(settings: OutputSettings, leading_axes: int) -> None:
    settings.refuse("TIFF", "chunks", "shards", takes=["start"] * leading_axes)
    if len(settings.shape) < 2 + leading_axes or not prod(settings.shape):
        raise InputError(
            f"{settings.name} holds images, so it needs at least {2 + leading_axes} axes and one "
            f"element; the result is {show_shape(settings.shape)}. Store it as HDF5, Zarr or .npy."
        )
    if settings.compression and settings.compression.name not in _COMPRESSIONS:
        raise InputError(
            f"{settings.name}: TIFF has no {settings.compression.name} compression. "
            "Use gzip or zstd."
        )


def write_tiff(
    file: Any, data: Any, description: Description, provenance: Provenance, **options: Any
) -> Any:
    settings = description.settings
    shape, dtype, compression = settings.shape, settings.dtype, settings.compression
    return tifffile.imwrite(
        file,
        data,
        shape=shape,
        # TIFF's own form of bool is a bit an element, which cannot be written by position.
        dtype=np.uint8 if dtype.kind == "b" else dtype,
        bigtiff=prod(shape) * dtype.itemsize + prod(shape[: description.row_axis]) * KIB > 3 * GIB,
        compression=compression and _COMPRESSIONS[compression.name],
        **description.keywords(provenance),
        **options,
    )


def read_record(path: Path) -> str:
    """Return the record that a TIFF file carries, or nothing if it has none."""
    try:
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            return str(page.tags.valueof(RECORD_TAG) or json.loads(page.description)[RECORD])
    except Exception:  # tifffile raises many kinds of error for another program's file.
        return ""


def is_whole(path: Path, shape: Shape) -> bool:
    """Tell whether a file from `write_tiff` still has all its pages, and the last one's data."""
    try:
        with tifffile.TiffFile(path) as file:
            last = file.pages[-1]
            end = max(map(add, last.dataoffsets, last.databytecounts))
            has_all = len(file.pages) * prod(last.shape) == prod(shape)
            return has_all and end <= path.stat().st_size
    except Exception:  # tifffile raises many kinds of error for a damaged file.
        return False
