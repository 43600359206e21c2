"""A dask.distributed worker keeps its device in this plugin. Making it does not start OpenCL."""

import os
import socket
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from distributed import WorkerPlugin, get_worker

from clstream import system
from clstream.cluster.distributed.profiler import stop_profilers
from clstream.device import discovery
from clstream.errors import JobError
from clstream.graph.fingerprint import digest
from clstream.options import Options

_installing = threading.Lock()


class DevicePlugin(WorkerPlugin):
    """This gives each worker on a host its own device, and lets a client stop its tasks there.

    A worker tries numbered lock files in order, and the first free number chooses its device. So a
    worker that joins late, or replaces a dead one, gets a device that is free.
    """

    name = "clstream"
    idempotent = True

    def setup(self, worker: Any) -> None:
        stop_profilers()
        self.streaming = threading.Lock()
        """A batch holds this while it uses the worker's share of the host."""
        self._running: Counter[str] = Counter()
        self._halted: set[str] = set()
        self._changed = threading.Condition()
        # Two Slurm jobs on one host each see devices of their own.
        batch_job = os.environ.get("SLURM_JOB_ID")
        group = worker.scheduler.address, socket.gethostname(), system.user_id(), batch_job
        for self._turn in count():
            self._path = Path(tempfile.gettempdir(), f"clstream-{digest(group, self._turn)}.lock")
            self._file = os.fdopen(system.open_file(self._path, os.O_WRONLY | os.O_CREAT), "wb")
            if system.try_lock(self._file.fileno()):
                return
            self._file.close()

    def teardown(self, worker: Any) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()

    def device(self, options: Options) -> discovery.Device:
        return discovery.choose_in_turn(options.device, self._turn)

    @contextmanager
    def running(self, job: str) -> Iterator[None]:
        with self._changed:
            self.check(job)
            self._running[job] += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= Counter([job])
                self._changed.notify_all()

    def check(self, job: str) -> None:
        if job in self._halted:
            raise JobError("The job was stopped.")

    def halt(self, job: str) -> None:
        """Stop the tasks of `job` on this worker, wait for them, and let no more start."""
        with self._changed:
            self._halted.add(job)
            self._changed.wait_for(lambda: job not in self._running)


def plugin_of(worker: Any) -> DevicePlugin:
    """Return a worker's plugin. Add it if it is missing, since `to_dask` has no client for that."""
    with _installing:
        if DevicePlugin.name not in worker.plugins:
            new = DevicePlugin()
            new.setup(worker)
            worker.plugins[new.name] = new
        plugin: DevicePlugin = worker.plugins[DevicePlugin.name]
        return plugin


def current_plugin() -> DevicePlugin | None:
    try:
        worker = get_worker()
    except ValueError:
        return None
    return plugin_of(worker)
