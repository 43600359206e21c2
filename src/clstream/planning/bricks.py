"""A result in scratch is stored in bricks, so that its writer and its readers move long runs."""

from collections.abc import Sequence
from math import prod

from clstream.graph.links import LinkBounds
from clstream.graph.nodes import Node
from clstream.graph.regions import Shape
from clstream.planning.steps import Step
from clstream.units import KIB

LONG_RUN = 512 * KIB
"""A read or a write of this many bytes in one piece needs no bricks."""

# Less than this of a brick in one tile is not worth the work of finding it.
_SMALLEST_PIECE = 32 * KIB
# It is, though, where the runs of a flat array would be this many times shorter.
_GAIN = 16
_SHORTEST_SIDE = 16


def brick_shape(node: Node, written: Shape, readers: Sequence[tuple[Step, Shape]]) -> Shape:
    """Return the shape of the bricks, given the writer's tile and each reader's step and tile.

    Where one brick has the node's own shape, the file is a flat array.
    """
    if node.merged_axes:
        return node.shape
    tiles = [written, *(step.lengths(tile) for step, tile in readers)]
    shortest = tuple(min(lengths) for lengths in zip(*tiles, strict=True))
    cut = [axis for axis, length in enumerate(node.shape) if shortest[axis] < length]
    if not cut or (run := prod(shortest[cut[-1] :]) * node.dtype.itemsize) >= LONG_RUN:
        return node.shape
    # A part of a brick is still a long run if only an early axis is cut, so that may stay whole.
    for first in (cut[0], 0):
        brick = list(node.shape)
        for axis in (axis for axis in cut if axis > first):
            lengths = {tile[axis] for tile in tiles} - {node.shape[axis]}
            bounds = [s.bounds[axis] for s, t in readers if s.lengths(t)[axis] < node.shape[axis]]
            if all(map(_has_no_halo, bounds)) and not any(n % shortest[axis] for n in lengths):
                brick[axis] = shortest[axis]
            else:
                brick[axis] = _side(shortest[axis], written[axis], node.shape[axis])
        piece = prod(map(min, brick[first:], shortest[first:])) * node.dtype.itemsize
        if piece >= max(_SMALLEST_PIECE, 2 * run) or (not first and piece >= _GAIN * run):
            return tuple(brick)
    return node.shape


def _has_no_halo(bound: LinkBounds) -> bool:
    return (bound.scale, bound.low, bound.high, bound.reach) == (1, 0, 0, None)


def _side(shortest: int, written: int, length: int) -> int:
    """Return a side so short that readers take little extra. The writer must fill whole bricks."""
    wanted = max(shortest // 4, min(shortest, _SHORTEST_SIDE))
    if written == length:
        return wanted
    return next(side for side in range(wanted, written + 1) if written % side == 0)
