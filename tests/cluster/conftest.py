import pytest
from cluster import on_workers
from cluster.loopback import loopback_client


@pytest.fixture(scope="module")
def client():
    """Two worker processes on loopback. Where PoCL is installed, they see two devices of it."""
    with loopback_client(n_workers=2, env={"POCL_DEVICES": "pthread pthread"}) as connected:
        yield connected


@pytest.fixture(scope="module")
def device(client):
    """A value of the option that gives the workers two devices, if the machine can."""
    return "portable" if min(client.run(on_workers.portable_devices).values()) > 1 else "auto"
