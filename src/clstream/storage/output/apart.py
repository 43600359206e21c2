"""This module checks, in linear time, that no two outputs of a job go to the same place."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

import numpy as np

from clstream import system
from clstream.errors import InputError
from clstream.graph.io import Sink
from clstream.storage.adapters.array_sink import ArraySink
from clstream.storage.adapters.open_arrays import memory_bounds, place_of, shares_data
from clstream.storage.output.base import FileSink
from clstream.storage.output.disk import identities

_Pairs = Iterator[tuple[Sink, Sink]]
_TEMPORARY_ENDINGS = (".partial", ".partial.journal", ".partial.scratch")


def check_apart(sinks: Sequence[Sink]) -> None:
    files = [sink for sink in sinks if isinstance(sink, FileSink)]
    arrays = [sink for sink in sinks if isinstance(sink, ArraySink)]
    for pairs in (_nested(files), _matched(files), _shared(files, arrays), _overlapping(arrays)):
        for pair in pairs:
            first, second = sorted(pair, key=sinks.index)
            raise InputError(
                f"Two outputs go to the same place: {first.name} and {second.name}. "
                "Give each its own."
            )


def files_written(sink: Sink) -> list[Path]:
    """Return the files or folders that storing to a sink changes."""
    if isinstance(sink, FileSink):
        return sink.footprint
    return [sink.file] if isinstance(sink, ArraySink) and sink.file else []


def _nested(sinks: list[FileSink]) -> _Pairs:
    """Yield outputs of which one lies in the other, or in one of the other's temporary files."""
    places = {PurePosixPath(_file(s) + end): s for s in sinks for end in _TEMPORARY_ENDINGS}
    for sink in sinks:
        if other := places.get(_place(sink)):
            yield other, sink
        places[_place(sink)] = sink
    for sink in sinks:
        outer = (places[up] for up in _place(sink).parents if up in places)
        yield from ((x, sink) for x in outer if not (x.holds_others and x.path == sink.path))


def _file(sink: FileSink) -> str:
    return system.fold_case(sink.path.as_posix())


def _place(sink: FileSink) -> PurePosixPath:
    inner = system.fold_case(sink.inner) if sink.inner_is_folder else sink.inner
    return PurePosixPath(_file(sink), inner)


def _matched(sinks: list[FileSink]) -> _Pairs:
    """Yield outputs of which one would be read as a frame of the other."""
    by_start: defaultdict[tuple[Path, str], list[FileSink]] = defaultdict(list)
    for sink in sinks:
        if "*" in sink.path.name and not sink.inner:
            by_start[sink.path.parent, sink.path.name.partition("*")[0]].append(sink)
    for sink in sinks if by_start else ():
        folder, name = sink.path.parent, sink.path.name
        for length in range(len(name)):
            for pattern in by_start.get((folder, name[:length]), ()):
                if pattern is not sink and fnmatchcase(name, pattern.path.name):
                    yield pattern, sink


def _shared(files: list[FileSink], arrays: list[ArraySink]) -> _Pairs:
    """Yield open arrays whose file another output would replace."""
    if behind := {file: sink for sink in arrays for file in identities(files_written(sink))}:
        for sink in files:
            yield from (
                (behind[file], sink) for file in identities(sink.footprint) if file in behind
            )


def _overlapping(sinks: list[ArraySink]) -> _Pairs:
    places: dict[object, Sink] = {}
    for sink in sinks:
        if not isinstance(sink.array, np.ndarray):
            if other := places.get(place_of(sink.array)):
                yield other, sink
            places[place_of(sink.array)] = sink
    # In the order of their addresses, an array can only overlap those that have not ended.
    bounds = {
        sink: memory_bounds(sink.array) for sink in sinks if isinstance(sink.array, np.ndarray)
    }
    reaching: list[ArraySink] = []
    for sink in sorted(bounds, key=bounds.__getitem__):
        reaching = [other for other in reaching if bounds[other][1] > bounds[sink][0]]
        yield from ((other, sink) for other in reaching if shares_data(other.array, sink.array))
        reaching.append(sink)
