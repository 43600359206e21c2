"""A chain of passes can run one slab at a time, so that scratch holds only one slab of each result.

This is possible where the slabs of an output need different parts of the results behind it, as
the time points of a series do. What the last pass keeps, such as a projection of each time point,
is gathered: it lies whole in scratch, and each slab fills its part.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Self

from clstream.graph.nodes import Node
from clstream.graph.regions import Region, ceil_div, hull, overlap, replaced, size_of, whole
from clstream.planning.grouping import PassGrouping
from clstream.planning.passes import Pass
from clstream.planning.tiling import chunk_unit, common_unit

_MOST_SLABS = 256

# The region that each slab needs, by the slab's number.
_Regions = dict[int, Region]


class Sweep(NamedTuple):
    """A sweep runs one pass on a region of its domain, which is usually all of it."""

    pass_: Pass
    region: Region
    inputs: Sequence[Node]
    """What it uses of the job's own results."""
    gathers: bool = False
    """Whether it fills a part of results that are kept whole."""

    @classmethod
    def of(cls, pass_: Pass, region: Region | None = None, gathers: bool = False) -> Self:
        if region is None:
            return cls(pass_, whole(pass_.grid.domain), pass_.kept_inputs)
        return cls(pass_, region, [*_needed(pass_, region), *pass_.program.numbers], gathers)

    @property
    def held(self) -> Region:
        """The region of the domain for which its results have room."""
        return whole(self.pass_.grid.domain) if self.gathers else self.region

    @property
    def begins(self) -> bool:
        """Whether it is the first to write to that room."""
        return not (self.gathers and any(span.start for span in self.region))


def in_slabs(
    grouping: PassGrouping, passes: Sequence[Pass], undivided: Collection[Node]
) -> tuple[Sweep, ...]:
    """Return the sweeps of these passes, in slabs wherever that saves scratch.

    The `undivided` results are kept whole.
    """
    chains = _Chains(grouping, passes, undivided)
    sweeps = [[Sweep.of(pass_)] for pass_ in passes]
    for last in (index for index, pass_ in enumerate(passes) if chains.may_end_in(pass_)):
        if chain := max(chains.ending_in(last), key=chains.saving, default=None):
            for index in chain:
                sweeps[index] = []
            by_slab = sorted((slab, index) for index in chain for slab in chain[index])
            sweeps[last] = [Sweep.of(passes[i], chain[i][slab], i == last) for slab, i in by_slab]
    return tuple(sweep for own in sweeps for sweep in own)


class _Chains:
    """This finds the passes that can run in the same slabs. Passes are known by their indices."""

    def __init__(
        self, grouping: PassGrouping, passes: Sequence[Pass], undivided: Collection[Node]
    ) -> None:
        self._passes = passes
        # A result that is picked from, or is used by the host, is needed whole.
        loaded = {node for pass_ in passes for node in pass_.kept_inputs}
        makers = {node: index for index, pass_ in enumerate(passes) for node in pass_.kept}
        self._whole = {*undivided, *grouping.behind(loaded - makers.keys())}
        self._makers = makers
        self._readers: dict[int, set[int]] = defaultdict(set)
        for index, pass_ in enumerate(passes):
            for node in makers.keys() & pass_.kept_inputs:
                self._readers[makers[node]].add(index)

    def may_end_in(self, pass_: Pass) -> bool:
        return not (pass_.kept and self._is_divisible(pass_))

    def _is_divisible(self, pass_: Pass) -> bool:
        return all(node not in self._whole and not node.merged_axes for node in pass_.kept)

    def ending_in(self, last: int) -> Iterator[dict[int, _Regions]]:
        """Yield chains that end in this pass, with slabs of different axes and thicknesses."""
        pass_ = self._passes[last]
        if not any(node in self._makers and node not in self._whole for node in pass_.kept_inputs):
            return
        domain = pass_.grid.domain
        for axis, (length, unit) in enumerate(zip(domain, _unit(pass_), strict=True)):
            if any(axis in node.merged_axes for node in pass_.kept):
                continue
            thickness, saving = unit * ceil_div(length, unit * _MOST_SLABS), 0
            while thickness < length:
                spans = (
                    range(at, min(at + thickness, length)) for at in range(length)[::thickness]
                )
                slabs = dict(enumerate(replaced(whole(domain), axis, span) for span in spans))
                chain = self._chain(last, slabs) if _may_run_in(pass_, slabs) else {}
                if self.saving(chain) < saving:
                    break
                if (saving := self.saving(chain)) > sum(node.nbytes for node in pass_.kept):
                    yield chain
                thickness *= 2

    def saving(self, chain: dict[int, _Regions]) -> int:
        """Return how many bytes of the chain's results are not in its largest slab."""
        by_slab: dict[int, int] = defaultdict(int)
        for index in chain.keys() - {max(chain, default=0)}:
            itemsize = sum(node.dtype.itemsize for node in self._passes[index].kept)
            for slab, region in chain[index].items():
                by_slab[slab] += size_of(region) * itemsize
        return sum(by_slab.values()) - max(by_slab.values(), default=0)

    def _chain(self, last: int, slabs: _Regions) -> dict[int, _Regions]:
        """Ask backwards which region of each earlier pass every slab needs."""
        chain: dict[int, _Regions] = {}
        asked: dict[int, _Regions] = defaultdict(dict, {last: slabs})
        while asked:
            regions = asked.pop(index := max(asked))
            pass_ = self._passes[index]
            if index == last or (
                self._is_divisible(pass_)
                and self._readers[index] <= chain.keys()
                and _may_run_in(pass_, regions)
            ):
                chain[index] = regions
                for slab, region in regions.items():
                    for node, part in _needed(pass_, region).items():
                        if node in self._makers:
                            earlier = asked[self._makers[node]]
                            earlier[slab] = hull(earlier.get(slab, part), part)
        return chain


def _needed(pass_: Pass, region: Region) -> dict[Node, Region]:
    """Return the part of each earlier result that a region of a pass loads."""
    needed: dict[Node, Region] = {}
    for index, part in pass_.program.regions(region).items():
        step = pass_.program.steps[index]
        if step.role == "load" and not step.source:
            # A window that wraps may reach past an edge, and so to the other end.
            axes = zip(part, step.domain, strict=True)
            part = tuple(s if s.start >= 0 and s.stop <= n else range(n) for s, n in axes)
            needed[step.node] = hull(needed.get(step.node, part), part)
    return needed


def _unit(pass_: Pass) -> tuple[int, ...]:
    return common_unit(pass_.grid.domain, [pass_.grid.unit, chunk_unit(pass_.program)])


def _may_run_in(pass_: Pass, slabs: _Regions) -> bool:
    """Return whether a pass does no more work in these regions than on its whole domain."""
    regions, grid = [slabs[slab] for slab in sorted(slabs)], pass_.grid
    if size_of(regions[0]) < size_of(whole(grid.tile)):
        return False
    axes = zip(regions[0], grid.tile, pass_.program.halo, strict=True)
    if any(halo and len(span) < tile for span, tile, halo in axes):
        return False
    unit, earlier = _unit(pass_), None
    for region in regions:
        ends = zip(region, unit, grid.domain, strict=True)
        if any(span.start % u or (span.stop % u and span.stop < n) for span, u, n in ends):
            return False
        if earlier and all(overlap(earlier, region)):
            return False
        earlier = hull(earlier or region, region)
    return True
