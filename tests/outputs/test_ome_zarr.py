"""OME-Zarr outputs, judged by yaozarrs and read by ngff-zarr."""

import shutil
from fractions import Fraction
from itertools import count
from pathlib import Path

import ngff_zarr
import numpy as np
import pytest
import tifffile
import yaozarrs
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.measure import regionprops_table
from storing import leftovers, noise, stop_after

import clstream as cs
from clstream import api
from clstream.config import ConfigJob, Workflow
from clstream.options import Options
from clstream.storage.zarr import ome_sink

pytestmark = pytest.mark.usefixtures("in_empty_folder")
VALUES = noise((2, 11, 45, 70)) * 600
LABELS = noise((11, 45, 70), "uint32") * 1000
STORE, CELLS = "o.ome.zarr", "o.ome.zarr::/labels/cells"


@pytest.fixture
def image(in_empty_folder):
    np.save("in.npy", VALUES)
    return cs.open("in.npy").with_metadata(
        dims=["c", "z", "y", "x"],
        coords={"c": ["DAPI", "GFP"]},
        spacing=(None, 2, 0.5, 0.5),
        spacing_units=(None, "um", "µm", "micron"),
    )


@pytest.fixture
def labels(in_empty_folder):
    np.save("labels.npy", LABELS)
    return cs.open("labels.npy")


def levels_of(inner=""):
    yaozarrs.validate_zarr_store(STORE)
    return ngff_zarr.from_ngff_zarr(f"{STORE}{inner}").images


def check_means(levels, values):
    """Each level is the mean of pairs of the one before."""
    for level in levels:
        for axis in np.flatnonzero(np.not_equal(level.data.shape, values.shape)):
            starts = np.arange(0, values.shape[axis], 2)
            ones = np.ones(values.shape)
            values = np.add.reduceat(values * ones, starts, axis) / np.add.reduceat(
                ones, starts, axis
            )
        values = np.rint(values) if level.data.dtype.kind in "iu" else values
        assert_allclose(level.data, values, rtol=1e-6 * (level.data.dtype.kind == "f"))


def positions(level, name):
    length = level.data.shape[list(level.dims).index(name)]
    return level.translation[name] + level.scale[name] * np.arange(length)


@pytest.mark.parametrize("largest_block", [1, 3000, 1 << 25])
@pytest.mark.parametrize(
    "settings",
    [{}, {"ome_version": "0.4", "compression": "blosc"}, {"shards": (1, 4, 16, 32)}],
    ids=str,
)
def test_levels_are_means_however_many_are_streamed(
    settings, largest_block, image, monkeypatch, tile_limit
):
    monkeypatch.setattr(ome_sink, "_LARGEST_BLOCK", largest_block)
    tile_limit(5000)
    report = image.store(STORE, chunks=(1, 4, 8, 8), **settings)
    assert (report.passes, report.bytes_read) == (1, VALUES.nbytes)
    levels = levels_of()
    assert [x.data.shape[1:] for x in levels] == [
        *((11, 45, 70), (11, 23, 35), (11, 12, 18), (6, 6, 9), (3, 3, 5))
    ]
    check_means(levels, VALUES)
    assert levels[0].scale == {"c": 1, "z": 2, "y": 0.5, "x": 0.5}
    assert {levels[0].axes_units[name] for name in "zyx"} == {"micrometer"}
    assert Path(STORE, ".zattrs").exists() == ("ome_version" in settings)
    channels = ngff_zarr.from_ngff_zarr(STORE).metadata.omero.channels
    assert [channel.label for channel in channels] == ["DAPI", "GFP"]
    assert_array_equal(cs.open(STORE, resolution=3).sel(c="GFP"), levels[3].data[1])
    assert image.store(STORE, chunks=(1, 4, 8, 8), **settings).bytes_written == 0
    assert not leftovers(Path())


@pytest.mark.parametrize("axis", range(3))
def test_every_level_lines_up_with_the_finest(axis):
    """An image whose values are its positions has them at every level, also once it is cropped."""
    ramp = np.indices((32, 64, 64))[axis] * [1.0, 0.25, 0.25][axis]
    x = cs.asarray(ramp).with_metadata(spacing=(1, 0.25, 0.25))
    x.store("whole.ome.zarr")
    part = cs.open("whole.ome.zarr")[8:, 16:, 32:]
    cs.store(cs.Output(part, STORE, pyramid_levels=5), cs.Output((part * 4).astype("u1"), CELLS))
    for inner, factor in (("", 1), ("/labels/cells", 4)):
        levels = levels_of(inner)
        assert len(levels) == 5
        for level in levels:
            line = np.moveaxis(np.asarray(level.data), axis, 0)[:, 0, 0]
            assert_array_equal(line / factor, positions(level, "zyx"[axis]))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint32", "int64", "float32", "float64"])
def test_types_and_default_chunks(dtype):
    values = noise((700, 1100), dtype)
    cs.asarray(values).store(STORE)
    levels = levels_of()
    assert [(x.data.shape, x.data.chunksize) for x in levels[::2]] == [
        ((700, 1100), (512, 512)),
        ((175, 275), (175, 275)),
    ]
    if dtype == "bool":
        assert levels[2].data.dtype == "uint8"
        assert_array_equal(levels[2].data, values[::4, ::4])
    else:
        check_means(levels, values)


@pytest.mark.windows
@pytest.mark.parametrize("dtype", ["int64", "uint64"])
def test_means_of_the_largest_integers_are_exact(dtype):
    ends = np.iinfo(dtype)
    values = np.random.default_rng(0).integers(ends.min, ends.max, (8, 8), dtype)
    values[:2, :2], values[-1, -1] = ends.max, ends.max - 1
    cs.asarray(values).store(STORE, pyramid_levels=2, fill_value=ends.max - 1)
    sums = values.astype(object).reshape(4, 2, 4, 2).sum((1, 3))
    expected = [[round(Fraction(total, 4)) for total in row] for row in sums]
    expected[-1][-1] = ends.max - 1
    assert zarr.open_array(STORE, path="1")[...].tolist() == expected


@pytest.mark.parametrize("version", ["0.4", "0.5"])
@pytest.mark.parametrize("together", [True, False])
def test_labels_follow_their_image(together, version, image, labels):
    outputs = [cs.Output(image, STORE, pyramid_levels=3, ome_version=version)]
    outputs += [cs.Output(labels, CELLS), cs.Output(labels > 5, f"{STORE}::/labels/mask")]
    for group in [outputs] if together else [[output] for output in outputs]:
        cs.store(*group)
    attrs = zarr.open_group(f"{STORE}/labels").attrs
    assert attrs.get("ome", attrs)["labels"] == ["cells", "mask"]
    levels = levels_of("/labels/cells")
    assert len(levels) == 3
    assert levels[0].scale == {"z": 2, "y": 0.5, "x": 0.5}
    assert_array_equal(levels[2].data, LABELS[:, ::4, ::4])
    assert cs.store(*outputs).bytes_written == 0
    assert cs.store(*outputs, overwrite=True).bytes_written
    assert_array_equal(cs.open(CELLS), LABELS)
    check_means(levels_of(), VALUES)


@pytest.mark.parametrize("name", ["ngff04.zarr", "ngff05.zarr"])
def test_labels_join_the_store_that_they_are_made_from(name, data):
    shutil.copytree(data / name, name, copy_function=shutil.copyfile)
    for folder in [Path(name), *Path(name).rglob("*/")]:
        folder.chmod(0o755)
    x = cs.open(name)
    (x > x.mean()).store(f"{name}::/labels/bright")
    yaozarrs.validate_zarr_store(name)
    image, found = (ngff_zarr.from_ngff_zarr(p).images for p in (name, f"{name}/labels/bright"))
    assert len(image) == len(found)
    assert_array_equal(found[0].data, image[0].data > image[0].data.mean())


@pytest.mark.parametrize("axes", ["yx", "zyx"])
def test_axes_without_names_count_as_space(axes):
    cs.asarray(noise((2, 5, 6)[-len(axes) :])).store(STORE)
    assert tuple(levels_of()[0].dims) == tuple(axes)


def test_a_new_image_keeps_what_suits_it(image, labels):
    cs.store(cs.Output(image, STORE, pyramid_levels=2), cs.Output(labels, CELLS))
    with pytest.warns(cs.ClstreamWarning, match="plain Zarr"):
        labels[0].store(f"{STORE}::/extra")
    with pytest.raises(cs.ClstreamError, match="already exists"):
        (image // 2).store(STORE, pyramid_levels=2)
    (image // 2).store(STORE, pyramid_levels=2, overwrite=True)
    check_means(levels_of(), VALUES // 2)
    assert_array_equal(cs.open(CELLS), LABELS)
    assert_array_equal(cs.open(f"{STORE}::/extra"), LABELS[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("x.store(STORE, pyramid_levels=3, overwrite=True)", "'cells'.* 2 levels"),
        ("x[:, 1:].store(STORE, pyramid_levels=2, overwrite=True)", "another grid"),
        ("x.store(STORE, pyramid_levels=2, ome_version='0.4', overwrite=True)", "mix"),
        ("x.store(STORE + '::/0', overwrite=True)", "part of the image"),
        ("y.store(CELLS + '/1', overwrite=True)", "part of the image"),
        ("y.store(STORE + '::/labels')", "part of the image"),
        ("y[1:].store(CELLS + '2')", "'z' has 10 elements"),
        ("y.with_metadata(spacing=9).store(CELLS + '2')", "beyond the image"),
        ("y.store(CELLS + '2', pyramid_levels=4)", "4 levels"),
        ("cs.open(STORE).store(STORE, overwrite=True, pyramid_levels=2)", "never writes"),
        ("x.store('n.zarr', pyramid_levels=2)", "no pyramid_levels"),
        ("x.T.store('n.ome.zarr', pyramid_levels=2)", r"axes are \(x, y, z, c\)"),
        ("x.store('n.ome.zarr', pyramid_levels=0)", "from 1 up"),
        ("x.store('n.ome.zarr', ome_version='0.3')", "'0.5' or '0.4'"),
        ("x.store('n.ome.zarr', ome_version='0.4', shards=64)", "no shards"),
    ],
)
def test_refusals_leave_the_store_as_it_was(call, message, image, labels):
    cs.store(cs.Output(image, STORE, pyramid_levels=2), cs.Output(labels, CELLS))
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
    with pytest.raises(cs.ClstreamError, match=message):
        eval(call, globals(), {"x": image, "y": labels})
    assert before == {path: path.stat().st_mtime_ns for path in Path().rglob("*")}


@pytest.mark.parametrize("values", [noise((2, 3, 4, 5)), noise((6,)), noise((4, 4), "c8")])
def test_what_ome_cannot_describe_stays_a_plain_array(values):
    with pytest.warns(cs.ClstreamWarning, match="plain Zarr"):
        cs.asarray(values).store(STORE)
    assert_array_equal(zarr.open_array(STORE)[...], values)
    cs.asarray(LABELS).store(STORE, overwrite=True)
    assert_array_equal(levels_of()[0].data, LABELS)


@pytest.mark.parametrize("damaged", [None, "0", "1"])
def test_an_interrupted_pyramid_is_absent_and_then_continued(
    damaged, image, tile_limit, monkeypatch
):
    monkeypatch.setattr(ome_sink, "_LARGEST_BLOCK", 4096)
    tile_limit(4096)
    output = cs.Output(image, STORE, chunks=(1, 4, 8, 8))
    with monkeypatch.context() as patch:
        # Tiles that overtake each other would leave write units half done, more or fewer by chance.
        patch.setattr("clstream.runtime.scheduler._threads", lambda *_: 0)
        stop_after(api.job([output], {}, Options(threads=1, queues=1)), VALUES.nbytes // 2)
    assert not Path(STORE).exists()
    if damaged:
        next(Path(f"{STORE}.partial").glob(f"*/content/{damaged}/c/0/0/0/0")).write_bytes(b"x")
    assert 0 < cs.store(output).bytes_written < 0.6 * VALUES.nbytes
    check_means(levels_of(), VALUES)
    Path(STORE, "3/c/0/0/0/0").unlink()
    with pytest.raises(cs.ClstreamError, match="files are missing"):
        cs.store(output)


@pytest.mark.parametrize("renames", range(1, 9))
def test_a_stop_while_an_image_is_exchanged_is_mended_by_the_next_run(
    renames, image, labels, monkeypatch
):
    cs.store(cs.Output(image, STORE, pyramid_levels=3), cs.Output(labels, CELLS))
    output, calls, rename = cs.Output(image // 2, STORE, pyramid_levels=3), count(1), Path.replace

    def stopping(old, new):
        if ".partial/" not in str(new) or "replaced" in str(new):
            assert next(calls) != renames, "stopped"
        return rename(old, new)

    with monkeypatch.context() as patch, pytest.raises(AssertionError, match="stopped"):
        patch.setattr(Path, "replace", stopping)
        cs.store(output, overwrite=True)
    cs.store(output, overwrite=True)
    check_means(levels_of(), VALUES // 2)
    assert_array_equal(cs.open(CELLS), LABELS)


def test_missing_and_huge_values_in_means():
    values = np.float32([[np.nan, 100, 100, 100], [100] * 4])
    cs.asarray(values).store(STORE, dtype="i2", fill_value=-9999, pyramid_levels=2)
    assert_array_equal(cs.open(STORE, resolution=1), [[np.nan, 100]])
    cs.asarray(values * 3e36).store(STORE, pyramid_levels=2, overwrite=True)
    assert_array_equal(cs.open(STORE, resolution=1), (values * 3e36)[:1, ::2])


@pytest.mark.parametrize(
    ("step", "place"),
    [
        ("cs.asarray(x.to_xarray() > 5)", (4, 8)),
        ("cs.pad(x, 2)", (3, 7)),
        ("cs.flip(cs.roll(cs.shift(x, 0.5), 1, 0), 1)", (4, 8)),
        ("cs.zoom(x, 2, mode='nearest', grid_mode=True)", (3.875, 7.875)),
        ("x.repeat(2, 0)", (3.875, 8)),
        ("cs.downscale_local_mean(x, (2, 4))", (4.25, 8.75)),
        ("x.with_metadata(spacing=1)", (8, 16)),
    ],
)
def test_a_crop_keeps_its_place_through_steps(step, place, image):
    image.store("whole.ome.zarr")
    eval(step, {"cs": cs, "x": cs.open("whole.ome.zarr")[0, 0, 8:, 16:]}).store(STORE)
    assert tuple(levels_of()[0].translation.values()) == place


def test_one_config_goes_from_a_channel_to_labels_and_a_table():
    nuclei = np.zeros((12, 80, 96), "u2")
    nuclei[2:6, 10:30, 10:30] = nuclei[6:11, 50:70, 40:80] = 1000
    sizes = {"PhysicalSizeZ": 2.0, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.5}
    metadata = {"axes": "CZYX", "Channel": {"Name": ["GFP", "DAPI"]}, **sizes}
    channels = np.stack([noise(nuclei.shape), nuclei])
    tifffile.imwrite("in.ome.tif", channels, metadata=metadata, compression="zlib")
    places = {"inputs.raw": "in.ome.tif", "outputs.nuclei.path": STORE}
    places |= {"outputs.labels.path": CELLS, "outputs.table": "o.csv"}
    changes = [f"{key}={Path(path).absolute()}" for key, path in places.items()]
    config = Path(__file__).parents[2] / "configs" / "ome.yaml"
    ConfigJob(Workflow(config, changes)).run()
    found = levels_of("/labels/cells")
    assert len(levels_of()) == len(found) == 5
    check_means(levels_of(), nuclei)
    smooth = ndimage.gaussian_filter(nuclei.astype("f4"), (0.25, 1, 1))
    labels = ndimage.label(smooth > threshold_otsu(smooth))[0]
    assert_array_equal(found[0].data, labels)
    right = regionprops_table(labels, properties=["area", "centroid"], spacing=(2, 0.5, 0.5))
    table = np.loadtxt("o.csv", delimiter=",", skiprows=1)
    assert_allclose(table[:, 1:5].T, list(right.values()))
