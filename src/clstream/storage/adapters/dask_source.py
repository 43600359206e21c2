"""A dask array can be a source. Each block is computed when a tile first needs it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from math import isnan
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError, JobError
from clstream.graph.io import Cache, Reader, Source
from clstream.graph.regions import Shape
from clstream.storage.adapters.dask_blocks import block_getter
from clstream.storage.io.readers import ChunkReader, Index
from clstream.storage.metadata import checked_dtype


@dataclass(frozen=True, eq=False, kw_only=True)
class DaskSource(Source):
    """This source computes the blocks of a dask array as tiles need them."""

    array: Any

    def open(self, cache: Cache) -> AbstractContextManager[Reader]:
        # Empty blocks hold nothing to read.
        numbers = [[n for n, size in enumerate(sizes) if size] for sizes in self.array.chunks]
        edges = tuple([0, *accumulate(filter(None, sizes))] for sizes in self.array.chunks)
        decode = partial(self._compute_block, block_getter(self.array, self.chunk_bytes), numbers)
        return nullcontext(ChunkReader(cache, self.token, edges, decode))

    def _compute_block(
        self, compute: Callable[[Index], Any], numbers: list[list[int]], place: Index
    ) -> NDArray[Any]:
        index = tuple(map(list.__getitem__, numbers, place))
        which = f"{self.name}: block {index}"
        try:
            result = compute(index)
        except Exception as error:  # The user's own functions run here.
            raise JobError(f"{which} failed: {error!r}") from error
        shape = tuple(sizes[n] for sizes, n in zip(self.array.chunks, index, strict=True))
        return checked_block(result, which, shape, self.dtype)


def checked_block(result: Any, which: str, shape: Shape, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return a block in the shape and type that were declared for it. dask never checks them."""
    try:
        block = np.asarray(result)
    except (TypeError, ValueError, RuntimeError) as error:
        raise JobError(f"{which} is not a NumPy array: {error}") from error
    if block.shape != shape:
        raise JobError(f"{which} has shape {block.shape}, not {shape}. Correct its `chunks`.")
    if np.ma.is_masked(result):
        raise JobError(f"{which} would lose its mask. Fill it with `dask.array.ma.filled`.")
    if block.dtype == dtype:
        return block
    if block.dtype.kind in "biuf" + "c" * (dtype.kind == "c"):
        with np.errstate(invalid="ignore", over="ignore"):
            converted = block.astype(dtype)
        if dtype.kind in "fc" or np.array_equal(converted, block):
            return converted
    raise JobError(f"{which} has type {block.dtype}, not {dtype}. Correct its `dtype`.")


def dask_source(array: Any) -> DaskSource:
    name = f"dask array {array.name}"
    if any(map(isnan, array.shape)):
        raise InputError(f"{name} has blocks of unknown size. Call `compute_chunk_sizes()` on it.")
    shape = tuple(map(int, array.shape))
    return DaskSource(
        name=name,
        shape=shape,
        dtype=checked_dtype(name, shape, array.dtype),
        token=array.name,
        route="computed by dask, block by block",
        chunks=tuple(max(1, *map(int, sizes)) for sizes in array.chunks) or None,
        durable=False,
        array=array,
    )
