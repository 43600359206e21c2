"""This module places a window, given SciPy's `size`, `footprint`, `origin`, `mode` and `axes`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from clstream.array import Array, as_numpy, asarray
from clstream.errors import WindowError, suggestion, warn
from clstream.graph.builders.arguments import is_sequence, parse_axes, whole_number
from clstream.graph.kinds.windows import Mode
from clstream.graph.regions import Shape

MAX_LENGTH = 65_537
MAX_FOOTPRINT = 1 << 24

_MODES: dict[str, Mode] = {mode: mode for mode in get_args(Mode)}
_MODES |= {"grid-mirror": "reflect", "grid-wrap": "wrap", "grid-constant": "constant"}
# The mode has no effect on an axis that a window does not cross.
_UNUSED: Mode = "nearest"


@dataclass(frozen=True)
class Placement:
    """A placement gives a window's shape, position and modes, for every axis of the array."""

    shape: Shape
    before: Shape
    """This is the distance from the window's first corner to the element that gets the result."""
    modes: tuple[Mode, ...]

    def mirrored(self) -> "Placement":
        after = (n - 1 - before for n, before in zip(self.shape, self.before, strict=True))
        return replace(self, before=tuple(after))

    def lines(self, lengths: Shape) -> Iterator["Placement"]:
        """Split the box into a window for each axis. The filter must leave a constant unchanged."""
        for axis, (n, mode) in enumerate(zip(self.shape, self.modes, strict=True)):
            if n > 1 and sees_others(lengths[axis], mode):
                yield placed(len(lengths), [axis], [n], self.before[axis] - n // 2, mode)


def sees_others(length: int, mode: Mode) -> bool:
    """Tell whether a window along an axis of `length` can hold anything but copies of its
    centre."""
    return length > 1 or mode == "constant"


def filtered_axes(input: Any, axes: Any) -> tuple[Array, Shape]:
    x = asarray(input)
    return x, parse_axes(axes, x._dims)


def per_axis(value: Any, axes: Sequence[int], what: str) -> list[Any]:
    if not is_sequence(value):
        return [value] * len(axes)
    if len(value) != len(axes):
        raise WindowError(
            f"{what} has {len(value)} values for {len(axes)} axes. Give one value, or one for each "
            "axis, or choose the axes with `axes`."
        )
    return list(value)


def parse_modes(mode: Any, axes: Sequence[int]) -> list[Mode]:
    names = per_axis(mode, axes, "mode")
    for name in names:
        if not isinstance(name, str) or name not in _MODES:
            hint = suggestion(f"{name!s:.40}", _MODES) or f" Use {', '.join(get_args(Mode))}."
            raise WindowError(f"There is no mode {name!r:.40}.{hint}")
    return [_MODES[name] for name in names]


def check_length(length: float) -> None:
    if length > MAX_LENGTH:
        raise WindowError(
            f"A window can have at most {MAX_LENGTH:,} elements along an axis. Use a smaller "
            "window, or downscale the array first."
        )


def check_footprint(shape: Shape) -> None:
    if prod(shape) > MAX_FOOTPRINT:
        raise WindowError(
            f"A footprint can have at most 2**24 elements, but its shape is {shape!r:.60}."
        )
    check_length(max(shape, default=0))


def parse_sizes(size: Any, axes: Shape, least: int) -> Shape:
    """Check a window's size along each axis. With `least=0`, a size of 0 means the same as 1."""
    if getattr(size, "ndim", 0) > 1 or (is_sequence(size) and any(map(is_sequence, size))):
        raise WindowError(
            "size is a number, or one number for each axis. This looks like a footprint, which "
            "is given by name: footprint=..."
        )
    sizes = [
        whole_number(int(n) if isinstance(n, float) and n.is_integer() else n, "size")
        for n in per_axis(size, axes, "size")
    ]
    if any(n < least for n in sizes):
        raise WindowError(f"size must be at least 1, not {size!r:.60}.")
    check_length(max(sizes, default=0))
    return tuple(max(n, 1) for n in sizes)


def parse_taps(taps: Any, axes: Shape, what: str) -> NDArray[Any]:
    """Check weights, a footprint or a structure, which need an axis for each of `axes`."""
    # The next line computes a lazy array, so its size is checked first.
    check_footprint(getattr(taps, "shape", ()))
    values = as_numpy(taps, what)
    check_footprint(values.shape)
    if values.ndim != len(axes) or not values.size:
        raise WindowError(
            f"{what} has shape {values.shape}, but needs {len(axes)} axes, none empty. To filter "
            "only some of an array's axes, name them with `axes`."
        )
    if not np.isfinite(values).all():
        raise WindowError(f"{what} must be finite.")
    return values


def parse_footprint(footprint: Any, axes: Shape, what: str, size: Any = None) -> NDArray[np.bool]:
    if size is not None:
        warn("size is ignored, because footprint is set.")
    chosen: NDArray[np.bool] = parse_taps(footprint, axes, what).astype(bool)
    if not chosen.any():
        raise WindowError(f"{what} is all zeros, so its window is empty. Set at least one element.")
    return chosen


def placed(
    ndim: int, axes: Sequence[int], sizes: Sequence[int], origin: Any, mode: Any
) -> Placement:
    """Place a box of `sizes` along `axes`. As in SciPy, an axis of size 1 ignores its origin."""
    shape, before, modes = [1] * ndim, [0] * ndim, [_UNUSED] * ndim
    origins = [whole_number(shift, "origin") for shift in per_axis(origin, axes, "origin")]
    for axis, n, shift, rule in zip(axes, sizes, origins, parse_modes(mode, axes), strict=True):
        if n > 1:
            _check_origin(shift, n)
            shape[axis], before[axis], modes[axis] = n, n // 2 + shift, rule
    return Placement(tuple(shape), tuple(before), tuple(modes))


def placed_taps(ndim: int, axes: Shape, taps: NDArray[Any], origin: Any, mode: Any) -> Placement:
    """Place a window that is not separable. Its shape is that of `taps`, with all axes."""
    if is_sequence(mode):
        raise WindowError("Only a separable filter takes a mode for each axis. Give one mode.")
    placement = placed(ndim, axes, taps.shape, origin, mode)
    origins = per_axis(origin, axes, "origin")
    for shift, n in zip(origins, taps.shape, strict=True):
        _check_origin(shift, n)
    # SciPy pairs origins with `axes` as given, but windows with `axes` sorted.
    is_alike = len(set(origins)) < 2 and np.array_equal(taps, taps.transpose(np.argsort(axes)))
    if list(axes) != sorted(axes) and not is_alike:
        raise WindowError(
            f"Give axes in rising order, not {axes}, and put the window's axes in that order."
        )
    return placement


def _check_origin(origin: int, size: int) -> None:
    if not 0 <= size // 2 + origin < size:
        raise WindowError(
            f"origin {origin} lies outside a window of {size}. It can be from {-(size // 2)} to "
            f"{(size - 1) // 2}."
        )
