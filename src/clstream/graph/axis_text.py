"""This module describes the axes of an input, for the plan and for `clstream inspect`."""

from clstream.graph.dims import UNNAMED, Dimension, Dims, names_of

_MOST_CHANNELS = 8


def show_axes(dims: Dims | None) -> str:
    """Return text such as "c (DAPI, GFP), y (0.5 micrometer)", or none if nothing is known."""
    if not dims or not any(dim and (dim.name or dim.spacing) for dim in dims):
        return ""
    details = (_detail(dim or UNNAMED) for dim in dims)
    return ", ".join(
        f"{name} ({detail})" if detail else name
        for name, detail in zip(names_of(dims), details, strict=True)
    )


def _detail(dim: Dimension) -> str:
    if dim.spacing:
        return f"{dim.spacing:.6g} {dim.spacing_units or ''}".strip()
    if dim.name != "c" or dim.coordinates is None:
        return ""
    names = [str(name) for name in dim.coordinates[:_MOST_CHANNELS]]
    return ", ".join(names + ["..."] * (len(dim.coordinates) > _MOST_CHANNELS))
