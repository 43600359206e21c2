"""The watershed divides an image among its markers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.array import Array, as_numpy, asarray
from clstream.errors import InputError, UnsupportedError
from clstream.graph.builders.arguments import is_sequence, whole_number
from clstream.graph.dims import broadcast_dims
from clstream.graph.kinds import floods
from clstream.graph.nodes import refuse_complex
from clstream.graph.regions import MAX_AXES, Shape
from clstream.ops.registry import operation
from clstream.ops.structures import generate_binary_structure


@operation("morphology")
def watershed(image: Any, markers: Any, connectivity: Any = 1, *, mask: Any = None) -> Array:
    """Flood `image` from the `markers`, and give each element the label that reaches it first.

    The result has the markers' type, and does not depend on the memory limits. It is scikit-image's
    if no two values are equal. Where values are equal, an element gets the nearest label, or the
    lower of two that are equally near. NaN counts as the highest value. Unlike in scikit-image, the
    markers have to be given.

    >>> cs.watershed([1, 2, 5, 9, 3, 0], [4, 0, 0, 0, 0, 7]).compute().tolist()
    [4, 4, 4, 7, 7, 7]
    """
    x = asarray(image)
    refuse_complex("watershed", [x._node])
    if not 0 < x.ndim < MAX_AXES:
        raise InputError(f"watershed needs from 1 to {MAX_AXES - 1} axes; the image has {x.ndim}.")
    if markers is None or not (labels := asarray(markers)).ndim:
        raise InputError("watershed: markers must be an array of labels, such as label(peaks)[0].")
    if labels.dtype.kind not in "biu":
        raise UnsupportedError(
            f"watershed: markers must be integers, not {labels.dtype}. Convert them with astype."
        )
    others = {"markers": labels} | ({} if mask is None else {"mask": asarray(mask)})
    for name, other in others.items():
        if other.shape != x.shape:
            raise InputError(
                f"watershed: {name} has shape {other.shape}, but needs the image's shape, "
                f"{x.shape}."
            )
    neighbours = _parse_connectivity(connectivity, x.shape)
    dims = broadcast_dims([(x.shape, array._dims) for array in (x, *others.values())], x.shape)
    if not x.size:
        return Array(labels._node, dims)
    inside = None if mask is None else others["mask"]._node
    return Array(floods.watershed(x._node, labels._node, inside, neighbours), dims)


def _parse_connectivity(connectivity: Any, shape: Shape) -> NDArray[np.int8]:
    """Return the offsets from which water can reach an element, one in each row."""
    if is_sequence(connectivity):
        structure = as_numpy(connectivity, "connectivity")
        if structure.shape != (3,) * len(shape):
            raise InputError(
                f"watershed: a structure for connectivity must have shape {(3,) * len(shape)}, "
                f"not {structure.shape}."
            )
    elif whole_number(connectivity, "watershed: connectivity") < 1:
        raise InputError(f"watershed: connectivity must be at least 1, not {connectivity}.")
    else:
        structure = generate_binary_structure(len(shape), connectivity)
    offsets = (1 - np.argwhere(structure)).astype(np.int8)
    return offsets[offsets.any(axis=1) & (abs(offsets) < shape).all(axis=1)]
