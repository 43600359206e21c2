"""MRC files are read as mrcfile reads them."""

import os
import struct
from pathlib import Path

import mrcfile
import numpy as np
import pytest
from scipy import ndimage
from storage.reading import assert_holds, noise

import clstream as cs
from clstream.errors import InputError
from clstream.storage.sources import open_source

VALUES = noise((12, 50, 70), "f4")

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def write(values, **header):
    with mrcfile.new("a.mrc", values) as file:
        file.voxel_size = (1.1, 2.2, 3.3)
        file.set_extended_header(np.zeros(100, "V1"))
        for name, value in header.items():
            file.header[name] = value


@pytest.mark.parametrize("dtype", ["i1", "<i2", ">i2", ">u2", "<f2", "<f4", ">f4", ">c8"])
@pytest.mark.parametrize(
    ("shape", "dims"),
    [((5, 7), ("y", "x")), ((3, 5, 7), ("z", "y", "x")), ((2, 3, 5, 7), ("dim_0", "z", "y", "x"))],
)
def test_types_and_shapes(dtype, shape, dims):
    write(noise(shape, dtype))
    assert_holds(open_source("a.mrc"), mrcfile.read("a.mrc"))
    x = cs.open("a.mrc")
    assert (x.dims, x.spacing_units[-1]) == (dims, "angstrom")
    assert x.spacing == pytest.approx((None, 3.3, 2.2, 1.1)[-len(shape) :])


@pytest.mark.windows
def test_permuted_axes_are_named_and_stay_as_stored():
    write(VALUES, mapc=3, mapr=1, maps=2)
    x = cs.open("a.mrc")
    assert (x.dims, x.spacing) == (("y", "x", "z"), pytest.approx((2.2, 1.1, 3.3)))
    found = cs.maximum_filter(x, 3).compute(device_memory="128KiB")
    np.testing.assert_array_equal(found, ndimage.maximum_filter(VALUES, 3))


def test_a_header_with_no_cell_has_no_spacing():
    write(VALUES, mx=0, cella=(1, 0, 0))
    assert cs.open("a.mrc").spacing is None


@pytest.mark.parametrize(("flags", "expected"), [(0, 200), (1, -56)])
def test_imod_says_whether_its_bytes_are_signed(flags, expected):
    write(np.full((2, 3), -56, "i1"))
    with Path("a.mrc").open("r+b") as file:
        file.seek(152)
        file.write(b"IMOD" + struct.pack("<i", flags))
    assert cs.open("a.mrc").compute().tolist() == [[expected] * 3] * 2


@pytest.mark.parametrize("size", [500, 1050, 1124 + VALUES.nbytes - 1])
def test_a_truncated_file_is_refused(size):
    write(VALUES)
    os.truncate("a.mrc", size)
    with pytest.raises(InputError, match=r"a\.mrc.* truncated"):
        cs.open("a.mrc")


def test_a_longer_file_gets_a_warning():
    write(VALUES, nz=11)
    with pytest.warns(cs.ClstreamWarning, match="14000 more bytes"):
        assert cs.open("a.mrc").shape == (11, 50, 70)


def test_an_unknown_mode_is_refused():
    write(VALUES, mode=101)
    with pytest.raises(InputError, match="mode '101'"):
        cs.open("a.mrc")
