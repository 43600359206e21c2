"""This module runs a user's Python function on each block of an array."""

from collections.abc import Callable, Mapping
from typing import Any
from uuid import uuid4

import numpy as np

from clstream.array import Array, asarray
from clstream.errors import InputError, UnsupportedError
from clstream.graph.builders.arguments import is_sequence, parse_axes, parse_by_axis, whole_number
from clstream.graph.dims import Dims, broadcast_dims
from clstream.graph.dtypes import fitted, parse_dtype
from clstream.graph.kinds import maps, views
from clstream.graph.kinds.blocks import Overlap, blocks
from clstream.graph.kinds.reductions import filled
from clstream.graph.kinds.windows import Mode
from clstream.ops.placement import parse_modes
from clstream.recipes import recorded
from clstream.replay import replayable


@recorded("map_overlap({all})")
@replayable
def map_overlap(
    func: Callable[..., Any],
    *arrays: Any,
    depth: Any = 0,
    boundary: Any = "reflect",
    dtype: Any,
    chunks: Any,
    drop_axis: Any = None,
    new_axis: Any = None,
    token: str | None = None,
) -> Array:
    """Call a Python function on each block of some arrays, once in a job, as dask's does.

    `chunks`, `depth` and `boundary` take one value, one for each axis, or a mapping from some axes.

    >>> def rise(block):
    ...     return np.roll(block, -1) - block
    >>> y = cs.map_overlap(rise, [1, 4, 9, 16], depth=1, dtype="int64", chunks=2)
    >>> y.compute().tolist()
    [3, 5, 7, 0]
    """
    if not callable(func) or not arrays:
        raise UnsupportedError("map_overlap takes a function, and then the arrays for it.")
    if not isinstance(token, str | None):
        raise UnsupportedError(
            f"map_overlap: token must be a text such as 'v1', not {token!r:.40}."
        )
    inputs = [asarray(x) for x in arrays]
    domain = maps.broadcast_shape("map_overlap", [x._node for x in inputs])
    dims = broadcast_dims([(x.shape, x._dims) for x in inputs], domain)
    dropped = () if drop_axis is None else parse_axes(drop_axis, dims)
    follows: list[int | None] = [axis for axis in range(len(dims)) if axis not in dropped]
    added, chunks = _parse_new_axes(new_axis, len(follows), chunks, dropped)
    for position in sorted(added):
        follows.insert(position, None)
    if not domain or not follows:
        raise InputError("map_overlap needs arrays with an axis, and a result that has one.")
    shape = tuple(added[place] if a is None else domain[a] for place, a in enumerate(follows))
    sizes = _parse_per_axis(chunks, dims, "chunks", None)
    depths = _parse_per_axis(depth, dims, "depth", 0)
    boundaries = _parse_per_axis(boundary, dims, "boundary", "reflect")
    overlaps = [
        Overlap(
            length,
            _parse_chunk(None if axis in dropped else sizes[axis], length),
            *_parse_depth(depths[axis]),
            *_parse_boundary(boundaries[axis], inputs),
        )
        for axis, length in enumerate(domain)
    ]
    result_dims = tuple(None if axis is None else dims[axis] for axis in follows)
    if 0 in shape:
        return Array(filled(shape, 0, parse_dtype(dtype)), result_dims)
    if 0 in domain:
        raise InputError("map_overlap cannot drop an axis that is empty.")
    nodes = [views.broadcast_to(x._node, domain) for x in inputs]
    named = token or uuid4().hex
    node = blocks(func, nodes, overlaps, follows, shape, parse_dtype(dtype), named, bool(token))
    return Array(node, result_dims)


def _parse_new_axes(
    new_axis: Any, kept: int, chunks: Any, dropped: tuple[int, ...]
) -> tuple[dict[int, int], Any]:
    """Return the length of each new axis by its position, and the chunks of the input.

    As in dask, `chunks` may describe the result instead, and then it holds the new lengths.
    """
    if new_axis is None:
        return {}, chunks
    given = list(new_axis) if is_sequence(new_axis) or isinstance(new_axis, Mapping) else [new_axis]
    positions = parse_axes(given, (None,) * (ndim := kept + len(given)))
    if isinstance(new_axis, Mapping):
        lengths = list(new_axis.values())
    elif is_sequence(chunks) and len(chunks) == ndim != kept + len(dropped):
        lengths = [chunks[position] for position in positions]
        chunks = [size for position, size in enumerate(chunks) if position not in positions]
        for axis in sorted(dropped):
            chunks.insert(axis, None)
    else:
        lengths = [1] * len(given)
    lengths = [whole_number(length, "The length of a new axis") for length in lengths]
    if min(lengths, default=1) < 1:
        raise InputError(f"map_overlap: a new axis needs at least one element, not {min(lengths)}.")
    return dict(zip(positions, lengths, strict=True)), chunks


def _parse_per_axis(given: Any, dims: Dims, what: str, default: Any) -> list[Any]:
    values = parse_by_axis(given, dims, f"map_overlap: {what}")
    return [values.get(axis, default) for axis in range(len(dims))]


def _parse_chunk(size: Any, length: int) -> int:
    size = -1 if size is None else whole_number(size, "A length in chunks")
    if size < -1 or not size:
        raise InputError(
            "map_overlap: a length in chunks must be at least 1, or -1 for the whole axis, not "
            f"{size}."
        )
    return length if size == -1 else min(size, length)


def _parse_depth(depth: Any) -> tuple[int, int]:
    sides = [whole_number(n, "depth") for n in (depth if is_sequence(depth) else [depth] * 2)]
    if len(sides) != 2 or min(sides) < 0:
        raise InputError(
            f"map_overlap: a depth must be 0 or more, or a pair of such numbers, not {depth!r}."
        )
    return sides[0], sides[1]


def _parse_boundary(boundary: Any, inputs: list[Array]) -> tuple[Mode | None, float]:
    if isinstance(boundary, int | float | np.number):
        for x in inputs:
            fitted(boundary, x.dtype, "boundary")
        return "constant", np.asarray(boundary).item()
    if boundary is None or boundary == "none":
        return None, 0
    return parse_modes("wrap" if boundary == "periodic" else boundary, [0])[0], 0
