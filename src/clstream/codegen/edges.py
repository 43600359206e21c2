"""This module describes boundary rules in the form that `edges.cl` takes."""

from typing import NamedTuple

from clstream.codegen.placement import Axes
from clstream.graph.kinds.windows import Mode, Window
from clstream.graph.regions import Region

# No window reaches this far. Edges are clamped to it, so that their positions fit in 32 bits.
_OUT_OF_REACH = 1 << 17


class WindowAxis(NamedTuple):
    """This is the size and the boundary rule of a window along one axis."""

    size: int = 1
    mode: Mode = "nearest"
    length: int = 1
    """This is the length of the whole array along the axis."""

    @property
    def is_constant(self) -> bool:
        return self.size > 1 and self.mode == "constant"

    @property
    def rule(self) -> str:
        """These are the last arguments of `cls_fold`."""
        mode = self.mode if self.size > 1 else "nearest"
        return f"CLS_{mode.upper()}, {int(self.size > self.length)}"


def axis_words(first: int, held: range, length: int) -> tuple[int, int, int, int]:
    """Return the members of a `cls_axis`. `first` and `held` are positions in the whole array."""
    low = max(-held.start, -_OUT_OF_REACH)
    high = min(length - held.start, len(held) + _OUT_OF_REACH)
    return first - held.start, len(held), low, high


def window_axes(node: Window, axes: Axes) -> list[WindowAxis]:
    return [
        WindowAxis() if a is None else WindowAxis(node.taps.shape[a], node.modes[a], node.shape[a])
        for a in axes
    ]


def window_words(node: Window, axes: Axes, region: Region, held: Region) -> list[int]:
    """Return a `cls_axis` for each of `axes`, to compute `region` from the `held` elements."""
    words: list[int] = []
    for a in axes:
        if a is None:
            words += axis_words(0, range(1), 1)
        else:
            words += axis_words(region[a].start - node.before[a], held[a], node.shape[a])
    return words
