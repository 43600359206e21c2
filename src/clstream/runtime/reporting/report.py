"""A report says what a job did."""

from dataclasses import dataclass, field
from html import escape
from typing import Any

from clstream.runtime.reporting.events import (
    STAGES,
    Busy,
    Event,
    Notice,
    PassFinished,
    PassStarted,
    TilesDone,
)
from clstream.units import show_bytes


@dataclass(repr=False)
class Report:
    """A report says what a job did. Bytes are those of the arrays, before any compression.

    `busy_seconds` has the time that each stage needs alone. For `read` and `write`, that is the
    threads' time divided by their number. The other stages have OpenCL's event times. Uncompressed
    writes run one at a time, so their time is not divided. `bottleneck` is the busiest stage.
    """

    device: str
    transfer: str
    queues: int
    planned_device_bytes: int
    passes: int = 0
    tiles: int = 0
    tiles_resumed: int = 0
    seconds: float = 0.0
    bytes_read: int = 0
    bytes_written: int = 0
    chunks_decoded: int = 0
    peak_device_bytes: int = 0
    busy_seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    bottleneck: str = "none"
    values: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        resumed = f" ({self.tiles_resumed:,} from an earlier run)" if self.tiles_resumed else ""
        seconds = max(self.seconds, 1e-9)
        rate = show_bytes(self.bytes_read // seconds)
        busy = ", ".join(f"{stage} {time:.2f}" for stage, time in self.busy_seconds.items())
        lines = [
            f"Done in {self.seconds:.2f} s on {self.device}",
            f"  work        {self.passes} pass{'es' * (self.passes != 1)}, "
            f"{self.tiles:,} tile{'s' * (self.tiles != 1)}{resumed}",
            f"  data        read {show_bytes(self.bytes_read)} ({rate}/s), "
            f"wrote {show_bytes(self.bytes_written)}",
            f"  device      {show_bytes(self.peak_device_bytes)} at peak, {self.transfer}, "
            f"{self.queues} queue{'s' * (self.queues != 1)}",
        ]
        if self.bottleneck in STAGES:
            # The kernels of two queues can run at once, so their times can add up to more.
            share = min(1, self.busy_seconds[self.bottleneck] / seconds)
            lines.append(f"  busy (s)    {busy}")
            lines.append(f"  bottleneck  {self.bottleneck}, busy for {share:.0%} of the time")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        lines = [repr(self), *(f"  warning     {text}" for text in self.warnings)]
        return "<pre>{}</pre>".format(escape("\n".join(lines)))


class Reporter:
    """This listener fills a report."""

    def __init__(self, report: Report, threads: int) -> None:
        self._report = report
        self._threads = self._in_use = threads
        self._written_until = 0.0

    def __call__(self, event: Event) -> None:
        report = self._report
        match event:
            case Busy(alone=True):
                start = max(event.start, self._written_until)
                report.busy_seconds[event.stage] += max(event.stop - start, 0)
                self._written_until = max(event.stop, start)
            case Busy():
                sharing = self._in_use if event.stage in ("read", "write") else 1
                report.busy_seconds[event.stage] += (event.stop - event.start) / sharing
            case TilesDone():
                report.tiles += event.tiles
                report.bytes_read += event.bytes_read
                report.bytes_written += event.bytes_written
            case PassStarted():
                self._in_use = self._threads - event.spare_threads
                report.passes += not event.is_repeat
                report.tiles += event.resumed_tiles
                report.tiles_resumed += event.resumed_tiles
            case PassFinished():
                report.chunks_decoded += event.chunks_decoded
                report.peak_device_bytes = max(report.peak_device_bytes, event.peak_device_bytes)
                if any(report.busy_seconds.values()):
                    report.bottleneck = max(STAGES, key=report.busy_seconds.__getitem__)
            case Notice(warning=True):
                report.warnings.append(event.text)
