"""The dimensions of Zarr outputs get names that agree with what their groups already hold."""

import json
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from clstream import system
from clstream.graph.dims import Dimension, Dims
from clstream.storage.metadata import dimension, helper_names
from clstream.storage.output.axes import OUR_DIMENSION, Axis, named_axes
from clstream.storage.output.base import FileSink
from clstream.storage.output.disk import Identity, identities
from clstream.storage.output.provenance import RECORD
from clstream.storage.zarr.hierarchy import node_at


class StoreDimensions:
    """This chooses the dimensions of a job's outputs in a store. `ZarrStore` makes it."""

    def __init__(
        self, store: Path, sinks: Collection[FileSink], read: Collection[Identity]
    ) -> None:
        self.names: dict[FileSink, list[str] | None] = {}
        self.coordinates: dict[str, Axis] = {}
        """These arrays of coordinates have to be written. Their keys are names in the store."""
        new_names: defaultdict[Path, set[str]] = defaultdict(set)
        for sink in sinks:
            path = PurePosixPath(sink.inner)
            for step in (path, *path.parents[:-1]):
                new_names[store / step.parent].add(step.name)
        replaced = {store / sink.inner for sink in sinks}
        groups: dict[Path, _Group] = {}
        for sink in sinks:
            dims, folder = sink.settings.dims, (store / sink.inner).parent
            if not sink.inner:
                # An array that is the whole store has no group to keep coordinates in.
                names = list(named_axes(sink.shape, dims, lambda *_: True))
                self.names[sink] = names if any(dims) else None
                continue
            if folder not in groups:
                groups[folder] = _Group(folder, new_names[folder], replaced, read)
            self._add(sink, groups[folder])

    def _add(self, sink: FileSink, group: "_Group") -> None:
        axes = named_axes(sink.shape, sink.settings.dims, group.is_usable)
        for name, axis in axes.items():
            if group.axis(name) is None and axis.dim.coordinates is not None:
                self.coordinates[posixpath.join(posixpath.dirname(sink.inner), name)] = axis
            group.axes[name] = axis
        self.names[sink] = list(axes)


class _Array(NamedTuple):
    lengths: dict[str, int]
    """This has the length of each named dimension."""
    attrs: dict[str, Any]

    @property
    def is_our_coordinates(self) -> bool:
        return bool(self.attrs.get(RECORD) == OUR_DIMENSION)


class _Group:
    """A group knows what its names will stand for, once the job has replaced its arrays."""

    def __init__(
        self, folder: Path, new_names: set[str], replaced: set[Path], read: Collection[Identity]
    ) -> None:
        self.axes: dict[str, Axis | None] = {}
        self._folder, self._new_names, self._replaced, self._read = (
            folder,
            new_names,
            replaced,
            read,
        )
        children = (child for child in folder.glob("*") if child not in replaced)
        self._arrays = {child.name: _read_array(child) for child in children}
        users = [array for array in self._arrays.values() if array and not array.is_our_coordinates]
        self._lengths = {name: length for user in users for name, length in user.lengths.items()}
        self._referred_to = {name for user in users for name in helper_names(user.attrs)}

    def is_usable(self, name: str, axis: Axis) -> bool:
        if known := self.axis(name):
            return axis.equals(known)
        others = {*self._arrays, *self._new_names, *self.axes} - {name}
        if system.fold_case(name) in map(system.fold_case, others):
            return False  # The coordinates `t` would go to the folder of an array `T`.
        if name in self._arrays:
            return axis.dim.coordinates is not None and self._is_replaceable(name)
        return name not in self._new_names

    def axis(self, name: str) -> Axis | None:
        """Return the dimension that has this name and stays in the group, if there is one."""
        if name not in self.axes:
            self.axes[name] = None
            if name not in self._arrays:
                if name in self._lengths and name not in self._new_names:
                    self.axes[name] = Axis(Dimension(name), self._lengths[name])
            elif (array := self._arrays[name]) and list(array.lengths) == [name]:
                length = self._lengths.get(name, array.lengths[name])
                if not self._is_replaceable(name):
                    self.axes[name] = Axis(_read_dimension(self._folder / name, length), length)
        return self.axes[name]

    def _is_replaceable(self, name: str) -> bool:
        """Tell whether an array is coordinates that clstream wrote, and that nothing needs."""
        array = self._arrays[name]
        if not (array and array.is_our_coordinates):
            return False
        if name in self._lengths or name in self._referred_to or name in self._used_below:
            return False
        return identities([self._folder / name]).isdisjoint(self._read)

    @cached_property
    def _used_below(self) -> set[str]:
        groups = [self._folder / name for name, array in self._arrays.items() if array is None]
        return set(self._inherited(groups))

    def _inherited(self, groups: Iterable[Path]) -> Iterator[str]:
        """Yield the names that arrays in these groups use, and that are not defined beside them."""
        for group in groups:
            children = (child for child in group.glob("*") if child not in self._replaced)
            arrays = {child: _read_array(child) for child in children}
            used = set(self._inherited(child for child, array in arrays.items() if array is None))
            for array in filter(None, arrays.values()):
                used.update(array.lengths, map(posixpath.basename, helper_names(array.attrs)))
            yield from used - {child.name for child in arrays}


def lost_coordinates(place: Path, dims: Dims) -> str | None:
    """Return the name of a finished array's dimension whose coordinates are gone, if any are."""
    array = _read_array(place)
    for (name, length), dim in zip(array.lengths.items() if array else (), dims, strict=False):
        if dim and dim.coordinates is not None:
            stored = _read_dimension(place.with_name(name), length).coordinates
            # A missing chunk reads as zeros. Any other change is assumed to be intended.
            if stored is None or (
                np.count_nonzero(dim.coordinates) and not np.count_nonzero(stored)
            ):
                return name
    return None


def _read_dimension(folder: Path, length: int) -> Dimension:
    """Read an array of coordinates. The dimension has none if they cannot be read."""
    try:
        values = node_at(folder)
        return dimension(folder.name, length, values, values.attrs)
    except Exception:  # Each codec has its own kinds of error for a damaged chunk.
        return Dimension(folder.name)


def _read_array(folder: Path) -> _Array | None:
    """Read an array's metadata. The library takes fifty times as long, which adds up in a loop."""
    if metadata := _read_json(folder / "zarr.json"):
        attrs, names = metadata.get("attributes") or {}, metadata.get("dimension_names")
    elif metadata := _read_json(folder / ".zarray"):
        attrs, names = _read_json(folder / ".zattrs"), None
    if "shape" not in metadata:
        return None
    names = names or attrs.get("_ARRAY_DIMENSIONS") or ()
    return _Array(dict(zip(names, metadata["shape"], strict=False)), attrs)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        fields = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    return fields if isinstance(fields, dict) else {}
