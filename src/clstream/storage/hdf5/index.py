"""This module finds where the chunks of an HDF5 dataset are in its file."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from clstream import system
from clstream.errors import JobError
from clstream.graph.regions import Shape, ceil_div
from clstream.storage.hdf5.files import DAMAGE
from clstream.storage.io.cache import LRUCache
from clstream.units import KIB, MIB

Handle = Callable[[], AbstractContextManager[h5py.Dataset]]
ChunkIndex = NDArray[Any]
"""An index has a record for each chunk. A chunk that is not stored has the offset 0."""

_RECORD = np.dtype([("offset", "i8"), ("size", "u4"), ("mask", "u4")])
# Listing more would delay the first tile by over ten seconds.
_MOST_CHUNKS = 1 << 22
_indexes: LRUCache[ChunkIndex] = LRUCache(128 * MIB, lambda index: index.nbytes + KIB)


def can_index(dataset: h5py.Dataset) -> bool:
    """Tell whether HDF5 can list this dataset's chunks, quickly and at the right places."""
    # h5py has this method only if it was built on HDF5 1.10.10, 1.12.3 or later.
    if not hasattr(dataset.id, "chunk_iter"):
        return False
    unlimited = [axis for axis, limit in enumerate(dataset.maxshape) if limit is None]
    # In the newer file formats, HDF5 lists the chunks of such a dataset at the wrong places.
    if len(unlimited) == 1 and unlimited != [0]:
        return False
    # An index may have a slot for every chunk that the dataset could grow to.
    room = tuple(limit or n for limit, n in zip(dataset.maxshape, dataset.shape, strict=True))
    if prod(_grid(room, dataset.chunks)) > _MOST_CHUNKS:
        return False
    return prod(dataset.chunks) * dataset.dtype.itemsize < 1 << 31 and _offsets_are_absolute(
        dataset
    )


def chunk_index(name: str, token: str, handle: Handle) -> ChunkIndex:
    """Return the index of a dataset. A process lists it once, for all its passes and tasks."""

    def make_index() -> ChunkIndex:
        with handle() as dataset:
            try:
                return _list_chunks(dataset)
            except DAMAGE as error:
                raise JobError(
                    f"{name}: its index of chunks is damaged: {error}. "
                    "Copy or write the file again."
                ) from error

    return _indexes.get(token, make_index)


def _list_chunks(dataset: h5py.Dataset) -> ChunkIndex:
    chunks = np.array(dataset.chunks)
    index = np.zeros(_grid(dataset.shape, dataset.chunks), _RECORD)
    batch: list[Any] = []

    def enter() -> None:
        starts, masks, offsets, sizes = map(np.array, zip(*batch, strict=True))
        inside = (starts < dataset.shape).all(axis=1)
        places = tuple((starts[inside] // chunks).T)
        for field, values in (("offset", offsets), ("size", sizes), ("mask", masks)):
            index[field][places] = values[inside]
        batch.clear()

    def note(chunk: Any) -> None:
        batch.append(chunk)
        if len(batch) == 1 << 14:
            enter()

    dataset.id.chunk_iter(note)
    if batch:
        enter()
    return index


def _grid(shape: Shape, chunks: Shape) -> Shape:
    return tuple(map(ceil_div, shape, chunks))


def _offsets_are_absolute(dataset: h5py.Dataset) -> bool:
    """Tell whether offsets count the user block, which older releases of HDF5 leave out."""
    first = dataset.file.userblock_size and dataset.id.chunk_iter(lambda chunk: chunk)
    if not first:
        return True
    stored: bytes = dataset.id.read_direct_chunk(first.chunk_offset)[1]
    # HDF5 relies on the position of its own descriptor, which a read moves on Windows.
    with Path(dataset.file.filename).open("rb") as file:
        return system.read_at(file.fileno(), first.size, first.byte_offset) == stored
