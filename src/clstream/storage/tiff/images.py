"""This module finds the arrays in a TIFF file. It trusts the pages more than the description."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from clstream.errors import ClstreamError, InputError
from clstream.graph.regions import Shape
from clstream.storage.extras import require
from clstream.storage.levels import parse_resolution
from clstream.storage.output.provenance import parse_record
from clstream.units import show_shape

# These descriptions say where each page belongs, so they show which pages are absent.
_INDEXED = ("ome", "mmstack", "ndtiff")
_PADDING = 16
RECORD_TAG = 65000
"""This private tag holds the record if OME or ImageJ needs the description tag."""


class Image(NamedTuple):
    """An image is an array whose first axes count pages, and whose last axes are a page's."""

    shape: Shape
    keyframe: Any
    """This page says how all of them are encoded."""
    pages: Any
    """It gives the pages in order, with None for one that is absent. Some may be in other files."""
    offset: int | None
    """The data starts here if it is stored in one piece, as it is in memory."""
    is_elsewhere: bool = False
    """It is true if other files hold some or all of the image."""
    disagreement: str = ""
    """This warns the user if the shape follows the pages and not the description."""
    is_corrected: bool = False
    """It is true if that shape differs from tifffile's, which release 0.1.0 used."""
    series: tuple[Any, ...] = ()
    """tifffile lists its finest level as these."""
    resolution: int = 0
    """It is this level of their pyramid."""
    axes: str = ""
    """This has a letter for each axis, if clstream's record gives them."""


@contextmanager
def images_in(path: Path, alone: bool = False) -> Iterator[list[Image]]:
    """Open a file and list its images. `alone` ignores the descriptions that name other files."""
    flags = dict.fromkeys((f"is_{kind}" for kind in _INDEXED), False) if alone else {}
    tifffile = require("tifffile", "tiff")
    try:
        # On opening a ScanImage file, tifffile would guess where its pages are, and may be wrong.
        with tifffile.TiffFile(path.absolute(), is_scanimage=False, **flags) as file:
            file.is_scanimage = bool(file.pages) and file.pages.first.is_scanimage
            yield _images(path, file)
    except ClstreamError:
        raise
    except Exception as error:  # Its parsers raise whatever a wrong field happens to cause.
        raise InputError(
            f"{path} is not a TIFF file, or is truncated or damaged ({error}). "
            "Copy or write it again."
        ) from error


def at_level(name: str, image: Image, resolution: Any) -> Image:
    """Return a level of an image's pyramid. The file must still be open."""
    levels = image.series[0].levels
    count = len(levels) if len(image.series) == 1 else 1
    if not (number := parse_resolution(name, resolution, count)):
        return image
    level = _indexed(levels[number].parent, levels[number])
    return level._replace(series=image.series, resolution=number)


def record_of(file: Any) -> dict[str, Any]:
    """Return the record of a file that clstream wrote. Any other file has an empty one."""
    return parse_record(file.pages.first.tags.valueof(RECORD_TAG))


def truncated(name: object) -> InputError:
    return InputError(
        f"{name} is truncated: some of its pages are cut off. Copy or write it again."
    )


def is_cut_off(page: Any) -> bool:
    """Say whether some of a page's data is past the end of its file."""
    ends = list(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True)))
    return bool(len(ends) < prod(page.keyframe.chunked) or max(ends) > page.parent.filehandle.size)


def _images(path: Path, file: Any) -> list[Image]:
    if not file.series:
        raise truncated(path)
    is_indexed, ends_well = file.series[0].kind in _INDEXED, _ends_well(file)
    if not (is_indexed or ends_well):
        raise truncated(path)
    found = [_indexed(file, s) if is_indexed else _consecutive(path, file, s) for s in file.series]
    found = [image._replace(series=(s,)) for image, s in zip(found, file.series, strict=True)]
    first = found[0]
    if any(image.is_elsewhere for image in found):
        return found
    if len(found) == 1:
        image = _recount(path, file, first) if ends_well else first
        return [_as_recorded(image._replace(series=first.series), record_of(file))]
    # Frames that were appended one at a time are each a series of their own.
    alike = len({(image.shape, image.keyframe.hash) for image in found}) == 1
    if alike and first.keyframe.size == prod(first.shape):
        pages = [next(iter(image.pages)) for image in found]
        shape = (len(pages), *first.shape)
        return [Image(shape, first.keyframe, pages, None, series=tuple(file.series))]
    return found


def _as_recorded(image: Image, record: dict[str, Any]) -> Image:
    """Give an output of clstream its axes of length 1, which tifffile drops."""
    shape, axes = tuple(record.get("shape", ())), record.get("axes", "")
    fits = axes and len(axes) == len(shape) and _without_ones(shape) == _without_ones(image.shape)
    return image._replace(shape=shape, axes=axes) if fits else image


def _ends_well(file: Any) -> bool:
    """Say whether the last page links to no other. tifffile only logs a link that is broken."""
    file.filehandle.seek(file.pages.next_page_offset)
    link: bytes = file.filehandle.read(file.tiff.offsetsize)
    return link == bytes(file.tiff.offsetsize)


def _indexed(file: Any, series: Any) -> Image:
    def is_present(page: Any) -> bool:
        # tifffile gives the address 0 to a page that Micro-Manager listed but never wrote.
        is_unwritten = series.kind == "mmstack" and page is not None and not page.offset
        return not (page is None or is_unwritten or is_cut_off(page))

    pages = [page if is_present(page) else None for page in series]
    is_elsewhere = bool(series.is_multifile or series.keyframe.parent is not file)
    is_whole = not is_elsewhere and all(page is not None for page in pages)
    offset = series.dataoffset if is_whole else None
    return Image(tuple(series.shape), series.keyframe, pages, offset, is_elsewhere)


def _consecutive(path: Path, file: Any, series: Any) -> Image:
    """Return an image whose pages follow each other. A large one may have only one header."""
    page, shape = series.keyframe, tuple(series.shape)
    described = _described_shape(file, shape) if len(file.series) == 1 else shape
    count = prod(described) // max(page.size, 1)
    if len(file.pages) - page.index >= count or not (file.is_shaped or file.is_imagej):
        return Image(shape, page, series, series.dataoffset)
    if page.is_final:
        start, stop = page.dataoffsets[0], _end_of_data(file, page)
        if stop - start >= count * page.nbytes:
            return Image(described, page, [page], start)
        if stop == file.filehandle.size and stop - start > page.nbytes + _PADDING:
            raise truncated(path)
    pages = [other for other in _read_all_pages(file)[page.index :] if other.hash == page.hash]
    return Image(described, page, [*pages, *[None] * (count - len(pages))], None)


def _described_shape(file: Any, shape: Shape) -> Shape:
    """Return the shape that the description claims. tifffile gives `shape` if pages are missing."""
    page, claimed = file.series[0].keyframe, shape
    if file.series[0].kind == "shaped":
        claimed = tuple(file.shaped_metadata[0]["shape"])
    elif file.is_imagej and not file.is_ome:
        metadata = file.imagej_metadata or {}
        count = metadata.get("images", 1)
        if prod(shape) < count * page.size // page.samplesperpixel:
            lengths = [metadata.get(key, 1) for key in ("frames", "slices", "channels")]
            is_usual = prod(lengths) == count and metadata.get("order", "czt") == "czt"
            claimed = (*(n for n in (lengths if is_usual else [count]) if n > 1), *page.shape)
    axes = _without_ones(page.shape)
    is_stack = _without_ones(claimed)[-len(axes) :] == axes or not axes
    return claimed if is_stack and prod(claimed) > prod(shape) else shape


def _without_ones(shape: Shape) -> Shape:
    return tuple(length for length in shape if length != 1)


def _end_of_data(file: Any, page: Any) -> int:
    """Return the address of the first header or tag after a page's data, or the file's size."""
    others = [page.offset, *(tag.valueoffset for tag in page.tags)]
    if page.index + 1 < len(file.pages):
        others.append(file.pages[page.index + 1].offset)
    later = (at for at in others if at > page.dataoffsets[0])
    return int(min(later, default=file.filehandle.size))


def _recount(path: Path, file: Any, image: Image) -> Image:
    """Give a file's only image the pages that the file really has."""
    kind, keyframe, count = file.series[0].kind, image.keyframe, len(file.pages)
    given, described = tuple(file.series[0].shape), prod(image.shape) // max(keyframe.size, 1)
    is_described = kind in ("ome", "imagej", "shaped", "scanimage") or image.shape != given
    if not is_described or described in (0, count):
        return image
    if count < described and (image.offset is not None or kind in _INDEXED):
        return image
    pages = [page for page in _read_all_pages(file) if page.hash == keyframe.hash]
    if kind in _INDEXED:
        if any(page is None for page in image.pages):
            return image
        listed = {page.offset for page in image.pages}
        pages = [*image.pages, *(page for page in pages if page.offset not in listed)]
    if len(pages) == described:
        return image if image.offset is not None else image._replace(pages=pages)
    shape = _resized(image.shape, keyframe.shape, len(pages))
    disagreement = (
        f"{path} is described as {show_shape(image.shape)}, which is {described} pages, but it has "
        f"{len(pages)}. It is read as {show_shape(shape)}."
    )
    return Image(
        shape, keyframe, pages, None, disagreement=disagreement, is_corrected=shape != given
    )


def _read_all_pages(file: Any) -> list[Any]:
    """Read every page's own header. To save time, tifffile assumes that pages are alike."""
    file.pages.cache, file.pages.useframes = False, False
    return [page.aspage() for page in file.pages]


def _resized(shape: Shape, page: Shape, count: int) -> Shape:
    """Return a shape of `count` pages that changes only the first axis, or else a plain stack."""
    if count == 1:
        return page
    length, rest = divmod(count * prod(page), prod(shape[1:]))
    counts_pages = prod(shape[1:]) >= prod(page)
    return (length, *shape[1:]) if counts_pages and not rest else (count, *page)
