"""This module reduces groups of positions along an axis.

Groups of one size are laid out as the rows of a new pair of axes, and an ordinary reduction takes
each row. Each size has its own pass, which reads only the positions of its groups.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.builders import arithmetic
from clstream.graph.kinds import lookups, views
from clstream.graph.kinds.reshapes import Regrouping, at_sources, reread
from clstream.graph.nodes import Node, literal
from clstream.graph.selections import count_runs, runs_of

Reduction = Callable[[Node, int], Node]
"""It removes one axis. Any axes that it adds come first."""


def reduce_groups(
    x: Node, axis: int, codes: NDArray[Any], reduce: Reduction, *, gives_places: bool
) -> tuple[Node, NDArray[np.int64]]:
    """Reduce the positions that share a code. Codes count from 0, and -1 belongs to no group.

    Return the results, with the groups in place of `axis`, and where each code is among them.
    """
    tables = _members_by_size(codes)
    layouts = [_in_rows(axis, members) for members in tables]
    parts = [rows for layout in layouts if (rows := at_sources(x, layout))]
    along = axis
    if len(parts) < len(tables):
        # With the axis first, each position is one run in scratch.
        kept = views.persist(views.moveaxis(x, axis, 0), "groups")
        parts, along = [reread(kept, layout._replace(axis=0)) for layout in layouts], 0
    results = [reduce(part, along + 1) for part in parts]
    if gives_places:
        results = [_placed(*pair, along) for pair in zip(results, tables, strict=True)]
    added = results[0].ndim - x.ndim
    joined = views.moveaxis(views.concatenate(results, added + along), added + along, added + axis)
    return joined, np.argsort(np.concatenate([codes[members[:, 0]] for members in tables]))


def _members_by_size(codes: NDArray[Any]) -> list[NDArray[np.int64]]:
    """Return a table for each size of group, with a row of positions for each group."""
    positions = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    sizes = np.bincount(codes[positions])
    starts = np.cumsum(sizes) - sizes
    return [positions[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)]


def _in_rows(axis: int, members: NDArray[np.int64]) -> Regrouping:
    flat = members.ravel()
    return Regrouping(axis, runs_of(flat)[0] if count_runs(flat) == 1 else flat, members.shape)


def _placed(places: Node, members: NDArray[np.int64], axis: int) -> Node:
    """Turn places within groups into places along the whole axis."""
    shape = views.resized((1,) * places.ndim, axis, len(members))
    starts = literal(np.arange(0, members.size, members.shape[1]).reshape(shape))
    return lookups.take(literal(members.ravel()), arithmetic.add(places, starts))
