"""This module keeps the disk busy from the start of a large output that nothing syncs."""

from concurrent.futures import ThreadPoolExecutor

import psutil

from clstream import system


class EarlyWriteback:
    """This asks the system to write finished bytes to disk at once.

    Linux leaves the disk idle until a tenth of memory is dirty, and stalls writers at a fifth.
    A smaller output never gets that far, so it is left in the page cache.
    """

    def __init__(self, fd: int, size: int) -> None:
        self._fd = fd
        self._is_wanted = size > psutil.virtual_memory().total // 10
        # The request blocks while the disk is behind, which must not hold up the job.
        self._thread = ThreadPoolExecutor(1, "clstream-writeback")

    def add(self, offset: int, size: int) -> None:
        """Start to write these bytes to disk. They must not change again."""
        if self._is_wanted:
            self._thread.submit(system.start_writeback, self._fd, offset, size)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
