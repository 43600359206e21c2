"""Work that a sink already has on disk decides between two defaults for its layout."""

from contextlib import suppress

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
    fingerprint = digest(node, sink.token)
    # The checks of the outputs report a place that cannot be read.
    provenance = Provenance(fingerprint, "", (), ())
    with suppress(OSError, KeyError, TypeError, InputError):
        header = first_record(sink.destination({sink: provenance}).journal)
        if header["sinks"][sink.inner]["fingerprint"] == fingerprint:
            return True
    with suppress(OSError, InputError):
        return not overwrite and bool(sink.found(provenance))
    return False
