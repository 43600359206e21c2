"""This module describes virtual datasets. It finds absent sources, which HDF5 does not report."""

from contextlib import ExitStack

import h5py
import numpy as np

from clstream.errors import InputError
from clstream.graph.io import Source
from clstream.graph.mosaic import Lattice, Part
from clstream.graph.regions import replaced, whole
from clstream.storage.hdf5.files import Found, describing, find_file, follow, open_root
from clstream.storage.hdf5.layouts import DatasetSource, described, storage_of, stored_source
from clstream.storage.hdf5.mappings import Mapping, mappings
from clstream.storage.io.file_source import FileSource
from clstream.storage.io.mosaic import Absence, FileMosaic, chunks_of, overlapping
from clstream.storage.io.versions import FileVersion
from clstream.units import show_shape


def dataset_source(name: str, found: Found, above: tuple[h5py.Dataset, ...] = ()) -> FileSource:
    """Describe any dataset in a file. `above` has the virtual datasets that lead to it."""
    if found.item.is_virtual:
        return _virtual_source(name, found, above)
    return stored_source(name, found)


def _virtual_source(name: str, found: Found, above: tuple[h5py.Dataset, ...]) -> FileSource:
    """Make a mosaic of the dataset's sources if its mappings are simple, or else use h5py."""
    dataset = found.item
    storage = storage_of(name, dataset)
    if dataset in above:
        raise InputError(
            f"{name} is a virtual dataset that is its own source. Correct its mappings."
        )
    sources: dict[tuple[str, str], FileSource | InputError] = {}
    parts: list[Part] = []
    absent: list[Absence] = []
    simple = True
    for mapping in mappings(dataset):
        key = mapping.file, mapping.inner
        if key not in sources:
            try:
                sources[key] = _source(mapping, found, (*above, dataset))
            except InputError as error:
                sources[key] = error
        source = sources[key]
        if isinstance(source, InputError):
            absent += [Absence(place, str(source)) for place in mapping.places()]
        elif (pieces := mapping.pieces(source.shape)) is not None:
            simple &= np.can_cast(source.dtype, storage.dtype)
            for place, region in pieces:
                there, rest = _clipped(Part(place, source, region))
                parts += there
                absent += [Absence(place, _too_small(source)) for place in rest]
        else:
            simple = False
            cause = _gap(source) if mapping.fits(source.shape) else _too_small(source)
            absent += [Absence(place, cause) for place in mapping.places() if cause]
    present = [source for source in sources.values() if isinstance(source, FileSource)]
    fields = described(storage, dataset, tuple(map(FileVersion.of, found.files)), *present)
    if not simple or overlapping([part.place for part in parts]):
        absent += [Absence(part.place, cause) for part in parts if (cause := _gap(part.source))]
        # HDF5 would not say if one of the sources went missing later.
        others = [FileVersion.of(path) for path in fields["files"]]
        fields["versions"] = (*others, *fields["versions"])
        return DatasetSource(
            **fields,
            route="through h5py (virtual, with irregular mappings or conversions)",
            inner=dataset.name,
            storage=storage,
            plugins=True,
            absent=tuple(absent),
        )
    routes = "; ".join(dict.fromkeys(source.route for source in present))
    return FileMosaic(
        **fields,
        route=f"virtual, {routes or 'with no source'}",
        chunks=chunks_of(parts, storage.shape),
        parts=tuple(parts),
        absent=tuple(absent),
        fill=storage.fill,
    )


def _source(mapping: Mapping, parent: Found, above: tuple[h5py.Dataset, ...]) -> FileSource:
    holder = parent.files[-1]
    with ExitStack() as stack:
        if mapping.file == ".":
            top = Found(parent.item.file, (holder,))
        elif path := find_file(mapping.file, holder, "HDF5_VDS_PREFIX"):
            top = open_root(path, stack)
        else:
            raise InputError(
                f"its source file {mapping.file} is missing. "
                f"Put that file in its place, relative to {holder.parent}."
            )
        name = f"{top.files[0]}::{mapping.inner}"
        with describing(name):
            found = follow(top, mapping.inner, stack)
            if not isinstance(found.item, h5py.Dataset):
                raise InputError(f"its source {name} does not exist.")
            if found.item.file.mode != "r":
                found.item.file.flush()
            return dataset_source(name, found, above)


def _clipped(part: Part) -> tuple[list[Part], list[Lattice]]:
    """Split a part into what its source has, and the places that its source lacks."""
    place, source, region = part
    short = [axis for axis, span in enumerate(region) if span.stop > source.shape[axis]]
    if not short:
        return [part], []
    for ours, theirs in part.axes():
        if short == [theirs] and (count := source.shape[theirs] - region[theirs].start) > 0:
            there = Part(
                replaced(place, ours, place[ours][:count]),
                source,
                replaced(region, theirs, region[theirs][:count]),
            )
            return [there], [replaced(place, ours, place[ours][count:])]
    return [], [place]


def _too_small(source: Source) -> str:
    shape = show_shape(source.shape)
    return f"its source {source.name} has shape {shape}, which is not what was mapped."


def _gap(source: Source) -> str:
    """Return why some of a source's own data is absent, or an empty text if none is."""
    try:
        source.require(whole(source.shape))
    except InputError as error:
        return str(error)
    return ""
