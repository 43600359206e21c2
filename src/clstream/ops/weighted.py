"""Every linear filter is a chain of weighted windows, which this module builds."""

from collections.abc import Sequence
from math import exp
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import HermiteE
from numpy.typing import NDArray

from clstream.errors import WindowError
from clstream.graph.builders import arithmetic, logic
from clstream.graph.builders.arguments import finite_number, whole_number
from clstream.graph.dtypes import FLOAT64, fitted, float_type, is_complex, is_float
from clstream.graph.kinds import windows
from clstream.graph.kinds.maps import by_parts, cast, number
from clstream.graph.kinds.reductions import filled
from clstream.graph.nodes import Node, refuse_complex
from clstream.graph.regions import Shape
from clstream.ops.placement import (
    Placement,
    check_length,
    parse_modes,
    per_axis,
    placed,
    sees_others,
)

# As in SciPy, an axis is not filtered if its sigma is at most this.
_NO_SIGMA = 1e-15
_HIGHEST_ORDER = 32


class WeightedWindow(NamedTuple):
    """This is one window of a chain. Its weighted sum is divided by `divisor`."""

    weights: NDArray[Any]
    placement: Placement
    divisor: int = 1


def line(ndim: int, axis: int, weights: Any, mode: Any) -> WeightedWindow:
    return WeightedWindow(np.asarray(weights), placed(ndim, [axis], [len(weights)], 0, mode))


def weighted(
    name: str, x: Node, chain: Sequence[WeightedWindow], cval: Any, skipna: bool = False
) -> Node:
    if is_complex(x) and not skipna and not cval:
        return by_parts(lambda part: weighted(name, part, chain, cval), x)
    refuse_complex(f"With skipna or a cval, {name}", [x])
    if skipna:
        return _filter_finite(name, x, chain, cval)
    dtype = float_type(x)
    for weights, placement, divisor in chain:
        fitted(np.abs(weights.astype(FLOAT64)).max(), dtype, "A weight")
        if not weights.astype(dtype).any():
            x = filled(x.shape, 0, dtype)
            continue
        if not x.ndim:
            x = arithmetic.multiply(cast(x, dtype), number(weights.item() / divisor))
            continue
        taps = weights.reshape(placement.shape)
        x = windows.correlate(name, x, taps, placement.before, placement.modes, cval, divisor)
    return cast(x, dtype)


def _filter_finite(name: str, x: Node, chain: Sequence[WeightedWindow], cval: Any) -> Node:
    """Filter the finite elements, and divide by the share of the weight that they carry."""
    if any((window.weights < 0).any() or not window.weights.any() for window in chain):
        raise WindowError(
            f"{name}: skipna averages, so it takes no derivative, and its weights must not be "
            "negative or all zero."
        )
    edge_counts = bool(np.isfinite(fitted(cval, float_type(x), "cval")))
    if not is_float(x) and edge_counts:
        return weighted(name, x, chain, cval)
    finite = logic.classify("isfinite", x)
    total = weighted(name, logic.where(finite, x, number(0)), chain, cval if edge_counts else 0)
    share = weighted(name, cast(finite, float_type(x)), chain, int(edge_counts))
    average = arithmetic.divide(total, share)
    gain = float(np.prod([window.weights.sum(dtype=FLOAT64) / window.divisor for window in chain]))
    if abs(gain - 1) > 1e-14:
        average = arithmetic.multiply(average, number(gain))
    return logic.where(logic.classify("isnan", x), number(np.nan), average)


def gaussian_windows(
    shape: Shape, axes: Shape, sigma: Any, order: Any, mode: Any, truncate: Any, radius: Any
) -> list[WeightedWindow]:
    sigmas = [finite_number(value, "sigma") for value in per_axis(sigma, axes, "sigma")]
    orders = [whole_number(value, "order") for value in per_axis(order, axes, "order")]
    radii = per_axis(radius, axes, "radius")
    reach = finite_number(truncate, "truncate")
    if min([*sigmas, reach]) < 0:
        raise WindowError("sigma and truncate cannot be negative. A sigma of 0 skips its axis.")
    if not all(0 <= n <= _HIGHEST_ORDER for n in orders):
        raise WindowError(f"order must be from 0 to {_HIGHEST_ORDER}, not {order!r:.60}.")
    chain = []
    for axis, spread, n, given, rule in zip(
        axes, sigmas, orders, radii, parse_modes(mode, axes), strict=True
    ):
        if spread > _NO_SIGMA:
            weights = _gaussian(spread, n, _parse_radius(given, reach * spread))
            if n or (len(weights) > 1 and sees_others(shape[axis], rule)):
                chain.append(line(len(shape), axis, weights, rule))
    return chain


def _parse_radius(given: Any, reach: float) -> int:
    if given is None:
        check_length(2 * reach - 1)
    radius = int(reach + 0.5) if given is None else whole_number(given, "radius")
    if radius < 0:
        raise WindowError(f"radius cannot be negative, but it is {radius}.")
    check_length(2 * radius + 1)
    return radius


def _gaussian(sigma: float, order: int, radius: int) -> NDArray[Any]:
    """Return weights to correlate with. A derivative is the Gaussian times a Hermite polynomial."""
    offsets = np.arange(-radius, radius + 1) / sigma
    with np.errstate(all="ignore"):
        # The weights are part of a job's fingerprint, and NumPy's exp differs from CPU to CPU.
        bell = np.array([exp(power) for power in -0.5 * offsets**2])
        slope = HermiteE.basis(order)(offsets) / np.float64(sigma) ** order
        return np.where(bell > 0, slope * bell / bell.sum(), 0)
