"""This package reads and writes raw files, which hold only the bytes of an array."""

from typing import TYPE_CHECKING

from clstream.graph.io import Sink, Source
from clstream.storage.formats import Format
from clstream.storage.locations import Location
from clstream.storage.raw.description import read_description
from clstream.storage.raw.source import raw_source

if TYPE_CHECKING:
    from clstream.storage.output.settings import OutputSettings


class Raw(Format):
    name = "raw bytes"
    suffixes = (".raw",)
    settings = ("shape", "dtype", "offset", "order")

    def reads(self, where: Location, head: bytes) -> bool:
        if where.settings.shape is not None or where.settings.dtype is not None:
            return where.path.is_file()
        return where.inner is None and where.path.is_file() and self._is_described(where)

    def source(self, where: Location) -> Source:
        return raw_source(where)

    def writes(self, where: Location) -> bool:
        return not where.names and super().writes(where)

    def sink(self, where: Location, settings: "OutputSettings") -> Sink:
        from clstream.storage.output.flat import flat_sink
        from clstream.storage.raw.sink import RawSink

        return flat_sink(RawSink, "a raw file", where.real_path, settings)

    def _is_described(self, where: Location) -> bool:
        return where.suffix in self.suffixes and read_description(where.real_path) is not None
