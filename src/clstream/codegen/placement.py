"""A placement says where a region's elements are on the device."""

from collections.abc import Sequence
from typing import NamedTuple

from clstream.graph.links import Links
from clstream.graph.regions import Region, Shape, dense_strides, shape_of
from clstream.planning.steps import Temporary

Axes = Sequence[int | None]
"""These are the array's axes that a kernel sees. None adds an axis of length 1, to make three."""


class Placed(NamedTuple):
    """This is a region of an array within a buffer. A view is another `Placed` in that buffer.

    `PassKernels` makes one for each step of a tile, and gives them to the kernels.
    """

    buffer: int
    """A buffer has the number of the step that fills it."""
    region: Region
    offset: int
    """The region's first element is at this offset. Offsets and strides count elements."""
    strides: Shape

    @classmethod
    def dense(cls, buffer: int, region: Region) -> "Placed":
        return cls(buffer, region, 0, dense_strides(shape_of(region)))

    def temporary(self, name: str) -> Temporary:
        """Return one of the `temporaries` of the step whose result this is."""
        return Temporary(self.buffer, name)

    def seen_from(self, region: Region, links: Links) -> "Placed":
        """Return a view with the first element that each element of a consumer's `region` needs."""
        offset, strides = self.offset, [0] * len(region)
        for link, held, stride in zip(links, self.region, self.strides, strict=True):
            offset += (link.low - held.start) * stride
            if link.axis is not None:
                span = region[link.axis]
                offset += link.step * span.start * stride
                # A step that is never taken could overflow a kernel's 32 bits.
                step = link.step if len(span) > 1 else max(-1, min(link.step, 1))
                strides[link.axis] += step * stride
        return Placed(self.buffer, region, offset, tuple(strides))

    def narrowed(self, region: Region) -> "Placed":
        axes = zip(region, self.region, self.strides, strict=True)
        skipped = sum((span.start - held.start) * stride for span, held, stride in axes)
        return Placed(self.buffer, region, self.offset + skipped, self.strides)

    def needed(self, region: Region, links: Links, shape: Shape) -> "Placed":
        """Return the part that a window needs. Another step may need more, even past the edges."""
        return self.narrowed(tuple(link.span(region, shape) for link in links))

    def words(self, axes: Axes) -> list[int]:
        """Return the members that `strided` declares in `geometry.cl`."""
        return [self.offset, *(0 if axis is None else self.strides[axis] for axis in axes)]

    def lengths(self, axes: Axes) -> list[int]:
        return [1 if axis is None else len(self.region[axis]) for axis in axes]


def kernel_axes(shape: Shape, needed: Sequence[int] = ()) -> list[int | None]:
    """Return the axes that are longer than 1 or `needed`."""
    axes = [axis for axis, length in enumerate(shape) if length > 1 or axis in needed]
    return [*[None] * (3 - len(axes)), *axes]
