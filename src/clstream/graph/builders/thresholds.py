"""These functions find thresholds of a whole array or of each line, from its finite elements."""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError
from clstream.graph.builders import arithmetic, histograms, logic, splitting
from clstream.graph.dtypes import FLOAT64, INT64, UINT64, float_type, is_float
from clstream.graph.fingerprint import OTSU_VALUES, tagged
from clstream.graph.kinds.maps import cast, number, widened
from clstream.graph.kinds.reductions import fold, kept_shape, reduced_last
from clstream.graph.kinds.splits import Split
from clstream.graph.kinds.views import transpose, with_new_axes
from clstream.graph.late import late
from clstream.graph.nodes import DType, Node, host
from clstream.graph.regions import Shape

# By default, Li's rounds end once a step is this share of the threshold.
_LI_PRECISION = 2.0**-20


class Method(NamedTuple):
    """A method chooses thresholds from a histogram, as `choose(counts, *arguments)`."""

    name: str
    choose: Callable[..., Any]
    arguments: tuple[Any, ...] = ()
    leading: Shape = ()
    """A method with several thresholds gives the result this first axis."""
    is_whole: bool = True
    """Whether it chooses whole bins, so that the threshold of integers is an integer."""


def from_histogram(method: Method, x: Node, axes: Shape, bins: int) -> Node:
    """Apply a method to each line. Floats are counted in `bins` bins, and integers by value."""
    x, kept = widened(x), kept_shape(x, axes)
    if kept:
        ends = histograms.pairs(*histograms.finite_range(x, axes))
        places = _places_in_lines(method, x, axes, ends, bins)
    else:
        counts, _, ends = histograms.for_thresholds(x, bins)
        flat, given = (prod(method.leading),), [method.choose, *method.arguments]
        places = host(method.name, _chosen, counts, shape=flat, dtype=FLOAT64, given=given)
    dtype = x.dtype if method.is_whole and not is_float(x) else _real_type(x, kept)
    shape, given = (*method.leading, *kept), [bins, method.is_whole]
    return host(method.name, _levels, places, ends, shape=shape, dtype=dtype, given=given)


def _real_type(x: Node, kept: Shape) -> DType:
    return float_type(x) if kept else FLOAT64


@tagged("chosen from counts")
def _chosen(counts: NDArray[Any], choose: Callable[..., Any], *arguments: Any) -> Any:
    return choose(counts, *arguments)


def _places_in_lines(method: Method, x: Node, axes: Shape, ends: Node, bins: int) -> Node:
    kept = kept_shape(x, axes)
    if is_float(x):
        edges = host("edges", _lower_edges, ends, shape=(*kept, bins), dtype=x.dtype, given=[bins])
        return _split(method, x, axes, bins + 1, edges)
    low = host("range", np.take, ends, shape=kept, dtype=x.dtype, given=[0, -1])
    offsets = cast(arithmetic.subtract(x, with_new_axes(low, axes)), _unsigned(x))
    if x.dtype.itemsize == 1:
        return _split(method, offsets, axes, 256)
    if 1 << 8 * x.dtype.itemsize > OTSU_VALUES:
        widths = host("edges", _widths, ends, shape=kept, dtype=offsets.dtype)
        offsets = arithmetic.floor_divide(offsets, with_new_axes(widths, axes))
    # Few images use the whole range of their type, and smaller tables suit a smaller budget.
    needed = host("range", _bins_needed, ends, shape=(), dtype=INT64)
    return late(
        method.name,
        _split_integers,
        awaited=[needed],
        guess=[256],
        inputs=[offsets],
        given=[method, axes],
        shape=(*kept, prod(method.leading)),
        dtype=FLOAT64,
    )


def _unsigned(x: Node) -> DType:
    return np.dtype(f"u{x.dtype.itemsize}")


@tagged("split of integers")
def _split_integers(bins: NDArray[Any], offsets: Node, method: Method, axes: Shape) -> Node:
    return _split(method, offsets, axes, int(bins))


def _split(method: Method, x: Node, axes: Shape, bins: int, *edges: Node) -> Node:
    """Count and split each line. Without `edges`, an element is the number of its bin, and `bins`
    is a power of two."""
    order = reduced_last(x, axes)
    return Split(
        name=method.name,
        shape=(*kept_shape(x, axes), prod(method.leading)),
        dtype=FLOAT64,
        inputs=(transpose(x, order), *edges),
        axes=axes,
        order=order,
        shift=None if edges else 0,
        choose=method.choose,
        arguments=method.arguments,
        bin_count=bins,
    )


@tagged("lower edges of lines")
def _lower_edges(ends: NDArray[Any], bins: int) -> NDArray[Any]:
    edges = (histograms.spaced(pair, bins) for pair in ends.reshape(-1, 2))
    return np.array([histograms.least_members(line, ends.dtype)[:-1] for line in edges])


def _spans(ends: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.diff(ends.astype(UINT64))[..., 0])


@tagged("widths of integer bins")
def _widths(ends: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(_spans(ends) // OTSU_VALUES + 1)


@tagged("integer bins needed")
def _bins_needed(ends: NDArray[Any]) -> int:
    return max(2, 1 << int((_spans(ends) // _widths(ends)).max()).bit_length())


@tagged("levels of bins")
def _levels(places: NDArray[Any], ends: NDArray[Any], bins: int, is_whole: bool) -> NDArray[Any]:
    """Turn positions among bins into values. A bin of floats stands for its centre, and a bin of
    integers for its greatest member, so that the class above a threshold is exactly `x > level`."""
    places, low = np.moveaxis(places, -1, 0), ends[..., 0]
    if ends.dtype.kind == "f":
        low, step = low.astype(FLOAT64), np.diff(ends.astype(FLOAT64))[..., 0] / bins
        return np.asarray(((low + places * step) + (low + (places + 1) * step)) / 2)
    widths = _widths(ends)
    if not is_whole:
        return np.asarray(low + places * widths + (widths - 1) / 2)
    offsets = np.minimum(places.astype(UINT64) * widths + (widths - 1), _spans(ends))
    return np.asarray(low.astype(UINT64) + offsets)


def li_in_rounds(x: Node, axes: Shape, tolerance: float | None, guess: float | None) -> Node:
    """Find Li's threshold from the elements themselves, in a pass for each step."""
    x, kept = widened(x), kept_shape(x, axes)
    low, high = histograms.finite_range(x, axes)
    lifted = arithmetic.subtract(x, with_new_axes(low, axes) if kept else low)
    if is_float(x):
        lifted = logic.where(logic.classify("isfinite", x), lifted, number(np.nan))
    lifted = cast(lifted, float_type(x))
    start = fold(lifted, "mean", axes, skips_nan=True) if guess is None else number(guess)
    state = host(
        "threshold_li",
        _li_start,
        low,
        high,
        start,
        shape=(2, *kept),
        dtype=FLOAT64,
        given=[guess is not None],
    )
    return _li_round(np.asarray(True), state, lifted, low, axes, tolerance, 0)


@tagged("round of li's threshold")
def _li_round(
    goes_on: NDArray[Any],
    state: Node,
    lifted: Node,
    low: Node,
    axes: Shape,
    tolerance: float | None,
    done: int,
) -> Node:
    """Take one step, or return the result. `state` has each line's threshold above `low`, and
    whether that still changes."""
    name, kept = "threshold_li", low.shape
    dtype = _real_type(lifted, kept)
    if not goes_on or done == splitting.MOST_ROUNDS:
        return host(name, _li_level, state, low, shape=kept, dtype=dtype)
    level = host(name, _rounded_down, state, shape=kept, dtype=lifted.dtype, given=[lifted.dtype])
    aligned = with_new_axes(level, axes) if kept else level
    classes = (logic.compare(side, lifted, aligned) for side in ("less_equal", "greater"))
    members = (logic.where(is_member, lifted, number(np.nan)) for is_member in classes)
    means = [fold(values, "mean", axes, skips_nan=True) for values in members]
    state = host(name, _li_next, state, *means, shape=state.shape, dtype=FLOAT64, given=[tolerance])
    return late(
        name,
        _li_round,
        awaited=[host(name, _is_moving, state, shape=(), dtype=bool)],
        guess=[False],
        inputs=[state, lifted, low],
        given=[axes, tolerance, done + 1],
        shape=kept,
        dtype=dtype,
    )


@tagged("start of li's threshold")
def _li_start(low: NDArray[Any], high: NDArray[Any], start: Any, is_guess: bool) -> NDArray[Any]:
    """Return the first state. `start` is the mean above `low`, or else the user's guess."""
    if is_guess:
        if ((start <= low) | (start >= high))[low < high].any():
            raise InputError(
                f"threshold_li: initial_guess must lie between the least and the greatest element, "
                f"and {float(start):g} does not."
            )
        start = (start - low.astype(FLOAT64)) * (low < high)
        start = start if low.dtype.kind == "f" else np.floor(start)
    return np.array([start, low < high])


@tagged("level rounded down")
def _rounded_down(state: NDArray[Any], dtype: DType) -> NDArray[Any]:
    near: NDArray[Any] = state[0].astype(dtype)
    return np.where(near > state[0], np.nextafter(near, -np.inf), near)


@tagged("next state of li's threshold")
def _li_next(state: NDArray[Any], below: Any, above: Any, tolerance: float | None) -> NDArray[Any]:
    level, moves = state[0], (state[1] > 0) & (below > 0) & (above > 0)
    found = np.where(moves, splitting.li_step(below.astype(FLOAT64), above.astype(FLOAT64)), level)
    return np.array([found, moves & (abs(found - level) > (tolerance or _LI_PRECISION * level))])


@tagged("li's threshold is moving")
def _is_moving(state: NDArray[Any]) -> Any:
    return state[1].any()


@tagged("level of li's threshold")
def _li_level(state: NDArray[Any], low: NDArray[Any]) -> Any:
    return state[0] + low
