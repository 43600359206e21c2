"""These sources are made of other sources. They are joined arrays, virtual datasets and frames."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clstream.graph.fingerprint import digest
from clstream.graph.io import Cache, Reader, Source, Task
from clstream.graph.regions import Region, ceil_div, replaced, whole

Lattice = tuple[range, ...]
"""A lattice is like a region, but may have any positive steps."""


class Part(NamedTuple):
    """A part lays a region of a source on a place in a mosaic.

    The two have the same shape, apart from axes of length 1.
    """

    place: Lattice
    source: Source
    region: Region

    def axes(self) -> Iterable[tuple[int, int]]:
        """Pair each axis of the place with the axis of the source that runs along it."""
        return zip(_long_axes(self.place), _long_axes(self.region), strict=True)

    def source_region(self, within: Region) -> Region:
        """Return the region of the source that lies at these positions within the place."""
        region = list(self.region)
        for ours, theirs in self.axes():
            region[theirs] = region[theirs][within[ours].start : within[ours].stop]
        return tuple(region)


@dataclass(frozen=True, eq=False, kw_only=True)
class MosaicSource(Source):
    """A mosaic is an array whose parts are read from other sources. A `Read` node holds it."""

    parts: tuple[Part, ...]
    """The parts do not overlap."""
    fill: Any = 0
    """Elements that no part covers have this value."""
    is_join: bool = False
    """Whether the user joined whole arrays to make it. Otherwise files describe it."""

    @cached_property
    def chunk_bytes(self) -> int:
        return max((part.source.chunk_bytes for part in self.parts), default=0)

    def require(self, region: Region) -> None:
        for part, within in self.touching(region):
            part.source.require(part.source_region(within))

    @contextmanager
    def open(self, cache: Cache) -> Iterator[Reader]:
        """Open each part when a read first needs it."""
        readers: dict[Source, Reader] = {}
        lock = threading.Lock()

        def reader_of(source: Source) -> Reader:
            with lock:
                if source not in readers:
                    readers[source] = stack.enter_context(source.open(cache))
                return readers[source]

        with ExitStack() as stack:
            yield MosaicReader(self, reader_of)

    def touching(self, region: Region) -> list[tuple[Part, Region]]:
        """List the parts that a region needs, each with the positions within its place."""
        near = np.ones(len(self.parts), bool)
        for starts, stops, span in zip(*self._bounds, region, strict=True):
            near &= (starts < span.stop) & (stops > span.start)
        parts = [self.parts[index] for index in np.flatnonzero(near).tolist()]
        found = [(part, positions(part.place, region)) for part in parts]
        return [(part, within) for part, within in found if all(within)]

    @cached_property
    def _bounds(self) -> NDArray[np.int64]:
        """The table has the parts' starts and then their stops, each with a row for an axis."""
        ends = [[(span.start, span.stop) for span in part.place] for part in self.parts]
        return np.array(ends, np.int64).reshape(len(ends), len(self.shape), 2).T.copy()


@dataclass(frozen=True)
class MosaicReader:
    """This reader hands each part of a region to the reader of that part's source."""

    mosaic: MosaicSource
    reader_of: Callable[[Any], Reader]

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        tasks: list[Task] = []
        covered = 0
        for part, within in self.mosaic.touching(region):
            index: Any = []
            for place, inside, span in zip(part.place, within, region, strict=True):
                first, last = place[inside[0]], place[inside[-1]]
                index.append(slice(first - span.start, last + 1 - span.start, place.step))
            theirs = part.source_region(within)
            # Only axes of length 1 are added or removed, so this is a view.
            target = out[(*index, ...)].reshape([len(span) for span in theirs])
            tasks += self.reader_of(part.source).read(theirs, target)
            covered += target.size
        if covered == out.size:
            return tasks
        self.mosaic.require(region)  # Data that is absent must not be read as the fill value.
        background = _Background(out, self.mosaic.fill)
        return [partial(background.fill_before, task) for task in tasks] or [background.fill]


class _Background:
    """The first of a tile's tasks to run fills the tile, before any part is read into it."""

    def __init__(self, out: NDArray[Any], value: Any) -> None:
        self._out, self._value = out, value
        self._filled = False
        self._lock = threading.Lock()

    def fill(self) -> None:
        with self._lock:
            if not self._filled:
                self._out[...] = self._value
                self._filled = True

    def fill_before(self, task: Task) -> None:
        self.fill()
        task()


def joined_source(sources: Sequence[Source], axis: int) -> MosaicSource:
    """Concatenate sources. Earlier joins give their own parts, so that joins never nest."""
    parts: list[Part] = []
    length = 0
    for source in sources:
        itself = Part(whole(source.shape), source, whole(source.shape))
        for place, piece, region in parts_of_join(source) or [itself]:
            span = range(length + place[axis].start, length + place[axis].stop)
            parts.append(Part(replaced(place, axis, span), piece, region))
        length += source.shape[axis]
    first = sources[0]
    return MosaicSource(
        name=f"{parts[0].source.name} and {len(parts) - 1} more",
        shape=(*first.shape[:axis], length, *first.shape[axis + 1 :]),
        dtype=first.dtype,
        token=digest(sources, axis),
        route=first.route,
        chunks=next((source.chunks for source in sources if source.chunks), None),
        files=tuple(file for source in sources for file in source.files),
        durable=all(source.durable for source in sources),
        parts=tuple(parts),
        is_join=True,
    )


def parts_of_join(source: Source) -> Sequence[Part]:
    """List the arrays that the user joined to make a source. Any other source has none."""
    return source.parts if isinstance(source, MosaicSource) and source.is_join else ()


def positions(place: Lattice, region: Region) -> Region:
    """Return, for each axis, the positions within `place` that lie in `region`."""
    return tuple(
        range(
            max(0, ceil_div(span.start - ours.start, ours.step)),
            min(len(ours), ceil_div(span.stop - ours.start, ours.step)),
        )
        for ours, span in zip(place, region, strict=True)
    )


def _long_axes(place: Lattice) -> list[int]:
    return [axis for axis, span in enumerate(place) if len(span) != 1]
