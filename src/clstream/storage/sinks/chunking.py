"""From tiles to encoded chunks."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.regions import (
    Region,
    Shape,
    ceil_div,
    chunks_touching,
    dense_strides,
    overlap,
    part_of,
    slices,
    whole,
)
from clstream.storage.buffers import temporary
from clstream.units import MIB

_TASK_BYTES = MIB
_MOST_IN_A_TASK = 64


@dataclass(frozen=True)
class Chunking:
    shape: Shape
    chunks: Shape
    codec: Callable[[NDArray[Any]], memoryview]
    """Gives the stored form of a C array, perhaps as a view of it."""
    padded: bool = True
    """Whether chunks at the array's edge are stored at full size."""

    @cached_property
    def grid(self) -> Shape:
        return tuple(map(ceil_div, self.shape, self.chunks))

    @cached_property
    def _strides(self) -> Shape:
        return dense_strides(self.grid)

    def number(self, chunk: Region) -> int:
        """A chunk's place in C order."""
        axes = zip(chunk, self.chunks, self._strides, strict=True)
        return sum(span.start // size * stride for span, size, stride in axes)

    def batches(self, region: Region, itemsize: int) -> list[list[Region]]:
        """The chunks of a region, in groups that are each worth a task."""
        each = max(1, min(_TASK_BYTES // (prod(self.chunks) * itemsize), _MOST_IN_A_TASK))
        chunks = list(chunks_touching(region, self.chunks))
        return [chunks[at : at + each] for at in range(0, len(chunks), each)]

    def encode(self, batch: list[Region], region: Region, data: NDArray[Any]) -> list[memoryview]:
        """The stored form of chunks of a tile, valid until this thread next encodes."""
        size = len(batch) * prod(self.chunks) * data.itemsize
        buffers = temporary("chunks", size).view(data.dtype).reshape(len(batch), *self.chunks)
        encoded = []
        for index, chunk in enumerate(batch):
            inside = overlap(chunk, whole(self.shape))
            values = part_of(data, inside, region)
            if self.padded and inside != chunk:
                buffers[index] = 0
                buffers[index][slices(inside, chunk)] = values
                values = buffers[index]
            elif not values.flags.c_contiguous:
                packed = buffers[index].reshape(-1)[: values.size].reshape(values.shape)
                np.copyto(packed, values)
                values = packed
            encoded.append(self.codec(values))
        return encoded
