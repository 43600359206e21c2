"""This module applies the conventions of programs that write HDF5, such as NetCDF and Imaris."""

import re
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from clstream.graph.fingerprint import Revision
from clstream.graph.io import Source
from clstream.storage.metadata import NETCDF_DEFAULT_FILL, description, packing, plain

_BIGDATAVIEWER_CELLS = re.compile(r"/t\d{5,}/(s\d{2,})/\d+/cells")


def with_meaning(source: Source, dataset: h5py.Dataset, top: h5py.Group, inner: str) -> Source:
    """Add to a source what is needed to decode it. `inner` is the dataset's name under `top`."""
    attrs = packing(dataset.attrs)
    source = replace(source, attrs=attrs, description=description(dataset.attrs))
    if text_of(dataset.attrs.get("MATLAB_class", "")) == "logical":
        return replace(source, attrs=attrs | {"dtype": "bool"})
    is_masked = NETCDF_DEFAULT_FILL in np.ravel(attrs.get("missing_value", ())).tolist()
    if "_FillValue" not in attrs and not is_masked and _is_netcdf_float(dataset):
        return replace(
            source,
            attrs=attrs | {"_FillValue": NETCDF_DEFAULT_FILL},
            decoding_revision=Revision(1, "NetCDF's default fill value was read as data"),
        )
    if not dataset.name:
        return source
    # Behind a link, the description is in the file that links or in the file that holds the data.
    places = [(top, inner), (dataset.file, dataset.name)]
    if "_Unsigned" not in attrs and any(_is_unsigned_cells(source, *place) for place in places):
        return replace(
            source,
            attrs=attrs | {"_Unsigned": "true"},
            decoding_revision=Revision(1, "BigDataViewer's unsigned data was read as signed"),
        )
    if (shape := _imaris_shape(dataset)) and shape != source.shape:
        revision = Revision(1, "the padding of Imaris images was read as data")
        return replace(source, unpadded_shape=shape, decoding_revision=revision)
    return source


def _is_netcdf_float(dataset: h5py.Dataset) -> bool:
    # Integers are left out: a counter may reach its type's default fill, and would become a float.
    if dataset.dtype.kind != "f" or dataset.dtype.itemsize < 4:
        return False
    if "_NCProperties" in dataset.file.attrs or "_Netcdf4Dimid" in dataset.attrs:
        return True
    # Before version 4.4.1 the library left no mark in its files, but it did set this fill value.
    defined = dataset.id.get_create_plist().fill_value_defined()
    is_set = defined == h5py.h5d.FILL_VALUE_USER_DEFINED
    return bool(is_set and dataset.fillvalue == NETCDF_DEFAULT_FILL)


def _is_unsigned_cells(source: Source, top: h5py.Group, inner: str) -> bool:
    """Tell whether a signed dataset holds BigDataViewer's unsigned integers."""
    match = _BIGDATAVIEWER_CELLS.fullmatch(inner)
    setup = top.get(match[1]) if match and source.dtype.kind == "i" else None
    if not isinstance(setup, h5py.Group) or "resolutions" not in setup:
        return False
    return text_of(setup.attrs.get("dataType", "uint16")) == f"u{source.dtype}"


def _imaris_shape(dataset: h5py.Dataset) -> tuple[int, ...] | None:
    """Return the size of an Imaris image without its padding, or None for other data."""
    if dataset.ndim != 3 or not dataset.name.endswith("/Data"):
        return None
    size = imaris_size(dataset.parent, "ImageSize")
    return size and tuple(map(min, size, dataset.shape))


def imaris_size(group: h5py.Group | None, prefix: str) -> tuple[int, ...] | None:
    """Return the lengths along z, y and x that a group's attributes give, if it has all three."""
    sizes = [text_of(getattr(group, "attrs", {}).get(prefix + axis, "")) for axis in "ZYX"]
    return tuple(map(int, sizes)) if all(n.isdecimal() and int(n) for n in sizes) else None


def text_of(attribute: Any) -> str:
    """Return an attribute as text. Imaris keeps one as an array of single bytes."""
    parts = np.ravel(attribute).tolist()
    if not all(isinstance(part, bytes) for part in parts):
        return "".join(str(plain(part)) for part in parts).strip("\0 ")
    return b"".join(parts).strip(b"\0 ").decode(errors="replace")
