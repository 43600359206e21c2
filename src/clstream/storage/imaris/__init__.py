"""This package reads an Imaris file as one array. With a name after `::`, it is plain HDF5."""

from clstream.errors import InputError
from clstream.graph.io import Source
from clstream.storage.entries import Entry
from clstream.storage.formats import Format
from clstream.storage.hdf5 import Hdf5
from clstream.storage.locations import Location


class Imaris(Format):
    name = "Imaris"
    settings = ("resolution",)

    def reads(self, where: Location, head: bytes) -> bool:
        if where.inner is not None or not head.startswith(Hdf5.signatures):
            return False
        from clstream.storage.imaris.source import is_imaris

        return is_imaris(where.path)

    def source(self, where: Location) -> Source:
        from clstream.storage.imaris.source import imaris_source

        return imaris_source(where.path, where.settings.resolution)

    def entries(self, where: Location) -> list[Entry]:
        try:
            image = super().entries(where)
        except InputError as error:
            image = [Entry(None, problem=str(error))]
        return Hdf5().entries(where) + image
