"""The limits are all that the planner knows of a machine."""

from dataclasses import dataclass
from typing import Literal

from clstream.graph.regions import LARGEST_REGION
from clstream.units import KIB, MIB

Transfer = Literal["pinned", "zero-copy", "pageable"]

LONGEST_FILL = 2047 * MIB
"""NVIDIA's driver crashes when it is asked to fill 2 GiB of a buffer or more."""


@dataclass(frozen=True)
class Limits:
    """Limits are the caps and abilities that a plan has to respect. Sizes are in bytes.

    A `Backend` makes them from the job's options and its devices, and every `Pass` holds them.
    """

    device_memory: int
    max_buffer: int
    host_memory: int
    transfer: Transfer = "pinned"
    queues: int = 2
    threads: int = 1
    doubles: bool = True
    cpu: bool = False
    """Whether the device is the host's own processor."""
    max_constant: int = 64 * KIB
    """The largest buffer that a kernel may take as `__constant`."""
    max_arguments: int = KIB
    """The most bytes that a kernel's arguments may have together."""
    largest_group: int = 256
    """The most work-items that a group may have along its first dimension."""
    local_memory: int = 32 * KIB
    largest_tile: int = LARGEST_REGION
    """The most elements that a tile may have."""
    largest_in_memory: int = 256 * MIB
    """An intermediate result that is larger than this goes to scratch."""
    spare_scratch: bool = True
    """Without this, scratch takes only the results that the job cannot do without."""
    keeps_inputs: bool = False
    """Whether one pass can leave decoded chunks for the next. The workers of a cluster cannot."""
    deflates: bool = False
    """Whether the device compresses gzip chunks faster than the host's cores do."""
    largest_sent: int = 256 * MIB
    """The largest array in memory that may be sent to every worker of a cluster."""

    def may_stay_in_memory(self, size: int, beside: int = 0) -> bool:
        """Return whether a kept result is small enough to need no scratch, `beside` others."""
        return size <= min(self.largest_in_memory, self.host_memory // 4 - beside)

    @property
    def table_room(self) -> int:
        """The bytes that one table of counts may take on the device."""
        return min(self.device_memory // 32, self.host_memory // 64, self.max_buffer, LONGEST_FILL)
