"""This module joins images that have one HDF5 dataset for each time and channel."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

import h5py

from clstream.errors import InputError
from clstream.graph.mosaic import Part
from clstream.graph.regions import Shape, whole
from clstream.storage.hdf5.conventions import with_meaning
from clstream.storage.hdf5.files import Found, follow
from clstream.storage.hdf5.virtual import dataset_source
from clstream.storage.io.mosaic import Absence, FileMosaic, chunks_of
from clstream.storage.io.versions import FileVersion, token_of
from clstream.units import show_shape


def joined_volumes(
    name: str,
    top: Found,
    datasets: Sequence[Sequence[str]],
    versions: tuple[FileVersion, ...],
    size_of: Callable[[h5py.Dataset], Shape] = lambda dataset: dataset.shape,
) -> FileMosaic:
    """Lay datasets out as t, c, z, y and x. `datasets` has their names by time, then by channel.

    `size_of` gives the part of a dataset that is not padding. `versions` describe the image.
    """
    parts: list[Part] = []
    missing: list[tuple[tuple[range, range], str]] = []
    for time, row in enumerate(datasets):
        for channel, inner in enumerate(row):
            at = range(time, time + 1), range(channel, channel + 1)
            try:
                parts.append(_part(at, top, inner, size_of))
            except InputError as error:
                missing.append((at, str(error)))
    if not parts:
        raise InputError(f"{name} has no data. {missing[0][1] if missing else ''}".strip())
    first = parts[0]
    for part in parts:
        if _kind(part) != _kind(first):
            raise InputError(
                f"{name} is not one array: {part.source.name} is {_kind(part)}, but "
                f"{first.source.name} is {_kind(first)}. Open each by that location."
            )
    shape = (len(datasets), len(datasets[0]), *map(len, first.region))
    files = [version.path for version in versions] + [f for p in parts for f in p.source.files]
    return FileMosaic(
        name=name,
        shape=shape,
        dtype=first.source.dtype,
        token=token_of(versions, shape, [(part.place, part.source.token) for part in parts]),
        route="; ".join(dict.fromkeys(part.source.route for part in parts)),
        chunks=chunks_of(parts, shape),
        files=tuple(dict.fromkeys(files)),
        attrs=first.source.attrs,
        versions=versions,
        parts=tuple(parts),
        absent=tuple(Absence((*at, *first.region), cause) for at, cause in missing),
    )


def _part(
    at: tuple[range, range], top: Found, inner: str, size_of: Callable[[h5py.Dataset], Shape]
) -> Part:
    name = f"{top.files[0]}::{inner}"
    with ExitStack() as stack:
        found = follow(top, inner, stack)
        dataset = found.item
        if not isinstance(dataset, h5py.Dataset) or dataset.ndim != 3:
            raise InputError(
                f"There is no volume at {name}. Read only the other times or channels."
            )
        size = size_of(dataset)
        if any(length > stored for length, stored in zip(size, dataset.shape, strict=True)):
            raise InputError(
                f"{name} is smaller than its image, {show_shape(size)}. Save it again."
            )
        source = dataset_source(name, found)
        return Part(
            (*at, *whole(size)), with_meaning(source, dataset, top.item, inner), whole(size)
        )


def _kind(part: Part) -> str:
    packing = f" with {dict(part.source.attrs)}" * bool(part.source.attrs)
    return f"{show_shape(tuple(map(len, part.region)))} {part.source.dtype}{packing}"
