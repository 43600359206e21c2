"""These sources split one axis of another source in two, or merge two of its axes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.fingerprint import digest
from clstream.graph.io import TASK_BYTES, Cache, Reader, Source, Task
from clstream.graph.regions import Region, Shape, chunk_boxes, cut, shape_of, slab_shape, slices
from clstream.graph.selections import SMALL_GAP, DerivedSource, run_tasks


@dataclass(frozen=True, eq=False, kw_only=True)
class ReshapedSource(DerivedSource):
    """This source has the elements of its base in the same order, with one axis more or less."""

    axis: int
    """The axis that is split, or the first of the two that are merged."""

    @property
    def splits(self) -> bool:
        return len(self.shape) > len(self.base.shape)

    @property
    def row(self) -> int:
        """The length of the second of the two axes."""
        return (self if self.splits else self.base).shape[self.axis + 1]

    def require(self, region: Region) -> None:
        axis, row = self.axis, self.row
        if self.splits:
            rows, columns = region[axis : axis + 2]
            flat = range(rows[0] * row + columns[0], rows[-1] * row + columns[-1] + 1)
            self.base.require(spliced(region, axis, 2, [flat]))
        else:
            for _, *box in chunk_boxes(region[axis], row):
                self.base.require(spliced(region, axis, 1, box))

    @contextmanager
    def open(self, cache: Cache) -> Iterator[Reader]:
        with self.base.open(cache) as base:
            yield (_SplittingReader if self.splits else _MergingReader)(base, self.axis, self.row)


@dataclass(frozen=True)
class _MergingReader:
    base: Reader
    axis: int
    row: int

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        tasks = []
        for part, *box in chunk_boxes(region[self.axis], self.row):
            theirs = spliced(region, self.axis, 1, box)
            # Splitting an axis of a NumPy array never copies it.
            target = out[(slice(None),) * self.axis + (part,)].reshape(shape_of(theirs))
            tasks += self.base.read(theirs, target)
        return tasks


@dataclass(frozen=True)
class _SplittingReader:
    base: Reader
    axis: int
    row: int

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        axis, row = self.axis, self.row
        rows, columns = region[axis : axis + 2]
        if len(columns) == row and out.strides[axis] == row * out.strides[axis + 1]:
            flat = self._whole_rows(region)
            return self.base.read(flat, out.reshape(shape_of(flat)))
        if len(rows) > 1 and row * prod(out.shape[axis + 2 :]) * out.itemsize <= SMALL_GAP:
            slab = slab_shape(spliced(out.shape, axis + 1, 1, [1]), TASK_BYTES // 8 // row)
            pieces = cut(region, spliced(slab, axis + 1, 1, [row]))
            return [
                partial(self._read_whole_rows, piece, out[slices(piece, region)])
                for piece in pieces
            ]
        tasks = []
        for number, target in zip(rows, np.moveaxis(out, axis, 0), strict=True):
            span = range(number * row + columns.start, number * row + columns.stop)
            tasks += self.base.read(spliced(region, axis, 2, [span]), target)
        return tasks

    def _whole_rows(self, region: Region) -> Region:
        rows = region[self.axis]
        return spliced(region, self.axis, 2, [range(rows.start * self.row, rows.stop * self.row)])

    def _read_whole_rows(self, region: Region, out: NDArray[Any]) -> None:
        """Read short rows whole, since that is quicker than asking for a part of each."""
        flat, columns = self._whole_rows(region), region[self.axis + 1]
        rows = np.empty(shape_of(flat), out.dtype)
        run_tasks(self.base.read(flat, rows))
        rows = rows.reshape(spliced(out.shape, self.axis + 1, 1, [self.row]))
        out[...] = rows[(slice(None),) * (self.axis + 1) + slices((columns,))]


def spliced(items: tuple[Any, ...], first: int, count: int, new: Any) -> tuple[Any, ...]:
    """Return `items` with `new` in place of `count` of them."""
    return (*items[:first], *new, *items[first + count :])


def reshaped_source(base: Source, axis: int, shape: Shape, grid: Shape | None = None) -> Source:
    """Split or merge at `axis`. `grid` is what the chunks or bricks of `base` become."""
    return ReshapedSource(
        name=base.name,
        shape=shape,
        dtype=base.dtype,
        token=digest("reshaped", base, axis, shape),
        route=base.route,
        chunks=base.chunks and grid,
        brick=None if base.chunks else grid,
        files=base.files,
        durable=base.durable,
        base=base,
        axis=axis,
    )
