"""A checksum of a few pieces of a file costs the same, whatever the size of the file.

Journals and records hold these checksums, so the choice of pieces is part of their format.
"""

import zlib
from collections.abc import Iterable, Sequence
from typing import TypeVar

from clstream import system

T = TypeVar("T")

Extent = tuple[int, int]
"""An extent is the offset and the size of a range of bytes in a file."""


def spread(items: Sequence[T], most: int) -> list[T]:
    """Choose evenly spaced items. Two or more include the first and the last."""
    if len(items) <= most:
        return list(items)
    if most == 1:
        return [items[len(items) // 2]]
    return [items[index * (len(items) - 1) // (most - 1)] for index in range(most)]


def sampled_checksum(fd: int, extents: Sequence[Extent], pieces: int, piece_bytes: int) -> int:
    """Return the CRC-32 of at most `pieces` pieces, spread through the extents."""
    chosen, checksum = spread(extents, pieces), 0
    for extent in chosen:
        for offset, size in _pieces(extent, pieces // len(chosen), piece_bytes):
            checksum = zlib.crc32(system.read_at(fd, size, offset), checksum)
    return checksum


def between(extents: Iterable[Extent], size: int) -> list[Extent]:
    """Return the extents of a file of this size that are not among the given ones."""
    rest, start = [], 0
    for offset, length in [*sorted(extents), (size, 0)]:
        if offset > start:
            rest.append((start, offset - start))
        start = max(start, offset + length)
    return rest


def _pieces(extent: Extent, count: int, piece_bytes: int) -> list[Extent]:
    offset, size = extent
    if size <= count * piece_bytes:
        return [extent]
    starts = range(offset, offset + size - piece_bytes + 1)
    return [(start, piece_bytes) for start in spread(starts, count)]
