import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real files from other projects."""
    folder = os.environ.get("CLSTREAM_TEST_DATA")
    if not folder:
        pytest.skip("CLSTREAM_TEST_DATA is not set")
    return Path(folder)
