"""This module turns a location, or an array that the user has open, into a source."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from clstream.errors import UnsupportedError
from clstream.graph.io import Source
from clstream.storage.adapters.memory_source import memory_source
from clstream.storage.adapters.open_arrays import is_a
from clstream.storage.locations import ReadSettings, is_url, parse_location
from clstream.storage.registry import input_format


def open_source(location: str | os.PathLike[str], **settings: Any) -> Source:
    """Describe the array at a location, without reading its values."""
    if is_url(location):
        from clstream.storage.zarr.urls import url_source

        return url_source(location, ReadSettings(**settings))
    where = replace(parse_location(location), settings=ReadSettings(**settings))
    found = input_format(where)
    where.settings.refuse_others(found.settings, where, found.name)
    return found.source(where)


def as_source(obj: Any) -> Source:
    """Make a source from an array of NumPy, h5py, Zarr, dask or xarray, or from plain numbers."""
    if is_a(obj, "h5py", "Dataset"):
        from clstream.storage.hdf5.source import open_dataset_source

        return open_dataset_source(obj)
    if is_a(obj, "zarr", "Array"):
        from clstream.storage.zarr.source import open_array_source

        return open_array_source(obj)
    if is_a(obj, "dask.array", "Array"):
        from clstream.storage.adapters.dask_source import dask_source

        return dask_source(obj)
    if is_a(obj, "xarray", "DataArray"):
        from clstream.storage.adapters.xarray_source import xarray_source

        return xarray_source(obj)
    if is_a(obj, "numpy.ma", "MaskedArray"):
        raise UnsupportedError("A masked array would lose its mask. Pass `x.filled(np.nan)`.")
    if isinstance(obj, str | Path):
        raise UnsupportedError(f"'{obj}' is not an array. To read a file, use `cs.open`.")
    if not isinstance(obj, np.ndarray | np.generic | int | float | complex | list | tuple | range):
        raise UnsupportedError(
            f"A {type(obj).__name__} is not an array that clstream reads. Pass a NumPy array, "
            "an h5py.Dataset, a Zarr array, a dask array or an xarray.DataArray."
        )
    try:
        array = np.asarray(obj)
    except ValueError as error:
        raise UnsupportedError(f"This {type(obj).__name__} is not an array: {error}") from error
    return memory_source(array)
