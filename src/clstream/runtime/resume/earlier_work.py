"""Work that a sink already has on disk decides between two defaults for its layout."""

from contextlib import suppress
from typing import Any

from clstream.errors import InputError
from clstream.graph.fingerprint import digest
from clstream.graph.io import Sink
from clstream.graph.nodes import Node
from clstream.runtime.resume.journal import first_record
from clstream.storage.output.base import FileSink
from clstream.storage.output.provenance import Provenance


def has_work(node: Node, sink: Sink, overwrite: bool) -> bool:
    """Tell whether a run has begun to store `node` in `sink`, or has left a result that stays."""
    assert isinstance(sink, FileSink)
    provenance = Provenance(digest(node, sink.token), "", (), ())
    if begun(sink, provenance):
        return True
    with suppress(OSError, InputError):
        return not overwrite and bool(sink.found(provenance))
    return False


def begun(sink: Sink, provenance: Provenance) -> dict[str, Any] | None:
    """Return what the header of a journal says of `sink`, if a run has begun this very result."""
    if isinstance(sink, FileSink) and provenance.fingerprint:
        # The checks of the outputs report a place that cannot be read.
        with suppress(OSError, KeyError, TypeError, InputError):
            header = first_record(sink.destination({sink: provenance}).journal)
            record: dict[str, Any] = header["sinks"][sink.inner]
            if record["fingerprint"] == provenance.fingerprint:
                return record
    return None
