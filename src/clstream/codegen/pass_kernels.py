"""This module chooses the kernel of each step, and lists the commands of a tile."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Self

import cloudpickle
from numpy.typing import NDArray

from clstream.codegen.backprojection import BackprojectionKernel
from clstream.codegen.chords import ChordsKernel, NestedSumKernel
from clstream.codegen.components import PaintKernel, PiecesKernel
from clstream.codegen.custom import CustomKernel
from clstream.codegen.deflate import DeflateKernel
from clstream.codegen.dicing import DiceKernel, UndiceKernel
from clstream.codegen.distances import AtNearestKernel, DistanceKernel, NearestKernel
from clstream.codegen.floods import FloodKernel
from clstream.codegen.fourier import FourierKernel
from clstream.codegen.kernel import Clear, Command, Kernel, KernelContext
from clstream.codegen.lines import ScanKernel, SortKernel, TakeAlongKernel
from clstream.codegen.lookups import LookupKernel
from clstream.codegen.maps import CopyKernel, MapKernel, ReshapeKernel
from clstream.codegen.measures import MeasureKernel, PositionsKernel
from clstream.codegen.placement import Placed
from clstream.codegen.quantiles import QuantileKernel
from clstream.codegen.reductions import CountKernel, FoldKernel
from clstream.codegen.resampling import ResampleKernel
from clstream.codegen.windows import BinKernel, WindowKernel
from clstream.graph.kinds.backprojection import Backprojection
from clstream.graph.kinds.components import PaintedPieces, Pieces
from clstream.graph.kinds.custom import Custom
from clstream.graph.kinds.dicing import Deflated, Diced
from clstream.graph.kinds.distances import AtNearest, Distance, Nearest
from clstream.graph.kinds.extremes import Extreme
from clstream.graph.kinds.floods import Flood
from clstream.graph.kinds.fourier import Fourier
from clstream.graph.kinds.lines import Scan, Sort, TakeAlong
from clstream.graph.kinds.lookups import Lookup
from clstream.graph.kinds.maps import Map
from clstream.graph.kinds.measures import Measure, Tally
from clstream.graph.kinds.positions import Positions
from clstream.graph.kinds.quantiles import LineQuantile
from clstream.graph.kinds.reductions import Count, Fold
from clstream.graph.kinds.resampling import Affine, Warp
from clstream.graph.kinds.reshapes import Reshape
from clstream.graph.kinds.splits import Split
from clstream.graph.kinds.views import Concatenate
from clstream.graph.kinds.windows import Bin, Chords, Correlate, Envelope, NestedSum, Rank
from clstream.graph.nodes import Node
from clstream.graph.regions import Region, whole
from clstream.planning.passes import Pass
from clstream.planning.steps import COUNTERS


class PassKernels:
    """These are the kernels of one pass, by step. The scheduler holds them while the pass runs."""

    def __init__(self, pass_: Pass) -> None:
        self._steps = steps = pass_.program.steps
        self._counter_bytes, counters = pass_.program.counter_bytes, pass_.counters.by_step
        self.by_step: dict[int, Kernel] = {}
        placed = self._placements({i: whole(step.domain) for i, step in enumerate(steps)})
        for index, step in enumerate(steps):
            if step.role in ("copy", "compute") or step.cached:
                strides = [() if x.step is None else placed[x.step].strides for x in step.operands]
                first = counters[index][0].word if index in counters else 0
                lengths = step.lengths(pass_.grid.tile)
                context = KernelContext(step, lengths, strides, pass_.limits, first)
                self.by_step[index] = _kernel(context)

    def commands(
        self,
        regions: Mapping[int, Region],
        numbers: Mapping[str, NDArray[Any]],
        counted: Mapping[int, Sequence[Region]],
    ) -> list[tuple[int, Command]]:
        """Return each command with its step, for a tile whose steps cover `regions`."""
        placed = self._placements(regions)
        commands: list[tuple[int, Command]] = []
        if self._counter_bytes:
            commands.append((0, Clear(COUNTERS, 0, self._counter_bytes)))
        for index in regions:
            if kernel := self.by_step.get(index):
                operands = [
                    numbers[x.node.key] if x.step is None else placed.get(x.step)
                    for x in self._steps[index].operands
                ]
                own = kernel.commands(placed[index], operands)
                if index in counted:
                    own += kernel.counting(placed[index], operands, counted[index])
                commands += [(index, command) for command in own]
        return commands

    def _placements(self, regions: Mapping[int, Region]) -> dict[int, Placed]:
        placed: dict[int, Placed] = {}
        for index, region in regions.items():
            if self._steps[index].role == "view":
                ((source, links),) = self._steps[index].arrays
                placed[index] = placed[source].seen_from(region, links)
            else:
                placed[index] = Placed.dense(index, region)
        return placed


_KERNELS: dict[type[Node], Callable[[KernelContext, Any], Kernel]] = {
    Map: MapKernel,
    Concatenate: CopyKernel,
    Correlate: WindowKernel,
    Rank: WindowKernel,
    Envelope: WindowKernel,
    Chords: ChordsKernel,
    NestedSum: NestedSumKernel,
    Bin: BinKernel,
    Fold: FoldKernel,
    Extreme: FoldKernel,
    Sort: SortKernel,
    Scan: ScanKernel,
    TakeAlong: TakeAlongKernel,
    Fourier: FourierKernel,
    Affine: ResampleKernel,
    Warp: ResampleKernel,
    Backprojection: BackprojectionKernel,
    Reshape: ReshapeKernel,
    Count: CountKernel,
    Split: CountKernel,
    LineQuantile: QuantileKernel,
    Nearest: NearestKernel,
    Distance: DistanceKernel,
    AtNearest: AtNearestKernel,
    Flood: FloodKernel,
    Custom: CustomKernel,
    Lookup: LookupKernel,
    Measure: MeasureKernel,
    Tally: MeasureKernel,
    Positions: PositionsKernel,
    Pieces: PiecesKernel,
    PaintedPieces: PaintKernel,
    Diced: DiceKernel,
    Deflated: DeflateKernel,
}
"""Each kind of node has its kernel here. There is no default, and a subclass inherits none."""


@dataclass(frozen=True)
class _Request:
    """Two requests are equal if their steps differ only in the arrays that they work on."""

    spelling: bytes
    context: KernelContext = field(compare=False)

    @classmethod
    def of(cls, context: KernelContext) -> Self:
        step, spelling = context.step, cloudpickle.dumps(context)
        nodes = [step.node, *step.fused, *(x.node for x in step.operands)]
        nodes += [x for node in nodes for x in node.inputs]
        for number, key in enumerate(dict.fromkeys(node.key for node in nodes)):
            spelling = spelling.replace(key.encode(), b"<node %d>" % number)
        return cls(spelling, context)


def _kernel(context: KernelContext) -> Kernel:
    """Return a step's kernel. Writing one takes milliseconds, so calls in a loop share theirs."""
    if context.step.cached:
        return UndiceKernel(context)
    if isinstance(context.step.node, Custom):  # Its errors name the user's own node.
        return _new_kernel(context)
    return _shared_kernel(_Request.of(context))


@lru_cache(256)
def _shared_kernel(request: _Request) -> Kernel:
    return _new_kernel(request.context)


def _new_kernel(context: KernelContext) -> Kernel:
    node = context.step.node
    if context.step.role == "copy":
        return CopyKernel(context, node)
    if type(node) not in _KERNELS:
        raise TypeError(f"{type(node).__name__} has no kernel. Add one to _KERNELS in {__name__}.")
    return _KERNELS[type(node)](context, node)
