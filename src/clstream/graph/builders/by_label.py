"""This module builds SciPy's statistics by label. Each has an entry for every label in an index."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError
from clstream.graph.builders import arithmetic, logic
from clstream.graph.builders.histograms import least_members
from clstream.graph.dtypes import FLOAT64, INT64, UINT64, is_float
from clstream.graph.fingerprint import tagged
from clstream.graph.kinds.lookups import is_representable, translate_any, value_below
from clstream.graph.kinds.maps import cast, mapped, number, widened
from clstream.graph.kinds.measures import Quantity
from clstream.graph.kinds.quantiles import values_of
from clstream.graph.kinds.reductions import filled
from clstream.graph.nodes import DType, Node, host, literal
from clstream.graph.records import RecordFormat, Records, measured
from clstream.graph.results import Rows

# With more objects than this, a median counts 4 bits a pass and not 8, to save host memory.
_FEW_OBJECTS = 1024
_NEEDS: dict[str, Quantity] = {
    **dict.fromkeys(("sum", "mean"), "sum"),
    **dict.fromkeys(("variance", "deviation"), "squares"),
    "weighted_centre": "weighted",
    **{name: name for name in ("min", "max", "argmin", "argmax")},
}


@dataclass(frozen=True)
class Groups:
    """This says which elements belong to each entry of a result."""

    labels: Node
    """Integers, in the shape of the values."""
    index: Node
    """The labels that are wanted, on the host and in the shape of the result."""
    has_background: bool
    """Whether the index is known to hold no label below 1."""

    def flat_index(self) -> Node:
        size = self.index.size
        return host("index", np.ravel, self.index, shape=(size,), dtype=self.index.dtype)

    def spread(self, entries: Node, default: Any) -> Node:
        """Give each element the entry of its label, from a flat table in the order of the index."""
        return translate_any(self.labels, self.flat_index(), entries, default, "index")

    def numbers(self) -> Node:
        """Number the wanted labels from 1. A label that is wanted twice has one number."""
        return host("index", _numbers, self.index, shape=(self.index.size,), dtype=INT64)


def statistics(name: str, values: Node, groups: Groups, wanted: list[str]) -> list[Node]:
    """Return a node for each of the `wanted` attributes of `Records`. They share one measure."""
    needs = [_NEEDS[what] for what in wanted]
    records, layout = measured(name, groups.labels, values, needs, groups.has_background)
    nodes: list[Node] = []
    for what in wanted:
        example = getattr(Records(np.empty(0, records.dtype), layout), what)
        dtype = values.dtype if what in ("min", "max") else example.dtype
        shape, given = (*groups.index.shape, *example.shape[1:]), [name, layout, what]
        nodes.append(
            host(name, _entries, records, groups.index, shape=shape, dtype=dtype, given=given)
        )
    return nodes


def _find(labels: NDArray[Any], index: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.bool]]:
    """Return where the entries of `index` are in the sorted `labels`, and which were found."""
    wanted, labels = index.ravel().astype(labels.dtype), np.ascontiguousarray(labels)
    places = np.searchsorted(labels, wanted)
    found = is_representable(index.ravel(), labels.dtype) & (places < len(labels))
    found[found] = labels[places[found]] == wanted[found]
    return places[found], found


@tagged("entries_by_label")
def _entries(rows: Rows, index: NDArray[Any], name: str, layout: RecordFormat, what: str) -> Any:
    places, found = _find(rows["label"], index)
    is_choice = what.endswith(("min", "max"))
    if is_choice and not index.ndim and not found[0]:
        raise InputError(f"{name}: no element has that label, so there is none to choose from.")
    values = getattr(Records(rows.take(places), layout), what)
    absent = 0 if is_choice or what == "sum" else np.nan
    entries = np.full((index.size, *values.shape[1:]), absent, values.dtype)
    entries[found] = values
    return entries


@tagged("numbers_of_labels")
def _numbers(index: NDArray[Any]) -> NDArray[Any]:
    return np.unique(index.ravel(), return_inverse=True)[1] + 1


def _counts(name: str, owners: Node, bins: int, bin_: Node, counts: Node) -> Node:
    """Count the elements of each pair of an object's number and a bin, where `counts` is true."""
    pairs = arithmetic.add(arithmetic.multiply(owners, number(bins)), cast(bin_, INT64))
    is_wanted = logic.UFUNCS["logical_and"](counts, owners)
    return measured(name, logic.where(is_wanted, pairs, number(0)))[0]


def histograms(values: Node, groups: Groups, edges: NDArray[Any]) -> Node:
    """Count each object's values between `edges`, along a new last axis."""
    name, bins, values = "histogram", len(edges) - 1, widened(values)
    if values.dtype.kind == "b":
        values = cast(values, np.dtype("u1"))
    starts = literal(least_members(edges, values.dtype)[:-1])
    bin_ = value_below(values, starts, literal(np.arange(bins)), 0, name)
    inside = logic.UFUNCS["logical_and"](
        logic.compare("greater_equal", values, _edge(edges[:1], values, -np.inf)),
        logic.compare("less_equal", values, _edge(edges[-1:], values, np.inf)),
    )
    numbers = groups.numbers()
    counts = _counts(name, groups.spread(numbers, 0), bins, bin_, inside)
    shape = (*groups.index.shape, bins)
    return host(name, _tables, counts, numbers, shape=shape, dtype=INT64, given=[bins])


def _edge(edge: NDArray[Any], values: Node, outwards: float) -> Node:
    """Round an end of a range inwards to the type of the values, so that no comparison changes."""
    if not is_float(values):
        return number(edge.item())
    with np.errstate(over="ignore"):
        near = edge.astype(values.dtype)
    is_outside = np.sign(near - edge) == np.sign(outwards)
    return number(np.where(is_outside, np.nextafter(near, -outwards), near).item())


@tagged("tables_by_label")
def _tables(counts: Rows, numbers: NDArray[Any], bins: int) -> NDArray[Any]:
    tables = np.zeros((numbers.max(initial=0) + 1, bins), INT64)
    tables.ravel()[counts["label"]] = counts["count"][:, 0]
    return np.asarray(tables[numbers])


def medians(values: Node, groups: Groups) -> Node:
    """Find exact medians by radix selection. A pass finds one digit of each lower middle value."""
    name, values, size = "median", widened(values), groups.index.size
    if not size:
        return filled(groups.index.shape, 0, FLOAT64)
    numbers, keys = groups.numbers(), _keys(values)
    owners, bits = groups.spread(numbers, 0), 8 if size <= _FEW_OBJECTS else 4
    passes: list[Node] = []
    lower = host(name, np.zeros, shape=(size,), dtype=UINT64, given=[size])
    for shift in reversed(range(0, 8 * values.dtype.itemsize, bits)):
        digits = arithmetic.right_shift(keys, number(shift))
        higher = arithmetic.right_shift(digits, number(bits))
        matches = logic.compare("equal", higher, groups.spread(lower, 0))
        digit = arithmetic.remainder(digits, number(1 << bits))
        passes.append(_counts(name, owners, 1 << bits, digit, matches))
        lower = host(
            name, _lower_middles, numbers, *passes, shape=(size,), dtype=UINT64, given=[bits]
        )
    is_above = logic.compare("greater", keys, groups.spread(lower, 0))
    above, layout = measured(name, logic.where(is_above, owners, number(0)), keys, ["min", "max"])
    inputs, shape, given = (
        (numbers, lower, passes[0], above),
        groups.index.shape,
        [bits, layout, values.dtype],
    )
    return host(name, _middles, *inputs, shape=shape, dtype=FLOAT64, given=given)


def _keys(x: Node) -> Node:
    """Return unsigned keys that sort as the elements do, as `to_key` in `kernels/keys.cl` does."""
    bits = 8 * x.dtype.itemsize
    unsigned, sign = np.dtype(f"u{x.dtype.itemsize}"), f"{1 << bits - 1}ul"
    if is_float(x):
        raw = "as_uint({0})" if bits == 32 else "as_ulong({0})"
        code = f"isnan({{0}}) ? {2**bits - 1}ul : signbit({{0}}) ? ~{raw} : {raw} | {sign}"
    else:
        code = f"{{0}} ^ {sign}" if x.dtype.kind == "i" else "{0}"
    return mapped("median", code, np.asarray, [x], x.dtype, unsigned)


def _sizes(counts: Rows, bits: int, objects: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the running total of the counts, and its value where each object's counts begin."""
    totals = np.append(0, counts["count"][:, 0].cumsum())
    return totals, totals[np.searchsorted(counts["label"], np.arange(objects + 2) << bits)]


@tagged("lower_middles")
def _lower_middles(numbers: NDArray[Any], *arguments: Any) -> NDArray[Any]:
    """Return the digits that the passes so far reveal, of each object's lower middle key."""
    *passes, bits = arguments
    sizes = np.diff(_sizes(passes[0], bits, len(numbers))[1])
    present = np.flatnonzero(sizes)
    rank, keys = (sizes[present] - 1) // 2, np.zeros(len(sizes), UINT64)
    for counts in passes:
        totals, starts = _sizes(counts, bits, len(numbers))
        row = np.searchsorted(totals, starts[present] + rank, "right") - 1
        rank = starts[present] + rank - totals[row]
        keys[present] = keys[present] << bits | (counts["label"][row] % (1 << bits)).astype(UINT64)
    return np.asarray(keys[numbers])


@tagged("middles")
def _middles(
    numbers: NDArray[Any],
    lower: NDArray[Any],
    first_pass: Rows,
    above: Rows,
    bits: int,
    layout: RecordFormat,
    dtype: DType,
) -> NDArray[Any]:
    """Return the medians. The upper middle value is the least key above the lower one, if half of
    the keys are above that."""
    sizes = np.diff(_sizes(first_pass, bits, len(numbers))[1])[numbers]
    places, found = _find(above["label"], numbers)
    rest, upper, greatest = Records(above.take(places), layout), lower.copy(), lower.copy()
    upper[found] = np.where(2 * rest.count == sizes[found], rest.min, lower[found])
    greatest[found] = rest.max
    low, high, top = (values_of(keys, dtype).astype(FLOAT64) for keys in (lower, upper, greatest))
    middle = np.where(low == high, low, low / 2 + high / 2)
    return np.where(np.isnan(top) | (sizes == 0), np.nan, middle)
