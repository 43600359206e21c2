"""This module reads and writes regions of a flat array in a file, by position, from many threads.

At tens of GB/s the limit is the interpreter's lock, so each system call moves as much as it can.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise, product
from math import prod
from operator import mul
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from clstream import system
from clstream.errors import JobError
from clstream.graph.io import TASK_BYTES, TASKS_A_TILE, Task
from clstream.graph.regions import (
    Region,
    Shape,
    chunk_boxes,
    chunks_touching,
    cut,
    dense_strides,
    overlap,
    part_of,
    shape_of,
    whole,
)
from clstream.storage.io.buffers import Bytes, deliver, temporary
from clstream.storage.io.samples import Extent, spread
from clstream.units import KIB


class Sizes(NamedTuple):
    """These sizes, in bytes, decide how a transfer is cut into tasks and system calls."""

    task: int = TASK_BYTES
    call: int = 32 * KIB
    """A system call from a busy interpreter costs about as much as copying this many bytes."""


_USUAL = Sizes()
_MOST_BUFFERS = 1024


class RawFile(NamedTuple):
    fd: int
    name: str
    """Messages show this name."""


Put = Callable[[RawFile, int, list[memoryview]], None]
"""This writes views of bytes, one after the other, at an offset."""


@dataclass(frozen=True)
class RawLayout:
    """A layout says where an array's elements are in a file."""

    offset: int
    shape: Shape
    dtype: np.dtype[Any]
    """This is the stored type, in either byte order."""
    order: Literal["C", "F"] = "C"
    brick: Shape | None = None
    """With this, the file has one brick after another in C order, and each is a C array."""
    origin: Shape | None = None
    """This is the index of its first element, if the file holds only a part of a larger array."""

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def strides(self) -> Shape:
        """These are the strides in bytes, for an array in C order."""
        return tuple(stride * self.dtype.itemsize for stride in dense_strides(self.shape))


class Piece(NamedTuple):
    """A piece is part of a read. It is planned beforehand, so its thread has little to do."""

    nbytes: int
    """This is its cost. For many short runs, that is far more than the bytes that it reads."""
    read: Callable[[RawFile], None]


def read_pieces(
    layout: RawLayout, region: Region, out: NDArray[Any], sizes: Sizes = _USUAL, room: int = 0
) -> list[Piece]:
    """Divide a read into pieces that are each worth a task.

    `out` has any strides, and native byte order. The plan allows a reader as much memory as its
    tile has. If `out` is only a part of the tile, `room` gives the size of the whole.
    """
    pieces = _pieces(layout, region, out, sizes, sizes.call, room or out.nbytes)
    return [_read_piece(*piece, sizes.call) for piece in pieces]


def write(file: RawFile, layout: RawLayout, region: Region, data: NDArray[Any]) -> None:
    """Run the `write_tasks` of a region in turn, with plain system calls."""
    for task in write_tasks(write_from, file, layout, region, data):
        task()


def write_tasks(
    put: Put,
    file: RawFile,
    layout: RawLayout,
    region: Region,
    data: NDArray[Any],
    sizes: Sizes = _USUAL,
) -> list[Task]:
    """Return tasks that store `data` with `put`. They touch no byte outside the region."""
    pieces = _pieces(layout, region, data, sizes, largest_gap=0, room=0)
    return [partial(_write_piece, put, file, *piece) for piece in pieces]


def run_bytes(layout: RawLayout, shape: Shape) -> int:
    """Return the bytes that follow one another in a file, of a region that has this shape."""
    if layout.order == "F":
        return 0
    brick = replace(layout, shape=layout.brick or layout.shape)
    return _run(tuple(map(min, shape, brick.shape)), brick.strides, layout.dtype.itemsize, 0)[1]


def some_extents(layout: RawLayout, region: Region, most: int) -> list[Extent]:
    """Return at most `most` of the extents that hold a region, spread evenly through it."""
    if layout.brick or layout.origin:
        bricks = spread(list(_in_bricks(layout, region)), most)
        each = most // len(bricks)
        return [extent for flat, part, _ in bricks for extent in some_extents(flat, part, each)]
    shape, strides = shape_of(region), layout.strides
    outer, span = _run(shape, strides, layout.dtype.itemsize, 0)
    (start,) = _offsets(layout, region, 0)
    runs = spread(range(prod(shape[:outer])), most)
    places = (map(int, np.unravel_index(run, shape[:outer])) for run in runs)
    return [(start + sum(map(mul, place, strides)), span) for place in places]


def _read_piece(layout: RawLayout, region: Region, out: NDArray[Any], call_bytes: int) -> Piece:
    strides, item = layout.strides, layout.dtype.itemsize
    outer, span = _run(out.shape, strides, item, call_bytes)
    inner = out.shape[outer:]
    out_outer, out_span = _run(inner, out.strides[outer:], item, 0)
    as_stored = _is_as_stored(layout, out) and span == prod(inner) * item
    direct = as_stored and (not out_outer or out_span >= call_bytes)
    offsets = _offsets(layout, region, outer)
    cost = len(offsets) * max(span, call_bytes)
    if direct and (not outer or span >= call_bytes):
        places: Any = product(*map(range, out.shape[: outer + out_outer]))
        parts = [out[(*at, ...)] for at in places]
        return Piece(cost, partial(_read_straight, offsets, parts))
    steps = [stride * span for stride in dense_strides(out.shape[:outer])]
    over: Callable[..., NDArray[Any]] = np.ndarray
    stored = partial(over, out.shape, layout.dtype, strides=(*steps, *strides[outer:]))
    return Piece(cost, partial(_read_and_copy, offsets, span, stored, out))


def _is_as_stored(layout: RawLayout, array: NDArray[Any]) -> bool:
    return layout.dtype == array.dtype and array.dtype.kind != "b"


def _read_straight(offsets: list[int], parts: list[NDArray[Any]], file: RawFile) -> None:
    each = len(parts) // len(offsets)
    for index, offset in enumerate(offsets):
        read_into(file, offset, parts[index * each : (index + 1) * each])


def _read_and_copy(
    offsets: list[int], span: int, stored: Callable[..., Any], out: NDArray[Any], file: RawFile
) -> None:
    runs = temporary("runs", len(offsets) * span).reshape(-1, span)
    _read_straight(offsets, list(runs), file)
    deliver(stored(runs), out)


def read_extents(file: RawFile, extents: list[tuple[int, int]]) -> list[Bytes]:
    """Read the bytes at each offset and size into a temporary. Neighbours take one call."""
    start, stop = min(extents)[0], max(map(sum, extents))
    ends = list(accumulate((size for _, size in extents), initial=0))
    if stop - start <= ends[-1] + _USUAL.call:
        data = temporary("stored", stop - start)
        read_into(file, start, [data])
        return [data[offset - start :][:size] for offset, size in extents]
    data = temporary("stored", ends[-1])
    parts = [data[begin:end] for begin, end in pairwise(ends)]
    for (offset, _), part in zip(extents, parts, strict=True):
        read_into(file, offset, [part])
    return parts


def read_into(file: RawFile, offset: int, buffers: list[NDArray[Any]]) -> None:
    """Fill contiguous buffers, one after the other, from the bytes at `offset`."""
    try:
        count = system.read_into_at(file.fd, buffers, offset)
    except OSError as error:
        raise JobError(
            f"{file.name}: reading at byte {offset} failed: {error.strerror}."
        ) from error
    if not count:
        raise JobError(
            f"{file.name} is truncated: it ends before byte {offset}. Copy or write it again."
        )
    # Network file systems may give less than was asked for, and the rest at the next call.
    for index, buffer in enumerate(buffers):
        if count < buffer.nbytes:
            rest = buffer.reshape(-1).view(np.uint8)[count:]
            read_into(file, offset + count, [rest, *buffers[index + 1 :]])
            return
        count -= buffer.nbytes
        offset += buffer.nbytes


def write_from(file: RawFile, offset: int, buffers: list[memoryview]) -> None:
    """Write views of bytes, one after the other, at `offset`."""
    try:
        while buffers:
            count = system.write_at(file.fd, buffers[:_MOST_BUFFERS], offset)
            starts = accumulate(map(len, buffers), initial=0)
            rests = (data[max(count - at, 0) :] for data, at in zip(buffers, starts, strict=False))
            buffers, offset = list(filter(None, rests)), offset + count
    except OSError as error:
        raise JobError(
            f"{file.name}: writing at byte {offset} failed: {error.strerror}."
        ) from error


def _write_piece(
    put: Put, file: RawFile, layout: RawLayout, region: Region, data: NDArray[Any]
) -> None:
    if data.dtype != layout.dtype or not data.flags.c_contiguous:
        packed = temporary("runs", data.nbytes).view(layout.dtype).reshape(data.shape)
        np.copyto(packed, data, casting="equiv")
        data = packed
    outer, span = _run(data.shape, layout.strides, data.itemsize, 0)
    stream = data.reshape(-1).view(np.uint8).data
    for index, offset in enumerate(_offsets(layout, region, outer)):
        put(file, offset, [stream[index * span : (index + 1) * span]])


def _pieces(
    layout: RawLayout,
    region: Region,
    array: NDArray[Any],
    sizes: Sizes,
    largest_gap: int,
    room: int,
) -> Iterator[tuple[RawLayout, Region, NDArray[Any]]]:
    """Cut a transfer into pieces, in C order, that each cost about as much as one task.

    A piece that is read through gaps takes at most `room` bytes with them.
    """
    if layout.brick or layout.origin:
        for flat, part, piece in _in_bricks(layout, region):
            box = part_of(array, piece, region)
            stack = np.moveaxis(box.reshape(*box.shape[:-1], len(part[0]), -1), -2, 0)
            yield from _pieces(flat, part, stack, sizes, largest_gap, room)
        return
    if layout.order == "F":
        layout = replace(layout, shape=layout.shape[::-1], order="C")
        region, array = region[::-1], array.T
    strides, cost = layout.strides, layout.dtype.itemsize
    outer, _ = _run(array.shape, strides, cost, largest_gap)
    has_gaps = outer < _run(array.shape, strides, cost, 0)[0]
    most = min(sizes.task, room) if has_gaps else sizes.task
    if not (outer or has_gaps) and array.flags.c_contiguous and _is_as_stored(layout, array):
        # One run needs no temporary, and fewer calls leave the interpreter's lock free more often.
        most = max(most, array.nbytes // TASKS_A_TILE)
    lengths = [1] * len(region)
    for axis in reversed(range(len(region))):
        step = strides[axis] if axis >= outer else max(cost, sizes.call)
        lengths[axis] = max(1, min(len(region[axis]), most // max(step, 1)))
        if lengths[axis] < len(region[axis]):
            break
        cost += (lengths[axis] - 1) * step
    for piece in cut(region, tuple(lengths)):
        yield layout, piece, part_of(array, piece, region)


def _in_bricks(layout: RawLayout, region: Region) -> Iterator[tuple[RawLayout, Region, Region]]:
    """Yield each row of bricks that a region meets, and their overlap in the row and in the array.

    The bricks of a row follow each other in the file, so they form a stack with one more axis. The
    bricks at the far edges are shorter.
    """
    origin, size = layout.origin or (0,) * len(region), layout.brick or layout.shape
    region, back = _moved(region, origin), tuple(-start for start in origin)
    for part, across, within in chunk_boxes(region[-1], size[-1]):
        columns = region[-1][part]
        for brick in chunks_touching((*region[:-1], columns[: len(within)]), size):
            brick = overlap(brick, whole(layout.shape))
            shape, starts = shape_of(brick), tuple(span.start for span in brick)
            before = (prod(shape[:a]) * starts[a] * layout.strides[a] for a in range(len(shape)))
            piece = overlap(brick, region)
            flat = RawLayout(layout.offset + sum(before), (len(across), *shape), layout.dtype)
            in_row = (range(len(across)), *_moved(piece, starts))
            yield flat, in_row, _moved((*piece[:-1], columns), back)


def _moved(region: Region, origin: Shape) -> Region:
    return tuple(range(s.start - o, s.stop - o) for s, o in zip(region, origin, strict=True))


def _run(shape: Shape, strides: Shape, itemsize: int, largest_gap: int) -> tuple[int, int]:
    """Count the leading axes that need a call for each index, and the bytes that a call spans.

    A run that is shorter than `largest_gap` continues through gaps of up to that size.
    """
    span = itemsize
    for axis in reversed(range(len(shape))):
        allowed = largest_gap if span < largest_gap else 0
        if shape[axis] > 1 and not 0 <= strides[axis] - span <= allowed:
            return axis + 1, span
        span += (shape[axis] - 1) * strides[axis]
    return 0, span


def _offsets(layout: RawLayout, region: Region, outer: int) -> list[int]:
    """List the places in the file where the runs start."""
    strides = layout.strides
    offsets = [layout.offset + sum(s.start * step for s, step in zip(region, strides, strict=True))]
    for length, step in zip(shape_of(region[:outer]), strides, strict=False):
        offsets = [offset + index * step for offset in offsets for index in range(length)]
    return offsets
