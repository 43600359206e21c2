"""These commands look up the arrays in a file, the functions, and the schema of a config."""

import json
import textwrap
from inspect import Parameter, getdoc, signature
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

import click

from clstream.errors import InputError
from clstream.parameters import HEADING, descriptions
from clstream.units import show_bytes, show_shape

if TYPE_CHECKING:
    from clstream.storage.inspect import Listing

_WIDTH = 80
_MOST_WITH_AXES = 100


@click.command()
@click.argument("file")
@click.option("--anonymous", is_flag=True, help="Read a public bucket without credentials.")
def inspect(file: str, anonymous: bool) -> None:
    """List the arrays in a file, with locations ready to paste."""
    from clstream.storage.inspect import axes_of, list_arrays

    listings = list_arrays(file, anonymous)
    if not listings:
        raise InputError(f"{file} holds no arrays.")
    # The largest come last, where a long listing leaves them on the screen.
    for place, listing in enumerate(sorted(listings, key=_nbytes), -len(listings)):
        click.echo(_printable(listing.location))
        click.echo(_wrap(_printable(_facts(listing)), " " * 4, " " * 4))
        if place >= -_MOST_WITH_AXES and (axes := axes_of(listing, anonymous)):
            click.echo(_wrap(f"axes {_printable(axes)}", " " * 4, " " * 4))


@click.command()
@click.argument("name", required=False)
def ops(name: str | None) -> None:
    """List the functions that steps can call, or explain one."""
    from clstream.ops.namesakes import not_offered
    from clstream.ops.registry import FFT, GROUPS, config_functions

    if name is None:
        for group, names in (GROUPS | {"transforms": [f"fft.{name}" for name in FFT]}).items():
            click.echo(f"{group}\n{_wrap(' '.join(names), '  ', '  ')}\n")
        click.echo("`clstream ops NAME` explains one.")
        return
    functions = config_functions()
    if name not in functions:
        raise not_offered(name, functions)
    typed = signature(functions[name])
    bare = [
        parameter.replace(annotation=Parameter.empty) for parameter in typed.parameters.values()
    ]
    call = typed.replace(parameters=bare, return_annotation=typed.empty)
    click.echo(_wrap(f"{name}{call}", "", " " * 4))
    for paragraph in (getdoc(functions[name]) or "").split("\n\n"):
        if paragraph.startswith(HEADING):
            click.echo(f"\n{HEADING}")
            for parameter, (kind, meaning) in descriptions(name, functions[name]).items():
                click.echo(_wrap(f"{parameter} ({kind}): {meaning}", " " * 4, " " * 8))
        else:
            is_prose = not paragraph.startswith((">>>", " ", "-"))
            click.echo("\n" + (_wrap(paragraph, "", "") if is_prose else paragraph))


@click.command()
def schema() -> None:
    """Print the JSON Schema of config files, for editors."""
    from clstream.config.models import json_schema

    click.echo(json.dumps(json_schema(), indent=2))


def _nbytes(listing: "Listing") -> int:
    if listing.shape is None or listing.dtype is None:
        return 0
    return prod(listing.shape) * listing.dtype.itemsize


def _facts(listing: "Listing") -> str:
    problem = listing.problem.replace(f"{Path(listing.location).absolute()} ", "It ")
    if listing.shape is None or listing.dtype is None:
        return problem
    if listing.dtype.kind in "OSUT":
        return "text or objects, not numbers"
    facts = [
        f"{show_shape(listing.shape)} {listing.dtype.name}, {show_bytes(_nbytes(listing))}",
        f"chunks of {show_shape(listing.chunks)}" if listing.chunks else "",
        listing.compression,
        "coordinates" * listing.is_coordinate,
        problem and f"cannot be read. {problem}",
    ]
    return "; ".join(filter(None, facts))


def _printable(text: str) -> str:
    """Quote a name that has tabs or newlines, in a form that a config reads back."""
    return text if text.isprintable() else json.dumps(text)


def _wrap(text: str, first: str, rest: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )
