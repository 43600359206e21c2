"""These functions check the numbers and axes that callers give, so that nodes can trust them."""

import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from clstream.errors import AxisNameError, IndexingError, InputError, UnsupportedError, suggestion
from clstream.graph.dims import Dims, names_of
from clstream.graph.nodes import check_axes
from clstream.graph.regions import Shape

_MOST_ELEMENTS = 1 << 60


def whole_number(value: Any, what: str) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise UnsupportedError(f"{what} must be a whole number, not {value!r:.60}.") from None


def finite_number(value: Any, what: str) -> float:
    try:
        is_complex = getattr(getattr(value, "dtype", None), "kind", "") == "c"
        if isinstance(value, str) or np.ndim(value) or is_complex:
            raise TypeError
        real = float(value)
    except (TypeError, OverflowError):
        raise UnsupportedError(f"{what} must be a number, not {value!r:.60}.") from None
    if not math.isfinite(real):
        raise InputError(f"{what} must be finite, not {real}.")
    return real


def is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or (
        isinstance(value, np.ndarray) and value.ndim > 0
    )


def as_list(value: Any) -> list[Any]:
    return list(value) if is_sequence(value) else [value]


def parse_shape(shape: Any) -> Shape:
    lengths = tuple(whole_number(n, "A length") for n in as_list(shape))
    if min(lengths, default=0) < 0 or math.prod(lengths) > _MOST_ELEMENTS:
        raise InputError(
            "A shape must have no negative length and at most 2**60 elements, but it is "
            f"{shape!r:.60}."
        )
    return check_axes(lengths)


def parse_axis(axis: Any, dims: Dims) -> int:
    """Return the number of an axis that is given by its number or its name."""
    if isinstance(axis, str):
        return _named_axis(axis, dims)
    position, ndim = whole_number(axis, "An axis"), len(dims)
    if not -ndim <= position < ndim:
        raise IndexingError(f"Axis {position} is out of range for an array of {ndim} axes.")
    return position % ndim


def parse_axes(axes: Any, dims: Dims) -> Shape:
    """Check one axis, or several, which keep their order. None means all axes."""
    if axes is None:
        return tuple(range(len(dims)))
    parsed = tuple(parse_axis(axis, dims) for axis in as_list(axes))
    if len(set(parsed)) < len(parsed):
        raise InputError(f"An axis is repeated in {axes!r:.60}.")
    return parsed


def parse_by_axis(given: Any, dims: Dims, what: str) -> dict[int, Any]:
    """Read a mapping from axes, a value for each axis, or one value for all."""
    if isinstance(given, Mapping):
        return {parse_axis(axis, dims): value for axis, value in given.items()}
    values = list(given) if is_sequence(given) else [given] * len(dims)
    if len(values) != len(dims):
        raise InputError(
            f"{what} has {len(values)} values for {len(dims)} axes. Give one, or one for each axis."
        )
    return dict(enumerate(values))


def _named_axis(name: str, dims: Dims) -> int:
    names = names_of(dims)
    if names.count(name) == 1:
        return names.index(name)
    if name in names:
        raise InputError(f"Several axes are called '{name}'. Give the number of one.")
    hint = suggestion(name, names) or f" Its axes are {', '.join(names)}."
    if not any(dim and dim.name for dim in dims):
        hint = " Its axes have no names. Give a number, or name them with with_metadata."
    raise AxisNameError(f"The array has no axis {name!r:.60}.{hint}")
