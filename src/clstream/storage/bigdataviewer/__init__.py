"""This package reads BigDataViewer's XML files, which describe images in an HDF5 file."""

from pathlib import Path
from xml.etree import ElementTree

from clstream.graph.io import Source
from clstream.storage.entries import Entry
from clstream.storage.formats import Format
from clstream.storage.locations import Location


class BigDataViewer(Format):
    name = "BigDataViewer"
    has_names = True
    settings = ("resolution",)

    def recognises(self, path: Path, head: bytes) -> bool:
        if not head.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
            return False
        with path.open("rb") as stream:
            try:
                _, first = next(ElementTree.iterparse(stream, ["start"]))
            except ElementTree.ParseError:
                return b"<SpimData" in head
        return bool(first.tag == "SpimData")

    def source(self, where: Location) -> Source:
        from clstream.storage.bigdataviewer.source import bigdataviewer_source

        return bigdataviewer_source(where.path, where.inner, where.settings.resolution)

    def entries(self, where: Location) -> list[Entry]:
        from clstream.storage.bigdataviewer.source import bigdataviewer_entries

        return bigdataviewer_entries(where.path)
