"""These functions look elements up in a table, as in NumPy."""

from typing import Any

import numpy as np

from clstream.array import Array, as_numpy, asarray
from clstream.errors import InputError, UnsupportedError
from clstream.graph.builders.arguments import parse_axis
from clstream.graph.builders.listings import for_host
from clstream.graph.dtypes import BOOL
from clstream.graph.kinds import lookups
from clstream.graph.nodes import Node, host, literal, refuse_complex
from clstream.ops.registry import operation


@operation("per element")
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Array:
    """Tell which elements equal one of `test_elements`, as in NumPy. Comparisons are exact, and
    `test_elements` must fit on the device.

    >>> cs.isin([[7, 2], [3, 7]], [7, 3]).compute().tolist()
    [[True, False], [True, True]]
    """
    if isinstance(test_elements, np.ndarray):
        test_elements = [test_elements]
    x, keys = asarray(element), for_host(flat_table(test_elements, "test_elements"))
    refuse_complex("isin", [x._node, keys])
    answers = host("isin", np.full, shape=keys.shape, dtype=BOOL, given=[keys.shape, not invert])
    return Array(lookups.translate_any(x._node, keys, answers, bool(invert), "isin"), x._dims)


@operation("views")
def take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Array:
    """Pick the elements of `a` at `indices`, as in NumPy. If `a` has one axis and fits on the
    device, `indices` may be a lazy array of any size, such as labels: `a[indices]` does the same.
    An index out of range is an error, unless `mode` is "wrap" or "clip".

    >>> cs.take([10, 20, 30], cs.asarray([[0, 2], [-1, 1]])).compute().tolist()
    [[10, 30], [30, 20]]
    """
    if mode not in ("raise", "wrap", "clip"):
        raise InputError(f"take: mode must be 'raise', 'wrap' or 'clip', not {mode!r:.40}.")
    table = asarray(a) if axis is not None else Array(flat_table(a, "Without an axis, a"))
    along, at = parse_axis(axis or 0, table._dims), asarray(indices)
    if at.dtype.kind == "f" and at.size:
        raise UnsupportedError(f"take: indices must be whole numbers, not {at.dtype}. Use astype.")
    if mode != "raise" and (length := table.shape[along]):
        at = at % length if mode == "wrap" else at.clip(0, length - 1)
    if table.ndim == 1 and (at.ndim > 1 or isinstance(indices, Array)):
        return Array(lookups.take(table._node, at._node), at._dims)
    if at.ndim > 1:
        raise UnsupportedError(
            f"take: from an array of shape {table.shape}, indices can have at most one axis. Take "
            "from each of its columns in turn."
        )
    positions = np.asarray(indices if mode == "raise" else at)
    return table[(*[slice(None)] * along, positions * 1)]


def flat_table(table: Any, what: str) -> Node:
    """Return a table with one axis. One that is in memory may have any shape."""
    if isinstance(table, set | frozenset | range):
        table = sorted(table)
    if isinstance(table, list | tuple):
        return literal(as_numpy(table, what).ravel())
    x = asarray(table.ravel() if isinstance(table, np.ndarray) and table.ndim > 1 else table)
    if x.ndim > 1:
        raise UnsupportedError(f"{what} must have one axis, not the shape {x.shape}.")
    return (x if x.ndim else x[None])._node
