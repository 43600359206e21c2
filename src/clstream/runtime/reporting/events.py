"""A running job publishes these events. Progress bars, the trace and the report listen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from clstream.graph.regions import Region
from clstream.planning.counters import CounterName

Stage = Literal["read", "upload", "kernel", "download", "write"]
STAGES: tuple[Stage, ...] = ("read", "upload", "kernel", "download", "write")


@dataclass(frozen=True)
class PassStarted:
    """A pass is about to read its first tile."""

    number: int
    """The first pass has the number 1."""
    passes: int
    purpose: str
    nbytes: int
    """This measures the pass's work. Its `TilesDone` events add up to it."""
    resumed_bytes: int
    """An earlier run did this part of `nbytes`."""
    resumed_tiles: int
    is_repeat: bool = False
    """It is true if the pass has already run, on another slab."""
    spare_threads: int = 0
    """The pass leaves this many of the job's threads unused."""


@dataclass(frozen=True)
class TilesDone:
    """Some tiles of the current pass are finished."""

    tiles: int
    nbytes: int
    bytes_read: int
    bytes_written: int


@dataclass(frozen=True)
class PassFinished:
    """All tiles of the current pass are finished."""

    chunks_decoded: int
    peak_device_bytes: int


@dataclass(frozen=True)
class Busy:
    """A thread or a queue worked on a tile. The times are those of `time.perf_counter`."""

    stage: Stage
    worker: str
    """This names a thread or a queue, such as `queue 0`."""
    tile: int
    start: float
    stop: float
    what: str = ""
    """This names the kernel, if the stage is one."""
    alone: bool = False
    """It is true for the only write task of a tile. A file takes such writes one at a time."""


@dataclass(frozen=True)
class Notice:
    """This is a message for the user. A warning also goes in the report."""

    text: str
    warning: bool = False


@dataclass(frozen=True)
class Counted:
    """This many elements of a region failed a check. It comes before the tile is written."""

    name: CounterName
    region: Region
    count: int


Event = Counted | PassStarted | TilesDone | PassFinished | Busy | Notice
Listener = Callable[[Event], None]
"""A listener is called from one thread at a time, but not always from the same thread."""
