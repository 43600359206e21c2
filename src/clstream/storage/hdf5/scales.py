"""This module writes the dimensions of an HDF5 output, and attributes, as NetCDF-4 has them."""

from collections.abc import Mapping, Sequence
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from clstream.graph.auxiliaries import Companion, are_equal
from clstream.graph.dims import Dimension, Dims
from clstream.graph.regions import Shape
from clstream.storage.hdf5.dims import BARE_DIMENSION, is_bare_dimension
from clstream.storage.metadata import dimension, plain
from clstream.storage.output.axes import OUR_DIMENSION, Axis, named_axes
from clstream.storage.output.provenance import RECORD
from clstream.storage.output.settings import LARGEST_ATTRIBUTE

_MARK = f"{RECORD} {OUR_DIMENSION}".encode()


def add_scales(
    group: h5py.Group, shape: Shape, dims: Dims, companions: Sequence[Companion] = ()
) -> list[h5py.Dataset]:
    """Return a scale for each axis. Those that the group lacks are made."""
    of_axes = (c for c in companions if c.variable.owner in c.variable.needs)
    bounds = {dims[axis]: c for c in of_axes for axis in c.axes if isinstance(axis, int)}

    def is_usable(name: str, axis: Axis) -> bool:
        if not _is_usable(group, name, axis):
            return False
        own = bounds.get(axis.dim) if name in group else None
        theirs = own and str(plain(group[name].attrs.get(own.variable.role, "")))
        return not (own and theirs and theirs in group) or are_equal(group[theirs][()], own.values)

    axes = named_axes(shape, dims, is_usable)
    return [
        group[name] if name in group else _create_scale(group, name, axes[name]) for name in axes
    ]


def stored_form(values: NDArray[Any]) -> NDArray[Any]:
    """Return values in a type that NetCDF has."""
    types = {"U": h5py.string_dtype(), "O": h5py.string_dtype(), "?": "i1", "e": "f4"}
    return values.astype(types.get(values.dtype.char, values.dtype), copy=False)


def set_attrs(item: Any, attrs: Mapping[str, Any]) -> None:
    """Set attributes. Text gets a fixed length, since CDO and other programs skip other text."""
    for name, value in attrs.items():
        if isinstance(value, str) and len(value.encode()) < LARGEST_ATTRIBUTE:
            text = value.encode()
            kind = h5py.string_dtype("ascii" if value.isascii() else "utf-8", max(len(text), 1))
            item.attrs.create(name, text, dtype=kind)
        else:
            item.attrs[name] = np.int8(value) if isinstance(value, bool) else value


def mark_as_ours(dataset: h5py.Dataset) -> None:
    """Mark a dataset for removal with the last output that uses it. xarray hides the mark."""
    dataset.file.id.set_comment(dataset.name.encode(), _MARK)


def is_ours(group: h5py.Group, name: str) -> bool:
    is_hard = isinstance(group.get(name, getlink=True), h5py.HardLink)
    return is_hard and bool(group.id.get_comment(name.encode()) == _MARK)


def _is_usable(group: h5py.Group, name: str, axis: Axis) -> bool:
    link = group.get(name, getlink=True)
    if not isinstance(link, h5py.HardLink):
        return link is None
    scale = group[name]
    if not isinstance(scale, h5py.Dataset) or not scale.is_scale or scale.shape != (axis.length,):
        return False
    is_bare = is_bare_dimension(scale)
    dim = Dimension(name) if is_bare else dimension(name, axis.length, scale, scale.attrs)
    return axis.equals(Axis(dim, axis.length))


def _create_scale(group: h5py.Group, name: str, axis: Axis) -> h5py.Dataset:
    if axis.dim.coordinates is None:
        scale = group.create_dataset(name, (axis.length,), ">f4")
        scale.make_scale(f"{BARE_DIMENSION}.{axis.length:10}")
    else:
        scale = group.create_dataset(name, data=stored_form(axis.dim.coordinates))
        scale.make_scale(name)
        scale.attrs.update(axis.attrs)
    mark_as_ours(scale)
    return scale
