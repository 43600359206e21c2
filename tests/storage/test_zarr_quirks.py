"""Zarr arrays from other writers, which the zarr library refuses or reads as empty."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import zarr
from storage.reading import assert_holds, noise
from storing import job_state_of, sink_for, write

from clstream.storage.inspect import list_arrays
from clstream.storage.sources import open_source

VALUES = noise((4, 6), "u1") + 1

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def edit(file, **changes):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | changes))


@pytest.mark.parametrize("dtype", ["<u1", ">u1", "<i1", "<b1"])
def test_a_type_of_one_byte_may_have_an_order(dtype):
    values, group = VALUES.astype(dtype), zarr.open_group("a.zarr", zarr_format=2)
    group.create_array("x", data=values, attributes={"scale_factor": 2})
    edit("a.zarr/x/.zarray", dtype=dtype)
    source = open_source("a.zarr")
    assert_holds(source, values, 1)
    assert (source.attrs, source.revision.number) == ({"scale_factor": 2}, 0)
    assert not list_arrays("a.zarr")[0].problem


@pytest.mark.parametrize("written", "./")
@pytest.mark.parametrize("declared", "./")
@pytest.mark.parametrize(("version", "name"), [(2, "v2"), (3, "v2"), (3, "default")])
def test_chunks_are_found_with_either_separator(version, name, written, declared):
    encoding = {"name": name, "separator": written}
    zarr.create_array(
        "a.zarr", data=VALUES, chunks=(2, 2), zarr_format=version, chunk_key_encoding=encoding
    )
    if version == 2:
        edit("a.zarr/.zarray", dimension_separator=declared)
    else:
        encoding = {"name": name, "configuration": {"separator": declared}}
        edit("a.zarr/zarr.json", chunk_key_encoding=encoding)
    source = pickle.loads(pickle.dumps(open_source("a.zarr")))
    assert_holds(source, VALUES, 1)
    assert source.revision.number == (written != declared)


@pytest.mark.slow
def test_a_codec_of_imagecodecs_is_known_in_another_process_too():
    zarr.create_array("a.zarr", data=VALUES, chunks=VALUES.shape, zarr_format=2)
    edit("a.zarr/.zarray", compressor={"id": "imagecodecs_png"})
    Path("a.zarr/0.0").write_bytes(imagecodecs.png_encode(VALUES))
    source = open_source("a.zarr")
    assert_holds(source, VALUES, 1)
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer).array[:].sum())"
    printed = subprocess.check_output([sys.executable, "-c", program], input=pickle.dumps(source))
    assert int(printed) == np.sum(VALUES)


@pytest.mark.parametrize("name", ["x", "labels/x"])
def test_multiscales_of_another_convention_do_not_make_a_store_an_image(name):
    attrs = {"multiscales": {"layout": [{"asset": "0"}]}}
    zarr.create_group("a.zarr", attributes=attrs)
    with job_state_of(sink := sink_for(f"a.zarr::/{name}", VALUES)) as job_state:
        write(job_state, sink, VALUES)
        job_state.publish()
    group = zarr.open_group("a.zarr")
    assert group.attrs.asdict() == attrs
    assert np.array_equal(group[name][...], VALUES)
