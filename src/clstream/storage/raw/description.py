"""A raw output has its shape, its type and its record beside it, in `NAME.raw.json`."""

import json
from pathlib import Path
from typing import Any

from clstream.storage.output.provenance import RECORD


def description_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def read_description(path: Path) -> dict[str, Any] | None:
    """Return the description of a raw file, or None if clstream has not written one."""
    try:
        found = json.loads(description_path(path).read_bytes())
    except (OSError, ValueError):
        return None
    return found if isinstance(found, dict) and found.keys() >= {RECORD, "shape", "dtype"} else None
