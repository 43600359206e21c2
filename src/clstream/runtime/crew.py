"""The threads that read and write, and the one place where a job's first failure is kept."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Self

from clstream.errors import JobError
from clstream.graph.io import Task
from clstream.runtime.events import Busy, Event, Listener, Stage


class _StoppedError(Exception):
    """Ends a thread's work because another has failed."""


class Crew:
    def __init__(self, threads: int, listeners: Sequence[Listener]) -> None:
        self._pool = ThreadPoolExecutor(threads, "clstream-io")
        self._listeners = listeners
        self._publishing = threading.Lock()
        self._changed = threading.Condition()
        self._failure: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def publish(self, event: Event) -> None:
        with self._publishing:
            for listener in self._listeners:
                listener(event)

    def run(self, stage: Stage, tile: int, tasks: Sequence[Task]) -> None:
        """Return or raise only when none of `tasks` is running, so that their memory is free."""
        wait([self._pool.submit(self._timed, stage, tile, task) for task in tasks])
        self.check()

    def together(self, jobs: Sequence[Callable[[], None]]) -> None:
        """Run each in a thread of its own. A failure or an interrupt stops them all."""
        with ThreadPoolExecutor(len(jobs), "clstream-slot") as threads:
            try:
                wait([threads.submit(self._guarded, job) for job in jobs])
            except BaseException as interrupt:
                self._fail(interrupt)
        if self._failure:
            raise self._failure

    def check(self) -> None:
        if self._failure:
            raise _StoppedError

    def wait_for(self, is_ready: Callable[[], bool]) -> None:
        """`is_ready` is asked again after each `changing`."""
        with self._changed:
            self._changed.wait_for(lambda: self._failure or is_ready())
        self.check()

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self._changed:
            yield
            self._changed.notify_all()

    def _timed(self, stage: Stage, tile: int, task: Task) -> None:
        def work() -> None:
            start = time.perf_counter()
            try:
                task()
            except OSError as error:
                raise JobError(f"The {stage} stage failed: {error}") from error
            worker = threading.current_thread().name.replace("clstream-io_", "thread ")
            self.publish(Busy(stage, worker, tile, start, time.perf_counter()))

        self._guarded(work)

    def _guarded(self, work: Callable[[], None]) -> None:
        try:
            self.check()
            work()
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        with self.changing():
            self._failure = self._failure or error
