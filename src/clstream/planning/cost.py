"""The cost of a plan is its time. The rates are rough, as they only have to rank the choices."""

from math import inf, prod
from operator import lt

from clstream.graph.io import MAPPED_RUN, MAPPING_THREADS, Sink, Source
from clstream.graph.nodes import Node
from clstream.graph.regions import Shape, rounded_up
from clstream.planning.bricks import LONG_RUN
from clstream.planning.limits import Limits
from clstream.planning.passes import Pass
from clstream.planning.steps import Step
from clstream.units import GIB, MIB

# Bytes a second.
_COPY_A_THREAD = 4e9
_DECODE_A_THREAD = 0.7e9
_DEFLATE_A_THREAD = 0.35e9
_BUS = 30e9
_SCRATCH_WRITE = 2e9
_SCRATCH_READ = 4e9
_FILE_WRITE, _MAPPED_WRITE = 3.5e9, 10e9
_PINNING = GIB / 0.48
_FAULTING = GIB / 0.25

_GPU_OPERATIONS = 3e12
_CPU_OPERATIONS_A_THREAD = 3e10
_CPU_CACHE = 16 * MIB
# Moving an element through memory costs about as much as this many operations.
_MOVING = 16

# Seconds. Each call that leaves the interpreter must then wait for its lock.
_CALL_A_THREAD = 3e-6
_ROW_IN_MEMORY = 2e-8
_CALLS_A_TILE = 24
_TILE = 3e-4
_STEP = 4e-5
PASS = 5e-3
"""What it costs to start and to end a pass."""


def seconds(pass_: Pass) -> float:
    """Return the time of a pass with its tiles."""
    layout = pass_.layout
    loaded = sum(map(pass_.loaded_bytes, pass_.program.loads))
    returned = pass_.tiles * sum(layout.staged.get(index, 0) for index in pass_.program.results)
    moving = _host(pass_, loaded + returned) + _device(pass_, loaded + returned)
    if pass_.limits.cpu:
        setting_up = (layout.device_bytes + pass_.cache_bytes) / _FAULTING
    else:
        on_host = (d for d in pass_.decodings.values() if not _is_undiced(d.source, pass_))
        cached = sum(d.cache_bytes for d in on_host)
        setting_up = layout.staging_bytes / _PINNING + cached / _FAULTING
    setting_up += pass_.assembly_bytes / _FAULTING
    # Nothing overlaps the first reading or the last writing.
    pieces = pass_.grid.write_units if pass_.assembly_bytes else pass_.tiles
    return setting_up + moving * (1 + 1 / pieces) + _overhead(pass_) + _scratch(pass_)


def filling_seconds(pass_: Pass) -> float:
    """Return the time to fill the outputs that are one flat file. Long runs may be mapped.

    This is a step and not a slope, so it chooses between tiles but does not guide their search.
    """
    total = 0.0
    for node, sink in pass_.targets if pass_.threads >= MAPPING_THREADS else ():
        if sink and sink.path and not (sink.unit or node.merged_axes):
            run = prod(pass_.grid.tile) // _runs(pass_.grid.tile, node.shape)[0]
            is_mapped = run * node.dtype.itemsize >= MAPPED_RUN
            total += node.nbytes / (_MAPPED_WRITE if is_mapped else _FILE_WRITE)
    return total


def step_seconds(step: Step, domain: Shape, limits: Limits) -> float:
    """Return the time of one step of a pass, if no element is loaded or computed twice."""
    elements = prod(step.lengths(domain))
    if step.role != "load":
        return _computing(elements * (step.work + _MOVING), limits) + _STEP if step.work else 0
    size, source = elements * step.node.dtype.itemsize, step.source
    if not source:
        return _moving(size, _SCRATCH_READ, step.node, limits)
    decoding = size / (_DECODE_A_THREAD * limits.threads) if source.chunks else 0
    return _moving(size, inf, step.node, limits) + decoding


def keeping_seconds(node: Node, limits: Limits, reads: int) -> float:
    """Return the time to write a result to memory or to scratch, and to load it `reads` times."""
    if not (limits.spare_scratch or limits.may_stay_in_memory(node.nbytes)):
        return inf
    writing = _moving(node.nbytes, _SCRATCH_WRITE, node, limits)
    return writing + reads * _moving(node.nbytes, _SCRATCH_READ, node, limits)


def _moving(size: int, disk_rate: float, node: Node, limits: Limits) -> float:
    """Return the time to move bytes of a node between the device and the place that holds it."""
    on_disk = 0 if limits.may_stay_in_memory(node.nbytes) else size / disk_rate
    on_bus = 0 if limits.cpu else size / _BUS
    return on_disk + on_bus + size / (_COPY_A_THREAD * min(limits.threads, 8))


def _computing(operations: float, limits: Limits) -> float:
    return operations / (
        _CPU_OPERATIONS_A_THREAD * limits.threads if limits.cpu else _GPU_OPERATIONS
    )


def _scratch(pass_: Pass) -> float:
    program = pass_.program
    read = sum(pass_.loaded_bytes(i) for i in program.loads if i in program.in_scratch)
    results = program.in_scratch.intersection(program.results)
    return (
        read / _SCRATCH_READ + sum(program.steps[i].node.nbytes for i in results) / _SCRATCH_WRITE
    )


def _host(pass_: Pass, copied: int) -> float:
    decoded = sum(d.decodes * d.source.chunk_bytes for d in pass_.decodings.values())
    copied += pass_.bytes_written if pass_.assembly_bytes else 0
    # One thread at a time merges partial results.
    reductions = (node for node, _ in pass_.targets if node.merged_axes and not node.is_listing)
    merged = 3 * pass_.tiles * sum(node.buffer_bytes(pass_.grid.tile) for node in reductions)
    copying = (copied / min(pass_.threads, 8) + merged) / _COPY_A_THREAD
    encoded = sum(n.nbytes for n, sink in pass_.targets if _loses_deflating(sink, pass_))
    return copying + (decoded / _DECODE_A_THREAD + encoded / _DEFLATE_A_THREAD) / pass_.threads


def _loses_deflating(sink: Sink | None, pass_: Pass) -> bool:
    """The device can compress only those tiles that are made of whole chunks."""
    if not (sink and sink.dicing and sink.dicing.deflate):
        return False
    return pass_.limits.deflates and not pass_.grid.is_aligned(sink.unit)


def _is_undiced(source: Source, pass_: Pass) -> bool:
    """Return whether the device is likely to take a source's chunks whole, and to keep them."""
    return bool(source.dicing) and pass_.limits.transfer != "zero-copy"


def _chunk_calls(pass_: Pass, index: int) -> float:
    """A decode takes about four calls, and a copy to a tile one. A device's cache needs neither.

    But it gains little for tiles that are thinner than chunks, as few of them do all the decoding.
    """
    source, entry = pass_.chunked[index], pass_.decodings[index]
    lengths = pass_.layout.lengths[index]
    is_thin = any(map(lt, lengths, map(min, source.chunks or (), source.shape)))
    if _is_undiced(source, pass_) and not is_thin:
        return 0
    return (4 * entry.decodes + entry.pieces) / pass_.bundles[source.token]


def _device(pass_: Pass, transferred: int) -> float:
    limits = pass_.limits
    is_cached = limits.cpu and sum(pass_.layout.working) <= _CPU_CACHE
    moving = _MOVING // 2 if is_cached else _MOVING
    operations = sum(
        pass_.swept(index) * (step.work_in(pass_.layout.lengths[index]) + moving)
        for index, step in enumerate(pass_.program.steps)
        if step.work
    )
    return _computing(operations, limits) + (0 if limits.cpu else transferred / _BUS)


def _overhead(pass_: Pass) -> float:
    """Return what tiles, contiguous runs and pieces of chunks cost beyond their bytes."""
    program, tile = pass_.program, pass_.grid.tile
    call = _CALL_A_THREAD * min(pass_.threads, 16)
    each = _TILE + _STEP * len(program.steps) + _CALLS_A_TILE * call

    def in_bricks(index: int) -> float:
        """Bricks make the runs long, but each piece is copied once more."""
        if index not in program.in_scratch:
            return inf
        size = pass_.layout.staged[index]
        return size / LONG_RUN * call + size / (_COPY_A_THREAD * min(pass_.threads, 8))

    for index in (index for index in program.loads if index not in pass_.layout.resident):
        step, source = program.steps[index], program.steps[index].source
        if not (source and source.chunks):
            order = slice(None, None, -1 if source and source.order == "F" else 1)
            lengths = pass_.layout.lengths[index]
            runs, gap = _runs(lengths[order], step.domain[order])
            gaps = _gaps_in(source.brick, lengths) if source and source.brick else runs * gap
            through = gaps * step.node.dtype.itemsize / _COPY_A_THREAD
            is_file = index in program.in_scratch or bool(source and source.files)
            each += min(through, runs * (call if is_file else _ROW_IN_MEMORY), in_bricks(index))
    for index, (node, sink) in zip(program.results, pass_.targets, strict=True):
        if not node.merged_axes and not (sink and sink.unit):
            is_file = index in program.in_scratch or bool(sink and sink.path)
            runs = _runs(tile, node.shape)[0]
            each += min(runs * (call if is_file else _ROW_IN_MEMORY), in_bricks(index))
    # Tiles take turns with a cache on the device.
    each += 2 * _CALLS_A_TILE * call * any(_is_undiced(s, pass_) for s in pass_.chunked.values())
    calls = sum(_chunk_calls(pass_, index) for index in pass_.chunked)
    return pass_.tiles * each + 2 * call * calls


def _gaps_in(brick: Shape, lengths: Shape) -> int:
    """Return the elements that are read but not used, as a box takes only parts of some bricks."""
    return lengths[0] * prod(map(rounded_up, lengths[1:], brick[1:])) - prod(lengths)


def _runs(lengths: Shape, shape: Shape) -> tuple[int, int]:
    """Return how many contiguous runs a box has in a C array, and the elements between two."""
    axis = max((a for a in range(len(shape)) if lengths[a] < shape[a]), default=0)
    return prod(lengths[:axis]), max(0, prod(shape[axis:]) - prod(lengths[axis:]))
