"""This module writes, beside an HDF5 output, the variables that describe its grid."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from typing import Any

import h5py
import numpy as np

from clstream.graph.auxiliaries import Companion, are_equal
from clstream.graph.dims import Dimension
from clstream.storage.cf import ARRAY_ROLES, BOUNDS_ROLES, REFERENCES
from clstream.storage.hdf5.dims import values_of
from clstream.storage.hdf5.scales import add_scales, is_ours, mark_as_ours, set_attrs, stored_form
from clstream.storage.metadata import plain
from clstream.storage.output.settings import storable


def add_companions(dataset: h5py.Dataset, companions: Sequence[Companion]) -> None:
    """Write a dataset's companions unless the group has them, and name them in its attributes."""
    own = [axis[0] for axis in dataset.dims] if companions else []
    written: dict[str, h5py.Dataset] = {}
    names: dict[str, list[str]] = defaultdict(list)
    # Bounds come after what they bound.
    for companion in sorted(companions, key=lambda c: c.variable.owner is not None):
        variable = companion.variable
        along = next((own[axis] for axis in companion.axes if isinstance(axis, int)), None)
        is_of_axis = variable.owner in variable.needs
        owner = along if is_of_axis else written.get(variable.owner or "", dataset)
        if variable.owner and (owner is None or owner == dataset or variable.role in owner.attrs):
            continue
        scales = [
            own[axis] if isinstance(axis, int) else _add_bare_scale(dataset.parent, axis, length)
            for axis, length in zip(companion.axes, companion.values.shape, strict=True)
        ]
        written[variable.name] = stored = _add_variable(dataset.parent, companion, scales)
        name = stored.name.rpartition("/")[2]
        if variable.owner:
            set_attrs(owner, {variable.role: name})
        else:
            names[variable.role] += [*_measure(companion), name]
    set_attrs(dataset, {role: " ".join(words) for role, words in names.items()})


def _add_bare_scale(group: h5py.Group, name: str, length: int) -> h5py.Dataset:
    return add_scales(group, (length,), (Dimension(name),))[0]


def _measure(companion: Companion) -> list[str]:
    if companion.variable.role != "cell_measures":
        return []
    return ["volume:" if "3" in str(companion.variable.attrs.get("units")) else "area:"]


def _add_variable(
    group: h5py.Group, companion: Companion, scales: list[h5py.Dataset]
) -> h5py.Dataset:
    """Write a companion, or find an equal one. If its name is taken, use `lat_2` and so on."""
    attrs = {k: v for k, v in storable(companion.variable.attrs).items() if k not in REFERENCES}
    for number in count(1):
        name = companion.variable.name + f"_{number}" * (number > 1)
        if group.get(name, getlink=True) is None:
            break
        old = group.get(name)
        is_alike = isinstance(old, h5py.Dataset) and old.shape == companion.values.shape
        if (
            is_alike
            and [list(axis.values()) for axis in old.dims] == [[scale] for scale in scales]
            and all(
                are_equal(*(np.ravel(plain(x)) for x in (old.attrs.get(k), v)))
                for k, v in attrs.items()
            )
            and are_equal(values_of(old), companion.values)
        ):
            return old
    new = group.create_dataset(name, data=stored_form(companion.values))
    set_attrs(new, attrs)
    mark_as_ours(new)
    for axis, scale in zip(new.dims, scales, strict=True):
        axis.attach_scale(scale)
    return new


def rename_companion(companion: h5py.Dataset) -> None:
    """Give a companion a new name, also in the attributes that refer to it."""
    group, old = companion.parent, companion.name.rpartition("/")[2]
    new = next(name for number in count(2) if (name := f"{old}_{number}") not in group)
    group.move(old, new)
    for item in filter(None, map(group.get, group)):
        for role in (*ARRAY_ROLES, *BOUNDS_ROLES):
            if old in (words := str(plain(item.attrs.get(role, ""))).split()):
                set_attrs(item, {role: " ".join(new if word == old else word for word in words)})


def companions_only_of(dataset: h5py.Dataset) -> list[h5py.Dataset]:
    """Return the variables that clstream wrote for this dataset, and that no other one needs."""
    group = dataset.parent
    if not (own := _needed(dataset)):
        return []
    items = (group.get(name) for name in group if not is_ours(group, name))
    others = (item for item in items if isinstance(item, h5py.Dataset) and item != dataset)
    names = own.difference(*map(_needed, others))
    return [group[name] for name in sorted(names) if is_ours(group, name)]


def _needed(dataset: h5py.Dataset) -> set[str]:
    group = dataset.parent

    def named(item: Any, roles: Sequence[str]) -> set[str]:
        words = (word for role in roles for word in str(plain(item.attrs.get(role, ""))).split())
        return {word for word in words if word in group}

    names = named(dataset, ARRAY_ROLES)
    scales = [scale for axis in dataset.dims for scale in axis.values()]
    owners = [*scales, *(group[name] for name in names)]
    return names.union(*(named(owner, BOUNDS_ROLES) for owner in owners))
