"""A thread syncs and records finished work in the background."""

import threading
from collections.abc import Callable
from contextlib import suppress

from clstream.units import GIB, MIB

INTERVAL_SECONDS = 1.0
_EARLY_BYTES = 256 * MIB
# Writing can get tens of GiB ahead of a disk. A kill would lose them, and Ctrl-C would wait.
_MOST_UNSYNCED_BYTES = 2 * GIB


class Recorder:
    """The recorder calls `commit` from a thread about once a second. A `JobState` holds it.

    `commit` is told whether a caller is waiting for the work to be on record. After one failure it
    is never called again, because a failed sync may have dropped data although the next succeeds.
    """

    def __init__(self, commit: Callable[[bool], None]) -> None:
        self._commit = commit
        self._changed = threading.Condition()
        self._committing = threading.Lock()
        self._thread: threading.Thread | None = None
        self._failure: BaseException | None = None
        self._unsynced = 0
        self._stopping = False

    def added(self, unsynced_bytes: int) -> None:
        """Note new work. This only waits while the disk is far behind."""
        with self._changed:
            if self._thread is None and not self._stopping:
                self._thread = threading.Thread(target=self._run, name="clstream-journal")
                self._thread.start()
            self._unsynced += unsynced_bytes
            if self._unsynced >= _EARLY_BYTES:
                self._changed.notify_all()
            self._changed.wait_for(
                lambda: self._unsynced < _MOST_UNSYNCED_BYTES or self._failure or self._stopping
            )
        self._raise_failure()

    def flush(self, is_urgent: bool = True) -> None:
        with self._committing:
            self._raise_failure()
            covered = self._unsynced
            try:
                self._commit(is_urgent)
            except BaseException as error:
                self._failure = error
                raise
            finally:
                with self._changed:
                    self._unsynced -= covered
                    self._changed.notify_all()

    def stop(self) -> None:
        """End the thread and record what is left."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        if self._thread:
            self._thread.join()
        self.flush()

    def _run(self) -> None:
        while not self._failure:
            with self._changed:
                self._changed.wait_for(
                    lambda: self._stopping or self._unsynced >= _EARLY_BYTES, INTERVAL_SECONDS
                )
            if self._stopping:
                return
            with suppress(BaseException):  # It is kept, and raised in the job's own threads.
                self.flush(is_urgent=False)

    def _raise_failure(self) -> None:
        if self._failure:
            raise self._failure
