"""The tasks of `to_dask` run these functions. OpenCL is imported only once a task needs it."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.cluster.dask_graph.specs import BlockSpec, Upstream
from clstream.graph.dtypes import FLOAT32
from clstream.graph.io import Cache, Reader, Source, Task
from clstream.graph.kinds.blocks import Blocks
from clstream.graph.kinds.reductions import Reduce, State
from clstream.graph.nodes import Host
from clstream.graph.regions import Region, shape_of
from clstream.planning.expansion import saturated
from clstream.storage.io.buffers import deliver, view
from clstream.storage.io.cache import ChunkCache
from clstream.storage.io.readers import Edges, Index, shares, slabs


@dataclass(frozen=True, eq=False, kw_only=True)
class BlockSource(Source):
    """This source holds the blocks that one task was given, and copies them straight to staging."""

    edges: Edges
    blocks: dict[Index, NDArray[Any]] = field(default_factory=dict)

    def open(self, cache: Cache) -> AbstractContextManager[Reader]:
        return nullcontext(self)

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        return [partial(self._copy, *slab) for slab in slabs(region, out)]

    def _copy(self, region: Region, out: NDArray[Any]) -> None:
        for place, in_block, in_region in shares(region, self.edges):
            deliver(view(self.blocks[place], in_block), view(out, in_region))


def run_block(
    spec: BlockSpec, region: Region, places: list[tuple[str, Index]], *blocks: Any
) -> Any:
    """Compute a block of the result, or a reduction's state. Several results make a tuple."""
    from clstream.cluster.dask_graph.streaming import stream_block

    given = {key: _empty_source(upstream) for key, upstream in spec.upstream.items()}
    for (key, place), block in zip(places, blocks, strict=True):
        given[key].blocks[place] = spec.upstream[key].checked(place, block)
    numbers = {key: source.blocks[()] for key, source in given.items() if () in source.blocks}
    files = {step.node.key: step.source for step in spec.program.steps if step.source}
    results = stream_block(spec, region, files | given, {**spec.constants, **numbers})
    return results[0] if len(results) == 1 else tuple(results)


def call_function(
    node: Blocks, block: Region, upstream: list[Upstream], places: list[Any], *blocks: Any
) -> NDArray[Any]:
    """Compute one block of a user's function."""
    given = list(map(_empty_source, upstream))
    for (number, place), values in zip(places, blocks, strict=True):
        given[number].blocks[place] = upstream[number].checked(place, values)
    return node.evaluate(block, [(source, source.dtype) for source in given])


def _empty_source(upstream: Upstream) -> BlockSource:
    name, x, edges = upstream
    return BlockSource(name=name, shape=x.shape, dtype=x.dtype, token=x.key, route="", edges=edges)


def merge_states(node: Reduce, first: State, *others: State) -> State:
    # Merging overwrites, and dask may use a task's result again.
    return reduce(node.merge, others, first.copy())


def finish_reduction(node: Reduce, kept: Region, *states: State) -> NDArray[Any]:
    return node.finish(merge_states(node, *states), kept)


def evaluate_on_host(node: Host, upstream: list[Upstream], *values: Any) -> NDArray[Any]:
    inputs = (x.checked((0,) * x.node.ndim, v) for x, v in zip(upstream, values, strict=True))
    # The value may be a view of the graph's own tables.
    return node.evaluate(*inputs).copy()


def read_block(source: Source, region: Region) -> NDArray[Any]:
    block = np.empty(shape_of(region), source.dtype)
    if block.size:
        with source.open(ChunkCache(source.chunk_bytes)) as reader:
            for task in reader.read(region, block):
                task()
    return block


def narrow_block(block: Any) -> Any:
    """Convert float64 to float32 on the host, as a device with doubles does."""
    with np.errstate(over="ignore"):
        narrow = np.asanyarray(block).astype(FLOAT32)
    if np.isinf(narrow).any():
        np.copyto(narrow, saturated(block), casting="same_kind")
    return narrow
