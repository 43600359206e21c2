"""A config is a YAML file whose steps are expressions in Python's syntax."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from clstream import system
from clstream.config.document import Document
from clstream.config.job import ConfigJob
from clstream.config.workflow import Workflow
from clstream.errors import warn
from clstream.runtime.reporting.report import Report

__all__ = ["ConfigJob", "Document", "Workflow", "run"]


def run(
    config_path: str | PathLike[str], variables: Mapping[str, Any], options: Mapping[str, Any]
) -> Report:
    """Run a config for `cs.run`, and give its warnings to Python."""
    document = Document(Path(system.expand_home(config_path))).with_vars(variables, "vars")
    report = ConfigJob(Workflow(document, options=options)).run()
    for text in report.warnings:
        warn(text)
    return report
