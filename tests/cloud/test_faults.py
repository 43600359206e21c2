"""Whatever a server does, the values are right or there is an error. Requests are not wasted."""

from collections import Counter
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import zarr
from scipy import ndimage
from storage.reading import read

import clstream as cs
from clstream.errors import InputError, JobError
from clstream.storage.io import server
from clstream.storage.sources import open_source

pytestmark = pytest.mark.slow

VALUES = np.random.default_rng(0).integers(1, 1000, (8, 32, 32), "uint16")
both_layouts = pytest.mark.parametrize("shards", [None, (4, 32, 32)], ids=["chunks", "shards"])


@pytest.fixture
def path(upload, shards):
    """Its chunks are not compressed, so no codec can notice a fault on the reader's behalf."""
    chunks = (1, 8, 8) if shards else (4, 32, 32)
    zarr.create_array("a.zarr", data=VALUES, chunks=chunks, shards=shards, compressors=None)
    return upload("a.zarr", "public")


def on_chunks(fault):
    return lambda asked: fault if "/c/" in asked else None


def chunk_requests(proxy):
    return Counter(asked for asked in proxy.paths if "/c/" in asked)


@both_layouts
@pytest.mark.parametrize("fault", [429, 500, 503, "cut", 1.0])
def test_a_passing_fault_is_retried(path, proxy, monkeypatch, fault):
    source = open_source(f"s3://{path}")
    monkeypatch.setattr(server, "LONGEST_SILENCE", timedelta(seconds=0.5))
    proxy.fault = lambda asked: fault if proxy.paths.count(asked) % 2 else None
    np.testing.assert_array_equal(read(source), VALUES)
    assert min(chunk_requests(proxy).values()) >= 2


@both_layouts
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (401, "access was refused"),
        (403, "access was refused"),
        (400, "status 400"),
        (503, "status 503"),
        (301, "another region"),
        ("cut", "cut short"),
        ("short", "cut short|is damaged"),
        (0.3, "did not answer in time"),
    ],
)
def test_a_lasting_fault_is_an_error(path, proxy, monkeypatch, fault, words):
    sources = [open_source(f"s3://{path}"), open_source(f"{proxy.url}/{path}")]
    if isinstance(fault, float):
        monkeypatch.setattr(server, "LONGEST_SILENCE", timedelta(seconds=0.05))
    proxy.fault = on_chunks(fault)
    for source in sources:
        with pytest.raises(JobError, match=rf"a\.zarr.*({words})"):
            read(source)


@pytest.mark.parametrize("shards", [(4, 32, 32)])
def test_a_server_that_ignores_ranges_is_an_error(path, proxy):
    proxy.fault = on_chunks("whole")
    with pytest.raises(JobError, match="cannot send part of a file"):
        read(open_source(f"{proxy.url}/{path}"))


@both_layouts
@pytest.mark.parametrize("kept", [0, 0.001, 0.5])
def test_a_file_that_was_uploaded_in_part_is_an_error(path, s3, kept):
    data = Path("a.zarr/c/1/0/0").read_bytes()
    s3.bucket("public").put(f"{path.partition('/')[2]}/c/1/0/0", data[: int(len(data) * kept)])
    with pytest.raises(JobError, match=r"cut short|is damaged|status 416"):
        read(open_source(f"s3://{path}"))


@both_layouts
def test_a_file_that_goes_after_opening_is_not_read_as_missing(path, s3):
    source = open_source(f"s3://{path}")
    s3.bucket("public").delete(f"{path.partition('/')[2]}/c/1/0/0")
    with pytest.raises(JobError, match="c/1/0/0 has changed"):
        read(source)
    np.testing.assert_array_equal(read(open_source(f"s3://{path}"))[4:], 0)


@pytest.mark.parametrize("shards", [(4, 32, 32)])
def test_a_shard_that_goes_after_its_index_was_read_is_an_error(path, proxy):
    source = open_source(f"{proxy.url}/{path}")
    proxy.paths.clear()
    proxy.fault = lambda asked: 404 if proxy.paths.count(asked) > 1 else None
    with pytest.raises(JobError, match="has changed"):
        read(source)


@pytest.mark.parametrize(
    "file", ["/x/.zattrs", "/x/.zarray", "/t/0", "a.zarr/.zattrs", "list-type"]
)
def test_metadata_that_does_not_arrive_is_an_error(upload, proxy, file):
    group = zarr.create_group("a.zarr", zarr_format=2)
    for name in "xt":
        group.create_array(name, data=np.arange(3), attributes={"_ARRAY_DIMENSIONS": ["t"]})
    url = f"s3://{upload('a.zarr')}::/x"
    proxy.fault = lambda asked: 503 if file in asked else None
    with pytest.raises(InputError, match="status 503"):
        cs.open(url)


@pytest.mark.parametrize("shards", [(4, 32, 32)])
def test_a_shard_takes_two_requests(path, proxy):
    x = cs.open(f"s3://{path}")
    np.testing.assert_array_equal(x[1:, 3:20].compute(), VALUES[1:, 3:20])
    assert list(chunk_requests(proxy).values()) == [2, 2]


def test_chunks_are_requested_together_and_once(upload, proxy, tile_limit):
    zarr.create_array("a.zarr", data=VALUES, chunks=(2, 8, 8))
    x = cs.open(f"s3://{upload('a.zarr')}")
    proxy.fault = on_chunks(0.3)
    tile_limit(4096)
    found = cs.maximum_filter(x, 3).compute()
    np.testing.assert_array_equal(found, ndimage.maximum_filter(VALUES, 3))
    assert list(chunk_requests(proxy).values()) == [1] * 64
    assert proxy.most_waiting >= 16
