"""A batch has one progress bar, which counts files."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

from tqdm import tqdm

from clstream.runtime.reporting import notices, progress
from clstream.runtime.reporting.events import Event, PassStarted, TilesDone

_NAME_WIDTH = 20
_FORMAT = "{n_fmt}/{total_fmt} files {percentage:3.0f}%|{bar}| {desc} "


class _Tqdm(tqdm):  # type: ignore[misc]
    monitor_interval = 0  # tqdm's monitor thread could draw in the middle of a message


class BatchBar:
    """The bar listens to the job that is running, so that it also moves during a long one."""

    def __init__(self, files: int, setting: bool | None) -> None:
        self._is_on_screen = progress.wanted(setting) and sys.stderr.isatty()
        self._bar = _Tqdm(
            total=files,
            bar_format=_FORMAT + "{remaining:>5} left",
            disable=not progress.wanted(setting),
            miniters=0,
            smoothing=0,
            **progress.tqdm_settings(),
        )
        self.messages = _Messages(self)
        """A job writes its notices here, in place of standard error."""
        self._name, self._pass, self._bytes_done = "", PassStarted(0, 0, "", 0, 0, 0, False), 0

    def __call__(self, event: Event) -> None:
        if isinstance(event, PassStarted):
            self._pass, self._bytes_done = event, event.resumed_bytes
        elif isinstance(event, TilesDone) and self._pass.nbytes:
            self._bytes_done += event.nbytes
            share = self._bytes_done / self._pass.nbytes
            self._describe(f"pass {self._pass.number}/{self._pass.passes} {share:4.0%}")

    def begin(self, file: str) -> None:
        """Show the name of the file whose job starts now."""
        name = PurePath(file).name
        self._name = name if len(name) <= _NAME_WIDTH else ".." + name[2 - _NAME_WIDTH :]
        self._describe("")

    def advance(self, is_work: bool) -> None:
        """Count a file. One that needed no work is left out of the estimate of the time."""
        if not self._bar.disable:
            self._bar.initial += not is_work
            self._bar.update()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the bar off the screen while lines are written."""
        if self._is_on_screen:
            self._bar.clear()
        yield
        if self._is_on_screen:
            self._bar.refresh()

    def close(self) -> None:
        self._bar.desc, self._bar.bar_format = "", _FORMAT + "took {elapsed}"
        self._bar.close()

    def _describe(self, stage: str) -> None:
        self._bar.desc = f"{self._name:{_NAME_WIDTH}} {stage:13}"
        self._bar.update(0)


class _Messages(io.StringIO):
    """This stream passes whole lines on to standard error, above the bar."""

    def __init__(self, bar: BatchBar) -> None:
        super().__init__()
        self._bar, self._stream, self._unfinished = bar, sys.stderr, ""

    def write(self, text: str) -> int:
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        # The summary counts the finished outputs, so they need no line each.
        for line in (line for line in lines if not line.endswith(notices.ALREADY_DONE)):
            with self._bar.hidden():
                print(line, file=self._stream, flush=True)
        return len(text)
