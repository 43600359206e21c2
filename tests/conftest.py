import gc
import os
import sys
from functools import partial
from pathlib import Path
from uuid import uuid4

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from limiting import MAKERS, set_limits

from clstream.runtime import memo
from clstream.storage.io.cache import LRUCache

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# All test processes, and later runs, share their compiled kernels.
os.environ.setdefault("CLSTREAM_KERNEL_CACHE", str(Path(__file__).parents[1] / "build" / "kernels"))
# Idle threads of BLAS spin, and take time from the other tests.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more worker than cores fills the time in which a test waits for a server or a disk."""
    return os.cpu_count() + 1


def pytest_collection_finish():
    """Spare the garbage collector from visiting all modules and tests again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


def pytest_ignore_collect(collection_path):
    """On Windows, leave out files with no test for it. Some import modules that it lacks."""
    if sys.platform == "win32" and collection_path.match("test_*.py"):
        return b"mark.windows" not in collection_path.read_bytes() or None
    return None


@pytest.fixture(autouse=True)
def remembered_bytes(monkeypatch, request):
    """Tests that compare budgets must run every pass, so a job remembers nothing unless asked."""
    cache = LRUCache(getattr(request, "param", 0), lambda value: value.nbytes)
    monkeypatch.setattr(memo, "_remembered", cache)


@pytest.fixture(autouse=True)
def cache_folder(monkeypatch, tmp_path_factory):
    """Each test has a cache of its own, which is made on first use."""
    folder = tmp_path_factory.getbasetemp() / "caches" / uuid4().hex
    monkeypatch.setenv("CLSTREAM_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def data():
    """The folder of real files from other projects."""
    folder = os.environ.get("CLSTREAM_TEST_DATA")
    if not folder:
        pytest.skip("CLSTREAM_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def raw(tmp_path, monkeypatch):
    """The array in scan.h5::/data, in a fresh working directory."""
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(0).integers(0, 1000, (6, 20, 30), np.uint16)
    with h5py.File("scan.h5", "w") as file:
        file["data"] = values
    return values


@pytest.fixture
def limit(monkeypatch):
    """Call it with fields of `Limits` for the test's jobs."""
    return partial(set_limits, monkeypatch.setattr, MAKERS)


@pytest.fixture
def tile_limit(limit):
    """Call it with the most elements that a tile may have."""
    return lambda elements: limit(largest_tile=elements)


@pytest.fixture(scope="session")
def doubles():
    """Whether the device under test takes float64 arrays."""
    from clstream.device import discovery

    return discovery.choose("auto").doubles
