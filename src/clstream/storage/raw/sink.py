"""This module writes raw files, each with its description beside it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clstream import system
from clstream.storage.io.samples import sampled_checksum
from clstream.storage.output import permissions
from clstream.storage.output.base import ChunkTable, holds_data
from clstream.storage.output.disk import descriptor, reserve
from clstream.storage.output.flat import FlatDestination
from clstream.storage.output.provenance import RECORD, Provenance, sidecar_path
from clstream.storage.output.sidecar import SidecarSink
from clstream.storage.raw.description import read_description
from clstream.units import KIB

_SAMPLES, _SAMPLE_BYTES = 64, 4 * KIB


@dataclass(frozen=True, eq=False, kw_only=True)
class RawSink(SidecarSink):
    """This sink is a raw file and its description."""

    def found(self, provenance: Provenance) -> bool | None:
        is_ours = self.is_same_job(described := read_description(self.path), provenance)
        if not holds_data(self.path):
            return (is_ours and not self.nbytes and self.path.exists()) or None
        # Another program may have replaced the data, and left the description as it was.
        return is_ours and (described or {}).get("samples") == _read_samples(self.path)

    def destination(self, provenances: Mapping[Any, Provenance]) -> "RawDestination":
        return RawDestination(self.path, provenances)


class RawDestination(FlatDestination[RawSink]):
    """The data is built in the partial, and its description in `assembled`."""

    # A partial has no header, but it is empty until the journal describes it.
    signatures = (bytes(64),)

    def create(self, attempt: str) -> dict[RawSink, int]:
        (sink,) = self.provenances
        with self.partial.open("xb") as file:
            system.resize(file.fileno(), sink.nbytes)
        reserve(self.partial, 0, sink.nbytes)
        return {sink: 0}

    def seal(
        self,
        addresses: Mapping[RawSink, int],
        chunk_table: Mapping[RawSink, ChunkTable],
        attempt: str,
    ) -> Path:
        ((sink, provenance),) = self.provenances.items()
        facts = {"shape": sink.shape, "dtype": sink.dtype.str, "order": "C"}
        record = {"samples": _read_samples(self.partial), RECORD: json.loads(provenance.record())}
        self._description = self.assembled(attempt)
        self.protect(self._description)
        self._description.write_bytes(json.dumps(facts | record, indent=1).encode())
        return self.partial

    def publish(self, sealed: Path, sync: bool) -> None:
        # The old data goes first, so that it is never seen with the new description.
        if sync:
            system.sync_path(self._description)
        if self.path.exists():
            permissions.inherit(self.path, sealed)
            self.path.unlink()
        self._description.replace(sidecar_path(self.path))
        super().publish(sealed, sync)


def _read_samples(path: Path) -> list[int]:
    """Return a file's size, and a checksum of pieces from all over it."""
    size = path.stat().st_size
    with descriptor(path) as fd:
        return [size, sampled_checksum(fd, [(0, size)], _SAMPLES, _SAMPLE_BYTES)]
