"""A file in a format that clstream does not read is refused by that format's name."""

import bz2
import gzip
import struct

import imagecodecs
import numpy as np
import pytest

import clstream as cs
from clstream.errors import UnsupportedError

IMAGE = np.zeros((16, 16), "u1")
STARTS = {
    "Zeiss CZI": b"ZISRAWFILE",
    "Nikon ND2": struct.pack("<I", 0x0ABECEDA),
    "Leica LIF": struct.pack("<IIB", 0x70, 2570, 0x2A),
    "Gatan DM3": struct.pack(">III", 3, 2570, 1),
    "Gatan DM4": struct.pack(">IQI", 4, 2570, 1),
    "DICOM": bytes(128) + b"DICM",
    "NIfTI": struct.pack("<i340x4s", 348, b"n+1"),
    "NRRD": b"NRRD0004\ntype: short\n",
    "GRIB": b"GRIB\0\0\0\2",
    "FITS": b"SIMPLE  =                    T",
    "PNG": imagecodecs.png_encode(IMAGE),
    "JPEG": imagecodecs.jpeg8_encode(IMAGE),
    "JPEG 2000": imagecodecs.jpeg2k_encode(IMAGE),
    "GIF": imagecodecs.gif_encode(IMAGE),
    "BMP": imagecodecs.bmp_encode(IMAGE),
    "gzip": gzip.compress(b"abc"),
    "bzip2": bz2.compress(b"abc"),
}


@pytest.mark.parametrize("name", STARTS)
@pytest.mark.parametrize("location", ["image1", "image*"])
def test_a_format_is_named_by_its_contents(tmp_path, name, location):
    (tmp_path / "image1").write_bytes(STARTS[name] + bytes(2000))
    with pytest.raises(UnsupportedError, match=rf"image1 is in the {name} format.*read\. \w+ it"):
        cs.open(tmp_path / location)
