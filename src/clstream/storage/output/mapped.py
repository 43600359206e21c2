"""A file takes one `write` at a time, but many threads can fill it at once through mappings.

That is quicker only where the file system maps huge pages, and it takes more processor time.
"""

import os
from pathlib import Path

from clstream import system
from clstream.graph.io import MAPPED_RUN, MAPPING_THREADS
from clstream.storage.io.raw import RawFile, write_from

_has_huge_pages: dict[int, bool] = {}


def is_worth_mapping(file: RawFile, run: int) -> bool:
    """Tell whether runs of `run` bytes are best written with `write_mapped`."""
    from dask.system import CPU_COUNT

    if run < MAPPED_RUN or CPU_COUNT < MAPPING_THREADS:
        return False
    if (disk := os.fstat(file.fd).st_dev) not in _has_huge_pages:
        _has_huge_pages[disk] = system.maps_huge_pages(Path(file.name).parent)
    return _has_huge_pages[disk]


def write_mapped(file: RawFile, offset: int, buffers: list[memoryview]) -> None:
    """Write through a mapping. If that fails, `write_from` writes the data or reports the cause."""
    if not system.write_mapped(file.fd, buffers, offset):
        write_from(file, offset, buffers)
