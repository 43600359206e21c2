"""This module describes an `xarray.DataArray` as a source, with its dimensions and packing."""

import warnings
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from xarray.conventions import encode_cf_variable

from clstream.graph.dims import Dimension, Dims
from clstream.graph.io import Cache, Reader, Source
from clstream.graph.packing import MISSING, SCALING, VALID_RANGE
from clstream.graph.regions import Region, slices
from clstream.storage.adapters.memory_source import LARGEST_COPIED, memory_source
from clstream.storage.adapters.open_arrays import arrays_behind, file_of
from clstream.storage.cf import Stored, with_auxiliaries
from clstream.storage.io.readers import ChunkReader, SliceReader, chunk_region, regular_edges
from clstream.storage.metadata import (
    NETCDF_DEFAULT_FILL,
    checked_dtype,
    description,
    dimension,
    packing,
)


@dataclass(frozen=True, eq=False, kw_only=True)
class VariableSource(Source):
    """This source slices an xarray variable, because asking for `.data` would load all of it."""

    array: Any

    def open(self, cache: Cache) -> AbstractContextManager[Reader]:
        if (chunks := self.chunks) is None:
            return nullcontext(SliceReader(self._read))
        return nullcontext(
            ChunkReader(
                cache,
                self.token,
                regular_edges(self.shape, chunks),
                lambda place: self._read(chunk_region(place, self.shape, chunks)),
            )
        )

    def _read(self, region: Region) -> NDArray[Any]:
        return np.asarray(self.array[slices(region)].values, self.dtype)


def xarray_source(array: Any, largest_copied: int = LARGEST_COPIED) -> Source:
    """Make a source of a DataArray. One of up to `largest_copied` bytes is read at once."""
    name = "xarray.DataArray" + ("" if array.name is None else f" '{array.name}'")
    origins = [Path(array.encoding.get("source") or ""), *map(file_of, arrays_behind(array))]
    return replace(
        _source_of_values(name, array, largest_copied),
        name=name,
        files=tuple({path: None for path in origins if path and path.name and path.exists()}),
        attrs=_packing(array),
        description=description(array.attrs),
        dims=dims_of(array),
    )


def dims_of(array: Any) -> Dims:
    names = [str(name) for name in array.coords if name not in array.dims]
    mapping = str((array.encoding | array.attrs).get("grid_mapping", ""))
    attrs = {"coordinates": " ".join(n for n in names if n != mapping), "grid_mapping": mapping}
    dims = tuple(_dimension(array, axis) for axis in array.dims)
    return with_auxiliaries(dims, array.shape, attrs, partial(_variable, array))


def _variable(array: Any, name: str) -> Stored | None:
    values = _encode(array.coords[name].variable) if name in array.coords else None
    if values is None or values.dtype.kind not in "biufUS" or len(values.sizes) < values.ndim:
        return None
    return Stored(dict(values.sizes), description(values.attrs), partial(np.asarray, values))


def _encode(values: Any) -> Any:
    """Turn dates into numbers with units, as in a file. Return None if that fails."""
    if values.dtype.kind not in "mMO":
        return values
    try:
        with warnings.catch_warnings(action="ignore"):  # It may need finer units than it had.
            return encode_cf_variable(values)
    except (NotImplementedError, TypeError, ValueError):
        return None


def _packing(array: Any) -> dict[str, Any]:
    """Return the attributes that xarray has not applied, and that still describe the values."""
    attrs, encoding = packing(array.attrs), array.encoding
    is_packed = not attrs.keys().isdisjoint((*SCALING, *MISSING))
    # Arithmetic drops the encoding, but may keep a valid range that is no longer true.
    is_as_in_file = "dtype" in encoding and encoding.keys().isdisjoint(SCALING)
    if not (is_as_in_file or (is_packed and "dtype" not in encoding)):
        return {key: value for key, value in attrs.items() if key not in VALID_RANGE}
    may_hold_fill = "source" in encoding and array.dtype in ("f4", "f8")
    if may_hold_fill and "_FillValue" not in encoding:
        return {"_FillValue": NETCDF_DEFAULT_FILL} | attrs
    return attrs


def _source_of_values(name: str, array: Any, largest_copied: int) -> Source:
    if array.chunks is not None:
        from clstream.storage.adapters.dask_source import dask_source

        return dask_source(array.data)
    dtype = checked_dtype(name, array.shape, array.dtype)
    if array.nbytes <= largest_copied:
        return memory_source(array.values)
    stored = array.encoding.get("preferred_chunks", {})
    chunks = tuple(min(stored.get(axis, 1), n) for axis, n in array.sizes.items())
    return VariableSource(
        name=name,
        shape=array.shape,
        dtype=dtype,
        token=uuid4().hex,
        route="through xarray",
        chunks=chunks if stored.keys() >= set(array.dims) else None,
        durable=False,
        array=array.variable,
    )


def _dimension(array: Any, axis: Any) -> Dimension:
    values = _encode(array.coords[axis].variable) if axis in array.coords else None
    if values is None:
        return Dimension(str(axis))
    return dimension(str(axis), array.sizes[axis], values.values, values.attrs)
