"""These are the kernels of a watershed."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any

from clstream.codegen import text
from clstream.codegen.kernel import Clear, Command, Kernel, KernelContext, Launch, packed
from clstream.codegen.placement import Placed
from clstream.graph.kinds import floods
from clstream.graph.kinds.floods import Flood
from clstream.graph.regions import Region, ceil_div, dense_strides, overlap, shape_of

# The flood advances by about one block per launch. After this many, the next round continues it.
_MOST_LAUNCHES = 512
# One work-item floods a block. A GPU needs many work-items, and a CPU fewer launches.
_BLOCK_ELEMENTS_ON_A_GPU, _BLOCK_ELEMENTS_ON_A_CPU = 64, 512
# A block that is being flooded takes this many times the average work.
_BUSY_BLOCK = 8


class FloodKernel(Kernel):
    """This kernel loads a region of the state, floods it in many launches, and stores the tile."""

    name = "flood"

    def __init__(self, context: KernelContext, node: Flood) -> None:
        self._node = node
        self._axes = [axis for axis in range(1, node.ndim) if node.shape[axis] > 1] or [1]
        rank = len(self._axes)
        neighbours = node.neighbours[:, [axis - 1 for axis in self._axes]]
        # Without diagonal neighbours, the two colours of a chessboard keep the blocks apart.
        has_diagonals = (abs(neighbours).sum(axis=1) > 1).any()
        self._colours = 2**rank if has_diagonals else 2
        elements = _BLOCK_ELEMENTS_ON_A_CPU if context.limits.cpu else _BLOCK_ELEMENTS_ON_A_GPU
        self._edge = max(floods.SHORTEST_BLOCK, round(elements ** (1 / rank)))
        self.source = text.render(
            "flood.cl",
            rank=rank,
            height_words=node.height_words,
            label_words=node.label_words,
            cell_bytes=node.cell_bytes,
            marker=floods.MARKER,
            unreached=floods.UNREACHED,
            masked=floods.MASKED,
            neighbours=neighbours.tolist(),
            touching=list(product((-1, 0, 1), repeat=rank))
            if has_diagonals
            else neighbours.tolist(),
            colours=self._colours,
            edge=self._edge,
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node, (state,), cells = self._node, operands, out.temporary("cells")
        padded = tuple(
            range(max(span.start - halo, -1), min(span.stop + halo, length + 1))
            for span, halo, length in zip(out.region, node.halo, node.shape, strict=True)
        )
        state = state.narrowed(overlap(padded, tuple(map(range, node.shape))))
        loading, storing = self._geometry(padded, state), self._geometry(padded, out)
        loaded, stored = ((prod(shape_of(region[1:])), 1, 1) for region in (padded, out.region))
        return [
            Launch([loading, cells, state.buffer], loaded, 32, 256, "load"),
            *self._flood_commands(out, padded, loading),
            Launch([storing, cells, out.buffer], stored, 32, 256, "store"),
        ]

    def _geometry(self, padded: Region, part: Placed) -> bytes:
        lengths = tuple(len(padded[axis]) for axis in self._axes)
        first = (part.region[axis].start - padded[axis].start for axis in self._axes)
        counts, words = part.lengths(self._axes), part.words([0, *self._axes])
        return packed(*lengths, *dense_strides(lengths), *first, *counts, *words)

    def _flood_commands(self, out: Placed, padded: Region, geometry: bytes) -> list[Command]:
        node, changes = self._node, out.temporary("blocks")
        inner = [len(padded[axis]) - 2 * bool(node.halo[axis]) for axis in self._axes]
        blocks = [ceil_div(length, self._edge) for length in inner]
        items = [ceil_div(count, 2) for count in blocks]
        if self._colours == 2:
            items[:-1] = blocks[:-1]
        # These are enough for a path that crosses the region a few times.
        turns = min(1 + 2 * sum(count - 1 for count in blocks), _MOST_LAUNCHES // self._colours)
        grid, buffers = packed(*inner, *blocks, *items), (out.temporary("cells"), changes)
        size, work = (prod(items), 1, 1), _BUSY_BLOCK * node.work * self._edge ** len(blocks)
        launches = range(1, 1 + self._colours * max(turns, 1))
        return [
            Clear(changes, 0, 4 * prod(count + 2 for count in blocks)),
            *(Launch([geometry, grid, packed(n), *buffers], size, work, 32) for n in launches),
        ]
