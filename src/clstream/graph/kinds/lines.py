"""These nodes work along one axis: they sort lines, add them up, and pick from them."""

from functools import partial
from math import prod
from typing import ClassVar, Literal

from clstream.errors import IndexingError, InputError
from clstream.graph.checks import Check
from clstream.graph.dtypes import FLOAT32, INT64, UINT64, is_complex, is_float
from clstream.graph.kinds.maps import by_parts, cast, widened
from clstream.graph.kinds.reductions import filled
from clstream.graph.kinds.views import broadcast_to, persist, resized
from clstream.graph.links import Link, Links
from clstream.graph.nodes import DType, Node, node_kind
from clstream.graph.regions import Shape, ceil_div

LONGEST_LINE = 1 << 28
"""Kernels index with 32-bit integers, so a line that they take whole is shorter than this."""

# These two decide the order of a running sum's additions, so they never change.
_LONGEST_SCAN = 2048
_SCAN_BLOCK = 256

_OUT_OF_RANGE = Check(
    "index", "take_along_axis: an index is out of range for its axis.", error=IndexingError
)


@node_kind(None)
class AlongAxis(Node):
    """This node's kernel sees its tile as a C array of three axes: before, `axis`, and after."""

    axis: int

    takes_dense: ClassVar[bool] = True

    def runs(self, lengths: Shape) -> tuple[int, int, int]:
        return prod(lengths[: self.axis]), lengths[self.axis], prod(lengths[self.axis + 1 :])


@node_kind("Sort", "axis gives_order")
class Sort(AlongAxis):
    """This node sorts each line. Equal elements keep their order, and NaN comes last."""

    gives_order: bool
    """Whether the result holds the positions of the sorted elements, and not their values."""

    @property
    def box(self) -> Shape:
        return resized((1,) * self.ndim, self.axis, self.shape[self.axis])

    @property
    def work(self) -> int:
        return 24 * self.shape[self.axis].bit_length()

    def temporaries(self, lengths: Shape) -> dict[str, int]:
        sizes = {"values": self.inputs[0].dtype.itemsize} | (
            {"order": 4} if self.gives_order else {}
        )
        return {f"{name} {n}": prod(lengths) * size for name, size in sizes.items() for n in (0, 1)}


@node_kind("Scan", "axis length gives real")
class Scan(AlongAxis):
    """This node adds up each block of `length` elements along an axis, in the type `real`.

    It gives the running `sums`, each block's `totals`, or the `carries` that precede each element.
    A second input has the carry into each block. Totals and carries of `float32` hold their
    rounding error as well, as two floats in a `uint64`.
    """

    length: int
    gives: Literal["sums", "totals", "carries"]
    real: DType

    @property
    def box(self) -> Shape:
        return resized((1,) * self.ndim, self.axis, 1 if self.gives == "totals" else self.length)

    @property
    def work(self) -> int:
        return 8 * (self.length if self.gives == "totals" else 1)

    def links(self, position: int) -> Links:
        shape = self.inputs[position].shape
        links = list(map(Link, range(self.ndim), shape))
        if position:
            links[self.axis] = Link(self.axis, shape[self.axis], divisor=self.length)
        elif self.gives == "totals":
            links[self.axis] = Link(self.axis, shape[self.axis], self.length, high=self.length - 1)
        return tuple(links)


@node_kind("TakeAlong", "axis")
class TakeAlong(Node):
    """Each element is the one of the first input's line that the second input names."""

    axis: int

    @property
    def work(self) -> int:
        return 4

    def links(self, position: int) -> Links:
        shape = self.inputs[position].shape
        links = list(map(Link, range(self.ndim), shape))
        if not position:
            links[self.axis] = Link.whole(shape[self.axis])
        return tuple(links)


def sort(x: Node, axis: int, *, gives_order: bool) -> Node:
    name, wide = "argsort" if gives_order else "sort", widened(x)
    if not x.size or x.shape[axis] == 1:
        return filled(x.shape, 0, INT64) if gives_order else x
    check_line(name, x.shape[axis])
    dtype = INT64 if gives_order else wide.dtype
    node = Sort(
        name=name, shape=x.shape, dtype=dtype, inputs=(wide,), axis=axis, gives_order=gives_order
    )
    return node if gives_order else cast(node, x.dtype)


def cumsum(x: Node, axis: int) -> Node:
    if is_complex(x):
        return by_parts(partial(cumsum, axis=axis), x)
    x = widened(x)
    real = x.dtype if is_float(x) else UINT64 if x.dtype.kind == "u" else INT64
    return _scan(x, axis, "sums", real) if x.size else filled(x.shape, 0, real)


def _scan(x: Node, axis: int, gives: Literal["sums", "carries"], real: DType) -> Node:
    """Add up each line. A long line is cut into blocks, and earlier passes find the sum before each
    block."""
    whole, inner = x.shape[axis], UINT64 if real == FLOAT32 else real
    length = whole if whole <= _LONGEST_SCAN else _SCAN_BLOCK

    def node(gives: Literal["sums", "totals", "carries"], count: int, *carries: Node) -> Node:
        return Scan(
            name="cumsum",
            shape=resized(x.shape, axis, count),
            dtype=real if gives == "sums" else inner,
            inputs=(x, *carries),
            axis=axis,
            length=length,
            gives=gives,
            real=real,
        )

    if length == whole:
        return node(gives, whole)
    totals = persist(node("totals", ceil_div(whole, length)), "totals")
    return node(gives, whole, persist(_scan(totals, axis, "carries", real), "carries"))


def take_along(x: Node, indices: Node, axis: int) -> Node:
    """Pick from each line of `x`. `indices` has the same number of axes, and the two broadcast
    along all but `axis`."""
    name = "take_along_axis"
    lengths = (a if b == 1 else b for a, b in zip(x.shape, indices.shape, strict=True))
    shape = resized(tuple(lengths), axis, indices.shape[axis])
    if not prod(shape):
        return filled(shape, 0, x.dtype)
    if not x.shape[axis]:
        raise IndexingError(f"{name}: the axis is empty, so every index is out of range.")
    check_line(name, x.shape[axis])
    inputs = broadcast_to(x, resized(shape, axis, x.shape[axis])), broadcast_to(indices, shape)
    return TakeAlong(
        name=name, shape=shape, dtype=x.dtype, inputs=inputs, axis=axis, checks=(_OUT_OF_RANGE,)
    )


def check_line(name: str, length: int) -> None:
    if length >= LONGEST_LINE:
        raise InputError(
            f"{name} takes whole lines to the device, so its axis must have fewer than 2**28 "
            f"elements. This one has {length:,}."
        )
