"""A pass gives each of its results in one of two ways.

For most nodes, a tile gives the same region of the result. For a `Merged` node, a tile gives a
state, and the host merges the states. `Node.merged_axes` tells the two apart for the planner, and
`runtime.collectors.collector_for` does so for every way of running a pass.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import prod
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from clstream.errors import BudgetError, blame
from clstream.graph.nodes import Node, node_kind
from clstream.graph.regions import Region, Shape
from clstream.units import show_bytes

_State = TypeVar("_State")
_MOST_PARTS = 256

Rows = NDArray[Any]
"""An array whose first axis has a length that depends on the data."""

HEADER = 16
"""A listing's buffer starts with the 32-bit count of its records, which begin at this byte."""


@node_kind(None)
class Merged(Node, ABC, Generic[_State]):
    """Many tiles contribute to the result of this node. Each tile gives a state, which must pickle.

    States are merged in the order of their tiles, so that a sum repeats exactly.
    """

    @property
    def materialized(self) -> bool:
        return True

    @property
    @abstractmethod
    def merged_axes(self) -> Shape: ...

    @abstractmethod
    def kept(self, tile: Region) -> Region:
        """Return the part of the result that a tile contributes to."""

    @abstractmethod
    def state(self, written: NDArray[np.uint8], tile: Region, doubles: bool) -> _State:
        """Make a new state from the bytes that the kernel wrote for one tile."""

    @abstractmethod
    def merge(self, into: _State, other: _State) -> _State:
        """Return the state of both, which are for the same part. This may overwrite `into`."""

    @abstractmethod
    def joined(self, parts: Sequence[tuple[Region, _State]], kept: Region) -> _State:
        """Return one state for `kept`, given the states of the parts that it is made of."""

    @abstractmethod
    def finish(self, state: _State, kept: Region) -> NDArray[Any]:
        """Return the values of a part of the result, from the state of all its tiles."""

    def check_room(self, state: _State, room: int) -> None:
        """Refuse a state that has grown beyond `room` bytes. Most have a size that is planned."""


@node_kind(None)
class Listing(Merged[list[Rows]]):
    """A listing is a result whose length depends on the data, such as a table of objects.

    The node has the shape `()`, but its value is an array with any number of rows. Only nodes on
    the host can use it. Its kernel appends records to its buffer and counts them, and only the
    records that were counted are copied from the device.
    """

    is_listing: ClassVar[bool] = True
    noun: ClassVar[str] = "objects"
    """What a message calls the things that it lists."""
    peak_factor: ClassVar[int] = 4
    """Combining and finishing take at most this many times the bytes of the rows."""

    @property
    def domain(self) -> Shape:
        return self.inputs[0].shape

    @property
    def merged_axes(self) -> Shape:
        return tuple(range(len(self.domain)))

    @property
    @abstractmethod
    def record_bytes(self) -> int: ...

    def capacity(self, lengths: Shape) -> int:
        """Return the most records that a tile of these lengths can give."""
        return prod(lengths)

    @abstractmethod
    def rows(self, records: NDArray[np.uint8], tile: Region, doubles: bool) -> Rows:
        """Make rows from the records of one tile, which are in no particular order."""

    def combined(self, rows: Rows) -> Rows:
        """Return fewer rows that mean the same, if that is possible."""
        return rows

    def result(self, rows: Rows) -> Rows:
        """Return the node's value, from the combined rows of all tiles."""
        return rows

    def buffer_bytes(self, lengths: Shape) -> int:
        return HEADER + self.capacity(lengths) * self.record_bytes

    def kept(self, tile: Region) -> Region:
        return ()

    def state(self, written: NDArray[np.uint8], tile: Region, doubles: bool) -> list[Rows]:
        return [self.rows(written, tile, doubles)]

    def merge(self, into: list[Rows], other: list[Rows]) -> list[Rows]:
        into += other
        # Combining only when the rows have doubled keeps the total work in proportion to them.
        if sum(map(len, into)) >= 2 * len(into[0]):
            return [self.combined(_join_and_clear(into))]
        if len(into) > _MOST_PARTS:
            return [into[0], _join_and_clear(into[1:])]
        return into

    def joined(self, parts: Sequence[tuple[Region, list[Rows]]], kept: Region) -> list[Rows]:
        ((_, state),) = parts
        return state

    def finish(self, state: list[Rows], kept: Region) -> Rows:
        return self.result(self.combined(_join_and_clear(state)))

    def check_room(self, state: list[Rows], room: int) -> None:
        needed = self.peak_factor * sum(rows.nbytes for rows in state)
        if needed > room:
            error = BudgetError(
                f"'{self.name}' has found more {self.noun} than fit in host_memory. Those so far "
                f"need {show_bytes(needed)}, and {show_bytes(room)} is left for them. Raise "
                "host_memory, or work on a part of the array."
            )
            raise blame(error, self.key)


def _join_and_clear(parts: list[Rows]) -> Rows:
    """Join the rows, and empty the list so that their memory is freed."""
    first = parts[0]
    if first.dtype.names and first.ndim == 1:
        # NumPy copies rows of plain bytes several times faster than rows with fields.
        plain = [np.ascontiguousarray(part).view(np.uint8) for part in parts]
        rows = np.concatenate(plain).view(first.dtype)
    else:
        rows = np.concatenate(parts)
    parts.clear()
    return rows
