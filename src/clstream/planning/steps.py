"""A program of steps says what a pass does to a tile. Steps hold no graph, so they are small."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from math import lcm, prod
from typing import Literal, NamedTuple

from clstream.graph.checks import Check
from clstream.graph.io import Source
from clstream.graph.kinds.custom import Custom
from clstream.graph.kinds.maps import Map
from clstream.graph.kinds.views import Concatenate
from clstream.graph.links import LinkBounds, Links
from clstream.graph.nodes import Block, Node, Read
from clstream.graph.regions import LARGEST_PLAIN_REGION, Region, Shape, hull, in_boxes

Role = Literal["load", "view", "copy", "compute"]


class Temporary(NamedTuple):
    """This names a buffer that holds values only while the kernels of one step run."""

    step: int
    name: str


BufferName = int | Temporary | str
"""A step's result is named by the index of the step, and a buffer that steps share by a word."""

COUNTERS = "counters"
"""This buffer has the counters of all steps. Each tile clears it, and brings it back."""


def cache_of(step: int) -> BufferName:
    """Return the name of the buffer in which a load keeps its decoded chunks."""
    return f"chunks of {step}"


@dataclass(frozen=True)
class Operand:
    """An operand is an input of a step: the result of an earlier step, or a single number."""

    node: Node
    step: int | None = None
    """This is None for a single number, which the host looks up by the node's key."""
    links: Links = ()


@dataclass(frozen=True)
class Step:
    """A step loads or computes the part of one node that a tile needs."""

    role: Role
    node: Node
    bounds: tuple[LinkBounds, ...]
    operands: tuple[Operand, ...] = ()
    fused: tuple[Map, ...] = ()
    """For a map, these are all the nodes that its kernel evaluates, in order."""
    cached: Shape | None = None
    """For a load through a cache on the device, this counts the cache's chunks along each axis."""

    @cached_property
    def domain(self) -> Shape:
        return self.node.domain

    @cached_property
    def box(self) -> Shape | None:
        """The boxes that its region is made of, or None if any region will do."""
        box = self.node.box
        return box if self.role == "compute" and max(box, default=1) > 1 else None

    @cached_property
    def largest_region(self) -> int:
        return self.node.largest_region if self.role == "compute" else LARGEST_PLAIN_REGION

    @property
    def source(self) -> Source | None:
        """The input that it reads. This is None if it loads a result of the job itself."""
        return self.node.source if isinstance(self.node, Read) else None

    @property
    def cache_bytes(self) -> int:
        return prod(self.cached) * self.source.chunk_bytes if self.cached and self.source else 0

    @cached_property
    def arrays(self) -> list[tuple[int, Links]]:
        return [(x.step, x.links) for x in self.operands if x.step is not None]

    @cached_property
    def work(self) -> int:
        return 0 if self.role in ("load", "view") else 2 * len(self.fused) or self.node.work

    def work_in(self, lengths: Shape) -> float:
        is_plain = self.fused or self.role != "compute"
        return self.work if is_plain else self.node.work_in(lengths)

    @cached_property
    def checks(self) -> list[tuple[Node, Check]]:
        """The checks that its kernel makes, each with the node that it belongs to."""
        nodes = self.fused or (self.node,) if self.role == "compute" else ()
        return [(node, check) for node in nodes for check in node.checks]

    @property
    def counter_words(self) -> int:
        """It has one word for each check, and then a flag that says whether any has failed."""
        return len(self.checks) + bool(self.checks)

    def lengths(self, tile: Shape) -> Shape:
        """Return the largest region that it takes for any tile of this shape."""
        return tuple(f.length(tile, n) for f, n in zip(self.bounds, self.domain, strict=True))


@dataclass(frozen=True)
class TileProgram:
    """A tile program has the steps that compute one tile. `lower` makes it; a `Pass` holds it."""

    domain: Shape
    steps: tuple[Step, ...]
    """Each step comes after those that it uses."""
    results: tuple[int, ...]
    """The steps that go back to the host, each covering exactly the tile."""
    in_scratch: frozenset[int] = frozenset()
    """The loads and results that are kept in scratch. Only the price depends on this."""

    @cached_property
    def loads(self) -> list[int]:
        return [index for index, step in enumerate(self.steps) if step.role == "load"]

    @cached_property
    def listings(self) -> list[int]:
        """The results that have no staging, because their sizes depend on the data."""
        return [index for index in self.results if self.steps[index].node.is_listing]

    @cached_property
    def numbers(self) -> list[Node]:
        return [*{x.node: 0 for step in self.steps for x in step.operands if x.step is None}]

    @cached_property
    def counter_bytes(self) -> int:
        return 4 * sum(step.counter_words for step in self.steps)

    @property
    def users_kernels(self) -> list[Step]:
        return [step for step in self.steps if isinstance(step.node, Custom)]

    @cached_property
    def exact_operands(self) -> set[int]:
        """Steps that must hold no more than each tile needs, even if that follows no axis.

        Some kernels take C arrays, and tiles in two parts of a join may need different ones.
        """
        if not any(isinstance(step.node, Concatenate) for step in self.steps):
            return set()
        dense = (x for step in self.steps if step.node.takes_dense for x in step.arrays)
        return {source for source, links in dense if any(link.axis is not None for link in links)}

    @cached_property
    def block(self) -> Block | None:
        """The blocks of a user's function, if it loads them. A tile is then at most one block."""
        return next(filter(None, (self.steps[index].node.block for index in self.loads)), None)

    @property
    def inputs(self) -> list[Node]:
        return [*(self.steps[index].node for index in self.loads), *self.numbers]

    @cached_property
    def box(self) -> Shape:
        """The smallest tile. Every tile is made of whole ones, so that no box is computed twice."""
        bounds = [bound for step in self.steps for bound in step.bounds]
        return tuple(
            max(1, min(lcm(*(bound.multiple for bound in bounds if bound.axis == axis)), length))
            for axis, length in enumerate(self.domain)
        )

    def unaligned(self, axes: Collection[int]) -> "TileProgram":
        """Return the program with room for tiles that cut through boxes along `axes`."""
        if any(self.steps[index].box for index in self.results):
            return self
        steps = (
            replace(step, bounds=tuple(b.unaligned() if b.axis in axes else b for b in step.bounds))
            for step in self.steps
        )
        return replace(self, steps=tuple(steps))

    @property
    def halo(self) -> Shape:
        """How far beyond a tile its sources are read."""
        bounds = [bound for index in self.loads for bound in self.steps[index].bounds]
        bounds = [
            b for b in bounds if b.axis is not None and b.multiple < max(2, self.domain[b.axis])
        ]
        axes = range(len(self.domain))
        return tuple(max((b.margin // 2 for b in bounds if b.axis == a), default=0) for a in axes)

    def regions(self, tile: Region) -> dict[int, Region]:
        """Return the region of each step for one tile. A step that is not needed is left out."""
        wanted = dict.fromkeys(self.results, tile)
        for index in reversed(range(len(self.steps))):
            if (region := wanted.get(index)) is None:
                continue
            step = self.steps[index]
            if step.box:
                region = wanted[index] = in_boxes(region, step.box, step.domain)
            for source, links in step.arrays:
                request = tuple([link.span(region, step.domain) for link in links])
                if all(request):
                    wanted[source] = hull(wanted[source], request) if source in wanted else request
        return dict(sorted(wanted.items()))
