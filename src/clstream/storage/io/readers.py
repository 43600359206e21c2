"""A reader gets a region from a flat file, by slicing an array, or from decoded chunks."""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from clstream.graph.io import MOST_IN_A_TASK, TASK_BYTES, Cache, Task
from clstream.graph.regions import Region, Shape, cut, part_of, slab_shape, whole
from clstream.storage.io import raw
from clstream.storage.io.buffers import deliver, view
from clstream.storage.io.raw import Piece, RawLayout
from clstream.storage.io.versions import FileVersion, OpenFiles

T = TypeVar("T")
Index = tuple[int, ...]
"""An index is a chunk's place in the grid of chunks."""
Edges = tuple[Sequence[int], ...]
"""For each axis, the edges say where the chunks start and where the last one ends."""


class Share(NamedTuple):
    """A share is the part of a region that lies in one chunk."""

    place: Index
    in_chunk: tuple[slice, ...]
    in_region: tuple[slice, ...]


@dataclass(frozen=True)
class FlatReader:
    """This reader reads a file by position, straight into the tile."""

    files: OpenFiles
    file: FileVersion
    layout: RawLayout

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        return flat_tasks(self.files, self.file, raw.read_pieces(self.layout, region, out))


@dataclass(frozen=True)
class SliceReader:
    """This reader copies from anything that gives a region as a NumPy array."""

    fetch: Callable[[Region], NDArray[Any]]

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        return [partial(self._copy, *slab) for slab in slabs(region, out)]

    def _copy(self, region: Region, out: NDArray[Any]) -> None:
        deliver(self.fetch(region), out)


@dataclass(frozen=True)
class ChunkReader:
    """This reader copies from chunks that are decoded whole, through the cache."""

    cache: Cache
    key: Hashable
    """It tells this array's chunks from others in the cache."""
    edges: Edges
    decode: Callable[[Index], NDArray[Any]]
    """It gives a chunk, which may or may not be clipped at the array's edge."""
    blank: Callable[[Index], Any] = lambda _: None
    """It gives the fill value of a chunk that is not stored, and None for one that is."""
    count: Callable[[Index], int] = lambda _: 1
    """It says how many stored chunks one decoded chunk is made of."""
    _decoding: set[Index] = field(default_factory=set, init=False)

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        # The tasks share one queue, so that each can skip chunks that others are decoding.
        queue = deque(shares(region, self.edges))
        chunk_bytes = out.itemsize
        for edges, index in zip(self.edges, queue[0].place, strict=True):
            chunk_bytes *= edges[index + 1] - edges[index]
        each = max(1, min(TASK_BYTES // 4 // chunk_bytes, MOST_IN_A_TASK))
        counts = [min(each, left) for left in range(len(queue), 0, -each)]
        return [partial(self._copy, queue, count, out) for count in counts]

    def _copy(self, queue: deque[Share], count: int, out: NDArray[Any]) -> None:
        for _ in range(count):
            place, in_chunk, in_region = self._take(queue)
            if (fill := self.blank(place)) is not None:
                out[in_region] = fill
                continue
            decode, decodes = partial(self._decode, place), partial(self.count, place)
            chunk = self.cache.get((self.key, place), decode, decodes)
            deliver(view(chunk, in_chunk), view(out, in_region))

    def _take(self, queue: deque[Share]) -> Share:
        """Take the next share. Prefer one whose chunk no other thread is decoding."""
        share = queue.popleft()
        for _ in range(min(len(queue), len(self._decoding))):
            if share.place not in self._decoding:
                break
            queue.append(share)
            share = queue.popleft()
        return share

    def _decode(self, place: Index) -> NDArray[Any]:
        self._decoding.add(place)
        try:
            return self.decode(place)
        finally:
            self._decoding.discard(place)


def regular_edges(shape: Shape, chunks: Shape) -> Edges:
    return tuple(range(0, n + size, size) for n, size in zip(shape, chunks, strict=True))


def chunk_region(place: Index, shape: Shape, chunks: Shape) -> Region:
    """Return the elements of a chunk that lie within the array."""
    axes = zip(place, shape, chunks, strict=True)
    return tuple(range(i * size, min((i + 1) * size, n)) for i, n, size in axes)


def shares(region: Region, edges: Edges) -> list[Share]:
    """Divide a region among the chunks of a grid, in C order."""
    places, in_chunks, in_regions = [], [], []
    for span, starts in zip(region, edges, strict=True):
        touched = range(bisect_right(starts, span.start) - 1, bisect_left(starts, span.stop))
        parts = [(starts[i], max(starts[i], span.start), starts[i + 1]) for i in touched]
        places.append(touched)
        in_chunks.append([slice(a - at, min(b, span.stop) - at) for at, a, b in parts])
        in_regions.append([slice(a - span.start, b - span.start) for _, a, b in parts])
    return list(map(Share, product(*places), product(*in_chunks), product(*in_regions)))


def slabs(region: Region, out: NDArray[Any]) -> Iterator[tuple[Region, NDArray[Any]]]:
    """Divide a read into pieces that are each worth a task."""
    for piece in cut(region, slab_shape(out.shape, TASK_BYTES // out.itemsize)):
        yield piece, part_of(out, piece, region)


def flat_tasks(files: OpenFiles, file: FileVersion, pieces: Iterable[Piece]) -> list[Task]:
    """Return tasks that read the pieces of one file, several at a time where they are small."""

    def read(batch: list[Piece]) -> None:
        with files.raw(file) as opened:
            for piece in batch:
                piece.read(opened)

    return [partial(read, batch) for batch in _batches(pieces, lambda piece: piece.nbytes)]


def fill_tasks(targets: Iterable[NDArray[Any]], value: Any) -> list[Task]:
    parts = [part for target in targets for _, part in slabs(whole(target.shape), target)]
    return [partial(_fill, batch, value) for batch in _batches(parts, lambda part: part.nbytes)]


def _fill(parts: list[NDArray[Any]], value: Any) -> None:
    for part in parts:
        part[...] = value


def _batches(items: Iterable[T], nbytes: Callable[[T], int]) -> list[list[T]]:
    """Put small items in groups that are each worth a task."""
    batches: list[list[T]] = []
    room = 0
    for item in items:
        cost = max(nbytes(item), TASK_BYTES // MOST_IN_A_TASK)
        if cost > room:
            batches.append([])
            room = TASK_BYTES
        batches[-1].append(item)
        room -= cost
    return batches
