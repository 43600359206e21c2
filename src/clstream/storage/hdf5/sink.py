"""This module writes HDF5 and NetCDF-4 files.

The library lays a file out and closes it. Data then goes in by position, so that no kill can
catch HDF5's own structures half written.
"""

import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import h5py

from clstream import system
from clstream.errors import InputError, JobError
from clstream.graph.io import TASK_BYTES, Dicing
from clstream.graph.regions import ceil_div, cut, slab_shape, slices, whole
from clstream.storage.codecs.pipeline import SHUFFLE, Filter, Pipeline
from clstream.storage.hdf5 import Hdf5, index_writer, objects
from clstream.storage.hdf5.files import DAMAGE, open_to_read
from clstream.storage.io.raw import RawLayout
from clstream.storage.io.samples import Extent, between
from clstream.storage.output.base import (
    ChunkTable,
    Destination,
    FileSink,
    Part,
    holds_data,
    version_of,
)
from clstream.storage.output.chunking import Chunking
from clstream.storage.output.disk import (
    Identity,
    descriptor,
    head_of,
    identities,
    is_locked,
    refuse_held_open,
    reserve,
)
from clstream.storage.output.flat import FlatPart
from clstream.storage.output.provenance import RECORD, Provenance
from clstream.storage.output.settings import OutputSettings
from clstream.storage.output.spool import SpoolPart, check_chunk_table, spooled
from clstream.units import MIB, show_bytes, show_shape


@dataclass(frozen=True, eq=False, kw_only=True)
class Hdf5Sink(FileSink):
    """This sink is a dataset in an HDF5 file."""

    def found(self, provenance: Provenance) -> bool | None:
        if not holds_data(self.path):
            return None
        with _inspect(self.path) as file:
            dataset = objects.dataset_at(file, self)
            if dataset is None:
                return None
            record = dataset.attrs.get(RECORD)
            return dataset.shape == self.shape and provenance.matches(record)

    def damage(self) -> str:
        if self.unit is None:
            return ""
        with _inspect(self.path) as file:
            try:
                count = file[self.inner].id.get_num_chunks()
            except DAMAGE:
                return "its index of chunks cannot be read"
        return "" if count == prod(map(ceil_div, self.shape, self.unit)) else "chunks are missing"

    def destination(self, provenances: Mapping[Any, Provenance]) -> "Hdf5File":
        return Hdf5File(self.path, provenances)


class Hdf5File(Destination[Hdf5Sink]):
    """The partial is a new file or, if the old one holds anything else, a copy of that.

    Chunks can only be indexed in place in a new file. To join an old one they are gathered in a
    new file first, and moved to a copy of the old one at the end. They are also moved if the
    index writer does not know the layout of the new file.
    """

    def __init__(self, path: Path, provenances: Mapping[Hdf5Sink, Provenance]) -> None:
        super().__init__(path, provenances)
        self._joins_late = False
        self.signatures = Hdf5.signatures
        self.warnings += filter(None, map(_unreadable_as_netcdf, provenances))
        if holds_data(path):
            with _inspect(path) as file:
                self.signatures += (head_of(path),) if file.userblock_size else ()
                replaced = {f"/{sink.inner}" for sink in provenances}
                if file.userblock_size or objects.holds_more(file, replaced):
                    self._count_the_copy()

    def spare(self, read: Collection[Identity]) -> list[str]:
        if not holds_data(self.path):
            return []
        with _inspect(self.path) as file:
            names = objects.dimensions_only_of(file, self.provenances)
        return [f"{self.path}::{name}" for name in names]

    def create(self, attempt: str) -> dict[Hdf5Sink, int]:
        extends = self.basis is not None and not self._joins_late
        addresses = {}
        with self._copy(self.partial) if extends else _create_file(self.partial) as file:
            for sink in self.provenances:
                dataset = objects.create_dataset(file, sink)
                if sink.unit:
                    addresses[sink] = index_writer.root_address(dataset)
                else:
                    addresses[sink] = dataset.id.get_offset() if sink.nbytes else 0
            self._describe(file)
        for sink, address in addresses.items():
            reserve(self.partial, address, 0 if sink.unit else sink.nbytes)
        return addresses

    def structure(self, addresses: Mapping[Hdf5Sink, int], size: int) -> list[Extent]:
        rewritten = []
        for sink, address in addresses.items():
            if sink.unit:
                rewritten += index_writer.rewritten(address, len(sink.shape)) if address else []
            else:
                rewritten.append((address, sink.nbytes))
        return between(rewritten, size)

    def part(self, sink: Hdf5Sink, address: int, attempt: str) -> Part:
        if sink.unit is None:
            return FlatPart(self.partial, RawLayout(address, sink.shape, sink.dtype))
        filters, size = _filters(sink.settings), prod(sink.unit) * sink.dtype.itemsize
        after_shuffling = tuple(step for step in filters if step.number != SHUFFLE)
        codec, diced_codec = (Pipeline(steps, size).encode for steps in (filters, after_shuffling))
        return SpoolPart(self.partial, Chunking(sink.shape, sink.unit, codec, diced_codec))

    def seal(
        self,
        addresses: Mapping[Hdf5Sink, int],
        chunk_table: Mapping[Hdf5Sink, ChunkTable],
        attempt: str,
    ) -> Path:
        chunked = {sink: sink.unit for sink in self.provenances if sink.unit}
        for sink in chunked:
            check_chunk_table(self.partial, chunk_table[sink])
        if self._joins_late or not all(addresses[sink] for sink in chunked):
            with h5py.File(self.partial, "r", locking=False) as gathered:
                self._join(gathered, chunk_table, self.assembled(attempt))
            return self.assembled(attempt)
        for sink, chunks in chunked.items():
            layout = sink.shape, chunks, sink.dtype.itemsize
            index_writer.write_index(self.partial, addresses[sink], *layout, chunk_table[sink])
        with h5py.File(self.partial, "r", locking=False) as gathered:
            for sink in chunked:
                index_writer.check_index(gathered[sink.inner], chunk_table[sink])
        return self.partial

    def check_replaceable(self, open_files: Mapping[Identity, bool]) -> None:
        # HDF5 takes no lock if the user has turned locking off.
        if holds_data(self.path) and not identities([self.path]).isdisjoint(open_files):
            raise _open_elsewhere(self.path)
        refuse_held_open(self.path)

    def check_free(self) -> None:
        if is_locked(self.path):
            raise _open_elsewhere(self.path)

    @contextmanager
    def guarded(self) -> Iterator[None]:
        if not self.path.exists():
            yield
            return
        # HDF5 takes this lock for reading. Others can read meanwhile, but not write.
        with descriptor(self.path) as fd:
            if not system.try_lock(fd, shared=True):
                raise _open_elsewhere(self.path)
            try:
                yield
            finally:
                system.unlock(fd)

    def _count_the_copy(self) -> None:
        self.basis = version_of(self.path)
        size = self.path.stat().st_size
        note = f"{self.path} holds other data, so it is copied ({show_bytes(size)})"
        self._joins_late = any(sink.unit for sink in self.provenances)
        if self._joins_late:
            note += f" and the new data is written twice (at most {show_bytes(self.most_bytes)})"
            self.least_bytes *= 2
            self.most_bytes *= 2
        self.least_bytes += size
        self.most_bytes += size
        self.notes.append(f"{note}. A new file would save that.")

    def _join(
        self, gathered: h5py.File, chunk_table: Mapping[Hdf5Sink, ChunkTable], assembled: Path
    ) -> None:
        assembled.unlink(missing_ok=True)
        # HDF5 crashes the process when a disk fills up under it.
        chunks = sum(map(len, chunk_table.values()))
        kept = self.path.stat().st_size if self._joins_late else 0
        needed = kept + self.partial.stat().st_size + 200 * chunks + MIB // 4
        if (free := shutil.disk_usage(self.partial).free) < needed:
            raise JobError(
                f"{self.path}: adding the finished data to a copy needs {show_bytes(needed)}, and "
                f"{show_bytes(free)} is free. Free some space, then run the job again."
            )
        with self._copy(assembled) if self._joins_late else _create_file(assembled) as file:
            self.protect(assembled)
            for sink in self.provenances:
                dataset = objects.create_dataset(file, sink)
                if sink.unit:
                    regions = cut(whole(sink.shape), sink.unit)
                    with spooled(self.partial, chunk_table[sink]) as stored:
                        for chunk, data in zip(regions, stored, strict=True):
                            dataset.id.write_direct_chunk([span.start for span in chunk], data)
                else:
                    slab = slab_shape(sink.shape, TASK_BYTES // sink.dtype.itemsize)
                    for index in map(slices, cut(whole(sink.shape), slab)):
                        dataset[index] = gathered[sink.inner][index]
            self._describe(file)

    @contextmanager
    def _copy(self, path: Path) -> Iterator[h5py.File]:
        """Copy the old file, and open the copy without the datasets that are to be replaced."""
        self.protect(path)
        shutil.copyfile(self.path, path)
        with _open_to_write(path, "r+") as file:
            for sink in self.provenances:
                objects.remove_dataset(file, sink)
            yield file

    def _describe(self, file: h5py.File) -> None:
        for sink, provenance in self.provenances.items():
            objects.describe(file[sink.inner], sink, provenance)


def hdf5_sink(path: Path, inner: str, settings: OutputSettings) -> Hdf5Sink:
    settings.refuse("HDF5", "shards", takes=("attrs", "file_attrs"))
    if settings.dtype == "float16" and objects.is_netcdf(path):
        raise InputError(f"{settings.name}: NetCDF has no float16. Store with dtype float32.")
    if settings.dtype.kind == "c" and objects.is_netcdf(path):
        raise InputError(
            f"{settings.name}: NetCDF has no complex numbers. Store real(x) and imag(x), or store "
            "as HDF5 or Zarr."
        )
    chunks, dicing, route = None, None, "parallel writes"
    # HDF5 has no chunks for a single number, and an empty array has no use for them.
    if (settings.chunks or settings.compression) and settings.shape and prod(settings.shape):
        chunks = tuple(map(min, settings.chosen_chunks(), settings.shape))
        shuffle = any(step.number == SHUFFLE for step in _filters(settings))
        deflates = settings.compression and settings.compression.suits_device
        dicing = Dicing(chunks, shuffle, "zlib" if deflates else None)
        route = f"chunks of {show_shape(chunks)}, {settings.compression or 'uncompressed'}"
    return Hdf5Sink(
        name=settings.name,
        shape=settings.shape,
        dtype=settings.dtype,
        token=settings.token(path, inner, chunks),
        route=route,
        unit=chunks,
        dicing=dicing,
        path=path,
        inner=inner,
        settings=settings,
        cautions=_lost_coordinates(settings),
    )


def _lost_coordinates(settings: OutputSettings) -> tuple[str, ...]:
    return tuple(
        f"{settings.name} lacks the coordinate '{name}', since elements were moved or merged, or "
        "the operands disagree on it."
        for name in settings.lost_coordinates
    )


def _filters(settings: OutputSettings) -> tuple[Filter, ...]:
    return settings.compression.filters(settings.dtype.itemsize) if settings.compression else ()


def _unreadable_as_netcdf(sink: Hdf5Sink) -> str | None:
    compression = sink.settings.compression
    is_netcdf = objects.is_netcdf(sink.path)
    if not (is_netcdf and sink.unit and compression and compression.name in ("lz4", "bitshuffle")):
        return None
    return (
        f"{sink.name}: the netCDF library has no {compression.name} filter, so netCDF4 and xarray "
        "cannot read this without a plugin. Compress with gzip or zstd instead."
    )


def _create_file(path: Path) -> AbstractContextManager[h5py.File]:
    # Writes that start on a round address fill the page cache about a tenth faster.
    aligned = {"alignment_threshold": 64 * MIB, "alignment_interval": MIB}
    return _open_to_write(path, "x", libver="earliest", track_order=True, **aligned)


@contextmanager
def _open_to_write(path: Path, mode: str, **settings: Any) -> Iterator[h5py.File]:
    """Open a file. If closing it fails, turn h5py's RuntimeError into an OSError."""
    try:
        with h5py.File(path, mode, locking=False, **settings) as file:
            yield file
    except RuntimeError as error:
        if found := re.search(r"errno = (\d+)", str(error)):
            raise OSError(int(found[1]), str(error)) from error
        raise


@contextmanager
def _inspect(path: Path) -> Iterator[h5py.File]:
    try:
        with open_to_read(path) as file:
            yield file
    except BlockingIOError:
        raise _open_elsewhere(path) from None
    except (OSError, KeyError, RuntimeError) as error:
        if is_locked(path):
            raise _open_elsewhere(path) from None
        raise InputError(
            f"{path} exists, but cannot be read as HDF5 ({error}), so what else it holds could "
            "not be kept. Remove it, or choose another file."
        ) from error


def _open_elsewhere(path: Path) -> InputError:
    return InputError(
        f"{path} is open in another process, or elsewhere in this one. "
        "Close it, or choose another file."
    )
