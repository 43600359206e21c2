"""This module reads the strips or tiles of TIFF pages by position. tifffile decodes them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError, JobError, UnsupportedError
from clstream.graph.io import Cache, Reader
from clstream.graph.regions import Region, Shape, ceil_div, shape_of, show_region, slices
from clstream.storage.io import raw
from clstream.storage.io.cache import LRUCache
from clstream.storage.io.file_source import FileSource
from clstream.storage.io.readers import ChunkReader, Index, chunk_region, regular_edges
from clstream.storage.io.versions import OpenFiles, changed
from clstream.storage.tiff import geo
from clstream.storage.tiff.images import Image, at_level, images_in
from clstream.units import KIB, MIB


class _Segments(NamedTuple):
    """This table locates the strips or tiles of every page. Shapes have tifffile's five axes."""

    page: Shape
    segment: Shape
    holders: list[int | None]
    """This has the number of each page's file among the versions, or None for an absent page."""
    offsets: NDArray[np.int64]
    sizes: NDArray[np.int64]
    tables: list[bytes | None]
    decode: Callable[[bytes, int, bytes | None], NDArray[Any]]
    fill: Any


_segments: LRUCache[_Segments] = LRUCache(64 * MIB, lambda s: 2 * s.offsets.nbytes + 16 * KIB)


@dataclass(frozen=True, eq=False, kw_only=True)
class PagesSource(FileSource):
    """This source reads a TIFF image page by page. The first of its versions describes it."""

    chunks: Shape
    """A chunk is one of TIFF's own tiles, or a few strips."""
    number: int
    """It is the image with this number in its file."""
    resolution: int = 0
    """It is this level of that image's pyramid."""
    alone: bool
    """It is true if descriptions that name other files are ignored."""
    absent: NDArray[np.bool_] | None = None
    """This mask over the axes that count pages is true where a page is absent."""

    def require(self, region: Region) -> None:
        if (
            self.absent is None
            or not (needed := self.absent[slices(region[: self.absent.ndim])]).any()
        ):
            return
        first = np.unravel_index(needed.argmax(), needed.shape)
        index = ", ".join(str(span[at]) for span, at in zip(region, first, strict=False))
        whole = np.unravel_index(self.absent.argmax(), self.absent.shape)[0]
        present = ", ".join(map(str, np.unravel_index(self.absent.argmin(), self.absent.shape)))
        raise InputError(
            f"{self.name} has no page for [{index}]: {self.absent.sum()} of the {self.absent.size} "
            "pages in its description were never written, or are in files that are missing. "
            f"Read a part that is there, such as [{f':{whole}' if whole else present}]."
        )

    def reader(self, files: OpenFiles, cache: Cache) -> Reader:
        edges = regular_edges(self.shape, self.chunks)
        return ChunkReader(cache, self.token, edges, partial(self._decode, files))

    def _decode(self, files: OpenFiles, place: Index) -> NDArray[Any]:
        region = chunk_region(place, self.shape, self.chunks)
        self.require(region)
        found = _segments.get(self.token, partial(self._list_segments, files))
        # The array is its pages laid end to end, so the flat index of an element is the same.
        stack = (len(found.offsets), *found.page)
        (page, *first), (_, *last) = (
            np.unravel_index(np.ravel_multi_index(corner, self.shape), stack)
            for corner in zip(*((span[0], span[-1]) for span in region), strict=True)
        )
        if (holder := found.holders[page]) is None:
            raise changed(self.versions[0].path)
        grid = tuple(map(ceil_div, found.page, found.segment))
        start = int(np.ravel_multi_index(tuple(np.floor_divide(first, found.segment)), grid))
        chunk = np.empty(np.subtract(last, first)[1:] + 1, self.dtype)
        rows = found.segment[2]
        with files.raw(self.versions[holder]) as file:
            for index, row in enumerate(range(0, chunk.shape[1], rows), start):
                target = chunk[:, row : row + rows]
                offset, size = found.offsets.item(page, index), found.sizes.item(page, index)
                if not (offset and size):  # A sparse file leaves out its empty tiles.
                    target[...] = found.fill
                    continue
                data = np.empty(size, np.uint8)
                raw.read_into(file, offset, [data])
                try:
                    values = found.decode(data.tobytes(), index, found.tables[page])
                    clipped = values[tuple(map(slice, target.shape))]
                    target[...] = clipped.reshape(target.shape)
                except Exception as error:  # Each codec has errors of its own.
                    raise JobError(
                        f"{self.name}: the data at {show_region(region)} is damaged ({error}). "
                        "Copy or write the file again."
                    ) from error
        return chunk.reshape(shape_of(region))

    def _list_segments(self, files: OpenFiles) -> _Segments:
        files.use(*self.versions)
        path = self.versions[0].path
        numbers = {version.path: number for number, version in enumerate(self.versions)}
        with images_in(path, self.alone) as found:
            image = at_level(self.name, found[self.number], self.resolution)
            keyframe, pages = image.keyframe, list(image.pages)
            count = prod(keyframe.chunked)
            stand_ins = [keyframe if page is None else page for page in pages]
            return _Segments(
                keyframe.shaped,
                _segment_shape(keyframe),
                [None if p is None else numbers.get(file_of(p, image, path)) for p in pages],
                np.array([page.dataoffsets[:count] for page in stand_ins], np.int64),
                np.array([page.databytecounts[:count] for page in stand_ins], np.int64),
                [page.jpegtables for page in stand_ins],
                _decoder(keyframe),
                geo.nodata(keyframe) or 0,
            )


def file_of(page: Any, image: Image, described_in: Path) -> Path:
    """Return the file that holds one of an image's pages."""
    return Path(page.parent.filehandle.path) if image.is_elsewhere else described_in


def chunks_of(name: str, image: Image) -> Shape:
    """Return the shape of a tile, or of enough strips to be worth a task, on the array's axes."""
    page = image.keyframe
    sizes = list(_segment_shape(page))
    if not page.is_tiled:
        sizes[2] *= max(1, MIB // (prod(sizes) * page.dtype.itemsize))
    inner = [(n, min(size, n)) for n, size in zip(page.shaped, sizes, strict=True) if n > 1]
    chunks = []
    for length in reversed(image.shape):
        expected, size = inner.pop() if inner and length > 1 else (length, 1)
        if expected != length:
            raise UnsupportedError(
                f"{name} has a shape that does not fit its pages. Save it again as a plain stack."
            )
        chunks.append(size)
    return tuple(reversed(chunks))


def _decoder(page: Any) -> Callable[[bytes, int, bytes | None], NDArray[Any]]:
    if geo.has_masks(page):
        stored = page.dtype.newbyteorder(page.parent.byteorder)
        *_, columns, samples = _segment_shape(page)
        return lambda data, index, tables: geo.decode_masked(data, stored, columns, samples)
    decode = partial(page.decode, jpegheader=page.jpegheader)
    return lambda data, index, tables: decode(data, index, jpegtables=tables)[0]


def _segment_shape(page: Any) -> Shape:
    *_, rows, columns, samples = page.shaped
    if page.is_tiled:
        return 1, page.tiledepth, page.tilelength, page.tilewidth, samples
    return 1, 1, min(page.rowsperstrip, rows), columns, samples
