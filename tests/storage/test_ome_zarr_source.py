"""OME-Zarr images open with their levels, axes, spacing and channel names."""

import json
import shutil
from pathlib import Path

import ngff_zarr
import numpy as np
import pytest
import zarr

import clstream as cs
from clstream.errors import ClstreamWarning, InputError
from clstream.storage.sources import open_source

pytestmark = pytest.mark.usefixtures("in_empty_folder")

VALUES = np.arange(2 * 4 * 8 * 12, dtype="uint16").reshape(2, 4, 8, 12)
SPACE = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
OMERO = {"channels": [{"label": "DAPI"}, {"label": "GFP"}]}


def scale(*numbers):
    return {"type": "scale", "scale": numbers}


def translation(*numbers):
    return {"type": "translation", "translation": numbers}


def write_group(path, version="0.4", **ome):
    attributes = ome if version == "0.4" else {"ome": {"version": version, **ome}}
    return zarr.create_group(path, zarr_format=2 if version == "0.4" else 3, attributes=attributes)


def write_image(path, version="0.4", omero=OMERO, levels=2, **changes):
    steps = [[scale(1, 2, 0.5, 0.5)], [scale(1, 2, 1, 1), translation(0, 0, 0.25, 0.25)]]
    multiscale = {
        "axes": [{"name": "c", "type": "channel"}, *SPACE],
        "datasets": [{"path": str(n), "coordinateTransformations": steps[n]} for n in range(2)],
    }
    group = write_group(path, version, multiscales=[multiscale | changes], omero=omero)
    for n in range(levels):
        names = None if version == "0.4" else list("czyx")
        group.create_array(str(n), data=VALUES[..., :: 2**n, :: 2**n], dimension_names=names)


def axes_of(location, **settings):
    dims = open_source(location, **settings).dims
    return [(dim.name, dim.spacing, dim.spacing_units, dim.origin) for dim in dims]


def assert_as_ngff_zarr_reads(path):
    for level, image in enumerate(ngff_zarr.from_ngff_zarr(path).images):
        np.testing.assert_array_equal(cs.open(path, resolution=level).compute(), image.data)
        assert axes_of(path, resolution=level) == [
            (name, None, None, None)
            if name == "c"
            else (name, image.scale[name], image.axes_units.get(name), image.translation[name])
            for name in image.dims
        ]


@pytest.mark.parametrize("name", ["ngff04.zarr", "ngff05.zarr"])
def test_real_stores_open_as_in_ngff_zarr(data, name):
    assert_as_ngff_zarr_reads(data / name)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
@pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning:itkwasm.pipeline")
def test_what_ngff_zarr_writes_opens_as_it_reads_it(version):
    image = ngff_zarr.to_ngff_image(
        VALUES,
        dims=list("czyx"),
        scale={"z": 2.0, "y": 0.5, "x": 0.25},
        translation={"z": -3.0, "y": 10.0, "x": 0.0},
        axes_units=dict.fromkeys("zyx", "nanometer"),
    )
    method = ngff_zarr.Methods.ITKWASM_BIN_SHRINK
    pyramid = ngff_zarr.to_multiscales(image, scale_factors=[2], method=method)
    ngff_zarr.to_ngff_zarr("image", pyramid, version=version)
    assert_as_ngff_zarr_reads("image")
    np.testing.assert_array_equal(cs.open("image").compute(), VALUES)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_a_level_is_the_same_however_it_is_named(version):
    write_image("a.ome.zarr", version)
    expected = [("c", None, None, None), ("z", 2, "micrometer", 0)]
    expected += [(name, 1, "micrometer", 0.25) for name in "yx"]
    picked = open_source("a.ome.zarr", resolution=1)
    assert axes_of("a.ome.zarr", resolution=1) == expected
    for location in ("a.ome.zarr::/1", "a.ome.zarr/1"):
        assert axes_of(location) == expected
        assert open_source(location).token == picked.token
    assert picked.dims[0].coordinates.tolist() == ["DAPI", "GFP"]


@pytest.mark.parametrize(
    ("version", "expected"), [("0.4", ["name"] * 4), ("0.5", ["coordinates", "", "", ""])]
)
def test_dimensions_say_what_only_the_image_knows(version, expected):
    write_image("a.zarr", version)
    assert [dim.inferred for dim in open_source("a.zarr").dims] == expected


def test_the_transformations_of_the_whole_image_follow_those_of_the_level():
    write_image("a.zarr", coordinateTransformations=[scale(1, 10, 4, 2), translation(0, 1, 2, 3)])
    found = [(spacing, origin) for _, spacing, _, origin in axes_of("a.zarr::/1")]
    assert found == [(None, None), (20, 1), (4, 3), (2, 3.5)]


def test_a_label_image_opens_by_its_group():
    write_image("a.zarr")
    write_group("a.zarr/labels", labels=["cells"])
    write_image("a.zarr/labels/cells", omero=None)
    assert open_source("a.zarr").name == "a.zarr::/0"
    assert open_source("a.zarr::/labels").name == "a.zarr::/labels/cells/0"
    assert axes_of("a.zarr::/labels/cells", resolution=1) == axes_of("a.zarr::/1")


@pytest.mark.parametrize("omero", [{"channels": [{"label": "one"}]}, {"channels": [{}, {}]}, 3])
def test_channel_names_that_do_not_fit_are_left_out(omero):
    write_image("a.zarr", omero=omero)
    channel, depth, *_ = open_source("a.zarr").dims
    assert (channel.name, channel.coordinates, depth.spacing) == ("c", None, 2)


@pytest.mark.parametrize("resolution", [2, -1, 0.5, True, "0"])
def test_a_level_that_is_not_there_is_refused(resolution):
    write_image("a.zarr")
    with pytest.raises(InputError, match=r"a\.zarr has no level .* finest, to 1\."):
        cs.open("a.zarr", resolution=resolution)


def test_only_an_image_takes_a_resolution():
    write_image("a.zarr")
    with pytest.raises(InputError, match=r"a\.zarr::/1 is not the group of an OME-Zarr image"):
        cs.open("a.zarr::/1", resolution=0)


@pytest.mark.parametrize(
    "changes",
    [
        {"axes": SPACE},
        {"axes": [*SPACE, SPACE[0]]},
        {"axes": [1, 2, 3, 4]},
        {"axes": None},
        {"datasets": [{}]},
        {"datasets": [{"path": "../other"}]},
        {"coordinateTransformations": [scale(2)]},
        {"coordinateTransformations": [scale(1, None, 1, 1)]},
        {"coordinateTransformations": [{"type": "affine"}]},
        {"coordinateTransformations": [{"type": "scale", "path": "scales"}]},
    ],
)
def test_damaged_metadata_leaves_the_values_readable(changes):
    write_image("a.zarr", levels=1, **changes)
    for location in ("a.zarr::/0", "a.zarr"):
        with pytest.warns(ClstreamWarning, match="OME metadata is damaged"):
            assert open_source(location).dims is None
            np.testing.assert_array_equal(cs.open(location).compute(), VALUES)


def test_axes_in_another_order_than_the_arrays_give_no_spacing():
    write_image("a.zarr", "0.5", axes=[{"name": "c"}, *SPACE[::-1]])
    with pytest.warns(ClstreamWarning, match="the axis 'z' in another place"):
        assert axes_of("a.zarr") == [(name, None, None, None) for name in "czyx"]


def test_a_coarser_level_does_not_silently_stand_for_the_image():
    write_image("a.zarr")
    shutil.rmtree("a.zarr/0")
    with pytest.warns(ClstreamWarning, match="lacks its finest level"):
        assert axes_of("a.zarr") == axes_of("a.zarr::/1")
    with pytest.raises(InputError, match="has no array '/0'"):
        cs.open("a.zarr", resolution=0)


def test_a_plate_and_a_well_name_their_images():
    write_group("p.zarr", plate={"wells": [{"path": "A/1"}, {"path": "B/2"}]})
    for well in ("A/1", "B/2"):
        write_group(f"p.zarr/{well}", well={"images": [{"path": "0"}, {"path": "1"}]})
        for field in "01":
            write_image(f"p.zarr/{well}/{field}")
    with pytest.raises(InputError, match=r"A/1/0, A/1/1, B/2/0, B/2/1\. .* 'p\.zarr::/A/1/0'"):
        cs.open("p.zarr")
    with pytest.raises(InputError, match=r"images: 0, 1\. .* 'p\.zarr::/B/2/0'"):
        cs.open("p.zarr::/B/2")
    assert cs.open("p.zarr::/B/2/1").shape == VALUES.shape


def test_a_converted_file_opens_if_it_has_one_series():
    write_group("a.zarr", **{"bioformats2raw.layout": 3})
    write_image("a.zarr/0")
    assert open_source("a.zarr", resolution=1).name == "a.zarr::/0/1"
    write_image("a.zarr/1")
    with pytest.raises(InputError, match="several images: 0, 1"):
        cs.open("a.zarr")


def test_a_config_picks_a_level():
    write_image("a.ome.zarr")
    config = {"inputs": {"a": {"path": "a.ome.zarr", "resolution": 1}}, "outputs": {"a": "a.npy"}}
    Path("job.yaml").write_text(json.dumps(config))
    cs.run("job.yaml")
    np.testing.assert_array_equal(np.load("a.npy"), VALUES[..., ::2, ::2])
