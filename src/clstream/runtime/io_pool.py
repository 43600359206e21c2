"""A pool of threads reads and writes tiles, and keeps the first failure of a pass."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Self

from clstream.errors import JobError
from clstream.graph.io import Task
from clstream.runtime.reporting.events import Busy, Event, Listener, Stage


class _StoppedError(Exception):
    """This ends a thread's work because another thread has failed."""


class _Batch:
    """One caller waits for these tasks. The last task to end wakes it."""

    def __init__(self, stage: Stage, tile: int, size: int) -> None:
        self.stage, self.tile, self.size = stage, tile, size
        self.spans: list[tuple[int, float, float]] = []
        self.ended = threading.Event()


class IOPool:
    """The scheduler holds one pool for a pass. It runs the read and write tasks of all tiles.

    Its workers run as little Python as possible, because Python code holds the interpreter's
    lock. A pool built on futures could keep only eight of sixteen cores busy.
    """

    def __init__(self, threads: int, listeners: Sequence[Listener]) -> None:
        """With no threads, the caller does all the work itself."""
        self._threads, self._workers = threads, list[threading.Thread]()
        self._tasks: SimpleQueue[tuple[_Batch, Task] | None] = SimpleQueue()
        self._listeners = listeners
        self._publishing = threading.Lock()
        self._changed = threading.Condition()
        self._failure: BaseException | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for _worker in self._workers:
            self._tasks.put(None)
        for worker in self._workers:
            worker.join()

    def publish(self, *events: Event) -> None:
        with self._publishing:
            for event in events:
                for listener in self._listeners:
                    listener(event)

    def run(self, stage: Stage, tile: int, tasks: Sequence[Task]) -> None:
        """Run tasks in the pool. When this returns or raises, none of them is still running."""
        # After a second interrupt nobody waits for the caller, and the workers may be gone.
        self.check()
        batch = _Batch(stage, tile, len(tasks))
        self._start_workers(len(tasks))
        for task in tasks:
            if self._threads:
                self._tasks.put((batch, task))
            else:
                self._timed(0, batch, task)
        if tasks:
            batch.ended.wait()
        self.check()
        spans, alone = batch.spans, stage == "write" and len(tasks) == 1
        self.publish(*(Busy(stage, f"thread {n}", tile, a, b, "", alone) for n, a, b in spans))

    def together(self, jobs: Sequence[Callable[[], None]]) -> None:
        """Run each job in a thread of its own. A failure or an interrupt stops them all."""
        if self._threads:
            self._in_threads(jobs)
        else:
            for job in jobs:
                self._guarded(job)
        if self._failure:
            raise self._failure

    def check(self) -> None:
        if self._failure:
            raise _StoppedError

    def wait_for(self, is_ready: Callable[[], bool]) -> None:
        """Wait until `is_ready` returns true. It is called again after each `changing`."""
        with self._changed:
            self._changed.wait_for(lambda: self._failure or is_ready())
        self.check()

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self._changed:
            yield
            self._changed.notify_all()

    def _in_threads(self, jobs: Sequence[Callable[[], None]]) -> None:
        # A thread whose start is interrupted is never joined, so each waits until all have started.
        go = threading.Event()
        with ThreadPoolExecutor(len(jobs), "clstream-slot", go.wait) as threads:
            try:
                running = [threads.submit(self._guarded, job) for job in jobs]
                go.set()
                # On Windows, Ctrl-C is only noticed between two waits.
                while wait(running, timeout=0.1).not_done:
                    pass
            except BaseException as interrupt:
                self._fail(interrupt)
                go.set()

    def _start_workers(self, wanted: int) -> None:
        with self._changed:
            for number in range(
                len(self._workers), min(len(self._workers) + wanted, self._threads)
            ):
                worker = threading.Thread(None, self._work, f"clstream-io-{number}", [number])
                # The process must be able to end even if closing the pool is interrupted.
                worker.daemon = True
                worker.start()
                self._workers.append(worker)

    def _work(self, number: int) -> None:
        for batch, task in iter(self._tasks.get, None):
            self._timed(number, batch, task)
            del task  # It holds a tile's memory.

    def _timed(self, number: int, batch: _Batch, task: Task) -> None:
        start = time.perf_counter()
        try:
            self._perform(batch, task)
        except BaseException as error:
            self._fail(error)
        batch.spans.append((number, start, time.perf_counter()))
        if len(batch.spans) == batch.size:
            batch.ended.set()

    def _perform(self, batch: _Batch, task: Task) -> None:
        try:
            if not self._failure:
                task()
        except OSError as error:
            raise JobError(f"The {batch.stage} stage failed: {error}") from error

    def _guarded(self, job: Callable[[], None]) -> None:
        try:
            self.check()
            job()
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        with self.changing():
            self._failure = self._failure or error
