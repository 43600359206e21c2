"""A config's outputs are planned and run as one job."""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

import clstream as cs
from clstream import api
from clstream.config.models import Output
from clstream.config.operators import describe
from clstream.config.workflow import Workflow, arrays_in
from clstream.errors import InputError, suggestion
from clstream.runtime.reporting.events import Listener
from clstream.storage.output.checks import check_not_read
from clstream.table import as_columns

PRINT = "print"
MAX_PRINTED = 2**24 + 1  # the edges of the largest histogram


class ConfigJob:
    """This plans or runs a workflow's outputs. Its errors say where in the config they belong."""

    def __init__(self, workflow: Workflow) -> None:
        if not workflow.config.outputs:
            raise InputError(
                f"{workflow.document.place('outputs')}: This config has no outputs. Under "
                "'outputs:', give a step's name a location (out.h5::/result) or 'print'."
            )
        self._workflow = workflow
        self._printed: dict[str, Any] = {}
        self._stored: dict[str, cs.Output] = {}
        for name, entry in workflow.config.outputs.items():
            with workflow.at("outputs", name):
                if entry.path == PRINT:
                    self._printed[name] = _printable(workflow[name], entry)
                else:
                    self._stored[name] = self._output(name, entry)

    def plan(self) -> cs.Plan:
        with self._job() as job:
            return job.plan()._named(self._workflow.names_by_key)

    def run(self, listeners: Sequence[Listener] = ()) -> cs.Report:
        with self._job() as job:
            report = job.run(listeners)
        results = (report.values[label] for label in self._lazy_values())
        report.values = {name: _filled(value, results) for name, value in self._printed.items()}
        return report

    @contextmanager
    def _job(self) -> Iterator["api.AnyJob"]:
        workflow = self._workflow
        try:
            with workflow.blaming_steps():
                # An input that only picks frames or gives weights is no part of the graph.
                check_not_read([x._sink for x in self._stored.values()], workflow.sources)
                yield api.job(list(self._stored.values()), self._lazy_values(), workflow.options)
        except InputError as error:
            # A refusal of an output begins with its location, or else with its file.
            for part in ("name", "path"):
                for name, output in self._stored.items():
                    if str(error).startswith(f"{getattr(output._sink, part)} "):
                        workflow.prefix(error, "outputs", name)
                        raise
            raise

    def _lazy_values(self) -> dict[str, cs.Array]:
        return {
            name if array is value else f"{name}[{index}]": array
            for name, value in self._printed.items()
            for index, array in enumerate(arrays_in(value))
        }

    def _output(self, name: str, entry: Output) -> cs.Output:
        value = self._workflow[name]
        word = unicodedata.normalize("NFKC", entry.path).lower().strip(" .,;")
        if word.isalpha() and (hint := suggestion(word, [PRINT])):
            raise InputError(f"'{entry.path}' is not a location.{hint}")
        if isinstance(value, list | tuple) and arrays_in(value):
            raise InputError(
                f"'{name}' is {describe(value)}, and a location takes one array. "
                f"Add a step that picks one: {name}[0]."
            )
        if not isinstance(value, cs.Array | cs.Table | np.ndarray | list | tuple | int | float):
            raise InputError(f"'{name}' is {describe(value)}, not an array.")
        location = self._workflow.document.resolve(entry.path, "outputs", name, "path")
        settings = entry.model_dump(exclude={"path"}, exclude_unset=True)
        output = cs.Output(value, location, **settings)
        output._history["config"] = self._workflow.document.data
        return output


def _printable(value: Any, entry: Output) -> Any:
    for setting in sorted(entry.model_fields_set - {"path"}):
        raise InputError(f"'{setting}' is for files, and this output is printed.")
    size = max((array._node.size for array in arrays_in(value)), default=0)
    if size > MAX_PRINTED:
        raise InputError(f"{size:,} elements are too many to print. Give a location instead.")
    return value


def _filled(value: Any, results: Iterator[Any]) -> Any:
    """Return `value` with the next result in place of each lazy array."""
    if isinstance(value, list | tuple):
        return type(value)(_filled(item, results) for item in value)
    if isinstance(value, cs.Table):
        return as_columns(next(results))
    return next(results) if isinstance(value, cs.Array) else value
