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
    if len(cut) < 2 or (run := prod(shortest[cut[-1] :]) * node.dtype.itemsize) >= LONG_RUN:
        return node.shape
    # A part of a brick is still one run if only its first axis is cut, so that axis stays whole.
    brick = list(node.shape)
    for axis in cut[1:]:
        lengths = {tile[axis] for tile in tiles} - {node.shape[axis]}
        bounds = [s.bounds[axis] for s, t in readers if s.lengths(t)[axis] < node.shape[axis]]
        if all(map(_has_no_halo, bounds)) and not any(n % shortest[axis] for n in lengths):
            brick[axis] = shortest[axis]
        else:
            brick[axis] = _side(shortest[axis], written[axis], node.shape[axis])
    piece = prod(map(min, brick[cut[0] :], shortest[cut[0] :])) * node.dtype.itemsize
    return tuple(brick) if piece >= max(_SMALLEST_PIECE, 2 * run) else node.shape


def _has_no_halo(bound: LinkBounds) -> bool:
    return (bound.scale, bound.low, bound.high, bound.reach) == (1, 0, 0, None)


def _side(shortest: int, written: int, length: int) -> int:
    """Return a side so short that readers take little extra. The writer must fill whole bricks."""
    wanted = max(shortest // 4, min(shortest, _SHORTEST_SIDE))
    if written == length:
        return wanted
    return next(side for side in range(wanted, written + 1) if written % side == 0)
