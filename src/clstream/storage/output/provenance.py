"""Each output carries a record of how it was made."""

import json
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

RECORD = "clstream"
"""The attribute of this name holds an output's record."""


class Provenance(NamedTuple):
    """This says how one output is made. A `Job` makes it, and the `Destination` holds it."""

    fingerprint: str | None
    """It covers the steps, kernels, sources and settings. A job without one cannot resume."""
    steps: str
    sources: tuple[str, ...]
    source_tokens: tuple[str, ...]
    revisions: tuple[tuple[str, str], ...] = ()
    """Each correction that applies to it has a name here, and says what was wrong before."""
    contents: str = ""
    """`OutputChecks` adds this digest of samples of the source files."""
    history: Mapping[str, Any] = {}
    """These further fields say how to make it again."""
    table_sums: bool | None = None
    """It is true if wide sums come from tables, false if they do not, and None without any."""

    def record(self, **more: object) -> str:
        """Return the JSON text that the output carries."""
        return json.dumps(
            {
                "version": _version(),
                "fingerprint": self.fingerprint,
                "contents": self.contents,
                "sources": self.sources,
                "steps": self.steps,
                **self.history,
                **more,
            },
            default=as_json,
        )

    def matches(self, record: Any) -> bool:
        """Tell whether an output's record says that it is this job's result."""
        fields = parse_record(record)
        is_same_job = self.fingerprint is not None and fields.get("fingerprint") == self.fingerprint
        # A result with a recipe is not one of release 0.1.0, even if it has that fingerprint.
        is_later = "recipe" in fields and not self.history
        return is_same_job and not is_later and self.may_have(fields.get("contents"))

    def may_have(self, contents: object) -> bool:
        """Tell whether a stored digest agrees with this one. Version 0.1.0 stored none."""
        return not (contents and self.contents) or contents == self.contents


def as_json(value: Any) -> Any:
    """Return a value that `json` cannot write in a form that it can."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


@cache
def _version() -> str:
    return version("clstream")


def parse_record(record: Any) -> dict[str, Any]:
    """Return the fields of a record, or none if the value is not a record."""
    try:
        fields = json.loads(record)
    except (TypeError, ValueError):
        return {}
    return fields if isinstance(fields, dict) else {}


def sidecar_path(path: Path) -> Path:
    """Return the JSON file that holds the record of an output that has no place for one."""
    return path.with_name(f"{path.name}.json")


def read_sidecar(sidecar: Path, *keys: str) -> dict[str, Any] | None:
    """Read an output's JSON file. Return None unless it has a record and these keys."""
    try:
        fields = parse_record(sidecar.read_bytes())
    except OSError:
        return None
    return fields if fields.keys() >= {RECORD, *keys} else None
