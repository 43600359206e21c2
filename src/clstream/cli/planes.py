"""This module chooses the planes that a preview shows, and computes them in one job."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

import clstream as cs
from clstream.cli.labels import are_labels
from clstream.cli.matching import matching_part
from clstream.cli.selection import Part, Selection
from clstream.config import cached
from clstream.config.operators import as_lazy, describe
from clstream.config.workflow import Workflow, node_keys
from clstream.errors import InputError
from clstream.graph import calendars
from clstream.graph.dims import Dimension, names_of
from clstream.units import show_shape


@dataclass(frozen=True)
class Axis:
    """This is one axis of a drawn plane."""

    label: str
    length: int
    rises: bool
    """It is true if the coordinates increase, like latitudes that start in the south."""
    start: int = 0
    spacing: float = 1
    """This is the size of a pixel. Both axes of a plane use the same unit."""
    coordinates: NDArray[Any] | None = None
    """The ticks show these numbers or texts. There is one for each position from `start` on."""


@dataclass(frozen=True)
class Plane:
    """A preview draws one panel for each of these."""

    title: str
    values: NDArray[Any]
    axes: list[Axis]
    """An image has two axes, and a curve has one."""
    kind: Literal["numbers", "labels", "rgb"] = "numbers"
    is_swept: bool = False
    """The planes of a sweep share one scale, so that they can be compared."""
    overlay: "Plane | None" = None
    """The objects of this mask or these labels are drawn as outlines."""


@dataclass(frozen=True)
class _Panel:
    """A panel is a plane that is not yet computed."""

    name: str
    array: cs.Array
    part: Part
    setting: str = ""
    """In a sweep, this is the value that the panel shows."""
    overlay: "_Panel | None" = None

    @property
    def values(self) -> cs.Array:
        values = self.part.of(self.array)
        return abs(values) if values.dtype.kind == "c" else values

    @property
    def keys(self) -> tuple[str, ...]:
        return self.values._node.key, *(self.overlay.keys if self.overlay else ())


def compute(
    workflows: Mapping[str, Workflow], name: str, selection: Selection, overlay: str | None
) -> list[Plane]:
    """Compute the step's plane in each workflow, after the matching plane of its input.

    The keys of `workflows` are the titles of a sweep's values. Without a sweep, the only key is "".
    """
    steps, inputs = [], []
    for setting, workflow in workflows.items():
        step = _array(workflow, name)
        steps.append(_Panel(name, step, selection.part_of(step), setting))
        if overlay:
            steps[-1] = replace(steps[-1], overlay=_overlay(workflow, overlay, steps[-1]))
        inputs.append(_input(workflow, steps[-1]))
    if len(steps) > 1 and len({panel.keys for panel in steps}) == 1:
        raise InputError(
            f"--sweep: '{name}' is the same for all these values. Preview a step that uses them."
        )
    # If the sweep changes the input, no single plane can show it.
    is_shared = len({panel and panel.keys for panel in inputs}) == 1
    panels = [inputs[0], *steps] if inputs[0] and is_shared else steps
    arrays = [x.values for panel in panels for x in (panel, panel.overlay) if x]
    with ExitStack() as stack:
        for workflow in workflows.values():
            stack.enter_context(workflow.blaming_steps())
        results = cached.compute(arrays, workflow.options)
    values = {array._node.key: result for array, result in zip(arrays, results, strict=True)}
    return [_plane(panel, values) for panel in panels]


def _array(workflow: Workflow, name: str) -> cs.Array:
    step = as_lazy(workflow[name])
    if not isinstance(step, cs.Array):
        raise InputError(f"'{name}' is {describe(step)}. Preview a step that is one array.")
    if step.size <= 1:
        raise InputError(f"'{name}' has no plane to draw. To see it, make it an output: print.")
    return step


def _overlay(workflow: Workflow, name: str, under: _Panel) -> _Panel:
    array = _array(workflow, name)
    if array.dtype.kind not in "biu":
        raise InputError(
            f"--overlay {name}: This step holds {array.dtype}, and outlines need a mask or labels. "
            f"Add a step such as {name} > 0.5."
        )
    if len(under.part.drawn) < 2:
        raise InputError(f"--overlay {name}: '{under.name}' is drawn as a curve. Leave it out.")
    if not (part := _same_pixels(array, under)):
        raise InputError(
            f"--overlay {name}: This step is {show_shape(array.shape)}, which does not lie on "
            f"'{under.name}' of {show_shape(under.array.shape)}. Choose steps of the same shape."
        )
    return _Panel(name, array, part)


def _same_pixels(array: cs.Array, panel: _Panel) -> Part | None:
    """Return the part of an array that has the pixels of a panel, if the shapes broadcast."""
    shape, key = list(panel.array.shape), list(panel.part.key)
    if panel.part.colours is not None:
        if array.ndim == len(shape):
            return None
        del shape[panel.part.colours], key[panel.part.colours]
    if array.ndim > len(shape):
        return None
    own: list[int | range] = []
    for length, other, place in zip(
        array.shape, shape[-array.ndim :], key[-array.ndim :], strict=True
    ):
        if length not in (1, other):
            return None
        own.append(place if length == other else 0)
    part = Part(tuple(own))
    return part if len(part.drawn) == 2 else None


def _input(workflow: Workflow, step: _Panel) -> _Panel | None:
    if not (name := _input_of(workflow, step.array)):
        return None
    array = workflow[name]
    if not (part := matching_part(array, step.array, step.part)):
        return None
    panel = _Panel(name, array, part)
    # In a sweep, the outlines differ from one value to the next.
    if step.overlay and not step.setting and array.shape == step.array.shape:
        return replace(panel, overlay=step.overlay)
    return panel


def _input_of(workflow: Workflow, step: cs.Array) -> str | None:
    """Name the earliest array of its own shape that a step is made from, or its largest input.

    After `frames: stack[image_key == 0]`, the plane to compare with is that of `frames`.
    """
    used = node_keys(step) - {step._node.key}
    earlier = [
        other
        for other in workflow.names
        if isinstance(value := workflow[other], cs.Array)
        and value._node.key in used
        and value._node.size > 1
    ]
    alike = [other for other in earlier if workflow[other]._node.shape == step.shape]
    inputs = [other for other in earlier if other in workflow.config.inputs]
    return max(alike or inputs, key=lambda other: workflow[other].size, default=None)


def _plane(panel: _Panel, values: Mapping[str, NDArray[Any]]) -> Plane:
    plane = Plane(
        _title(panel),
        values[panel.keys[0]],
        _axes(panel.array, panel.part),
        "labels" if are_labels(panel.name, panel.array) else "numbers",
        bool(panel.setting),
    )
    if over := panel.overlay:
        plane = replace(plane, overlay=replace(_plane(over, values), title=over.name))
    return plane if panel.part.colours is None else replace(plane, kind="rgb")


def _title(panel: _Panel) -> str:
    """Write a title such as `raw[3, :, :]`. If the axes have names, it is `raw[z=3]`."""
    array = panel.array
    name = f"abs({panel.name})" if array.dtype.kind == "c" else panel.name
    places = [_place(x, length) for x, length in zip(panel.part.key, array.shape, strict=True)]
    if all(dim and dim.name for dim in array._dims):
        places = [
            f"{axis}={x}" for axis, x in zip(names_of(array._dims), places, strict=True) if x != ":"
        ]
    title = f"{name}[{', '.join(places)}]" if set(places) - {":"} else name
    return f"{title}\n{panel.setting}" if panel.setting else title


def _place(place: int | range, length: int) -> str:
    if isinstance(place, int):
        return str(place)
    ends = ":" if (place.start, place.stop) == (0, length) else f"{place.start}:{place.stop}"
    return ends + f":{place.step}" * (place.step > 1)


def _axes(array: cs.Array, part: Part) -> list[Axis]:
    dims = {axis: array._dims[axis] for axis in part.drawn}
    units = {dim.spacing_units if dim and dim.spacing else "none" for dim in dims.values()}
    return [
        Axis(
            (dim and dim.name) or f"axis {axis}",
            span.stop - span.start,
            _rises(dim),
            span.start,
            abs(dim.spacing) if dim and dim.spacing and len(units) == 1 else 1,
            _coordinates(dim, span),
        )
        for (axis, dim), span in zip(dims.items(), part.drawn.values(), strict=True)
    ]


def _coordinates(dim: Dimension | None, span: range) -> NDArray[Any] | None:
    if dim is None or dim.coordinates is None:
        return None
    dim = dim.picked(range(span.start, span.stop))
    if calendars.is_time(dim):
        with suppress(InputError, ImportError):  # Without dates, the numbers are still useful.
            texts = [str(date).replace("T", " ")[:19] for date in calendars.dates(dim)]
            has_hours = not all(text.endswith("00:00:00") for text in texts)
            return np.array([text.replace(" ", "\n") if has_hours else text[:10] for text in texts])
    return dim.unpacked()


def _rises(dim: Dimension | None) -> bool:
    if dim is None or dim.coordinates is None or dim.coordinates.dtype.kind not in "iuf":
        return False
    values = dim.unpacked()
    return bool(np.all(values[1:] > values[:-1]))
