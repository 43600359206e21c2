"""The user's cache folder keeps results and compiled kernels from one process to the next.

Any file in it may be removed at any time. The next process then only takes longer.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from platformdirs import user_cache_path

from clstream.units import KIB

_LEAST_FILE_BYTES = 4 * KIB


def folder() -> Path:
    return Path(os.environ.get("CLSTREAM_CACHE") or user_cache_path("clstream", appauthor=False))


@contextmanager
def new_entry(path: Path) -> Iterator[BinaryIO]:
    """Give a file to write. Other processes find it under `path` only when it is whole."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}-{uuid4().hex}")
    with draft.open("wb") as file:
        yield file
    draft.replace(path)


def trim(place: Path, suffix: str, capacity: int) -> None:
    """Remove the entries that were used longest ago, until the rest fit `capacity` bytes."""
    with suppress(OSError):
        entries = [(path.stat(), path) for path in place.glob(f"{'[0-9a-f]' * 32}{suffix}*")]
        used = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
            used += max(status.st_size, _LEAST_FILE_BYTES)
            if used > capacity:
                path.unlink()
