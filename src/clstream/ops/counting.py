"""These functions count or list elements."""

from typing import Any

import numpy as np

from clstream.array import Array, as_numpy, asarray, operand
from clstream.errors import InputError, UnsupportedError
from clstream.graph.builders import histograms, listings
from clstream.graph.builders.arguments import finite_number, is_sequence, whole_number
from clstream.graph.builders.statistics import with_an_axis
from clstream.graph.dims import broadcast_dims
from clstream.graph.dtypes import FLOAT64
from clstream.graph.nodes import Node, host, literal
from clstream.ops.registry import operation

MAX_BINS = 1 << 24
_LONGEST_PADDING = 1 << 31


@operation("reductions")
def histogram(a: Any, bins: Any = 10, range: Any = None) -> tuple[Array, Array]:
    """Count the elements in each bin, and return the exact counts and the edges of the bins. `bins`
    is a number of even bins over `range`, or the edges. Unlike in NumPy, it skips NaN and infinity,
    its edges are always float64, and it has no `weights` or `density`.

    >>> counts, edges = cs.compute(*cs.histogram([1, 2, 2, 4], bins=2, range=(0, 4)))
    >>> counts.tolist(), edges.tolist()
    ([1, 3], [0.0, 2.0, 4.0])
    """
    x = _elements(a)
    if is_sequence(bins) or (isinstance(bins, Array) and bins.ndim):
        edges = _parse_edges(bins)
    else:
        ends = None if range is None else histograms.pair(*range_ends(range, "range"))
        if is_sequence(range) and not any(isinstance(end, Array) for end in range):
            histograms.check_range(*map(float, range))
        edges = histograms.even_edges(x, bin_count(bins), ends)
    return Array(histograms.histogram(x, edges)), Array(edges)


@operation("reductions")
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Array:
    """Count how often each number from 0 to the largest occurs, or add up its `weights` in float64.
    The result has at least `minlength` entries. Unlike in NumPy, `x` may have any number of axes,
    and rounding errors do not add up. For sparse labels, use `regionprops_table`.

    >>> cs.bincount([[0, 3], [3, 1]]).compute().tolist()
    [1, 1, 0, 2]
    """
    arrays = [asarray(x)] + ([] if weights is None else [asarray(weights)])
    shape, least = arrays[0].shape, whole_number(minlength, "minlength")
    if arrays[0].dtype.kind == "f" and arrays[0].size:
        raise UnsupportedError(f"bincount counts integers, not {arrays[0].dtype}. Use astype.")
    if arrays[-1].shape != shape:
        raise InputError(
            f"bincount: x has shape {shape}, and weights {arrays[-1].shape}. They need the same "
            "shape."
        )
    if not 0 <= least <= _LONGEST_PADDING:
        raise InputError(f"bincount: minlength must be from 0 to 2**31, not {least}.")
    broadcast_dims([(a.shape, a._dims) for a in arrays], shape)
    numbers, *values = map(_elements, arrays)
    return Array(listings.bincount(numbers, values[0] if values else None, least))


@operation("reductions")
def argwhere(a: Any) -> Array:
    """List the coordinates of the elements that are not zero, with a row for each, in C order.
    The list must fit in `host_memory`.

    >>> cs.argwhere([[0, 7], [5, 0]]).compute().tolist()
    [[0, 1], [1, 0]]
    """
    return Array(listings.argwhere(asarray(a)._node))


def range_ends(ends: Any, what: str) -> tuple[Node, Node]:
    """Return the two ends of a range as nodes. Each is a single number, and may be lazy."""
    if not (is_sequence(ends) or (isinstance(ends, Array) and ends.ndim)) or len(ends) != 2:
        raise UnsupportedError(f"{what} must be a pair such as (0, 255), not {ends!r:.60}.")
    for end in ends:
        if not isinstance(end, Array) or end.ndim:
            finite_number(end, f"Each end of {what}")
    return operand(ends[0])._node, operand(ends[1])._node


def _elements(a: Any) -> Node:
    x = asarray(a)._node
    return with_an_axis(x, tuple(range(x.ndim)))[0]


def bin_count(bins: Any) -> int:
    count = whole_number(bins, "The number of bins")
    if not 1 <= count <= MAX_BINS:
        raise InputError(f"A histogram must have from 1 to 2**24 bins, not {count}.")
    return count


def _parse_edges(bins: Any) -> Node:
    bin_count(len(bins) - 1)
    if isinstance(bins, Array) and bins.ndim == 1 and bins._node.on_host:
        return host("edges", histograms.rising, bins._node, shape=bins.shape, dtype=FLOAT64)
    return literal(histograms.rising(as_numpy(bins, "bins")).astype(np.float64))
