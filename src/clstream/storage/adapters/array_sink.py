"""Any open array that takes slice assignment can be a sink."""

import os
import threading
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError, UnsupportedError
from clstream.graph.io import TASK_BYTES, Sink, Task
from clstream.graph.regions import Region, Shape, ceil_div, cut, part_of, slab_shape, slices
from clstream.storage.adapters.open_arrays import file_of, is_a
from clstream.storage.metadata import checked_dtype
from clstream.storage.output.disk import writing
from clstream.units import show_shape


@dataclass(frozen=True, eq=False, kw_only=True)
class ArraySink(Sink):
    """This sink is an array that the user has open. It is written by slice assignment."""

    array: Any
    file: Path | None
    """This is the file or Zarr array behind it, if there is one."""


class ArrayWriter:
    """This writer assigns slices of an open array. A `JobState` holds it."""

    def __init__(self, sink: ArraySink) -> None:
        self._sink = sink
        is_threadsafe = isinstance(sink.array, np.ndarray) or is_a(sink.array, "zarr", "Array")
        self._turn: AbstractContextManager[Any] = (
            nullcontext() if is_threadsafe else threading.Lock()
        )

    def write(self, region: Region, data: NDArray[Any]) -> list[Task]:
        if not data.size:
            return []
        if is_a(self._sink.array, "h5py", "Dataset"):
            # h5py runs one call at a time, and compresses a chunk again for every piece of it.
            return [partial(self._assign, region, data)]
        lengths = slab_shape(data.shape, TASK_BYTES // data.itemsize)
        if unit := self._sink.unit:
            units = tuple(map(ceil_div, data.shape, unit))
            counts = slab_shape(units, TASK_BYTES // data.itemsize // int(np.prod(unit)))
            lengths = tuple(count * length for count, length in zip(counts, unit, strict=True))
        return [
            partial(self._assign, piece, part_of(data, piece, region))
            for piece in cut(region, lengths)
        ]

    def flush(self, sync: bool) -> None:
        # A memory map's flush waits for the disk; h5py's only empties the library's cache.
        if hasattr(self._sink.array, "flush") and (
            sync or not isinstance(self._sink.array, np.ndarray)
        ):
            with writing(self._sink.name):
                self._sink.array.flush()

    def _assign(self, region: Region, data: NDArray[Any]) -> None:
        with self._turn, writing(self._sink.name):
            self._sink.array[slices(region) or ...] = data


def array_dtype(target: Any) -> np.dtype[Any]:
    kind = type(target).__name__
    if is_a(target, "h5py", "Dataset") and not target:
        raise InputError("The target dataset's file is closed. Keep it open while the job runs.")
    # Assigning to these may change only the wrapper, and leave the file behind it as it was.
    lazy = is_a(target, "dask.array", "Array") or is_a(target, "xarray", "DataArray")
    if lazy or not all(hasattr(target, name) for name in ("shape", "dtype", "__setitem__")):
        raise UnsupportedError(
            f"A {kind} cannot be a target. Give a location such as 'out.h5::/data', or an "
            "h5py.Dataset, a Zarr array, a memmap or a NumPy array."
        )
    return checked_dtype(f"The target {kind}", target.shape, np.dtype(target.dtype))


def array_sink(target: Any, shape: Shape, dtype: np.dtype[Any]) -> ArraySink:
    own = array_dtype(target)
    name, unit, file, writable = f"open {type(target).__name__}", None, file_of(target), True
    if isinstance(target, np.ndarray):
        writable = target.flags.writeable
        name = str(file or "array in memory")
    elif is_a(target, "h5py", "Dataset"):
        writable = target.file.mode != "r"
        name = f"{file}::{target.name}"
        if target.is_virtual or target.external:
            raise InputError(f"{name} keeps its data in other files. Store to those instead.")
    elif is_a(target, "zarr", "Array"):
        # Two threads that each write part of a chunk or shard would undo each other's work.
        lengths = map(min, target.shards or target.chunks, target.shape)
        unit = tuple(max(1, length) for length in lengths) or None
        writable = not target.read_only
        name = str(file or name)
    if not writable:
        raise InputError(f"The target, {name}, is read-only. Open it for writing.")
    if tuple(target.shape) != shape:
        raise InputError(
            f"The target, {name}, has shape {show_shape(target.shape)}, and the result "
            f"{show_shape(shape)}. They must be equal."
        )
    if own != dtype:
        raise InputError(f"The target, {name}, holds {own}, not {dtype}. Leave out dtype.")
    return ArraySink(
        name=name,
        shape=shape,
        dtype=dtype,
        token=uuid4().hex,
        route="slice assignment",
        unit=unit,
        array=target,
        file=file and Path(os.path.realpath(file)),
    )
