"""These nodes sample a spline at positions between the elements of an array."""

from dataclasses import field
from math import prod
from typing import Any

from clstream.graph.dtypes import float_type
from clstream.graph.links import Link, Links, broadcast_links, whole_links
from clstream.graph.nodes import DType, Node, node_kind
from clstream.graph.regions import Shape, whole
from clstream.graph.sampling import AffineLink, Mode, Row, Survey, SurveyedLink


@node_kind(None)
class Resample(Node):
    """This node samples a spline. Its inputs begin with the coefficients and the value outside.

    Each axis of the first input has an order, and `padding` elements before position 0.
    """

    orders: Shape
    padding: Shape
    mode: Mode

    @property
    def sample_type(self) -> DType:
        """The type of a sample. At order 0 an element is copied, so it keeps its type."""
        return float_type(self.inputs[0]) if any(self.orders) else self.inputs[0].dtype

    @property
    def work(self) -> int:
        return 3 * prod(order + 1 for order in self.orders) + 12 * len(self.orders)

    def _link_settings(self, axis: int) -> dict[str, Any]:
        return {
            "axis": None,
            "length": self.inputs[0].shape[axis],
            "wraps": "wrap" in self.mode,
            "order": self.orders[axis],
            "mode": self.mode,
            "padding": self.padding[axis],
            "shape": self.shape,
        }


@node_kind("Affine", "orders padding mode rows")
class Affine(Resample):
    """This node samples along an affine map. Each row gives the position on one axis of the
    input."""

    rows: tuple[Row, ...]

    def links(self, position: int) -> Links | None:
        return None if position else tuple(map(self._link, range(len(self.rows))))

    def _link(self, axis: int) -> Link:
        """Return the link of one axis. An axis that is only sliced gets an ordinary link, so that
        it keeps its chunks and slabs."""
        row, length = self.rows[axis], self.inputs[0].shape[axis]
        low, high = row.ends(whole(self.shape))
        earlier = (other for other in self.rows[:axis] if other.is_whole)
        is_shared = any(other.axes == row.axes for other in earlier)
        is_sliced = row.is_whole and len(row.axes) < 2 and low >= 0 and high < length
        if self.orders[axis] or is_shared or not is_sliced:
            return AffineLink(**self._link_settings(axis), row=row)
        start = int(row.ends(whole((1,) * self.ndim))[0])
        along = row.axes[0] if row.axes else None
        return Link(along, length, int(sum(row.factors)), start, start)


@node_kind("Warp", "orders padding mode cell")
class Warp(Resample):
    """This node samples at positions that its last inputs give, one for each axis of the first.

    With `surveys` of them, a tile needs only a box of the first input. With a `cell`, that input is
    cut into cells, and the result has a first axis for each of its axes. An element then has its
    bits in the cell that holds its first tap, and 0 in all others.
    """

    cell: Shape = ()
    surveys: tuple[Survey, ...] = field(default=(), compare=False)

    def links(self, position: int) -> Links | None:
        shape = self.inputs[position].shape
        if position:
            return broadcast_links(shape, self.shape) if shape else None
        if self.cell:
            return tuple(map(self._cell_link, range(len(shape))))
        settings = map(self._link_settings, range(len(shape)))
        pairs = zip(settings, self.surveys, strict=False)
        return tuple(SurveyedLink(**s, survey=survey) for s, survey in pairs) or whole_links(shape)

    def _cell_link(self, axis: int) -> Link:
        length, side, order = self.inputs[0].shape[axis], self.cell[axis], self.orders[axis]
        if side == length:
            return Link.whole(length)
        return Link(axis, length, side, -order, side + order - 1, self.mode == "grid-wrap")
