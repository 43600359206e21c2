"""Raw files are read as they are described, and written with their description beside them."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import ndimage
from storage.reading import noise

import clstream as cs
from clstream.config import ConfigJob, Workflow
from clstream.errors import InputError

VALUES = noise((12, 50, 70))

pytestmark = pytest.mark.usefixtures("in_empty_folder")


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<u2", ">f4"])
def test_a_described_file_of_any_name(order, dtype):
    # The header looks like that of another format.
    Path("a.vol").write_bytes(b"\x93NUMPY!" + VALUES.astype(dtype).tobytes(order))
    x = cs.open("a.vol", shape=VALUES.shape, dtype=dtype, offset=7, order=order)
    found = cs.maximum_filter(x, 3).compute(device_memory="64KiB")
    np.testing.assert_array_equal(found, ndimage.maximum_filter(VALUES, 3))


def test_one_file_with_two_descriptions_is_two_arrays():
    VALUES.tofile("a.raw")
    little, big = (cs.open("a.raw", shape=VALUES.size, dtype=dtype) for dtype in ("<u2", ">u2"))
    np.testing.assert_array_equal((big - little).compute(), (VALUES.byteswap() - VALUES).ravel())


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"shape": (13, 50, 70), "dtype": "u2"}, "has 84,000 bytes.*first length is 12"),
        ({"shape": (11, 50, 70), "dtype": "u2"}, "needs 77,000"),
        ({"shape": (12, 50, 69), "dtype": "u2"}, "give offset=1200"),
        ({"shape": VALUES.shape, "dtype": "u2", "offset": 2}, "after an offset of 2"),
        ({"shape": VALUES.shape, "dtype": "u2", "offset": -2}, "not -2"),
        ({"shape": VALUES.shape, "dtype": "u2", "order": "K"}, "'C' or 'F'"),
        ({"shape": VALUES.shape, "dtype": "S2"}, "not supported"),
        ({"shape": (-1, 50, 70), "dtype": "u2"}, "no negative length"),
        ({"shape": (), "dtype": "u2"}, "needs 2"),
        ({"shape": VALUES.shape}, "give its dtype"),
        ({"dtype": "u2"}, "give its shape"),
        ({}, "give its shape and dtype"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(settings, words):
    VALUES.tofile("a.raw")
    with pytest.raises(InputError, match=words):
        cs.open("a.raw", **settings)


def test_a_config_reads_and_writes_raw_files():
    VALUES.astype(">u2").tofile("a.bin")
    Path("job.yaml").write_text(
        "inputs: {x: {path: a.bin, shape: [12, 50, 70], dtype: '>u2'}}\n"
        "steps: {y: 'minimum_filter(x, 3)'}\n"
        "outputs: {y: out.raw}\n"
        "options: {device_memory: 64KiB}\n"
    )
    ConfigJob(Workflow(Path("job.yaml"), (), {})).run()
    expected = ndimage.minimum_filter(VALUES, 3)
    assert Path("out.raw").read_bytes() == expected.tobytes()
    described = json.loads(Path("out.raw.json").read_text())
    assert (described["shape"], described["dtype"]) == ([12, 50, 70], "<u2")
    assert described["clstream"]["version"]
    np.testing.assert_array_equal(cs.open("out.raw").compute(), expected, strict=True)
    assert ConfigJob(Workflow(Path("job.yaml"), (), {})).run().bytes_written == 0


@pytest.mark.parametrize("changed", [VALUES[:5], VALUES + 1])
def test_data_that_another_program_replaced_is_not_our_result(changed):
    cs.asarray(VALUES).store("out.raw")
    changed.tofile("out.raw")
    with pytest.raises(InputError, match="already exists"):
        cs.asarray(VALUES).store("out.raw")


def test_a_users_file_is_not_taken_for_the_description():
    Path("out.raw.json").write_text('{"shape": [2], "dtype": "u1"}')
    with pytest.raises(InputError, match="some other file"):
        cs.asarray(VALUES).store("out.raw", overwrite=True)


def test_a_kill_between_the_two_renamings_leaves_no_mismatched_pair(monkeypatch):
    cs.asarray(VALUES).store("out.raw")
    new, replace = VALUES.reshape(70, 50, 12) + 1, Path.replace

    def failing(path, target):
        if Path(target).name == "out.raw":
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", failing)
        cs.asarray(new).store("out.raw", overwrite=True)
    assert not Path("out.raw").exists()
    assert cs.asarray(new).store("out.raw").bytes_written == 0
    np.testing.assert_array_equal(cs.open("out.raw").compute(), new)


def test_with_a_name_it_is_still_hdf5():
    with pytest.warns(cs.ClstreamWarning, match="misleading name"):
        cs.asarray(VALUES).store("out.raw::/x")
    with h5py.File("out.raw") as file:
        np.testing.assert_array_equal(file["x"], VALUES)
    np.testing.assert_array_equal(cs.open("out.raw").compute(), VALUES)
