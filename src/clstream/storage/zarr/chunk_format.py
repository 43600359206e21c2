"""This module says where a Zarr array's chunks lie in its files, and decodes them.

The common codecs run here, in the caller's thread. The zarr library runs all others.
"""

from collections.abc import Callable, Iterable
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.io import Dicing
from clstream.graph.regions import Shape
from clstream.storage.codecs import filters
from clstream.storage.codecs.filters import CutShortError, Settings
from clstream.storage.extras import require
from clstream.storage.io.buffers import Bytes
from clstream.storage.io.chunk_memory import chunk_memory
from clstream.storage.io.readers import Index
from clstream.storage.zarr import quirks

_NOT_WRITTEN = 2**64 - 1
_Decoder = Callable[[Bytes, Settings, Bytes], Bytes]
_COMPRESSORS: dict[str, _Decoder] = {
    "blosc": filters.blosc_decode,
    "gzip": partial(filters.gzip_decode, as_file=True),
    "lz4": filters.sized_lz4_decode,
    "zlib": filters.gzip_decode,
    "zstd": filters.zstd_decode,
}


class ChunkFormat:
    """A chunk format is made from an array's metadata. Local and remote readers hold one."""

    def __init__(self, metadata: dict[str, Any]) -> None:
        array = _described(metadata)
        self.key: str = array.metadata.encode_chunk_key(("%d",) * array.ndim)
        """With `%`, it gives the name of a file from the file's place."""
        self.is_sharded = _steps(metadata)[0] == ["sharding_indexed"]
        self._in_a_file: Shape = (1,) * array.ndim
        if self.is_sharded:
            # zarr fills in what the file leaves out.
            sharding = array.metadata.to_dict()["codecs"][0]["configuration"]
            self._in_a_file = tuple(n // m for n, m in zip(array.shards, array.chunks, strict=True))
            numbers = {"data_type": "uint64", "fill_value": 0, "codecs": sharding["index_codecs"]}
            self._index = _Codecs(metadata | numbers, (*self._in_a_file, 2))
            size = 16 * prod(self._in_a_file) + 4 * self._index.checksums
            is_first = sharding.get("index_location") == "start"
            self.index_part = range(size) if is_first else range(-size, 0)
            """These bytes of a shard are its index. Negative numbers count from its end."""
            metadata = metadata | {"codecs": sharding["codecs"]}
        self.codecs = _Codecs(metadata, array.chunks)
        self.dicing = Dicing(array.chunks, shuffle=False)

    def file_of(self, place: Index) -> Index:
        """Return the place of the shard that holds a chunk, or else of the chunk itself."""
        return tuple(index // count for index, count in zip(place, self._in_a_file, strict=True))

    def index(self, data: Bytes) -> NDArray[np.uint64]:
        """Decode a shard's index, which has an offset and a length for each chunk."""
        return self._index.decode(data)

    def spans(self, index: NDArray[np.uint64], places: Iterable[Index]) -> dict[Index, range]:
        """Return the bytes of a shard that hold chunks. One that was never written is left out."""
        spans = {}
        for place in places:
            within = tuple(at % count for at, count in zip(place, self._in_a_file, strict=True))
            start, length = index[within].tolist()
            if (start, length) != (_NOT_WRITTEN, _NOT_WRITTEN):
                spans[place] = range(start, start + length)
        return spans


class _Codecs:
    """These are the codecs that turn stored bytes into one chunk of `shape`."""

    def __init__(self, metadata: dict[str, Any], shape: Shape) -> None:
        grid = {"name": "regular", "configuration": {"chunk_shape": shape}}
        is_new = metadata["zarr_format"] > 2
        version_3 = {"chunk_grid": grid, "dimension_names": None} if is_new else {}
        self._array = _described(metadata | version_3 | {"shape": shape})
        names, order = _steps(metadata)
        self.dtype: np.dtype[Any] = self._array.dtype.newbyteorder(order)
        """This is the stored type, in either byte order."""
        self.nbytes = prod(shape) * self.dtype.itemsize
        self.checksums = names.count("crc32c")
        self._has_checksum = names[-1:] == ["crc32c"]
        names = names[: len(names) - self._has_checksum]
        self.is_known = len(names) <= 1 and set(names) <= set(_COMPRESSORS)
        """It is true if `decode_into` can run these codecs."""
        self.is_raw = not (names or self._has_checksum)
        self._compressor = _COMPRESSORS[names[0]] if names and self.is_known else None

    def decode_into(self, data: Bytes, row: Bytes) -> bool:
        """Put a chunk's bytes into `row`. Return False to leave an odd chunk to the library."""
        try:
            body = filters.crc32c_decode(data) if self._has_checksum else data
            if self._compressor:
                self._compressor(body, (), row)
            else:
                row[:] = body.reshape(row.shape)
        except CutShortError:
            raise
        except (RuntimeError, ValueError):
            return False
        return True

    def decode(self, data: Bytes | None) -> NDArray[Any]:
        """Return a whole chunk. With no data, it holds the fill value."""
        zarr, files = require("zarr", "zarr"), {}
        if data is not None:
            if not len(data):
                raise ValueError("it is empty")
            if self.is_known and self.decode_into(data, row := chunk_memory(self.nbytes)):
                return row.view(self.dtype).reshape(self._array.shape)
            key = self._array.metadata.encode_chunk_key((0,) * self._array.ndim)
            files[key] = require("zarr.buffer.cpu", "zarr").Buffer.from_bytes(data)
        path = zarr.storage.StorePath(zarr.storage.MemoryStore(files))
        return np.asarray(zarr.Array(zarr.AsyncArray(self._array.metadata, path))[...])


def _steps(metadata: dict[str, Any]) -> tuple[list[str], Any]:
    """Name what is done to the bytes of a chunk in C order, and return their byte order."""
    if metadata["zarr_format"] == 2:
        names = ["filter" for _ in metadata.get("filters") or ()]
        names += ["transpose"] * (metadata.get("order") == "F")
        compressor = metadata.get("compressor")
        return [*names, *([compressor["id"]] if compressor else [])], "|"
    codecs: list[Any] = [{"name": c} if isinstance(c, str) else c for c in metadata["codecs"]]
    is_big = any((codec.get("configuration") or {}).get("endian") == "big" for codec in codecs)
    return [codec["name"] for codec in codecs if codec["name"] != "bytes"], ">" if is_big else "<"


def _described(metadata: dict[str, Any]) -> Any:
    zarr = require("zarr", "zarr")
    quirks.register_codecs(metadata)
    return zarr.Array.from_dict(zarr.storage.StorePath(zarr.storage.MemoryStore()), metadata)
