"""The commands that look things up: arrays in a file, functions, and the schema of a config."""

import json
import textwrap
from inspect import Parameter, getdoc, signature

import click

from clstream.errors import InputError, suggestion

_WIDTH = 80


@click.command()
@click.argument("file")
def inspect(file: str) -> None:
    """List the arrays in a file, with locations ready to paste."""


@click.command()
@click.argument("name", required=False)
def ops(name: str | None) -> None:
    """List the functions that steps can call, or explain one."""
    from clstream.ops import GROUPS, VOCABULARY

    if name is None:
        for group, names in GROUPS.items():
            click.echo(f"{group}\n{_filled(' '.join(names), '  ', '  ')}\n")
        click.echo("`clstream ops NAME` explains one.")
        return
    if name not in VOCABULARY:
        hint = suggestion(name, VOCABULARY)
        raise InputError(f"There is no function '{name}'.{hint} `clstream ops` lists them all.")
    typed = signature(VOCABULARY[name])
    bare = [
        parameter.replace(annotation=Parameter.empty) for parameter in typed.parameters.values()
    ]
    call = typed.replace(parameters=bare, return_annotation=typed.empty)
    click.echo(_filled(f"{name}{call}", "", " " * 4))
    for paragraph in (getdoc(VOCABULARY[name]) or "").split("\n\n"):
        is_prose = not paragraph.startswith((">>>", " ", "-"))
        click.echo("\n" + (_filled(paragraph, "", "") if is_prose else paragraph))


@click.command()
def schema() -> None:
    """Print the JSON Schema of config files, for editors."""
    from clstream.config.models import json_schema

    click.echo(json.dumps(json_schema(), indent=2))


def _filled(text: str, first: str, rest: str) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=first, subsequent_indent=rest)
