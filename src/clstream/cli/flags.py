"""The arguments and flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from clstream.options import Options

Command = Callable[..., Any]

config = click.argument("config", type=click.Path(path_type=Path, readable=False))
assignments = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change one entry of the config, such as steps.sigma=3. May be repeated.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

_METAVARS = {"memory": "SIZE", "scratch": "DIR", "scheduler": "ADDRESS", "device": "DEVICE"}


def options(*names: str) -> Callable[[Command], Command]:
    """A flag for each of these options, or for all. They stay text until `Options` reads them."""

    def decorate(command: Command) -> Command:
        for name in reversed(names or list(Options.model_fields)):
            command = _flag(name)(command)
        return command

    return decorate


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were typed, which alone beat the file."""
    return {name: value for name, value in flags.items() if value is not None}


def _flag(name: str) -> Callable[[Command], Command]:
    field, flag = Options.model_fields[name], name.replace("_", "-")
    if bool in (field.annotation, *get_args(field.annotation)):
        return click.option(f"--{flag}/--no-{flag}", default=None, help=field.description)
    if get_origin(field.annotation) is Literal:
        choices = click.Choice(get_args(field.annotation))
        return click.option(f"--{flag}", type=choices, help=field.description)
    metavar = _METAVARS.get(name.rpartition("_")[2], "N")
    return click.option(f"--{flag}", metavar=metavar, help=field.description)
