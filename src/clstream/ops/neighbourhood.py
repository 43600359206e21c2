"""This module describes the windows of rank filters and of morphology."""

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import WindowError
from clstream.graph.builders import arithmetic, logic
from clstream.graph.dtypes import FLOAT64, INT64
from clstream.graph.kinds import windows
from clstream.graph.kinds.maps import astype, cast, number
from clstream.graph.nodes import Node
from clstream.graph.regions import Shape
from clstream.ops.placement import (
    Placement,
    parse_footprint,
    parse_sizes,
    parse_taps,
    placed,
    placed_taps,
)

ERODE, DILATE = False, True
_BYTE = np.dtype("u1")


@dataclass(frozen=True)
class Neighbourhood:
    """A neighbourhood is a window with its placement. A filter makes one from its arguments."""

    placement: Placement
    footprint: NDArray[np.bool] | None = None
    """It has the placement's shape. It is None for a full box, whose extremes are separable."""
    heights: NDArray[Any] | None = None
    """These are the heights of a structure, or None if it is flat."""

    @property
    def count(self) -> int:
        return prod(self.placement.shape) if self.footprint is None else int(self.footprint.sum())

    @property
    def has_centre(self) -> bool:
        """Whether the window holds the element that gets the result."""
        return self.footprint is None or bool(self.footprint[self.placement.before])

    def mirrored(self) -> "Neighbourhood":
        tables = (None if t is None else np.flip(t) for t in (self.footprint, self.heights))
        return Neighbourhood(self.placement.mirrored(), *tables)

    def extreme(self, name: str, x: Node, cval: Any, *, greatest: bool) -> Node:
        """Return a node for the least or the greatest element of each window."""
        if self.footprint is None:
            for line in self.placement.lines(x.shape):
                position = max(line.shape) - 1 if greatest else 0
                x = _rank(name, x, np.ones(line.shape, bool), line, cval, position)
            return x
        at = self.placement
        if self.heights is None:
            return _rank(name, x, self.footprint, at, cval, self.count - 1 if greatest else 0)
        heights = self.heights if greatest else -self.heights
        if not x.ndim:
            return astype(arithmetic.add(x, number(heights.item())), x.dtype)
        return windows.envelope(
            name, x, self.footprint, heights, at.before, at.modes, cval, greatest=greatest
        )

    def extreme_of_bytes(self, name: str, x: Node, cval: Any, *, greatest: bool) -> Node:
        """Apply heights to a mask as SciPy does. It works on the mask's bytes, so the sums wrap
        at 256, apart from that of the first tap."""
        assert self.footprint is not None and self.heights is not None
        heights = np.asarray(self.heights if greatest else -self.heights)
        wrapped = np.trunc(heights) % 256
        first = np.zeros(heights.shape, bool)
        first.flat[self.footprint.argmax()] = True
        rest = self.footprint & ~first

        def extreme(values: Node, taps: NDArray[np.bool], edge: Any) -> Node:
            part = Neighbourhood(self.placement, taps if x.ndim else None)
            return part.extreme(name, values, edge, greatest=greatest)

        result = arithmetic.add(extreme(x, first, cval), number(heights[first].item()))
        for height in map(int, np.unique(wrapped[rest])):
            sums = cast(arithmetic.add(x, number(height)), _BYTE)
            found = extreme(sums, rest & (wrapped == height), (cval + height) % 256)
            result = (logic.maximum if greatest else logic.minimum)(result, found)
        return cast(astype(result, INT64), _BYTE)


def _rank(
    name: str, x: Node, footprint: NDArray[np.bool], at: Placement, cval: Any, position: int
) -> Node:
    return windows.rank(name, x, footprint, at.before, at.modes, cval, position)


def neighbourhood(
    ndim: int, axes: Shape, size: Any, footprint: Any, structure: Any, origin: Any, mode: Any
) -> Neighbourhood:
    """Check SciPy's arguments for a window, and return the window that they describe."""
    if footprint is None and structure is None:
        if size is None:
            raise WindowError("The window is missing. Give size or footprint.")
        return Neighbourhood(placed(ndim, axes, parse_sizes(size, axes, least=0), origin, mode))
    heights = None if structure is None else parse_taps(structure, axes, "structure")
    if heights is not None and footprint is None:
        chosen = np.ones(heights.shape, bool)
    else:
        chosen = parse_footprint(footprint, axes, "footprint", size)
    if heights is not None and heights.shape != chosen.shape:
        raise WindowError(
            f"structure has shape {heights.shape}, and footprint {chosen.shape}. They need the "
            "same shape."
        )
    if heights is not None and heights.any():
        placed_taps(ndim, axes, heights, origin, mode)
        at = placed_taps(ndim, axes, chosen, origin, mode)
        return Neighbourhood(
            at, chosen.reshape(at.shape), heights.astype(FLOAT64).reshape(at.shape)
        )
    if chosen.all():
        return Neighbourhood(placed(ndim, axes, chosen.shape, origin, mode))
    at = placed_taps(ndim, axes, chosen, origin, mode)
    return Neighbourhood(at, chosen.reshape(at.shape))
