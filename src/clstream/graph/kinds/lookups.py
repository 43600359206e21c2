"""A lookup replaces each element by an entry of a table."""

from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from clstream.errors import IndexingError
from clstream.graph.builders.statistics import reduction
from clstream.graph.dtypes import type_bounds
from clstream.graph.fingerprint import tagged
from clstream.graph.kinds.maps import cast, number, widened
from clstream.graph.kinds.reductions import filled
from clstream.graph.kinds.views import view, with_new_axes
from clstream.graph.links import Link, Links, broadcast_links, whole_links
from clstream.graph.nodes import DType, Need, Node, host, node_kind

Match = Literal["position", "equal", "below"]


@node_kind("Lookup", "match")
class Lookup(Node):
    """A lookup gives each element of an array one entry of a flat table of values.

    Its inputs are the array, the values, a default, and for a search the sorted keys. The tables
    are on the device whole. An element's entry is the one at its `position`, the one whose key is
    `equal` to it, or the last one whose key is not above it (`below`).
    """

    match: Match

    periodic: ClassVar[bool] = True

    @property
    def work(self) -> int:
        return 4 if self.match == "position" else 4 * self.inputs[1].size.bit_length()

    def links(self, position: int) -> Links | None:
        shape = self.inputs[position].shape
        return whole_links(shape) or None if position else broadcast_links(shape, shape)

    def needs(self) -> list[Need]:
        return [Need(x, self.links(i), dense=i > 0) for i, x in enumerate(self.inputs)]


def take(values: Node, indices: Node) -> Node:
    """Return `values[indices]`. A negative index counts from the end, and one that is out of range
    makes the job fail."""
    if indices.size and not values.size:
        raise IndexingError("take: the table is empty, so every index is out of range.")
    ends = [
        reduction(end, indices, tuple(range(indices.ndim)))
        for end in ("min", "max")
        if indices.size
    ]
    checked = host("take", _check_indices, *ends, shape=(), dtype=values.dtype, given=[values.size])
    return _lookup("take", "position", indices, values, checked if ends else 0)


@tagged("check_indices")
def _check_indices(low: NDArray[Any], high: NDArray[Any], length: int) -> int:
    if not -length <= int(low) <= int(high) < length:
        raise IndexingError(f"Indices from {low} to {high} are out of range for {length} entries.")
    return 0


def translate(x: Node, keys: Node, values: Node, default: Any = 0, name: str = "lookup") -> Node:
    """Give each element the value of the key that equals it, or `default` if there is none.

    `keys` are sorted, and have the type of `x`. Of equal keys, the last one counts.
    """
    return _lookup(name, "equal", x, values, default, keys)


def value_below(x: Node, keys: Node, values: Node, default: Any, name: str) -> Node:
    """Work as `translate` does, with the last key that is not above the element."""
    return _lookup(name, "below", x, values, default, keys)


def translate_any(x: Node, keys: Node, values: Node, default: Any, name: str) -> Node:
    """Work as `translate` does, with keys of any type and in any order. The host sorts them."""
    x = widened(x)
    if keys.size:
        order = host(name, _usable_order, keys, shape=keys.shape, dtype="i8", given=[x.dtype])
        keys = host(name, _picked, keys, order, shape=keys.shape, dtype=x.dtype, given=[0])
        values = host(
            name, _picked, values, order, shape=keys.shape, dtype=values.dtype, given=[default]
        )
    return translate(x, keys, values, default, name)


def is_representable(values: NDArray[Any], dtype: DType) -> NDArray[np.bool]:
    """Tell which of `values` keep their exact value in `dtype`. NaN never does."""

    def is_within(numbers: NDArray[Any], target: DType) -> Any:
        if target.kind == "f" or numbers.dtype.kind == "b":
            return True
        low, high = type_bounds(target)
        wide = numbers.astype("f8") if numbers.dtype.kind == "f" else numbers
        return (wide >= low) & (wide < high + 1)

    with np.errstate(all="ignore"):
        converted = values.astype(dtype)
        is_same = converted.astype(values.dtype) == values
        return np.asarray(is_same & is_within(values, dtype) & is_within(converted, values.dtype))


@tagged("usable_order")
def _usable_order(keys: NDArray[Any], dtype: DType) -> NDArray[Any]:
    """Sort the keys that an element can equal. The last one is repeated to fill the length. If
    there is none, the result is all -1."""
    usable = np.flatnonzero(is_representable(keys, dtype))
    order = usable[np.argsort(keys[usable], kind="stable")]
    return np.append(order, np.full(len(keys) - len(order), order[-1] if len(order) else -1))


@tagged("picked_or_default")
def _picked(table: NDArray[Any], order: NDArray[Any], default: Any) -> NDArray[Any]:
    return table[order] if order[0] >= 0 else np.full(order.shape, default)


def _lookup(name: str, match: Match, x: Node, values: Node, default: Any, *keys: Node) -> Node:
    if not x.size or not values.size:
        return filled(x.shape, default, values.dtype)
    if not x.shape:
        line = _lookup(name, match, with_new_axes(x, [0]), values, default, *keys)
        return view(line, [Link(None, 1)], ())
    assert all(table.dtype == x.dtype and table.shape == values.shape for table in keys)
    wide = widened(values)
    inputs = x, wide, default if isinstance(default, Node) else number(default), *keys
    found = Lookup(name=name, shape=x.shape, dtype=wide.dtype, inputs=inputs, match=match)
    return cast(found, values.dtype)
