"""This module turns a location, or an array that the user has open, into a sink."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from clstream.errors import InputError
from clstream.graph.dims import Dims
from clstream.graph.io import Sink
from clstream.graph.regions import Shape
from clstream.storage.adapters.array_sink import array_dtype, array_sink
from clstream.storage.locations import parse_location
from clstream.storage.mistakes import refuse_bad_names, warn_of_placeholders
from clstream.storage.output.arguments import (
    Lengths,
    parse_attrs,
    parse_compression,
    parse_count,
    parse_fill,
    parse_lengths,
)
from clstream.storage.output.provenance import RECORD
from clstream.storage.output.settings import OutputSettings, storable
from clstream.storage.registry import output_sink
from clstream.storage.tiff import Frames


def target_dtype(target: Any) -> np.dtype[Any] | None:
    """Return the type of an open array, or None for a location."""
    return None if isinstance(target, str | os.PathLike) else array_dtype(target)


def make_sink(
    target: Any,
    *,
    shape: Shape,
    dtype: np.dtype[Any],
    dims: Dims | None = None,
    like_chunks: Shape | None = None,
    chunks: Lengths | None = None,
    shards: Lengths | None = None,
    compression: str | None = None,
    level: int | None = None,
    shuffle: bool = True,
    fill_value: float | None = None,
    own_attrs: Mapping[str, Any] | None = None,
    attrs: Any = None,
    file_attrs: Any = None,
    ome_version: Any = None,
    pyramid_levels: Any = None,
    start: Any = None,
    history: Mapping[str, Any] | None = None,
    is_released: bool = False,
) -> Sink:
    """Describe how an array goes to a location or an open array. Nothing is written."""
    if not isinstance(target, str | os.PathLike):
        layout = chunks, shards, compression, level, ome_version, pyramid_levels, start
        if any(setting is not None for setting in (*layout, attrs, file_attrs)):
            raise InputError(
                "An open array has its own chunks and compression. Leave these settings out, "
                "or give a location as the target."
            )
        parse_fill("The open array", fill_value, dtype)
        return array_sink(target, shape, dtype)
    where = parse_location(target)
    refuse_bad_names(where)
    name, dims = str(where), dims or (None,) * len(shape)
    if ome_version is not None and str(ome_version) not in ("0.4", "0.5"):
        raise InputError(f"{name}: ome_version is '0.5' or '0.4', not {ome_version!r:.40}.")
    settings = OutputSettings(
        name=name,
        shape=shape,
        dtype=dtype,
        dims=tuple(dim if dim and dim.name else None for dim in dims),
        like_chunks=like_chunks,
        chunks=parse_lengths(name, "chunks", chunks, shape),
        shards=parse_lengths(name, "shards", shards, shape),
        compression=parse_compression(name, compression, level, shuffle),
        fill_value=parse_fill(name, fill_value, dtype),
        calibration=() if is_released else dims,
        own_attrs=storable({k: v for k, v in (own_attrs or {}).items() if k != RECORD}),
        attrs=parse_attrs(name, "attrs", attrs),
        file_attrs=parse_attrs(name, "file_attrs", file_attrs),
        ome_version=ome_version and str(ome_version),
        pyramid_levels=parse_count(name, "pyramid_levels", pyramid_levels, 1),
        start=parse_count(name, "start", start, 0),
        history=history or {},
        is_released=is_released,
    )
    sink = output_sink(where, settings)
    if not is_released:
        warn_of_placeholders(where, Frames().writes(where), len(shape))
    return sink
