"""This module reads a Zarr array on a server as a source."""

import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray

from clstream.errors import JobError
from clstream.graph.io import MOST_IN_A_TASK, TASK_BYTES, Cache, Reader, Source, Task
from clstream.graph.regions import Region, show_region
from clstream.storage.io.buffers import deliver, view
from clstream.storage.io.readers import Index, Share, chunk_region, regular_edges, shares
from clstream.storage.io.server import RequestError, Server
from clstream.storage.io.versions import changed
from clstream.storage.zarr.remote_chunks import RemoteChunks, Stored
from clstream.storage.zarr.remote_path import RemotePath

# Chunks of one shard share their requests, so a task takes more of them.
_MOST_FROM_SHARDS = 1024


@dataclass(frozen=True, eq=False, kw_only=True)
class RemoteSource(Source):
    """This source reads a Zarr array by its URL. A `Read` node holds it."""

    is_remote: bool = True
    server: Server
    folder: str
    metadata: dict[str, Any]
    versions: Mapping[str, str] | None
    """This has the version of each of its files, if the server could list them."""

    @contextmanager
    def open(self, cache: Cache) -> Iterator[Reader]:
        with closing(RemoteReader(self, cache)) as reader:
            yield reader

    def check_unchanged(self) -> None:
        if self.versions and RemotePath(self.server, self.folder).versions() != self.versions:
            raise changed(self.name)


class RemoteReader:
    """Each task of this reader fetches all its chunks at once, and then decodes them in turn."""

    def __init__(self, source: RemoteSource, cache: Cache) -> None:
        self._source, self._cache = source, cache
        self._shape = source.chunks or ()
        self._chunks = RemoteChunks(source.server, source.folder, source.metadata, source.versions)
        self._fetches: dict[Index, Future[Stored]] = {}
        """Tasks announce here what they fetch, so that their neighbours do not fetch it too."""
        self._lock = threading.Lock()

    def close(self) -> None:
        self._chunks.close()

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        parts = shares(region, regular_edges(self._source.shape, self._shape))
        parts.sort(key=lambda share: self._chunks.format.file_of(share.place))
        most = _MOST_FROM_SHARDS if self._chunks.format.is_sharded else MOST_IN_A_TASK
        each = max(1, min(TASK_BYTES // max(1, self._source.chunk_bytes), most))
        return [
            partial(self._copy, parts[at : at + each], out) for at in range(0, len(parts), each)
        ]

    def _copy(self, parts: list[Share], out: NDArray[Any]) -> None:
        fetch: Future[Stored] = Future()
        held: dict[Index, NDArray[Any]] = {}
        with self._lock:
            for place, *_ in parts:
                if (chunk := self._cache.find((self._source.token, place))) is not None:
                    held[place] = chunk
            fetches = {
                place: self._fetches.setdefault(place, fetch)
                for place, *_ in parts
                if place not in held
            }
        mine = [place for place in fetches if fetches[place] is fetch]
        try:
            self._fetch(mine, fetch)
            # Other tasks may still be fetching their chunks, so those come last.
            for place, in_chunk, in_region in sorted(
                parts, key=lambda share: fetches.get(share.place, fetch) is not fetch
            ):
                if (chunk := held.pop(place, None)) is None:
                    decode = partial(self._decode, place, fetches[place].result().get(place))
                    chunk = self._cache.get((self._source.token, place), decode, lambda: 1)
                deliver(view(chunk, in_chunk), view(out, in_region))
        finally:
            with self._lock:
                for place in mine:
                    del self._fetches[place]

    def _fetch(self, places: list[Index], fetch: Future[Stored]) -> None:
        try:
            fetch.set_result(self._chunks.fetch(places))
        except RequestError as error:
            fetch.set_exception(JobError(str(error)))
        except Exception as error:  # Each codec has errors of its own.
            fetch.set_exception(self._damaged("a shard's index", error))
        finally:
            fetch.cancel()  # After an interrupt, no other task may wait for it.
        fetch.result()

    def _decode(self, place: Index, data: memoryview | None) -> NDArray[Any]:
        try:
            return self._chunks.decode(data)
        except Exception as error:  # Each codec has errors of its own.
            region = chunk_region(place, self._source.shape, self._shape)
            raise self._damaged(f"the chunk at {show_region(region)}", error) from error

    def _damaged(self, what: str, error: Exception) -> JobError:
        return JobError(
            f"{self._source.name}: {what} is damaged ({error}). Copy or write the array again."
        )
