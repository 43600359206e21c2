"""This module turns the mappings of a virtual dataset from HDF5's selections into ranges."""

import re
from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any, NamedTuple

import h5py
from h5py import h5s

from clstream.graph.mosaic import Lattice
from clstream.graph.regions import Region, Shape, ceil_div, whole

_MOST_PLACES = 1 << 16


class _Blocks(NamedTuple):
    """This selects `number` blocks of `size` elements along one axis, `stride` apart."""

    start: int
    stride: int
    number: int
    size: int

    @property
    def spans(self) -> list[range]:
        start, stride, number, size = self
        if self.is_solid:
            return [range(start, start + number * size)]
        if size == 1:
            return [range(start, start + (number - 1) * stride + 1, stride)]
        return [range(at, at + size) for at in range(start, start + number * stride, stride)]

    @property
    def is_solid(self) -> bool:
        return self.number == 1 or self.stride == self.size

    @property
    def length(self) -> int:
        return self.number * self.size

    def within(self, extent: int) -> "_Blocks":
        """Replace an unlimited number or size by what fits an axis of `extent`."""
        room = max(extent - self.start, 0)
        if self.number == h5s.UNLIMITED:
            return self._replace(number=ceil_div(room, self.stride))
        return self._replace(size=room) if self.size == h5s.UNLIMITED else self


class Mapping(NamedTuple):
    """A Mapping says which elements of a source dataset fill which part of a virtual one."""

    file: str
    inner: str
    target: list[_Blocks]
    """This is its place in the virtual dataset. It is only a bounding box unless `regular`."""
    regular: bool
    unlimited: int | None
    """This is the length of the target along its unlimited axis."""
    source_space: Any

    def places(self) -> list[Lattice]:
        return list(product(*(blocks.spans for blocks in self.target)))

    def pieces(self, shape: Shape) -> list[tuple[Lattice, Region]] | None:
        """Pair each place with its region of a source of `shape`. A region may pass the end.

        Return None unless one box of the source goes to a target of the same shape.
        """
        region = self._region(shape)
        ours = [axis for axis, blocks in enumerate(self.target) if blocks.length != 1]
        if region is None or len(region) != len(shape) or not self.regular:
            return None
        theirs = [axis for axis, span in enumerate(region) if len(span) != 1]
        if [self.target[axis].length for axis in ours] != [len(region[axis]) for axis in theirs]:
            return None
        cuts = [[span] for span in region]
        for axis, their_axis in zip(ours, theirs, strict=True):
            span, size = region[their_axis], len(self.target[axis].spans[0])
            cuts[their_axis] = [span[at : at + size] for at in range(0, len(span), size)]
        return list(zip(self.places(), product(*cuts), strict=True))

    def fits(self, shape: Shape) -> bool:
        """Tell whether a source of `shape` has every element that the mapping takes."""
        space, wanted = self.source_space, prod(blocks.length for blocks in self.target)
        if space.get_select_type() == h5s.SEL_ALL:
            return not self.regular or prod(shape) == wanted
        if len(space.shape) != len(shape):
            return False
        if self.unlimited is not None:
            selected = map(_Blocks.within, _selection(space, shape) or [], shape)
            return prod(blocks.length for blocks in selected) >= wanted
        return all(last < n for last, n in zip(space.get_select_bounds()[1], shape, strict=True))

    def _region(self, shape: Shape) -> Region | None:
        lengths = tuple(blocks.length for blocks in self.target)
        if self.source_space.get_select_type() == h5s.SEL_ALL:
            # The source of an aborted scan has fewer frames than were planned.
            return whole(lengths if shape[1:] == lengths[1:] and shape < lengths else shape)
        selection = _selection(self.source_space, shape)
        if selection is None or not all(blocks.is_solid for blocks in selection):
            return None
        return tuple(
            range(b.start, b.start + ((self.unlimited or 0) if h5s.UNLIMITED in b else b.length))
            for b in selection
        )


def mappings(dataset: h5py.Dataset) -> Iterator[Mapping]:
    for space, file, inner, source_space in dataset.virtual_sources():
        if space.get_select_type() == h5s.SEL_NONE:
            continue
        selection = _selection(space, dataset.shape)
        box = _bounding_box(space) if selection is None else selection
        target = list(map(_Blocks.within, box, dataset.shape))
        axis = next((a for a, b in enumerate(selection or []) if h5s.UNLIMITED in b), None)
        if not all(blocks.length for blocks in target):
            continue
        if axis is not None and "%b" in (file + inner).replace("%%", ""):
            # Each block along the unlimited axis has a source of its own, named by its number.
            start, stride, number, size = target[axis]
            for n in range(number):
                own = [*target[:axis], _Blocks(start + n * stride, 1, 1, size), *target[axis + 1 :]]
                yield Mapping(_named(file, n), _named(inner, n), own, True, None, source_space)
            continue
        unlimited = None if axis is None else target[axis].length
        scattered = prod(b.number for b in target if not b.is_solid and b.size > 1) > _MOST_PLACES
        if scattered:
            target = [_Blocks(b.start, 1, 1, (b.number - 1) * b.stride + b.size) for b in target]
        regular = selection is not None and not scattered
        yield Mapping(_named(file, 0), _named(inner, 0), target, regular, unlimited, source_space)


def _selection(space: Any, shape: Shape) -> list[_Blocks] | None:
    if space.get_select_type() == h5s.SEL_ALL:
        return [_Blocks(0, 1, 1, length) for length in shape]
    if space.get_select_type() == h5s.SEL_HYPERSLABS and space.is_regular_hyperslab():
        return list(map(_Blocks, *space.get_regular_hyperslab()))
    return None


def _bounding_box(space: Any) -> list[_Blocks]:
    corners = zip(*space.get_select_bounds(), strict=True)
    return [_Blocks(first, 1, 1, last + 1 - first) for first, last in corners]


def _named(pattern: str, block: int) -> str:
    return re.sub("%[%b]", lambda match: "%" if match[0] == "%%" else str(block), pattern)
