"""This module works out scikit-image's properties of objects, as the rows of a table."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from math import pi
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clstream.graph.fingerprint import fingerprinted, tagged
from clstream.graph.kinds.measures import Quantity
from clstream.graph.nodes import Node, host_rows
from clstream.graph.records import Column, RecordFormat, Records, measured
from clstream.graph.results import Rows

# Temporaries take up to 20 times the memory of their rows, so a thread takes few rows at a time.
_FEWEST_ROWS, _MOST_ROWS = 1 << 8, 1 << 15
# Further threads only wait for the interpreter's lock.
_THREADS = 4


@dataclass
class _Objects:
    """This class works out the properties of some objects, in the units of `spacing`."""

    records: Records
    spacing: NDArray[np.float64]

    @property
    def area(self) -> Column:
        return np.asarray(self.records.count * self.spacing.prod())

    @property
    def area_bbox(self) -> Column:
        starts, stops = np.split(self.records.box, 2, axis=1)
        return np.asarray((stops - starts).prod(axis=1) * self.spacing.prod())

    @property
    def diameter(self) -> Column:
        ndim = len(self.spacing)
        return np.asarray((2 * ndim * self.area / pi) ** (1 / ndim))

    @cached_property
    def inertia(self) -> Column:
        covariance = self.records.covariance * np.outer(self.spacing, self.spacing)
        tensor, axes = 0 - covariance, np.arange(len(self.spacing))
        for axis in axes:
            tensor[:, axis, axis] = sum(covariance[:, other, other] for other in axes[axes != axis])
        return tensor

    @cached_property
    def eigenvalues(self) -> Column:
        return np.linalg.eigvalsh(self.inertia).clip(0)[:, ::-1]

    def axis_length(self, which: int) -> Column:
        """Return an axis of the ellipse or ellipsoid with the same inertia; 0 is the longest."""
        values = self.eigenvalues
        if len(self.spacing) == 2:
            squares = 16 * values[:, which]
        else:
            squares = 10 * (values[:, 1] + (values[:, which] - values[:, ~which]))
        lengths: Column = np.sqrt(squares.clip(0))
        return lengths


class Property(NamedTuple):
    """A property gives one column or several, from quantities that have to be measured."""

    needs: tuple[Quantity, ...]
    value: Callable[[_Objects], Column]

    @property
    def of_intensity(self) -> bool:
        return not set(self.needs) <= {"box", "centre", "spread"}


PROPERTIES = {
    "label": Property((), lambda o: o.records.label),
    "area": Property((), lambda o: o.area),
    "num_pixels": Property((), lambda o: o.records.count),
    "bbox": Property(("box",), lambda o: o.records.box),
    "area_bbox": Property(("box",), lambda o: o.area_bbox),
    "extent": Property(("box",), lambda o: o.area / o.area_bbox),
    "centroid": Property(("centre",), lambda o: o.records.centre * o.spacing),
    "centroid_weighted": Property(("weighted",), lambda o: o.records.weighted_centre * o.spacing),
    "equivalent_diameter_area": Property((), lambda o: o.diameter),
    "inertia_tensor": Property(("spread",), lambda o: o.inertia),
    "inertia_tensor_eigvals": Property(("spread",), lambda o: o.eigenvalues),
    "axis_major_length": Property(("spread",), lambda o: o.axis_length(0)),
    "axis_minor_length": Property(("spread",), lambda o: o.axis_length(-1)),
    "intensity_min": Property(("min",), lambda o: o.records.min.astype(float)),
    "intensity_max": Property(("max",), lambda o: o.records.max.astype(float)),
    "intensity_mean": Property(("sum",), lambda o: o.records.mean),
    "intensity_std": Property(("squares",), lambda o: o.records.deviation),
}

OLD_NAMES = {
    "bbox_area": "area_bbox",
    "weighted_centroid": "centroid_weighted",
    "equivalent_diameter": "equivalent_diameter_area",
    **{f"{end}_axis_length": f"axis_{end}_length" for end in ("major", "minor")},
    **{f"{name}_intensity": f"intensity_{name}" for name in ("min", "max", "mean", "std")},
}
"""scikit-image still takes these, and names the columns as they were asked for."""


@fingerprinted("names spacing has_channels separator formats")
@dataclass(frozen=True)
class _Request:
    """This is all that decides a table, besides the records of its channels."""

    names: tuple[str, ...]
    spacing: tuple[float, ...]
    has_channels: bool
    separator: str
    formats: tuple[RecordFormat, ...]

    def columns(self, records: Sequence[Rows]) -> Iterator[tuple[str, Column]]:
        spacing = np.array(self.spacing)
        channels = [
            _Objects(Records(*pair), spacing) for pair in zip(records, self.formats, strict=True)
        ]
        for name in self.names:
            wanted = property_named(name)
            if wanted.of_intensity and self.has_channels:
                values = np.stack([wanted.value(channel) for channel in channels], axis=-1)
            else:
                values = wanted.value(channels[0])
            for index in np.ndindex(values.shape[1:]):
                yield self.separator.join(map(str, (name, *index))), values[:, *index]

    def row_type(self, records: Sequence[Rows]) -> np.dtype[Any]:
        empty = [rows[:0] for rows in records]
        return np.dtype([(name, column.dtype) for name, column in self.columns(empty)])


def property_named(name: str) -> Property:
    return PROPERTIES[OLD_NAMES.get(name, name)]


def property_table(
    labels: Node,
    intensities: Sequence[Node],
    names: Sequence[str],
    spacing: Sequence[float],
    *,
    has_channels: bool,
    separator: str,
) -> tuple[Node, Node]:
    """Return a node for the table's rows, and one for records that have the same labels."""
    name, wanted = "regionprops_table", list(map(property_named, names))
    of_shape = [need for p in wanted if not p.of_intensity for need in p.needs]
    of_values = [need for p in wanted if p.of_intensity for need in p.needs]
    first, *others = intensities if of_values else [None]
    measures = [measured(name, labels, first, [*of_shape, *of_values])]
    measures += [measured(name, labels, channel, of_values) for channel in others]
    records, formats = zip(*measures, strict=True)
    request = _Request(tuple(names), tuple(spacing), has_channels, separator, formats)
    row_type = request.row_type([np.empty(0, node.dtype) for node in records])
    return host_rows(name, _rows, *records, dtype=row_type, given=[request]), records[0]


@tagged("property_rows")
def _rows(*arguments: Any) -> Rows:
    *records, request = arguments
    table = np.empty(len(records[0]), request.row_type(records))
    length = min(max(len(table) // 64, _FEWEST_ROWS), _MOST_ROWS)

    @np.errstate(all="ignore")
    def fill(start: int) -> None:
        block = slice(start, start + length)
        for name, column in request.columns([rows[block] for rows in records]):
            table[name][block] = column

    with ThreadPoolExecutor(_THREADS, "clstream-table") as pool:
        list(pool.map(fill, range(0, len(table), length)))
    return table


def column_of(rows: Node, name: str) -> Node:
    """Return one field of some rows."""
    return host_rows(name, _column, rows, dtype=rows.dtype[name], given=[name])


@tagged("column")
def _column(rows: Rows, name: str) -> Rows:
    return np.ascontiguousarray(rows[name])
