"""Every command ends with an exit status and a message, and under `--json` with one object."""

import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, NoReturn

import click

from clstream import system
from clstream.cli.printing import echo_json, echo_warning
from clstream.errors import RESUMING, ClstreamError, ClstreamWarning, InputError

FAILED, REFUSED = 1, 2
_STOPPING = (signal.SIGINT, signal.SIGTERM)


class Interrupted(KeyboardInterrupt):
    """The process received SIGINT or SIGTERM."""

    def __init__(self, number: int) -> None:
        self.signal = signal.Signals(number)


class Program(click.Group):
    """This group of commands turns errors and signals into messages and exit statuses."""

    def main(self, *arguments: Any, **settings: Any) -> Any:
        _fill_closed_streams()
        system.prepare_streams()
        return super().main(*arguments, **settings)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # The flag is looked for here, so that a mistake in another flag gives JSON too.
        ctx.meta["json"] = "--json" in args
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with _raise_on_signals(), _print_warnings(ctx):
                return super().invoke(ctx)
        except (click.exceptions.Exit, BrokenPipeError):
            raise
        except click.ClickException as error:
            _echo_json_error(ctx, error.format_message(), error.exit_code)
            raise
        except InputError as error:
            _end(ctx, str(error), REFUSED)
        except (ClstreamError, OSError) as error:
            _end(ctx, str(error), FAILED)
        except Interrupted as stop:
            advice = f" {RESUMING}" if ctx.invoked_subcommand == "run" else ""
            _end(ctx, f"Stopped by {stop.signal.name}.{advice}", 128 + stop.signal)
        except Exception as error:
            _echo_json_error(ctx, repr(error), FAILED)
            raise


def _fill_closed_streams() -> None:
    """Open the null device for each standard stream that is closed.

    Otherwise the next file that is opened takes the stream's number, and gets its messages.
    """
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: PTH123, SIM115
            os.set_inheritable(getattr(sys, name).fileno(), True)


@contextmanager
def _raise_on_signals() -> Iterator[None]:
    def stop(number: int, _: FrameType | None) -> None:
        # A second signal ends the process at once, which a job also survives.
        for stopping in _STOPPING:
            signal.signal(stopping, signal.SIG_DFL)
        raise Interrupted(number)

    before = {number: signal.signal(number, stop) for number in _STOPPING}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _print_warnings(ctx: click.Context) -> Iterator[None]:
    """Print each of clstream's warnings at once and without Python's source line."""
    shown = ctx.meta["warnings"] = list[str]()
    show_other = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if not issubclass(category, ClstreamWarning):
            show_other(message, category, *place)
        elif str(message) not in shown:
            shown.append(str(message))
            echo_warning(str(message))

    with warnings.catch_warnings(action="always", category=ClstreamWarning):
        warnings.showwarning = show  # type: ignore[assignment]
        yield


def early_warnings() -> list[str]:
    """Return the warnings that this command has printed so far, as it opened its files."""
    return list(click.get_current_context().meta["warnings"])


def _end(ctx: click.Context, message: str, status: int) -> NoReturn:
    click.echo(message, err=True)
    _echo_json_error(ctx, message, status)
    ctx.exit(status)


def _echo_json_error(ctx: click.Context, message: str, status: int) -> None:
    if ctx.meta["json"]:
        echo_json({"error": message, "exit_status": status})
