"""These commands work on a config."""

import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from clstream.cli import flags
from clstream.cli.exits import early_warnings
from clstream.cli.printing import echo_json, echo_value, echo_warning
from clstream.errors import InputError

if TYPE_CHECKING:
    from clstream.config import Workflow
    from clstream.config.batch import Batch
    from clstream.runtime.reporting.events import Listener
    from clstream.runtime.reporting.report import Report

_FILE = click.Path(path_type=Path, dir_okay=False)


@flags.command()
@flags.config
@flags.assignments
@flags.each
@click.option("--table", type=_FILE, help="With --each, gather the printed numbers in a CSV file.")
@flags.as_json
@click.option("--trace", type=_FILE, help="Save a timeline for Perfetto.")
def run(
    config: Path,
    assignments: tuple[str, ...],
    each: str | None,
    table: Path | None,
    as_json: bool,
    trace: Path | None,
    **options: Any,
) -> None:
    """Run a config's job, or continue it if it was interrupted."""
    from clstream.config import ConfigJob

    if each is not None:
        _run_batch(_load_batch(config, assignments, each, options, table), table, as_json, trace)
        return
    if table:
        raise InputError(f'--table {table}: It needs --each, such as --each "scan=scans/*.h5".')
    job = ConfigJob(_load(config, assignments, options))
    with _record_trace(trace) as listeners:
        report = job.run(listeners)
    _show(report, as_json)


@flags.command()
@flags.config
@flags.assignments
@flags.each
@flags.as_json
def plan(
    config: Path, assignments: tuple[str, ...], each: str | None, as_json: bool, **options: Any
) -> None:
    """Make the checks of `run` and show the plan; write nothing."""
    from clstream.config import ConfigJob

    if each is None:
        planned = ConfigJob(_load(config, assignments, options)).plan()
    else:
        batch = _load_batch(config, assignments, each, options)
        planned = (batch.first_job() or batch.job(batch.files[0])).plan()
        planned.notes.append(f"This is the plan of one file. The batch has {len(batch.files):,}.")
    if as_json:
        echo_json(planned.as_dict() | {"warnings": early_warnings() + planned.warnings})
    else:
        click.echo(str(planned))


@flags.command("device", "device_memory", "host_memory", "threads", "scratch", "progress")
@flags.config
@click.argument("name")
@flags.single(
    "--index", metavar="N|AXIS=N,...", help="Which plane: 40, or z=40,t=0. By default the middle."
)
@flags.single("--axis", metavar="AXIS", help="The axis that a plain --index counts along.")
@flags.single("--crop", metavar="AXIS=A:B,...", help="Which part of the plane: y=0:512,x=0:512.")
@flags.single("--overlay", metavar="STEP", help="Draw the outlines of this mask or these labels.")
@flags.single("--sweep", metavar="KEY=A,B,...", help="Compare some values: steps.sigma=1,2,4.")
@click.option("-o", "--output", type=_FILE, required=True, help="A .png, .jpg, .pdf or .svg file.")
@flags.assignments
def preview(
    config: Path,
    name: str,
    index: str | None,
    axis: str | None,
    crop: str | None,
    overlay: str | None,
    sweep: str | None,
    output: Path,
    assignments: tuple[str, ...],
    **options: Any,
) -> None:
    """Draw one plane of the step NAME beside its input."""
    from clstream.storage.extras import require

    require("matplotlib", "preview")
    from clstream.cli import picture, planes
    from clstream.cli.selection import Selection
    from clstream.cli.sweep import parse_sweep
    from clstream.config import Document, Workflow
    from clstream.runtime import result_cache

    picture.check_path(output)
    selection = Selection.parse(axis, index, crop)
    document = Document(config).with_assignments(assignments)
    documents = {"": document} if sweep is None else parse_sweep(document, sweep)
    keywords = flags.given(options) | {"scheduler": None}
    workflows = {title: Workflow(x, (), keywords, use_cache=True) for title, x in documents.items()}
    picture.save(planes.compute(workflows, name, selection, overlay), output)
    result_cache.trim()
    click.echo(f"Wrote {output}", err=True)


@flags.command("device", "progress")
@click.argument(
    "folder", metavar="[DIR]", type=click.Path(path_type=Path, file_okay=False), default="demo"
)
def demo(folder: Path, **options: Any) -> None:
    """Make a volume, run a job on it and check the result.

    The volume, its config and the result stay in DIR, by default ./demo.
    """
    from clstream.cli import demo
    from clstream.config import ConfigJob

    config = demo.prepare(folder)
    click.echo(f"Running {config}:\n\n{demo.CONFIG}", err=True)
    report = ConfigJob(_load(config, (), options | {"overwrite": True})).run()
    _show(report, as_json=False)
    click.echo(demo.check(folder, report))
    click.echo(f"\nNext, try: clstream plan {shlex.quote(config.as_posix())}", err=True)


def _load(config: Path, assignments: tuple[str, ...], options: dict[str, Any]) -> "Workflow":
    from clstream.config import Workflow

    return Workflow(config, assignments, flags.given(options))


def _load_batch(
    config: Path,
    assignments: tuple[str, ...],
    each: str,
    options: dict[str, Any],
    table: Path | None = None,
) -> "Batch":
    from clstream.config import Document
    from clstream.config.batch import Batch

    return Batch(Document(config).with_assignments(assignments), each, flags.given(options), table)


def _run_batch(batch: "Batch", table: Path | None, as_json: bool, trace: Path | None) -> None:
    from clstream.cli import batch_table
    from clstream.cli.batch import end, run_all

    if table:
        batch_table.check_path(table, batch.variable, batch.options.overwrite)
    if (job := batch.first_job()) and table:
        batch_table.check_columns(job.printed, batch.variable)
    with _record_trace(trace) as listeners:
        outcomes = run_all(batch, listeners, prints=not (table or as_json))
    if table:
        batch_table.write(table, batch.variable, outcomes)
        click.echo(f"Wrote {table}", err=True)
    end(outcomes, as_json)


def _show(report: "Report", as_json: bool) -> None:
    click.echo(repr(report), err=True)
    for warning in report.warnings:
        echo_warning(warning)
    if as_json:
        echo_json(vars(report) | {"warnings": early_warnings() + report.warnings})
    else:
        for name, value in report.values.items():
            echo_value(name, value)


@contextmanager
def _record_trace(path: Path | None) -> Iterator[list["Listener"]]:
    from clstream.runtime.reporting.trace import Trace

    if path is None:
        yield []
        return
    trace = Trace()
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"--trace {path}: Its folder is missing, or is not writable.")
    _check_replaceable(path)
    try:
        yield [trace]
    finally:
        if trace.has_begun:
            _check_replaceable(path)  # it may be one of the job's own outputs
            trace.save(path)


def _check_replaceable(path: Path) -> None:
    from clstream.runtime.reporting.trace import OPENING

    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(OPENING)) not in (b"", OPENING):
                raise InputError(f"--trace {path}: This file is not a trace. Choose another name.")
