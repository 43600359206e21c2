"""This package reads and writes NumPy's `.npy` files."""

from typing import TYPE_CHECKING

from clstream.graph.io import Sink, Source
from clstream.storage.entries import Entry
from clstream.storage.formats import Format
from clstream.storage.locations import Location
from clstream.storage.npy.source import npy_entries, npy_source

if TYPE_CHECKING:
    from clstream.storage.output.settings import OutputSettings


class Npy(Format):
    name = ".npy"
    signatures = (b"\x93NUMPY",)
    suffixes = (".npy",)

    def source(self, where: Location) -> Source:
        return npy_source(where.path)

    def entries(self, where: Location) -> list[Entry]:
        return npy_entries(where.path)

    def sink(self, where: Location, settings: "OutputSettings") -> Sink:
        from clstream.storage.npy.sink import NpySink
        from clstream.storage.output.flat import flat_sink

        return flat_sink(NpySink, "a .npy file", where.real_path, settings)
