"""Zarr is read by URL as it is from disk."""

import json
import pickle
from pathlib import Path
from urllib.parse import quote

import numpy as np
import obstore.store
import pytest
import xarray as xr
import zarr
from click.testing import CliRunner
from cloud.servers import KEY, SECRET
from cluster.loopback import loopback_client
from storage.reading import read
from zarr.codecs import BytesCodec, ShardingCodec, TransposeCodec

import clstream as cs
from clstream.cli import main
from clstream.errors import InputError, JobError
from clstream.storage.sources import open_source

pytestmark = pytest.mark.slow

VALUES = np.random.default_rng(0).integers(8, 1000, (5, 18, 21), "uint16")
VALUES[:2, :8, :8] = VALUES[4:, 16:] = 7  # These chunks and shards are never written.
INDEX_FIRST = ShardingCodec(
    chunk_shape=(2, 8, 8),
    codecs=[TransposeCodec(order=(2, 0, 1)), BytesCodec(endian="big")],
    index_codecs=[BytesCodec()],
    index_location="start",
)
LAYOUTS = {
    "v2": {"zarr_format": 2, "order": "F"},
    "v3": {},
    "sharded": {"shards": (4, 16, 16)},
    "index first": {"chunks": (4, 16, 16), "serializer": INDEX_FIRST, "compressors": None},
}


def write(layout="v3"):
    zarr.create_array(
        "a.zarr", data=VALUES, fill_value=7, **{"chunks": (2, 8, 8)} | LAYOUTS[layout]
    )
    return "a.zarr"


def forget_keys(monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "GOOGLE_BEARER_TOKEN"):
        monkeypatch.delenv(name)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_read_with_keys(upload, layout):
    x = cs.open(f"s3://{upload(write(layout))}")
    np.testing.assert_array_equal(x.compute(), VALUES)
    np.testing.assert_array_equal(x[1:5, 7:17, 9:].compute(), VALUES[1:5, 7:17, 9:])


@pytest.mark.parametrize("scheme", ["s3", "gs", "http"])
def test_a_public_bucket_is_read_without_keys(upload, proxy, monkeypatch, scheme):
    path = upload(write("sharded"), "public", "día 1+2 #3 %41.zarr")
    forget_keys(monkeypatch)
    url = f"{proxy.url}/{quote(path)}" if scheme == "http" else f"{scheme}://{path}"
    np.testing.assert_array_equal(cs.open(url, anonymous=True).compute(), VALUES)
    assert open_source(url, anonymous=True).name == url


@pytest.mark.parametrize("values", [np.array(2.5), np.zeros((0, 3)), VALUES[0] > 500])
def test_odd_shapes_and_types(upload, values):
    zarr.create_array("a.zarr", data=values)
    found = cs.open(f"s3://{upload('a.zarr')}").compute()
    np.testing.assert_array_equal(found, values, strict=True)


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_chunks_with_another_separator_are_not_read_as_missing(upload, proxy, scheme):
    zarr.create_array("a.zarr", data=VALUES + 1, chunks=(2, 18, 21), zarr_format=2)
    metadata = json.loads(Path("a.zarr/.zarray").read_text())
    Path("a.zarr/.zarray").write_text(json.dumps(metadata | {"dimension_separator": "/"}))
    start = "s3:/" if scheme == "s3" else proxy.url
    source = open_source(f"{start}/{upload('a.zarr', 'public')}")
    np.testing.assert_array_equal(read(source), VALUES + 1)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
def test_a_dataset_has_its_coordinates_and_packing(upload, proxy, version):
    tas = xr.DataArray([[1.5, np.nan], [2, 3], [4, 5]], {"time": [3, 4, 9]}, ["time", "x"], "tas")
    encoding = {"tas": {"dtype": "int16", "scale_factor": 0.5, "_FillValue": 0}}
    encoding["tas"]["missing_value"] = 0
    tas.to_zarr("a.zarr", zarr_format=version, encoding=encoding | {"time": {"chunks": [2]}})
    path = upload("a.zarr", "public")
    for url in (f"s3://{path}", f"{proxy.url}/{path}", f"{proxy.url}/{path}/tas"):
        np.testing.assert_array_equal(cs.open(url).compute(), tas)
        assert open_source(url).dims[0].coordinates.tolist() == [3, 4, 9]
    with pytest.raises(InputError, match="Did you mean '/tas'"):
        cs.open(f"s3://{path}::/tass")


@pytest.mark.parametrize(("name", "level"), [("ngff04.zarr", 0), ("ngff05.zarr", 2)])
def test_real_images_have_their_levels_and_axes(upload, proxy, data, name, level):
    path = upload(data / name, "public")
    on_disk = [vars(dim) for dim in open_source(data / name, resolution=level).dims]
    for url in (f"s3://{path}", f"{proxy.url}/{path}"):
        for source in (open_source(url, resolution=level), open_source(f"{url}/{level}")):
            np.testing.assert_array_equal(read(source), zarr.open_array(data / name / str(level)))
            assert [vars(dim) for dim in source.dims] == on_disk
        assert f"{url}::/{level}\n" in CliRunner().invoke(main, ["inspect", url]).output


def test_inspect_and_configs_read_a_public_bucket(upload, proxy, monkeypatch):
    group = zarr.create_group("a.zarr")
    group.create_array("scan/data", data=VALUES)
    path = upload("a.zarr", "public")
    forget_keys(monkeypatch)
    listing = CliRunner().invoke(main, ["inspect", "--anonymous", f"s3://{path}"]).output
    assert listing.splitlines()[0] == f"s3://{path}::/scan/data"
    Path("configs").mkdir()
    Path("configs/job.yaml").write_text(
        f"inputs:\n  a:\n    path: s3://{path}::/scan/data\n    anonymous: true\n"
        "outputs:\n  a: a.npy\n"
    )
    cs.run("configs/job.yaml")
    np.testing.assert_array_equal(np.load("configs/a.npy"), VALUES)
    with pytest.raises(InputError, match="a web server cannot list its arrays"):
        cs.open(f"{proxy.url}/{path}")


def test_workers_read_for_themselves(upload, proxy, limit):
    x = cs.open(f"s3://{upload(write('sharded'))}")
    limit(largest_sent=0)
    with loopback_client(n_workers=2) as client:
        (x + 1).store("out.npy", scheduler=client)
        np.testing.assert_array_equal(client.compute((x * 2).to_dask()).result(), VALUES * 2)
    np.testing.assert_array_equal(np.load("out.npy"), VALUES + 1)


def test_a_job_continues_while_its_input_is_unchanged(upload, proxy, s3, tile_limit):
    values = np.random.default_rng(0).integers(1, 1000, (12, 32, 32), "uint16")
    zarr.create_array("a.zarr", data=values, chunks=(1, 32, 32))
    path = upload("a.zarr")
    tile_limit(32 * 32)
    proxy.fault = lambda asked: 403 if asked.endswith("/c/11/0/0") else None
    with pytest.raises(JobError, match="access was refused"):
        cs.open(f"s3://{path}").store("out.npy")
    proxy.fault, proxy.paths = lambda asked: None, []
    x = cs.open(f"s3://{path}")
    x.store("out.npy")
    np.testing.assert_array_equal(np.load("out.npy"), values)
    assert 0 < sum("/c/" in asked for asked in proxy.paths) < 12

    key = path.partition("/")[2]
    s3.bucket("private").put(f"{key}/c/0/0/0", Path("a.zarr/c/1/0/0").read_bytes())
    with pytest.raises(JobError, match="has changed since it was opened"):
        x.store("out.npy")
    with pytest.raises(InputError, match="overwrite"):
        cs.open(f"s3://{path}").store("out.npy")


def test_without_a_listing_an_array_is_read_but_not_recognised(upload, proxy):
    path = upload(write(), "public")
    proxy.fault = lambda asked: 403 if "list-type" in asked else None
    for url in (f"s3://{path}", f"{proxy.url}/{path}"):
        source = open_source(url)
        np.testing.assert_array_equal(read(source), VALUES)
        assert not source.durable
        assert source.token != open_source(url).token


def test_credentials_reach_no_pickle_or_file(upload, proxy):
    x = cs.open(f"s3://{upload(write())}")
    x.store("out/done.zarr")
    proxy.fault = lambda asked: 403 if "/c/" in asked else None
    with pytest.raises(JobError) as failure:
        x.store("out/begun.h5::/x")
    kept = [pickle.dumps(x), pickle.dumps(x.to_dask()), str(x.plan()).encode()]
    kept += [file.read_bytes() for file in Path("out").rglob("*") if file.is_file()]
    error = failure.value
    while error:
        kept.append(repr(error).encode())
        error = error.__cause__ or error.__context__
    for secret in (KEY, SECRET):
        assert secret.encode() not in b"".join(kept)


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_with_no_credentials_no_client_is_made(monkeypatch, scheme):
    for kind in ("S3Store", "GCSStore"):
        monkeypatch.setattr(obstore.store, kind, lambda *_, **__: pytest.fail("It connected."))
    forget_keys(monkeypatch)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    with pytest.raises(InputError, match=r"needs credentials.* Set (AWS|GOOGLE)_.* anonymous"):
        cs.open(f"{scheme}://private/a.zarr")


def test_wrong_or_no_keys_are_refused(upload, monkeypatch):
    url = f"s3://{upload(write())}"
    with pytest.raises(InputError, match="access was refused"):
        cs.open(url, anonymous=True)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(InputError, match="access was refused"):
        cs.open(url)


@pytest.mark.parametrize(
    "form",
    [
        "http://me:hidden@{}/a.zarr",
        "s3://me:hid/den@public/a.zarr",
        "http://{}/a.zarr?signature=hidden",
        "ftp://me:hidden@{}/a.zarr",
    ],
)
def test_a_url_with_credentials_is_refused_and_not_repeated(proxy, form):
    url = form.format(proxy.url.removeprefix("http://"))
    for use in (cs.open, cs.asarray([1]).store):
        with pytest.raises(InputError, match=r"URL|reserved") as refusal:
            use(url)
        assert "hid" not in str(refusal.value)
    assert not proxy.paths


def test_other_formats_outputs_and_slips_are_refused():
    with pytest.raises(InputError, match="Only Zarr is read by URL"):
        cs.open("s3://private/scan.h5::/data")
    with pytest.raises(InputError, match=r"s3://private/none\.zarr holds no Zarr array"):
        cs.open("s3://private/none.zarr")
    with pytest.raises(InputError, match="no such bucket"):
        cs.open("s3://none/a.zarr")
    with pytest.raises(InputError, match="takes no pattern"):
        cs.open("s3://private/*.zarr")
    with pytest.raises(InputError, match="takes no shape"):
        cs.open("s3://private/a.zarr", shape=3)
    with pytest.raises(InputError, match="upload a result afterwards"):
        cs.asarray([1]).store("s3://private/out.zarr")
    assert not list(Path().iterdir())
