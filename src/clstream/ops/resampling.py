"""These are SciPy's functions that interpolate."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clstream.array import Array, as_numpy, asarray
from clstream.errors import InputError
from clstream.graph.builders.arguments import finite_number, is_sequence, parse_axes, parse_shape
from clstream.graph.builders.warping import warp
from clstream.graph.dims import UNNAMED, Dimension, Dims, broadcast_dims
from clstream.graph.dtypes import float_type
from clstream.graph.kinds.maps import broadcast_shape, cast, widened
from clstream.graph.kinds.reductions import filled
from clstream.graph.kinds.resampling import Affine
from clstream.graph.kinds.views import broadcast_to
from clstream.graph.nodes import Node, cautioned, refuse_complex
from clstream.graph.regions import Shape
from clstream.graph.sampling import FARTHEST, Row
from clstream.ops.registry import operation
from clstream.ops.splines import Spline

_register = operation("resampling")


@_register
def affine_transform(
    input: Any,
    matrix: Any,
    offset: Any = 0.0,
    output_shape: Any = None,
    *,
    order: int = 3,
    mode: str = "constant",
    cval: float = 0.0,
    prefilter: bool = True,
) -> Array:
    """Give each element `o` the input's value at `matrix @ o + offset`. The matrix may also be a
    diagonal, or hold the offset as a last column. Unlike in SciPy, integers give float32 at an
    order above 0.

    >>> cs.affine_transform([[1, 2, 3], [4, 5, 6]], [[1, 0], [0.5, 1]], order=1).compute()
    array([[1. , 2. , 3. ],
           [4.5, 5.5, 0. ]], dtype=float32)
    """
    x = asarray(input)
    shape = x.shape if output_shape is None else parse_shape(output_shape)
    factors, offsets = (
        as_numpy(matrix, "matrix").astype(float),
        _parse_per_axis(offset, x, "offset"),
    )
    ndim = x.ndim
    if factors.shape in ((ndim, ndim + 1), (ndim + 1, ndim + 1)) and len(shape) == ndim:
        if len(factors) > ndim and factors[-1].tolist() != [0] * ndim + [1]:
            raise InputError(
                "affine_transform: a homogeneous matrix must end in the row 0, ..., 0, 1."
            )
        factors, offsets = factors[:ndim, :ndim], factors[:ndim, ndim].tolist()
    if factors.shape == (ndim,) == (len(shape),):
        # SciPy adds the offset first here, and so rounds differently.
        pairs = zip(factors.tolist(), offsets, strict=True)
        rows = _diagonal([(f, 0, o / f) if f else (f, o, 0) for f, o in pairs])
    elif factors.shape == (ndim, len(shape)):
        rows = [Row(tuple(row), o) for row, o in zip(factors.tolist(), offsets, strict=True)]
    else:
        raise InputError(
            f"affine_transform: a matrix of shape {factors.shape} does not lead from {len(shape)} "
            f"axes to {ndim}. It needs a row for each axis of the input."
        )
    return _resample("affine_transform", x, rows, shape, Spline.of(order, mode, cval, prefilter))


@_register
def shift(
    input: Any,
    shift: Any,
    *,
    order: int = 3,
    mode: str = "constant",
    cval: float = 0.0,
    prefilter: bool = True,
) -> Array:
    """Move the values by `shift` elements, which may be a fraction. The rest is as for
    `affine_transform`.

    >>> cs.shift([2, 4, 8], 0.5, order=1).compute()
    array([0., 3., 6.], dtype=float32)
    """
    x = asarray(input)
    rows = _diagonal([(1, -distance, 0) for distance in _parse_per_axis(shift, x, "shift")])
    return _resample("shift", x, rows, x.shape, Spline.of(order, mode, cval, prefilter))


@_register
def zoom(
    input: Any,
    zoom: Any,
    *,
    order: int = 3,
    mode: str = "constant",
    cval: float = 0.0,
    prefilter: bool = True,
    grid_mode: bool = False,
) -> Array:
    """Multiply the length of each axis by `zoom`. The centres of the first and last elements stay,
    or with `grid_mode` their outer edges. The rest is as for `affine_transform`.

    >>> cs.zoom([0, 6], 2, order=1).compute().round(3)
    array([0., 2., 4., 6.], dtype=float32)
    """
    x, spline = asarray(input), Spline.of(order, mode, cval, prefilter)
    factors = _parse_per_axis(zoom, x, "zoom")
    if max(map(abs, factors), default=0) > FARTHEST:
        raise InputError(f"zoom: a factor must be below 2**60, not {zoom!r:.60}.")
    shape = parse_shape([round(length * f) for length, f in zip(x.shape, factors, strict=True)])
    ends, edge = (0, 0.5) if grid_mode else (1, 0)
    lengths = zip(x.shape, shape, strict=True)
    steps = [(old - ends) / (new - ends) if new != ends else 1 for old, new in lengths]
    rows = _diagonal([(1, 0, 0) if step == 1 else (step, -edge, edge) for step in steps])
    cautions = []
    if spline.mode in ("constant", "wrap") and grid_mode:
        cautions = [f"with grid_mode, mode '{mode}' spoils the edges. Use mode 'grid-{mode}'."]
    elif spline.mode in ("constant", "wrap"):
        # No position is outside, although the last one may be rounded past the edge.
        spline = replace(spline, mode="mirror")
    result = _resample("zoom", x, rows, shape, spline)
    dims = tuple(
        replace(new, origin=old.position(edge * (step - 1))) if new and old else new
        for old, new, step in zip(x._dims, result._dims, steps, strict=True)
    )
    return Array(cautioned(result._node, cautions), dims, result._attrs)


@_register
def rotate(
    input: Any,
    angle: float,
    axes: Any = (1, 0),
    reshape: bool = True,
    *,
    order: int = 3,
    mode: str = "constant",
    cval: float = 0.0,
    prefilter: bool = True,
) -> Array:
    """Rotate each plane of `axes` about its centre, by an angle in degrees. With `reshape`, the
    result holds the whole plane. The rest is as for `affine_transform`.

    >>> cs.rotate([[1, 2], [3, 4]], 90, order=0).compute().tolist()
    [[2, 4], [1, 3]]
    """
    x = asarray(input)
    if len(plane := sorted(parse_axes(axes, x._dims))) != 2:
        raise InputError(f"rotate takes two axes, not {axes!r:.60}.")
    cosine, sine = _direction(finite_number(angle, "angle"))
    turn, (height, width) = [(cosine, sine), (-sine, cosine)], (x.shape[axis] for axis in plane)
    shape, rows = list(x.shape), _diagonal([(1, 0, 0)] * x.ndim)
    for axis, (a, b) in zip(plane, turn, strict=True):
        shape[axis] = int(abs(a) * height + abs(b) * width + 0.5) if reshape else shape[axis]
    centre = [(shape[axis] - 1) / 2 for axis in plane]
    for axis, (a, b) in zip(plane, turn, strict=True):
        factors = tuple({plane[0]: a, plane[1]: b}.get(along, 0.0) for along in range(x.ndim))
        rows[axis] = Row(factors, (x.shape[axis] - 1) / 2 - (a * centre[0] + b * centre[1]))
    spline = Spline.of(order, mode, cval, prefilter)
    return _resample("rotate", x, rows, tuple(shape), spline, plane)


def _direction(degrees: float) -> tuple[float, float]:
    """Return the cosine and the sine. They are exact at right angles."""
    quarters = math.floor(degrees % 360 / 90 + 0.5)
    rest = math.radians(degrees % 360 - 90 * quarters)
    cosine, sine = math.cos(rest), math.sin(rest)
    for _ in range(quarters):
        cosine, sine = -sine, cosine
    return cosine + 0.0, sine + 0.0


@_register
def map_coordinates(
    input: Any,
    coordinates: Any,
    *,
    order: int = 3,
    mode: str = "constant",
    cval: float = 0.0,
    prefilter: bool = True,
) -> Array:
    """Find the input's values at positions. `coordinates` has an array for each of its axes, and
    may be lazy. Unlike in SciPy, the arrays in a list may broadcast, and NaN gives `cval` in every
    mode. The rest is as for `affine_transform`.

    >>> cs.map_coordinates([[0, 2], [4, 6]], [[0.5, 1], [0.5, 0]], order=1).compute()
    array([3., 4.], dtype=float32)
    """
    x, spline, name = asarray(input), Spline.of(order, mode, cval, prefilter), "map_coordinates"
    is_list = isinstance(coordinates, list | tuple)
    given = coordinates if is_list else asarray(coordinates)
    arrays = [asarray(array) for array in given] if is_list or given.shape[:1] == (x.ndim,) else []
    if len(arrays) != x.ndim or not any(array.ndim for array in arrays):
        raise InputError(f"{name} needs an array of coordinates for each of the {x.ndim} axes.")
    shape = broadcast_shape(name, [array._node for array in arrays])
    positions = [broadcast_to(widened(array._node), shape) for array in arrays]
    refuse_complex(name, positions)

    def sample(held: Node, outside: Node) -> Node:
        return warp(held, outside, positions, spline.order, spline.padding, spline.mode)

    dims = broadcast_dims([(array.shape, array._dims) for array in arrays], shape)
    node = _empty_result(name, x, shape, spline) or spline.sampled(x._node, range(x.ndim), sample)
    return Array(node, dims, x._meaning)


def _parse_per_axis(given: Any, x: Array, what: str) -> list[float]:
    given = np.asarray(given).tolist() if isinstance(given, Array) else given
    values = given if is_sequence(given) else [given] * x.ndim
    if len(values) != x.ndim:
        raise InputError(
            f"{what} has {len(values)} values for {x.ndim} axes. Give one, or one for each axis."
        )
    return [finite_number(value, what) for value in values]


def _diagonal(entries: Sequence[tuple[float, float, float]]) -> list[Row]:
    """Return the rows of a diagonal matrix. Each entry has an axis's factor, `offset` and
    `before`."""
    return [
        Row(tuple(float(f * (a == axis)) for a in range(len(entries))), offset + 0.0, before + 0.0)
        for axis, (f, offset, before) in enumerate(entries)
    ]


def _empty_result(name: str, x: Array, shape: Shape, spline: Spline) -> Node | None:
    """Return the result if it is empty. Otherwise refuse an input that is empty."""
    if not x.ndim or not shape:
        raise InputError(f"{name} needs an input and a result with at least one axis.")
    if not math.prod(shape):
        return filled(shape, 0, spline.dtype(x._node))
    if not x.size:
        raise InputError(f"{name}: the input, of shape {x.shape}, has no values to interpolate.")
    return None


def _resample(
    name: str,
    x: Array,
    rows: Sequence[Row],
    shape: Shape,
    spline: Spline,
    along: Sequence[int] | None = None,
) -> Array:
    """Sample at the positions that `rows` give. Axes other than those `along` are only copied."""
    dims = _moved_dims(x._dims, rows, x.shape, shape)
    if empty := _empty_result(name, x, shape, spline):
        return Array(empty, dims)
    for row in rows:
        terms = (abs(f) * (n + abs(row.before)) for f, n in zip(row.factors, shape, strict=True))
        if not sum(terms) + abs(row.offset) < FARTHEST:
            raise InputError(f"{name}: positions must be finite, and below 2**60.")
    # A spline passes through the elements, so whole positions need no interpolation.
    is_smoothed = spline.order > 1 and not spline.prefilter
    axes = [a for a in along or range(x.ndim) if is_smoothed or not rows[a].is_whole]

    def sample(held: Node, outside: Node) -> Node:
        held = held if axes or not spline.order else cast(held, float_type(held))
        orders = tuple(spline.order * (axis in axes) for axis in range(x.ndim))
        return Affine(
            name=name,
            shape=shape,
            dtype=float_type(held) if any(orders) else held.dtype,
            inputs=(held, outside),
            orders=orders,
            padding=tuple(spline.padding * (axis in axes) for axis in range(x.ndim)),
            mode=spline.mode,
            rows=tuple(rows),
        )

    return Array(spline.sampled(x._node, axes, sample), dims, x._meaning)


def _moved_dims(dims: Dims, rows: Sequence[Row], old: Shape, new: Shape) -> Dims:
    """Return the dimensions of the result.

    An axis keeps its name. It keeps its coordinates if it is only copied. It has a spacing if it
    runs along one axis of the input, or at right angles to the result's other axes.
    """
    if len(old) != len(new):
        return (None,) * len(new)
    spacings = np.array([(dim and dim.spacing) or np.nan for dim in dims])
    factors = np.array([row.factors for row in rows]).reshape(len(old), len(new))
    steps = np.where(factors != 0, factors * spacings[:, None], 0)
    moved: list[Dimension | None] = []
    for axis, dim in enumerate(dims):
        crossed = [dims[a] for a in np.flatnonzero(factors[:, axis])]
        if rows[axis] == _diagonal([(1, 0, 0)] * len(old))[axis] and old[axis] == new[axis]:
            dim = dim if len(crossed) == 1 else dim and dim.stretched(0)
        else:
            dim = dim and dim.without_coordinates().stretched(0)
        products = np.delete(steps[:, axis] @ np.nan_to_num(steps), axis)
        spacing = math.hypot(*steps[:, axis])
        units = {(other or UNNAMED).spacing_units for other in crossed}
        is_square = len(crossed) == 1 or np.all(abs(products) <= 1e-9 * spacing**2)
        if spacing > 0 and is_square and len(units) == 1:
            origin = (dims[axis] or UNNAMED).origin
            dim = replace(dim or UNNAMED, spacing=spacing, spacing_units=units.pop(), origin=origin)
        moved.append(dim)
    return tuple(moved)
