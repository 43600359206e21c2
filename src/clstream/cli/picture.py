"""This module draws a preview with matplotlib."""

from collections.abc import Sequence
from math import ceil, log
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import XAxis, YAxis
from matplotlib.colors import BoundaryNorm, Colormap, ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from clstream.cli import colours
from clstream.cli.planes import Axis, Plane
from clstream.errors import InputError

_SUFFIXES = (".png", ".jpg", ".jpeg", ".pdf", ".svg")
_LONG_SIDE_INCHES = 5.5
_MAX_ASPECT = 4
_SCREEN_ASPECT = 0.55
_MOST_TICKS = 6
_MOST_OUTLINED = 1400  # A panel has no more dots than this along a side.


def check_path(path: Path) -> None:
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"-o {path}: A picture's name ends in one of {', '.join(_SUFFIXES)}.")
    if not path.parent.is_dir():
        raise InputError(f"-o {path}: There is no folder '{path.parent}'.")


def save(planes: Sequence[Plane], path: Path) -> None:
    draw(planes).savefig(path, dpi=150, bbox_inches="tight")


def draw(planes: Sequence[Plane]) -> Figure:
    """Draw the planes in rows and columns that suit a screen."""
    aspect = max(map(_aspect, planes))
    is_wide = aspect < _SCREEN_ASPECT
    width = 1.6 * _LONG_SIDE_INCHES if is_wide else _LONG_SIDE_INCHES / max(aspect, 1)
    width *= 1 if len(planes) <= 2 else 0.8
    cell = width + 1.8, width * aspect + 1.3
    rows, columns = _grid(len(planes), is_wide, cell[1] / cell[0])
    figure = Figure((columns * cell[0], rows * cell[1]), layout="constrained")
    swept = [plane.values.ravel() for plane in planes if plane.is_swept]
    shared, first_curve = np.concatenate(swept) if swept else np.empty(0), None
    for number, plane in enumerate(planes, 1):
        is_swept_curve = plane.is_swept and len(plane.axes) == 1
        panel = figure.add_subplot(
            rows, columns, number, sharey=first_curve if is_swept_curve else None
        )
        first_curve = panel if is_swept_curve else first_curve
        panel.set_box_aspect(_aspect(plane))
        if len(plane.axes) == 2:
            _draw_image(panel, plane, shared if plane.is_swept else plane.values)
        else:
            _draw_curve(panel, plane)
        _add_caption(panel, plane)
    return figure


def _grid(count: int, is_wide: bool, cell_aspect: float) -> tuple[int, int]:
    """Return the numbers of rows and columns. Two planes are side by side unless they are wide."""
    if count <= 2:
        return (count, 1) if is_wide else (1, count)

    def misfit(grid: tuple[int, int]) -> float:
        rows, columns = grid
        empty = 1 - count / (rows * columns)
        return abs(log(rows * cell_aspect / columns / _SCREEN_ASPECT)) + 3 * empty

    return min(((ceil(count / columns), columns) for columns in range(1, count + 1)), key=misfit)


def _aspect(plane: Plane) -> float:
    """Return the height divided by the width. A very thin plane is stretched."""
    if len(plane.axes) == 1:
        return 0.6
    height, width = (axis.length * axis.spacing for axis in plane.axes)
    return min(max(height / width, 1 / _MAX_ASPECT), _MAX_ASPECT)


def _add_ticks(side: XAxis | YAxis, axis: Axis) -> None:
    """Name an axis, and mark it with its coordinates, or else with its positions."""
    side.set_label_text(axis.label)
    values, steps = axis.coordinates, [1, 2, 5, 10]
    if values is None:
        side.set_major_locator(MaxNLocator("auto", steps=steps, integer=True))
        return
    positions = axis.start + np.arange(len(values))
    if len(values) > _MOST_TICKS and values.dtype.kind in "iuf" and _is_sorted(values):
        order = np.argsort(values)
        low, high = values[order[[0, -1]]].astype(float)
        marks = MaxNLocator(_MOST_TICKS, steps=steps).tick_values(low, high)
        shown = [mark for mark in marks if low <= mark <= high]
        places: NDArray[Any] = np.interp(shown, values[order], positions[order])
    else:
        step = ceil(len(values) / _MOST_TICKS)
        shown, places = list(values[::step]), positions[::step]
    texts = [f"{x:.12g}" if isinstance(x, float) else str(x) for x in shown]
    side.set_ticks(places, texts, parse_math=False)


def _is_sorted(values: NDArray[Any]) -> bool:
    is_ordered = np.all(values[1:] > values[:-1]) or np.all(values[1:] < values[:-1])
    return bool(is_ordered and np.isfinite(values).all())


def _add_caption(panel: Axes, plane: Plane) -> None:
    _add_ticks(panel.xaxis, plane.axes[-1])
    lines = [_summary(plane)]
    if plane.overlay:
        lines.append(f"outlines of {plane.overlay.title}: {_objects(plane.overlay.values)}")
    panel.set_title(plane.title, fontweight="bold", pad=9 + 11 * len(lines), parse_math=False)
    panel.annotate(
        "\n".join(lines),
        (0.5, 1),
        (0, 5),
        "axes fraction",
        "offset points",
        ha="center",
        fontsize="small",
        color="0.35",
    )


def _draw_curve(panel: Axes, plane: Plane) -> None:
    count, (axis,) = len(plane.values), plane.axes
    positions = axis.start + np.arange(count) * ceil(axis.length / count)
    panel.plot(positions, plane.values.astype(float), linewidth=1)
    panel.grid(color="0.9")


def _draw_image(panel: Axes, plane: Plane, reference: NDArray[Any]) -> None:
    """Draw a plane, with the contrast that suits the values of `reference`."""
    rows, columns = plane.axes
    placement: dict[str, Any] = {
        "aspect": "auto",
        "interpolation": "nearest" if max(plane.values.shape) < 500 else None,
        "extent": (*_edges(columns, 1), *_edges(rows, 1)[::-1]),
    }
    if plane.kind == "labels":
        panel.imshow(colours.PALETTE[colours.palette_index(plane.values)], **placement)
    elif plane.kind == "rgb":
        panel.imshow(colours.of_rgb(plane.values, reference), **placement)
    else:
        _draw_numbers(panel, plane, reference, placement)
    if plane.overlay:
        _draw_outlines(panel, plane.overlay, "white" if plane.kind == "labels" else None)
    if rows.rises:
        panel.invert_yaxis()
    _add_ticks(panel.yaxis, rows)


def _draw_numbers(
    panel: Axes, plane: Plane, reference: NDArray[Any], placement: dict[str, Any]
) -> None:
    is_mask = plane.values.dtype == bool
    if is_mask:
        scale: Normalize = BoundaryNorm([-0.5, 0.5, 1.5], 2)
        palette: Colormap = ListedColormap(["black", "white"])
    else:
        scale, palette = colours.contrast(reference)
    values = np.ma.masked_invalid(plane.values.astype(float))
    image = panel.imshow(values, palette.with_extremes(bad=colours.NOT_FINITE), scale, **placement)
    gap = 0.03 * max(_aspect(plane), 0.6)
    bar = panel.figure.colorbar(image, cax=panel.inset_axes((1 + gap, 0, 1.2 * gap, 1)))
    if is_mask:
        bar.set_ticks([0, 1], labels=["False", "True"])


def _draw_outlines(panel: Axes, objects: Plane, colour: str | None) -> None:
    """Draw a line along each side of a pixel at which an object ends."""
    step = ceil(max(objects.values.shape) / _MOST_OUTLINED)
    values = objects.values[::step, ::step]
    y, x = map(_edges, objects.axes, values.shape)
    above, below, left, right = values[:-1], values[1:], values[:, :-1], values[:, 1:]
    rows, columns = np.nonzero(above != below)
    level = np.stack([x[columns], y[rows + 1], x[columns + 1], y[rows + 1]], axis=-1)
    rows, columns = np.nonzero(left != right)
    upright = np.stack([x[columns + 1], y[rows], x[columns + 1], y[rows + 1]], axis=-1)
    # matplotlib leaves a gap at NaN, so one line can hold all the sides of one colour.
    sides = np.pad(np.concatenate([level, upright]), ((0, 0), (0, 2)), constant_values=np.nan)
    owners = [np.where(a, a, b)[a != b] for a, b in ((above, below), (left, right))]
    indices = colours.palette_index(np.concatenate(owners))
    if values.dtype == bool:
        colour = colour or colours.MASK_OUTLINE
    for index in np.unique(indices):
        panel.plot(
            *sides[indices == index].reshape(-1, 2).T,
            color=colour or colours.PALETTE[index] / 255,
            linewidth=1 if max(values.shape) < 700 else 0.5,
            scalex=False,
            scaley=False,
        )


def _edges(axis: Axis, pixels: int) -> NDArray[np.float64]:
    """Return the positions of the pixels' edges along an axis."""
    return np.linspace(axis.start, axis.start + axis.length, pixels + 1) - 0.5


def _summary(plane: Plane) -> str:
    values = plane.values
    if values.dtype == bool or plane.kind == "labels":
        return f"{values.dtype}, {_objects(values)}"
    finite = values[np.isfinite(values)]
    parts = [f"{values.dtype} RGB" if plane.kind == "rgb" else str(values.dtype)]
    if finite.size:
        digits = ".5g" if values.dtype.kind == "f" else "d"
        parts.append(f"{finite.min():{digits}} to {finite.max():{digits}}")
    if finite.size < values.size:
        parts.append(f"{values.size - finite.size:,} NaN or infinite")
    return ", ".join(parts)


def _objects(values: NDArray[Any]) -> str:
    if values.dtype == bool:
        return f"{values.mean():.1%} true"
    count = len(np.unique(values[values != 0]))
    return f"{count:,} label{'s' * (count != 1)} in view"
