"""This module chooses the planes that a preview shows, and computes them."""

from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

import clstream as cs
from clstream.config.operators import as_lazy, describe
from clstream.config.workflow import Workflow, node_keys
from clstream.errors import InputError
from clstream.graph.dims import Dimension

MAX_SIDE = 4096  # a longer axis is sampled

Key = tuple[int | slice, ...]


@dataclass(frozen=True)
class Axis:
    """This is one axis of a drawn plane."""

    label: str
    length: int
    rises: bool
    """It is true if the coordinates increase, like latitudes that start in the south."""


@dataclass(frozen=True)
class Plane:
    """A preview draws one panel for each of these."""

    title: str
    values: NDArray[Any]
    axes: list[Axis]
    """An image has two axes, and a curve has one."""


def compute(workflow: Workflow, name: str, axis: int | None, index: int | None) -> list[Plane]:
    """Compute a plane of the step, and the matching plane of its input if it has one."""
    step = as_lazy(workflow[name])
    if not isinstance(step, cs.Array):
        raise InputError(f"'{name}' is {describe(step)}. Preview a step that is one array.")
    if step.size <= 1:
        raise InputError(f"'{name}' has no plane to draw. To see it, make it an output: print.")
    shown = {name: (step, _key(step.shape, axis, index))}
    if before := _input_of(workflow, name, step):
        array = workflow[before]
        shown = {before: (array, _matching_key(array.shape, step.shape, shown[name][1])), **shown}

    # Of complex numbers, the magnitude is drawn.
    shown = {
        f"abs({label})" if x.dtype.kind == "c" else label: (abs(x) if x.dtype.kind == "c" else x, k)
        for label, (x, k) in shown.items()
    }
    options = dict(workflow.options) | {"scheduler": None}
    with workflow.blaming_steps():
        results = cs.compute(*(array[key] for array, key in shown.values()), **options)
    return [
        Plane(_title(label, key), values, _axes(array, key))
        for (label, (array, key)), values in zip(shown.items(), results, strict=True)
    ]


def _key(shape: tuple[int, ...], axis: int | None, index: int | None) -> Key:
    """Return the index of a plane that spans the last two axes longer than 1.

    The plane lies at `index` along `axis`, and halfway along any other axis.
    """
    long = [number for number, length in enumerate(shape) if length > 1]
    fixed = {}
    if axis is not None or index is not None or len(long) > 2:
        if axis is None:
            axis = 0 if len(long) <= 2 else long[0]
        if not -len(shape) <= axis < len(shape):
            raise InputError(f"--axis {axis} is out of range: this step has {len(shape)} axes.")
        axis %= len(shape)
        index = shape[axis] // 2 if index is None else index
        if not -shape[axis] <= index < shape[axis]:
            raise InputError(
                f"--index {index} is out of range: axis {axis} has {shape[axis]} planes."
            )
        fixed[axis] = index % shape[axis]
    drawn = [number for number in long if number not in fixed][-2:]
    if not drawn:
        raise InputError("This step is one curve. Leave out --axis and --index.")
    return tuple(
        _whole(length) if number in drawn else fixed.get(number, length // 2)
        for number, length in enumerate(shape)
    )


def _input_of(workflow: Workflow, name: str, step: cs.Array) -> str | None:
    """Name the earliest array of its own shape that a step is made from, or its largest input.

    After `frames: stack[image_key == 0]`, the plane to compare with is that of `frames`.
    """
    used = node_keys(step) - {step._node.key}
    earlier = [
        other
        for other in workflow.names
        if isinstance(value := workflow[other], cs.Array)
        and value._node.key in used
        and value.size > 1
    ]
    alike = [other for other in earlier if workflow[other].shape == step.shape]
    inputs = [other for other in earlier if other in workflow.config.inputs]
    return max(alike or inputs, key=lambda other: workflow[other].size, default=None)


def _matching_key(shape: tuple[int, ...], step_shape: tuple[int, ...], step_key: Key) -> Key:
    """Return the index of the plane that lies at the same relative place as the step's."""
    if len(shape) == len(step_shape):
        key = tuple(
            _whole(length) if isinstance(part, slice) else (2 * part + 1) * length // (2 * own)
            for length, own, part in zip(shape, step_shape, step_key, strict=True)
        )
        if all(
            length > 1 or isinstance(part, int) for length, part in zip(shape, key, strict=True)
        ):
            return key
    return _key(shape, None, None)


def _whole(length: int) -> slice:
    return slice(None, None, ceil(length / MAX_SIDE) if length > MAX_SIDE else None)


def _title(name: str, key: Key) -> str:
    parts = [str(p) if isinstance(p, int) else f"::{p.step}" if p.step else ":" for p in key]
    return name if set(parts) == {":"} else f"{name}[{', '.join(parts)}]"


def _axes(array: cs.Array, key: Key) -> list[Axis]:
    return [
        Axis(f"axis {number}" + (f" ({dim.name})" if dim and dim.name else ""), length, _rises(dim))
        for number, (length, dim) in enumerate(zip(array.shape, array._dims, strict=True))
        if isinstance(key[number], slice)
    ]


def _rises(dim: Dimension | None) -> bool:
    if dim is None or dim.coordinates is None:
        return False
    values = dim.unpacked()
    return bool(np.all(values[1:] > values[:-1]))
