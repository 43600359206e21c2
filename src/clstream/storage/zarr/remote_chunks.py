"""This module fetches a Zarr array's chunks from a server, many at once. zarr decodes them."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from clstream.graph.io import TASK_BYTES
from clstream.graph.regions import Shape
from clstream.storage.extras import require
from clstream.storage.io.cache import LRUCache
from clstream.storage.io.readers import Index
from clstream.storage.io.server import Reply, RequestError, Server
from clstream.storage.zarr import quirks
from clstream.units import KIB, MIB

T = TypeVar("T")
Stored = dict[Index, memoryview]
"""This has the encoded bytes of chunks. A chunk that was never written is left out."""

_NOT_WRITTEN = 2**64 - 1
# Reading past this many bytes takes about as long as another request.
_WIDEST_GAP = MIB
_REQUESTS_AT_ONCE = 64


class _ShardIndex(NamedTuple):
    places: NDArray[np.uint64]
    """This has an offset and a length for each chunk. It is empty if there is no shard."""
    version: str


class RemoteChunks:
    """This knows where an array's chunks lie on a server. A `RemoteReader` holds it."""

    def __init__(
        self,
        server: Server,
        folder: str,
        metadata: dict[str, Any],
        versions: Mapping[str, str] | None = None,
    ) -> None:
        """With `versions`, a file that is no longer as it was listed is an error."""
        self._server, self._folder, self._versions = server, folder, versions
        self._requests = ThreadPoolExecutor(_REQUESTS_AT_ONCE, "clstream-request")
        array = _described(metadata)
        self._name_of = array.metadata.encode_chunk_key
        self._indexes = LRUCache[_ShardIndex](16 * MIB, lambda index: index.places.nbytes + KIB)
        self.is_sharded = bool(array.shards)
        self._in_a_file: Shape = (1,) * array.ndim
        if array.shards:
            sharding = metadata["codecs"][0]["configuration"]
            self._in_a_file = tuple(n // m for n, m in zip(array.shards, array.chunks, strict=True))
            numbers = {"data_type": "uint64", "fill_value": 0, "codecs": sharding["index_codecs"]}
            self._index_format = _one_chunk(metadata | numbers, (*self._in_a_file, 2))
            checksums = sum(
                codec.to_dict()["name"] == "crc32c" for codec in self._index_format.codecs
            )
            size = 16 * prod(self._in_a_file) + 4 * checksums
            is_first = sharding.get("index_location") == "start"
            self._index_part = range(size) if is_first else range(-size, 0)
            metadata = metadata | {"codecs": sharding["codecs"]}
        self._format = _one_chunk(metadata, array.chunks)

    def file_of(self, place: Index) -> Index:
        """Return the place of the shard that holds a chunk, or else of the chunk itself."""
        return tuple(index // count for index, count in zip(place, self._in_a_file, strict=True))

    def fetch(self, places: list[Index]) -> Stored:
        if not self.is_sharded:
            return self._gathered(partial(self._whole, place) for place in places)
        shards = defaultdict(list)
        for place in places:
            shards[self.file_of(place)].append(place)
        indexes = self._gathered(partial(self._cached_index, shard) for shard in shards)
        # The gaps together then take no more memory than the chunks may.
        gap = min(_WIDEST_GAP, TASK_BYTES // max(1, len(places)))
        return self._gathered(
            partial(self._run, shard, index.version, run)
            for shard, index in indexes.items()
            if index.places.size
            for run in _runs(self._spans(index, shards[shard]), gap)
        )

    def decode(self, data: memoryview | None) -> NDArray[Any]:
        """Return a whole chunk. With no data, it holds the fill value."""
        return _decoded(self._format, data)

    def _whole(self, place: Index) -> Stored:
        reply = self._get(place)
        return {place: reply.data} if reply else {}

    def _cached_index(self, shard: Index) -> dict[Index, _ShardIndex]:
        return {shard: self._indexes.get(shard, partial(self._index, shard))}

    def _index(self, shard: Index) -> _ShardIndex:
        if (reply := self._get(shard, self._index_part)) is None:
            return _ShardIndex(np.empty(0, np.uint64), "")
        return _ShardIndex(_decoded(self._index_format, reply.data), reply.version)

    def _spans(self, index: _ShardIndex, places: list[Index]) -> dict[Index, range]:
        spans = {}
        for place in places:
            within = tuple(at % count for at, count in zip(place, self._in_a_file, strict=True))
            start, length = index.places[within].tolist()
            if (start, length) != (_NOT_WRITTEN, _NOT_WRITTEN):
                spans[place] = range(start, start + length)
        return spans

    def _run(self, shard: Index, version: str, spans: dict[Index, range]) -> Stored:
        start = min(span.start for span in spans.values())
        reply = self._get(shard, range(start, max(span.stop for span in spans.values())))
        if reply is None or reply.version != version:
            raise self._changed(shard)
        return {place: reply.data[s.start - start : s.stop - start] for place, s in spans.items()}

    def _get(self, file: Index, part: range | None = None) -> Reply | None:
        key = self._key(file)
        reply = self._server.get(key, part)
        if self._versions is not None and self._versions.get(key) != (reply and reply.version):
            raise self._changed(file)
        return reply

    def _key(self, file: Index) -> str:
        return posixpath.join(self._folder, self._name_of(file))

    def _changed(self, file: Index) -> RequestError:
        return RequestError(
            f"{self._server}/{self._key(file)} has changed since the array was opened. Wait "
            "until the array is written in full, then open it again."
        )

    def close(self) -> None:
        self._requests.shutdown(cancel_futures=True)

    def _gathered(self, requests: Iterable[Callable[[], dict[Index, T]]]) -> dict[Index, T]:
        """Make the requests side by side, and join what they return."""
        replies = self._requests.map(lambda request: request(), requests)
        return {place: value for reply in replies for place, value in reply.items()}


def _runs(spans: dict[Index, range], gap: int) -> list[dict[Index, range]]:
    """Group the chunks of a shard that lie close enough together for one request."""
    runs: list[dict[Index, range]] = []
    end = 0
    for place, span in sorted(spans.items(), key=lambda item: item[1].start):
        if not runs or span.start > end + gap:
            runs.append({})
        runs[-1][place] = span
        end = max(end, span.stop)
    return runs


def _described(metadata: dict[str, Any]) -> Any:
    zarr = require("zarr", "zarr")
    quirks.register_codecs(metadata)
    return zarr.Array.from_dict(zarr.storage.StorePath(zarr.storage.MemoryStore()), metadata)


def _one_chunk(metadata: dict[str, Any], shape: Shape) -> Any:
    """Return zarr's description of an array that is a single chunk of this shape."""
    grid = {"name": "regular", "configuration": {"chunk_shape": shape}}
    version_3 = {"chunk_grid": grid, "dimension_names": None} if "chunk_grid" in metadata else {}
    return _described(metadata | version_3 | {"shape": shape}).metadata


def _decoded(one_chunk: Any, data: memoryview | None) -> NDArray[Any]:
    zarr = require("zarr", "zarr")
    files = {}
    if data is not None:
        if not data:
            raise ValueError("it is empty")
        key = one_chunk.encode_chunk_key((0,) * one_chunk.ndim)
        files[key] = require("zarr.buffer.cpu", "zarr").Buffer.from_bytes(data)
    path = zarr.storage.StorePath(zarr.storage.MemoryStore(files))
    return np.asarray(zarr.Array(zarr.AsyncArray(one_chunk, path))[...])
