"""Each file format subclasses `Format` in its folder's `__init__.py`."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from clstream.errors import UnsupportedError
from clstream.graph.io import Sink, Source
from clstream.storage.entries import Entry
from clstream.storage.locations import Location

if TYPE_CHECKING:
    from clstream.storage.output.settings import OutputSettings

HEAD_BYTES = 1024


class Format(ABC):
    """A format recognises, lists, reads and writes one kind of file. The registry holds them all.

    Every program imports every format, so a method that needs a library imports it when called.
    """

    name: str
    """Messages call the format by this name."""
    signatures: tuple[bytes, ...] = ()
    """A file of this format starts with one of these."""
    suffixes: tuple[str, ...] = ()
    """An output with one of these suffixes is written in this format. The first is the usual."""
    has_names: bool = False
    """It is true if a file can hold several arrays. A location then names one after `::`."""
    settings: tuple[str, ...] = ()
    """It takes these of the `ReadSettings`."""

    def recognises(self, path: Path, head: bytes) -> bool:
        """Say whether an input has this format.

        `head` is the first `HEAD_BYTES` of a file. It is empty for a folder or a pattern.
        """
        return head.startswith(self.signatures)

    def reads(self, where: Location, head: bytes) -> bool:
        """Say whether a location is read in this format. By default, only its contents count."""
        return self.recognises(where.path, head)

    @abstractmethod
    def source(self, where: Location) -> Source:
        """Describe the array at a location, without reading its values."""

    def entries(self, where: Location) -> list[Entry]:
        """List every array in the file. The default suits a file with one array."""
        source = self.source(where)
        inner = where.inner and f"/{where.inner.strip('/')}"
        return [Entry(inner, source.shape, source.dtype)]

    def writes(self, where: Location) -> bool:
        """Say whether an output at this location gets this format."""
        return where.suffix in self.suffixes

    def sink(self, where: Location, settings: "OutputSettings") -> Sink:
        """Describe how an array is stored at a location, without writing anything."""
        raise UnsupportedError(f"{where}: clstream reads {self.name} files but cannot write them.")
