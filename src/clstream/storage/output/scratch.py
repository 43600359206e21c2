"""An intermediate result that is too large for memory goes to a file with no header."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from clstream import system
from clstream.graph.regions import Region, Shape, shape_of
from clstream.storage.io.file_source import FlatSource
from clstream.storage.io.raw import RawLayout
from clstream.storage.io.versions import FileVersion
from clstream.storage.output.base import Destination, FileSink, Part
from clstream.storage.output.disk import reserve, with_ending
from clstream.storage.output.flat import FlatPart
from clstream.storage.output.provenance import Provenance
from clstream.storage.output.settings import OutputSettings

_PART = re.compile(r"-(from|to|in)(\d+(?:x\d+)*)")


class ScratchName(NamedTuple):
    """The name of a file in scratch says what it holds and how, so that any later run can use it.

    It is `KEY` for a flat array, or at most `KEY-from4x0-to8x512-in4x64`.
    """

    key: str
    slab: Region | None = None
    """The file holds this part of the result. None means all of it."""
    brick: Shape | None = None

    def __str__(self) -> str:
        parts = {
            "from": self.slab and [span.start for span in self.slab],
            "to": self.slab and [span.stop for span in self.slab],
            "in": self.brick,
        }
        return self.key + "".join(f"-{w}{'x'.join(map(str, n))}" for w, n in parts.items() if n)

    @classmethod
    def parse(cls, text: str) -> Self:
        key = text.partition("-")[0]
        parts = {word: tuple(map(int, n.split("x"))) for word, n in _PART.findall(text)}
        slab = tuple(map(range, parts.get("from", ()), parts.get("to", ())))
        return cls(key, slab or None, parts.get("in"))


@dataclass(frozen=True, eq=False, kw_only=True)
class ScratchSink(FileSink):
    """This sink takes an intermediate result. A `JobState` holds it until its last use."""

    layout: RawLayout

    def found(self, provenance: Provenance) -> None:
        return None

    def destination(self, provenances: Mapping[Any, Provenance]) -> "ScratchFile":
        return ScratchFile(self.path, provenances)

    def source(self) -> FlatSource:
        # The hosts of a cluster may not yet agree on when the file was last written.
        file = FileVersion(with_ending(self.path, ".partial"), self.layout.nbytes, modified=None)
        return FlatSource(
            name=self.name,
            shape=self.shape,
            dtype=self.dtype,
            token=self.token,
            route="parallel reads",
            files=(file.path,),
            versions=(file,),
            layout=self.layout,
        )


class ScratchFile(Destination[ScratchSink]):
    """A scratch file is never published. Later passes read the partial."""

    def create(self, attempt: str) -> dict[ScratchSink, int]:
        (sink,) = self.provenances
        with self.partial.open("xb") as file:
            system.resize(file.fileno(), sink.layout.nbytes)
        reserve(self.partial, 0, sink.layout.nbytes)
        return {sink: 0}

    def part(self, sink: ScratchSink, address: int, attempt: str) -> Part:
        return FlatPart(self.partial, sink.layout)


def scratch_sink(
    folder: Path, name: ScratchName, shape: Shape, dtype: np.dtype[Any]
) -> ScratchSink:
    path = folder / str(name)
    settings = OutputSettings(name=str(path), shape=shape, dtype=dtype, dims=(None,) * len(shape))
    layout = RawLayout(0, shape, dtype, brick=name.brick)
    if name.slab:
        origin = tuple(span.start for span in name.slab)
        layout = RawLayout(0, shape_of(name.slab), dtype, brick=name.brick, origin=origin)
    return ScratchSink(
        name=settings.name,
        shape=shape,
        dtype=dtype,
        token=settings.token(path),
        route="parallel writes",
        path=path,
        settings=settings,
        layout=layout,
    )
