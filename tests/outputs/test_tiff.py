"""What tifffile and ImageJ find in TIFF outputs."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from storing import noise

import clstream as cs

pytestmark = pytest.mark.usefixtures("in_empty_folder")
VALUES = noise((3, 4, 2, 20, 30))
IMAGEJ = Path("/usr/share/java/ij.jar")
PROBE = """
public class Probe {
    public static void main(String[] names) {
        for (String name : names) {
            ij.ImagePlus image = new ij.io.Opener().openImage(name);
            ij.measure.Calibration c = image.getCalibration();
            int last = image.getStackIndex(image.getNChannels(), 1, image.getNFrames());
            System.out.printf(java.util.Locale.ROOT, "[%d, %d, %d, %d, %f, %f, %f, %f, %b, %d]%n",
                image.getNFrames(), image.getNSlices(), image.getNChannels(), image.getBitDepth(),
                c.frameInterval, c.pixelDepth, c.pixelHeight, c.pixelWidth,
                c.getUnit().equals("\\u00b5m"), image.getStack().getProcessor(last).get(7, 5));
        }
    }
}
"""


def hyperstack():
    np.save("in.npy", VALUES)
    return cs.open("in.npy").with_metadata(
        dims=list("tzcyx"),
        coords={"c": ["DAPI", "GFP"]},
        spacing=(30, 2, None, 0.25, 0.125),
        spacing_units=("s", "um", None, "um", "um"),
    )


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("name", ["o.tif", "o.ome.tif"])
def test_a_hyperstack_comes_back_as_it_was(name, compression, tile_limit):
    tile_limit(500)
    (x := hyperstack()).store(name, compression=compression)
    with tifffile.TiffFile(name) as file:
        assert file.series[0].axes == "TZCYX"
        assert_array_equal(file.asarray(), VALUES)
        if name == "o.tif":
            assert file.pages.first.resolution == (8, 4)
            assert file.imagej_metadata.items() >= {"spacing": 2, "finterval": 30}.items()
        else:
            pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
            assert [pixels[f"PhysicalSize{a}"] for a in "ZYX"] == [2, 0.25, 0.125]
            assert (pixels["PhysicalSizeXUnit"], pixels["TimeIncrement"]) == ("µm", 30)
            assert [channel["Name"] for channel in pixels["Channel"]] == ["DAPI", "GFP"]
    back = cs.open(name)
    assert (back.dims, back.spacing) == (x.dims, x.spacing)
    assert_array_equal(back.sel(c="GFP"), VALUES[:, :, 1])
    assert x.store(name, compression=compression).bytes_written == 0
    with pytest.raises(cs.ClstreamError, match="already exists"):
        x.with_metadata(spacing={"z": 3}).store(name, compression=compression)


@pytest.mark.skipif(not (IMAGEJ.exists() and shutil.which("java")), reason="needs ImageJ")
def test_imagej_finds_the_axes_and_the_calibration():
    x, colours = hyperstack(), noise((4, 20, 30, 3), "u1")
    x.store("a.tif")
    x.store("b.tif", compression="gzip")
    x[1, :, 0].store("c.tif")
    x.store("frames/t_*.tif", start=1)
    cs.asarray(colours).with_metadata(dims=list("zyxs")).store("d.tif")
    names = ["a.tif", "b.tif", "c.tif", "frames/t_0003.tif", "d.tif"]
    Path("Probe.java").write_text(PROBE)
    command = ["java", "-Djava.awt.headless=true", "-cp", IMAGEJ, "Probe.java", *names]
    found = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    a, b, c, frame, d = map(json.loads, found.splitlines())
    assert a == b == [3, 4, 2, 16, 30, 2, 0.25, 0.125, True, VALUES[2, 0, 1, 5, 7]]
    assert c == [1, 4, 1, 16, 0, 2, 0.25, 0.125, True, VALUES[1, 0, 0, 5, 7]]
    assert frame == [1, 4, 2, 16, 0, 2, 0.25, 0.125, True, VALUES[2, 0, 1, 5, 7]]
    assert d[:4] == [1, 4, 1, 24]
    assert d[-1] & 0xFFFFFF == int.from_bytes(colours[0, 5, 7].tobytes())


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.parametrize("name", ["o.tif", "o.ome.tif"])
@pytest.mark.parametrize(
    ("shape", "dtype", "layout"),
    [
        ((20, 30, 3), "u1", "contig"),
        ((2, 20, 30, 4), "u2", "contig"),
        ((3, 20, 30), "u1", "separate"),
    ],
)
def test_rgb_stays_rgb(shape, dtype, layout, name, compression):
    values = noise(shape, dtype)
    tifffile.imwrite("in.tif", values, photometric="rgb", planarconfig=layout)
    cs.open("in.tif").store(name, compression=compression)
    with tifffile.TiffFile(name) as file:
        assert file.pages.first.photometric == tifffile.PHOTOMETRIC.RGB
        assert_array_equal(file.asarray(), values)
    assert cs.open("in.tif").store(name, compression=compression).bytes_written == 0


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("name", ["o.tif", "o.ome.tif"])
@pytest.mark.parametrize("dtype", ["bool", "int16", "uint32", "float32"])
@pytest.mark.parametrize(
    ("axes", "shape"),
    [("czyx", (2, 3, 4, 5)), ("tczyx", (1, 2, 1, 4, 5)), ("zyx", (3, 4, 3)), ("zyx", (3, 4, 1))],
)
@pytest.mark.filterwarnings("ignore:ImageJ will lack")
def test_any_stack_reads_back_with_its_shape_and_axes(axes, shape, dtype, name, compression):
    values = noise(shape, dtype)
    x = cs.asarray(values).with_metadata(dims=list(axes), spacing={"y": 0.5, "x": 0.5})
    x.with_metadata(spacing_units={"y": "mm", "x": "mm"}).store(name, compression=compression)
    assert cs.open(name).dims == tuple(axes)
    assert_array_equal(cs.open(name).compute(), values, strict=dtype != "bool")
    assert_array_equal(tifffile.imread(name).ravel(), values.ravel())


def test_the_job_says_what_imagej_will_lack():
    x = hyperstack()
    for y in (x.transpose(0, 2, 1, 3, 4), x[:1], x.with_metadata(spacing={"x": 1e-10})):
        with pytest.warns(cs.ClstreamWarning, match="ImageJ will lack"):
            y.store("o.tif", overwrite=True)


@pytest.mark.parametrize("axes", ["YX", "ZYX"])
def test_axes_without_names_count_as_space(axes):
    cs.asarray(noise((2, 5, 6)[-len(axes) :])).store("o.ome.tif")
    with tifffile.TiffFile("o.ome.tif") as file:
        assert (file.is_ome, file.series[0].axes) == (True, axes)


def test_an_axis_with_no_spacing_gets_none():
    hyperstack()[0, :, 0].isel(y=[0, 1, 5]).store("o.tif")
    assert cs.open("o.tif").spacing == (2, None, 0.125)


def test_operands_with_different_spacings_give_none():
    x = hyperstack()[0, 0, 0]
    assert cs.stack([x, x.with_metadata(spacing={"y": 2}), x]).spacing == (None, None, 0.125)


@pytest.mark.parametrize("values", [noise((2, 3, 4, 5)), noise((4, 5), "f2")])
def test_what_ome_cannot_describe_stays_plain(values):
    with pytest.warns(cs.ClstreamWarning, match="plain TIFF"):
        cs.asarray(values).store("o.ome.tif")
    assert_array_equal(tifffile.imread("o.ome.tif"), values)


def test_a_real_hyperstack_keeps_its_calibration(data):
    cs.open(data / "imagej_hyperstack.tif").store("o.tif")
    with (
        tifffile.TiffFile(data / "imagej_hyperstack.tif") as old,
        tifffile.TiffFile("o.tif") as new,
    ):
        assert (new.series[0].axes, new.series[0].shape) == (
            old.series[0].axes,
            old.series[0].shape,
        )
        assert_allclose(new.pages.first.resolution, old.pages.first.resolution)


def test_frames_start_at_a_number():
    x = hyperstack()[:, 0, 0]
    x.store("t_*.tif", start=9998)
    assert sorted(p.name for p in Path().glob("t_*")) == [
        "t_09998.tif",
        "t_09999.tif",
        "t_10000.tif",
    ]
    assert x.store("t_*.tif", start=9998).bytes_written == 0
    assert_array_equal(cs.open("t_*.tif"), VALUES[:, 0, 0])
    with pytest.raises(cs.ClstreamError, match="no start"):
        x.store("o.tif", start=1)


def test_channels_with_different_names_still_combine():
    hyperstack().store("o.ome.tif")
    x = cs.open("o.ome.tif")
    assert_array_equal(x[:, :, :1] + x[:, :, 1:], VALUES.sum(2, keepdims=True))


@pytest.mark.parametrize("pattern", ["f_*.tif", "f_*.ome.tif"])
@pytest.mark.parametrize(
    ("dims", "shape"), [(None, (3, 5, 6, 7)), ("tzyx", (3, 5, 6, 7)), ("tzcyx", (3, 5, 2, 6, 7))]
)
def test_uncompressed_frames_of_several_pages_are_whole(pattern, dims, shape, tmp_path):
    values = np.arange(np.prod(shape), dtype="u2").reshape(shape)
    x = cs.asarray(values).with_metadata(dims=tuple(dims)) if dims else values
    cs.store(output := cs.Output(x, tmp_path / pattern))
    identifiers = set()
    for path, frame in zip(sorted(tmp_path.glob(pattern)), values, strict=True):
        with tifffile.TiffFile(path) as file:
            pages = [page.asarray() for page in file.pages]
            np.testing.assert_array_equal(pages, frame.reshape(-1, 6, 7))
            identifiers.update(re.findall('urn:uuid:[^"]+', file.ome_metadata or ""))
    assert len(identifiers) == 3 * ("ome" in pattern)
    assert cs.store(output).tiles == 0
