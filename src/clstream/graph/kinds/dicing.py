"""A result in the order in which a chunked sink encodes it."""

from math import prod
from operator import mul
from typing import ClassVar

from clstream.graph.io import Dicing
from clstream.graph.nodes import Node, node_kind
from clstream.graph.regions import Shape, ceil_div


@node_kind("Diced", "dicing")
class Diced(Node):
    """Its input's whole chunks, one after another, with zeros past the array's edge."""

    dicing: Dicing

    takes_complex: ClassVar[bool] = True

    @property
    def work(self) -> int:
        """None that a plan should weigh: it is added once the tiles are chosen."""
        return 0

    def counts(self, lengths: Shape) -> Shape:
        """Of the chunks along each axis of a region."""
        return tuple(map(ceil_div, lengths, self.dicing.chunks))

    def padded(self, lengths: Shape) -> Shape:
        return tuple(map(mul, self.counts(lengths), self.dicing.chunks))

    def buffer_bytes(self, lengths: Shape) -> int:
        return prod(self.padded(lengths)) * self.dtype.itemsize
