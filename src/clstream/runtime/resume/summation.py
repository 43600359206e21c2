"""A job keeps the order in which it began to add up wide windows.

Release 0.1.0 added tap by tap. Tables are quicker, but can give other last bits under the same
fingerprint. So a journal says if its work came from tables, and a job never mixes the two.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from clstream.graph.io import Sink
from clstream.graph.kinds.windows import Correlate
from clstream.graph.late import Late
from clstream.graph.nodes import Node, ordered
from clstream.planning.grouping import Goal
from clstream.runtime.provenance import provenance_of
from clstream.runtime.resume.earlier_work import begun
from clstream.storage.output.provenance import Provenance


def provenances_of(
    outputs: Sequence[tuple[Node, Sink]], values: Collection[Node]
) -> list[Provenance]:
    """Describe the outputs of a job, with the summation of those that depend on it."""
    provenances = {sink: provenance_of(node, sink) for node, sink in outputs}
    affected = [sink for node, sink in outputs if _may_have_wide_sums([node])]
    if outputs and not affected and _may_have_wide_sums(values):
        # Only these journals can tell how the values' work in scratch was done.
        affected = list(provenances)
    records = filter(None, (begun(sink, provenances[sink]) for sink in affected))
    by_tables = all(record.get("table_sums") for record in records)
    for sink in affected:
        provenances[sink] = provenances[sink]._replace(table_sums=by_tables)
    return [provenances[sink] for _, sink in outputs]


def tap_by_tap(goals: Sequence[Goal]) -> list[Goal]:
    """Return the goals with the summation of release 0.1.0. Every node keeps its key."""
    twins: dict[Node, Node] = {}
    for node in ordered(goal.node for goal in goals):
        twin = replace(node, tap_by_tap=True) if isinstance(node, Correlate) else node
        twins[node] = twin.standing_for(node, [twins[x] for x in node.inputs])
    return [Goal(twins[node], sink) for node, sink in goals]


def _may_have_wide_sums(roots: Iterable[Node]) -> bool:
    nodes = ordered(roots)
    return any(isinstance(x, Late) or (isinstance(x, Correlate) and x.is_wide_sum) for x in nodes)
