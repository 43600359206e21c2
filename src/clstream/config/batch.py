"""A batch runs one config for each file of a pattern."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from clstream import system
from clstream.config.collisions import Use, check_apart
from clstream.config.document import Document
from clstream.config.job import PRINT, ConfigJob, refuse_misspelt_print
from clstream.config.models import validate
from clstream.config.variables import Variables, names_in
from clstream.config.workflow import Workflow, options_of
from clstream.errors import ClstreamError, InputError, warn
from clstream.storage.locations import Location, parse_location
from clstream.storage.patterns import is_pattern, matching


class Batch:
    """A batch has a job for each file. Its constructor refuses jobs whose locations collide.

    The config is read once, so a user may edit it while the batch runs.
    """

    def __init__(
        self,
        document: Document,
        each: str,
        options: Mapping[str, Any],
        table: Path | None = None,
    ) -> None:
        """`each` is `NAME=PATTERN`. No job may read or write the file `table`."""
        self.variable, _, pattern = (part.strip() for part in each.partition("="))
        if not self.variable or not pattern:
            raise InputError(
                f'--each {each}: Write NAME=PATTERN, such as --each "scan=scans/*.h5". NAME is one '
                "of the config's vars."
            )
        self._document, self._keywords = document, options
        self._place = f"--each {self.variable}"
        if document.is_set("vars", self.variable):
            raise InputError(f"{self._place}: --set gives this variable too. Leave out one.")
        self.config = validate(self._document_for(pattern))
        if not any(self.variable in names_in(x.path) for x in self.config.inputs.values()):
            raise InputError(
                f"{self._place}: No input uses this variable, so every job would be the same. "
                f"Put ${{{self.variable}}} in an input's location."
            )
        self._pattern = Path(system.expand_home(pattern))
        self.files = self._matches(only_folders=pattern.endswith(("/", os.sep)))
        self.options = options_of(self._document_for(self.files[0]), self.config, options)
        self._check_apart(table)

    def job(self, file: str) -> ConfigJob:
        """Open the inputs of one file's job. The job draws no bars of its own."""
        options = {**self._keywords, "progress": False}
        use_cache = not self.options.overwrite
        return ConfigJob(Workflow(self._document_for(file), (), options, use_cache))

    def first_job(self) -> ConfigJob | None:
        """Return the first job that can be made, which shows that the config is right.

        If there is none, and several jobs fail with the same message, the config is wrong.
        """
        messages: Counter[str] = Counter()
        for file in self.files:
            try:
                return self.job(file)
            except Exception as error:
                messages[explain(error)] += 1
        [(message, count)] = messages.most_common(1)
        if count > 1:
            raise InputError(message)
        return None

    def _document_for(self, file: str) -> Document:
        return self._document.with_vars({self.variable: file}, self._place)

    def _matches(self, only_folders: bool) -> list[str]:
        pattern, suffix = self._pattern, self._pattern.suffix.lower()
        try:
            matches = matching(pattern, [suffix] * suffix[1:].isalnum())
        except InputError as error:
            raise InputError(f"{self._place}: {error} It starts at {Path.cwd()}.") from None
        for doubt in matches.doubts:
            warn(f"{self._place}={pattern}: {doubt}")
        paths = [path for path in matches.paths if path.is_dir() or not only_folders]
        if not paths:
            raise InputError(f"{self._place}: No folder matches {pattern}.")
        if not pattern.anchor:
            paths = [path.relative_to(Path.cwd()) for path in paths]
        return [f"./{path}" if str(path).startswith("~") else str(path) for path in paths]

    def _check_apart(self, table: Path | None) -> None:
        inputs: list[Use] = []
        outputs = [Use(Location(table, is_literal=True), "the table", -1)] if table else []
        for number, file in enumerate(self.files):
            document = self._document_for(file)
            for name, path in self._read_by(document):
                inputs.append(Use(Location(path, is_literal=True), f"{name} of {file}", number))
            for name, where in self._written_by(document):
                outputs.append(Use(where, f"{name} of {file}", number))
        remedy = (
            f"Put ${{{self.variable}.stem}} in the location, and also ${{{self.variable}.parent}} "
            "if files in different folders have the same name."
        )
        check_apart(inputs, outputs, remedy)
        self._warn_of_matched(outputs)

    def _read_by(self, document: Document) -> Iterator[tuple[str, Path]]:
        variables = Variables(document)
        for name, entry in self.config.inputs.items():
            # An input that cannot be found fails later, in its own job.
            with suppress(ClstreamError):
                path = parse_location(variables.input(name, entry.path)).path
                paths = matching(path, ()).paths if is_pattern(path) else [path]
                yield from ((f"the input '{name}'", path) for path in paths)

    def _written_by(self, document: Document) -> Iterator[tuple[str, Location]]:
        variables = Variables(document)
        for name, entry in self.config.outputs.items():
            if entry.path != PRINT:
                with document.at("outputs", name):
                    refuse_misspelt_print(entry.path)
                    yield f"the output '{name}'", parse_location(variables.output(name, entry.path))

    def _warn_of_matched(self, outputs: Sequence[Use]) -> None:
        for use in outputs:
            if use.where.path.absolute().match(str(self._pattern.absolute())):
                warn(
                    f"{self._place}={self._pattern} will also match the output {use.where.path}, "
                    "so this command cannot continue after a stop. Write to another folder, or "
                    "narrow the pattern."
                )
                return


def explain(error: Exception) -> str:
    """Return the message for a failed job. A library may raise any error for a damaged file."""
    return str(error) if isinstance(error, ClstreamError | OSError) else repr(error)
