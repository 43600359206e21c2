"""This module describes Imaris files as sources, from the attributes under `DataSetInfo`."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from clstream.errors import InputError
from clstream.graph.dims import Dimension
from clstream.graph.io import Source
from clstream.graph.regions import Shape
from clstream.storage.entries import candidates
from clstream.storage.hdf5.catalogue import hdf5_entries
from clstream.storage.hdf5.conventions import imaris_size, text_of
from clstream.storage.hdf5.files import describing, open_file, open_root
from clstream.storage.hdf5.volumes import joined_volumes
from clstream.storage.image_axes import image_axis
from clstream.storage.io.versions import FileVersion
from clstream.storage.levels import coarser, parse_resolution

_FINEST = "DataSet/ResolutionLevel 0"
_NO_NAME = "(name not specified)"


def is_imaris(path: Path) -> bool:
    """Tell whether an HDF5 file is read as an Imaris image."""
    with open_file(path) as file, describing(path):
        if "DataSetInfo" not in file or _FINEST not in file:
            return False
        # Release 0.1.0 opened a file that holds only one array as that array.
        return len(file[_FINEST]) > 1 or len(candidates(hdf5_entries(path))) > 1


def imaris_source(path: Path, resolution: Any) -> Source:
    version = FileVersion.of(path)
    with ExitStack() as stack, describing(path):
        top = open_root(path, stack)
        file = top.item
        level = parse_resolution(path, resolution, _count(file["DataSet"], "ResolutionLevel"))
        group = file[f"DataSet/ResolutionLevel {level}"]
        times = [f"{group.name}/TimePoint {time}" for time in range(_count(group, "TimePoint"))]
        channels = range(max((_count(file[time], "Channel") for time in times), default=0))
        datasets = [[f"{time}/Channel {channel}/Data" for channel in channels] for time in times]
        finest = imaris_size(file.get("DataSetInfo/Image"), "")
        size_of = partial(_volume_size, otherwise=None if level else finest)
        source = joined_volumes(str(path), top, datasets, (version,), size_of)
        names = [_info(file, f"Channel {channel}", "Name") for channel in channels]
        dims = (
            image_axis("t", _interval(file, len(times)), "second"),
            image_axis("c", channels=None if _NO_NAME in names else names),
            *map(partial(_space_axis, file), "zyx", source.shape[2:], finest or source.shape[2:]),
        )
        return replace(source, dims=dims)


def _count(group: h5py.Group, kind: str) -> int:
    """Count members such as "Channel 0" and "Channel 1", even if they are broken links."""
    names = set(group)
    return len(list(takewhile(lambda number: f"{kind} {number}" in names, count())))


def _info(file: h5py.File, group: str, key: str) -> str:
    found = file.get(f"DataSetInfo/{group}")
    return "" if found is None else text_of(found.attrs.get(key, ""))


def _volume_size(dataset: h5py.Dataset, otherwise: Shape | None) -> Shape:
    if size := imaris_size(dataset.parent, "ImageSize") or otherwise:
        return size
    raise InputError(
        f"{dataset.file.filename}::{dataset.parent.name} does not say how much of its volume is "
        "padding. To read it with the padding, name its dataset after '::'."
    )


def _space_axis(file: h5py.File, name: str, length: int, finest: int) -> Dimension:
    """Describe a spatial axis of a level. All levels cover the same distance."""
    number, unit = "xyz".index(name), _info(file, "Image", "Unit") or "micrometer"
    try:
        low, high = (float(_info(file, "Image", f"Ext{end}{number}")) for end in ("Min", "Max"))
    except ValueError:
        return image_axis(name)
    return coarser(image_axis(name, abs(high - low) / finest, unit), finest / length)


def _interval(file: h5py.File, times: int) -> float | None:
    """Return the seconds between time points, if they are evenly spaced."""
    with suppress(ValueError):
        dates = [_info(file, "TimeInfo", f"TimePoint{time + 1}") for time in range(times)]
        (step,) = np.unique(np.diff(np.array(dates, "M8[ms]")) / np.timedelta64(1, "s"))
        return float(step)
    return None
