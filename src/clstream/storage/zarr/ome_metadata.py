"""This module says in OME-Zarr's terms what an output is, and what a store already holds."""

from collections.abc import Sequence
from itertools import cycle, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clstream.graph.regions import Shape, ceil_div
from clstream.storage.zarr.hierarchy import node_at
from clstream.storage.zarr.multiscales import ome_of, placement, transformations_of
from clstream.storage.zarr.pyramid import Level

VERSIONS = {2: "0.4", 3: "0.5"}
"""Each version of Zarr has its own version of OME-Zarr."""
OUR_KEYS = ("ome", "multiscales", "omero", "image-label", "version")

_TYPES = {"t": "time", "c": "channel"}
_COLOURS = ("00FF00", "FF00FF", "00FFFF", "FFFF00", "FF0000", "0000FF")


class ImageAxis(NamedTuple):
    """This is an axis of an image's finest level."""

    name: str
    length: int
    spacing: float | None
    unit: str | None
    origin: float

    def lies_in(self, other: "ImageAxis") -> bool:
        own, theirs = self.spacing or 1, other.spacing or 1
        before = other.origin - self.origin
        after = (self.length - 1) * own - (other.length - 1) * theirs - before
        return len({self.unit, other.unit} - {None}) < 2 and max(before, after) <= max(own, theirs)


class Pyramid(NamedTuple):
    """This is what an image and its label images have to agree on."""

    axes: tuple[ImageAxis, ...]
    factors: tuple[Shape, ...]
    """For each level, one of its elements stands for this many of the finest."""

    @property
    def levels(self) -> list[Level]:
        shape = [axis.length for axis in self.axes]
        return [Level(tuple(map(ceil_div, shape, each)), each) for each in self.factors]

    def misfit(self, image: "Pyramid") -> str:
        """Say why these labels do not suit an image. Without a spacing, they need its lengths."""
        theirs = {axis.name: axis for axis in image.axes}
        for axis in self.axes:
            if not (other := theirs.get(axis.name)):
                return f"the image has no axis '{axis.name}'"
            if axis.length not in (other.length, axis.name == "c") and not axis.spacing:
                return (
                    f"axis '{axis.name}' has {axis.length} elements, and the image {other.length}"
                )
            if axis.spacing and not axis.lies_in(other):
                return f"along '{axis.name}', it reaches beyond the image or has another unit"
        if len(self.factors) != len(image.factors):
            return f"it has {len(self.factors)} levels, and the image {len(image.factors)}"
        return ""

    def placed_as(self, image: "Pyramid") -> "Pyramid":
        """Return these labels with the image's levels, and its position where they have none."""
        theirs = {axis.name: axis for axis in image.axes}

        def placed(axis: ImageAxis) -> ImageAxis:
            other = theirs.get(axis.name, axis)
            is_alike = axis.length == other.length and axis.spacing in (None, other.spacing)
            return other if is_alike and not axis.origin else axis

        by_name = [dict(zip(theirs, each, strict=True)) for each in image.factors]
        factors = (tuple(each.get(axis.name, 1) for axis in self.axes) for each in by_name)
        return Pyramid(tuple(map(placed, self.axes)), tuple(factors))


def level_paths(folder: Path) -> list[Path]:
    """Return the folders of the arrays that an image lists as its levels."""
    datasets = (x for image in ome_of(folder).get("multiscales", ()) for x in image["datasets"])
    paths = (Path(dataset["path"].strip("/")) for dataset in datasets)
    return [folder / path for path in paths if path.parts and ".." not in path.parts]


def stored_pyramid(folder: Path) -> Pyramid | None:
    if not (images := ome_of(folder).get("multiscales")):
        return None
    image, shape = images[0], node_at(level_paths(folder)[0]).shape
    scale, origin = placement(transformations_of(image, image["datasets"][0]), len(shape))
    firsts = (dataset["coordinateTransformations"][0] for dataset in image["datasets"])
    scales = [np.array(first["scale"]) for first in firsts]
    steps = [np.maximum(np.rint(coarse / fine), 1) for fine, coarse in pairwise(scales)]
    factors = map(tuple, np.cumprod([np.ones(len(shape)), *steps], 0).astype(int).tolist())
    axes = zip(image["axes"], shape, scale.tolist(), origin.tolist(), strict=True)
    return Pyramid(
        tuple(ImageAxis(a["name"].lower(), n, s, a.get("unit"), at) for a, n, s, at in axes),
        tuple(factors),
    )


def as_attrs(version: int, ome: dict[str, Any]) -> dict[str, Any]:
    """Return OME metadata as attributes. 0.5 has one key, and 0.4 a version in each part."""
    stamp = {"version": VERSIONS[version]}
    if version == 3:
        return {"ome": stamp | ome}
    parts = {key: stamp | part for key, part in ome.items() if isinstance(part, dict)}
    images = {"multiscales": [stamp | image for image in ome.get("multiscales", ())]}
    return ome | parts | (images if "multiscales" in ome else {})


def multiscales(name: str, pyramid: Pyramid, picks: bool) -> list[Any]:
    """Describe the levels. A mean lies at the centre of its elements, and a pick at the first."""
    axes = [
        {"name": axis.name, "type": _TYPES.get(axis.name, "space")}
        | ({"unit": axis.unit} if axis.unit else {})
        for axis in pyramid.axes
    ]
    spacing = np.array([axis.spacing or 1.0 for axis in pyramid.axes])
    origin = np.array([axis.origin for axis in pyramid.axes], float)
    datasets = []
    for number, level in enumerate(pyramid.levels):
        scale = spacing * level.factors
        translation = origin if picks else origin + (scale - spacing) / 2
        steps = {"scale": scale.tolist(), "translation": translation.tolist()}
        transformations = [{"type": kind, kind: values} for kind, values in steps.items()]
        datasets.append({"path": str(number), "coordinateTransformations": transformations})
    method = "nearest" if picks else "mean"
    return [{"name": name, "axes": axes, "datasets": datasets, "type": method}]


def omero(coarsest: Any, letters: str, names: Sequence[str]) -> dict[str, Any]:
    """Give each channel a colour, and a window that suits the middle of the image."""
    middle = [
        slice(n // 2 // c * c, (n // 2 // c + 1) * c)
        for n, c in zip(coarsest.shape, coarsest.chunks, strict=True)
    ]
    count = coarsest.shape[letters.index("c")] if "c" in letters else 1
    channels = []
    for number, colour in zip(range(count), cycle(_COLOURS if count > 1 else ["FFFFFF"])):
        index = (number if x == "c" else part for x, part in zip(letters, middle, strict=True))
        values = coarsest[tuple(index)].astype(float)
        values = values[np.isfinite(values)]
        low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 1.0)
        window = {"start": low, "end": high, "min": low, "max": high}
        if coarsest.dtype.kind in "iu":
            limits = np.iinfo(coarsest.dtype)
            window |= {"min": float(limits.min), "max": float(limits.max)}
        label = {"label": names[number]} if names else {}
        channels.append({**label, "color": colour, "active": True, "window": window})
    return {"channels": channels}
