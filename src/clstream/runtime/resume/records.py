"""These are a journal's records, and the test of whether an earlier run's can be used."""

import socket
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import psutil
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, ValidationError, model_serializer

from clstream.graph.regions import Region, Shape
from clstream.planning.counters import CounterName
from clstream.storage.io.samples import Extent, sampled_checksum, spread
from clstream.storage.output.base import Destination, FileSink
from clstream.storage.output.disk import descriptor, head_of
from clstream.storage.output.provenance import Provenance
from clstream.units import KIB

VERSION = 1
SAMPLE_PIECES = 32
_PIECE_BYTES = 8 * KIB
_Offset = Annotated[int, Field(ge=0, lt=1 << 62)]
# The time of booting is derived from the clock, which may have been adjusted.
_BOOT_SLACK_SECONDS = 30


class StartAfresh(Exception):
    """Earlier work cannot be used. The message gives the reason as a clause."""


class Boot(NamedTuple):
    """A boot names a machine, and the time at which it was started."""

    host: str
    time: float

    @classmethod
    def current(cls) -> "Boot":
        return cls(socket.gethostname(), psutil.boot_time())

    def has_ended(self) -> bool:
        now = Boot.current()
        return self.host == now.host and abs(self.time - now.time) > _BOOT_SLACK_SECONDS


class _Record(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Sample(_Record):
    """A sample is a checksum of a few pieces of some stretches of a partial file."""

    extents: list[tuple[_Offset, _Offset]]
    checksum: NonNegativeInt

    @classmethod
    def of(cls, path: Path, extents: list[Extent]) -> "Sample":
        extents, checksum = spread(extents, SAMPLE_PIECES), 0
        if extents:
            with descriptor(path) as fd:
                checksum = sampled_checksum(fd, extents, SAMPLE_PIECES, _PIECE_BYTES)
        return cls(extents=extents, checksum=checksum)

    def matches(self, path: Path) -> bool:
        return Sample.of(path, self.extents).checksum == self.checksum


class FileIdentity(_Record):
    """These facts tell a partial file from another file that has taken its name."""

    inodes: tuple[int, int]
    """These are the inodes of the journal and of the partial."""
    head: str
    """These are the first bytes of the partial, in hex."""

    @classmethod
    def of(cls, partial: Path, journal: Path) -> "FileIdentity":
        inodes = journal.stat().st_ino, partial.stat().st_ino
        return cls(inodes=inodes, head=head_of(partial).hex())


class SinkRecord(_Record):
    """This part of a header says what one sink was to receive."""

    fingerprint: str | None
    settings: str
    sources: list[tuple[str, str]]
    address: NonNegativeInt
    contents: str = ""
    """This is a digest of samples of the sources. Version 0.1.0 stored none."""
    revisions: list[str] = []
    """Its job already had these corrections. The record leaves out an empty list."""
    table_sums: bool = False
    """Its wide sums came from tables. The record leaves this out if it is false."""

    @classmethod
    def of(cls, sink: FileSink, provenance: Provenance, address: int) -> "SinkRecord":
        sources = list(zip(provenance.sources, provenance.source_tokens, strict=False))
        return cls(
            fingerprint=provenance.fingerprint,
            settings=sink.token,
            sources=sources,
            address=address,
            contents=provenance.contents,
            revisions=[name for name, _ in provenance.revisions],
            table_sums=bool(provenance.table_sums),
        )

    @model_serializer(mode="wrap")
    def _without_defaults(self, dump: Callable[["SinkRecord"], dict[str, Any]]) -> Any:
        optional = ("revisions", "table_sums")
        return {name: value for name, value in dump(self).items() if name not in optional or value}


class Header(_Record):
    """The header is the first record of a journal."""

    journal: Literal["clstream"] = "clstream"
    version: int = VERSION
    attempt: str = Field(pattern="^[0-9a-f]{32}$")
    size: NonNegativeInt
    """The partial had this size when it was made. It is 0 for a folder."""
    basis: list[int] | None
    sinks: dict[str, SinkRecord]
    unsynced: Boot | None
    """It is set while what was written may only be in this machine's memory."""
    structure: Sample | None = None
    """It covers the bytes that are never written again. Only version 0.1.0 left it out."""
    identity: FileIdentity | None = None


class Restart(_Record):
    """A run adds this record when it continues an earlier one."""

    unsynced: Boot | None
    contents: dict[str, str] = {}
    """This has the digest of each sink's sources, which a header of version 0.1.0 lacks."""


_Spans = list[tuple[int, int]] | None


class CountRecord(_Record):
    """This record sets how many elements failed one check of one node, in some regions."""

    node: str
    check: str
    extent: _Spans
    counts: list[tuple[_Spans, NonNegativeInt]]

    @classmethod
    def of(cls, name: CounterName, entries: dict[Region | None, int]) -> "CountRecord":
        counts = [(_spans(region), count) for region, count in entries.items()]
        return cls(node=name.node, check=name.check, extent=_spans(name.extent), counts=counts)

    def parsed(self) -> tuple[CounterName, dict[Region | None, int]]:
        name = CounterName(self.node, self.check, _region(self.extent))
        return name, {_region(spans): count for spans, count in self.counts}


def _spans(region: Region | None) -> _Spans:
    return None if region is None else [(span.start, span.stop) for span in region]


def _region(spans: _Spans) -> Region | None:
    return None if spans is None else tuple(range(*span) for span in spans)


class Written(_Record):
    """This record lists regions that are safely written."""

    sink: str
    regions: list[list[tuple[NonNegativeInt, NonNegativeInt]]]
    nans: NonNegativeInt | None = None
    """Only 0.1.0 wrote this count of the NaNs that became 0."""
    chunks: list[NonNegativeInt]
    sample: Sample | None = None

    def boxes(self, sink: FileSink) -> list[Region]:
        """Return the regions, and check that they are made of the sink's whole units."""
        unit: Shape = sink.unit or (1,) * len(sink.shape)
        for region in self.regions:
            for (start, stop), length, size in zip(region, sink.shape, unit, strict=True):
                if not start < stop <= length or start % size or (stop < length and stop % size):
                    raise ValueError(region)
        return [tuple(range(*span) for span in region) for region in self.regions]


def checked_header(record: Any, destination: Destination[Any], done: set[str]) -> Header:
    """Return the header if this job wrote the journal. Otherwise raise `StartAfresh`."""
    if isinstance(record, dict) and record.get("version", VERSION) != VERSION:
        raise StartAfresh("another version of clstream wrote its journal")
    try:
        header = Header.model_validate(record)
    except ValidationError:
        raise StartAfresh("its journal is damaged") from None
    if set(header.sinks) - done != {sink.inner for sink in destination.provenances}:
        raise StartAfresh("the unfinished file was for other outputs")
    for sink, provenance in destination.provenances.items():
        before = header.sinks[sink.inner]
        if provenance.fingerprint is None:
            raise StartAfresh(
                "a job on in-memory or dask inputs, or unlisted URLs, cannot be continued"
            )
        for name, reason in provenance.revisions:
            if name not in before.revisions:
                raise StartAfresh(f"it was begun without a correction ({reason})")
        if before.fingerprint != provenance.fingerprint or before.settings != sink.token:
            raise StartAfresh(_change(before, SinkRecord.of(sink, provenance, 0)))
        if provenance.table_sums not in (None, before.table_sums):
            raise StartAfresh("it now shares a job with an output that release 0.1.0 began")
        check_contents(provenance, before.contents)
    if header.basis != destination.basis:
        raise StartAfresh("the file that it is added to has changed")
    return header


def check_contents(provenance: Provenance, stored: str | None) -> None:
    if not provenance.may_have(stored):
        which = f"the input {provenance.sources[0]}" if len(provenance.sources) == 1 else "an input"
        raise StartAfresh(f"{which} has changed, although its size and time have not")


def is_for(record: Any, destination: Destination[Any]) -> bool:
    """Tell whether a record is the header of a journal for only this destination's results."""
    try:
        sink_records = Header.model_validate(record).sinks.values()
    except ValidationError:
        return False
    ours = {provenance.fingerprint for provenance in destination.provenances.values()}
    return all(sink_record.fingerprint in ours for sink_record in sink_records)


def _change(before: SinkRecord, now: SinkRecord) -> str:
    tokens = {token for _, token in before.sources}
    if changed := [name for name, token in now.sources if token not in tokens]:
        return f"the input {changed[0]} has changed"
    if before.settings != now.settings:
        return "the output's settings have changed"
    return "the steps or kernels have changed"
