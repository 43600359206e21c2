"""This node reconstructs slices from their filtered projections."""

from math import prod
from typing import ClassVar

from clstream.graph.links import Link, Links, whole_links
from clstream.graph.nodes import Node, node_kind
from clstream.graph.regions import Shape

SIDE = 32
"""Positions are measured from the middle of squares of this side, so it never changes."""


@node_kind("Backprojection", "order first last circle")
class Backprojection(Node):
    """Each pixel is the sum, over the angles, of a spline of `order` along the detector.

    The inputs are the spline's coefficients (..., angle, detector), the cosine and the sine of each
    angle, and the position of the axis of rotation. Only positions from `first` to `last` count.
    With `circle`, the pixels outside the inscribed circle are 0.
    """

    order: int
    first: int
    last: int
    circle: bool

    takes_dense: ClassVar[bool] = True

    @property
    def box(self) -> Shape:
        return (*[1] * (self.ndim - 2), SIDE, SIDE)

    @property
    def work(self) -> int:
        return self.inputs[0].shape[-2] * max(self.order, 1)

    def lanes(self, lengths: Shape) -> int:
        """Return how many slices a work-item takes at once. They share their positions."""
        return 4 if prod(lengths[:-2]) > 2 else 1

    def work_in(self, lengths: Shape) -> float:
        return self.work * (1 if self.lanes(lengths) > 1 else 2.5)

    def links(self, position: int) -> Links | None:
        shape = self.inputs[position].shape
        if position:
            return whole_links(shape) or None
        return (*map(Link, range(self.ndim - 2), shape), *whole_links(shape[-2:]))
