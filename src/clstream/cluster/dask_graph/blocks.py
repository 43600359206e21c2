"""This module cuts a pass into dask's blocks."""

from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise, product
from math import prod
from typing import Any

import dask
from dask.array.core import normalize_chunks
from dask.utils import parse_bytes

from clstream.errors import InputError
from clstream.graph.io import Source
from clstream.graph.links import LinkBounds
from clstream.graph.nodes import Node
from clstream.graph.regions import Region, Shape, ceil_div, rounded_up, slab_shape
from clstream.planning.passes import Pass
from clstream.planning.tiling import chunk_unit
from clstream.storage.io.readers import Edges, Index

Chunks = tuple[tuple[int, ...], ...]
"""These are dask's chunks: the lengths of the blocks along each axis."""


def default_chunks(pass_: Pass, followed: Mapping[int, Chunks]) -> Chunks:
    """Follow the blocks of these loads, the largest first. Elsewhere use whole chunks or tiles."""
    steps, domain = pass_.program.steps, pass_.program.domain
    offers: list[list[list[int]]] = [[] for _ in domain]
    for index in sorted(followed, key=lambda index: -steps[index].node.size):
        for bound, lengths in zip(steps[index].bounds, followed[index], strict=True):
            if bound.axis is not None and bound.scale and bound.multiple == 1:
                offers[bound.axis].append(_edges_in_pass(bound, lengths, domain[bound.axis]))
    given = {
        axis: _lengths(offered, domain[axis]) for axis, offered in enumerate(offers) if offered
    }
    widest = max(step.node.dtype.itemsize for step in steps)
    unit = tuple(map(rounded_up, chunk_unit(pass_.program) or pass_.grid.tile, pass_.program.box))
    return _grow_blocks(domain, unit, widest, given)


def source_chunks(source: Source) -> Chunks:
    """Choose blocks that are whole chunks of the source's file, or else long runs."""
    itemsize = source.dtype.itemsize
    unit = source.chunks or slab_shape(source.shape, _block_bytes() // itemsize)
    return _grow_blocks(source.shape, unit, itemsize, {})


def chosen_chunks(wanted: Any, node: Node, default: Chunks) -> Chunks:
    """Read `wanted` as dask's `rechunk` does. Axes that it leaves out keep `default`."""
    if wanted is None:
        return default
    try:
        asked = wanted
        if isinstance(wanted, dict):
            by_axis = {range(node.ndim)[axis]: lengths for axis, lengths in wanted.items()}
            asked = [by_axis.get(axis) for axis in range(node.ndim)]
        if isinstance(asked, tuple | list) and len(asked) == node.ndim:
            asked = tuple(d if a is None else a for a, d in zip(asked, default, strict=True))
        chunks: Chunks = normalize_chunks(
            asked, node.shape, dtype=node.dtype, previous_chunks=default
        )
        if tuple(map(sum, chunks)) != node.shape or any(min(axis) < 0 for axis in chunks):
            raise ValueError("its lengths do not add up")
    except (ValueError, TypeError, IndexError, KeyError, ZeroDivisionError) as error:
        raise InputError(
            f"chunks={wanted!r} does not suit an array of shape {node.shape} ({error}). "
            "Give a block's length along each axis, or 'auto'."
        ) from None
    return chunks


def without_empty(chunks: Chunks) -> Chunks:
    return tuple(tuple(filter(None, lengths)) or (0,) for lengths in chunks)


def edges_of(chunks: Chunks) -> Edges:
    return tuple(list(accumulate(lengths, initial=0)) for lengths in chunks)


def blocks_of(chunks: Chunks) -> Iterator[tuple[Index, Region]]:
    places = product(*(range(len(lengths)) for lengths in chunks))
    spans = ([range(*ends) for ends in pairwise(edges)] for edges in edges_of(chunks))
    return zip(places, product(*spans), strict=True)


def _edges_in_pass(bound: LinkBounds, lengths: tuple[int, ...], length: int) -> list[int]:
    """Return where the edges of an input's blocks fall along an axis of the pass."""
    edges = list(accumulate(lengths, initial=0))
    if abs(bound.scale) == 1 and edges[-1] == length:
        return edges if bound.scale > 0 else [length - edge for edge in edges]
    middle = (bound.low + bound.high + 1) // 2
    if bound.scale < 0:
        return [(middle - edge) // -bound.scale + 1 for edge in edges]
    return [ceil_div(edge - middle, bound.scale) for edge in edges]


def _lengths(offers: list[list[int]], length: int) -> tuple[int, ...]:
    """Return the block lengths. An input adds edges only where no earlier input reaches."""
    edges, covered = {0, length}, list[range]()
    for offer in offers:
        edges |= {e for e in offer if 0 < e < length and not any(e in span for span in covered)}
        covered.append(range(min(offer), max(offer)))
    return tuple(stop - start for start, stop in pairwise(sorted(edges)))


def _grow_blocks(shape: Shape, unit: Shape, itemsize: int, given: Mapping[int, Shape]) -> Chunks:
    """Double the shortest side of `unit` until it has a block's size. That keeps halos small."""
    block = [max(given[a]) if a in given else min(unit[a], n) for a, n in enumerate(shape)]
    while free := [a for a, n in enumerate(shape) if a not in given and block[a] < n]:
        if 2 * prod(block) * itemsize > _block_bytes():
            break
        axis = min(free, key=block.__getitem__)
        block[axis] = min(2 * block[axis], shape[axis])
    chunks: Chunks = normalize_chunks([given.get(a, n) for a, n in enumerate(block)], shape)
    return chunks


def _block_bytes() -> int:
    return parse_bytes(dask.config.get("array.chunk-size"))
