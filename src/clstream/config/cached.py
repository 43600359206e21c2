"""This module computes arrays with the cache, so that a later command can skip whole passes."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

import clstream as cs
from clstream.errors import warn
from clstream.execute import Job
from clstream.graph.kinds.distances import Distance
from clstream.graph.kinds.views import Persist
from clstream.graph.late import Late
from clstream.graph.nodes import Deferred, Host, HostRows, HostSource, Node, Reread, ordered
from clstream.options import Options
from clstream.runtime.reporting import notices
from clstream.runtime.result_cache import CAPACITY, ResultCache

MOST_KEPT = CAPACITY // 4
"""One job keeps at most this many bytes. It holds them in memory until it ends."""


def compute(arrays: Sequence[cs.Array], options: Options, keep: bool = False) -> list[Any]:
    """Compute arrays in one job. Load the costly results behind them, or else save those.

    With `keep`, the arrays themselves are loaded or saved too.
    """
    roots, cache = [x._node for x in arrays], ResultCache(options)
    nodes = ordered(roots)
    costly = _find_costly(nodes) | set(roots if keep else ())
    given: dict[Node, NDArray[Any]] = {}
    needed, missing = set(roots), []
    # Go backwards, because a result that is loaded needs nothing that led to it.
    for node in (node for node in reversed(nodes) if node in needed):
        if node in costly and cache.can_keep(node):
            if (value := cache.load(node)) is not None:
                given[node] = value
                continue
            missing.append(node)
        needed.update(node.inputs)
    saved = _choose_smallest(missing, min(MOST_KEPT, (options.host_memory or CAPACITY) // 2))
    wanted = {node.key: node for node in (*roots, *saved) if node not in given}
    values, texts = {node.key: value[()] for node, value in given.items()}, notices.cautions(nodes)
    if wanted:
        report = Job([], wanted, options, given).run()
        cache.save({node: report.values[node.key] for node in saved}, report, expected=texts)
        values, texts = values | report.values, texts + report.warnings
    for text in dict.fromkeys(texts):
        warn(text)
    return [values[node.key] for node in roots]


def _find_costly(nodes: Sequence[Node]) -> set[Node]:
    """Return the results that need passes over whole arrays, even if only a part is used."""
    # Keep no state of a round, and no value that is taken from one. Both may depend on the tiles.
    awaited = [x for node in nodes if isinstance(node, Late) for x in node.awaited]
    tied = set(ordered(awaited, stop=lambda node: not isinstance(node, Host)))
    tied.update(node for node in ordered(awaited) if isinstance(node, Persist))
    tied.update(
        x
        for node in nodes
        if isinstance(node, Late)
        for x in node.operands
        if isinstance(x, Persist)
    )
    # If only the host uses a result, keep it if it is a number, but not if it is a table of counts.
    used = {x for node in nodes for x in node.inputs if not (isinstance(node, Host) and x.shape)}
    return set(filter(_is_costly, used - tied))


def _is_costly(node: Node) -> bool:
    if (
        node.has_unknown_length
        or node.is_listing
        or isinstance(node, Reread | HostSource | HostRows)
    ):
        return False
    if isinstance(node, Host):
        # Arithmetic on numbers is quick, and a `rewrite` needs to find it in the graph.
        return any(x.shape or x.is_listing or isinstance(x, HostRows) for x in node.inputs)
    if isinstance(node, Distance):
        return len(node.axes) == node.ndim
    return node.materialized or isinstance(node, Deferred | Late)


def _choose_smallest(nodes: Sequence[Node], room: int) -> list[Node]:
    """Choose the smallest nodes, while they fit."""
    chosen = []
    for node in sorted(nodes, key=lambda node: node.nbytes):
        room -= node.nbytes
        if room >= 0:
            chosen.append(node)
    return chosen
