"""These functions work on regions, which are rectangular parts of an array."""

from collections.abc import Iterable, Iterator
from itertools import pairwise, product
from math import prod
from typing import Any

from numpy.typing import NDArray

Shape = tuple[int, ...]
Region = tuple[range, ...]
"""One range of step 1 for each axis."""

MAX_AXES = 8

LARGEST_REGION = 1 << 28
"""Kernels index with 32-bit integers, so a step of a tile has at most this many elements."""
LARGEST_PLAIN_REGION = 1 << 30
"""This is the limit for a kernel that computes no number larger than an element's index."""


def whole(shape: Shape) -> Region:
    return tuple(map(range, shape))


def shape_of(region: Region) -> Shape:
    return tuple(map(len, region))


def size_of(region: Region) -> int:
    return prod(map(len, region))


def slices(region: Region, within: Region | None = None) -> tuple[slice, ...]:
    """Return the index of `region` in an array that holds `within`, or else the whole array."""
    origin = [span.start for span in within] if within else [0] * len(region)
    return tuple(slice(s.start - o, s.stop - o) for s, o in zip(region, origin, strict=True))


def part_of(array: NDArray[Any], region: Region, within: Region | None = None) -> NDArray[Any]:
    """Return a view of `region` in an array that holds `within`, even if it has no axes."""
    index: Any = (*slices(region, within), ...)
    part: NDArray[Any] = array[index]
    return part


def replaced(region: Region, axis: int, span: range) -> Region:
    return (*region[:axis], span, *region[axis + 1 :])


def overlap(first: Region, second: Region) -> Region:
    """Return what two regions share, which may be empty."""
    return tuple(
        range(max(a.start, b.start), min(a.stop, b.stop))
        for a, b in zip(first, second, strict=True)
    )


def hull(first: Region, second: Region) -> Region:
    return tuple(
        range(min(a.start, b.start), max(a.stop, b.stop))
        for a, b in zip(first, second, strict=True)
    )


def without(regions: Iterable[Region], hole: Region) -> list[Region]:
    """Return disjoint regions that cover `regions` except for `hole`."""
    rest = []
    for region in regions:
        shared = overlap(region, hole)
        if not size_of(shared):
            rest.append(region)
            continue
        pieces = []
        for axis, (span, cut) in enumerate(zip(region, shared, strict=True)):
            sides = range(span.start, cut.start), range(cut.stop, span.stop)
            pieces += [replaced(region, axis, side) for side in sides if side]
            region = replaced(region, axis, cut)
        rest += sorted(pieces, key=lambda piece: [span.start for span in piece])
    return rest


def ceil_div(count: int, divisor: int) -> int:
    return -(-count // divisor)


def rounded_down(count: int, multiple: int) -> int:
    return count // multiple * multiple


def rounded_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def in_boxes(region: Region, box: Shape, shape: Shape) -> Region:
    """Return the whole boxes that hold `region`. The last box ends where the array does."""
    return tuple(
        span if n == 1 else range(rounded_down(span.start, n), min(rounded_up(span.stop, n), end))
        for span, n, end in zip(region, box, shape, strict=True)
    )


def cut(region: Region, shape: Shape) -> Iterator[Region]:
    """Yield `region` in pieces of `shape`, in C order. A grid may have billions of pieces."""
    if not region:
        yield ()
        return
    span = region[0]
    for start in range(span.start, span.stop, shape[0]):
        head = range(start, min(start + shape[0], span.stop))
        for tail in cut(region[1:], shape[1:]):
            yield (head, *tail)


def slab_shape(shape: Shape, elements: int) -> Shape:
    """Return the largest shape of at most `elements` that is contiguous in a C array of `shape`."""
    lengths = []
    for length in reversed(shape):
        lengths.append(max(1, min(length, elements)))
        elements //= max(length, 1)
    return tuple(reversed(lengths))


def chunks_touching(region: Region, chunks: Shape) -> Iterator[Region]:
    """Yield the chunks that hold part of `region`, at full size even past the array's edge."""
    return product(
        *(
            [range(at, at + size) for at in range(span.start // size * size, span.stop, size)]
            for span, size in zip(region, chunks, strict=True)
        )
    )


def chunk_slices(region: Region, within: Region, chunks: Shape) -> tuple[slice, ...]:
    """Return the index of a region's chunks among those of `within`, which starts at a chunk."""
    axes = zip(slices(region, within), chunks, strict=True)
    return tuple(slice(part.start // size, ceil_div(part.stop, size)) for part, size in axes)


def periods(region: Region, shape: Shape) -> Iterator[tuple[Region, Region]]:
    """Split a region that runs past the edges of an array that repeats periodically.

    Yield each piece twice: where it is in `region`'s coordinates, and where in the array.
    """
    for period in chunks_touching(region, shape):
        piece = overlap(region, period)
        yield piece, tuple(range(s.start, s.stop) for s in slices(piece, period))


def dense_strides(shape: Shape) -> Shape:
    """Return the strides of a C array, in elements."""
    return tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))


def chunk_boxes(span: range, width: int) -> Iterator[tuple[slice, range, range]]:
    """Divide a span into whole chunks and its two ends. Each is a slice, columns and places."""
    inner = ceil_div(span.start, width) * width, span.stop // width * width
    cuts = sorted({span.start, span.stop, *(at for at in inner if at in span)})
    for start, stop in pairwise(cuts):
        across = range(start // width, ceil_div(stop, width))
        within = range(start % width, (stop - 1) % width + 1)
        yield slice(start - span.start, stop - span.start), across, within


def show_region(region: Region) -> str:
    spans = (f"{s[0]}:{s[-1] + 1}" + f":{s.step}" * (s.step > 1 and len(s) > 1) for s in region)
    return f"[{', '.join(spans)}]"
