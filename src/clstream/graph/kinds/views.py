"""These nodes rearrange elements: they slice, transpose, pick and concatenate."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from clstream.graph.dtypes import common_type
from clstream.graph.fingerprint import RUNS_WITHOUT_GATHER, digest, tagged
from clstream.graph.io import Source
from clstream.graph.kinds.maps import Map, promoted
from clstream.graph.kinds.windows import Window
from clstream.graph.links import Link, Links
from clstream.graph.mosaic import joined_source
from clstream.graph.nodes import Node, Read, Reread, check_axes, host, node_kind
from clstream.graph.regions import Shape
from clstream.graph.selections import Indices, count_runs, picked_source, runs_of


@node_kind("View", "axes")
class View(Node):
    """A view reads the same elements with other strides. An axis that no link follows repeats
    them."""

    axes: Links

    periodic: ClassVar[bool] = True
    takes_complex: ClassVar[bool] = True

    def links(self, position: int) -> Links:
        return self.axes


@node_kind("Persist", "axes")
class Persist(View):
    """This node equals its input. A pass computes it once, and keeps it for all later passes."""

    @property
    def materialized(self) -> bool:
        return True


@node_kind("Concatenate", "axis starts")
class Concatenate(Node):
    axis: int
    starts: Shape

    takes_complex: ClassVar[bool] = True

    def links(self, position: int) -> Links:
        shift = -self.starts[position]
        return tuple(
            Link(axis, length, low=shift, high=shift) if axis == self.axis else Link(axis, length)
            for axis, length in enumerate(self.inputs[position].shape)
        )


@node_kind("Gather", "axis indices")
class Gather(Reread):
    """This node picks scattered positions along one axis of an input, which is kept first."""

    axis: int
    indices: NDArray[np.int64]

    def source(self, *inputs: Source) -> Source:
        return picked_source(inputs[0], self.axis, self.indices)


def view(x: Node, axes: Sequence[Link], shape: Shape) -> Node:
    axes = tuple(axes)
    if type(x) is View:
        axes = tuple(_composed(inner, axes) for inner in x.axes)
        x = x.inputs[0]
    if shape == x.shape and all(a.is_plain and a.axis == i for i, a in enumerate(axes)):
        return x
    check_axes(shape)
    if x.on_host and np.prod(shape, dtype=float) <= x.size:
        return host("view", _view_on_host, x, shape=shape, dtype=x.dtype, given=[axes, shape])
    return View(name="view", shape=shape, dtype=x.dtype, inputs=(x,), axes=axes)


def _composed(inner: Link, outer: Links) -> Link:
    if inner.axis is None:
        return inner
    link = outer[inner.axis]
    start = inner.low + inner.step * link.low
    return Link(link.axis, inner.length, inner.step * link.step, start, start)


@tagged("_view_on_host")
def _view_on_host(value: NDArray[Any], axes: Links, shape: Shape) -> NDArray[Any]:
    grids = np.indices(shape, sparse=True)
    index = tuple(a.low if a.axis is None else a.low + a.step * grids[a.axis] for a in axes)
    return np.broadcast_to(value[index], shape)


def persist(x: Node, name: str = "persist") -> Node:
    if (x.materialized and not isinstance(x, Reread)) or x.on_host:
        return x
    axes = tuple(map(Link, range(x.ndim), x.shape))
    return Persist(name=name, shape=x.shape, dtype=x.dtype, inputs=(x,), axes=axes)


def transpose(x: Node, order: Sequence[int]) -> Node:
    axes = [Link(order.index(axis), length) for axis, length in enumerate(x.shape)]
    return view(x, axes, tuple(x.shape[axis] for axis in order))


def moveaxis(x: Node, source: int, destination: int) -> Node:
    order = [axis for axis in range(x.ndim) if axis != source]
    return transpose(x, [*order[:destination], source, *order[destination:]])


def broadcast_to(x: Node, shape: Shape) -> Node:
    skipped = len(shape) - x.ndim
    axes = [
        Link(axis if length == shape[axis] else None, length)
        for axis, length in enumerate(x.shape, skipped)
    ]
    return view(x, axes, shape)


def with_new_axes(x: Node, positions: Sequence[int]) -> Node:
    """Add axes of length 1 at `positions` of the result."""
    kept = [axis for axis in range(x.ndim + len(positions)) if axis not in positions]
    shape = [x.shape[kept.index(a)] if a in kept else 1 for a in range(len(kept) + len(positions))]
    return view(x, list(map(Link, kept, x.shape)), tuple(shape))


def concatenate(parts: Sequence[Node], axis: int) -> Node:
    dtype = parts[0].dtype
    if any(part.dtype != dtype for part in parts):
        dtype = common_type(*parts)
    parts = [promoted(part, dtype) for part in [p for p in parts if p.shape[axis]] or parts[:1]]
    if len(parts) == 1:
        return parts[0]
    *starts, length = accumulate((part.shape[axis] for part in parts), initial=0)
    shape = resized(parts[0].shape, axis, length)
    reads = [part for part in parts if isinstance(part, Read)]
    if len(reads) == len(parts):
        source = joined_source([part.source for part in reads], axis)
        revision = max(part.revision for part in reads)
        return replace(reads[0], shape=shape, source=source, revision=revision)
    return Concatenate(
        name="concatenate",
        shape=shape,
        dtype=dtype,
        inputs=tuple(parts),
        axis=axis,
        starts=tuple(starts),
    )


def resized(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def sliced(x: Node, axis: int, span: range) -> Node:
    axes = list(map(Link, range(x.ndim), x.shape))
    start, step = (span.start, span.step if len(span) > 1 else 1) if span else (0, 1)
    axes[axis] = Link(axis, x.shape[axis], step, start, start)
    return view(x, axes, resized(x.shape, axis, len(span)))


_Pick = tuple[Node, int, Indices]


def pick(x: Node, axis: int, indices: Indices) -> Node:
    """Pick positions along one axis. A pick that skips elements moves down towards the sources, so
    that what it skips is neither read nor computed."""
    picked: Node = descend(_move_pick_down, x, axis, indices)
    return picked


def descend(visit: Callable[..., Generator[Any, Any, Any]], *first: Any) -> Any:
    """Return what `visit(*first)` returns. It yields the arguments of further visits, and is sent
    their results. Each visit is made once, and the graph may be deeper than Python's stack."""
    done: dict[str, Any] = {}
    stack = [("", visit(*first))]
    result = None
    while stack:
        key, visiting = stack[-1]
        try:
            request = visiting.send(result)
        except StopIteration as finished:
            result = done[key] = finished.value
            stack.pop()
        else:
            key = digest(*request)
            result = done.get(key)
            if key not in done:
                stack.append((key, visit(*request)))
    return done[""]


def _move_pick_down(x: Node, axis: int, indices: Indices) -> Generator[_Pick, Node, Node]:
    """Yield the picks that `x` needs of its inputs, and receive their results."""
    if not isinstance(indices, range) and count_runs(indices) <= 1:
        indices = runs_of(indices)[0] if len(indices) else range(0)
    if isinstance(indices, range) and (abs(indices.step) == 1 or len(indices) < 2 or x.on_host):
        return sliced(x, axis, indices)
    shape = resized(x.shape, axis, len(indices))
    if x.on_host and len(indices) <= x.shape[axis]:
        return host("view", np.take, x, shape=shape, dtype=x.dtype, given=[indices, axis])
    if isinstance(x, Read):
        return replace(x, shape=shape, source=picked_source(x.source, axis, indices))
    if type(x) is View:
        source, axes = x.inputs[0], list(x.axes)
        for inner, link in enumerate(x.axes):
            if link.axis == axis:
                source = yield source, inner, mapped_by(indices, link)
                axes[inner] = Link(axis, len(indices))
        return view(source, axes, shape)
    if isinstance(x, Map) or (isinstance(x, Window) and axis not in x.window_axes):
        inputs = list(x.inputs)
        for position in range(len(inputs)):
            for inner, link in enumerate(x.links(position) or ()):
                if link.axis == axis:
                    inputs[position] = yield inputs[position], inner, indices
        return replace(x, shape=shape, inputs=tuple(inputs))
    if isinstance(indices, range):
        return sliced(x, axis, indices)
    if count_runs(indices) <= RUNS_WITHOUT_GATHER and not x.materialized:
        return concatenate([sliced(x, axis, run) for run in runs_of(indices)], axis)
    if not x.materialized:
        first = int(indices.min())
        x, indices = sliced(x, axis, range(first, int(indices.max()) + 1)), indices - first
    return Gather(name="pick", shape=shape, dtype=x.dtype, inputs=(x,), axis=axis, indices=indices)


def mapped_by(indices: Indices, link: Link) -> Indices:
    """Return the positions in its input that a view has at `indices`."""
    if not isinstance(indices, range):
        return link.low + link.step * indices
    start, step = link.low + link.step * indices.start, link.step * indices.step
    return range(start, start + step * len(indices), step)
