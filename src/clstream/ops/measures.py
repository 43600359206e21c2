"""These functions measure and list objects."""

from typing import Any

import numpy as np

from clstream.array import Array, asarray
from clstream.errors import InputError, UnsupportedError
from clstream.graph.builders.arguments import finite_number, whole_number
from clstream.graph.builders.properties import OLD_NAMES, PROPERTIES, property_named, property_table
from clstream.graph.dims import broadcast_dims
from clstream.graph.nodes import refuse_complex
from clstream.graph.records import Records, measured
from clstream.ops.placement import per_axis
from clstream.ops.registry import operation
from clstream.table import Table

MAX_LISTED = 1 << 27


@operation("imaging")
def regionprops_table(
    label_image: Any,
    intensity_image: Any = None,
    properties: Any = ("label", "bbox"),
    *,
    spacing: Any = None,
    separator: str = "-",
) -> Table:
    """Measure each object whose label is above 0, and return a lazy `Table` with scikit-image's
    columns. `intensity_image` may have a last axis of channels. `spacing` gives an element's size
    along each axis; by default, lengths count elements. Unlike in scikit-image, it takes any number
    of axes and sparse 64-bit labels, and rounding errors do not add up.

    The properties are label, area, num_pixels, bbox, area_bbox, extent, centroid,
    centroid_weighted, equivalent_diameter_area, inertia_tensor, inertia_tensor_eigvals,
    axis_major_length, axis_minor_length, intensity_min, intensity_max, intensity_mean and
    intensity_std.

    >>> cs.regionprops_table([[7, 7, 0], [0, 0, 2]], properties=["label", "area"]).compute()
    {'label': array([2, 7]), 'area': array([1., 2.])}
    """
    labels = _parse_labels("regionprops_table", label_image, kinds="iu")
    names = _parse_properties(properties, labels.ndim, intensity_image is not None)
    sizes = per_axis(1 if spacing is None else spacing, range(labels.ndim), "spacing")
    sizes = [finite_number(size, "Each spacing") for size in sizes]
    if min(sizes) <= 0:
        raise InputError(f"spacing must be more than 0 along each axis, not {spacing!r:.60}.")
    if not isinstance(separator, str) or set(separator) & set(',"\r\n'):
        raise InputError(
            f"separator must be text with no comma, quote or newline, not {separator!r:.40}."
        )
    image = labels if intensity_image is None else asarray(intensity_image)
    refuse_complex("regionprops_table", [image._node])
    has_channels = image.ndim == labels.ndim + 1 and image.shape[-1] > 0
    channels = [image[..., c] for c in range(image.shape[-1])] if has_channels else [image]
    if channels[0].shape != labels.shape:
        raise InputError(
            f"regionprops_table: the labels have shape {labels.shape}, and intensity_image "
            f"{image.shape}. It needs the same shape, with at most a last axis for channels."
        )
    broadcast_dims([(x.shape, x._dims) for x in (labels, channels[0])], labels.shape)
    nodes = [channel._node for channel in channels]
    layout: dict[str, Any] = {"has_channels": has_channels, "separator": separator}
    return Table(*property_table(labels._node, nodes, names, sizes, **layout))


@operation("imaging")
def find_objects(input: Any, max_label: int = 0) -> list[tuple[slice, ...] | None]:
    """Return the slices that enclose each label from 1 up, or None for one that is absent, as
    SciPy does. The list is computed at once. For a lazy result, use `regionprops_table`.

    >>> cs.find_objects([0, 2, 2])
    [None, (slice(1, 3, None),)]
    """
    labels, last = (
        _parse_labels("find_objects", input, kinds="biu"),
        whole_number(max_label, "max_label"),
    )
    node, layout = measured("find_objects", labels._node, None, ["box"])
    rows = np.asarray(Array(node))
    last = last if last > 0 else int(rows["label"].max(initial=0))
    if last > MAX_LISTED:
        raise InputError(
            f"find_objects would list {last:,} labels, and lists at most 2**27. Give max_label, or "
            "use regionprops_table, which takes sparse labels."
        )
    found = Records(rows[rows["label"] <= last], layout)
    slices: list[tuple[slice, ...] | None] = [None] * last
    for label, box in zip(found.label.tolist(), found.box.tolist(), strict=True):
        slices[label - 1] = tuple(map(slice, box[: labels.ndim], box[labels.ndim :]))
    return slices


def _parse_labels(name: str, given: Any, kinds: str) -> Array:
    labels = asarray(given)
    if labels.dtype.kind not in kinds:
        raise UnsupportedError(
            f"{name} takes integer labels, not {labels.dtype}. Number the objects of a mask with "
            "label(mask)[0], or convert with astype."
        )
    if not labels.ndim:
        raise InputError(f"{name} needs labels with at least one axis, not a single number.")
    return labels


def _parse_properties(properties: Any, ndim: int, has_intensity: bool) -> list[str]:
    if not isinstance(properties, list | tuple) or not properties:
        raise InputError(
            f"properties must be a list of names such as ['area'], not {properties!r:.60}."
        )
    for name in properties:
        if not isinstance(name, str) or name not in (*PROPERTIES, *OLD_NAMES):
            raise UnsupportedError(
                f"The property {name!r:.40} is not offered. There are {', '.join(PROPERTIES)}."
            )
        if property_named(name).of_intensity and not has_intensity:
            raise InputError(f"The property '{name}' needs an intensity_image.")
        if name.endswith("_length") and ndim not in (2, 3):
            raise InputError(f"The property '{name}' needs labels with 2 or 3 axes, not {ndim}.")
    return list(dict.fromkeys(properties))
