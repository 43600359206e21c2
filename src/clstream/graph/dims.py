"""This module holds the names, coordinates and spacing of axes, and passes them through steps.

Coordinates are kept as they are stored, so that an output gets the same numbers and attributes.
They are compared and joined by what they mean: unpacked, and in one unit and calendar.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from math import isclose
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError
from clstream.graph.auxiliaries import Auxiliary, companions, united
from clstream.graph.coordinate_units import unit_of
from clstream.graph.fingerprint import UNREVISED, Revision
from clstream.graph.packing import MISSING, SCALING, VALID_RANGE, Packing, packing_of
from clstream.graph.regions import Shape

_JOINED = Revision(1, "coordinates were joined without regard to their packing, units or calendar")
_BINNED = Revision(1, "unsigned coordinates were averaged as signed numbers")
# These attributes are in terms of the stored numbers, so they do not hold for converted ones.
_ABOUT_STORED = (*SCALING, *MISSING, *VALID_RANGE, "actual_range")
_MEANING = (*SCALING, *MISSING, "units", "calendar")


@dataclass(frozen=True, eq=False)
class Dimension:
    """A Dimension describes an axis. An `Array` has one, or None, for each of its axes."""

    name: str
    """It is empty if only the spacing is known."""
    coordinates: NDArray[Any] | None = None
    """The numbers or texts as they are stored."""
    attrs: Mapping[str, Any] = field(default_factory=dict)
    """The attributes of the coordinates, such as their units, calendar and packing."""
    revision: Revision = UNREVISED
    """Set where an earlier release gave an output other coordinates. It tells the user why."""
    spacing: float | None = None
    """It is 0 once operands have disagreed on it, so that a further operand cannot set it again."""
    spacing_units: str | None = None
    origin: float | None = None
    """The position of the first element, in the units of the spacing."""
    inferred: Literal["", "coordinates", "name"] = ""
    """What follows from an image's conventions: its coordinates, or also its name. Release 0.1.0
    knew neither, so they never make operands disagree."""
    auxiliaries: tuple[Auxiliary, ...] = ()

    @property
    def packing(self) -> Packing:
        assert self.coordinates is not None
        scaling = {key: self.attrs[key] for key in SCALING if key in self.attrs}
        try:
            return packing_of(self.name, self.coordinates.dtype, scaling)
        except InputError:  # A scale that is not a number leaves the coordinates as stored.
            return Packing(self.coordinates.dtype)

    @property
    def changes_sign(self) -> bool:
        """Whether `_Unsigned` makes the coordinates another type than they are stored in."""
        return self.coordinates is not None and self.packing.dtype != self.coordinates.dtype

    def unpacked(self) -> NDArray[Any]:
        """Return the coordinates with their sign, scale and offset applied."""
        assert self.coordinates is not None
        packing = self.packing
        numbers = self.coordinates.astype(packing.dtype, copy=False)
        return packing.scaled(numbers.astype(float)) if packing.is_scaled else numbers

    def position(self, index: float) -> float | None:
        """Return where an element lies, if the origin is known."""
        return None if self.origin is None else self.origin + float(index) * (self.spacing or 0)

    def picked(self, indices: range | NDArray[np.int64]) -> "Dimension":
        """Return the dimension with only the coordinates at `indices`."""
        steps = np.unique(np.diff(indices[:2] if isinstance(indices, range) else indices))
        dim = self.stretched(abs(int(steps[0])) * (len(steps) == 1)) if len(steps) else self
        if self.origin is not None and len(indices):
            dim = replace(
                dim, origin=self.position(min(indices[0], indices[-1])) if dim.spacing else None
            )
        if self.auxiliaries:
            dim = replace(dim, auxiliaries=tuple(x.picked(indices) for x in self.auxiliaries))
        if self.coordinates is None:
            return dim
        return replace(dim, coordinates=self.coordinates[np.asarray(indices, np.int64)])

    def stretched(self, factor: float) -> "Dimension":
        """Return the dimension with its spacing multiplied. A factor of 0 removes the spacing."""
        if not factor:
            return replace(self, spacing=None, spacing_units=None, origin=None)
        return replace(self, spacing=self.spacing and self.spacing * factor)

    def without_coordinates(self) -> "Dimension":
        moved = tuple(auxiliary.picked(None) for auxiliary in self.auxiliaries)
        dim = Dimension(self.name, origin=self.origin, inferred=self.inferred, auxiliaries=moved)
        return replace(dim, spacing=self.spacing, spacing_units=self.spacing_units)

    def unnamed(self) -> "Dimension":
        units = self.spacing_units
        return Dimension("", spacing=self.spacing, spacing_units=units, origin=self.origin)

    def checked(self) -> "Dimension":
        """Return the dimension without bounds that do not enclose its coordinates."""

        def holds(auxiliary: Auxiliary) -> bool:
            if auxiliary.variable.owner != auxiliary.axis:
                return True
            found = companions([[auxiliary]])[0]
            if (
                not found
                or self.coordinates is None
                or len(ends := found[0].values) != len(self.coordinates)
            ):
                return False
            return bool(
                np.all((ends.min(-1) <= self.coordinates) & (self.coordinates <= ends.max(-1)))
            )

        return replace(self, auxiliaries=tuple(filter(holds, self.auxiliaries)))

    def as_released(self) -> "Dimension | None":
        """Return what release 0.1.0 knew of this axis."""
        if self.inferred == "name" or not self.name:
            return None
        return Dimension(self.name) if self.inferred else self

    def binned(self, factor: int) -> "Dimension":
        """Return the dimension with the mean coordinate of each `factor` elements."""
        dim = self.stretched(factor)
        if factor > 1:
            origin = self.position((factor - 1) / 2)
            dim = replace(dim, origin=origin, auxiliaries=self.without_coordinates().auxiliaries)
        if self.coordinates is None or factor == 1 or not len(self.coordinates):
            return dim
        if self.coordinates.dtype.kind not in "iuf":
            return dim.without_coordinates()
        values = self.coordinates.astype(self.packing.dtype)
        starts = np.arange(0, len(values), min(factor, len(values)))
        means = np.add.reduceat(values, starts, dtype=float) / np.diff(starts, append=len(values))
        attrs = {key: value for key, value in self.attrs.items() if key not in MISSING}
        is_as_stored = np.array_equal(values, self.coordinates, equal_nan=True)
        revision = self.revision if is_as_stored else _BINNED
        return replace(dim, coordinates=means, attrs=attrs, revision=revision)


Dims = tuple[Dimension | None, ...]
"""One entry for each axis."""

UNNAMED = Dimension("")


def names_of(dims: Dims) -> tuple[str, ...]:
    """Return a name for each axis. An axis without one gets xarray's default name."""
    return tuple((dim and dim.name) or f"dim_{axis}" for axis, dim in enumerate(dims))


def without_coordinates(dims: Dims, axis: int, stretch: float = 1, first: float = 0) -> Dims:
    """Return the dimensions of an array whose elements have moved along one axis.

    Its first element now lies at the old position `first`.
    """
    if dim := dims[axis]:
        dim = replace(dim.without_coordinates(), origin=dim.position(first)).stretched(stretch)
    return (*dims[:axis], dim, *dims[axis + 1 :])


def misplaced_names(operands: Sequence[Dims]) -> list[str]:
    """Return a caution for each name that the operands have on different axes."""
    places: dict[str, set[int]] = {}
    for dims in operands:
        own = {dim.name: axis for axis, dim in enumerate(dims, -len(dims)) if dim and dim.name}
        for name, axis in own.items():
            places.setdefault(name, set()).add(axis)
    return [
        f"the operands have '{name}' on different axes, and were lined up by position. Transpose "
        "one or add axes to it, or use drop_labels() if this is meant."
        for name, axes in places.items()
        if len(axes) > 1
    ]


def broadcast_dims(operands: Sequence[tuple[Shape, Dims]], shape: Shape) -> Dims:
    """Return the dimensions of a result whose operands line up on their last axes."""
    merged: list[Dimension | None] = [None] * len(shape)
    for lengths, dims in operands:
        for axis in range(-len(lengths), 0):
            if lengths[axis] == shape[axis]:
                merged[axis] = agreed(merged[axis], dims[axis])
    return tuple(merged)


def agreed(first: Dimension | None, second: Dimension | None) -> Dimension | None:
    """Return the dimension of an axis that two operands share. Their coordinates must agree."""
    if first is None or second is None or first is second:
        return first or second
    spaced = first if first.spacing else second
    dim = _agreed_coordinates(first, second) if first.name else second
    if first.auxiliaries != second.auxiliaries:
        dim = replace(dim, auxiliaries=united(first.auxiliaries, second.auxiliaries))
    spacings = [x.spacing for x in (first, second) if x.spacing is not None]
    if spacings and not (min(spacings) and isclose(spacings[0], spacings[-1], rel_tol=1e-6)):
        return replace(dim.stretched(0), spacing=0.0)
    if dim.spacing or not spaced.spacing:
        return dim
    units = spaced.spacing_units
    return replace(dim, spacing=spaced.spacing, spacing_units=units, origin=spaced.origin)


def _agreed_coordinates(first: Dimension, second: Dimension) -> Dimension:
    if second.name and first.inferred != second.inferred:
        return min(first, second, key=lambda dim: ("", "coordinates", "name").index(dim.inferred))
    if first.coordinates is None or second.coordinates is None:
        return first if second.coordinates is None else second
    if _are_stored_alike([first, second]):
        floats = first.coordinates.dtype.kind == second.coordinates.dtype.kind == "f"
        same = np.array_equal(first.coordinates, second.coordinates, equal_nan=floats)
    else:
        same = _mean_the_same(first, second)
    if not same and first.inferred:
        return first.without_coordinates()
    if not same:
        raise InputError(
            f"The operands' coordinates disagree: '{first.name}' ({_extent(first)}) meets "
            f"'{second.name}' ({_extent(second)}). Slice or transpose them to the same grid, or "
            "combine them by position with drop_labels()."
        )
    return first


def joined(parts: Sequence[Dimension | None]) -> Dimension | None:
    """Return the dimension of the axis along which arrays are concatenated.

    It has no coordinates if a part has none, or if no single unit can express them all.
    """
    known = [part for part in parts if part]
    if not known:
        return None
    spacings = {(part.spacing, part.spacing_units) for part in known}
    spacing, units = spacings.pop() if len(spacings) == 1 else (None, None)
    dim = _joined_coordinates(parts)
    inferred = known[0].inferred if all(part.inferred for part in known if part.name) else ""
    auxiliaries = _joined_auxiliaries([part or UNNAMED for part in parts], dim)
    dim = replace(dim, inferred=inferred, auxiliaries=auxiliaries, origin=known[0].origin)
    return replace(dim, spacing=spacing, spacing_units=units)


def _joined_auxiliaries(parts: Sequence[Dimension], result: Dimension) -> tuple[Auxiliary, ...]:
    """Join each variable that runs along this axis alone, if every part has it."""
    by_name = [{x.variable.name: x for x in part.auxiliaries} for part in parts]
    new = []
    for name, (variable, axis, _) in by_name[0].items():
        pieces = [own[name] for own in by_name if name in own]
        is_alike = all(x.variable.axes == variable.axes and x.positions is not None for x in pieces)
        meanings = {str([x.variable.attrs.get(key) for key in _MEANING]) for x in pieces}
        is_alike &= len(meanings) == 1 or variable.owner == axis
        if variable.needs == (axis,) and is_alike and len(pieces) == len(parts):
            is_converted = variable.owner == axis and not _are_stored_alike_or_bare(parts)
            if not is_converted or result.coordinates is not None:
                load = partial(_joined_values, pieces, parts, result if is_converted else None)
                attrs = {} if is_converted else variable.attrs
                length = sum(len(x.positions or ()) for x in pieces)
                new.append(
                    Auxiliary(replace(variable, load=load, attrs=attrs), axis, range(length))
                )
    done = {x.variable.name for x in new}
    others = (x for part in parts for x in part.auxiliaries if x.variable.name not in done)
    return united(new, (x.picked(None) for x in others))


def _are_stored_alike_or_bare(dims: Sequence[Dimension]) -> bool:
    return any(dim.coordinates is None for dim in dims) or _are_stored_alike(dims)


def _joined_values(
    pieces: Sequence[Auxiliary], parts: Sequence[Dimension], model: Dimension | None
) -> NDArray[Any]:
    """Join the values of a variable. Bounds have the units of their coordinates, so they are
    converted to a `model` too."""
    arrays = [companions([[piece]])[0][0].values for piece in pieces]
    if model:
        pairs = zip(parts, arrays, strict=True)
        arrays = [_converted(replace(part, coordinates=values), model) for part, values in pairs]
    return np.concatenate(arrays, pieces[0].variable.axes.index(pieces[0].axis))


def _joined_coordinates(parts: Sequence[Dimension | None]) -> Dimension:
    named = [part for part in parts if part and part.name] or [UNNAMED]
    pieces = [part.coordinates for part in named if part.coordinates is not None]
    if len(pieces) < len(parts):
        return Dimension(named[0].name)
    # Release 0.1.0 kept the stored numbers, unless times had different texts as their units.
    texts = {str(part.attrs.get("units", "")) for part in named}
    was_kept = sum(" since " in text for text in texts) < 2
    if _are_stored_alike(named):
        revision = max(part.revision for part in named) if was_kept else _JOINED
        return replace(named[0], coordinates=np.concatenate(pieces), revision=revision)
    if (model := _finest(named)) is None:
        return Dimension(named[0].name, revision=_JOINED if was_kept else UNREVISED)
    values = np.concatenate([_converted(part, model) for part in named])
    attrs = {key: value for key, value in model.attrs.items() if key not in _ABOUT_STORED}
    return Dimension(named[0].name, values, attrs, _JOINED)


def _are_stored_alike(dims: Sequence[Dimension]) -> bool:
    """Tell whether a stored number means the same in each. An unknown unit matches any other."""
    if len({unit_of(dim.attrs) for dim in dims} - {None}) > 1:
        return False
    packings = [dim.packing for dim in dims]
    scales = {(1 if p.scale is None else p.scale, p.offset or 0) for p in packings}
    signs = {(str(d.attrs.get("_Unsigned")), p.dtype) for d, p in zip(dims, packings, strict=True)}
    return len(scales) == 1 and (len(signs) == 1 or not any(dim.changes_sign for dim in dims))


def _finest(dims: Sequence[Dimension]) -> Dimension | None:
    """Return the dimension with the smallest unit, or None if they cannot be converted to it."""
    units = [unit_of(dim.attrs) for dim in dims]
    known = [unit for unit in units if unit]
    if any(dim.packing.dtype.kind not in "iuf" for dim in dims):
        return None
    if len(set(known)) <= 1:
        return dims[0]
    if len(known) < len(dims) or len({unit.quantity for unit in known}) > 1:
        return None
    return min(zip(dims, known, strict=True), key=lambda pair: pair[1].size)[0]


def _converted(dim: Dimension, model: Dimension) -> NDArray[Any]:
    """Return the unpacked coordinates in the unit of `model`. Integers stay integers if
    possible."""
    values = dim.unpacked()
    factor, shift = _conversion(dim, model)
    if (factor == 1 and shift == 0) or not len(values):
        return values
    if values.dtype.kind != "f" and factor.denominator == shift.denominator == 1:
        exact = values.astype(object) * int(factor) + int(shift)
        if abs(exact).max() < 2**63:
            return np.asarray(exact, np.int64)
    return np.asarray(values.astype(float) * float(factor) + float(shift))


def _conversion(dim: Dimension, model: Dimension) -> tuple[Fraction, Fraction]:
    """Return the factor and the shift that bring coordinates into the unit of `model`."""
    unit, target = unit_of(dim.attrs), unit_of(model.attrs)
    if unit is None or target is None:
        return Fraction(1), Fraction(0)
    return unit.size / target.size, (unit.origin - target.origin) / target.size


def _mean_the_same(first: Dimension, second: Dimension) -> bool:
    if (model := _finest([first, second])) is None:
        return False
    ours, theirs = _converted(first, model), _converted(second, model)
    if ours.dtype.kind != "f" and theirs.dtype.kind != "f":
        return np.array_equal(ours, theirs)
    tolerance = _rounding(first, model) + _rounding(second, model)
    return np.allclose(ours, theirs, rtol=0, atol=tolerance, equal_nan=True)


def _rounding(dim: Dimension, model: Dimension) -> float:
    """Return how far rounding may have moved the coordinates, in the unit of `model`."""
    values, packing = dim.unpacked(), dim.packing
    factor, shift = map(float, _conversion(dim, model))
    largest = float(np.abs(values[np.isfinite(values)], dtype=float).max(initial=0))
    error = 0.0
    if packing.is_scaled and packing.dtype.kind != "f":
        # A scale and an offset are often rounded to float32.
        single = 2 * float(np.finfo("f4").eps) * (largest + abs(packing.offset or 0))
        error = min(single, abs(packing.scale or 1) / 10)
    elif packing.dtype.kind == "f":
        error = float(np.finfo(packing.dtype).eps) * largest
    return error * factor + 2 * float(np.finfo(float).eps) * (largest * factor + abs(shift))


def _extent(dim: Dimension) -> str:
    if dim.coordinates is None or not len(dim.coordinates):
        return "empty"
    values = dim.unpacked()
    calendar = f", {dim.attrs['calendar']} calendar" if "calendar" in dim.attrs else ""
    return f"{values[0]} to {values[-1]} {dim.attrs.get('units', '')}".strip() + calendar
