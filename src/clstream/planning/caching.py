"""This module decides where decoded chunks are kept, once the tiles of all passes are chosen.

A device with memory of its own takes whole chunks, and keeps those that later tiles need. A source
that several passes read stays on the device if it fits there, or else in the host's memory.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from math import prod

from clstream.graph.io import Source
from clstream.graph.regions import LARGEST_PLAIN_REGION, Region, Shape, ceil_div, hull, whole
from clstream.planning.decoding import decodes_by_axis
from clstream.planning.passes import Pass
from clstream.planning.tiling import excess

# Whole chunks cross the bus. With more waste than this, the host copies what a tile needs.
_MOST_WASTE = 4

_Loads = dict[int, list[int]]
"""This has the loads of one source, by the numbers of their passes."""
_Load = tuple[int, int, int]
"""This has the number of a pass, the index of its load, and the chunks that the load decodes."""


def with_caches(passes: Sequence[Pass]) -> tuple[Pass, ...]:
    """Return the passes, which are in the order in which they run, with their caches."""
    passes = list(passes)
    for loads in _read_again(passes):
        source, counts = _needed(passes, loads)
        decodes = list(_decodes_if_kept(passes, loads, prod(counts)))
        on_device = _may_share_a_cache(loads) and _kept_on_device(passes, counts, decodes)
        passes = on_device or _kept_in_memory(passes, source, counts, decodes) or passes
    return tuple(reduce(_with_own_cache, pass_.chunked, pass_) for pass_ in passes)


def _read_again(passes: Sequence[Pass]) -> list[_Loads]:
    """Return the loads of each compressed source that several passes read."""
    found: dict[str, _Loads] = defaultdict(lambda: defaultdict(list))
    for number, pass_ in enumerate(passes):
        if pass_.limits.keeps_inputs and not any(node.provisional for node, _ in pass_.targets):
            for index, source in pass_.chunked.items():
                found[source.token][number].append(index)
    return [loads for loads in found.values() if len(loads) > 1]


def _may_share_a_cache(loads: _Loads) -> bool:
    # A pass in between could take the memory, and two loads would each have a cache.
    return max(loads) - min(loads) < len(loads) and max(map(len, loads.values())) == 1


def _kept_on_device(
    passes: Sequence[Pass], counts: Shape, loads: Sequence[_Load]
) -> list[Pass] | None:
    kept = list(passes)
    for number, index, decodes in loads:
        if not (cached := _through_device(passes[number], index, counts, decodes)):
            return None
        kept[number] = cached
    return kept


def _kept_in_memory(
    passes: Sequence[Pass], source: Source, counts: Shape, loads: Sequence[_Load]
) -> list[Pass] | None:
    size = prod(counts) * source.chunk_bytes
    kept = [replace(p, in_memory=(*p.in_memory, (source.token, size))) for p in passes]
    for number, index, decodes in loads:
        kept[number] = replace(kept[number], decoded=(*kept[number].decoded, (index, decodes)))
    # A listing may grow into all the memory that is left.
    has_listings = any(pass_.program.listings for pass_ in passes)
    is_small = sum(size for _, size in kept[0].in_memory) <= kept[0].limits.host_memory // 2
    return kept if is_small and not has_listings and all(map(_is_no_worse, kept, passes)) else None


def _needed(passes: Sequence[Pass], loads: _Loads) -> tuple[Source, Shape]:
    """Return a source, and the number of its chunks along each axis that hold all these loads."""
    regions: list[Region] = []
    for number, indices in loads.items():
        program, source = passes[number].program, passes[number].chunked[indices[0]]
        needed = program.regions(whole(program.domain))
        for index in (index for index in indices if index in needed):
            axes = zip(needed[index], program.steps[index].bounds, source.shape, strict=True)
            regions.append(tuple(range(n) if b.past_edges or b.reach else s for s, b, n in axes))
    spans = zip(reduce(hull, regions or [whole(source.shape)]), source.chunks or (), strict=True)
    return source, tuple(ceil_div(span.stop, size) - span.start // size for span, size in spans)


def _decodes_if_kept(passes: Sequence[Pass], loads: _Loads, left: int) -> Iterator[_Load]:
    """Share the chunks that are `left` among the loads, if each keeps what it has decoded."""
    for number, indices in loads.items():
        for index in indices:
            decodes = min(left, passes[number].decodings[index].chunks)
            left -= decodes
            yield number, index, decodes


def _with_own_cache(pass_: Pass, index: int) -> Pass:
    """Give a load the smallest cache on the device that decodes no more than the host's would."""
    step, source, grid = pass_.program.steps[index], pass_.chunked[index], pass_.grid
    is_shared = sum(other.token == source.token for other in pass_.chunked.values()) > 1
    if not source.dicing or is_shared or index in dict(pass_.decoded):
        return pass_
    choices = []
    for axis, decodes in enumerate(decodes_by_axis(source, step.bounds, grid)):
        lengths = step.lengths((*grid.write_unit[: axis + 1], *grid.domain[axis + 1 :]))
        axes = zip(lengths, source.dicing.chunks, source.shape, step.bounds, strict=True)
        counts = tuple(
            ceil_div(n, size) if bound.past_edges else min(ceil_div(n, size), _most(length, size))
            for length, size, n, bound in axes
        )
        choices.append((round(decodes), prod(counts), counts))
    for decodes, _, counts in sorted(choices):
        is_no_slower = decodes <= round(pass_.decodings[index].decodes)
        if is_no_slower and (cached := _through_device(pass_, index, counts, decodes)):
            return cached
    return pass_


def _most(length: int, size: int) -> int:
    """Return the most chunks of this size that so many elements can touch."""
    return ceil_div(length - 1, size) + 1


def _through_device(pass_: Pass, index: int, counts: Shape, decodes: float) -> Pass | None:
    """Return the pass with a cache on the device for one load, or None if that does not suit."""
    steps, source, layout = list(pass_.program.steps), pass_.chunked[index], pass_.layout
    if not source.dicing or layout.transfer == "zero-copy" or index in layout.resident:
        return None
    extents = (count * size for count, size in zip(counts, source.dicing.chunks, strict=True))
    if (
        max(*extents, prod(counts), source.chunk_bytes) > LARGEST_PLAIN_REGION
        or source.chunk_bytes > _MOST_WASTE * layout.staged[index]
        or decodes * source.chunk_bytes > _MOST_WASTE * pass_.loaded_bytes(index)
    ):
        return None
    steps[index] = replace(steps[index], cached=counts)
    program = replace(pass_.program, steps=tuple(steps))
    cached = replace(pass_, program=program, decoded=(*pass_.decoded, (index, decodes)))
    return cached if _is_no_worse(cached, pass_) else None


def _is_no_worse(new: Pass, old: Pass) -> bool:
    """Return whether a changed pass fits its caps, and leaves its other caches enough room."""
    pairs = zip(new.decodings.values(), old.decodings.values(), strict=True)
    return excess(new) <= 1 and all(ours.decodes <= theirs.decodes + 1 for ours, theirs in pairs)
