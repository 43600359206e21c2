"""This module runs HDF5's filter pipelines, without h5py's lock or the interpreter's."""

from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clstream.storage.codecs import filters
from clstream.storage.codecs.filters import Settings, SizeError
from clstream.storage.io.buffers import Bytes, temporary
from clstream.storage.io.chunk_memory import chunk_memory

if TYPE_CHECKING:
    import h5py

GZIP, SHUFFLE, FLETCHER32 = 1, 2, 3
LZF, BLOSC, LZ4, BITSHUFFLE, ZSTD = 32000, 32001, 32004, 32008, 32015
_SKIP_FIRST = 0b1  # This filter mask skips the first filter.


class _Codec(NamedTuple):
    name: str
    decode: Callable[[Bytes, Settings, Bytes], Bytes]
    encode: Callable[[Bytes, Settings, Bytes], Bytes] | None


_CODECS = {
    GZIP: _Codec("gzip", filters.gzip_decode, filters.gzip_encode),
    SHUFFLE: _Codec("shuffle", filters.shuffle_decode, filters.shuffle_encode),
    FLETCHER32: _Codec("fletcher32", filters.fletcher32_decode, None),
    LZF: _Codec("lzf", filters.lzf_decode, None),
    BLOSC: _Codec("blosc", filters.blosc_decode, filters.blosc_encode),
    LZ4: _Codec("lz4", filters.lz4_decode, filters.lz4_encode),
    BITSHUFFLE: _Codec("bitshuffle", filters.bitshuffle_decode, filters.bitshuffle_encode),
    ZSTD: _Codec("zstd", filters.zstd_decode, filters.zstd_encode),
}
NAMES = {number: codec.name for number, codec in _CODECS.items()}


class Filter(NamedTuple):
    number: int
    settings: Settings
    """HDF5 calls these the "client data" values."""


def filters_of(dataset: "h5py.Dataset") -> tuple[Filter, ...]:
    """List a dataset's filters, in the order in which they encode."""
    creation = dataset.id.get_create_plist()
    found = map(creation.get_filter, range(creation.get_nfilters()))
    return tuple(Filter(number, tuple(settings)) for number, _, settings, _ in found)


@dataclass(frozen=True)
class Pipeline:
    """A pipeline decodes and encodes the chunks of one array. Its source or sink holds it."""

    filters: tuple[Filter, ...]
    chunk_bytes: int
    itemsize: int = 1

    @classmethod
    def of(cls, dataset: "h5py.Dataset") -> "Pipeline | None":
        """Return the pipeline of a chunked dataset, or None if only HDF5 itself can run it."""
        found = filters_of(dataset)
        # Between two compressors the size of the data is unknown.
        compressors = sum(number not in (SHUFFLE, FLETCHER32) for number, _ in found)
        if compressors > 1 or not all(map(_is_fast, found)):
            return None
        return cls(found, prod(dataset.chunks) * dataset.dtype.itemsize, dataset.dtype.itemsize)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(_CODECS[number].name for number, _ in self.filters)

    def decode(self, stored: "bytes | memoryview | Bytes", filter_mask: int = 0) -> Bytes:
        """Decode a chunk into memory of its own. Raise ValueError if it is damaged."""
        return self._decode(stored, filter_mask, chunk_memory(self.chunk_bytes))

    @property
    def shuffles(self) -> bool:
        """This is true if the first filter is a shuffle of whole elements."""
        return self.filters[:1] == (Filter(SHUFFLE, (self.itemsize,)),)

    def decode_into(self, stored: Bytes, row: Bytes) -> None:
        """Decode a chunk that every filter was applied to. If it `shuffles`, it stays shuffled."""
        self._decode(stored, _SKIP_FIRST * self.shuffles, row)

    def encode(self, chunk: NDArray[Any], out: Bytes) -> Bytes:
        """Apply every filter to a whole contiguous chunk, and return its stored form.

        It may be in `out`, which has `room_for` the chunk, or be the chunk itself.
        """
        data = chunk.reshape(-1).view(np.uint8)
        for index, (number, settings) in enumerate(self.filters, 1):
            name, _, encode = _CODECS[number]
            if encode is None:
                raise NotImplementedError(f"{name} is only read")
            is_last = index == len(self.filters)
            data = encode(data, settings, out if is_last else temporary(name, len(out)))
        return data

    def _decode(
        self, stored: "bytes | memoryview | Bytes", filter_mask: int, result: Bytes
    ) -> Bytes:
        applied = [step for bit, step in enumerate(self.filters) if not filter_mask >> bit & 1]
        data = np.frombuffer(stored, np.uint8)
        for index, (number, settings) in reversed(list(enumerate(applied))):
            checksums = sum(earlier.number == FLETCHER32 for earlier in applied[:index])
            size = len(data) if number == SHUFFLE else self.chunk_bytes + 4 * checksums
            last = index == 0 and size == len(result)
            out = result if last else temporary(f"decoded{index}", size)
            try:
                data = _CODECS[number].decode(data, settings, out)
            except (RuntimeError, ValueError) as error:
                kind = SizeError if isinstance(error, SizeError) else ValueError
                raise kind(f"{NAMES[number]}: {error}") from error
        if len(data) != len(result):
            raise SizeError(f"it holds {len(data)} bytes instead of {len(result)}")
        if data is not result:
            result[:] = data
        return result


def _is_fast(step: Filter) -> bool:
    number, settings = step
    if number == BLOSC:
        return settings[6:7] != (filters.BLOSC_SNAPPY,)
    if number == BITSHUFFLE:
        return len(settings) > 2
    if number == SHUFFLE:
        return len(settings) > 0
    return number in _CODECS
