"""A config's outputs are planned and run as one job."""

import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

import clstream as cs
from clstream import api
from clstream.config.models import Output
from clstream.config.operators import describe
from clstream.config.workflow import Workflow, arrays_in
from clstream.errors import InputError, suggestion
from clstream.graph.nodes import ordered
from clstream.runtime.reporting import notices
from clstream.runtime.reporting.events import Listener
from clstream.storage.output.checks import check_not_read
from clstream.table import as_columns

if TYPE_CHECKING:
    from clstream.runtime.result_cache import ResultCache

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
        self.printed: dict[str, Any] = {}
        """These are the outputs marked `print`, which may be lazy."""
        self.stored: dict[str, cs.Output] = {}
        for name, entry in workflow.config.outputs.items():
            with workflow.document.at("outputs", name):
                if entry.path == PRINT:
                    self.printed[name] = _check_printable(workflow[name], entry)
                else:
                    self.stored[name] = self._output(name, entry)

    def plan(self) -> cs.Plan:
        with self._job(self._lazy_values()) as job:
            return job.plan()._named(self._workflow.names_by_key)

    def run(
        self, listeners: Sequence[Listener] = (), cache: "ResultCache | None" = None
    ) -> cs.Report:
        """Run the job. Printed values that are in the `cache` are not computed again."""
        lazy = self._lazy_values()
        found = {label: cache.load(x._node) for label, x in lazy.items()} if cache else {}
        is_fresh = self._workflow.options.overwrite
        known = {label: x[()] for label, x in found.items() if x is not None and not is_fresh}
        missing = {label: x for label, x in lazy.items() if label not in known}
        with self._job(missing) as job:
            report = job.run(listeners)
        if cache:
            roots = [x._node for x in self.stored.values()] + [x._node for x in missing.values()]
            values = {x._node: report.values[label] for label, x in missing.items()}
            cache.save(values, report, expected=notices.cautions(ordered(roots)))
        results = map((report.values | known).__getitem__, lazy)
        report.values = {name: _fill_in(value, results) for name, value in self.printed.items()}
        return report

    @contextmanager
    def _job(self, values: dict[str, cs.Array]) -> Iterator["api.AnyJob"]:
        workflow = self._workflow
        try:
            with workflow.blaming_steps():
                # An input that only picks frames or gives weights is no part of the graph.
                check_not_read([x._sink for x in self.stored.values()], workflow.sources)
                yield api.job(list(self.stored.values()), values, workflow.options)
        except InputError as error:
            # A refusal of an output begins with its location, or else with its file.
            for part in ("name", "path"):
                for name, output in self.stored.items():
                    if str(error).startswith(f"{getattr(output._sink, part)} "):
                        workflow.document.prefix(error, "outputs", name)
                        raise
            raise

    def _lazy_values(self) -> dict[str, cs.Array]:
        return {
            name if array is value else f"{name}[{index}]": array
            for name, value in self.printed.items()
            for index, array in enumerate(arrays_in(value))
        }

    def _output(self, name: str, entry: Output) -> cs.Output:
        value = self._workflow[name]
        refuse_misspelt_print(entry.path)
        if isinstance(value, list | tuple) and arrays_in(value):
            raise InputError(
                f"'{name}' is {describe(value)}, and a location takes one array. "
                f"Add a step that picks one: {name}[0]."
            )
        if not isinstance(value, cs.Array | cs.Table | np.ndarray | list | tuple | int | float):
            raise InputError(f"'{name}' is {describe(value)}, not an array.")
        location = self._workflow.variables.output(name, entry.path)
        settings = entry.model_dump(exclude={"path"}, exclude_unset=True)
        output = cs.Output(value, location, **settings)
        output._history["config"] = self._workflow.document.data
        return output


def refuse_misspelt_print(location: str) -> None:
    word = unicodedata.normalize("NFKC", location).lower().strip(" .,;")
    if word.isalpha() and (hint := suggestion(word, [PRINT])):
        raise InputError(f"'{location}' is not a location.{hint}")


def _check_printable(value: Any, entry: Output) -> Any:
    for setting in sorted(entry.model_fields_set - {"path"}):
        raise InputError(f"'{setting}' is for files, and this output is printed. Remove it.")
    size = max((array._node.size for array in arrays_in(value)), default=0)
    if size > MAX_PRINTED:
        raise InputError(f"{size:,} elements are too many to print. Give a location instead.")
    return value


def _fill_in(value: Any, results: Iterator[Any]) -> Any:
    """Return `value` with the next result in place of each lazy array."""
    if isinstance(value, list | tuple):
        return type(value)(_fill_in(item, results) for item in value)
    if isinstance(value, cs.Table):
        return as_columns(next(results))
    return next(results) if isinstance(value, cs.Array) else value
