"""This module finds which library an array is from, and where its numbers are stored."""

import mmap
import sys
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import numpy as np


def is_a(obj: object, module: str, name: str) -> bool:
    # Nothing can be an instance of a class whose module was never imported.
    return isinstance(obj, getattr(sys.modules.get(module), name, ()))


def mapping_of(array: Any) -> "np.memmap[Any, Any] | None":
    """Return the memory map of a named file that `array` is a view of, if there is one."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap):
            return array if array.filename else None
        array = array.base
    return None


def arrays_behind(obj: Any) -> Iterator[Any]:
    """Yield what `obj` takes its numbers from: itself, or what dask and xarray have wrapped."""
    if is_a(obj, "dask.array", "Array"):
        for layer in obj.dask.layers.values():
            if is_a(layer, "dask.blockwise", "Blockwise"):
                held = [argument for argument, axes in layer.indices if axes is None]
            else:
                held = layer.values() if layer.is_materialized() else []
            for value in held:
                yield from arrays_behind(value)
    elif is_a(obj, "xarray", "DataArray"):
        yield from arrays_behind(obj.variable)
    # The names below are private to xarray. If one changes, `is_hidden` reports the wrapper.
    elif is_a(obj, "xarray", "Variable") and hasattr(obj, "_data"):
        yield from arrays_behind(obj._data)  # `data` would load it.
    elif is_a(obj, "xarray.backends.zarr", "ZarrArrayWrapper") and hasattr(obj, "get_array"):
        yield obj.get_array()
    elif _is_from_xarray(obj) and hasattr(obj, "array"):
        yield from arrays_behind(obj.array)
    elif hasattr(obj, "shape"):
        yield obj


def is_hidden(array: Any) -> bool:
    """Tell whether one of `arrays_behind` is a wrapper of xarray's around something unknown."""
    return _is_from_xarray(array) and file_of(array) is None


def _is_from_xarray(obj: object) -> bool:
    # The base classes count, because other packages derive their backends from xarray's.
    return any(str(kind.__module__).split(".")[0] == "xarray" for kind in type(obj).__mro__)


def file_of(array: Any) -> Path | None:
    """Return the file, or the folder of a Zarr array, that an open array lies in."""
    if (mapping := mapping_of(array)) is not None:
        return Path(str(mapping.filename))
    if is_a(array, "h5py", "Dataset") and array:
        return Path(array.file.filename)
    if is_a(array, "xarray.backends", "BackendArray"):
        name = getattr(getattr(array, "datastore", None), "_filename", None)
        return Path(name) if isinstance(name, str) else None
    if is_a(array, "zarr", "Array"):
        store = array.store
        if is_a(store, "zarr.storage", "LocalStore"):
            return Path(store.root, array.path)
        if is_a(store, "zarr.storage", "FsspecStore") and "local" in store.fs.protocol:
            return Path(store.path, array.path)
    return None


def shares_data(first: Any, second: Any) -> bool:
    """Tell whether writing to one open array would change the other, even if it has no file."""
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.shares_memory(first, second)
    return bool(place_of(first) == place_of(second))


def place_of(array: Any) -> Hashable:
    """Return a value that is equal for two handles on the same array of h5py or Zarr."""
    if is_a(array, "h5py", "Dataset"):
        return (array.id,)
    if is_a(array, "zarr", "Array"):
        return id(array.store), array.path
    return id(array)


def memory_bounds(array: "np.ndarray[Any, Any]") -> tuple[int, int]:
    """Return the address of an array's first byte in memory, and the one after its last."""
    reaches = [
        (length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)
    ]
    start = array.ctypes.data + sum(min(reach, 0) for reach in reaches)
    return start, start + sum(map(abs, reaches)) + array.itemsize
