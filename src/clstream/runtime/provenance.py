"""The provenance of an output says how it is made, and from what."""

from collections.abc import Iterable
from itertools import groupby

from clstream.graph.fingerprint import digest
from clstream.graph.io import Sink, Source
from clstream.graph.nodes import Node, Read, ordered
from clstream.graph.selections import underlying
from clstream.storage.output.base import FileSink
from clstream.storage.output.provenance import Provenance

_MOST_STEPS_RECORDED = 200


def sources_of(nodes: Iterable[Node]) -> list[Source]:
    """Return each source that these nodes read, once."""
    found = (s for node in nodes if isinstance(node, Read) for s in underlying(node.source))
    return list({(source.token, source.files): source for source in found}.values())


def provenance_of(node: Node, sink: Sink) -> Provenance:
    """Describe an output. It has a fingerprint only if a later run could recognise its inputs."""
    nodes = ordered([node])
    sources = sources_of(nodes)
    names = [name for name, _ in groupby(n.name for n in nodes if n.inputs)]
    if len(names) > _MOST_STEPS_RECORDED:
        names[_MOST_STEPS_RECORDED:] = ["..."]
    dims = sink.settings.dims if isinstance(sink, FileSink) else ()
    revised = (n for n in (*nodes, *dims) if n and n.revision.number)
    is_durable = all(source.durable for source in sources) and all(n.durable for n in nodes)
    return Provenance(
        digest(node, sink.token) if is_durable else None,
        ", ".join(names) or "copy",
        tuple(source.name for source in sources),
        tuple(source.token for source in sources),
        tuple({f"{n.name} {n.revision.number}": n.revision.reason for n in revised}.items()),
        history=sink.settings.history if isinstance(sink, FileSink) else {},
    )
