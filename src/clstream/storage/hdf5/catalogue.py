"""This module lists the arrays in an HDF5 file, and finds the one that a location means."""

import posixpath
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import h5py

from clstream.errors import InputError
from clstream.storage.entries import Entry, no_such_array, only_array
from clstream.storage.hdf5.dims import is_bare_dimension
from clstream.storage.hdf5.files import DAMAGE, Found, describing, follow, open_root
from clstream.storage.hdf5.filters import filter_names
from clstream.storage.metadata import helper_names, plain

# NeXus groups lead to a signal in a few steps: root, entry, subentry, data.
_DEEPEST_DEFAULT = 8
# NetCDF puts this before the name of a variable that shares its name with a dimension.
_NOT_A_COORDINATE = "_nc4_non_coord_"


def hdf5_entries(path: Path) -> list[Entry]:
    with ExitStack() as stack, describing(path):
        return _entries(open_root(path, stack), "/")


def choose(top: Found, path: Path, inner: str | None, stack: ExitStack) -> tuple[str, Found]:
    """Return the dataset that a name, a group or a whole file stands for, and its full name."""
    name = "/" + "/".join(step for step in (inner or "").split("/") if step not in ("", "."))
    found = follow(top, name, stack)
    if isinstance(found.item, h5py.Group):
        where = f"{path}::{name}" if inner else str(path)
        name = _default_signal(found, name, stack) or only_array(where, _entries(found, name))
        found = follow(top, name, stack)
    if not isinstance(found.item, h5py.Dataset):
        raise no_such_array(path, name, _entries(top, "/"))
    if is_bare_dimension(found.item):
        parent, _, leaf = name.rpartition("/")
        found = follow(top, f"{parent}/{_NOT_A_COORDINATE}{leaf}", stack)
        if not isinstance(found.item, h5py.Dataset):
            raise InputError(
                f"{path}::{name} is a NetCDF dimension that has no values. "
                "Name a variable; `clstream inspect` lists them."
            )
    return name, found


def _default_signal(found: Found, name: str, stack: ExitStack) -> str | None:
    for _ in range(_DEEPEST_DEFAULT):
        group = found.item
        if not isinstance(group, h5py.Group):
            break
        signal = _text(group, "signal")
        if not signal and _text(group, "NX_class") == "NXdata":
            # Older files mark the dataset instead.
            signal = _only_child(group, "signal", ("1",))
        if signal:
            return posixpath.join(name, signal)
        step = _text(group, "default") or _only_child(group, "NX_class", ("NXentry", "NXdata"))
        if not step:
            break
        name, found = posixpath.join(name, step), follow(found, step, stack)
    return None


def _only_child(group: h5py.Group, attribute: str, values: tuple[str, ...]) -> str:
    names = [name for name in group if _text(_child(group, name), attribute) in values]
    return names[0] if len(names) == 1 else ""


def _child(group: h5py.Group, name: str) -> Any:
    try:
        return group[name]
    except DAMAGE:
        return None


def _text(item: Any, attribute: str) -> str:
    return "" if item is None else str(plain(item.attrs.get(attribute, "")))


def _entries(group: Found, prefix: str, above: tuple[Any, ...] = ()) -> list[Entry]:
    """List every array below a group, under each of its names except soft links."""
    entries: list[Entry] = []
    helpers: set[str] = set()
    for step in group.item:
        name = posixpath.join(prefix, _public_name(group.item, str(step)))
        with ExitStack() as stack:
            try:
                found = follow(group, step, stack)
            except DAMAGE as error:
                entries.append(Entry(name, problem=str(error)))
                continue
            if isinstance(group.item.get(step, getlink=True), h5py.SoftLink):
                continue
            if isinstance(found.item, h5py.Group):
                # MATLAB keeps the insides of cell arrays under such names.
                if step not in ("#refs#", "#subsystem#") and found.item not in (*above, group.item):
                    entries += _entries(found, name, (*above, group.item))
            elif isinstance(found.item, h5py.Dataset) and not is_bare_dimension(found.item):
                entries.append(_entry(name, found.item))
                with suppress(*DAMAGE, TypeError):
                    helpers.update(
                        posixpath.join(prefix, word) for word in helper_names(found.item.attrs)
                    )
    return [e._replace(is_coordinate=True) if e.inner in helpers else e for e in entries]


def _public_name(group: h5py.Group, step: str) -> str:
    """Return the name that the netCDF library shows for a member of a group."""
    short = step.removeprefix(_NOT_A_COORDINATE)
    twin = _child(group, short) if short != step else None
    return short if isinstance(twin, h5py.Dataset) and is_bare_dimension(twin) else step


def _entry(name: str, dataset: h5py.Dataset) -> Entry:
    try:
        dtype = dataset.dtype
    except (TypeError, ValueError) as error:
        return Entry(name, dataset.shape, problem=str(error))
    storage = "virtual" if dataset.is_virtual else " + ".join(filter_names(dataset))
    return Entry(name, dataset.shape, dtype, dataset.chunks, storage, dataset.is_scale)
