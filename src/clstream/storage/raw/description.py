"""A raw output has its shape, its type and its record beside it, in `NAME.raw.json`."""

from pathlib import Path
from typing import Any

from clstream.storage.output.provenance import read_sidecar, sidecar_path


def read_description(path: Path) -> dict[str, Any] | None:
    """Return the description of a raw file, or None if clstream has not written one."""
    return read_sidecar(sidecar_path(path), "shape", "dtype")
