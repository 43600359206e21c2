"""These nodes split and merge axes.

A reshape takes the first of three ways that is possible. It moves down to the sources, which then
read their files in the new shape. Or it is a copy on the device, whose tiles hold whole rows. Or
its input is kept, and is read again in the new shape.
"""

from collections.abc import Generator
from dataclasses import replace
from math import prod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from clstream.graph.fingerprint import tagged
from clstream.graph.io import Source
from clstream.graph.kinds.maps import Map
from clstream.graph.kinds.reductions import filled
from clstream.graph.kinds.views import View, descend, mapped_by, view
from clstream.graph.kinds.windows import Window
from clstream.graph.links import Link, Links
from clstream.graph.nodes import Deferred, Node, Read, Reread, check_axes, node_kind
from clstream.graph.regions import Shape
from clstream.graph.reshaped import reshaped_source, spliced
from clstream.graph.selections import SMALL_GAP, Indices, count_runs, picked_source


class Regrouping(NamedTuple):
    """A regrouping puts axes of the `new` lengths in the place of one axis, or of two.

    With `indices`, it takes those positions of `axis`, and may lay them out in rows. Without, it
    merges `axis` with the next one.
    """

    axis: int
    indices: Indices | None
    new: Shape

    @property
    def old(self) -> int:
        """The number of axes that it replaces."""
        return 2 if self.indices is None else 1

    def applied(self, items: tuple[Any, ...], new: Any = None) -> tuple[Any, ...]:
        """Return the new shape. Given `new` entries, it does the same for other tuples."""
        return spliced(items, self.axis, self.old, self.new if new is None else new)

    def source(self, base: Source, grid: Shape | None = None) -> Source:
        indices, shape = self.indices, self.applied(base.shape)
        is_all = isinstance(indices, range) and indices == range(base.shape[self.axis])
        if indices is not None and not is_all:
            base = picked_source(base, self.axis, indices)
        return base if base.shape == shape else reshaped_source(base, self.axis, shape, grid)


@node_kind("Regrouped", "regrouping")
class Regrouped(Reread):
    """This node reads a kept array in another shape."""

    regrouping: Regrouping

    def source(self, *inputs: Source) -> Source:
        return self.regrouping.source(inputs[0])


@node_kind("Reshape", "axis")
class Reshape(Node):
    """This node splits `axis` in two on the device, or merges it with the next axis."""

    axis: int

    takes_complex: ClassVar[bool] = True

    @property
    def splits(self) -> bool:
        return self.ndim > self.inputs[0].ndim

    @property
    def row(self) -> int:
        """The length of the second of the two axes."""
        return (self if self.splits else self.inputs[0]).shape[self.axis + 1]

    @property
    def box(self) -> Shape:
        return spliced((1,) * self.ndim, self.axis + self.splits, 1, [self.row])

    def links(self, position: int) -> Links:
        axis, row, shape = self.axis, self.row, self.inputs[0].shape
        own = [Link(axis, shape[axis], row, high=row - 1)]
        if not self.splits:
            own = [Link(axis, shape[axis], divisor=row), Link.whole(row)]
        shift = self.ndim - len(shape)
        others = tuple(Link(a + shift * (a > axis), length) for a, length in enumerate(shape))
        return spliced(others, axis, len(own), own)


def reshape(x: Node, shape: Shape) -> Node:
    """Return the elements of `x` in C order, in a shape that has as many."""
    check_axes(shape)
    if not x.size:
        return filled(shape, 0, x.dtype)
    wanted = [length for length in shape if length > 1]
    x = with_ones(x, tuple(length for length in x.shape if length > 1))
    # Going from the last axis, each one is merged until it can be split to the wanted length.
    for done, length in enumerate(reversed(wanted)):
        while x.shape[axis := x.ndim - done - 1] % length:
            x = _streamed(x, Regrouping(axis - 1, None, (prod(x.shape[axis - 1 : axis + 1]),)))
        if (whole := x.shape[axis]) > length:
            x = _streamed(x, Regrouping(axis, range(whole), (whole // length, length)))
    return with_ones(x, shape)


def with_ones(x: Node, shape: Shape) -> Node:
    """Reshape by adding and removing axes of length 1."""
    places = iter([axis for axis, length in enumerate(shape) if length != 1])
    return view(x, [Link(None if n == 1 else next(places), n) for n in x.shape], shape)


def at_sources(x: Node, regrouping: Regrouping) -> Node | None:
    """Regroup the files and kept arrays behind `x`, or return None if they cannot be read well in
    that way."""
    moved: Node | None = descend(_move_down, x, regrouping)
    return moved


def reread(x: Node, regrouping: Regrouping) -> Node:
    shape = check_axes(regrouping.applied(x.shape))
    return Regrouped(name="reshape", shape=shape, dtype=x.dtype, inputs=(x,), regrouping=regrouping)


def _streamed(x: Node, regrouping: Regrouping) -> Node:
    return at_sources(x, regrouping) or Deferred(
        name="reshape",
        shape=regrouping.applied(x.shape),
        dtype=x.dtype,
        inputs=(x,),
        function=_copied_or_kept,
        arguments=(regrouping,),
        small=False,
    )


@tagged("copied or kept")
def _copied_or_kept(x: Node, regrouping: Regrouping, room: int) -> Node:
    shape = regrouping.applied(x.shape)
    copy = Reshape(name="reshape", shape=shape, dtype=x.dtype, inputs=(x,), axis=regrouping.axis)
    return copy if copy.row * x.dtype.itemsize <= room else reread(x, regrouping)


_Moving = Generator[tuple[Node, Regrouping], Node | None, Node | None]


def _move_down(x: Node, regrouping: Regrouping) -> _Moving:
    """Yield the regroupings that `x` needs of its inputs, and receive their results."""
    if isinstance(x, Read):
        return _regroup_read(x, regrouping)
    if x.materialized:
        return reread(x, regrouping)
    if type(x) is View:
        return (yield from _regroup_view(x, regrouping))
    if isinstance(x, Map):
        return (yield from _regroup_map(x, regrouping))
    axes = range(regrouping.axis, regrouping.axis + regrouping.old)
    if not isinstance(x, Window) or any(axis in axes for axis in x.window_axes):
        return None
    if (moved := (yield x.inputs[0], regrouping)) is None:
        return None
    count = len(regrouping.new)
    return replace(
        x,
        shape=moved.shape,
        inputs=(moved, *x.inputs[1:]),
        taps=x.taps.reshape(regrouping.applied(x.taps.shape, [1] * count)),
        before=regrouping.applied(x.before, [0] * count),
        modes=regrouping.applied(x.modes, ["nearest"] * count),
    )


def _regroup_view(x: View, regrouping: Regrouping) -> _Moving:
    axis, indices, new = regrouping
    old, source = regrouping.old, x.inputs[0]
    inner = [i for i, link in enumerate(x.axes) if link.axis in range(axis, axis + old)]
    links = tuple(
        replace(link, axis=link.axis + len(new) - old) if (link.axis or 0) > axis else link  # type: ignore[operator]
        for link in x.axes
    )
    if inner:
        first = inner[0]
        if indices is not None:
            indices = mapped_by(indices, x.axes[first])
        elif x.axes[first : first + 2] != tuple(Link(a, x.shape[a]) for a in (axis, axis + 1)):
            return None
        if (moved := (yield source, Regrouping(first, indices, new))) is None:
            return None
        own = [Link(axis + i, length) for i, length in enumerate(new)]
        source, links = moved, spliced(links, first, old, own)
    return view(source, links, regrouping.applied(x.shape))


def _regroup_map(x: Map, regrouping: Regrouping) -> _Moving:
    axis, old, inputs = regrouping.axis, regrouping.old, []
    for operand in x.inputs:
        first = axis - (x.ndim - operand.ndim)
        start, stop = max(first, 0), max(first + old, 0)
        lengths, moved = operand.shape[start:stop], None
        if lengths == x.shape[axis : axis + old]:
            moved = yield operand, regrouping._replace(axis=first)
        elif prod(lengths) == 1:
            ones = [1] * len(regrouping.new) * bool(lengths)
            moved = with_ones(operand, spliced(operand.shape, start, len(lengths), ones))
        if moved is None:
            return None
        inputs.append(moved)
    return replace(x, shape=regrouping.applied(x.shape), inputs=tuple(inputs))


def _regroup_read(x: Read, regrouping: Regrouping) -> Node | None:
    source, grid = x.source, None
    if len(regrouping.new) != regrouping.old:
        if stored := source.chunks or source.brick:
            grid = _regrouped_chunks(tuple(map(min, stored, x.shape)), x.shape, regrouping)
            if grid is None:
                return None
        elif source.order == "F" or not _has_long_runs(x, regrouping):
            return None
    return replace(x, shape=regrouping.applied(x.shape), source=regrouping.source(source, grid))


def _regrouped_chunks(chunks: Shape, shape: Shape, regrouping: Regrouping) -> Shape | None:
    """Return the shape that the chunks take, or None if they are no longer boxes."""
    axis, indices, new = regrouping
    length = chunks[axis]
    if indices is None:
        width, row = chunks[axis + 1], shape[axis + 1]
        is_box = width == row or (length == 1 and row % width == 0)
        return regrouping.applied(chunks, [length * width]) if is_box else None
    rows, row = new
    is_run = isinstance(indices, range) and indices.step == 1 and indices.start % length == 0
    if length == 1 or (is_run and (rows == 1 or row % length == 0)):
        return regrouping.applied(chunks, [1, length])
    return (
        regrouping.applied(chunks, [length // row, row]) if is_run and length % row == 0 else None
    )


def _has_long_runs(x: Node, regrouping: Regrouping) -> bool:
    """Return whether the positions can be read without also reading what lies between them."""
    indices = regrouping.indices
    if indices is None or (isinstance(indices, range) and indices.step == 1):
        return True
    stride = prod(x.shape[regrouping.axis + 1 :]) * x.dtype.itemsize
    return stride * len(indices) > SMALL_GAP * count_runs(np.asarray(indices))
