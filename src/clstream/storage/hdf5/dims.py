"""This module reads a dataset's axes from dimension scales (NetCDF-4) or from NeXus attributes."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from clstream.graph.dims import Dimension, Dims
from clstream.storage.cf import Stored, with_auxiliaries
from clstream.storage.hdf5.files import DAMAGE, describing, open_to_read
from clstream.storage.hdf5.filters import load_filters
from clstream.storage.metadata import description, dimension, plain
from clstream.units import GIB, KIB

BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
# A variable that describes a grid is held in memory for an output. A small one is read at once.
_SMALL_VARIABLE, _LARGEST_VARIABLE = 64 * KIB, GIB


def dims_of(dataset: h5py.Dataset, group: h5py.Group, name: str) -> Dims | None:
    """Return the dimensions of the dataset that `group` holds, or links to, under `name`."""
    dims: list[Dimension | None] = []
    for axis in range(dataset.ndim):
        try:
            dims.append(_scale(dataset, axis) or _nexus_axis(dataset, group, name, axis))
        except (*DAMAGE, TypeError):
            # A dataset that was copied between files has lost its scales. Its values are good.
            dims.append(None)
    if not any(dims):
        return None
    return with_auxiliaries(
        tuple(dims), dataset.shape, description(dataset.attrs), partial(_variable, group)
    )


def values_of(dataset: h5py.Dataset) -> NDArray[Any]:
    """Read all of a small dataset. Text of varying length becomes a NumPy string array."""
    load_filters(dataset.name, dataset)
    if dataset.dtype.kind == "O":
        return np.array(np.asarray(dataset.asstr(errors="replace")[()]).tolist(), str)
    return np.asarray(dataset[()])


def _variable(group: h5py.Group, name: str) -> Stored | None:
    with suppress(*DAMAGE, TypeError, IndexError):
        dataset = group.get(name)
        if not isinstance(dataset, h5py.Dataset) or dataset.is_virtual:
            return None
        is_plain = dataset.dtype.kind in "biuf" or h5py.check_string_dtype(dataset.dtype)
        if is_plain and dataset.nbytes <= _LARGEST_VARIABLE:
            scales = [dataset] if dataset.is_scale else [axis[0] for axis in dataset.dims]
            names = (scale.name.rpartition("/")[2] for scale in scales)
            if len(lengths := dict(zip(names, dataset.shape, strict=False))) != dataset.ndim:
                return None
            path = Path(dataset.file.filename).absolute()
            is_at_hand = dataset.nbytes <= _SMALL_VARIABLE or dataset.file.mode != "r"
            if is_at_hand or not path.is_file():
                return Stored(lengths, description(dataset.attrs), values_of(dataset).copy)
            return Stored(lengths, description(dataset.attrs), partial(_load, path, dataset.name))
    return None


def _load(path: Path, inner: str) -> NDArray[Any]:
    with describing(path), open_to_read(path) as file:
        return values_of(file[inner])


def is_bare_dimension(dataset: h5py.Dataset) -> bool:
    """Tell whether a dataset is NetCDF's placeholder for a dimension with no coordinates."""
    if not dataset.is_scale:
        return False
    return str(plain(dataset.attrs.get("NAME"))).startswith(BARE_DIMENSION)


def _scale(dataset: h5py.Dataset, axis: int) -> Dimension | None:
    attrs = dataset.attrs
    if dataset.is_scale and dataset.ndim == 1:
        scale = dataset
    elif "DIMENSION_LIST" in attrs and len(attached := attrs["DIMENSION_LIST"][axis]):
        scale = dataset.file[attached[0]]
    else:
        dim = plain(attrs["DIMENSION_LABELS"][axis]) if "DIMENSION_LABELS" in attrs else ""
        return Dimension(dim) if dim else None
    if not isinstance(scale, h5py.Dataset) or not scale.name:
        return None
    name = scale.name.rpartition("/")[2]
    return _dimension(name, dataset.shape[axis], None if is_bare_dimension(scale) else scale)


def _nexus_axis(dataset: h5py.Dataset, group: h5py.Group, name: str, axis: int) -> Dimension | None:
    signals = [*_words(group.attrs.get("signal")), *_words(group.attrs.get("auxiliary_signals"))]
    if name in signals:
        axes = _words(group.attrs.get("axes"))
    else:
        axes = _words(dataset.attrs.get("axes")) if "signal" in dataset.attrs else []
    if len(axes) > dataset.ndim or axis >= len(axes) or axes[axis] == ".":
        return None
    return _dimension(axes[axis].rpartition("/")[2], dataset.shape[axis], group.get(axes[axis]))


def _dimension(name: str, length: int, values: Any) -> Dimension:
    # A virtual dataset gives its fill value for coordinates that are absent.
    if not isinstance(values, h5py.Dataset) or values.is_virtual:
        return Dimension(name)
    load_filters(name, values)
    return dimension(name, length, values, values.attrs)


def _words(value: Any) -> list[str]:
    """Return the names in a NeXus attribute. Older files have one text in place of a list."""
    items = [] if value is None else np.ravel(value).tolist()
    return [word.strip() for item in items for word in re.split("[:,]", str(plain(item)))]
