"""This module has the reduction that finds where a line has its least or greatest element."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError, blame
from clstream.graph.dtypes import INT64, UINT64, is_float
from clstream.graph.kinds.maps import widened
from clstream.graph.kinds.reductions import Fold, State, adjoining, filled, kept_shape
from clstream.graph.kinds.views import transpose
from clstream.graph.nodes import DType, Node, node_kind
from clstream.graph.regions import Region, Shape, shape_of

_NOWHERE = np.uint64(2**64 - 1)


@node_kind("Extreme", "axes order operation skips_nan ddof")
class Extreme(Fold):
    """This node gives the first position of each line's extreme, counted in C order.

    Its state has a key, which is greater for a better element, and that element's position.
    """

    @property
    def fields(self) -> tuple[str, ...]:
        return "best", "place"

    @property
    def field_type(self) -> DType:
        return UINT64

    def state(self, written: NDArray[np.uint8], tile: Region, doubles: bool) -> State:
        outer, _, inner = self.runs(shape_of(tile))
        keys, places = written.view(UINT64).reshape(2, outer, -1, inner)
        best = keys.max(axis=1, keepdims=True)
        place = places.min(axis=1, where=keys == best, initial=_NOWHERE).ravel()
        spans = [tile[axis] for axis in self.axes]
        within = np.unravel_index(place.view(INT64), shape_of(tuple(spans)))
        lengths = [self.domain[axis] for axis in self.axes]
        place = sum(
            (at + span.start) * prod(lengths[number + 1 :])
            for number, (at, span) in enumerate(zip(within, spans, strict=True))
        )
        return np.stack([best.ravel(), np.asarray(place).view(UINT64)])

    def merge(self, into: State, other: State) -> State:
        wins = (other[0] > into[0]) | ((other[0] == into[0]) & (other[1] < into[1]))
        np.copyto(into, other, where=wins)
        return into

    def values(self, state: State) -> NDArray[Any]:
        places: NDArray[Any] = state[1].view(INT64)
        if not self.skips_nan or state[0].all():
            return places
        error = InputError(
            f"{self.name}: a line holds only NaN, so it has no such element. Replace them first, "
            f"as in nan_to_num(x, nan={'-' * (self.operation == 'max')}inf)."
        )
        raise blame(error, self.key)


def extreme(name: str, x: Node, axes: Shape) -> Node:
    """Apply argmin, argmax or one of their nan forms along `axes`, which are sorted."""
    if not all(x.shape[axis] for axis in axes):
        raise InputError(f"{name}: an array of shape {x.shape} has no elements to choose from.")
    if not x.size:
        return filled(kept_shape(x, axes), 0, INT64)
    order = adjoining(x, axes)
    return Extreme(
        name=name,
        shape=kept_shape(x, axes),
        dtype=INT64,
        inputs=(transpose(widened(x), order),),
        axes=axes,
        order=order,
        operation="max" if name.endswith("max") else "min",
        skips_nan=name.startswith("nan") and is_float(x),
        ddof=0,
    )
