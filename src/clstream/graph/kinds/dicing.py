"""These nodes put a result into the form in which a chunked sink stores it."""

from functools import cached_property
from math import prod
from operator import mul
from typing import ClassVar, NamedTuple, Self

import numpy as np

from clstream.graph.io import Dicing
from clstream.graph.nodes import DType, Node, node_kind
from clstream.graph.regions import Shape, ceil_div, rounded_up
from clstream.units import KIB

LANES = 256
"""This many work-items compress a segment, each one stretch of it."""

_SMALLEST_PLANE, _LARGEST_SEGMENT, _SHORTEST_STRETCH = 4 * KIB, 128 * KIB, 512
_LONGEST_MATCH, _LONGEST_STORED, _STORED_HEADER, _WRAPPING = 258, 65535, 5, 24


@node_kind("Diced", "dicing")
class Diced(Node):
    """This node has its input's whole chunks, one after another, with zeros past the edge."""

    dicing: Dicing

    takes_complex: ClassVar[bool] = True

    @property
    def work(self) -> int:
        """The plan counts no work for this node, because it is added after the tiles are chosen."""
        return 0

    @property
    def row(self) -> DType:
        """The type of what its buffer holds for one chunk."""
        return np.dtype((self.dtype, (prod(self.dicing.chunks),)))

    def counts(self, lengths: Shape) -> Shape:
        """Return the number of chunks along each axis of a region."""
        return tuple(map(ceil_div, lengths, self.dicing.chunks))

    def padded(self, lengths: Shape) -> Shape:
        return tuple(map(mul, self.counts(lengths), self.dicing.chunks))

    def buffer_bytes(self, lengths: Shape) -> int:
        return prod(self.counts(lengths)) * self.row.itemsize


class Segments(NamedTuple):
    """This says how a chunk is divided for compression. Sizes are in bytes."""

    chunk: int
    plane: int
    """No segment crosses from one plane of shuffled bytes to the next, because their contents
    differ."""
    in_plane: int
    segment: int
    stretch: int
    block_room: int
    """The most that a segment takes when it is compressed."""
    stream_room: int
    """The most that a chunk takes, with its size, its header and its checksum."""

    @classmethod
    def of(cls, chunk: int, planes: int) -> Self:
        plane = chunk // planes if chunk // planes >= _SMALLEST_PLANE else chunk
        in_plane = ceil_div(plane, _LARGEST_SEGMENT)
        segment = ceil_div(plane, in_plane)
        # A match ends with its stretch, so a stretch is made of the longest matches.
        stretch = rounded_up(max(ceil_div(segment, LANES), _SHORTEST_STRETCH), _LONGEST_MATCH)
        block_room = rounded_up(segment + _STORED_HEADER * ceil_div(segment, _LONGEST_STORED), 8)
        stream_room = chunk // plane * in_plane * block_room + _WRAPPING
        return cls(chunk, plane, in_plane, segment, stretch, block_room, stream_room)

    @property
    def in_chunk(self) -> int:
        return self.chunk // self.plane * self.in_plane


@node_kind("Deflated", "dicing")
class Deflated(Diced):
    """This node compresses each chunk of its input, into a space of fixed size."""

    @cached_property
    def segments(self) -> Segments:
        size = self.dtype.itemsize
        return Segments.of(prod(self.dicing.chunks) * size, size if self.dicing.shuffle else 1)

    @property
    def row(self) -> DType:
        stream = np.uint8, (self.segments.stream_room - 4,)
        return np.dtype(([("size", np.uint32), ("stream", stream)], (1,)))

    def temporaries(self, lengths: Shape) -> dict[str, int]:
        count, segments = prod(self.counts(lengths)), self.segments
        return {
            "chunks": count * segments.chunk + 16,  # Bytes are loaded in whole words.
            "tokens": count * segments.chunk * 2,
            "blocks": count * segments.in_chunk * segments.block_room,
            "summaries": count * segments.in_chunk * 8,
        }
