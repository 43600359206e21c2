"""Real dask clusters that leave this process as they found it."""

import logging
from contextlib import contextmanager

import dask
import pytest
from distributed import Client, LocalCluster


@contextmanager
def loopback_client(**settings):
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ": {}}),
        pytest.MonkeyPatch.context() as patch,
    ):
        # dask also puts its workers' variables in this process's environment.
        for name in ("POCL_DEVICES", "PYTHONHASHSEED"):
            patch.setenv(name, "0")
            patch.delenv(name)
        cluster = LocalCluster(
            threads_per_worker=2,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            protocol="tcp",
            **settings,
        )
        with cluster, Client(cluster, set_as_default=False) as client:
            yield client
