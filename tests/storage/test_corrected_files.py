"""What the first release made of a file that it misread no longer counts as done."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from storage.reading import noise

import clstream as cs
from clstream.graph.fingerprint import UNREVISED
from clstream.graph.nodes import read
from clstream.storage.sources import open_source

VALUES = noise((6, 16, 16), "i2")
pytestmark = [
    pytest.mark.usefixtures("in_empty_folder"),
    pytest.mark.filterwarnings("ignore:.*is described as"),
]


def geotiff(text, values=VALUES, **options):
    tifffile.imwrite("in", values, extratags=[(42113, "s", 0, text, True)], **options)


def sparse(text):
    geotiff(text, iter([VALUES[0], None]), shape=(16, 32), dtype="i2", tile=(16, 16))


def ome(times):
    tifffile.imwrite("in", VALUES, ome=True, metadata={"axes": "TYX"})
    described = tifffile.tiffcomment("in").replace('SizeT="6"', f'SizeT="{times}"')
    tifffile.tiffcomment("in", described.encode())


def chunks(declared):
    zarr.create_array("in", data=VALUES, zarr_format=2)
    metadata = json.loads(Path("in/.zarray").read_text()) | {"dimension_separator": declared}
    Path("in/.zarray").write_text(json.dumps(metadata))


def lerc(dtype):
    tifffile.imwrite("in", VALUES.astype(dtype), compression="lerc")


@pytest.mark.parametrize(
    ("make", "given", "decode", "reason"),
    [
        (geotiff, "7", True, "no-data value was read as data"),
        (geotiff, "7", False, None),
        (geotiff, "nan", True, None),
        (sparse, "32767", False, "sparse TIFF"),
        (sparse, "-1", False, None),
        (ome, 4, True, "disagrees with its pages"),
        (ome, 6, True, None),
        (chunks, "/", True, "another separator"),
        (chunks, ".", True, None),
        (lerc, "f4", True, "LERC"),
        (lerc, "i2", True, None),
    ],
)
def test_only_outputs_of_misread_files_are_made_again(make, given, decode, reason):
    make(given)
    # The first release read every file as stored, with this token and no revision.
    old = cs.Output(cs.Array(read(replace(open_source("in"), revision=UNREVISED))), "out.npy")
    old._sink = old._released_sink()
    cs.store(old)
    x = cs.open("in", decode=decode)
    if reason:
        with pytest.raises(cs.ClstreamError, match=reason):
            x.store("out.npy")
    else:
        assert x.store("out.npy").bytes_written == 0
    assert np.load("out.npy").shape == x.shape
