import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from clstream.planning import tiling

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real files from other projects."""
    folder = os.environ.get("CLSTREAM_TEST_DATA")
    if not folder:
        pytest.skip("CLSTREAM_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture
def tile_limit(monkeypatch):
    """Call it with the most elements that a tile may have."""
    return lambda elements: monkeypatch.setattr(tiling, "LARGEST_TILE", elements)


@pytest.fixture(scope="session")
def doubles():
    """Whether the device under test takes float64 arrays."""
    from clstream.device import discovery

    return discovery.choose("auto").doubles
