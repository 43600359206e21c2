"""This package reads and writes TIFF stacks, and patterns of TIFF frames."""

from pathlib import Path
from typing import TYPE_CHECKING

from clstream.errors import InputError
from clstream.graph.io import Sink, Source
from clstream.storage.entries import Entry
from clstream.storage.formats import Format
from clstream.storage.locations import Location
from clstream.storage.patterns import is_pattern

if TYPE_CHECKING:
    from clstream.storage.output.settings import OutputSettings


class Tiff(Format):
    name = "TIFF"
    signatures = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
    suffixes = (".tif", ".tiff")
    has_names = True
    settings = ("resolution",)

    def source(self, where: Location) -> Source:
        from clstream.storage.tiff.source import tiff_source

        return tiff_source(where.path, where.inner, where.settings.resolution)

    def entries(self, where: Location) -> list[Entry]:
        from clstream.storage.tiff.source import tiff_entries

        return tiff_entries(where.path)

    def sink(self, where: Location, settings: "OutputSettings") -> Sink:
        from clstream.storage.tiff.sink import tiff_sink

        return tiff_sink(_unnamed(where), settings)


class Frames(Format):
    """A pattern names one TIFF file for each index of the first axis."""

    name = "TIFF frames"
    has_names = True

    def recognises(self, path: Path, head: bytes) -> bool:
        return is_pattern(path)

    def source(self, where: Location) -> Source:
        from clstream.storage.tiff.frames import frames_source

        return frames_source(where.path, where.inner)

    def writes(self, where: Location) -> bool:
        return (
            where.suffix in Tiff.suffixes and "*" in where.real_path.name and not where.is_literal
        )

    def sink(self, where: Location, settings: "OutputSettings") -> Sink:
        from clstream.storage.tiff.frames_sink import frames_sink

        return frames_sink(_unnamed(where), settings)


def _unnamed(where: Location) -> Path:
    if where.inner is not None:
        raise InputError(f"{where.path} can hold one unnamed array. Leave out '::{where.inner}'.")
    return where.real_path
