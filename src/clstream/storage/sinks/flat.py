"""Uncompressed data, written by position into space that was set aside for it."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from clstream.graph.io import Task
from clstream.graph.regions import Region
from clstream.storage import raw
from clstream.storage.raw import RawFile, RawLayout
from clstream.storage.sinks.base import Part, Receipt


@dataclass(frozen=True)
class FlatPart(Part):
    path: Path
    layout: RawLayout

    def open(self, sync: bool) -> "FlatWriter":
        return FlatWriter(self)


class FlatWriter:
    """The one road by which uncompressed bytes reach HDF5, .npy, TIFF and scratch files."""

    def __init__(self, part: FlatPart) -> None:
        self._layout = part.layout
        self._file = RawFile(os.open(part.path, os.O_RDWR), str(part.path))

    def write(self, region: Region, data: NDArray[Any]) -> list[Task]:
        """One task: a file takes one write at a time, and more threads would only queue for it."""
        data = data.view(self._layout.dtype)
        return [partial(raw.write, self._file, self._layout, region, data)] if data.size else []

    def receipt(self, region: Region) -> Receipt:
        return []

    def sync(self) -> None:
        os.fsync(self._file.fd)

    def close(self) -> None:
        os.close(self._file.fd)
