"""These functions write and print a job's notices and warnings."""

from collections.abc import Iterable, Sequence

from clstream.graph.io import Sink
from clstream.graph.nodes import Node, ordered
from clstream.planning.execution_plan import ExecutionPlan
from clstream.runtime.reporting import progress
from clstream.runtime.reporting.events import Event, Notice
from clstream.runtime.resume.counts import CountLog
from clstream.storage.output.checks import OutputChecks
from clstream.units import show_bytes

ALREADY_DONE = "already holds this result."
_said: set[str] = set()


def already_done(checks: OutputChecks) -> list[str]:
    return sorted(f"{sink.name} {ALREADY_DONE}" for sink in checks.done)


def cautions(nodes: Iterable[Node]) -> list[str]:
    return list(dict.fromkeys(text for node in nodes for text in node.cautions))


def less_memory(plan: ExecutionPlan) -> Notice:
    size = show_bytes(plan.device_bytes)
    text = f"The device had less free memory than planned, so the job went on with {size}."
    return Notice(text, warning=True)


def failed_checks(
    outputs: Sequence[tuple[Node, Sink]], nodes: Iterable[Node], counts: CountLog
) -> list[str]:
    """Return the warnings about values that did not fit. Each names its step or its output."""
    targets: dict[Node, list[str]] = {}
    for node, sink in outputs:
        for step in ordered([node], stop=lambda x: x.name != "astype"):
            if step.name == "astype":
                targets.setdefault(step, []).append(sink.name)
    texts = (
        f"{name}: {text}"
        for node, text in counts.warnings(nodes)
        for name in targets.get(node, [node.name])
    )
    return list(dict.fromkeys(texts))


def say_once(text: str) -> None:
    """Print a line, unless this process has printed it before."""
    if text not in _said:
        _said.add(text)
        progress.say(text)


def print_notices(event: Event) -> None:
    """Print each notice that is not a warning. The report collects the warnings."""
    if isinstance(event, Notice) and not event.warning:
        progress.say(event.text)
