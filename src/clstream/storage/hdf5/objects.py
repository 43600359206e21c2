"""This module makes the datasets of an HDF5 output, and removes old ones."""

import posixpath
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

import h5py
import numpy as np

from clstream.errors import InputError
from clstream.storage.codecs import pipeline
from clstream.storage.hdf5.companions import add_companions, companions_only_of, rename_companion
from clstream.storage.hdf5.filters import register_for_writing
from clstream.storage.hdf5.scales import add_scales, is_ours, set_attrs
from clstream.storage.metadata import description
from clstream.storage.output.base import FileSink
from clstream.storage.output.provenance import RECORD, Provenance

_CONVENTIONS = {"Conventions": "CF-1.10"}


def dataset_at(file: h5py.File, sink: FileSink) -> h5py.Dataset | None:
    """Return the dataset that a sink would replace. Refuse a name that leads anywhere else."""
    node = file
    for name in sink.inner.split("/"):
        if not isinstance(node, h5py.Group):
            raise InputError(f"{sink.name}: {node.name} is not a group. Choose another name.")
        link = node.get(name, getlink=True)
        if link is None:
            return None
        if not isinstance(link, h5py.HardLink):
            target = f"{getattr(link, 'filename', '')}::{link.path}".removeprefix("::")
            raise InputError(
                f"{sink.name}: '{name}' is a link to {target}, and an output is never written "
                "through a link. Choose another name."
            )
        node = node[name]
    if not isinstance(node, h5py.Dataset):
        raise InputError(f"{sink.name} is not a dataset. Choose another name, or one inside it.")
    if len(node.attrs.get("REFERENCE_LIST", ())):
        raise InputError(f"{sink.name} is a dimension of other datasets. Choose another name.")
    # A variable that clstream added by itself is renamed, and not replaced.
    return None if is_ours(file, sink.inner) else node


def holds_more(file: h5py.File, replaced: Collection[str]) -> bool:
    """Tell whether the file holds anything besides the datasets at these paths."""
    groups = {str(group) for path in replaced for group in PurePosixPath(path).parents}
    pending = [file]
    while pending:
        group = pending.pop()
        if len(group.attrs) and not _has_only_our_attrs(group):
            return True
        for name in group:
            link = isinstance(name, str) and group.get(name, getlink=True)
            if not isinstance(link, h5py.HardLink):
                return True
            path = posixpath.join(group.name, name)
            if path in groups:
                pending.append(group[name])
            elif path not in replaced and not is_ours(group, name):
                return True
    return False


def _has_only_our_attrs(group: h5py.Group) -> bool:
    return len(group.attrs) == 1 and str(description(group.attrs)) == str(_CONVENTIONS)


def dimensions_only_of(file: h5py.File, sinks: Iterable[FileSink]) -> list[str]:
    """Name the dimensions that `remove_dataset` removes with what these sinks replace."""
    replaced = (dataset_at(file, sink) for sink in sinks)
    gone = [old for old in replaced if old is not None and h5py.h5o.get_info(old.id).rc == 1]
    companions = [x for old in gone for x in companions_only_of(old)]
    gone += dict.fromkeys(companions)
    uses = Counter(scale.name for old in gone for axis in old.dims for scale in axis.values())
    return [x.name for x in dict.fromkeys(companions)] + [
        name
        for name, count in uses.items()
        if is_ours(file, name) and len(file[name].attrs["REFERENCE_LIST"]) == count
    ]


def remove_dataset(file: h5py.File, sink: FileSink) -> None:
    """Unlink what a sink replaces, with the dimensions that were written for it alone."""
    if (old := dataset_at(file, sink)) is None:
        if sink.inner in file:
            rename_companion(file[sink.inner])
        return
    if h5py.h5o.get_info(old.id).rc == 1:
        for companion in companions_only_of(old):
            _detach(companion)
            del file[companion.name]
        _detach(old)
    del file[sink.inner]


def _detach(dataset: h5py.Dataset) -> None:
    file = dataset.file
    for axis in dataset.dims:
        for scale in axis.values():
            axis.detach_scale(scale)
            if is_ours(file, scale.name) and "REFERENCE_LIST" not in scale.attrs:
                del file[scale.name]


def create_dataset(file: h5py.File, sink: FileSink) -> h5py.Dataset:
    group = file
    *parents, name = sink.inner.split("/")
    for parent in parents:
        # The netCDF library only extends groups that track their order.
        group = group[parent] if parent in group else group.create_group(parent, track_order=True)
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    # NetCDF has no booleans.
    dtype = np.dtype("i1") if sink.dtype == bool and is_netcdf(sink.path) else sink.dtype
    if not sink.shape:
        # h5py has no early allocation for a single number, but writing one allocates it.
        return group.create_dataset(name, data=np.zeros((), dtype))
    if sink.unit is None:
        creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
        return group.create_dataset(name, sink.shape, dtype, dcpl=creation, fill_time="never")
    compression = sink.settings.compression
    for number, settings in compression.filters(sink.dtype.itemsize) if compression else ():
        if number not in (pipeline.GZIP, pipeline.SHUFFLE):
            register_for_writing(number)
        # The filters fill in the settings that follow from the dataset.
        given = {pipeline.SHUFFLE: (), pipeline.BITSHUFFLE: settings[3:]}.get(number, settings)
        creation.set_filter(number, h5py.h5z.FLAG_OPTIONAL, given)
    return group.create_dataset(name, sink.shape, dtype, dcpl=creation, chunks=sink.unit)


def describe(dataset: h5py.Dataset, sink: FileSink, provenance: Provenance) -> None:
    """Give a dataset its attributes and, as NetCDF-4 has them, its dimensions."""
    settings = sink.settings
    dataset.attrs[RECORD] = provenance.record()
    attrs = settings.stored_attrs(keeps_packing=is_netcdf(sink.path))
    if is_netcdf(sink.path):
        if "Conventions" not in dataset.file.attrs:
            set_attrs(dataset.file, _CONVENTIONS)
        # Without this, CDO takes NaN for a number.
        attrs = {"_FillValue": np.nan, **attrs} if sink.dtype.kind == "f" else attrs
        attrs |= {"dtype": "bool"} if sink.dtype == bool else {}
    if "_FillValue" in attrs:
        attrs["_FillValue"] = np.array(attrs["_FillValue"], dataset.dtype, ndmin=1)
    set_attrs(dataset, attrs)
    set_attrs(dataset.file, settings.file_attrs or {})
    if any(settings.dims):
        scales = add_scales(dataset.parent, sink.shape, settings.dims, settings.companions)
        for axis, scale in zip(dataset.dims, scales, strict=True):
            axis.attach_scale(scale)
        add_companions(dataset, settings.companions)


def is_netcdf(path: Path) -> bool:
    return path.suffix.lower() in (".nc", ".nc4")
