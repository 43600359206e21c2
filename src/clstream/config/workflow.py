"""A workflow is a config whose inputs are open and whose steps have become lazy arrays."""

import keyword
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import clstream as cs
from clstream.array_results import converting_with
from clstream.config.document import Document
from clstream.config.expression import Evaluator
from clstream.config.models import Config, validate
from clstream.config.variables import Variables, names_in
from clstream.errors import ClstreamError, InputError, suggestion
from clstream.graph.io import Source
from clstream.graph.nodes import ordered
from clstream.opening import open_with_sources
from clstream.ops.registry import config_functions
from clstream.options import Options, parse_options


class Workflow:
    """A workflow reads a config, applies `--set` assignments, and builds the graph.

    `ConfigJob` and the preview take their arrays from it.
    """

    def __init__(
        self,
        config: Path | Document,
        assignments: Iterable[str] = (),
        options: Mapping[str, Any] | None = None,
        use_cache: bool = False,
    ) -> None:
        """With `use_cache`, the arrays that decide a shape or a window go through the cache."""
        document = config if isinstance(config, Document) else Document(config)
        self.document = document.with_assignments(assignments)
        self.config = validate(self.document)
        self.variables = Variables(self.document)
        self.options = options_of(self.document, self.config, options or {})
        self._check_names()
        self._values: dict[str, Any] = {}
        self.sources: list[Source] = []
        self._open_inputs()
        self._evaluate_steps(use_cache)

    @property
    def names(self) -> list[str]:
        """List the names of the inputs and then of the steps, in order."""
        return [*self.config.inputs, *self.config.steps]

    @property
    def names_by_key(self) -> dict[str, str]:
        """Map the key of each node that is an input or a step to its name."""
        named: dict[str, str] = {}
        for name in self.names:
            for array in arrays_in(self[name]):
                named.setdefault(array._node.key, name)
        return named

    def __getitem__(self, name: str) -> Any:
        if _normalise(name) not in self._values:
            hint = suggestion(name, self.names) or f" There are: {', '.join(self.names[:20])}."
            raise InputError(f"There is no input or step '{name}'.{hint}")
        return self._values[_normalise(name)]

    @contextmanager
    def blaming_steps(self) -> Iterator[None]:
        """If an error names a node of the graph, add the place of the step that made the node."""
        try:
            yield
        except ClstreamError as error:
            if name := error._culprit and self._first_to_use(error._culprit):
                section = "inputs" if name in self.config.inputs else "steps"
                self.document.prefix(error, section, name)
            raise

    def _first_to_use(self, key: str) -> str | None:
        names = self.names

        def is_used_so_far(last: int) -> bool:
            return key in node_keys([self[name] for name in names[: last + 1]])

        first = bisect_left(range(len(names)), True, key=is_used_so_far)
        return names[first] if first < len(names) else None

    def _check_names(self) -> None:
        seen: dict[str, str] = {}
        for section in ("inputs", "kernels", "steps"):
            for name in getattr(self.config, section):
                with self.document.at(section, name):
                    if keyword.iskeyword(name):
                        raise InputError("This is a reserved word. Choose another name.")
                    if not name.isidentifier():
                        raise InputError(
                            "A name is made of letters, digits and _, and starts with no digit."
                        )
                    if earlier := seen.get(_normalise(name)):
                        raise InputError(f"This name is taken, at {earlier}. Choose another.")
                seen[_normalise(name)] = self.document.place(section, name)

    def _open_inputs(self) -> None:
        for name, entry in self.config.inputs.items():
            with self.document.at("inputs", name):
                location = self.variables.input(name, entry.path)
                settings = entry.model_dump(exclude={"path"}, exclude_unset=True)
                self._values[_normalise(name)], sources = open_with_sources(location, **settings)
                self.sources += sources

    def _evaluate_steps(self, use_cache: bool) -> None:
        functions = config_functions()
        for name, entry in self.config.kernels.items():
            with self.document.at("kernels", name):
                path = self.variables.path(entry.path, "kernels", name, "path")
                settings = entry.model_dump(exclude={"path"}, exclude_unset=True)
                functions[_normalise(name)] = cs.kernel(path, **settings)
        declared = set(map(_normalise, self.config.steps))
        quietly = self.options.model_copy(update={"progress": False})

        def compute(x: cs.Array) -> Any:
            if use_cache:
                # Importing this starts the whole engine, so a refused config avoids it.
                from clstream.config import cached

                return cached.compute([x], quietly, keep=True)[0]
            return x.compute(**dict(quietly))

        evaluator = Evaluator(self._values, functions, declared)
        for name, text in self.config.steps.items():
            with (
                self.document.at("steps", name),
                converting_with(compute),
            ):
                if names_in(text) & set(self.config.vars):
                    raise InputError(
                        "A variable fills locations, and not steps. Make the value a step of its "
                        "own, and change it with --set steps.NAME=VALUE."
                    )
                self._values[_normalise(name)] = evaluator.evaluate(text)


def options_of(document: Document, config: Config, keywords: Mapping[str, Any]) -> Options:
    """Return the options of a config. The keywords override those of the file."""
    typed = config.options.model_dump(exclude_unset=True)
    if typed.get("scratch"):
        with document.at("options", "scratch"):
            typed["scratch"] = Variables(document).path(str(typed["scratch"]), "options", "scratch")
    return parse_options(typed | dict(keywords))


def arrays_in(value: Any) -> list[cs.Array]:
    """List the lazy arrays in a step's value, which may be a tuple such as a histogram's."""
    if isinstance(value, list | tuple):
        return [array for item in value for array in arrays_in(item)]
    if isinstance(value, cs.Table):
        return [value._rows]
    return [value] if isinstance(value, cs.Array) else []


def node_keys(value: Any) -> set[str]:
    """Return the keys of all the nodes that a value is made from."""
    return {node.key for node in ordered([array._node for array in arrays_in(value)])}


def _normalise(name: str) -> str:
    # Python's parser does the same: the micro sign becomes mu, and an accent joins its letter.
    return unicodedata.normalize("NFKC", name)
