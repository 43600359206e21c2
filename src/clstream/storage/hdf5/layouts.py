"""This module describes datasets that are not virtual: contiguous, chunked, compact or external."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from math import prod
from operator import lt
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from clstream import system
from clstream.errors import InputError, JobError, UnsupportedError
from clstream.graph.io import Cache, Reader
from clstream.graph.regions import Region
from clstream.storage.codecs.pipeline import Pipeline
from clstream.storage.hdf5.files import DAMAGE, Found, open_file
from clstream.storage.hdf5.filters import filter_names, load_filters
from clstream.storage.hdf5.index import can_index, chunk_index
from clstream.storage.hdf5.readers import Storage
from clstream.storage.io.file_source import FileSource, FlatSource
from clstream.storage.io.mosaic import Absence, refuse_absent
from clstream.storage.io.raw import RawLayout
from clstream.storage.io.versions import FileVersion, OpenFiles, token_of
from clstream.storage.metadata import checked_dtype


@dataclass(frozen=True, eq=False, kw_only=True)
class DatasetSource(FileSource):
    """This source reads a dataset by its chunks, or through h5py if it has no simpler layout."""

    inner: str
    """This is its name in the file that holds it."""
    storage: Storage
    indexed: bool = False
    """It is true if the chunks are read by position."""
    plugins: bool = False
    """It is true if it reads other datasets, whose filters HDF5 may not know."""
    absent: tuple[Absence, ...] = ()

    def require(self, region: Region) -> None:
        refuse_absent(self.name, self.absent, region)

    def reader(self, files: OpenFiles, cache: Cache) -> Reader:
        files.use(*self.versions)
        file = self.versions[-1]
        opener = partial(open_dataset, file.path, self.inner, plugins=self.plugins)
        handle = partial(files.handle, file, self.inner, opener)
        if not self.indexed:
            return self.storage.library_reader(handle, cache, self.token)
        # A file can be swapped for another of the same size and time, which has the same token.
        changed = system.change_time(file.path, file.path.stat())
        index = chunk_index(self.name, f"{self.token} {changed}", opener)
        return self.storage.indexed_reader(handle, cache, self.token, index, files, file)


@contextmanager
def open_dataset(path: Path, inner: str, *, plugins: bool) -> Iterator[h5py.Dataset]:
    """Open a dataset during a job, with the filters that it needs."""
    with ExitStack() as stack:
        try:
            dataset = stack.enter_context(open_file(path))[inner]
            if plugins:
                import_module("hdf5plugin")
            load_filters(f"{path}::{inner}", dataset)
        except DAMAGE as error:
            raise JobError(f"{path}::{inner} can no longer be read: {error}") from error
        yield dataset


def stored_source(name: str, found: Found) -> FileSource:
    dataset = found.item
    storage = storage_of(name, dataset)
    versions = tuple(map(FileVersion.of, found.files))
    as_numpy = _is_stored_as_numpy(dataset)
    nbytes = prod(storage.shape) * storage.dtype.itemsize
    if dataset.external:
        return _external_source(storage, dataset, versions, as_numpy)
    offset = dataset.id.get_offset()
    # Behind a user block, a dataset that was never written has an offset too.
    if as_numpy and offset is not None and dataset.id.get_storage_size() == nbytes:
        return _flat_source(storage, dataset, versions, offset)
    if not (storage.pipeline and can_index(dataset)):
        route = library_route(storage, dataset, "" if as_numpy else "it has an unusual type")
        return DatasetSource(
            **described(storage, dataset, versions),
            route=route,
            chunks=storage.chunks or None,
            inner=dataset.name,
            storage=storage,
        )
    codecs = " + ".join(storage.pipeline.names)
    is_tiled = any(map(lt, storage.chunks[1:], storage.shape[1:]))
    return DatasetSource(
        **described(storage, dataset, versions),
        route=f"parallel decoding ({codecs})" if codecs else "parallel reads",
        chunks=storage.chunks if codecs else None,
        brick=storage.chunks if is_tiled and not codecs else None,
        can_bundle=codecs not in ("", "shuffle"),
        dicing=storage.dicing if codecs and storage.dtype.isnative else None,
        inner=dataset.name,
        storage=storage,
        indexed=True,
    )


def storage_of(name: str, dataset: h5py.Dataset) -> Storage:
    """Describe how a dataset is stored, or refuse one that cannot be read at all."""
    if dataset.shape is None or dataset.attrs.get("MATLAB_empty"):
        raise UnsupportedError(
            f"{name} is a placeholder that holds no array. Name another dataset."
        )
    try:
        native = checked_dtype(name, dataset.shape, dataset.dtype)
    except (TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise UnsupportedError(
            f"{name} has a type that NumPy lacks: {error}. Save it again with another type."
        ) from error
    pipeline = Pipeline.of(dataset) if dataset.chunks and _is_stored_as_numpy(dataset) else None
    if pipeline is None:
        load_filters(name, dataset)
    stored = np.dtype(dataset.dtype.str)
    return Storage(
        name, dataset.shape, stored, dataset.chunks or (), pipeline, native.type(_fill(dataset))
    )


def described(
    storage: Storage, dataset: h5py.Dataset, versions: tuple[FileVersion, ...], *others: FileSource
) -> dict[str, Any]:
    """Return the fields that a dataset's source has on any route. `others` hold its data."""
    paths = [version.path for version in versions] + [
        path for other in others for path in other.files
    ]
    return {
        "name": storage.name,
        "shape": storage.shape,
        "dtype": storage.dtype.newbyteorder("="),
        "token": token_of(versions, dataset.name, [other.token for other in others]),
        "files": tuple(dict.fromkeys(paths)),
        "versions": versions,
    }


def library_route(storage: Storage, dataset: h5py.Dataset, reason: str) -> str:
    codecs = " + ".join(filter_names(dataset))
    if storage.pipeline and codecs:
        return f"read through h5py, parallel decoding ({codecs})"
    return f"through h5py ({reason or codecs})" if reason or codecs else "through h5py"


def _flat_source(
    storage: Storage, dataset: h5py.Dataset, versions: tuple[FileVersion, ...], offset: int
) -> FlatSource:
    layout = RawLayout(offset, storage.shape, storage.dtype)
    return FlatSource(
        **described(storage, dataset, versions), route="parallel reads", layout=layout
    )


def _external_source(
    storage: Storage, dataset: h5py.Dataset, versions: tuple[FileVersion, ...], as_numpy: bool
) -> FileSource:
    """Make a source on data in raw files. Refuse a short file, where HDF5 would read zeros."""
    folder = Path(dataset.id.get_access_plist().get_efile_prefix().decode()).absolute()
    left = prod(storage.shape) * dataset.id.get_type().get_size()
    holders = []
    for file_name, offset, size in dataset.external:
        if not (size := min(size, left)):
            continue
        left -= size
        path = folder / file_name
        if not path.is_file() or path.stat().st_size < offset + size:
            raise InputError(
                f"{storage.name} keeps its data in {file_name}, which is "
                f"{'truncated' if path.is_file() else 'missing'} (looked for in {folder}). "
                "Put the whole file there, or set HDF5_EXTFILE_PREFIX to its folder."
            )
        holders.append((FileVersion.of(path), offset))
    if as_numpy and len(holders) == 1:
        return _flat_source(storage, dataset, (*versions, holders[0][0]), holders[0][1])
    return DatasetSource(
        **described(storage, dataset, (*(version for version, _ in holders), *versions)),
        route="through h5py (external storage)",
        inner=dataset.name,
        storage=storage,
    )


def _is_stored_as_numpy(dataset: h5py.Dataset) -> bool:
    """Tell whether NumPy can use the stored bytes. A 12-bit integer, for one, needs converting."""
    stored = dataset.id.get_type()
    dtype = np.dtype("i1" if dataset.dtype.kind == "b" else dataset.dtype.str)
    if isinstance(stored, h5py.h5t.TypeEnumID):
        stored = stored.get_super()
    expected = h5py.h5t.py_create(dtype).copy()
    if dtype.itemsize == 1:
        expected.set_order(stored.get_order())
    return bool(stored == expected)


def _fill(dataset: h5py.Dataset) -> Any:
    """Return the value that h5py reads where nothing was written."""
    creation = dataset.id.get_create_plist()
    never = creation.get_fill_time() == h5py.h5d.FILL_TIME_NEVER and not dataset.is_virtual
    undefined = creation.fill_value_defined() == h5py.h5d.FILL_VALUE_UNDEFINED
    return 0 if never or undefined else dataset.fillvalue
