"""This module holds an output's settings, in one form for all formats, and their defaults."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from clstream.errors import InputError
from clstream.graph.auxiliaries import Companion, companions
from clstream.graph.dims import Dims
from clstream.graph.packing import MISSING, SCALING, VALID_RANGE
from clstream.graph.regions import Shape, ceil_div
from clstream.storage.cf import REFERENCES
from clstream.storage.codecs import pipeline
from clstream.storage.codecs.pipeline import Filter
from clstream.storage.metadata import description
from clstream.storage.output.provenance import as_json
from clstream.units import GIB, show_bytes, show_shape

# Default chunks are counted in elements, so that outputs of any types share a grid of tiles.
_FEWEST_ELEMENTS, _MOST_ELEMENTS = 1 << 12, 1 << 20
# A chunk is written in one piece, so a small array has small ones, which suit a small budget.
_CHUNKS_WANTED = 256
_MOST_CHUNKS = 1 << 30
LARGEST_ATTRIBUTE = 60_000
"""HDF5 has no attribute of more bytes, unless it is a text of varying length."""
# Only these formats take these settings.
_SPECIAL = {
    **dict.fromkeys(("attrs", "file_attrs"), "NetCDF, HDF5 or Zarr"),
    **dict.fromkeys(("ome_version", "pyramid_levels"), "'out.ome.zarr'"),
    "start": "frames, such as 'frames/t_*.tif'",
}


class Compression(NamedTuple):
    """A compression is a codec with its settings. `OutputSettings` holds it."""

    name: str
    level: int | None
    shuffle: bool

    def filters(self, itemsize: int) -> tuple[Filter, ...]:
        """Return the same compression as a pipeline of HDF5 filters."""
        level = self.level or 0
        if self.name == "blosc":
            lz4 = 1
            return (Filter(pipeline.BLOSC, (0, 0, itemsize, 0, level, int(self.shuffle), lz4)),)
        if self.name == "bitshuffle":
            lz4 = 2
            return (Filter(pipeline.BITSHUFFLE, (0, 0, itemsize, 0, lz4)),)
        number = {"gzip": pipeline.GZIP, "zstd": pipeline.ZSTD, "lz4": pipeline.LZ4}[self.name]
        shuffling = [Filter(pipeline.SHUFFLE, (itemsize,))] * (self.shuffle and itemsize > 1)
        return (*shuffling, Filter(number, (level,)))

    @property
    def suits_device(self) -> bool:
        """This is true if the device can compress as well as this setting asks."""
        return self[:2] == ("gzip", 1)

    def __str__(self) -> str:
        return self.name if self.level is None else f"{self.name} {self.level}"


@dataclass(frozen=True, eq=False, kw_only=True)
class OutputSettings:
    """The settings say what is to be stored and how, in any format. A `FileSink` holds them."""

    name: str
    shape: Shape
    dtype: np.dtype[Any]
    dims: Dims
    like_chunks: Shape | None = None
    chunks: Shape | None = None
    shards: Shape | None = None
    compression: Compression | None = None
    fill_value: int | None = None
    calibration: Dims = ()
    """These are all the axes, also those that have only a spacing. `dims` has the named ones."""
    own_attrs: Mapping[str, Any] = field(default_factory=dict)
    """These are the array's. A format with no place for them leaves them out."""
    attrs: Mapping[str, Any] | None = None
    file_attrs: Mapping[str, Any] | None = None
    ome_version: str | None = None
    pyramid_levels: int | None = None
    start: int | None = None
    history: Mapping[str, Any] = field(default_factory=dict)
    """These fields go into the output's record."""
    is_released: bool = False
    """It is true if release 0.1.0 began the output, which then keeps that release's layout."""

    def refuse(self, format_name: str, *settings: str, takes: Collection[str] = ()) -> None:
        """Refuse `settings`, and those for special formats unless this one `takes` them."""
        for setting in (*settings, *(name for name in _SPECIAL if name not in takes)):
            if getattr(self, setting) is not None:
                raise InputError(
                    f"{self.name}: {format_name} has no {setting}. Leave it out, or store as "
                    f"{(_SPECIAL | {'shards': 'Zarr'}).get(setting, 'HDF5 or Zarr')}."
                )

    def stored_attrs(self, keeps_packing: bool = False) -> dict[str, Any]:
        """Return the output's attributes. Packed numbers have units only with their packing."""
        own = {k: v for k, v in self.own_attrs.items() if k not in (*REFERENCES, "actual_range")}
        if not keeps_packing:
            is_packed = not own.keys().isdisjoint(SCALING)
            left_out = (*SCALING, *MISSING, *VALID_RANGE, "dtype", *["units"] * is_packed)
            own = {key: value for key, value in own.items() if key not in left_out}
        filled = {} if self.fill_value is None else {"_FillValue": self.fill_value}
        return {**own, **filled, **(self.attrs or {})}

    @cached_property
    def _auxiliaries(self) -> tuple[list[Companion], list[str]]:
        return companions([dim.auxiliaries if dim else () for dim in self.calibration])

    @property
    def companions(self) -> list[Companion]:
        return self._auxiliaries[0]

    @property
    def lost_coordinates(self) -> list[str]:
        return self._auxiliaries[1]

    def chosen_chunks(self, usual: Shape | None = None) -> Shape:
        chunks = self.chunks or usual or default_chunks(self.shape, self.like_chunks)
        size, count = prod(chunks) * self.dtype.itemsize, prod(map(ceil_div, self.shape, chunks))
        if size > GIB or count > _MOST_CHUNKS:
            raise InputError(
                f"{self.name}: chunks of {show_shape(chunks)} make {count:,} of {show_bytes(size)} "
                f"each; the limits are {_MOST_CHUNKS:,} and 1 GiB. Chunks of a few MiB work best."
            )
        return chunks

    def token(self, path: Path, *layout: object) -> str:
        dims = [
            dim and (dim.name, _digest(dim.coordinates), sorted(dim.attrs.items()))
            for dim in self.dims
        ]
        facts = (str(path), self.shape, self.dtype.str, self.compression, self.fill_value)
        # What release 0.1.0 lacked counts only if it is there, so that other tokens stay the same.
        spacing = [
            d and d.spacing and (d.spacing, d.spacing_units, d.origin) for d in self.calibration
        ]
        grid = [(c.variable.name, c.axes, _digest(c.values)) for c in self.companions]
        added = (any(spacing) and spacing, grid, self.own_attrs, *map(vars(self).get, _SPECIAL))
        layout += (json.dumps(added, default=as_json),) if any(added) else ()
        return hashlib.sha256(repr((facts, dims, layout)).encode()).hexdigest()[:32]


def default_chunks(shape: Shape, like: Shape | None) -> Shape:
    """Return the input's chunks, or else near-cubes, at a size that compresses well."""
    shape = tuple(max(length, 1) for length in shape)
    most = min(max(prod(shape) // _CHUNKS_WANTED, _FEWEST_ELEMENTS), _MOST_ELEMENTS)
    chunks = list(map(min, like, shape)) if like and len(like) == len(shape) else list(shape)
    while prod(chunks) > most:
        longest = chunks.index(max(chunks))
        chunks[longest] = 1 << ((chunks[longest] - 1).bit_length() - 1)
    while prod(chunks) <= most // 8 and tuple(chunks) != shape:
        growable = [axis for axis in reversed(range(len(shape))) if chunks[axis] < shape[axis]]
        shortest = min(growable, key=chunks.__getitem__)
        chunks[shortest] = min(2 * chunks[shortest], shape[shortest])
    return tuple(chunks)


def storable(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes that every format can hold: texts, and some numbers of one type."""

    def is_storable(value: Any) -> bool:
        items = value if isinstance(value, list) else [value]
        if items and all(isinstance(item, str) for item in items):
            return len(items) < LARGEST_ATTRIBUTE // 16 and "\0" not in "".join(items)
        return (
            np.asarray(value).dtype.kind in "biuf" and np.asarray(value).nbytes < LARGEST_ATTRIBUTE
        )

    return {key: value for key, value in description(attrs).items() if key and is_storable(value)}


def _digest(values: Any) -> str | None:
    return None if values is None else hashlib.sha256(values.tobytes()).hexdigest()
