"""This module writes a table as a CSV file. Its record goes in `NAME.csv.json`."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream import system
from clstream.errors import InputError
from clstream.graph.io import Task
from clstream.graph.regions import Region
from clstream.storage.csv.text import blocks, header
from clstream.storage.locations import parse_location
from clstream.storage.mistakes import refuse_bad_names
from clstream.storage.output.base import (
    ChunkRecords,
    ChunkTable,
    Destination,
    Part,
    holds_data,
)
from clstream.storage.output.disk import writing
from clstream.storage.output.provenance import RECORD, Provenance, read_sidecar, sidecar_path
from clstream.storage.output.settings import OutputSettings
from clstream.storage.output.sidecar import SidecarSink


@dataclass(frozen=True, eq=False, kw_only=True)
class CsvSink(SidecarSink):
    """This sink has the shape `()`, and takes all rows of a table in one write."""

    def found(self, provenance: Provenance) -> bool | None:
        record = _read_record(sidecar_path(self.path))
        is_same_job = self.is_same_job(record, provenance)
        if not holds_data(self.path):
            return None
        return is_same_job and _is_described(self.path, record)

    def destination(self, provenances: Mapping[Any, Provenance]) -> "CsvFile":
        return CsvFile(self.path, provenances)


class CsvFile(Destination[CsvSink]):
    """The table is built in the partial, and its record in `assembled`."""

    def __init__(self, path: Path, provenances: Mapping[CsvSink, Provenance]) -> None:
        super().__init__(path, provenances)
        (sink,) = provenances
        self.signatures = (header(sink.dtype),)

    def create(self, attempt: str) -> dict[CsvSink, int]:
        self.partial.touch(exist_ok=False)
        return dict.fromkeys(self.provenances, 0)

    def part(self, sink: CsvSink, address: int, attempt: str) -> Part:
        self._record = self.assembled(attempt)
        return CsvPart(self.partial, self._record, self.provenances[sink].record())

    def publish(self, sealed: Path, sync: bool) -> None:
        # The record goes first. It holds the table's digest, so it cannot match an earlier file.
        self.protect(self._record)
        self._record.replace(sidecar_path(self.path))
        super().publish(sealed, sync)


@dataclass(frozen=True)
class CsvPart(Part):
    """This part is its own writer, since it keeps no file open between calls."""

    table: Path
    beside: Path
    record: str

    def open(self, sync: bool) -> "CsvPart":
        return self

    def holds(self, regions: list[Region], chunk_table: ChunkTable) -> bool:
        return not regions or _is_described(self.table, _read_record(self.beside))

    def write(self, region: Region, data: NDArray[Any]) -> list[Task]:
        return [partial(self._store, data)]

    def chunk_records(self, region: Region) -> ChunkRecords:
        return []

    def sync(self) -> None:
        system.sync_path(self.table)
        system.sync_path(self.beside)

    def close(self) -> None:
        pass

    def _store(self, rows: NDArray[Any]) -> None:
        digest = hashlib.sha256()
        with writing(self.table), self.table.open("r+b") as file:
            file.truncate()
            for text in blocks(rows):
                digest.update(text)
                file.write(text)
            facts = {RECORD: json.loads(self.record), "rows": len(rows)}
            facts["sha256"] = digest.hexdigest()
            self.beside.write_bytes(json.dumps(facts, indent=1).encode())


def csv_sink(
    target: Any, columns: np.dtype[Any], history: Mapping[str, Any] | None = None
) -> CsvSink:
    """Describe how a table goes to a location. Nothing is written."""
    where = parse_location(target) if isinstance(target, str | os.PathLike) else None
    if where is None or where.suffix != ".csv" or where.inner is not None:
        raise InputError(
            f"A table is stored in a .csv file, not in {where or type(target).__name__}. For "
            "another format, store its columns one by one, as in table['area']."
        )
    refuse_bad_names(where)
    settings = OutputSettings(
        name=str(where), shape=(), dtype=columns, dims=(), history=history or {}
    )
    return CsvSink(
        name=settings.name,
        shape=(),
        dtype=columns,
        token=settings.token(where.real_path),
        route="text",
        path=where.real_path,
        settings=settings,
    )


def _read_record(sidecar: Path) -> dict[str, Any] | None:
    return read_sidecar(sidecar, "sha256")


def _is_described(table: Path, record: dict[str, Any] | None) -> bool:
    """Tell whether the file is still exactly as it was written."""
    with table.open("rb") as file:
        return (
            record is not None
            and hashlib.file_digest(file, "sha256").hexdigest() == record["sha256"]
        )
