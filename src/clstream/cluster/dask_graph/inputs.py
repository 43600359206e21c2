"""Sources become dask arrays here. Tasks read files themselves, and get other data as blocks."""

from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef
from numpy.typing import NDArray

from clstream.cluster.dask_graph.blocks import Chunks, blocks_of, source_chunks, without_empty
from clstream.cluster.dask_graph.tasks import narrow_block, read_block
from clstream.graph.fingerprint import digest
from clstream.graph.io import Source
from clstream.graph.mosaic import MosaicSource, Part
from clstream.graph.nodes import DType
from clstream.graph.regions import part_of
from clstream.graph.reshaped import ReshapedSource
from clstream.graph.selections import Indices, PickedSource
from clstream.planning.expansion import NarrowedSource
from clstream.runtime.parts import is_in_files
from clstream.storage.adapters.dask_source import DaskSource
from clstream.storage.adapters.memory_source import MemorySource


def source_array(source: Source, chunks: Chunks | None = None) -> Any:
    """Make a dask array of a source. `chunks` is used if the source has no blocks of its own."""
    if not is_in_files(source):
        match source:
            case DaskSource():
                # dask cannot pick from an array that has empty blocks.
                return source.array.rechunk(without_empty(source.array.chunks))
            case PickedSource():
                return pick(source_array(source.base), source.axis, source.indices)
            case ReshapedSource():
                return source_array(source.base).reshape(source.shape)
            case MosaicSource():
                return _join(source.parts)
            case NarrowedSource():
                return source_array(source.base).map_blocks(narrow_block, meta=_meta(source))
            case MemorySource():
                return memory_array(source.array, source.token, chunks or source_chunks(source))
    chunks = chunks or source_chunks(source)
    name = f"read-{digest(source, chunks)}"
    shared = DataNode(f"source-{name}", source)
    tasks = [
        Task((name, *place), read_block, TaskRef(shared.key), region)
        for place, region in blocks_of(chunks)
    ]
    return array_of(name, [shared, *tasks], chunks, source.dtype, [])


def memory_array(values: NDArray[Any], token: str, chunks: Chunks) -> Any:
    """Make a dask array whose blocks are views. `from_array` copies the whole array instead."""
    name = f"array-{digest(token, chunks)}"
    views = [DataNode((name, *place), part_of(values, part)) for place, part in blocks_of(chunks)]
    return array_of(name, views, chunks, values.dtype, [])


def pick(array: Any, axis: int, indices: Indices) -> Any:
    index: Any = indices
    if isinstance(indices, range):
        index = slice(indices.start, indices.stop if indices.stop >= 0 else None, indices.step)
    return array[(slice(None),) * axis + (index,)]


def array_of(name: str, tasks: list[Any], chunks: Chunks, dtype: DType, used: list[Any]) -> Any:
    """Make the dask array whose blocks are those of `tasks` that are called `name`."""
    graph = HighLevelGraph.from_collections(name, {task.key: task for task in tasks}, used)
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _join(parts: Sequence[Part]) -> Any:
    """Concatenate the parts of a join. Some axis always has a cut that crosses no part."""
    for axis in range(len(parts[0].place)):
        groups: list[list[Part]] = []
        end = -1
        for part in sorted(parts, key=lambda part: part.place[axis].start):
            span = part.place[axis]
            if not groups or (span and span.start >= end):
                groups.append([])
            groups[-1].append(part)
            end = max(end, span.stop)
        if len(groups) > 1:
            return da.concatenate(list(map(_join, groups)), axis)
    (only,) = parts
    return source_array(only.source)


def _meta(source: Source) -> NDArray[Any]:
    return np.empty((0,) * len(source.shape), source.dtype)
