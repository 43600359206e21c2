"""A document is a config as plain data, with the place where each key was typed."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from typing import Any

import yaml

from clstream.config.yaml_text import compose
from clstream.errors import ClstreamError, InputError, suggestion

Keys = tuple[str | int, ...]

_NOTHING = ("", "~", "null")
_ENTRY_SECTIONS = ("inputs", "kernels", "outputs")
_SECTIONS = ("vars", *_ENTRY_SECTIONS, "steps", "options")


class Document:
    """A document holds a config as plain data, and knows where each key was typed.

    Its `data` has mappings, lists and text, and None for no value. A step is always text.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines: dict[Keys, int] = {}
        self._overridden: dict[Keys, str] = {}
        """For each key that was changed after the file was read, this says where."""
        root = compose(path)
        if not isinstance(root, yaml.MappingNode):
            raise InputError(
                f"{path}:1: A config is a YAML mapping with 'inputs:', 'steps:' and 'outputs:'."
            )
        self.data: dict[str, Any] = self._as_data(root, ())

    def place(self, *keys: str | int) -> str:
        """Say where a key or its nearest parent was typed: `job.yaml:9` or `--set steps.sigma`."""
        for length in range(len(keys), 0, -1):
            if keys[:length] in self._overridden:
                return self._overridden[keys[:length]]
            if keys[:length] in self._lines:
                return f"{self.path}:{self._lines[keys[:length]]}"
        return str(self.path)

    @contextmanager
    def at(self, section: str, name: str) -> Iterator[None]:
        """Add the place of one entry to any error that is raised inside."""
        try:
            yield
        except ClstreamError as error:
            self.prefix(error, section, name)
            raise

    def prefix(self, error: ClstreamError, section: str, name: str) -> None:
        """Begin an error with the line of an entry, or with the `--set` that changed its path."""
        is_moved = (section, name, "path") in self._overridden
        place = f"--set {section}.{name}" if is_moved else self.place(section, name)
        error.args = (f"{place}: {section[:-1]} '{name}': {error}",)
        error._culprit = None

    def is_set(self, *keys: str) -> bool:
        """Tell whether a value came from outside the file."""
        return keys in self._overridden or keys[:2] in self._overridden

    def resolve(self, location: str, *keys: str) -> str:
        """Make a location that was typed at `keys` relative to the working directory."""
        folder = self.path.parent
        is_anchored = location.startswith("~") or "://" in location or Path(location).anchor
        if self.is_set(*keys) or is_anchored:
            return location
        # Messages show `data/x.h5`, not `configs/../data/x.h5`. After a symlink, they differ.
        while location.startswith("../") and folder.name not in ("", ".."):
            if folder.is_symlink():
                break
            folder, location = folder.parent, location[3:].lstrip("/")
        is_plain = folder == Path() and not location.startswith("~")
        return location if is_plain else f"{str(folder).rstrip('/')}/{location}"

    def with_vars(self, values: Mapping[str, Any], place: str) -> "Document":
        """Return a copy with other values for some variables. They were given at `place`."""
        changed = self._copy()
        for name, value in values.items():
            if not isinstance(value, str | int | os.PathLike):
                raise InputError(f"{place}: '{name}' must be text or a path, not {value!r:.60}.")
            text = os.fspath(value) if isinstance(value, os.PathLike) else str(value)
            changed._entries("vars", name, place)[name] = text
            changed._overridden["vars", name] = place
        return changed

    def with_assignments(self, assignments: Iterable[str], flag: str = "--set") -> "Document":
        """Return a copy with the assignments applied. Messages say that they came from `flag`."""
        changed = self._copy()
        for assignment in assignments:
            changed._override(assignment, flag)
        return changed

    def _copy(self) -> "Document":
        twin = copy(self)
        twin.data = {section: copy(entries) for section, entries in self.data.items()}
        twin._overridden = dict(self._overridden)
        return twin

    def _override(self, assignment: str, flag: str) -> None:
        """Apply one assignment. Its value is taken as typed, not as YAML."""
        target, equals, text = (part.strip() for part in assignment.partition("="))
        keys = target.split(".")
        longest = 3 if keys[0] in _ENTRY_SECTIONS else 2
        if not equals or not 2 <= len(keys) <= longest:
            raise InputError(
                f"{flag} {assignment}: Write SECTION.NAME=VALUE, such as steps.sigma=3, "
                "inputs.raw=scan.h5::/data or outputs.mask.compression=gzip."
            )
        section, name, *setting = keys
        entries = self._entries(section, name, f"{flag} {target}")
        value = text if section in ("vars", "steps") or text not in _NOTHING else None
        if section not in _ENTRY_SECTIONS or (section, setting, text) == ("outputs", [], "print"):
            entries[name] = value
            self._overridden[section, name] = f"{flag} {section}.{name}"
            return
        key = setting[0] if setting else "path"
        if name not in entries:
            self._overridden[section, name] = f"{flag} {section}.{name}"
        entry = entries.get(name)
        entries[name] = {**(entry if isinstance(entry, dict) else {"path": entry}), key: value}
        self._overridden[section, name, key] = f"{flag} {section}.{name}.{key}"

    def _entries(self, section: str, name: str, place: str) -> dict[str, Any]:
        if section not in _SECTIONS:
            hint = suggestion(section, _SECTIONS) or f" There are {', '.join(_SECTIONS)}."
            raise InputError(f"{place}: There is no section '{section}'.{hint}")
        entries = self.data[section] = self.data.get(section) or {}
        if not isinstance(entries, dict):
            raise InputError(
                f"{self.place(section)}: {section} must be a mapping of 'name: value'."
            )
        # In the other sections, the file cannot use a new name, so it must be a mistake.
        if section not in ("outputs", "options") and name not in entries:
            hint = suggestion(name, entries)
            kind = "variable" if section == "vars" else section[:-1]
            raise InputError(f"{place}: {self.path} has no {kind} '{name}'.{hint}")
        return entries

    def _as_data(self, node: yaml.Node, keys: Keys) -> Any:
        if isinstance(node, yaml.MappingNode):
            mapping = {}
            for name, (line, value) in self._members(node).items():
                self._lines[(*keys, name)] = line
                is_step = keys == ("steps",)
                mapping[name] = (
                    self._text(value) if is_step else self._as_data(value, (*keys, name))
                )
            return mapping
        if isinstance(node, yaml.SequenceNode):
            return [self._as_data(item, (*keys, index)) for index, item in enumerate(node.value)]
        return None if _is_bare(node) and node.value in _NOTHING else node.value

    def _members(self, node: yaml.MappingNode) -> dict[str, tuple[int, yaml.Node]]:
        """Return each key's line and value, including those that `<<` merges in."""
        merged: dict[str, tuple[int, yaml.Node]] = {}
        own: dict[str, tuple[int, yaml.Node]] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._refusal(key, "A key must be a name, not a list or a mapping.")
            if key.value in own:
                first = own[key.value][0]
                raise self._refusal(
                    key,
                    f"The key '{key.value}' is repeated from line {first}. Rename or remove one.",
                )
            if key.value == "<<":
                for part in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(part, yaml.MappingNode):
                        raise self._refusal(key, "'<<' merges a mapping or a list of mappings.")
                    merged = self._members(part) | merged
            else:
                own[key.value] = key.start_mark.line + 1, value
        return merged | own

    def _text(self, node: yaml.Node) -> str:
        """Return a step's expression. If YAML took it for a list, put the text together again."""
        if isinstance(node, yaml.MappingNode):
            raise self._refusal(
                node,
                "A step is one expression, such as gaussian_filter(raw, sigma=2), but YAML reads "
                "this as a mapping. Check its indentation; if it holds ': ', quote it.",
            )
        if isinstance(node, yaml.ScalarNode):
            return str(node.value)
        items: Sequence[yaml.Node] = node.value
        if getattr(node, "flow_style", False):
            texts = [self._text(item) if _is_bare(item) else repr(item.value) for item in items]
        else:
            texts = [self._item_text(item) for item in items]
        return f"[{', '.join(texts)}]"

    def _item_text(self, node: yaml.Node) -> str:
        if isinstance(node, yaml.ScalarNode) and not node.value:
            raise self._refusal(node, "This item of the list is empty.")
        return f"({node.value})" if isinstance(node, yaml.ScalarNode) else self._text(node)

    def _refusal(self, node: yaml.Node, problem: str) -> InputError:
        return InputError(f"{self.path}:{node.start_mark.line + 1}: {problem}")


def _is_bare(node: yaml.Node) -> bool:
    return not getattr(node, "style", None)
