"""This module reads the metadata of OME-Zarr: a group's images, their levels and their axes."""

import json
import posixpath
from collections.abc import Iterator
from dataclasses import replace
from itertools import count, islice, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError, warn
from clstream.graph.dims import Dimension, Dims
from clstream.graph.regions import Shape
from clstream.storage.image_axes import image_axis
from clstream.storage.io.server import RefusedError, RequestError
from clstream.storage.zarr.remote_path import Folder

# JSON that has another form than the specification gives it causes one of these.
DAMAGE = (AttributeError, LookupError, TypeError, ValueError)
_MOST_LISTED = 12
# A level lies at most this far below its image, as in "scale0/image".
_DEEPEST_LEVEL = 3


def levels_in(name: str, group: Folder) -> list[str]:
    """List the levels of a group's image, finest first. A group with no image has none."""
    try:
        images = list(islice(_images(group), _MOST_LISTED + 1))
        if len(images) == 1:
            multiscale = ome_of(group / images[0])["multiscales"][0]
            return [posixpath.join(images[0], path) for path in _paths(multiscale)]
    except RequestError:
        raise
    except DAMAGE as error:
        _warn(name, error)
        return []
    if images:
        start = f"{name}/" if "::" in name else f"{name}::/"
        listed = ", ".join(images[:_MOST_LISTED]) + " and more" * (len(images) > _MOST_LISTED)
        raise InputError(
            f"{name} holds several images: {listed}. Name one, as in '{start}{images[0]}'."
        )
    return []


def level_dims(name: str, array: Folder, shape: Shape, own: Dims | None) -> Dims | None:
    """Add what an image says about one of its levels to the array's `own` dimensions."""
    group, path = array, ""
    try:
        for _ in range(_DEEPEST_LEVEL):
            if group.suffix == ".zarr" and path:
                break
            group, path = group.parent, f"{group.name}/{path}".rstrip("/")
            attributes = ome_of(group)
            for multiscale in _multiscales(attributes):
                if path in (paths := _paths(multiscale)):
                    level = multiscale["datasets"][paths.index(path)]
                    dims = _dims(multiscale, level, attributes.get("omero"), shape)
                    return _merged(own or (None,) * len(shape), dims) if dims else own
    except RefusedError:
        message = f"{name}: access to {group} was refused, so no axes or spacing come from there."
        warn(message)
    except RequestError:
        raise
    except DAMAGE as error:
        _warn(name, error)
    return own


def parts_of(group: Folder) -> list[str]:
    """List the paths in a group that its OME metadata leads to."""
    attributes = ome_of(group)
    levels = [path for multiscale in _multiscales(attributes) for path in _paths(multiscale)]
    return [*levels, "labels"] if levels else list(map(checked_path, _members(group, attributes)))


def ome_of(group: Folder) -> dict[str, Any]:
    """Read a group's OME attributes. Version 0.5 keeps them under a key of their own."""
    attributes: dict[str, Any] = {}
    if (group / "zarr.json").is_file():
        attributes = json.loads((group / "zarr.json").read_bytes()).get("attributes") or {}
    elif (group / ".zattrs").is_file():
        attributes = json.loads((group / ".zattrs").read_bytes())
    return attributes["ome"] if isinstance(attributes.get("ome"), dict) else attributes


def _multiscales(attributes: dict[str, Any]) -> list[dict[str, Any]]:
    """List a group's images. Other conventions use the same key, but not for a list."""
    found = attributes.get("multiscales")
    return found if isinstance(found, list) else []


def _images(group: Folder) -> Iterator[str]:
    """Yield the paths of the images in a group. The path is empty if the group is an image."""
    attributes = ome_of(group)
    if _multiscales(attributes):
        yield ""
        return
    for member in map(checked_path, _members(group, attributes)):
        for image in _images(group / member):
            yield f"{member}/{image}".rstrip("/")


def _members(group: Folder, attributes: dict[str, Any]) -> Iterator[str]:
    """Yield the wells of a plate, the fields of a well, a list of labels or a file's series."""
    for kind, key in (("plate", "wells"), ("well", "images")):
        if isinstance(attributes.get(kind), dict) and key in attributes[kind]:
            yield from (member["path"] for member in attributes[kind][key])
            return
    if "bioformats2raw.layout" in attributes:
        yield from takewhile(lambda series: ome_of(group / series), map(str, count()))
    elif group.name == "labels":
        yield from attributes.get("labels", [])


def _paths(multiscale: dict[str, Any]) -> list[str]:
    return [checked_path(level["path"]) for level in multiscale["datasets"]]


def checked_path(path: str) -> str:
    path = posixpath.normpath(path.strip("/"))
    if path.partition("/")[0] in (".", ".."):
        raise ValueError(f"the path '{path}' is not inside its group")
    return path


def _dims(
    multiscale: dict[str, Any], level: dict[str, Any], omero: Any, shape: Shape
) -> list[Dimension]:
    is_early = multiscale.get("version") in ("0.1", "0.2") and len(shape) == 5
    listed = multiscale.get("axes", "tczyx" if is_early else None)
    if listed is None:
        if any("coordinateTransformations" in part for part in (multiscale, level)):
            raise ValueError("it lists no axes")
        return []
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in listed]
    if len(axes) != len(shape) or len({axis["name"].strip() for axis in axes} - {""}) != len(axes):
        raise ValueError(f"it does not give {len(shape)} different names for the axes")
    steps = transformations_of(multiscale, level)
    dims = []
    for axis, length, scale, shift in zip(axes, shape, *placement(steps, len(axes)), strict=True):
        if axis.get("type", "channel" if axis["name"] == "c" else None) == "channel":
            dims.append(image_axis(axis["name"], channels=_channel_names(omero, length)))
        else:
            dim = image_axis(axis["name"], scale if steps else None, axis.get("unit"))
            dims.append(replace(dim, origin=float(shift) if dim.spacing else None))
    return dims


def transformations_of(multiscale: dict[str, Any], level: dict[str, Any]) -> list[dict[str, Any]]:
    """List the transformations of a level, and then those of its image."""
    key = "coordinateTransformations"
    return [*level.get(key, []), *(multiscale.get(key) or [])]


def placement(steps: list[dict[str, Any]], axes: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the scale and the translation that have the effect of all the steps, in order."""
    scale, shift = np.ones(axes), np.zeros(axes)
    for step in steps:
        if (kind := step["type"]) == "identity":
            continue
        if kind not in ("scale", "translation"):
            raise ValueError(f"it has a transformation of type '{kind}'")
        numbers = np.array(step[kind], float)
        if numbers.shape != (axes,) or not np.isfinite(numbers).all():
            raise ValueError(f"its {kind} is not a list of {axes} numbers")
        if kind == "scale":
            scale, shift = scale * numbers, shift * numbers
        else:
            shift = shift + numbers
    return scale, shift


def _channel_names(omero: Any, length: int) -> list[str] | None:
    """Return the channel names of `omero`, or None if they do not fit the axis."""
    try:
        names = [channel["label"] for channel in omero["channels"]]
    except DAMAGE:
        return None
    return names if len(names) == length and all(isinstance(n, str) for n in names) else None


def _merged(own: Dims, image: list[Dimension]) -> Dims:
    """Keep the array's own names and coordinates, and add what only the image knows."""
    names = [dim.name for dim in image]
    merged = []
    for mine, dim in zip(own, image, strict=True):
        if mine is None:
            merged.append(dim)
        elif mine.name != dim.name and mine.name in names:
            raise ValueError(f"it has the axis '{mine.name}' in another place than the array has")
        elif mine.coordinates is None and dim.coordinates is not None:
            merged.append(replace(mine, coordinates=dim.coordinates, inferred="coordinates"))
        else:
            merged.append(
                replace(
                    mine, spacing=dim.spacing, spacing_units=dim.spacing_units, origin=dim.origin
                )
            )
    return tuple(merged)


def _warn(name: str, error: Exception) -> None:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    warn(
        f"{name}: the OME metadata is damaged or not supported ({cause}), so it is not used. "
        "Give the axes' names and spacing yourself if the job needs them."
    )
