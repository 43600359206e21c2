"""This module finds what is known about the axes of images that are stacked on a new axis."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from clstream.graph.dims import Dimension, Dims


def shared_dims(images: Sequence[Dims]) -> Dims:
    """Keep the names, spacing and channel names that all the images agree on."""
    return tuple(map(_shared, zip(*images, strict=True)))


def _shared(dims: Sequence[Dimension | None]) -> Dimension | None:
    known = [dim for dim in dims if dim]
    if len(known) < len(dims) or len({dim.name for dim in known}) > 1:
        return None
    first = known[0]
    if len({(dim.spacing, dim.spacing_units) for dim in known}) > 1:
        first = first.stretched(0)
    names = first.coordinates
    if names is not None and not all(
        np.array_equal(names, np.asarray(d.coordinates)) for d in known
    ):
        first = replace(first, coordinates=None)
    return first if first.name or first.spacing else None
