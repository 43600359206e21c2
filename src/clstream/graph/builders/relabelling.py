"""These functions build the graphs that drop or renumber labels, which may be sparse."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import JobError
from clstream.graph.fingerprint import tagged
from clstream.graph.kinds.lookups import translate
from clstream.graph.late import late, with_length
from clstream.graph.nodes import DType, Node, host_rows
from clstream.graph.records import measured
from clstream.graph.results import Rows

_LONGEST_MAP = 1 << 31


def larger_than(name: str, x: Node, size: int) -> Node:
    """Return `x` with only the labels that more than `size` elements have."""
    labels = _labels(name, x, size)
    return _translated(name, x, labels, labels)


def sequential(name: str, x: Node, first: int) -> tuple[Node, Node, Node]:
    """Return `x` with its labels numbered from `first` on, and the tables that map both ways."""
    old = _labels(name, x, 0)
    new = host_rows(name, _renumbered, old, dtype=x.dtype, given=[name, first])
    forward, inverse = (
        with_length(host_rows(name, _dense_map, *pair, dtype=x.dtype, given=[name]))
        for pair in ((old, new), (new, old))
    )
    return _translated(name, x, old, new), forward, inverse


def _labels(name: str, x: Node, more_than: int) -> Node:
    records, _ = measured(name, x, has_background=False)
    return host_rows(name, _frequent, records, dtype=x.dtype, given=[name, more_than, x.dtype])


def _translated(name: str, x: Node, keys: Node, values: Node) -> Node:
    inputs = [x, with_length(keys), with_length(values)]
    return late(name, _translate, inputs=inputs, given=[name], shape=x.shape, dtype=x.dtype)


@tagged("translate labels")
def _translate(x: Node, keys: Node, values: Node, name: str) -> Node:
    return translate(x, keys, values, 0, name)


@tagged("frequent labels")
def _frequent(records: Rows, name: str, more_than: int, dtype: DType) -> Rows:
    labels = records["label"]
    if len(labels) and labels[0] < 0:
        raise JobError(
            f"{name}: labels cannot be negative, but one is {labels[0]}. Use label first."
        )
    return np.asarray(labels[(labels != 0) & (records["count"][:, 0] > more_than)], dtype)


@tagged("labels in sequence")
def _renumbered(old: Rows, name: str, first: int) -> Rows:
    if len(old) and (last := first + len(old) - 1) > np.iinfo(old.dtype).max:
        raise JobError(
            f"{name}: the new labels go up to {last:,}, which {old.dtype} cannot hold. Convert the "
            "labels to a wider type first, with astype."
        )
    return np.fromiter(range(first, first + len(old)), old.dtype, len(old))


@tagged("dense map of labels")
def _dense_map(keys: Rows, values: Rows, name: str) -> NDArray[Any]:
    if (largest := int(keys.max(initial=0))) >= _LONGEST_MAP:
        raise JobError(
            f"{name}: a map with an entry for every number up to {largest:,} is too large. Use the "
            "map in the other direction."
        )
    table = np.zeros(largest + 1, values.dtype)
    table[keys] = values
    return table
