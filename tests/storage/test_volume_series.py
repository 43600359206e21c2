"""Imaris and BigDataViewer files, which have a dataset for each time and channel, are one array."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import ndimage
from storage.reading import assert_holds, noise

import clstream as cs
from clstream.config import ConfigJob, Workflow
from clstream.errors import InputError, JobError
from clstream.storage.inspect import list_arrays
from clstream.storage.sources import open_source

VALUES = noise((3, 2, 6, 20, 30)) * 500
LEVELS = [VALUES, VALUES[..., ::2, ::2]]

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def describe(group, **attrs):
    for name, value in attrs.items():
        group.attrs[name] = np.frombuffer(str(value).encode(), "S1")


def write_imaris(levels=LEVELS, histograms=True):
    with h5py.File("a.ims", "w") as file:
        for level, values in enumerate(levels):
            for t, c in np.ndindex(values.shape[:2]):
                name = f"DataSet/ResolutionLevel {level}/TimePoint {t}/Channel {c}"
                group, padded = file.create_group(name), np.pad(values[t, c], (0, 5), "edge")
                group.create_dataset("Data", data=padded, chunks=(4, 8, 16), compression="gzip")
                describe(
                    group, **{f"ImageSize{a}": values.shape[2 + i] for i, a in enumerate("ZYX")}
                )
                if histograms:
                    group["Histogram"] = np.zeros(256, "u8")
        info = file.create_group("DataSetInfo")
        lows, highs = {"ExtMin0": -5, "ExtMin1": 0, "ExtMin2": 1}, (10, 5, 13)
        extent = lows | {f"ExtMax{i}": high for i, high in enumerate(highs)}
        describe(info.create_group("Image"), X=30, Y=20, Z=6, Unit="um", **extent)
        for number, name in enumerate(["DAPI", "β-actin"]):
            describe(info.create_group(f"Channel {number}"), Name=name)
        times = {f"TimePoint{t + 1}": f"2020-01-01 00:0{t}:00.500" for t in range(3)}
        describe(info.create_group("TimeInfo"), **times)


def write_bigdataviewer(times="<first>4</first><last>6</last>", kind="range", tiles=(0, 0)):
    with h5py.File("a.h5", "w") as file:
        for t, c in np.ndindex(VALUES.shape[:2]):
            for level, values in enumerate(LEVELS):
                name = f"t{t + 4:05}/s{c:02}/{level}/cells"
                file.create_dataset(name, data=values[t, c].view("i2"), chunks=(4, 8, 8))
        file["s00/resolutions"] = file["s01/resolutions"] = [[1.0, 1, 1], [2, 2, 1]]
    setups = "".join(
        f"<ViewSetup><id>{c}</id><name>view {c}</name><size>30 20 6</size>"
        "<voxelSize><unit>µm</unit><size>0.5 0.25 2</size></voxelSize>"
        f"<attributes><channel>{c}</channel><tile>{tile}</tile></attributes></ViewSetup>"
        for c, tile in enumerate(tiles)
    )
    Path("a.xml").write_text(
        f"<?xml version='1.0' encoding='UTF-8'?><!-- {'.' * 2000} --><SpimData version='0.2'>"
        "<BasePath type='relative'>.</BasePath><SequenceDescription>"
        "<ImageLoader format='bdv.hdf5'><hdf5 type='relative'>a.h5</hdf5></ImageLoader>"
        f"<ViewSetups>{setups}<Attributes name='channel'>"
        "<Channel><id>0</id><name>DAPI</name></Channel>"
        "<Channel><id>1</id><name>β-actin</name></Channel></Attributes></ViewSetups>"
        f"<Timepoints type='{kind}'>{times}</Timepoints></SequenceDescription></SpimData>"
    )


@pytest.fixture(params=["a.ims", "a.xml"])
def image(request):
    write_imaris() if request.param == "a.ims" else write_bigdataviewer()
    return request.param


@pytest.mark.parametrize("level", [0, 1])
def test_values_axes_and_spacing(image, level):
    x, expected = cs.open(image, resolution=level), LEVELS[level]
    assert x.dims == tuple("tczyx")
    interval = 60 if image == "a.ims" else None
    assert x.spacing == (interval, None, 2, 0.25 * 2**level, 0.5 * 2**level)
    assert x.spacing_units[2:] == ("micrometer",) * 3
    assert x.coordinate("c").tolist() == ["DAPI", "β-actin"]
    found = cs.maximum_filter(x, (1, 1, 3, 3, 3)).compute(device_memory="32KiB")
    expected = ndimage.maximum_filter(expected, (1, 1, 3, 3, 3))
    np.testing.assert_array_equal(found, expected, strict=True)


def test_regions_and_listing(image):
    source = open_source(image)
    assert_holds(source, VALUES.view(source.dtype))
    assert list_arrays(image)[-1][:2] == (image, VALUES.shape)
    with pytest.raises(InputError, match="to 1"):
        cs.open(image, resolution=2)


def test_a_config_takes_a_level_and_a_channel(image):
    Path("job.yaml").write_text(
        f"inputs: {{x: {{path: {image}, resolution: 1}}}}\n"
        "steps: {y: 'x[:, 1]'}\noutputs: {y: out.npy}\n"
    )
    ConfigJob(Workflow(Path("job.yaml"), (), {})).run()
    np.testing.assert_array_equal(np.load("out.npy"), LEVELS[1][:, 1])


def test_an_absent_volume_is_refused_only_where_it_is_needed(image):
    with h5py.File(image.replace("xml", "h5"), "r+") as file:
        if image == "a.ims":
            del file[name := "DataSet/ResolutionLevel 0/TimePoint 2/Channel 1"]
            file[name] = h5py.ExternalLink("gone.h5", "/x")
        else:
            del file["t00006/s01"]
    x = cs.open(image)
    np.testing.assert_array_equal(x[:2].compute(), VALUES[:2])
    with pytest.raises(InputError, match=r"has no data for \[2:3, 1:2"):
        cs.plan(x.max())


def test_a_changed_file_is_noticed(image):
    x = cs.open(image)
    with Path(image).open("ab") as file:
        file.write(b" ")
    with pytest.raises(JobError, match="has changed"):
        x.compute()


def test_imaris_datasets_are_read_as_before():
    write_imaris()
    found = cs.open("a.ims::/DataSet/ResolutionLevel 0/TimePoint 1/Channel 0/Data")
    np.testing.assert_array_equal(found.compute(), VALUES[1, 0])
    write_imaris([VALUES[:1, :1]], histograms=False)
    assert cs.open("a.ims").shape == VALUES.shape[2:]
    write_imaris([VALUES[:1, :1]])
    assert cs.open("a.ims").shape == (1, 1, *VALUES.shape[2:])


@pytest.mark.parametrize(
    ("kind", "times"),
    [
        ("pattern", "<integerpattern>4-6:2</integerpattern>"),
        ("pattern", "<integerpattern>4, 6</integerpattern>"),
        ("list", "<id>4</id><id>6</id>"),
    ],
)
def test_the_times_that_the_xml_lists(kind, times):
    write_bigdataviewer(times, kind)
    np.testing.assert_array_equal(cs.open("a.xml").compute(), VALUES[::2])


def test_tiles_are_images_of_their_own():
    write_bigdataviewer(tiles=(0, 1))
    with pytest.raises(InputError, match="holds 2 arrays"):
        cs.open("a.xml")
    location = list_arrays("a.xml")[1].location
    np.testing.assert_array_equal(cs.open(location).compute(), VALUES[:, 1:])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("bdv.hdf5", "bdv.n5", "keeps its data as 'bdv.n5'"),
        ("a.h5", "b.h5", r"b\.h5, which is missing"),
        ("</SpimData>", "", "truncated or damaged"),
        ("<first>4", "<first>four", "truncated or damaged"),
    ],
)
def test_an_xml_that_cannot_be_followed_is_refused(old, new, words):
    write_bigdataviewer()
    Path("a.xml").write_text(Path("a.xml").read_text().replace(old, new))
    with pytest.raises(InputError, match=words):
        cs.open("a.xml")


def test_volumes_of_different_shapes_are_refused():
    write_bigdataviewer()
    with h5py.File("a.h5", "r+") as file:
        del file["t00005/s00/0/cells"]
        file["t00005/s00/0/cells"] = np.zeros((6, 20, 31), "i2")
    with pytest.raises(InputError, match="t00005/s00/0/cells is 6 x 20 x 31"):
        cs.open("a.xml")
