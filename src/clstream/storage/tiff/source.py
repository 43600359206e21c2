"""This module describes TIFF stacks as sources."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError, UnsupportedError, warn
from clstream.graph.fingerprint import UNREVISED, Revision
from clstream.storage.entries import Entry, choose_entry
from clstream.storage.extras import require
from clstream.storage.io.file_source import FileSource, FlatSource
from clstream.storage.io.raw import RawLayout
from clstream.storage.io.versions import FileVersion, token_of
from clstream.storage.metadata import checked_dtype
from clstream.storage.tiff import geo
from clstream.storage.tiff.axes import dims_of
from clstream.storage.tiff.images import Image, at_level, images_in, is_cut_off, truncated
from clstream.storage.tiff.pages import PagesSource, chunks_of, file_of

_PAGES = Revision(1, "a TIFF file was read by its description, which disagrees with its pages")
_MASKS = Revision(1, "cells that LERC masks were read as 0")
_SPARSE = Revision(1, "tiles that a sparse TIFF leaves out were read as 0, not as no data")
_NODATA = Revision(1, "a GeoTIFF's no-data value was read as data")


def tiff_source(path: Path, inner: str | None, resolution: Any = None) -> FileSource:
    version = FileVersion.of(path)
    with images_in(path) as found:
        if found[0].disagreement:
            warn(found[0].disagreement)
        return chosen_source(path, inner, version, found, alone=False, resolution=resolution)


def chosen_source(
    path: Path,
    inner: str | None,
    version: FileVersion,
    found: list[Image],
    alone: bool,
    resolution: Any = None,
) -> FileSource:
    """Describe the image that `inner` names among those `found` in an open file."""
    if inner is None and len(found) == 1:
        return _source(str(path), version, at_level(str(path), found[0], resolution), 0, alone)
    inner = choose_entry(path, inner, _entries(found))
    name, number = f"{path}::{inner}", int(inner[1:])
    return _source(name, version, at_level(name, found[number], resolution), number, alone)


def tiff_entries(path: Path) -> list[Entry]:
    with images_in(path) as found:
        entries = _entries(found)
    return [entries[0]._replace(inner=None)] if len(entries) == 1 else entries


def _entries(found: list[Image]) -> list[Entry]:
    return [
        Entry(f"/{number}", image.shape, image.keyframe.dtype, None, _compression(image))
        for number, image in enumerate(found)
    ]


def _source(name: str, version: FileVersion, image: Image, number: int, alone: bool) -> FileSource:
    page, shape = image.keyframe, image.shape
    if page.dtype is None:
        raise InputError(
            f"{name} has samples of {page.bitspersample} bits that NumPy lacks. Save it again with "
            "another type."
        )
    versions = (version, *map(FileVersion.of, _other_files(image, version.path)))
    fields: dict[str, Any] = {
        "name": name,
        "shape": shape,
        "dtype": checked_dtype(name, shape, page.dtype),
        "token": token_of(versions, number, alone, *filter(None, [image.resolution])),
        "files": tuple(other.path for other in versions),
        "versions": versions,
        "attrs": geo.nodata_attrs(page),
        "dims": dims_of(image),
        "decoding_revision": _NODATA,
    }
    if image.offset is not None:
        layout = RawLayout(image.offset, shape, np.dtype(page.parent.byteorder + page.dtype.char))
        if layout.offset + layout.nbytes > version.size:
            raise truncated(name)
        return FlatSource(**fields, route="parallel reads", layout=layout)
    pages = list(image.pages)
    _check_pages(name, image, pages)
    return PagesSource(
        **fields,
        route=f"parallel decoding ({_compression(image) or 'uncompressed pages'})",
        chunks=chunks_of(name, image),
        revision=_revision(image, pages),
        number=number,
        resolution=image.resolution,
        alone=alone,
        absent=_absent(image, pages),
    )


def _other_files(image: Image, path: Path) -> list[Path]:
    pages = image.pages if image.is_elsewhere else ()
    holders = (file_of(page, image, path) for page in pages if page is not None)
    return [holder for holder in dict.fromkeys(holders) if holder != path]


def _check_pages(name: str, image: Image, pages: list[Any]) -> None:
    keyframe, present = image.keyframe, [page for page in pages if page is not None]
    if keyframe.compression not in require("tifffile", "tiff").TIFF.DECOMPRESSORS:
        code = getattr(keyframe.compression, "name", keyframe.compression)
        raise UnsupportedError(
            f"{name} has TIFF compression {code}, which has no decoder. Save it again with another "
            "compression."
        )
    if len(pages) * keyframe.size != prod(image.shape):
        raise InputError(f"{name} lacks some of its pages. Copy or write it again.")
    if not present or any(map(is_cut_off, present)):
        raise truncated(name)
    if image.is_elsewhere and any(page.keyframe.hash != keyframe.hash for page in present):
        raise UnsupportedError(
            f"{name} is in several files whose pages are encoded in different ways. "
            "Save the image again with one compression and one layout."
        )


def _absent(image: Image, pages: list[Any]) -> NDArray[np.bool_] | None:
    absent = np.array([page is None for page in pages])
    if not absent.any():
        return None
    leading = (image.shape[:axes] for axes in range(len(image.shape) + 1))
    return absent.reshape(next(shape for shape in leading if prod(shape) == len(pages)))


def _revision(image: Image, pages: list[Any]) -> Revision:
    keyframe, fill = image.keyframe, geo.nodata(image.keyframe) or 0
    if image.is_corrected:
        return _PAGES
    if geo.has_masks(keyframe):
        return _MASKS
    # Release 0.1.0 filled sparse tiles with tifffile's no-data value, which is often 0.
    fills_differ = fill and not keyframe.nodata
    if fills_differ and not all(all(p.databytecounts) for p in pages if p is not None):
        return _SPARSE
    return UNREVISED


def _compression(image: Image) -> str:
    code = image.keyframe.compression
    return "" if code == 1 else str(getattr(code, "name", code)).lower()
