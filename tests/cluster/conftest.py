import logging

import dask
import pytest
from cluster import on_workers
from distributed import Client, LocalCluster


@pytest.fixture(scope="module")
def client():
    """Two worker processes on loopback. Where PoCL is installed, they see two devices of it."""
    with (
        dask.config.set({"distributed.nanny.pre-spawn-environ": {}}),
        pytest.MonkeyPatch.context() as patch,
    ):
        # dask also puts its workers' variables in this process's environment.
        for name in ("POCL_DEVICES", "PYTHONHASHSEED"):
            patch.setenv(name, "0")
            patch.delenv(name)
        cluster = LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            memory_limit=0,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            env={"POCL_DEVICES": "pthread pthread"},
        )
        with cluster, Client(cluster, set_as_default=False) as connected:
            yield connected


@pytest.fixture(scope="module")
def device(client):
    """A value of the option that gives the workers two devices, if the machine can."""
    return "portable" if min(client.run(on_workers.portable_devices).values()) > 1 else "auto"
