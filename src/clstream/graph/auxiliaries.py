"""In the CF conventions, more variables than the coordinates describe an array's axes.

They are the latitudes of a curvilinear grid or of stations, the bounds of cells, a grid mapping and
so on. Steps only note which positions they take. The values are read when an output needs them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Positions = range | tuple[int, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Variable:
    """A variable is stored in the same file as an array, and describes it."""

    name: str
    axes: tuple[str, ...]
    needs: tuple[str, ...]
    """It is valid only for a result that still has these axes of the array."""
    attrs: Mapping[str, Any]
    role: str
    """The attribute that names it, such as `coordinates` or `bounds`."""
    owner: str | None = None
    """The variable or the axis that has this attribute. None stands for the array."""
    load: Callable[[], NDArray[Any]]


class Auxiliary(NamedTuple):
    """This ties a variable to one axis of an array. A `Dimension` holds it."""

    variable: Variable
    axis: str
    """The name that this axis has in the variable's file."""
    positions: Positions | None
    """Where the elements were on that axis. It is None once they have moved or been merged."""

    @property
    def varies(self) -> bool:
        return self.axis in self.variable.axes

    def picked(self, indices: range | NDArray[np.int64] | None) -> "Auxiliary":
        old = self.positions
        if not self.varies or old is None:
            return self
        if isinstance(indices, range) and indices.step > 0:
            return self._replace(positions=old[indices.start : indices.stop : indices.step])
        return self._replace(positions=None if indices is None else tuple(old[i] for i in indices))


class Companion(NamedTuple):
    """A companion is a variable with the values that are stored with an output."""

    variable: Variable
    axes: tuple[int | str, ...]
    """Each is the number of one of the output's axes, or the name of an axis of its own."""
    values: NDArray[Any]

    def equals(self, other: "Companion") -> bool:
        return self.axes == other.axes and are_equal(self.values, other.values)


def are_equal(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return np.array_equal(first, second, equal_nan=first.dtype.kind == second.dtype.kind == "f")


def united(*groups: Iterable[Auxiliary]) -> tuple[Auxiliary, ...]:
    return tuple({auxiliary: None for group in groups for auxiliary in group})


def companions(by_axis: Sequence[Iterable[Auxiliary]]) -> tuple[list[Companion], list[str]]:
    """Return the variables that are valid for a result, and the names of the lost coordinates.

    Where operands bring variables of one name, their values have to agree.
    """
    places: dict[Variable, dict[str, list[tuple[int, Positions | None]]]] = defaultdict(dict)
    for number, auxiliaries in enumerate(by_axis):
        for variable, axis, positions in auxiliaries:
            places[variable].setdefault(axis, []).append((number, positions))
    found: dict[str, Companion] = {}
    lost: dict[str, Variable] = {}
    for variable, own in places.items():
        if own.keys() >= set(variable.needs) and variable.name not in lost:
            along = [axis for axis in variable.axes if axis in variable.needs]
            for choice in product(*map(own.__getitem__, along)):
                new = _taken(variable, dict(zip(along, choice, strict=True)))
                if not (new and new.equals(found.setdefault(variable.name, new))):
                    lost[variable.name] = variable
    kept = [c for name, c in found.items() if name not in lost and c.variable.owner not in lost]
    return kept, [name for name, v in lost.items() if v.role == "coordinates" and v.axes]


def _taken(variable: Variable, places: Mapping[str, tuple[int, Any]]) -> Companion | None:
    numbers = {axis: number for axis, (number, _) in places.items()}
    if any(at is None for _, at in places.values()) or len({*numbers.values()}) < len(numbers):
        return None
    values = variable.load()
    for axis, (_, positions) in places.items():
        values = values.take(np.asarray(positions, np.intp), variable.axes.index(axis))
    return Companion(variable, tuple(numbers.get(axis, axis) for axis in variable.axes), values)
