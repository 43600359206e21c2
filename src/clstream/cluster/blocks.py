"""How a pass is cut into dask's blocks."""

from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise, product
from typing import Any

from dask.array.core import normalize_chunks

from clstream.errors import InputError
from clstream.graph.links import Frame
from clstream.graph.nodes import Node
from clstream.graph.regions import Region
from clstream.planning.passes import Pass
from clstream.storage.readers import Edges, Index

Chunks = tuple[tuple[int, ...], ...]
"""As dask has them: the lengths of the blocks along each axis."""


def default_chunks(sweep: Pass, followed: Mapping[int, Chunks]) -> Chunks:
    """The blocks of the `followed` loads, the largest first. Elsewhere, whole planned tiles."""
    steps, domain = sweep.routine.steps, sweep.routine.domain
    offers: list[list[list[int]]] = [[] for _ in domain]
    for index in sorted(followed, key=lambda index: -steps[index].node.size):
        for frame, lengths in zip(steps[index].frames, followed[index], strict=True):
            if frame.axis is not None and frame.scale:
                offers[frame.axis].append(_edges_seen(frame, lengths, domain[frame.axis]))
    wanted = tuple(
        _lengths(offered, length) if offered else "auto"
        for offered, length in zip(offers, domain, strict=True)
    )
    widest = max((step.node.dtype for step in steps), key=lambda dtype: dtype.itemsize)
    chunks: Chunks = normalize_chunks(wanted, domain, dtype=widest, previous_chunks=sweep.grid.cell)
    return chunks


def chosen_chunks(wanted: Any, node: Node, default: Chunks) -> Chunks:
    """`wanted` is anything that dask's `rechunk` takes. Axes that it leaves out keep `default`."""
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


def _edges_seen(frame: Frame, lengths: tuple[int, ...], length: int) -> list[int]:
    """Where the edges of an input's blocks fall along an axis of the pass."""
    edges = list(accumulate(lengths, initial=0))
    if abs(frame.scale) == 1 and edges[-1] == length:
        return edges if frame.scale > 0 else [length - edge for edge in edges]
    middle = (frame.low + frame.high + 1) // 2
    return [(edge - middle - 1) // frame.scale + 1 for edge in edges]


def _lengths(offers: list[list[int]], length: int) -> tuple[int, ...]:
    """Each input cuts the stretch that no earlier one covers, as the parts of a join do."""
    edges, covered = {0, length}, list[range]()
    for offer in offers:
        edges |= {e for e in offer if 0 < e < length and not any(e in span for span in covered)}
        covered.append(range(min(offer), max(offer)))
    return tuple(stop - start for start, stop in pairwise(sorted(edges)))
