"""Variables fill the locations of a config. A `*` or `::` in a value has no special meaning."""

import glob
import os
import re
from pathlib import Path, PurePath

from clstream import system
from clstream.config.document import Document
from clstream.errors import InputError, suggestion
from clstream.storage.locations import SEPARATOR, Location, is_url, parse_location
from clstream.storage.mistakes import refuse_bad_names

_REFERENCE = re.compile(r"\$\{([^{}]*)\}")
_WILDCARD = re.compile(r"[*?[]")
_FORMS = "Write ${name}, ${name.stem} or ${name.parent}."


def names_in(text: str) -> set[str]:
    """Return the names of the variables that a text refers to."""
    return {reference.partition(".")[0] for reference in _REFERENCE.findall(text)}


class Variables:
    """These are the `vars` of a valid document. They turn what was typed into locations.

    A location is divided at `::` before it is filled. Wildcards count only outside the variables.
    """

    def __init__(self, document: Document) -> None:
        self._document = document
        self._values: dict[str, str | None] = document.data.get("vars") or {}
        for name, value in self._values.items():
            place = f"{document.place('vars', name)}: variable '{name}'"
            if not name.isidentifier():
                raise InputError(f"{place}: A name is made of letters, digits and _.")
            if not document.is_set("vars", name) and names_in(value or "") & set(self._values):
                raise InputError(f"{place}: A variable cannot use another. Put both in a location.")

    def input(self, name: str, text: str) -> str | Location:
        """Return the location of an input."""
        where = self._location(text, "inputs", name, "path")
        if isinstance(where, str) or os.path.lexists(where.path):
            return where
        typed = text.partition(SEPARATOR)[0]
        if _WILDCARD.search(typed):
            return Location(self._path(typed, "inputs", name, "path", escape=True), where.inner)
        if _WILDCARD.search(filled := self._fill(typed)) or SEPARATOR in filled:
            raise InputError(
                f"{where.path} does not exist. A variable is plain text, so write any '::' or '*' "
                "in the location itself, as in '${scan}::/data'."
            )
        return where

    def output(self, name: str, text: str) -> str | Location:
        """Return the location of an output."""
        where = self._location(text, "outputs", name, "path")
        if isinstance(where, Location):
            refuse_bad_names(parse_location(_REFERENCE.sub("name", text)))
        return where

    def path(self, text: str, *keys: str) -> Path:
        """Return the path of a kernel's file or of a folder, which was typed at `keys`."""
        if self._is_used_in(text):
            return self._path(text, *keys)
        return Path(system.expand_home(self._document.resolve(text, *keys)))

    def _is_used_in(self, text: str) -> bool:
        return bool(self._values) and "${" in text

    def _location(self, text: str, *keys: str) -> str | Location:
        if not self._is_used_in(text):
            return self._document.resolve(text, *keys)
        if is_url(url := self._fill(text)):
            return url
        parse_location(_REFERENCE.sub("name", text))
        typed, _, inner = text.partition(SEPARATOR)
        return Location(
            self._path(typed, *keys), self._fill(inner) or None, is_literal="*" not in typed
        )

    def _path(self, typed: str, *keys: str, escape: bool = False) -> Path:
        path = self._fill(system.expand_home(typed), escape)
        # A path is relative to where its first part was typed. A stem has no folder, so skip it.
        first = _REFERENCE.match(typed)
        name, _, part = first[1].partition(".") if first else ("", "", "")
        if first and part != "stem":
            keys = ("vars", name)
        # A `~` that is left belongs to a file's own name, and must not become a home folder.
        found = Path(self._document.resolve(f"./{path}" if path.startswith("~") else path, *keys))
        return found.absolute() if str(found).startswith("~") else found

    def _fill(self, text: str, escape: bool = False) -> str:
        if "${" in _REFERENCE.sub("", text):
            raise InputError(f"'{text}' has a '${{' that is not closed. {_FORMS}")
        quote = glob.escape if escape else str
        return _REFERENCE.sub(lambda found: quote(self._value(found[1])), text)

    def _value(self, reference: str) -> str:
        name, _, part = reference.partition(".")
        if name not in self._values:
            hint = suggestion(name, self._values) or " Add it under 'vars:'."
            raise InputError(f"There is no variable '{name}'.{hint}")
        if reference not in (name, f"{name}.stem", f"{name}.parent"):
            raise InputError(f"${{{reference}}} is not offered. {_FORMS}")
        if not (value := self._values[name]):
            raise InputError(
                f"The variable '{name}' has no value. Give one under 'vars:', or with "
                f"--set vars.{name}=VALUE."
            )
        value = system.expand_home(value)
        if part == "parent":
            # `PurePath` removes one of the two slashes of a URL.
            is_remote = is_url(value)
            return (
                value.rstrip("/").rpartition("/")[0] if is_remote else str(PurePath(value).parent)
            )
        return PurePath(value).stem if part else value
