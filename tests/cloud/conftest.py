"""Every request of these tests goes to a server that they start on loopback."""

import os
import re
import shutil
from datetime import timedelta
from itertools import count

import pytest
from cloud.servers import KEY, SECRET, proxy_to, seaweed

from clstream.storage.io import server

_numbers = count()


@pytest.fixture(scope="session")
def _no_outside_settings():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if re.search("(?i)^(aws|google|gce)_|_proxy$|^service_account", name):
                patch.delenv(name)
        yield


@pytest.fixture(scope="session")
def s3(_no_outside_settings, tmp_path_factory):
    if not shutil.which("weed"):
        pytest.skip("weed, the program of SeaweedFS, is not on PATH")
    with seaweed(tmp_path_factory.mktemp("s3")) as started:
        yield started


@pytest.fixture(autouse=True)
def proxy(s3, monkeypatch, in_empty_folder):
    """The environment has keys, and leads every bucket through this proxy."""
    with proxy_to(s3.port) as started:
        started.url = f"http://127.0.0.1:{started.server_port}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", started.url)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        monkeypatch.setenv("GOOGLE_BASE_URL", started.url)
        monkeypatch.setenv("GOOGLE_BEARER_TOKEN", SECRET)
        monkeypatch.setattr(server, "RETRIES", 3)
        monkeypatch.setattr(server, "LONGEST_PAUSE", timedelta(milliseconds=50))
        yield started


@pytest.fixture
def upload(s3):
    """Call it with a local store. It returns the bucket and the key of a new copy."""

    def copy(folder, bucket="private", name="a.zarr"):
        key = f"{next(_numbers)}/{name}"
        s3.upload(folder, bucket, key)
        return f"{bucket}/{key}"

    return copy
