import json

import numpy as np
import pytest
import xarray as xr
import zarr
from storage.reading import assert_holds, noise, read

from clstream.errors import ClstreamWarning, InputError, JobError
from clstream.storage.sources import as_source, open_source


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a #1.zarr"


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("fill", [0, 5])
def test_the_fill_value_is_a_value_and_not_a_mark_of_missing_data(path, version, fill):
    settings = {"shape": (6,), "chunks": (2,), "dtype": "u1", "zarr_format": version}
    zarr.create_array(path, fill_value=fill, **settings)[2:4] = [0, 1]
    source = open_source(path)
    assert source.attrs == {}
    assert_holds(source, np.array([fill, fill, 0, 1, fill, fill], "u1"))


def test_a_mask_that_xarray_keeps_as_the_fill_value_is_warned_of(tmp_path):
    encoding = {"x": {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -9}}
    field = xr.Dataset({"x": ("n", [np.nan, 1])})
    field.to_zarr(tmp_path / "a.zarr", zarr_format=2, encoding=encoding)
    with pytest.warns(ClstreamWarning, match="fill_value, -9, is read as data"):
        assert_holds(open_source(tmp_path / "a.zarr"), np.int16([-9, 2]))


def test_a_changed_chunk_changes_the_token(path):
    array = zarr.create_array(path, data=noise((4, 4)), chunks=(2, 2))
    before = open_source(path).token
    assert as_source(array).token == before
    array[2:, 2:] = 1
    assert open_source(path).token != before


def test_groups_and_scalars(path):
    group = zarr.open_group(path)
    group.create_array("g/frames", data=noise((3, 4)))
    group.create_array("gain", shape=(), dtype="f4")[()] = 2
    assert open_source(path).name == f"{path}::/g/frames"
    assert open_source(path).files == (path / "g/frames",)
    assert_holds(open_source(f"{path}::gain"), np.float32(2))
    with pytest.raises(InputError, match="Did you mean '/g/frames'"):
        open_source(f"{path}::/g/frame")


def test_damage_is_named(path):
    zarr.create_array(path, data=noise((4, 4)), chunks=(2, 2))
    (path / "c/1/0").write_bytes(b"not zstd")
    with pytest.raises(JobError, match=r"the chunk at \[2:4, 0:2\] is damaged"):
        read(open_source(path))
    (path / "zarr.json").write_text('{"zarr_format": 3')
    with pytest.raises(InputError, match="Zarr metadata is damaged"):
        open_source(path)


@pytest.mark.parametrize("key", ["codecs", "index_codecs", "index_location"])
def test_shards_may_leave_their_usual_settings_out(path, key):
    given = {"chunks": (2, 2), "shards": (4, 4), "compressors": None}
    zarr.create_array(path, data=(values := noise((5, 6))), **given)
    metadata = json.loads((path / "zarr.json").read_text())
    del metadata["codecs"][0]["configuration"][key]
    (path / "zarr.json").write_text(json.dumps(metadata))
    assert_holds(open_source(path), values)
