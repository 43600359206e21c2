"""This module cuts tiles into chunks, and encodes them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from operator import mul, sub
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.io import chunks_in_a_task
from clstream.graph.regions import (
    Region,
    Shape,
    ceil_div,
    chunk_slices,
    chunks_touching,
    cut,
    dense_strides,
    overlap,
    part_of,
    shape_of,
    size_of,
    slab_shape,
    whole,
)
from clstream.storage.codecs.filters import room_for
from clstream.storage.io.buffers import Bytes, temporary

Codec = Callable[[NDArray[Any], Bytes], Bytes]
"""A codec returns the stored form of a chunk. It may use the buffer that it is given."""


@dataclass(frozen=True)
class Chunking:
    """A Chunking is the grid of an output's chunks, with their codec. A sink's part holds it."""

    shape: Shape
    chunks: Shape
    codec: Codec
    diced_codec: Codec | None = None
    """This codec is for diced chunks, which the device has already shuffled."""
    padded: bool = True
    """If this is set, chunks at the array's edge have the full size. If not, their end is cut."""

    @cached_property
    def grid(self) -> Shape:
        return tuple(map(ceil_div, self.shape, self.chunks))

    @cached_property
    def _strides(self) -> Shape:
        return dense_strides(self.grid)

    def number(self, chunk: Region) -> int:
        """Return a chunk's position in C order."""
        axes = zip(chunk, self.chunks, self._strides, strict=True)
        return sum(span.start // size * stride for span, size, stride in axes)

    def batches(self, region: Region, tile: NDArray[Any]) -> list[Region]:
        """Group the chunks of a tile's region into boxes, one for each task."""
        size = tile.itemsize * (1 if is_deflated(tile) else prod(self.chunks))
        each = chunks_in_a_task(size, tile.nbytes)
        counts = tuple(map(ceil_div, shape_of(region), self.chunks))
        axes = zip(region, counts, self.chunks, strict=True)
        covered = tuple(range(span.start, span.start + n * size) for span, n, size in axes)
        return list(cut(covered, tuple(map(mul, slab_shape(counts, each), self.chunks))))

    def encode(self, batch: Region, region: Region, data: NDArray[Any]) -> dict[Region, memoryview]:
        """Encode chunks of a tile. The bytes are valid until this thread next encodes."""
        inside, chunks = overlap(batch, whole(self.shape)), [*chunks_touching(batch, self.chunks)]
        if data.ndim > len(region):
            grid = data[chunk_slices(batch, region, self.chunks)]
            rows = [grid[place] for place in product(*map(range, grid.shape[:-1]))]
            if is_deflated(data):
                streams = (row["stream"][0, : row["size"][0]].data for row in rows)
                return dict(zip(chunks, streams, strict=True))
            codec = self.diced_codec or self.codec
        else:
            rows, codec = _as_rows(part_of(data, inside, region), batch, self.chunks), self.codec
        outs = temporary("encoded", len(rows) * room_for(rows[0].nbytes)).reshape(len(rows), -1)
        if not self.padded:
            kept = (size_of(overlap(chunk, inside)) for chunk in chunks)
            rows = [row[:size] for row, size in zip(rows, kept, strict=True)]
        return {c: codec(row, out).data for c, row, out in zip(chunks, rows, outs, strict=True)}


def is_deflated(tile: NDArray[Any]) -> bool:
    """Return whether the device has compressed the chunks of a tile."""
    return bool(tile.dtype.names)


def _as_rows(values: NDArray[Any], batch: Region, chunks: Shape) -> list[NDArray[Any]]:
    """Flatten each chunk to a row. Away from the array's edge, this takes one copy at most."""
    if values.shape != shape_of(batch):
        values = np.pad(values, [(0, n) for n in map(sub, shape_of(batch), values.shape)])
    axes = zip(values.shape, chunks, strict=True)
    split = values.reshape([part for length, size in axes for part in (length // size, size)])
    stack = split.transpose(*range(0, split.ndim, 2), *range(1, split.ndim, 2))
    if not stack.flags.c_contiguous:
        packed = temporary("chunks", stack.nbytes).view(stack.dtype).reshape(stack.shape)
        np.copyto(packed, stack)
        stack = packed
    return list(stack.reshape(-1, prod(chunks)))
