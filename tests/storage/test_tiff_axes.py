"""TIFF files give their axes, spacing and channel names, and plain ones give none."""

import json
from pathlib import Path

import numpy as np
import pytest
import tifffile
from storage.reading import assert_holds, noise

import clstream as cs
from clstream.errors import InputError
from clstream.storage.sources import open_source

VALUES = noise((2, 5, 2, 20, 30))
UM = "micrometer"

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def described(location, **settings):
    x = cs.open(location, **settings)
    return x.dims and "".join(name[0] for name in x.dims), x.spacing, x.spacing_units


def write_ome(name, values, axes, **metadata):
    tifffile.imwrite(name, values, ome=True, metadata={"axes": axes, **metadata})


def write_imagej(name, values, axes, resolution=None, **metadata):
    metadata["axes"] = axes
    tifffile.imwrite(name, values, imagej=True, resolution=resolution, metadata=metadata)


def test_ome():
    sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 500, "PhysicalSizeYUnit": "nm"}
    names = {"Name": ["DAPI", "488"]}
    write_ome("a.tif", VALUES, "TZCYX", PhysicalSizeZ=2, TimeIncrement=30, Channel=names, **sizes)
    assert described("a.tif") == (
        "tzcyx",
        (30, 2, None, 500, 0.25),
        ("second", UM, None, "nanometer", UM),
    )
    assert {dim.inferred for dim in open_source("a.tif").dims} == {"name"}
    found = cs.open("a.tif").sel(c="488").compute(device_memory="64KiB")
    np.testing.assert_array_equal(found, VALUES[:, :, 1])


def test_each_ome_image_has_its_own_spacing():
    with tifffile.TiffWriter("a.tif", ome=True) as file:
        file.write(VALUES[0, :, 0], metadata={"axes": "ZYX", "PhysicalSizeX": 1.5})
        file.write(VALUES[0, 0], metadata={"axes": "CYX", "PhysicalSizeX": 3})
    assert described("a.tif::/0")[:2] == ("zyx", (None, None, 1.5))
    assert described("a.tif::/1")[:2] == ("cyx", (None, None, 3))


def test_imagej():
    labels = ["DAPI", "GFP"] * 10
    more = {"spacing": 3, "unit": "um", "finterval": 2, "tunit": "min", "Labels": labels}
    write_imagej("a.tif", VALUES, "TZCYX", (4, 2), **more)
    assert described("a.tif") == ("tzcyx", (2, 3, None, 0.5, 0.25), ("minute", UM, None, UM, UM))
    assert cs.open("a.tif").coordinate("c").tolist() == ["DAPI", "GFP"]


@pytest.mark.parametrize(
    ("resolution", "metadata", "spacing", "units"),
    [
        (None, {}, None, None),
        (None, {"unit": "pixel"}, None, None),
        ((2, 2), {"unit": "micron"}, (1, 0.5, 0.5), (UM, UM, UM)),
        (
            (2, 2),
            {"unit": "\\u00B5m", "zunit": "nm", "spacing": 9},
            (9, 0.5, 0.5),
            ("nanometer", UM, UM),
        ),
        ((2, 2), {"spacing": 3}, (3, 0.5, 0.5), None),
    ],
)
def test_imagej_calibrations(resolution, metadata, spacing, units):
    write_imagej("a.tif", VALUES[0, :, 0], "ZYX", resolution, **metadata)
    assert described("a.tif") == ("zyx", spacing, units)


@pytest.mark.parametrize(
    "labels", [[f"plane {i}" for i in range(10)], ["a"] * 10, ["c:1/2 - a", "c:2/2 - a"] * 5]
)
def test_labels_of_planes_are_not_channel_names(labels):
    write_imagej("a.tif", VALUES[0], "ZCYX", Labels=labels)
    channels = open_source("a.tif").dims[1]
    assert (channels.name, channels.coordinates) == ("c", None)


@pytest.mark.parametrize(
    ("shape", "settings", "names"),
    [
        ((5, 20, 30), {}, None),
        ((5, 20, 30), {"metadata": None}, None),
        ((20, 30), {"resolution": (72, 72)}, None),
        ((20, 30), {"resolution": (118.11, 118.11), "resolutionunit": "centimeter"}, None),
        ((20, 30), {"resolution": (1, 1), "resolutionunit": "centimeter"}, None),
        ((5, 1, 20, 30), {"metadata": {"axes": "TCYX"}}, "tcyx"),
        ((5, 20, 30), {"metadata": {"axes": "EYX"}}, "dyx"),
        ((20, 30, 3), {"photometric": "rgb"}, "yxs"),
        ((5, 20, 30, 3), {"photometric": "rgb", "metadata": None}, "dyxs"),
        ((3, 20, 30), {"photometric": "rgb", "planarconfig": "separate"}, "syx"),
    ],
)
def test_other_files(shape, settings, names):
    tifffile.imwrite("a.tif", noise(shape, "u1"), **settings)
    assert described("a.tif") == (names, None, None)
    assert (open_source("a.tif").dims is None) == (names is None)


def test_a_calibrated_plain_file_has_spacing_and_no_names():
    tifffile.imwrite("a.tif", VALUES[0, 0, 0], resolution=(2e4, 1e4), resolutionunit="centimeter")
    assert described("a.tif") == (None, (1e-4, 5e-5), ("centimeter", "centimeter"))


def test_appended_colour_frames():
    for seed in range(4):
        tifffile.imwrite("a.tif", noise((20, 30, 3), "u1", seed), append=True)
    assert cs.open("a.tif").dims == ("dim_0", "y", "x", "s")


def test_frames_keep_what_they_agree_on():
    for index, frame in enumerate(VALUES[0]):
        sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 1 + index}
        write_ome(f"t{index}.tif", frame, "CYX", Channel={"Name": ["a", "b"]}, **sizes)
    assert described("t*.tif")[:2] == ("dcyx", (None, None, None, 0.5))
    assert cs.open("t*.tif").coordinate("c").tolist() == ["a", "b"]


def test_our_record_restores_axes_of_length_one():
    values = VALUES[:1, :, 0]
    record = json.dumps({"shape": values.shape, "axes": "CZYX"})
    metadata = {"axes": "CZYX", "PhysicalSizeZ": 2, "Channel": {"Name": ["DAPI"]}}
    tags = [(65000, "s", 0, record, True)]
    tifffile.imwrite("a.ome.tif", values, metadata=metadata, extratags=tags, compression="zlib")
    assert_holds(open_source("a.ome.tif"), values)
    assert described("a.ome.tif")[:2] == ("czyx", (None, 2, None, None))
    assert cs.open("a.ome.tif").coordinate("c").tolist() == ["DAPI"]


@pytest.mark.parametrize("settings", [{}, {"tile": (16, 16), "compression": "zlib"}])
def test_the_levels_of_a_pyramid(settings):
    values = noise((2, 101, 67))
    metadata = {"axes": "CYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    with tifffile.TiffWriter("a.ome.tif") as file:
        file.write(values, subifds=2, metadata=metadata, **settings)
        for step in (2, 4):
            file.write(values[:, ::step, ::step], subfiletype=1, **settings)
    sources = [open_source("a.ome.tif", resolution=level) for level in range(3)]
    for level, source in enumerate(sources):
        assert_holds(source, tifffile.imread("a.ome.tif", level=level))
        assert [dim.spacing for dim in source.dims] == [None, *[0.5 * 2**level] * 2]
    assert len({source.token for source in sources}) == 3
    assert sources[0].token == open_source("a.ome.tif").token
    for wrong in (3, -1, 1.0, "1"):
        with pytest.raises(InputError, match="from 0, the finest, to 2"):
            cs.open("a.ome.tif", resolution=wrong)


def test_a_size_that_is_no_number_is_left_out():
    write_ome("a.tif", VALUES[0, 0, 0], "YX", PhysicalSizeX=0.25, PhysicalSizeY=0.75)
    Path("a.tif").write_bytes(Path("a.tif").read_bytes().replace(b"0.25", b"0,25"))
    assert described("a.tif")[:2] == ("yx", (0.75, None))
