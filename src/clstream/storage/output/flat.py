"""Uncompressed data is written by position, into space that was set aside for it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from clstream import system
from clstream.graph.io import Task
from clstream.graph.regions import Region
from clstream.storage.io import raw
from clstream.storage.io.raw import RawFile, RawLayout
from clstream.storage.io.samples import Extent, between, spread
from clstream.storage.output.base import ChunkRecords, Destination, FileSink, Part, S
from clstream.storage.output.mapped import is_worth_mapping, write_mapped
from clstream.storage.output.settings import OutputSettings
from clstream.storage.output.writeback import EarlyWriteback


def flat_sink(kind: type[FileSink], what: str, path: Path, settings: OutputSettings) -> FileSink:
    """Describe a file that holds one flat array. Messages call its format `what`."""
    settings.refuse(what, "compression", "chunks", "shards")
    return kind(
        name=settings.name,
        shape=tuple(map(int, settings.shape)),
        dtype=settings.dtype,
        token=settings.token(path),
        route="parallel writes",
        path=path,
        settings=settings,
    )


class FlatDestination(Destination[S]):
    """This destination is a file that holds one flat array, at the address that `create` gives."""

    def structure(self, addresses: Mapping[S, int], size: int) -> list[Extent]:
        return between([(address, sink.nbytes) for sink, address in addresses.items()], size)

    def part(self, sink: S, address: int, attempt: str) -> Part:
        return FlatPart(self.partial, RawLayout(address, sink.shape, sink.dtype))


@dataclass(frozen=True)
class FlatPart(Part):
    """This part is a flat array within a file."""

    path: Path
    layout: RawLayout

    def open(self, sync: bool) -> "FlatWriter":
        return FlatWriter(self, sync)

    def extents(self, regions: list[Region], chunks: ChunkRecords, most: int) -> list[Extent]:
        boxes = spread(regions, most)
        return [extent for box in boxes for extent in raw.some_extents(self.layout, box, most)]


class FlatWriter:
    """This writer takes all uncompressed data to HDF5, .npy, TIFF and scratch files."""

    def __init__(self, part: FlatPart, sync: bool) -> None:
        self._layout, self._sync = part.layout, sync
        self._file = RawFile(system.open_among_writers(part.path), str(part.path))
        self._writeback = EarlyWriteback(self._file.fd, part.layout.nbytes)

    def write(self, region: Region, data: NDArray[Any]) -> list[Task]:
        # This may turn bool into uint8. The bytes are swapped later, if the file needs that.
        file, layout = self._file, self._layout
        data = data.view(layout.dtype.newbyteorder("="))
        if not data.size:
            return []
        if is_worth_mapping(file, raw.run_bytes(layout, data.shape)):
            tasks = raw.write_tasks(write_mapped, file, layout, region, data)
        else:
            tasks = [partial(raw.write, file, layout, region, data)]
        finished = count(1)

        def store(task: Task) -> None:
            task()
            if next(finished) == len(tasks):
                self._start_writeback(region, data)

        return [partial(store, task) for task in tasks]

    def chunk_records(self, region: Region) -> ChunkRecords:
        return []

    def sync(self) -> None:
        system.sync(self._file.fd)

    def close(self) -> None:
        try:
            self._writeback.close()
        finally:
            os.close(self._file.fd)

    def _start_writeback(self, region: Region, data: NDArray[Any]) -> None:
        layout = self._layout
        # Other tiles share the pages of one that is not a single run, and would dirty them again.
        is_one_run = data.shape[1:] == layout.shape[1:] and not (layout.brick or layout.origin)
        if not self._sync and region and is_one_run:
            self._writeback.add(layout.offset + region[0].start * layout.strides[0], data.nbytes)
