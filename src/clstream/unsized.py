"""An output whose length depends on the data is written last, because a file needs a shape."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from clstream.errors import ClstreamError
from clstream.execute import Job
from clstream.graph.io import Sink
from clstream.graph.late import with_shape
from clstream.graph.nodes import Node
from clstream.graph.regions import Shape
from clstream.options import Options
from clstream.planning.summary import Plan
from clstream.runtime.provenance import provenance_of
from clstream.runtime.reporting.events import Listener
from clstream.runtime.reporting.report import Report
from clstream.storage.locations import Location
from clstream.storage.output.base import FileSink
from clstream.storage.sources import open_source


class UnsizedOutput(NamedTuple):
    """The length of this output depends on the data."""

    node: Node
    guessed: Sink
    """This sink has a guessed shape. The job uses it to check the target before any work."""
    sink_of: Callable[[Shape], Sink]

    def sized(self, shape: Shape) -> tuple[Node, Sink]:
        return with_shape(self.node, shape), self.sink_of(shape)

    def find_finished(self) -> tuple[Node, Sink] | None:
        """Return the output with its shape, if the target's record says that it is this result."""
        if isinstance(self.guessed, FileSink):
            with suppress(ClstreamError):
                where = Location(self.guessed.path, self.guessed.inner or None)
                node, sink = self.sized(open_source(where).shape)
                if isinstance(sink, FileSink) and sink.found(provenance_of(node, sink)):
                    return node, sink
        return None


class UnsizedJob:
    """This job computes its unsized outputs into memory first, and writes them at the end."""

    def __init__(
        self,
        outputs: Sequence[tuple[Node, Sink]],
        unsized: Sequence[UnsizedOutput],
        values: Mapping[str, Node],
        options: Options,
    ) -> None:
        self._outputs, self._options = list(outputs), options
        self._unsized: dict[str, UnsizedOutput] = {}
        for number, output in enumerate(unsized):
            if found := not options.overwrite and output.find_finished():
                self._outputs.append(found)
            else:
                self._unsized[f"unsized output {number}"] = output
        wanted = {name: output.node for name, output in self._unsized.items()}
        self._first = Job(self._outputs, {**values, **wanted}, options)
        guesses = [(output.node, output.guessed) for output in self._unsized.values()]
        self._guessed = Job([*self._outputs, *guesses], values, options)

    def plan(self) -> Plan:
        notes = self._guessed.checks().notes
        plan = self._first.plan()
        plan.notes += [note for note in notes if note not in plan.notes]
        plan.notes += [
            f"{output.guessed.name} is written at the end, since its length depends on the data."
            for output in self._unsized.values()
        ]
        return plan

    def run(self, listeners: Sequence[Listener] = ()) -> Report:
        self._guessed.checks()
        report = self._first.run(listeners)
        outputs, given = [], {}
        for name, output in self._unsized.items():
            value = report.values.pop(name)
            outputs.append(output.sized(value.shape))
            given[outputs[-1][0]] = value
        if outputs:
            writing = Job(outputs, {}, self._options, given).run(listeners)
            report.bytes_written += writing.bytes_written
            report.seconds += writing.seconds
            report.warnings += writing.warnings
        return report
