"""Each pass gets a progress bar, which shows bytes and the time left."""

import sys
from contextlib import suppress
from typing import Any

from clstream.runtime.reporting.events import Event, PassFinished, PassStarted, TilesDone
from clstream.units import show_bytes

_PURPOSE_WIDTH = 16
_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {amount:>15} {speed:>12}  "
_SECONDS_BETWEEN_LOG_LINES = 30


def wanted(setting: bool | None) -> bool:
    """Say whether to show bars. By default they are shown on a terminal or in a notebook."""
    return _is_watched() if setting is None else setting


def say(text: str) -> None:
    """Write a line to standard error. If that is closed or full, the job goes on without it."""
    if sys.stderr is not None:
        with suppress(OSError):
            print(text, file=sys.stderr, flush=True)


class Progress:
    """This listener draws the bars on standard error. A pipe or a log gets plain lines."""

    def __init__(self) -> None:
        self._bar: Any = None

    def __call__(self, event: Event) -> None:
        match event:
            case PassStarted():
                self.close()
                self._bar = _make_bar(event)
            case TilesDone() if self._bar is not None:
                self._bar.update(event.nbytes)
            case PassFinished() if self._bar is not None:
                self._bar.bar_format = _FORMAT + "took {elapsed}"
                self.close()

    def close(self) -> None:
        """End the current bar and leave it on the screen."""
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def _make_bar(start: PassStarted) -> Any:
    from tqdm.auto import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        monitor_interval = 0  # tqdm's monitor thread does not end with the job

        @property
        def format_dict(self) -> dict[str, Any]:
            state = super().format_dict
            return {**state, "amount": _amount(state["n"], state["total"]), "speed": _speed(state)}

    purpose = start.purpose
    if len(purpose) > _PURPOSE_WIDTH:
        purpose = purpose[: _PURPOSE_WIDTH - 2] + ".."
    return Bar(
        desc=f"{start.number}/{start.passes} {purpose:{_PURPOSE_WIDTH}}",
        total=start.nbytes,
        initial=start.resumed_bytes,
        bar_format=_FORMAT + "{remaining:>5} left",
        miniters=1,
        smoothing=0.05,
        # tqdm moves the cursor for every bar but the first, as when threads run jobs at once.
        position=None if _is_watched() else 0,
        **tqdm_settings(),
    )


def tqdm_settings() -> dict[str, Any]:
    """Return the settings with which tqdm draws on a terminal, or else writes lines to a log."""
    if _is_watched():
        return {"file": sys.stderr, "dynamic_ncols": True}
    return {"file": _Log(), "ncols": 80, "ascii": " #", "mininterval": _SECONDS_BETWEEN_LOG_LINES}


def _amount(done: int, total: int) -> str:
    """Format an amount such as `7.5/16 MiB`."""
    number, unit = show_bytes(total).split()
    return f"{round(float(number) * done / (total or 1), 1):g}/{number} {unit}"


def _speed(state: dict[str, Any]) -> str:
    """Format the recent speed, or that of the whole pass once it has ended."""
    done = state["n"] - state["initial"]
    rate = state["rate"] or (state["elapsed"] and done / state["elapsed"])
    return f"{show_bytes(round(rate))}/s" if rate else ""


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class _Log:
    """This stream writes each redrawing of a bar as a line of its own."""

    def write(self, text: str) -> None:
        if line := text.strip():
            say(line)
