"""The CF conventions name, in an array's attributes, the variables that describe it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from clstream.graph.auxiliaries import Auxiliary, Variable
from clstream.graph.calendars import is_time
from clstream.graph.dims import Dimension, Dims
from clstream.graph.regions import Shape

ARRAY_ROLES = ("coordinates", "grid_mapping", "cell_measures")
BOUNDS_ROLES = ("bounds", "climatology")
REFERENCES = (*ARRAY_ROLES, *BOUNDS_ROLES, "ancillary_variables", "formula_terms")
"""These attributes name other variables, so they are wrong in another file."""


class Stored(NamedTuple):
    """This is what a format says about a variable that it has found by its name."""

    lengths: dict[str, int]
    attrs: Mapping[str, Any]
    load: Callable[[], NDArray[Any]]


Finder = Callable[[str], Stored | None]


def with_auxiliaries(dims: Dims, shape: Shape, attrs: Mapping[str, Any], find: Finder) -> Dims:
    """Return the dimensions with the variables that the array and its coordinates name."""
    lengths = {dim.name: length for dim, length in zip(dims, shape, strict=True) if dim}
    places = [dim.name for dim in dims if dim and not (dim.name == "time" or is_time(dim))]
    variables = list(_find_named(attrs, ARRAY_ROLES, None, lengths, find, tuple(places[-2:])))
    owners: list[Dimension | Variable] = [*filter(None, dims), *variables]
    for owner in owners:
        variables += _find_named(owner.attrs, BOUNDS_ROLES, owner.name, lengths, find)

    def tied(name: str) -> tuple[Auxiliary, ...]:
        own = (variable for variable in variables if name in (variable.needs or lengths))
        return tuple(Auxiliary(variable, name, range(lengths[name])) for variable in own)

    return tuple(dim and replace(dim, auxiliaries=tied(dim.name)) for dim in dims)


def _load_only_value(load: Callable[[], NDArray[Any]]) -> NDArray[Any]:
    return load().reshape(())


def _find_named(
    attrs: Mapping[str, Any],
    roles: tuple[str, ...],
    owner: str | None,
    lengths: dict[str, int],
    find: Finder,
    horizontal: tuple[str, ...] = (),
) -> Iterator[Variable]:
    for role in roles:
        for word in str(attrs.get(role, "")).split():
            # A grid mapping may be written "crs: x y", and a measure is written "area: name".
            name = word.removesuffix(":") if role == "grid_mapping" else word
            if name in lengths or not (stored := find(name)):
                continue
            shared = [axis for axis in stored.lengths if axis in lengths]
            if role == "grid_mapping" and stored.lengths:
                if max(stored.lengths.values()) > 1:
                    continue
                stored = Stored({}, stored.attrs, partial(_load_only_value, stored.load))
            if any(stored.lengths[axis] != lengths[axis] for axis in shared):
                continue
            yield Variable(
                name=name,
                axes=tuple(stored.lengths),
                needs=horizontal if role == "grid_mapping" else tuple(shared),
                attrs=stored.attrs,
                role=role,
                owner=owner,
                load=stored.load,
            )
