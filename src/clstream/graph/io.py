"""These classes are all that the planner and the scheduler know of storage.

Sources and sinks are descriptions: they pickle and hold no handle. Readers and writers are their
open forms. These start no thread: they return tasks, which the scheduler runs in any order, on
any threads, beside the tasks of other tiles.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from clstream.graph.dims import Dims
from clstream.graph.fingerprint import UNREVISED, Keyed, Revision
from clstream.graph.regions import Region, Shape
from clstream.units import KIB, MIB

Task = Callable[[], object]
TASK_BYTES = 8 * MIB
"""A task moves at most this much, so a reading thread keeps no more than this besides the tile."""
TASKS_A_TILE = 8
"""With a few tiles under way, this many tasks for each keep every core busy."""
MOST_IN_A_TASK = 64
"""A task takes at most this many chunks or system calls, however small they are."""
MAPPED_RUN, MAPPING_THREADS = 8 * MIB, 6
"""With runs this long and so many cores, a file may be filled quicker through mappings."""


def useful_threads(chunk_bytes: int) -> int:
    """Return how many threads a quick codec keeps busy. Further threads wait for Python's lock."""
    return max(8, chunk_bytes // (64 * KIB))


def chunks_in_a_task(chunk_bytes: int, tile_bytes: int) -> int:
    """Return how many chunks to decode or encode together, which saves calls."""
    return max(1, min(min(TASK_BYTES, tile_bytes // TASKS_A_TILE) // chunk_bytes, MOST_IN_A_TASK))


class Dicing(NamedTuple):
    """A Dicing says how an array is cut into chunks and shuffled. The device can do and undo it."""

    chunks: Shape
    shuffle: bool
    deflate: Literal["zlib", "gzip"] | None = None
    """If this is set, the device may also compress each chunk of a sink into such a stream."""


class Cache(Protocol):
    """A Cache holds decoded chunks. The readers of a pass share one."""

    bundles: Mapping[str, int]
    """How many chunks are decoded as one, by the tokens of the sources that can bundle them."""

    def get(
        self, key: Hashable, decode: Callable[[], NDArray[Any]], count: Callable[[], int]
    ) -> NDArray[Any]:
        """Return a chunk. Decode it only if it is not held, and no other thread is decoding it.

        `count` returns how many decodes the report should count for it.
        """

    def find(self, key: Hashable) -> NDArray[Any] | None:
        """Return a chunk if it is held."""

    def add_decodes(self, count: int) -> None:
        """Count chunks that were decoded for the device, which the cache does not hold."""


class Reader(Protocol):
    """A Reader is an open source. A pass holds one for each source that it reads."""

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        """Return tasks that together fill `out`, which has the region's shape and any strides.

        The region is within the array and not empty.
        """


class DicedReader(Reader, Protocol):
    """The reader of a source that has a `dicing` also gives whole chunks, for the device."""

    def read_chunks(self, places: Sequence[tuple[int, ...]], rows: NDArray[np.uint8]) -> list[Task]:
        """Return tasks that decode the chunk at each place of the grid into a row.

        The rows stay shuffled. Past the array's edge, they hold no particular values.
        """


class Writer(Protocol):
    """A Writer is an open sink."""

    def write(self, region: Region, data: NDArray[Any]) -> list[Task]:
        """Return tasks that together store `data`, a C array that stays valid until they end.

        The region is made of whole units of the sink, clipped at the array's edge. If the sink has
        a `dicing`, `data` may be diced: a grid of chunks, with one more axis for their elements.
        If the device has compressed them, that axis has one record of a `size` and a `stream`.
        """


@dataclass(frozen=True, eq=False, kw_only=True)
class Source(Keyed, ABC):
    """A Source describes an array that can be read region by region. A `Read` node holds it."""

    name: str
    """Its location, as messages show it."""
    shape: Shape
    dtype: np.dtype[Any]
    """Its type, in native byte order. Readers give this type."""
    token: str
    """It is equal only for equal contents. A file's token covers its path, size and time."""
    route: str
    """How it is read, in a few words for the plan."""
    chunks: Shape | None = None
    """The shape that is decoded whole, through the cache. None if any region can be read alone."""
    brick: Shape | None = None
    """The shape of its uncompressed chunks, unless their bytes are in the order of a flat array."""
    can_bundle: bool = False
    """Whether neighbouring chunks along its last axis can be decoded as one."""
    dicing: Dicing | None = None
    """If this is set, its reader is a `DicedReader`."""
    most_threads: int | None = None
    """With more threads than this, it is read more slowly."""
    order: Literal["C", "F"] = "C"
    """Which end of its axes is contiguous where it is stored."""
    files: tuple[Path, ...] = ()
    """Every file or Zarr array that holds part of it or leads to it."""
    is_remote: bool = False
    """Whether it lies on a server, from which any process can read it."""
    durable: bool = True
    """Whether another process gets the same token, so that a job can be resumed."""
    attrs: Mapping[str, Any] = field(default_factory=dict)
    """The CF attributes that say how it is packed. A format may add what its conventions imply."""
    description: Mapping[str, Any] = field(default_factory=dict)
    """All its attributes that hold text or numbers, such as `units`."""
    unpadded_shape: Shape | None = None
    """The part, from the origin, that holds data. None if the array is not padded."""
    dims: Dims | None = None
    revision: Revision = UNREVISED
    """Set where an earlier release read this kind of file wrongly."""
    decoding_revision: Revision = UNREVISED
    """Set where an earlier release missed `attrs` or padding. It counts if decoding uses them."""

    @property
    def spelling(self) -> str:
        return repr(self.token)

    @property
    def chunk_bytes(self) -> int:
        """The bytes that one decoded chunk takes in the cache."""
        return int(np.prod(self.chunks or 0)) * self.dtype.itemsize

    def require(self, region: Region) -> None:
        """Refuse, before any work, a region whose data is absent."""

    @abstractmethod
    def open(self, cache: Cache) -> AbstractContextManager[Reader]: ...


@dataclass(frozen=True, eq=False, kw_only=True)
class Sink:
    """A Sink describes a place that takes an array region by region. An `Output` holds it."""

    name: str
    """Its location, as messages show it."""
    shape: Shape
    dtype: np.dtype[Any]
    token: str
    """It covers the place and the settings. Equal tokens store the same data in the same way."""
    route: str
    """How it is written, in a few words for the plan."""
    unit: Shape | None = None
    """What must be written in one piece: a chunk, a shard, a page. None if any region can be."""
    dicing: Dicing | None = None
    most_threads: int | None = None
    """With more threads than this, it is written more slowly."""
    path: Path | None = None
    """The file or folder that the finished job puts in place. None for an open array."""
