"""Several commands share these arguments and flags."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

config = click.argument("config", type=click.Path(path_type=Path, readable=False))
assignments = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change one entry of the config, such as steps.sigma=3. May be repeated.",
)


def _check_once(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> str | None:
    """Refuse a repeated flag. By default, Click silently takes the last one."""
    if len(values) > 1:
        raise click.BadParameter("Give it only once.")
    return values[0] if values else None


single = partial(click.option, multiple=True, callback=_check_once)
each = single(
    "--each",
    metavar="NAME=PATTERN",
    help='Run the job for each match, with the variable NAME set to it: "scan=scans/*.h5".',
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

_METAVARS = {"memory": "SIZE", "scratch": "DIR", "scheduler": "ADDRESS", "device": "DEVICE"}


class _WithOptions(click.Command):
    """This command makes its flags from `Options` only when used, so help needs no pydantic."""

    def __init__(self, *arguments: Any, options: Sequence[str], **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        self._options = options

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        *own, help_flag = super().get_params(ctx)
        return [*own, *self._flags, help_flag]

    @cached_property
    def _flags(self) -> list[click.Option]:
        from clstream.options import Options

        fields = Options.model_fields
        return [_flag(name, fields[name]) for name in self._options or fields]


def command(*options: str) -> Callable[[Callable[..., Any]], click.Command]:
    """Make a command with a flag for each of these options, or for all if none is named."""
    return click.command(cls=_WithOptions, options=options)


def given(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the flags that the user typed. Only these override the config."""
    return {name: value for name, value in flags.items() if value is not None}


def _flag(name: str, field: Any) -> click.Option:
    flag, text = name.replace("_", "-"), field.description
    if bool in (field.annotation, *get_args(field.annotation)):
        return click.Option([f"--{flag}/--no-{flag}"], default=None, help=text)
    if get_origin(field.annotation) is Literal:
        return click.Option([f"--{flag}"], type=click.Choice(get_args(field.annotation)), help=text)
    return click.Option([f"--{flag}"], metavar=_METAVARS.get(name.split("_")[-1], "N"), help=text)
