"""Every kind of kernel provides its source, and the commands that compute one tile."""

import struct
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

from clstream.codegen.placement import Placed
from clstream.graph.regions import Region, Shape, ceil_div, cut, shape_of, slab_shape, whole
from clstream.planning.limits import Limits
from clstream.planning.steps import BufferName, Step

# A display driver stops a kernel that runs for too long. This much is safe on a slow GPU.
_OPERATIONS_PER_LAUNCH = 1 << 34
_MOST_GROUPS = 65535

Arguments = list[BufferName | bytes]
"""Each argument of a `__kernel` function is the name of a buffer, or the bytes of a value."""


class Clear(NamedTuple):
    """This command sets some bytes of a buffer to zero. Offset and size are multiples of 4."""

    buffer: BufferName
    offset: int
    size: int


class Launch(NamedTuple):
    """This command runs one `__kernel` function, in parts if it is long."""

    arguments: Arguments
    size: Shape
    """This is the number of work-items along each of OpenCL's dimensions."""
    work: int
    """This is roughly the number of operations that one work-item does."""
    group: int | Shape | None
    """This is the size or the shape of a work-group. It is None if the kernel does not check
    whether a work-item is past the end, so that `size` must not be rounded up."""
    function: str | None = None
    """This names the `__kernel` function to run. By default, it is the kernel's `name`."""

    def ranges(
        self, largest_group: int, longest: Shape
    ) -> Iterator[tuple[Shape, Shape | None, Shape]]:
        """Yield the global size, local size and offset of each enqueued part.

        A group has at most `largest_group` work-items, and `longest` along each dimension.
        """
        if self.group is None:
            yield from _exact_ranges(self.size[0], self.work, min(largest_group, longest[0], 256))
            return
        if isinstance(self.group, int):
            group = _group_shape(self.size, min(self.group, largest_group), longest)
        else:
            group = _within(self.group, largest_group, longest)
        groups = tuple(map(ceil_div, self.size, group))[::-1]
        most = slab_shape(groups, _OPERATIONS_PER_LAUNCH // (self.work * prod(group)))
        part = (min(most[0], _MOST_GROUPS), min(most[1], _MOST_GROUPS), most[2])
        for piece in cut(whole(groups), part):
            size = tuple(map(int.__mul__, shape_of(piece)[::-1], group))
            yield size, group, tuple(s.start * n for s, n in zip(piece[::-1], group, strict=True))


def _group_shape(size: Shape, items: int, longest: Shape) -> Shape:
    """Return a shape of powers of two that is as long as possible along the first dimension."""
    covering = tuple(1 << (length - 1).bit_length() for length in size)
    return _within(covering, 1 << items.bit_length() - 1, (*longest[:2], min(longest[2], 64)))


def _within(wanted: Shape, items: int, longest: Shape) -> Shape:
    """Shorten a group to the device's limits. The first dimension is shortened least."""
    group = []
    for length, most in zip(wanted, longest, strict=True):
        group.append(min(length, most, items))
        items //= group[-1]
    return tuple(group)


def _exact_ranges(size: int, work: int, group: int) -> Iterator[tuple[Shape, Shape | None, Shape]]:
    even = size - size % group
    for (span,) in cut((range(even),), (max(1, _OPERATIONS_PER_LAUNCH // work // group) * group,)):
        yield (len(span),), (group,), (span.start,)
    if size > even:
        yield (size - even,), None, (even,)


Command = Clear | Launch


@dataclass(frozen=True)
class KernelContext:
    """This is all that a kernel's source may depend on. `PassKernels` makes one for each step."""

    step: Step
    lengths: Shape
    """This is the shape of the step's largest region."""
    strides: Sequence[Shape]
    """These are each operand's strides in the whole array. A stride of 0 or 1 holds in any tile."""
    limits: Limits
    first_counter: int
    """This word of the buffer `COUNTERS` belongs to the step's first check."""


class Kernel(ABC):
    """A kernel holds the OpenCL source of one step, and makes the step's commands for any tile.

    The source may have several `__kernel` functions. `PassKernels` holds the kernels of a pass.
    """

    name: str
    source: str

    @abstractmethod
    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        """Return the commands that fill `out`. Each starts when the one before it has finished.

        An operand is a `Placed`, a single number, or None if this tile needs none of it.
        """

    def counting(
        self, out: Placed, operands: Sequence[Any], counted: Sequence[Region]
    ) -> list[Command]:
        """Return the commands that count the failures of each check in its `counted` region.

        A kernel whose checks end the job needs none. It only has to make their counters not zero.
        """
        return []


def packed(*words: int) -> bytes:
    return struct.pack(f"{len(words)}i", *words)


def launch_size(lengths: Sequence[int], run: int = 1, width: int = 1) -> Shape:
    """Return the size of a launch whose kernel uses `position` from `geometry.cl`."""
    return ceil_div(lengths[-1], width), ceil_div(lengths[-2], run), prod(lengths[:-2])
