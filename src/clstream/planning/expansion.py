"""Expansion rewrites the graph for one machine. Every node keeps its key and its value."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.dtypes import FLOAT32, FLOAT64, part_type, single
from clstream.graph.fingerprint import tagged
from clstream.graph.io import Cache, Reader, Source, Task
from clstream.graph.kinds.maps import astype
from clstream.graph.kinds.views import Concatenate
from clstream.graph.nodes import Deferred, Node, Read, host, ordered, read
from clstream.graph.regions import Region, cut, slab_shape, slices
from clstream.planning.packed_joins import joined_first

_SLAB = 1 << 18


def expand(
    roots: Iterable[Node], table_room: int, doubles: bool, frugal: bool = False
) -> dict[Node, Node]:
    """Give statistics their passes. Without doubles, narrow `float64` data as it is read."""
    expanded: dict[Node, Node] = {}
    narrowed: dict[Node, Node] = {}
    for node in ordered(roots):
        inputs = [expanded[x] for x in node.inputs]
        if isinstance(node, Deferred):
            twin = node.function(*inputs, *node.arguments, table_room).standing_for(node)
        elif isinstance(node, Concatenate) and (joined := joined_first(inputs, node.axis)):
            twin = joined.standing_for(node)
        elif node in narrowed:
            twin = narrowed[node].standing_for(node)
        elif any(new is not old for new, old in zip(inputs, node.inputs, strict=True)):
            twin = node.standing_for(node, inputs)
        else:
            twin = node
        if twin.rewrite:
            twin = twin.rewrite(twin).standing_for(node)
        if frugal:
            twin = twin.frugal().standing_for(node)
        expanded[node] = twin
        is_input = isinstance(twin, Read) or twin.on_host
        if not doubles and is_input and part_type(twin.dtype) == FLOAT64 and twin.shape:
            narrowed[astype(node, single(node.dtype))] = _narrowing(twin)
    return expanded


def _narrowing(x: Node) -> Node:
    dtype = single(x.dtype)
    if not isinstance(x, Read):
        return host("astype", saturated, x, shape=x.shape, dtype=dtype)
    base = x.source
    shared = {name: getattr(base, name) for name in ("name", "shape", "route", "chunks", "order")}
    return read(NarrowedSource(**shared, dtype=dtype, token=f"{base.token} narrowed", base=base))


@tagged("saturated")
def saturated(values: NDArray[Any]) -> NDArray[Any]:
    limit = float(np.finfo(FLOAT32).max)
    parts = np.ascontiguousarray(values).view(FLOAT64)
    return np.where(np.isinf(parts), parts, np.clip(parts, -limit, limit)).view(values.dtype)


@dataclass(frozen=True, eq=False, kw_only=True)
class NarrowedSource(Source):
    """This source reads values in single precision, for a device without doubles."""

    base: Source

    @property
    def chunk_bytes(self) -> int:
        return self.base.chunk_bytes

    def require(self, region: Region) -> None:
        self.base.require(region)

    @contextmanager
    def open(self, cache: Cache) -> Iterator[Reader]:
        with self.base.open(cache) as base:
            yield _NarrowingReader(base)


@dataclass(frozen=True)
class _NarrowingReader:
    base: Reader

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        pieces = cut(region, slab_shape(out.shape, _SLAB))
        return [partial(self._narrow, piece, out[slices(piece, region)]) for piece in pieces]

    def _narrow(self, region: Region, out: NDArray[Any]) -> None:
        wide = np.empty(out.shape, np.result_type(out.dtype, FLOAT64))
        for task in self.base.read(region, wide):
            task()
        out[...] = saturated(wide)
