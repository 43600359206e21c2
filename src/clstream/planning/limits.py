"""All that the planner knows of a machine."""

from dataclasses import dataclass
from typing import Literal

Transfer = Literal["pinned", "zero-copy", "pageable"]


@dataclass(frozen=True)
class Limits:
    """Sizes are in bytes."""

    device_memory: int
    max_buffer: int
    host_memory: int
    transfer: Transfer = "pinned"
    queues: int = 2
    threads: int = 1
    doubles: bool = True
    cpu: bool = False
    """Whether the device is the host's own processor."""

    @property
    def table_room(self) -> int:
        """What one table of counts may take on the device."""
        return min(self.device_memory // 32, self.host_memory // 64, self.max_buffer)
