"""This module has the node that chooses thresholds from the histogram of each line."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.kinds.reductions import Count, State
from clstream.graph.links import Link, Links
from clstream.graph.nodes import node_kind
from clstream.graph.regions import Region, Shape


@node_kind("Split", "axes order shift choose arguments")
class Split(Count):
    """A split counts each line as `Count` does, and keeps only `choose(counts, *arguments)`.

    That lies along the result's last axis. Counts are dropped as soon as their line is complete,
    so any number of lines fit in memory. A table of edges has a row for each line.
    """

    choose: Callable[..., Any]
    arguments: tuple[Any, ...]
    bin_count: int = 0

    @property
    def bins(self) -> int:
        return self.bin_count

    def links(self, position: int) -> Links:
        if not position:
            return super().links(0)
        *lines, edges = self.inputs[1].shape
        return (*map(Link, self.order, lines), Link.whole(edges))

    def state_bytes(self, lengths: Shape) -> int:
        return super().state_bytes(lengths) // self.shape[-1] * self.bins

    def joined(self, parts: Sequence[tuple[Region, State]], kept: Region) -> State:
        bins = range(self.bins)
        return super().joined([((*lines[:-1], bins), s) for lines, s in parts], (*kept[:-1], bins))

    def values(self, state: State) -> NDArray[Any]:
        lines = state.reshape(-1, self.bins)
        return np.array([self.choose(counts, *self.arguments) for counts in lines], self.dtype)
