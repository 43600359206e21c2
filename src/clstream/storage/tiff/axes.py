"""This module reads the names, the spacing and the channels of a TIFF file's axes."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

from clstream.graph.dims import Dimension, Dims
from clstream.storage.image_axes import image_axis
from clstream.storage.levels import binning, coarser
from clstream.storage.stacking import shared_dims
from clstream.storage.tiff.images import Image, record_of

_Facts = dict[str, dict[str, Any]]
"""These are arguments of `image_axis`, by the letter that tifffile gives to the axis."""

_COLOUR = (2, 6)  # RGB and YCbCr
_NO_UNIT = 1
_UNITS = {2: ("inch", 1), 3: ("centimeter", 2.54), 4: ("millimeter", 25.4), 5: ("um", 25400)}
# Programs write these for screens and printers, whatever the size of the thing in the picture.
_USUAL_DPI = (1, 72, 75, 96, 100, 120, 144, 150, 180, 200, 240, 300, 350, 400, 600, 1200)


def dims_of(image: Image) -> Dims | None:
    """Return the dimensions of an image whose file is open, or None if the file says nothing."""
    file = image.series[0].parent
    ome = _ome_images(file)
    dims = shared_dims([_dims(file, image, series, ome) for series in image.series])
    return dims if any(dims) else None


def _dims(file: Any, image: Image, series: Any, ome: list[tuple[str | None, _Facts]]) -> Dims:
    page = series.keyframe
    if ome:
        facts = _ome_facts(file, series, ome)
    else:
        facts = _imagej_facts(file, page) if file.is_imagej else _tag_facts(page)
    is_named = bool(image.axes) or _has_names(file, series) or page.photometric in _COLOUR
    letters = image.axes or _letters(image, series)
    factors = binning(page.shaped[2:4], image.keyframe.shaped[2:4])
    dims: list[Dimension | None] = []
    for letter, length in zip(letters, image.shape, strict=True):
        known = dict(facts.get(letter, {}))
        if len(known.get("channels", ())) != length:
            known.pop("channels", None)
        dim = image_axis(letter.lower(), **known)
        if letter in "YX":
            dim = coarser(dim, factors["YX".index(letter)])
        if is_named and letter in "TCZYXS" and letters.count(letter) == 1:
            dims.append(dim)
        else:
            dims.append(replace(dim, name="") if dim.spacing else None)
    return tuple(dims)


def _has_names(file: Any, series: Any) -> bool:
    """Tell whether the file names its axes. tifffile calls them Y and X even if it does not."""
    if series.kind == "shaped":
        return "axes" in file.shaped_metadata[0]
    return series.kind not in ("generic", "uniform", "geotiff")


def _letters(image: Image, series: Any) -> str:
    """Return a letter for each axis. Pages that the description does not count have Q."""
    shape, page = image.shape, image.keyframe
    described = series.levels[image.resolution].shape
    if len(shape) == len(described) and shape[1:] == described[1:]:
        return str(series.axes).upper()
    for letters, lengths in ((series.axes, described), (page.axes, page.shape)):
        if shape[-len(lengths) :] == tuple(lengths):
            return str(letters).upper().rjust(len(shape), "Q")
    return "Q" * len(shape)


def _ome_images(file: Any) -> list[tuple[str | None, _Facts]]:
    """List the name of each image in the OME description, with what is said about its axes."""
    found = []
    with suppress(ElementTree.ParseError):
        for image in ElementTree.fromstring(file.ome_metadata or "").iterfind("{*}Image"):
            for pixels in image.iterfind("{*}Pixels"):
                names = [channel.get("Name") for channel in pixels.iterfind("{*}Channel")]
                facts = {axis: _quantity(pixels, f"PhysicalSize{axis}", "um") for axis in "ZYX"}
                facts |= {"T": _quantity(pixels, "TimeIncrement", "s"), "C": {"channels": names}}
                found.append((image.get("Name"), facts))
    return found


def _quantity(pixels: ElementTree.Element, key: str, usual_unit: str) -> dict[str, Any]:
    return _spacing(pixels.get(key), pixels.get(f"{key}Unit", usual_unit))


def _ome_facts(file: Any, series: Any, ome: list[tuple[str | None, _Facts]]) -> _Facts:
    if series.kind == "ome" and len(ome) == len(file.series):
        return next(own for (_, own), s in zip(ome, file.series, strict=True) if s is series)
    # tifffile skips or merges some images. Then only what holds for all candidates is known.
    near = [own for name, own in ome if name and name == series.name] or [own for _, own in ome]
    return {axis: fact for axis, fact in near[0].items() if all(fact == o[axis] for o in near)}


def _imagej_facts(file: Any, page: Any) -> _Facts:
    said = file.imagej_metadata or {}
    facts = {
        "T": _spacing(said.get("finterval"), said.get("tunit", "s")),
        "C": {"channels": _channel_labels(said)},
    }
    unit = said.get("unit")
    if unit is None and page.tags.valueof("ResolutionUnit") != _NO_UNIT:
        return facts | _tag_facts(page) | {"Z": _spacing(said.get("spacing"), None)}
    # ImageJ leaves out a depth of 1. clstream leaves out only one that is not known.
    depth = said.get("spacing", 1 if unit and not record_of(file) else None)
    sizes = dict(zip("ZYX", (depth, *_pixel_size(page)), strict=True))
    if str(unit).strip() in ("None", "", "pixel", "pixels"):
        unit = None
        if set(sizes.values()) <= {1, None}:
            return facts
    own_units = {axis: said.get(f"{axis.lower()}unit", unit) for axis in sizes}
    known = (axis for axis in sizes if (sizes[axis], own_units[axis]) != (1, "pixel"))
    return facts | {axis: _spacing(sizes[axis], own_units[axis]) for axis in known}


def _channel_labels(said: dict[str, Any]) -> list[str]:
    """Return the labels of ImageJ's planes as channel names, if only channels differ in them."""
    labels, count = said.get("Labels", []), said.get("channels") or 1
    labels = [labels] if isinstance(labels, str) else labels
    lines = [label.partition("\n")[0].strip() for label in labels]
    names = lines[:count]
    repeats = len(set(names)) == count and lines == names * (len(lines) // count)
    # Bio-Formats gives the position of a plane as its label.
    return names if repeats and not re.match(r"[czt]:\d+", names[0]) else []


def _tag_facts(page: Any) -> _Facts:
    unit, in_an_inch = _UNITS.get(page.tags.valueof("ResolutionUnit", 2), (None, 0))
    rows, columns = _pixel_size(page)
    if not (unit and rows and columns) or columns == 1 or round(in_an_inch / columns) in _USUAL_DPI:
        return {}
    return {"Y": _spacing(rows, unit), "X": _spacing(columns, unit)}


def _pixel_size(page: Any) -> list[float | None]:
    """Return a pixel's height and width. The tags hold the pixels in a unit, as fractions."""
    sizes: list[float | None] = []
    for axis in "YX":
        match page.tags.valueof(f"{axis}Resolution"):
            case (pixels, units) if pixels:
                sizes.append(units / pixels)
            case _:
                sizes.append(None)
    return sizes


def _spacing(size: Any, unit: Any) -> dict[str, Any]:
    try:
        return {"spacing": float(size), "units": unit and str(unit)}
    except (TypeError, ValueError):
        return {}
