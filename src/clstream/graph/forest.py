"""This module does union-find on the host, for millions of pairs at once."""

import numpy as np
from numpy.typing import NDArray

_Indices = NDArray[np.intp]


def roots_after_joining(count: int, first: _Indices, second: _Indices) -> _Indices:
    """Return, for each of `count` items, the smallest item that the pairs connect it to.

    In each round, every root that has a smaller root as a partner is put under the smallest one.
    That at least halves the number of unfinished sets in every two rounds.
    """
    parent = np.arange(count)
    while len(first):
        high = np.maximum(first, second)
        np.minimum.at(parent, high, np.minimum(first, second))
        _point_at_roots(parent, high)
        first, second = parent[first], parent[second]
        differ = first != second
        first, second = first[differ], second[differ]
    _point_at_roots(parent, np.flatnonzero(parent != np.arange(count)))
    return parent


def _point_at_roots(parent: _Indices, items: _Indices) -> None:
    """Halve the paths of these items until each has its root as its parent."""
    while len(items):
        above = parent[items]
        parent[items] = further = parent[above]
        items = items[above != further]
