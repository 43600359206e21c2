"""This module has the node that measures objects, and lays out the record for each object.

A record holds only maxima and sums of whole numbers. Neither depends on the order of its terms, so
the bits of a record do not depend on the tiles, nor on how a device's atomic additions interleave.

A sum is kept as several digits, and each digit is added up on its own, with no carry. A float is
cut into digits at fixed binary places. An object keeps the digits from its largest value down to
at least 56 bits below that, which is more than float64 holds.
"""

from collections.abc import Iterable
from functools import cached_property
from itertools import combinations_with_replacement
from math import prod
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clstream.errors import BudgetError, InputError, blame
from clstream.graph.dtypes import INT64, UINT64, is_float
from clstream.graph.links import Links, broadcast_links
from clstream.graph.nodes import DType, node_kind
from clstream.graph.regions import Region, Shape, ceil_div
from clstream.graph.results import Listing, Rows
from clstream.units import show_bytes

Quantity = Literal[
    "box", "centre", "spread", "sum", "squares", "weighted", "min", "max", "argmin", "argmax"
]
"""What a record can hold besides the label and the count. The first three need no values."""

VALUE = "value"
Factors = tuple[int | str, ...]
"""The factors of a sum's terms. Each is `VALUE`, or an axis for the coordinate along it."""


class Sum(NamedTuple):
    """This field adds up one product over an object's elements."""

    factors: Factors
    bits: int
    """The most bits that the product has, apart from a float's exponent."""
    digits: int
    floats: int
    """How many of the factors are floats."""

    @property
    def name(self) -> str:
        return "_".join(map(str, ["sum", *self.factors])) if self.factors else "count"

    def top(self, exponent: Any, digit_bits: int) -> Any:
        """Return which digit is the first to be kept, given the object's largest exponent."""
        return (self.floats * exponent + self.bits - 1) // digit_bits


class Maximum(NamedTuple):
    """This field keeps the greatest of an unsigned key. A minimum inverts its key's bits."""

    name: str
    words: int
    """Its size, in units of 32 bits."""
    among: str | None = None
    """Another field. Only the elements that reach that field's maximum count for this one."""


@node_kind("Measure", "quantities has_background")
class Measure(Listing):
    """A measure lists a record for each label, in rising order. A second input gives values.

    With `has_background`, labels below 1 are left out. `graph.records` interprets the records.
    """

    quantities: tuple[Quantity, ...]
    has_background: bool

    takes_dense: ClassVar[bool] = True

    @property
    def digit_bits(self) -> int:
        """Digits are narrow enough that their sum over the whole array fits in 62 bits."""
        return min(28, 62 - self.inputs[0].size.bit_length())

    @cached_property
    def sums(self) -> list[Sum]:
        axes = range(len(self.domain))
        products: dict[str, Iterable[Factors]] = {
            "centre": [(axis,) for axis in axes],
            "spread": combinations_with_replacement(axes, 2),
            "sum": [(VALUE,)],
            "squares": [(VALUE, VALUE)],
            "weighted": [(VALUE, axis) for axis in axes],
        }
        wanted = (factors for name in self.quantities for factors in products.get(name, ()))
        return [self._sum(factors) for factors in [(), *wanted]]

    def _sum(self, factors: Factors) -> Sum:
        values = self.inputs[-1]
        value_bits = (
            np.finfo(values.dtype).nmant + 1 if is_float(values) else 8 * values.dtype.itemsize
        )
        lengths = [
            self.domain[f].bit_length() if isinstance(f, int) else value_bits for f in factors
        ]
        bits, floats = sum(lengths) or 1, factors.count(VALUE) * is_float(values)
        # The first digit of a float may hold as little as one of its bits.
        kept = max(bits + 8, 56) + self.digit_bits if floats else bits
        return Sum(factors, bits, ceil_div(kept, self.digit_bits), floats)

    @cached_property
    def maxima(self) -> list[Maximum]:
        fields = []
        if "box" in self.quantities:
            for axis, length in enumerate(self.domain):
                fields += [Maximum(f"{end}{axis}", _words(length)) for end in ("first", "last")]
        for end in ("min", "max"):
            if end in self.quantities:
                fields.append(Maximum(end, ceil_div(self.inputs[1].dtype.itemsize, 4)))
            if f"arg{end}" in self.quantities:
                fields.append(Maximum(f"arg{end}", _words(self.inputs[0].size), among=end))
        if any(field.floats for field in self.sums):
            # NaN counts as infinity of both signs.
            fields += [Maximum(name, 1) for name in ("exponent", "plus_infinity", "minus_infinity")]
        return fields

    @cached_property
    def record(self) -> DType:
        """The type of one record, which is the same on the device and on the host."""
        label = ("label", UINT64 if self.inputs[0].dtype == UINT64 else INT64)
        sums = [(field.name, INT64, (field.digits,)) for field in self.sums]
        maxima = [(field.name, f"u{4 * field.words}") for field in self.maxima]
        return np.dtype([label, *sums, *maxima])

    @property
    def record_bytes(self) -> int:
        return self.record.itemsize

    @property
    def work(self) -> int:
        return 16 + self.record_bytes // 2

    def links(self, position: int) -> Links:
        return broadcast_links(self.domain, self.domain)

    def capacity(self, lengths: Shape) -> int:
        return min(prod(lengths), 1 << 8 * self.inputs[0].dtype.itemsize)

    def slots(self, lengths: Shape) -> int:
        """Return the size of a tile's hash table, which is never more than two thirds full."""
        return 3 * self.capacity(lengths) // 2 + 1

    def temporaries(self, lengths: Shape) -> dict[str, int]:
        return dict.fromkeys(("owners", "numbers"), 4 * self.slots(lengths))

    def rows(self, records: NDArray[np.uint8], tile: Region, doubles: bool) -> Rows:
        # Tiles are sorted by many threads at once, and `combined` then only merges sorted runs.
        rows = records.view(self.record)
        return rows.take(np.argsort(rows["label"]))

    def combined(self, rows: Rows) -> Rows:
        order = np.argsort(rows["label"], kind="stable")
        labels = rows["label"][order]
        is_first = np.ones(len(rows) + 1, bool)
        is_first[1:-1] = labels[1:] != labels[:-1]
        is_first, is_shared = is_first[:-1], ~(is_first[:-1] & is_first[1:])
        result = rows.take(order[is_first])
        # Most objects lie in one tile, and their records need no merging.
        if is_shared.any():
            shared = rows.take(order[is_shared])
            self._merge(shared, is_first[is_shared], result, np.flatnonzero(is_shared[is_first]))
        return result

    def _merge(self, rows: Rows, is_first: NDArray[np.bool], result: Rows, places: Any) -> None:
        """Merge each run of `rows` into one of the `places` of the result."""
        starts, run = np.flatnonzero(is_first), places[is_first.cumsum() - 1]
        for maximum in self.maxima:
            keys = rows[maximum.name]
            if maximum.among:
                keys = keys * (rows[maximum.among] == result[maximum.among][run])
            result[maximum.name][places] = np.maximum.reduceat(keys, starts)
        for field in self.sums:
            digits = rows[field.name]
            if field.floats:
                own, joint = rows["exponent"], result["exponent"][run]
                drop = field.top(joint, self.digit_bits) - field.top(own, self.digit_bits)
                source = np.arange(field.digits) - drop[:, None]
                digits = np.take_along_axis(digits, source.clip(0), axis=1) * (source >= 0)
            result[field.name][places] = np.add.reduceat(digits, starts)


@node_kind("Tally", "quantities has_background")
class Tally(Measure):
    """A tally is a measure that will become an array with an entry for every number from 0 to the
    largest label. That array must fit in `host_memory` too."""

    def check_room(self, state: list[Rows], room: int) -> None:
        super().check_room(state, room)
        for rows in filter(len, state):
            if (least := int(rows["label"].min())) < 0:
                error = InputError(f"{self.name} counts numbers from 0 up, and has found {least}.")
                raise blame(error, self.key)
            if (needed := 8 * int(rows["label"].max())) > room:
                error = BudgetError(
                    f"{self.name} has found the number {needed // 8:,}, so its result needs "
                    f"{show_bytes(needed)}, and host_memory leaves {show_bytes(room)}. Raise "
                    "host_memory, or count sparse labels with regionprops_table."
                )
                raise blame(error, self.key)


def _words(largest: int) -> int:
    return 1 if largest <= 1 << 32 else 2
