"""This module connects to the user's scheduler, or starts workers for this machine's devices."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import dask
from dask.system import CPU_COUNT

from clstream.device import discovery
from clstream.errors import RESUMING, InputError, JobError
from clstream.options import Options
from clstream.runtime.local import LocalBackend
from clstream.storage.extras import require

if TYPE_CHECKING:
    from clstream.cluster.distributed.backend import ClusterBackend

# A terminal sends Ctrl-C to the workers too, but only the client may stop them.
_IGNORE_CTRL_C = "import signal\nsignal.signal(signal.SIGINT, signal.SIG_IGN)"


@contextmanager
def cluster_backend(
    options: Options, notify: Callable[[str], None]
) -> Iterator["LocalBackend | ClusterBackend"]:
    devices = len(discovery.best_kind()) if options.scheduler is None else 0
    if devices == 1:
        yield LocalBackend(options, notify)
        return
    distributed = require("distributed", "distributed")
    from distributed.comm.core import CommClosedError

    from clstream.cluster.distributed.backend import ClusterBackend

    with _local_cluster(devices) if devices else _connect(options.scheduler) as client:
        try:
            if not client.nthreads():
                notify(f"Waiting for a worker to join {client.scheduler.address}.")
            yield ClusterBackend(client, options)
        except distributed.KilledWorker as error:
            raise JobError(
                f"{error.allowed_failures + 1} workers in a row died on one task, the last at "
                f"{error.last_worker.address}. If they ran out of memory, lower host_memory. "
                f"{RESUMING}"
            ) from error
        except Exception as error:
            # A client that has lost its scheduler can raise many kinds of error.
            if client.status != "running" or isinstance(error, CancelledError | CommClosedError):
                raise JobError(f"The scheduler was lost, or dropped the job. {RESUMING}") from error
            raise


def _connect(scheduler: Any) -> AbstractContextManager[Any]:
    """Return a client for the job. The user's own client stays open afterwards."""
    from distributed import Client

    if isinstance(scheduler, Client):
        if scheduler.asynchronous or scheduler.status != "running":
            raise InputError("Option scheduler needs a Client that is open, and not asynchronous.")
        return nullcontext(scheduler)
    if not isinstance(scheduler, str) or not scheduler:
        raise InputError(
            f"Option scheduler cannot be {scheduler!r}. Give an address such as "
            "tcp://10.0.0.1:8786, or a dask.distributed Client."
        )
    try:
        client: AbstractContextManager[Any] = Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No scheduler answers at {scheduler} ({error}). Give the address that "
            "`dask scheduler` prints when it starts."
        ) from None
    return client


@contextmanager
def _local_cluster(workers: int) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    settings = {
        "distributed.worker.multiprocessing-method": "spawn",
        # By default, dask sets thread counts and malloc's thresholds in this process too.
        "distributed.nanny.pre-spawn-environ": {},
    }
    with dask.config.set(settings):
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=max(2, CPU_COUNT // workers),
            memory_limit=0,
            host="127.0.0.1",
            # Even with no dashboard, the scheduler takes its usual port.
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            preload=[_IGNORE_CTRL_C],
        )
    with cluster, Client(cluster, set_as_default=False) as client:
        yield client
