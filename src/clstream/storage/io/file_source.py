"""The files of a source must stay as they were when the source was described."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from clstream.graph.io import Cache, Reader, Source
from clstream.storage.io.raw import RawLayout
from clstream.storage.io.readers import FlatReader
from clstream.storage.io.versions import FileVersion, OpenFiles


@dataclass(frozen=True, eq=False, kw_only=True)
class FileSource(Source):
    """A file source fails if one of its files changes. A `Read` node or a mosaic holds it."""

    versions: tuple[FileVersion, ...]
    """These files are checked whenever it is opened. The last one usually holds the data."""

    @contextmanager
    def open(self, cache: Cache) -> Iterator[Reader]:
        with OpenFiles(*self.versions) as files:
            yield self.reader(files, cache)

    def check_unchanged(self) -> None:
        for version in self.versions:
            version.check()

    @abstractmethod
    def reader(self, files: OpenFiles, cache: Cache) -> Reader:
        """Return a reader that keeps its handles in `files`, which several sources may share."""


@dataclass(frozen=True, eq=False, kw_only=True)
class FlatSource(FileSource):
    """A flat source is an array that is stored in one piece, as it is in memory."""

    layout: RawLayout

    def reader(self, files: OpenFiles, cache: Cache) -> Reader:
        return FlatReader(files, self.versions[-1], self.layout)
