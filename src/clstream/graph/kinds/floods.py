"""These nodes flood an image from its markers, in rounds, until nothing changes.

The cost of an element is the lowest water level at which a marker reaches it, and then the number
of steps that the water has taken at that level. Each element takes the label of its cheapest
neighbour, and the lowest label if several cost the same. These rules have exactly one solution, and
applying them in any order leads to it.

The state of a flood is an array of 32-bit words. Along its first axis are an element's height, its
level, its steps and its label. A value of 64 bits takes two words, with the low one first.
"""

from math import prod

import numpy as np
from numpy.typing import NDArray

from clstream.graph.builders.statistics import reduction
from clstream.graph.dtypes import BOOL, FLOAT32, UINT64
from clstream.graph.fingerprint import tagged
from clstream.graph.kinds.maps import Map, cast
from clstream.graph.kinds.views import concatenate, persist, view, with_new_axes
from clstream.graph.late import late
from clstream.graph.links import Link, Links
from clstream.graph.nodes import DType, Node, node_kind
from clstream.graph.regions import Shape, ceil_div, rounded_up

WORD = np.dtype("u4")
MARKER, UNREACHED, MASKED = 0, 2**32 - 2, 2**32 - 1
"""These numbers of steps mark the elements that water does not change, or has not reached."""
SHORTEST_BLOCK = 4
"""A kernel divides its region into blocks, which are at least this long on each axis."""


@node_kind("Flood", "neighbours height_words")
class Flood(Node):
    """This is a state after the rules have been applied many times within each tile.

    Unlike the value of any other node, this one depends on the tiles: larger ones come closer to
    the solution. But under any tiling, it equals its input exactly if that is the solution.
    """

    neighbours: NDArray[np.int8]
    """Each row is the offset of an element from which water can come."""
    height_words: int

    @property
    def label_words(self) -> int:
        return self.shape[0] - 2 * self.height_words - 1

    @property
    def cell_bytes(self) -> int:
        """The size of one element's words, as a struct in the kernel."""
        return rounded_up(4 * self.shape[0], 8)

    @property
    def work(self) -> int:
        return 16 * (len(self.neighbours) + 1)

    @property
    def halo(self) -> Shape:
        """Tiles overlap, so that water can enter the next tile and come back within one round."""
        flows = [bool(column.any()) for column in self.neighbours.T]
        return (0, *((4 if sum(flows) <= 3 else 2) * along for along in flows))

    @property
    def box(self) -> Shape:
        return (self.shape[0], *[1] * (self.ndim - 1))

    def links(self, position: int) -> Links:
        axes = enumerate(zip(self.shape, self.halo, strict=True))
        return tuple(Link(axis, length, low=-halo, high=halo) for axis, (length, halo) in axes)

    def temporaries(self, lengths: Shape) -> dict[str, int]:
        axes = list(zip(lengths, self.halo, self.shape, strict=True))[1:]
        padded = [min(length + 2 * halo, limit + 2) for length, halo, limit in axes if limit > 1]
        blocks = prod(ceil_div(length, SHORTEST_BLOCK) + 2 for length in padded)
        return {"cells": prod(padded) * self.cell_bytes, "blocks": 4 * max(blocks, 3)}


def watershed(image: Node, markers: Node, mask: Node | None, neighbours: NDArray[np.int8]) -> Node:
    """Return the label that reaches each element, or 0. All the arrays have the same shape."""
    heights = _words(_sortable(image))
    state = persist(_flooded(_first_state(heights, markers, mask), neighbours, len(heights)))
    return _add_round(state, neighbours, len(heights), markers.dtype)


def _flooded(state: Node, neighbours: NDArray[np.int8], height_words: int) -> Node:
    return Flood(
        name="watershed",
        shape=state.shape,
        dtype=WORD,
        inputs=(state,),
        neighbours=neighbours,
        height_words=height_words,
    )


def _add_round(state: Node, neighbours: NDArray[np.int8], height_words: int, dtype: DType) -> Node:
    """Add a pass that computes the next state, and finds whether that differs from `state`."""
    flooded = _flooded(state, neighbours, height_words)
    changes = _map("{0} != {1}", [flooded, state], BOOL)
    return late(
        "watershed",
        _after_round,
        awaited=[reduction("any", changes, tuple(range(state.ndim)))],
        guess=[False],
        inputs=[persist(flooded)],
        given=[neighbours, height_words, dtype],
        shape=state.shape[1:],
        dtype=dtype,
    )


@tagged("after a round of a watershed")
def _after_round(
    has_changed: NDArray[np.bool],
    state: Node,
    neighbours: NDArray[np.int8],
    height_words: int,
    dtype: DType,
) -> Node:
    if has_changed:
        return _add_round(state, neighbours, height_words, dtype)
    words = [_plane(state, index) for index in range(2 * height_words + 1, state.shape[0])]
    return cast(words[0] if len(words) == 1 else _map("upsample({1}, {0})", words, UINT64), dtype)


def _first_state(heights: list[Node], markers: Node, mask: Node | None) -> Node:
    is_marker = cast(markers, BOOL)
    steps = _map(f"{{0}} ? {MARKER}u : {UNREACHED}u", [is_marker])
    if mask is not None:
        steps = _map(f"{{0}} ? {{1}} : {MASKED}u", [cast(mask, BOOL), steps])
    levels = [_map(f"{{0}} == {MARKER} ? {{1}} : ~0u", [steps, word]) for word in heights]
    labels = [_map(f"{{0}} == {MARKER} ? {{1}} : 0", [steps, word]) for word in _words(markers)]
    return concatenate([with_new_axes(x, [0]) for x in (*heights, *levels, steps, *labels)], 0)


def _sortable(image: Node) -> Node:
    """Return unsigned integers in the order of the image's values. NaN is the highest."""
    dtype, bits = (UINT64, "ulong") if image.dtype.itemsize == 8 else (WORD, "uint")
    sign = f"(({bits})1 << {8 * dtype.itemsize - 1})"
    if image.dtype.kind == "f":
        raw = f"as_{bits}({{0}})"
        code = f"isnan({{0}}) ? ~({bits})0 : {{0}} < 0 ? ~{raw} : {raw} | {sign}"
        return _map(code, [image if dtype == UINT64 else cast(image, FLOAT32)], dtype)
    return _map(f"({bits}){{0}} ^ {sign}", [image], dtype) if image.dtype.kind == "i" else image


def _words(x: Node) -> list[Node]:
    return [_map(f"(uint)({{0}} >> {shift})", [x]) for shift in range(0, 8 * x.dtype.itemsize, 32)]


def _plane(state: Node, index: int) -> Node:
    others = map(Link, range(state.ndim - 1), state.shape[1:])
    return view(state, [Link(None, state.shape[0], 1, index, index), *others], state.shape[1:])


def _map(code: str, inputs: list[Node], dtype: DType = WORD) -> Node:
    return Map(
        name="watershed",
        shape=inputs[0].shape,
        dtype=dtype,
        inputs=tuple(inputs),
        code=code,
        operand_types=tuple(x.dtype for x in inputs),
    )
