"""This module asks for the records of a `Measure`, and works out statistics from them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.dtypes import INT64
from clstream.graph.fingerprint import fingerprinted
from clstream.graph.kinds.maps import widened
from clstream.graph.kinds.measures import VALUE, Measure, Quantity, Sum
from clstream.graph.kinds.quantiles import values_of
from clstream.graph.nodes import DType, Node, host_rows
from clstream.graph.pairs import Pair
from clstream.graph.regions import Shape
from clstream.graph.results import Rows

Column = NDArray[Any]
"""An array whose first axis counts objects."""

_NEEDS: dict[Quantity, Quantity] = {
    "spread": "centre",
    "squares": "sum",
    "weighted": "sum",
    "argmin": "min",
    "argmax": "max",
}


@fingerprinted("shape value_type digit_bits sums")
@dataclass(frozen=True)
class RecordFormat:
    """This is what a host function needs to know of a `Measure` to read its records."""

    shape: Shape
    value_type: DType
    digit_bits: int
    sums: tuple[Sum, ...]


def measured(
    name: str,
    labels: Node,
    values: Node | None = None,
    quantities: Iterable[Quantity] = (),
    has_background: bool = True,
    kind: type[Measure] = Measure,
) -> tuple[Node, RecordFormat]:
    """Return a node for the records of integer `labels`, and their format.

    `values` have the same shape, which has at least one axis.
    """
    wanted = {needed for each in quantities for needed in (each, _NEEDS.get(each, each))}
    node = kind(
        name=name,
        shape=(),
        dtype=INT64,
        inputs=(labels,) if values is None else (labels, widened(values)),
        quantities=tuple(sorted(wanted)),
        has_background=has_background,
    )
    layout = RecordFormat(labels.shape, node.inputs[-1].dtype, node.digit_bits, tuple(node.sums))
    if not labels.size:
        return host_rows(name, np.zeros, dtype=node.record, given=[0, node.record.descr]), layout
    return replace(node, dtype=node.record), layout


@dataclass
class Records:
    """This class reads some records. A statistic needs its quantity to have been measured.

    Sums are exact, or nearly so, and are combined in pairs of floats. A variance is therefore
    accurate even where it is tiny compared with the mean.
    """

    rows: Rows
    format: RecordFormat
    _totals: dict[tuple[int | str, ...], Pair] = field(default_factory=dict)

    @property
    def label(self) -> Column:
        return self.rows["label"]

    @cached_property
    def count(self) -> Column:
        return self.rows["count"][:, 0].copy()

    @cached_property
    def box(self) -> Column:
        """The first coordinate along each axis, and then one past the last along each."""
        starts = [(~self.rows[f"first{axis}"]).astype(np.int64) for axis in self._axes]
        stops = [self.rows[f"last{axis}"].astype(np.int64) + 1 for axis in self._axes]
        return np.stack([*starts, *stops], axis=1)

    @property
    def centre(self) -> Column:
        return np.stack([self._total(axis).rounded / self.count for axis in self._axes], axis=1)

    @property
    def covariance(self) -> Column:
        """The covariance matrix of the coordinates."""
        matrix = np.empty((len(self.rows), len(self._axes), len(self._axes)))
        for a, b in combinations_with_replacement(self._axes, 2):
            matrix[:, a, b] = matrix[:, b, a] = self._central(a, b)
        return matrix

    @property
    def sum(self) -> Column:
        return self._scaled(self._total(VALUE).rounded)

    @property
    def mean(self) -> Column:
        return self._scaled(self._total(VALUE).rounded / self.count)

    @property
    def variance(self) -> Column:
        return self._finite(np.ldexp(self._variance, 2 * self._unit))

    @property
    def deviation(self) -> Column:
        return self._finite(np.ldexp(np.sqrt(self._variance), self._unit))

    @property
    def weighted_centre(self) -> Column:
        mass = self._finite(self._total(VALUE).rounded)
        return np.stack([self._total(VALUE, axis).rounded / mass for axis in self._axes], axis=1)

    @property
    def min(self) -> Column:
        return self._values(~self.rows["min"])

    @property
    def max(self) -> Column:
        return self._values(self.rows["max"])

    @property
    def argmin(self) -> Column:
        return self._coordinates(~self.rows["argmin"])

    @property
    def argmax(self) -> Column:
        return self._coordinates(~self.rows["argmax"])

    @property
    def _axes(self) -> range:
        return range(len(self.format.shape))

    @property
    def _has_floats(self) -> bool:
        return self.format.value_type.kind == "f"

    @cached_property
    def _unit(self) -> Any:
        """Values are counted in units of 2 to this power, so that their squares cannot overflow."""
        if not self._has_floats:
            return 0
        limits = np.finfo(self.format.value_type)
        return self.rows["exponent"].astype(np.int32) - (limits.maxexp - 1 + limits.nmant)

    @property
    def _variance(self) -> Column:
        variance = self._central(VALUE, VALUE)
        # Squares of 64-bit numbers have more bits than a pair. What is left of them is noise.
        noise = self._total(VALUE, VALUE).high / self.count * 2.0**-102
        return np.where(variance > noise, variance, 0)

    def _total(self, *factors: int | str) -> Pair:
        if factors not in self._totals:
            layout = next(layout for layout in self.format.sums if layout.factors == factors)
            bits = self.format.digit_bits
            exponent = self.rows["exponent"].astype(np.int32) if layout.floats else 0
            top = layout.top(exponent, bits) * bits - layout.floats * exponent
            digits = enumerate(self.rows[layout.name].T)
            parts = (Pair.of_integers(digit, top - place * bits) for place, digit in digits)
            self._totals[factors] = reduce(Pair.__add__, parts)
        return self._totals[factors]

    def _central(self, a: int | str, b: int | str) -> Column:
        spread = self._total() * self._total(a, b) - self._total(a) * self._total(b)
        return np.asarray(spread.rounded / self.count / self.count)

    def _scaled(self, total: Column) -> Column:
        """Undo the unit of a sum, and add the infinities that were met."""
        if not self._has_floats:
            return total
        plus = np.where(self.rows["plus_infinity"], np.inf, 0)
        minus = np.where(self.rows["minus_infinity"], np.inf, 0)
        return np.where(plus + minus, plus - minus, np.ldexp(total, self._unit))

    def _finite(self, column: Column) -> Column:
        """Give NaN to the objects that hold NaN or infinity."""
        if not self._has_floats:
            return column
        return np.where(self.rows["plus_infinity"] | self.rows["minus_infinity"], np.nan, column)

    def _values(self, keys: Column) -> Column:
        return values_of(keys, self.format.value_type)

    def _coordinates(self, positions: Column) -> Column:
        shape = [max(length, 1) for length in self.format.shape]
        return np.stack(np.unravel_index(positions.astype(np.int64), shape), axis=1)
