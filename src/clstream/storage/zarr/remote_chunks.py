"""This module fetches a Zarr array's chunks from a server, many at once."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from clstream.graph.io import TASK_BYTES
from clstream.storage.io.cache import LRUCache
from clstream.storage.io.readers import Index
from clstream.storage.io.server import Reply, RequestError, Server
from clstream.storage.zarr.chunk_format import ChunkFormat
from clstream.units import KIB, MIB

T = TypeVar("T")
Stored = dict[Index, memoryview]
"""This has the encoded bytes of chunks. A chunk that was never written is left out."""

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
        """Prepare to fetch chunks. A file that differs from its entry in `versions` is an error."""
        self._server, self._folder, self._versions = server, folder, versions
        self._requests = ThreadPoolExecutor(_REQUESTS_AT_ONCE, "clstream-request")
        self.format = ChunkFormat(metadata)
        self._indexes = LRUCache[_ShardIndex](16 * MIB, lambda index: index.places.nbytes + KIB)

    def fetch(self, places: list[Index]) -> Stored:
        if not self.format.is_sharded:
            return self._gather(partial(self._fetch_chunk, place) for place in places)
        shards = defaultdict(list)
        for place in places:
            shards[self.format.file_of(place)].append(place)
        indexes = self._gather(partial(self._cached_index, shard) for shard in shards)
        # The gaps together then take no more memory than the chunks may.
        gap = min(_WIDEST_GAP, TASK_BYTES // max(1, len(places)))
        return self._gather(
            partial(self._fetch_run, shard, index.version, run)
            for shard, index in indexes.items()
            if index.places.size
            for run in _runs(self.format.spans(index.places, shards[shard]), gap)
        )

    def decode(self, data: memoryview | None) -> NDArray[Any]:
        """Return a whole chunk. With no data, it holds the fill value."""
        return self.format.codecs.decode(None if data is None else np.frombuffer(data, np.uint8))

    def _fetch_chunk(self, place: Index) -> Stored:
        reply = self._get(place)
        return {place: reply.data} if reply else {}

    def _cached_index(self, shard: Index) -> dict[Index, _ShardIndex]:
        return {shard: self._indexes.get(shard, partial(self._fetch_index, shard))}

    def _fetch_index(self, shard: Index) -> _ShardIndex:
        if (reply := self._get(shard, self.format.index_part)) is None:
            return _ShardIndex(np.empty(0, np.uint64), "")
        return _ShardIndex(self.format.index(np.frombuffer(reply.data, np.uint8)), reply.version)

    def _fetch_run(self, shard: Index, version: str, spans: dict[Index, range]) -> Stored:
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
        return posixpath.join(self._folder, self.format.key % file)

    def _changed(self, file: Index) -> RequestError:
        return RequestError(
            f"{self._server}/{self._key(file)} has changed since the array was opened. Wait "
            "until the array is written in full, then open it again."
        )

    def close(self) -> None:
        self._requests.shutdown(cancel_futures=True)

    def _gather(self, requests: Iterable[Callable[[], dict[Index, T]]]) -> dict[Index, T]:
        """Make the requests at the same time, and join what they return."""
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
