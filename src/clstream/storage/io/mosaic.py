"""A mosaic joins stored arrays into one: a virtual dataset, frames, or an image in many files."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import NamedTuple

from clstream.errors import InputError
from clstream.graph.io import Cache, Reader
from clstream.graph.mosaic import Lattice, MosaicReader, MosaicSource, Part, positions
from clstream.graph.regions import Region, Shape, ceil_div, show_region
from clstream.storage.io.file_source import FileSource
from clstream.storage.io.versions import OpenFiles

_MOST_READERS = 256


class Absence(NamedTuple):
    """An absence is a place in an array whose data is not in any file."""

    place: Lattice
    cause: str


@dataclass(frozen=True, eq=False, kw_only=True)
class FileMosaic(FileSource, MosaicSource):
    """This mosaic counts as one stored array. Its parts are file sources, which share handles."""

    absent: tuple[Absence, ...] = ()

    def require(self, region: Region) -> None:
        refuse_absent(self.name, self.absent, region)
        super().require(region)

    def check_unchanged(self) -> None:
        super().check_unchanged()
        for source in {part.source for part in self.parts}:
            assert isinstance(source, FileSource)
            source.check_unchanged()

    def reader(self, files: OpenFiles, cache: Cache) -> Reader:
        return MosaicReader(self, lru_cache(_MOST_READERS)(lambda part: part.reader(files, cache)))


def refuse_absent(name: str, absent: Iterable[Absence], region: Region) -> None:
    for place, cause in absent:
        if all(positions(place, region)):
            raise InputError(f"{name} has no data for {show_region(place)}: {cause}")


def chunks_of(parts: Iterable[Part], shape: Shape) -> Shape | None:
    """Return the largest chunk of any part, along the axes of the whole."""
    largest = None
    for part in parts:
        if part.source.chunks and shape:
            chunks = [1] * len(shape)
            for ours, theirs in part.axes():
                chunks[ours] = part.source.chunks[theirs]
            # A part that is one plane of a deeper chunk still has all of that chunk decoded.
            chunks[0] *= prod(part.source.chunks) // prod(chunks)
            largest = max(largest or chunks, chunks, key=prod)
    return tuple(largest) if largest else None


def overlapping(places: Sequence[Lattice]) -> bool:
    if len(places) < 2 or not places[0]:
        return len(places) > 1
    # Once they are sorted along the most varied axis, each place can only meet the next few.
    axis = max(range(len(places[0])), key=lambda axis: len({p[axis].start for p in places}))
    places = sorted(places, key=lambda place: place[axis].start)
    starts = [place[axis].start for place in places]
    return any(
        all(map(_meet, place, other))
        for index, place in enumerate(places)
        for other in places[index + 1 : bisect_left(starts, place[axis].stop)]
    )


def _meet(first: range, second: range) -> bool:
    # The pattern of `first` on `second` repeats after this many elements.
    inside = first[max(0, ceil_div(second.start - first.start, first.step)) :]
    return any(element in second for element in inside[: second.step])
