"""This module runs the jobs of a batch one after another, and reports how each one ended."""

import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, redirect_stderr
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Literal

import click

from clstream.cli.batch_bar import BatchBar
from clstream.cli.exits import FAILED, early_warnings
from clstream.cli.printing import echo_json, echo_value, echo_warning
from clstream.config.batch import Batch, explain
from clstream.runtime import result_cache
from clstream.runtime.reporting.events import Event, Listener, Notice
from clstream.runtime.reporting.notices import ALREADY_DONE
from clstream.runtime.result_cache import ResultCache


@dataclass
class Outcome:
    """An outcome says how the job of one file ended."""

    file: str
    status: Literal["done", "skipped", "failed"]
    values: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


def run_all(batch: Batch, listeners: Sequence[Listener], prints: bool) -> list[Outcome]:
    """Run every job, also after one has failed. With `prints`, show each job's values at once."""
    ResultCache(batch.options)  # It refuses a device that does not exist, before any file fails.
    outcomes: list[Outcome] = []
    started = perf_counter()
    with closing(BatchBar(len(batch.files), batch.options.progress)) as bar:
        try:
            for file in batch.files:
                bar.begin(file)
                with redirect_stderr(bar.messages):
                    outcomes.append(_run_file(batch, file, [bar, *listeners]))
                with bar.hidden():
                    _show(outcomes[-1], prints)
                bar.advance(is_work=outcomes[-1].status == "done")
        finally:
            bar.close()
            _print_summary(outcomes, len(batch.files), perf_counter() - started)
    result_cache.trim()
    return outcomes


def end(outcomes: Sequence[Outcome], as_json: bool) -> None:
    """End the command, with status 1 if a file has failed."""
    counts = Counter(outcome.status for outcome in outcomes)
    if as_json:
        totals = {status: counts[status] for status in ("done", "skipped", "failed")}
        echo_json(totals | {"files": list(map(vars, outcomes)), "warnings": early_warnings()})
    if counts["failed"]:
        sys.exit(FAILED)


def _run_file(batch: Batch, file: str, listeners: Sequence[Listener]) -> Outcome:
    found: list[Notice] = []

    def note_finished_output(event: Event) -> None:
        if isinstance(event, Notice) and event.text.endswith(ALREADY_DONE):
            found.append(event)

    try:
        job = batch.job(file)
        report = job.run([*listeners, note_finished_output], ResultCache(batch.options))
    except Exception as error:
        return Outcome(file, "failed", error=explain(error))
    # Finished outputs decide, because printed values need passes if they are not in the cache.
    is_skipped = len(found) == len(job.stored) if job.stored else not report.passes
    return Outcome(file, "skipped" if is_skipped else "done", report.values, report.warnings)


def _show(outcome: Outcome, prints: bool) -> None:
    if outcome.error:
        click.echo(f"{outcome.file} failed: {outcome.error}", err=True)
    for warning in outcome.warnings:
        echo_warning(f"{outcome.file}: {warning}")
    for name, value in outcome.values.items() if prints else ():
        echo_value(f"{outcome.file}: {name}", value)


def _print_summary(outcomes: Sequence[Outcome], total: int, seconds: float) -> None:
    counts = Counter(outcome.status for outcome in outcomes)
    parts = {
        "done": counts["done"],
        "already done": counts["skipped"],
        "failed": counts["failed"],
        "left": total - len(outcomes),
    }
    listed = ", ".join(f"{count:,} {what}" for what, count in parts.items() if count)
    click.echo(f"{total:,} file{'s' * (total != 1)} in {seconds:.1f} s: {listed}", err=True)
    for outcome in outcomes:
        if outcome.error:
            click.echo(f"  failed  {outcome.file}", err=True)
