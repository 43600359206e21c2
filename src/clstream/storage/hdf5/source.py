"""This module describes HDF5 datasets as sources. Each is read in the fastest possible way."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import h5py

from clstream.errors import InputError, JobError, UnsupportedError
from clstream.graph.fingerprint import Revision
from clstream.graph.io import Cache, Reader, Source
from clstream.graph.regions import Region
from clstream.storage.hdf5.catalogue import choose
from clstream.storage.hdf5.conventions import with_meaning
from clstream.storage.hdf5.dims import dims_of
from clstream.storage.hdf5.files import Found, describing, follow, open_file, open_root
from clstream.storage.hdf5.layouts import library_route, open_dataset, storage_of
from clstream.storage.hdf5.readers import Storage
from clstream.storage.hdf5.virtual import dataset_source
from clstream.storage.io.file_source import FileSource
from clstream.storage.metadata import checked_dtype


def hdf5_source(path: Path, inner: str | None) -> Source:
    with ExitStack() as stack, describing(path):
        top = open_root(path, stack)
        chosen, found = choose(top, path, inner, stack)
        source = _source_of(found, top, path, chosen, stack)
        named = follow(top, inner or "", stack).item
        if isinstance(named, h5py.Dataset) and named != found.item:
            reason = "a NetCDF variable with the name of a dimension was read as zeros"
            return replace(source, revision=Revision(1, reason))
        return source


def _source_of(found: Found, top: Found, path: Path, inner: str, stack: ExitStack) -> Source:
    parent, _, leaf = inner.rpartition("/")
    name, dataset = f"{path}::{inner}", found.item
    source = _live_source(name, found) if dataset.file.mode != "r" else dataset_source(name, found)
    dims = dims_of(dataset, follow(top, parent, stack).item, leaf)
    return with_meaning(replace(source, dims=dims), dataset, top.item, inner)


def open_dataset_source(dataset: h5py.Dataset) -> Source:
    """Make a source on a dataset that the user has open. It still works after they close it."""
    if not dataset:
        raise InputError("This h5py.Dataset is closed. Keep its file open, or use `cs.open`.")
    file, inner = dataset.file, dataset.name
    path = Path(file.filename)
    on_disk = inner and _is_at(file, path)
    if on_disk and file.mode == "r" and _can_reopen(path):
        with ExitStack() as stack, describing(path):
            top = open_root(path, stack)
            return _source_of(follow(top, inner, stack), top, path, inner, stack)
    name = f"{path}::{inner}" if on_disk else f"h5py.Dataset {inner or ''}".strip()
    with describing(name):
        source = _live_source(name, Found(dataset, (path.absolute(),) if on_disk else ()))
        dims = dims_of(dataset, dataset.parent, inner.rpartition("/")[2]) if inner else None
        return with_meaning(replace(source, dims=dims), dataset, file, inner or "")


@dataclass(frozen=True, eq=False, kw_only=True)
class LiveSource(Source):
    """This source reads through h5py's handle: its dataset is writable, or is in no file."""

    array: h5py.Dataset | None
    home: tuple[Path, str] | None
    """The dataset is opened here once `array` is closed, or in another process."""
    storage: Storage
    whole: FileSource | None
    """If the data is in other files, this source knows which of it is absent."""

    def require(self, region: Region) -> None:
        if self.whole:
            self.whole.require(region)

    @contextmanager
    def open(self, cache: Cache) -> Iterator[Reader]:
        with self._open_dataset() as dataset:
            if (dataset.shape, dataset.dtype) != (self.shape, self.storage.dtype):
                raise JobError(f"{self.name} has changed its shape or type. Open it again.")
            yield self.storage.library_reader(partial(nullcontext, dataset), cache, self.token)

    def _open_dataset(self) -> AbstractContextManager[h5py.Dataset]:
        if self.array:
            return nullcontext(self.array)
        if self.home is None:
            raise JobError(
                f"{self.name} is closed or in another process, and is in no file. Save it, then "
                "use `cs.open`."
            )
        return open_dataset(*self.home, plugins=True)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "array": None}


def _live_source(name: str, found: Found) -> LiveSource:
    dataset, files = found
    storage = storage_of(name, dataset)
    elsewhere = dataset.is_virtual or dataset.external
    if elsewhere and not files:
        raise UnsupportedError(f"{name} keeps its data elsewhere. Save it, then use `cs.open`.")
    whole = dataset_source(name, found) if elsewhere else None
    return LiveSource(
        name=name,
        shape=storage.shape,
        dtype=checked_dtype(name, storage.shape, storage.dtype),
        token=uuid4().hex,
        route=library_route(storage, dataset, "it is open in h5py"),
        chunks=storage.chunks or None,
        files=whole.files if whole else files,
        durable=False,
        array=dataset,
        home=(files[-1], dataset.name) if files else None,
        storage=storage,
        whole=whole,
    )


def _can_reopen(path: Path) -> bool:
    """Tell whether HDF5 opens the file again. It refuses if the user set `locking` or `swmr`."""
    try:
        open_file(path).close()
    except InputError:
        return False
    return True


def _is_at(file: h5py.File, path: Path) -> bool:
    """Tell whether the open file is an ordinary one that is still at its path."""
    if file.driver not in ("sec2", "windows") or not path.is_file():
        return False
    return os.path.samestat(os.fstat(file.id.get_vfd_handle()), path.stat())
