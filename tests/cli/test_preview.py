"""`clstream preview` draws the right planes."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from matplotlib.image import imread
from scipy import ndimage
from skimage.morphology import remove_small_objects

import clstream as cs
from clstream.cli import picture, planes, selection
from clstream.execute import Job
from clstream.runtime import result_cache


@pytest.fixture
def drawn(clstream, monkeypatch):
    """The panels of the picture that a command line would save, by title."""
    figures = []
    monkeypatch.setattr(picture, "save", lambda shown, _: figures.append(picture.draw(shown)))

    def drawn(arguments):
        clstream(f"preview job.yaml {arguments} -o p.png")
        return {panel.get_title(): panel for panel in figures.pop().axes}

    return drawn


@pytest.mark.windows
def test_a_picture_is_all_that_is_written(clstream):
    clstream("preview job.yaml bright -o p.png")
    height, width, _ = imread("p.png").shape
    assert width > 2 * height > 600
    assert {path.name for path in Path().iterdir()} == {"job.yaml", "scan.h5", "p.png"}


@pytest.mark.parametrize(
    ("arguments", "title", "key"),
    [
        ("", "[3, :, :]", np.s_[3]),
        ("--index -1", "[5, :, :]", np.s_[5]),
        ("--axis 2 --index 7", "[:, :, 7]", np.s_[:, :, 7]),
        ("--axis y", "[:, 10, :]", np.s_[:, 10]),
        ("--index x=-2 --crop y=5:", "[:, 5:20, 28]", np.s_[:, 5:, 28]),
        ("--index 0=1 --crop y=2:9,x=-10:500", "[1, 2:9, 20:30]", np.s_[1, 2:9, 20:]),
    ],
)
def test_a_step_is_beside_its_input_with_colour_bars(drawn, raw, bright, arguments, title, key):
    panels = drawn(f"bright {arguments}")
    assert list(panels) == [f"raw{title}", f"bright{title}"]
    for panel, expected in zip(panels.values(), (raw, bright), strict=True):
        [image] = panel.images
        np.testing.assert_array_equal(image.get_array(), expected[key])
        assert image.colorbar


@pytest.mark.parametrize(
    ("step", "titles"),
    [
        ("raw[4:] + 1", ["raw[5, :, :]"]),
        ("raw[1] - mean(raw)", ["raw[1, :, :]"]),
        ("raw[:, 5:9]", ["raw[3, 5:9, :]"]),
        ("mean(raw, axis=2)", ["raw[:, :, 15]"]),
        ("median(raw, axis=0)", ["raw[3, :, :]"]),
        ("raw.transpose(1, 2, 0)", ["raw[:, 10, :]"]),
        ("downscale_local_mean(raw, 2)", ["raw[3, :, :]"]),
        ("raw.reshape(12, 10, 30)", []),
    ],
)
def test_the_input_shows_the_plane_that_the_step_was_made_from(drawn, step, titles):
    assert list(drawn(f"top --set 'steps.top={step}'"))[:-1] == titles


def test_ticks_show_coordinates(drawn, raw):
    coords = {"time": np.arange("2000-01", "2000-07", dtype="M8[M]")}
    coords |= {"lat": 59.5 - np.arange(20), "lon": np.arange(30) / 10}
    cs.asarray(raw).with_metadata(dims=list(coords), coords=coords).store("a.nc::/t")

    def ticks(arguments):
        [panel] = drawn(f"raw --set inputs.raw=a.nc::/t {arguments}").values()
        return {x.get_text(): x.get_position()[1] for x in panel.get_yticklabels()}

    assert ticks("--crop lat=2:") == {"45": 14.5, "50": 9.5, "55": 4.5}
    assert ticks("--axis lat") == {f"2000-0{month + 1}-01": month for month in range(6)}


def test_a_parameter_can_be_tried(drawn, bright):
    [image] = drawn("bright --set steps.gain=4")["bright[3, :, :]"].images
    np.testing.assert_array_equal(image.get_array(), 2 * bright[3])


def test_one_axis_is_a_curve(drawn, raw):
    [line] = drawn("top --set 'steps.top=raw[:, 0, 0]'")["top"].lines
    np.testing.assert_array_equal(line.get_ydata(), raw[:, 0, 0])


def test_a_long_axis_is_sampled_and_the_title_says_so(drawn, raw, monkeypatch):
    monkeypatch.setattr(selection, "MAX_SIDE", 20)
    [image] = drawn("raw")["raw[3, :, ::2]"].images
    np.testing.assert_array_equal(image.get_array(), raw[3, :, ::2])


def test_axes_are_chosen_by_name(drawn, raw):
    values = raw.reshape(3, 2, 20, 30)
    tifffile.imwrite("a.ome.tif", values, photometric="minisblack", metadata={"axes": "ZTYX"})
    panel = drawn("raw --set inputs.raw=a.ome.tif --index t=0,z=2 --crop x=4:9")
    [image] = panel["raw[z=2, t=0, x=4:9]"].images
    np.testing.assert_array_equal(image.get_array(), values[2, 0, :, 4:9])
    assert (image.axes.get_xlabel(), image.axes.get_xlim()) == ("x", (3.5, 8.5))


@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_rgb_is_drawn_in_colour(drawn, raw, planar):
    planes = raw[:3].astype("u1")
    pixels = np.moveaxis(planes, 0, -1)
    stored = pixels if planar == "contig" else planes
    tifffile.imwrite("a.tif", stored, photometric="rgb", planarconfig=planar)
    [image] = drawn("raw --set inputs.raw=a.tif")["raw"].images
    np.testing.assert_array_equal(image.get_array(), pixels)
    [image] = drawn("raw --set inputs.raw=a.tif --index s=1")["raw[s=1]"].images
    np.testing.assert_array_equal(image.get_array(), planes[1])


@pytest.mark.parametrize("step", ["raw // 2", "mean(raw, axis=2)"])
def test_an_rgba_input_stays_in_colour(drawn, raw, step):
    pixels = np.moveaxis(raw[:4].astype("u1"), 0, -1)
    np.save("a.npy", pixels)
    first, _ = drawn(f"top --set inputs.raw=a.npy --set 'steps.top={step}'").values()
    np.testing.assert_array_equal(first.images[0].get_array(), pixels[..., :3])


def test_each_label_has_its_own_colour(drawn, raw):
    panels = drawn("top --set steps.top=label(raw[0]>900)[0]")
    colours = np.asarray(panels["top"].images[0].get_array()) @ [1 << 16, 1 << 8, 1]
    labels, count = ndimage.label(raw[0] > 900)
    pairs = set(zip(labels.flat, colours.flat, strict=True))
    assert (0, 0) in pairs
    assert len(pairs) == len(np.unique(colours)) == count + 1 > 20


def test_outlines_follow_the_sides_of_the_pixels(drawn):
    mask = np.zeros((20, 30), bool)
    mask[6:8, 11] = True
    np.save("mask.npy", mask)
    Path("job.yaml").write_text("inputs: {raw: 'scan.h5::/data', mask: mask.npy}")
    [panel] = drawn("raw --overlay mask --crop y=4:12,x=10:20").values()
    [line] = panel.lines
    middles = line.get_xydata().reshape(-1, 3, 2)[:, :2].mean(axis=1)
    expected = {(11, 5.5), (11, 7.5), (10.5, 6), (10.5, 7), (11.5, 6), (11.5, 7)}
    assert set(map(tuple, middles)) == expected


def test_labels_that_touch_have_an_outline_between_them(drawn):
    labels = np.zeros((20, 30), "i4")
    labels[6, 11:13] = 1, 2
    np.save("labels.npy", labels)
    Path("job.yaml").write_text("inputs: {raw: 'scan.h5::/data', labels: labels.npy}")
    [panel] = drawn("raw --overlay labels").values()
    sides = np.concatenate([line.get_xydata() for line in panel.lines]).reshape(-1, 3, 2)
    expected = {(11, 5.5), (12, 5.5), (11, 6.5), (12, 6.5), (10.5, 6), (11.5, 6), (12.5, 6)}
    assert set(map(tuple, sides[:, :2].mean(axis=1))) == expected


@pytest.fixture
def bytes_read(monkeypatch):
    """A list of the bytes that each job has read."""
    counts = []

    def counting(*arguments, run=Job.run):
        report = run(*arguments)
        counts.append(report.bytes_read)
        return report

    monkeypatch.setattr(Job, "run", counting)
    return counts


def test_a_sweep_shares_its_passes_and_its_contrast(drawn, raw, bright, bytes_read):
    panels = drawn("bright --sweep steps.gain=2,max((1,4))")
    titles = ["raw[3, :, :]", *(f"bright[3, :, :]\ngain = {x}" for x in ("2", "max((1,4))"))]
    assert list(panels) == titles
    first, second = (panels[title].images[0] for title in titles[1:])
    np.testing.assert_array_equal(first.get_array(), bright[3])
    np.testing.assert_array_equal(second.get_array(), 2 * bright[3])
    assert first.get_clim() == second.get_clim()
    assert sum(bytes_read) < 2 * raw.nbytes


@pytest.mark.parametrize(
    ("step", "oracle"),
    [
        ("less * gain", lambda x, gain: (x.astype(int) - x.min(0)) * gain),
        (
            "rescale_intensity(raw * 1.0, (min(raw * 1.0), max(raw * 1.0)), (0, gain))",
            lambda x, gain: (x - x.min()) / np.ptp(x) * gain,
        ),
        ("raw + gain * max(raw)", lambda x, gain: x.astype(int) + gain * int(x.max())),
        ("raw[:, : min(raw) + 9] * gain", lambda x, gain: x[:, : x.min() + 9] * gain),
        (
            "remove_small_objects(raw > 700, max_size=2) + gain",
            lambda x, gain: remove_small_objects(x > 700, max_size=2) + gain,
        ),
    ],
)
def test_the_next_command_repeats_no_earlier_pass(drawn, raw, bytes_read, step, oracle):
    for gain in (2, 3):
        bytes_read.clear()
        *_, panel = drawn(f"bright --set 'steps.bright={step}' --set steps.gain={gain}").values()
        np.testing.assert_allclose(panel.images[0].get_array(), oracle(raw, gain)[3], rtol=1e-6)
        assert (sum(bytes_read) < raw.nbytes) == (gain == 3)


@pytest.mark.windows
def test_a_file_that_is_rewritten_with_its_old_size_and_time_is_read_again(drawn, raw):
    drawn("less")
    before = Path("scan.h5").stat()
    with h5py.File("scan.h5", "r+") as file:
        file["data"][0] = 0
    os.utime("scan.h5", ns=(before.st_atime_ns, before.st_mtime_ns))
    np.testing.assert_array_equal(drawn("less")["less[3, :, :]"].images[0].get_array(), raw[3])


def test_a_result_that_came_with_a_warning_warns_again(clstream):
    line = "preview job.yaml less -o p.png --set \"steps.dark=max(raw.astype('u1'))\""
    assert all("clamped" in clstream(line).stderr for _ in range(2))


def test_the_cache_stays_small_and_spares_other_files(drawn, cache_folder, monkeypatch):
    drawn("less")
    (cache_folder / "mine.result").touch()
    monkeypatch.setattr(result_cache, "CAPACITY", 0)
    drawn("raw")
    assert [path.name for path in cache_folder.iterdir()] == ["mine.result"]


@pytest.mark.parametrize(
    ("values", "limits", "caption"),
    [
        (np.full((20, 30), np.nan, "f4"), (0, 1), "float32, 600 NaN or infinite"),
        (np.zeros((20, 30), "u1"), (-1, 1), "uint8, 0 to 0"),
        (np.eye(20, dtype=bool), (-0.5, 1.5), "bool, 5.0% true"),
        (np.tile(np.int8([-3, 4]), (20, 15)), (-4, 4), "int8, -3 to 4"),
        (np.uint16([1, 2] * 299 + [1, 60000]).reshape(20, 30), (1, 2), "uint16, 1 to 60000"),
    ],
)
def test_contrast_suits_the_values(values, limits, caption):
    axes = [planes.Axis("", length, False) for length in values.shape]
    [panel] = picture.draw([planes.Plane("x", values, axes)]).axes
    assert panel.images[0].get_clim() == limits
    assert panel.texts[0].get_text() == caption


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("brigth -o p.png", "Did you mean 'bright'?"),
        ("gain -o p.png", "is a number"),
        ("top -o p.png", "no plane"),
        ("bright --index 6 -o p.png", "axis 0 has 6 planes"),
        ("bright --axis 3 -o p.png", "has 3 axes"),
        ("bright --index z=1,0=2 -o p.png", "given twice"),
        ("bright --index z:1 -o p.png", "Write 40, or z=40,t=0"),
        ("bright --index t=0 -o p.png", "no axis 't'. Give one of z, y, x"),
        ("bright --index z=0,y=0,x=0 -o p.png", "left to draw"),
        ("bright --crop y=30:40 -o p.png", "whole range is 0:20"),
        ("bright --crop y=3 -o p.png", "Write y=0:512"),
        ("bright --crop z=0:2 --index 1 -o p.png", "both give axis 0"),
        ("bright --overlay less --set steps.less=raw/2 -o p.png", "need a mask or labels"),
        ("raw --overlay top --set steps.top=raw.T>1 -o p.png", "does not lie on"),
        ("bright --sweep steps.gain -o p.png", "such as steps.sigma=1,2,4"),
        ("bright --sweep steps.gian=1,2 -o p.png", "--sweep steps.gian: job.yaml has no step"),
        ("bright --sweep steps.gain=1,two -o p.png", "--sweep steps.gain: step 'gain'"),
        ("less --sweep steps.gain=1,2 -o p.png", "the same for all these values"),
        ("bright -o scan.h5", "ends in one of .png"),
        ("bright -o absent/p.png", "no folder 'absent'"),
    ],
)
def test_a_refusal(clstream, arguments, said):
    assert said in clstream(f"preview job.yaml {arguments}", 2).stderr
