"""This package reads the MRC and CCP4 files of electron microscopy."""

from pathlib import Path

from clstream.graph.io import Source
from clstream.storage.formats import Format
from clstream.storage.locations import Location
from clstream.storage.mrc.source import mrc_source


class Mrc(Format):
    name = "MRC"

    def recognises(self, path: Path, head: bytes) -> bool:
        return head[208:212] in (b"MAP ", b"MAP\0")

    def source(self, where: Location) -> Source:
        return mrc_source(where.path)
