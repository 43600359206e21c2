"""This module encodes and decodes the filters of HDF5 and Zarr, without the interpreter's lock.

A decoder returns the decoded bytes, which it puts in `out` unless they are part of its input. An
encoder may use `out`, which has `room_for` the data.
"""

import struct
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from clstream.storage.io.buffers import Bytes, temporary

Settings = tuple[int, ...]

BLOSC_SNAPPY = 3
_BLOSC_COMPRESSORS = ("blosclz", "lz4", "lz4hc", "snappy", "zlib", "zstd")
_BITSHUFFLE_LZ4, _BITSHUFFLE_ZSTD = 2, 3
# LZ4 and bitshuffle store the total size and a block's size, then each block after its length.
_HEADER = struct.Struct(">QI")
_LENGTH = struct.Struct(">I")


class SizeError(ValueError):
    """A chunk decodes, but not to its size."""


class CutShortError(ValueError):
    """A chunk ends too early. Its library may not notice, and would read past the end."""


def room_for(size: int) -> int:
    """Return a size that no encoder exceeds for `size` bytes."""
    return size + size // 64 + 1024


def gzip_decode(data: Bytes, settings: Settings, out: Bytes, as_file: bool = False) -> Bytes:
    decode = _library().gzip_decode if as_file else _library().deflate_decode
    return _check_full(decode(data, out=out), out)


def gzip_encode(data: Bytes, settings: Settings, out: Bytes, as_file: bool = False) -> Bytes:
    """Make a zlib stream, as HDF5 and TIFF store, or a gzip file, as Zarr stores."""
    level, library = settings[0], _library()
    if not 1 <= level <= 3:
        encode = library.gzip_encode if as_file else library.deflate_encode
        return _bytes(encode(data, level, out=out))
    # ISA-L's own level 3 takes four times as long as its level 2, and compresses no better.
    level = min(level, 2)
    if sys.version_info >= (3, 12):
        return _bytes(library.isal_encode(data, level, gzip=as_file, out=out))
    # This is slower on many cores, as it takes the interpreter's lock whenever its output grows.
    from isal import isal_zlib

    return _bytes(isal_zlib.compress(data, level, 31 if as_file else 15))


def shuffle_decode(data: Bytes, settings: Settings, out: Bytes) -> Bytes:
    """Undo the shuffle of one chunk, or of a chunk in each row."""
    width, size = settings[0], data.shape[-1]
    end = size - size % width
    planes = data[..., :end].reshape(*data.shape[:-1], width, -1).swapaxes(0, -2)
    if width == 2:  # Arithmetic is vectorised, where a strided copy is not.
        words = out[..., :end].view("<u2")
        np.multiply(planes[1], np.uint16(256), out=words)
        np.bitwise_or(words, planes[0], out=words)
    else:
        for byte, plane in enumerate(planes):
            out[..., byte:end:width] = plane
    out[..., end:] = data[..., end:]
    return out


def shuffle_encode(data: Bytes, settings: Settings, out: Bytes) -> Bytes:
    width, out = settings[0], out[: len(data)]
    planes = out.reshape(width, -1)
    if width in (2, 4):  # A narrowing cast keeps each word's first byte, and is vectorised.
        words = np.ndarray(planes[:, :-1].shape, f"<u{width}", data.data, 0, (1, width))
        np.copyto(planes[:, :-1], words, casting="unsafe")
        planes[:, -1] = data[-width:]
    else:
        for byte, plane in enumerate(planes):
            plane[:] = data[byte::width]
    return out


def fletcher32_decode(data: Bytes, settings: Settings, out: Bytes) -> Bytes:
    if len(data) < 4:  # HDF5 would crash on it.
        raise SizeError("it is too short to hold a checksum")
    body = data[:-4]
    if _library().h5checksum_fletcher32(body) != int.from_bytes(data[-4:].tobytes(), "little"):
        raise ValueError("the checksum does not match")
    return body


def crc32c_decode(data: Bytes) -> Bytes:
    """Check and remove Zarr's checksum."""
    return _bytes(_crc32c().decode(data))


def crc32c_encode(data: bytes) -> bytes:
    """Append Zarr's checksum."""
    return bytes(_crc32c().encode(data))


def lzf_decode(data: Bytes, settings: Settings, out: Bytes) -> Bytes:
    return _check_full(_library().lzf_decode(data, out=out), out)


def zstd_decode(data: Bytes, settings: Settings, out: Bytes) -> Bytes:
    return _check_full(_library().zstd_decode(data, out=out), out)


def zstd_encode(data: Bytes, settings: Settings, out: Bytes) -> Bytes:
    # HDF5 keeps settings unsigned, and Zstandard's fastest levels are negative.
    level = int(np.uint32(settings[0]).astype(np.int32)) if settings else 3
    return _bytes(_library().zstd_encode(data, level, out=out))


def blosc_decode(data: Bytes, settings: Settings, out: Bytes) -> Bytes:
    # Blosc trusts the stored length in its header.
    if int.from_bytes(data.data[12:16], "little") > len(data):
        raise CutShortError("it is cut short")
    return _check_full(_library().blosc_decode(data, numthreads=1, out=out), out)


def blosc_encode(data: Bytes, settings: Settings, out: Bytes) -> Bytes:
    level, shuffle, compressor = (*settings[4:7], *(5, 1, 0)[len(settings[4:7]) :])
    return _bytes(
        _library().blosc_encode(
            data.data,
            level,
            compressor=_BLOSC_COMPRESSORS[compressor],
            shuffle=shuffle,
            typesize=settings[2],
            numthreads=1,
            out=out,
        )
    )


def lz4_decode(data: Bytes, settings: Settings, out: Bytes) -> Bytes:
    list(_blocks(data, _block_size(data, len(out)), len(out)))
    return _check_full(_library().lz4h5_decode(data, out=out), out)


def sized_lz4_decode(data: Bytes, settings: Settings, out: Bytes) -> Bytes:
    """Decode Zarr's form of LZ4, which is one block after its size."""
    return _check_full(_library().lz4_decode(data, header=True, out=out), out)


def lz4_encode(data: Bytes, settings: Settings, out: Bytes) -> Bytes:
    block = settings[0] if settings and settings[0] else 1 << 30
    return _bytes(_library().lz4h5_encode(data, blocksize=min(block, len(data)), out=out))


def bitshuffle_decode(data: Bytes, settings: Settings, out: Bytes) -> Bytes:
    width, elements, compressor = (*settings, 0, 0)[2:5]
    if compressor:
        block = _block_size(data, len(out))
        elements = block // width
        data = _bitshuffle_decompress(data, compressor, block, len(out), len(out) % (8 * width))
    if len(data) != len(out):
        raise SizeError(f"it holds {len(data)} bytes instead of {len(out)}")
    _library().bitshuffle_decode(data.data, itemsize=width, blocksize=elements, out=out.data)
    return out


def bitshuffle_encode(data: Bytes, settings: Settings, out: Bytes) -> Bytes:
    width, elements, compressor = (*settings, 0, 0)[2:5]
    if compressor != _BITSHUFFLE_LZ4:
        raise NotImplementedError("bitshuffle is only written with LZ4")
    library = _library()
    block = (elements or max(8192 // width // 8 * 8, 128)) * width
    end = len(data) - len(data) % (8 * width)
    bits = temporary("bits", len(data))
    library.bitshuffle_encode(data.data, itemsize=width, blocksize=block // width, out=bits.data)
    framed = _bytes(library.lz4h5_encode(bits[:end], blocksize=block) if end else b"")
    parts: list[Any] = [_HEADER.pack(len(data), block)]
    copied = _HEADER.size
    for start, length, size in _blocks(framed, block, end):
        if length == size:  # The LZ4 filter keeps such a block as it is; bitshuffle cannot.
            packed = library.lz4_encode(framed[start : start + length])
            parts += [framed[copied : start - _LENGTH.size], _LENGTH.pack(len(packed)), packed]
            copied = start + length
    return _bytes(b"".join([*parts, framed[copied:].data, bits[end:].data]))


def _bitshuffle_decompress(
    data: Bytes, compressor: int, block: int, total: int, tail: int
) -> Bytes:
    """Decompress bitshuffle's small blocks, in one call if possible. The tail is stored raw."""
    library = _library()
    bits = temporary("bits", total)
    body = bits[: total - tail]
    blocks = list(_blocks(data, block, len(body)))
    if compressor == _BITSHUFFLE_ZSTD and blocks:
        frames = b"".join([data.data[start : start + length] for start, length, _ in blocks])
        _check_full(library.zstd_decode(frames, out=body), body)
    elif any(length == size for _, length, size in blocks):
        # The LZ4 filter's decoder would take these for uncompressed.
        for index, (start, length, size) in enumerate(blocks):
            part = body[index * block :][:size]
            _check_full(library.lz4_decode(data[start : start + length], out=part), part)
    elif blocks:
        framed = data[: len(data) - tail]
        if tail:
            framed = np.concatenate(
                [_bytes(_HEADER.pack(len(body), block)), framed[_HEADER.size :]]
            )
        _check_full(library.lz4h5_decode(framed, out=body), body)
    bits[len(body) :] = data[len(data) - tail :]
    return bits


def _block_size(data: Bytes, expected_total: int) -> int:
    total, block = _HEADER.unpack_from(data.data) if len(data) >= _HEADER.size else (0, 0)
    if total != expected_total or not block:
        raise ValueError("its header is wrong")
    return int(block)


def _blocks(data: Bytes, block: int, total: int) -> Iterator[tuple[int, int, int]]:
    """Yield each block's start, stored length and decoded size. Check that it is in the data."""
    stream, at, end = data.data, _HEADER.size, len(data)
    for done in range(0, total, block):
        start = at + _LENGTH.size
        if start > end or (at := start + _LENGTH.unpack_from(stream, at)[0]) > end:
            raise ValueError("it is cut short")
        yield start, at - start, block if done + block <= total else total - done


def _check_full(decoded: Any, out: Bytes) -> Bytes:
    if len(decoded) != len(out):
        raise SizeError(f"it holds {len(decoded)} bytes instead of {len(out)}")
    return out


def _bytes(buffer: bytes) -> Bytes:
    return np.frombuffer(buffer, np.uint8)


@cache
def _library() -> Any:
    import imagecodecs

    return imagecodecs


@cache
def _crc32c() -> Any:
    from numcodecs import CRC32C  # type: ignore[import-untyped]

    return CRC32C(location="end")
