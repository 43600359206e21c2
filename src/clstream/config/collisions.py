"""This module checks, from their locations alone, that the jobs of a batch do not collide."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

from clstream import system
from clstream.errors import InputError
from clstream.storage.locations import Location
from clstream.storage.tiff import Frames


class Use(NamedTuple):
    """This is a location that one job of a batch reads or writes."""

    where: Location
    what: str
    """Messages call it by these words, such as "the output 'mask' of scans/a.h5"."""
    job: int


def check_apart(inputs: Sequence[Use], outputs: Sequence[Use], remedy: str) -> None:
    """Refuse an output that overlaps any input, or an output of another job."""
    read = _Places(inputs, with_names=False)
    files, arrays = _Places(outputs, with_names=False), _Places(outputs, with_names=True)
    for output, source in chain(files.holding(read), (x[::-1] for x in read.holding(files))):
        raise InputError(
            f"{output.where} is {output.what}, and {source.where.path} is {source.what}. A batch "
            "never writes to what it reads. Write to another folder, or narrow the pattern."
        )
    for first, second in arrays.holding(arrays):
        if first.job != second.job:
            raise InputError(
                f"Two outputs go to the same place: {first.where} is {first.what}, and "
                f"{second.where} is {second.what}. {remedy}"
            )


class _Places:
    """This holds uses, sorted by path. So the contents of a folder come right after the folder."""

    def __init__(self, uses: Sequence[Use], with_names: bool) -> None:
        pairs = ((_place(use.where, with_names), use) for use in uses)
        self._pairs = sorted(pairs, key=lambda pair: pair[0])
        self._places = [place for place, _ in self._pairs]

    def holding(self, others: "_Places") -> Iterator[tuple[Use, Use]]:
        """Yield each use with those of `others` that are at its place, or inside that."""
        for place, use in self._pairs:
            # A pattern of frames holds every file whose name starts and ends as its own does.
            start, _, end = place.rpartition("*") if Frames().writes(use.where) else (place, "", "")
            for index in others._starting_with(start):
                if others._places[index].endswith(end):
                    yield use, others._pairs[index][1]

    def _starting_with(self, start: str) -> Iterator[int]:
        later = range(bisect_left(self._places, start), len(self._places))
        return takewhile(lambda index: self._places[index].startswith(start), later)


def _place(where: Location, with_names: bool) -> str:
    path = Path(system.fold_case(str(where.real_path)))
    return "".join(f"{part}/" for part in (*path.parts, *(where.names if with_names else ())))
