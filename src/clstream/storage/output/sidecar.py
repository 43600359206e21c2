"""A raw or CSV file has no place for its record, which goes in a JSON file beside it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clstream.errors import InputError
from clstream.storage.output.base import FileSink
from clstream.storage.output.provenance import RECORD, Provenance, sidecar_path


@dataclass(frozen=True, eq=False, kw_only=True)
class SidecarSink(FileSink):
    """This sink is a file, and the JSON file beside it."""

    @property
    def footprint(self) -> list[Path]:
        return [self.path, sidecar_path(self.path)]

    def occupant(self) -> str:
        beside = sidecar_path(self.path)
        return f"{self.name} with {beside.name}" if beside.exists() else self.name

    def is_same_job(self, fields: dict[str, Any] | None, provenance: Provenance) -> bool:
        """Tell whether this job wrote the JSON file. Refuse one that clstream did not write."""
        if fields is None and os.path.lexists(beside := sidecar_path(self.path)):
            raise InputError(
                f"{self.name} keeps its record in {beside}, which is some other file. Move that "
                "file, or choose another name."
            )
        return fields is not None and provenance.matches(json.dumps(fields[RECORD]))
