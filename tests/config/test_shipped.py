"""Each config in configs/, on its own data and on a real file, against the CPU libraries."""

import csv
import re
import runpy
import shlex
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from cases import case
from click.testing import CliRunner
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from skimage.exposure import rescale_intensity
from skimage.filters import threshold_otsu
from skimage.measure import regionprops_table
from skimage.morphology import disk, remove_small_objects
from skimage.restoration import richardson_lucy
from skimage.segmentation import relabel_sequential, watershed
from skimage.transform.radon_transform import _get_fourier_filter

import clstream as cs
from clstream.cli import main
from clstream.config import ConfigJob, Workflow

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    shutil.copytree(ROOT / "configs", folder / "configs")
    (folder / "examples").mkdir()
    runpy.run_path(shutil.copy(ROOT / "examples/make_data.py", folder / "examples"), {}, "__main__")
    return folder


@pytest.fixture(params=["made", case("real", is_extra=True)])
def run(request, clone, tmp_path):
    """Runs a config as it is, or pointed at a real file under a cap that forces many tiles.

    Gives the inputs as h5py reads them, the output's file, and the printed values.
    """

    def run(name, real_file, cap):
        path = clone / "configs" / f"{name}.yaml"
        workflow = Workflow(path)
        config = workflow.config
        [(stored, output)] = [item for item in config.outputs.items() if item[1].path != "print"]
        result, _, dataset = output.path.partition("::")
        result = path.parent / result
        inputs = {key: entry.path.split("::") for key, entry in config.inputs.items()}
        if request.param == "real":
            source, result = request.getfixturevalue("data") / real_file, tmp_path / result.name
            inputs = {key: (source, inner) for key, (_, inner) in inputs.items()}
            assignments = [f"inputs.{key}={source}::{inner}" for key, (_, inner) in inputs.items()]
            assignments += [f"outputs.{stored}={result}::{dataset}", f"options.device_memory={cap}"]
            workflow = Workflow(path, assignments)
        report = ConfigJob(workflow).run()
        if request.param == "real":
            assert report.tiles >= 8 * report.passes
            assert 0 < report.peak_device_bytes <= workflow.options.device_memory
        arrays = [read(path.parent / file, inner) for file, inner in inputs.values()]
        return arrays, result, report.values

    return run


def read(path, dataset):
    with h5py.File(path) as file:
        return file[dataset][()]


def absorption(frames, flats, darks):
    flat, dark = flats.mean(0, float), darks.mean(0, float)
    return -np.log(np.maximum((frames - dark) / np.maximum(flat - dark, 1), 1e-6))


def test_every_config_has_a_test():
    assert all(f"test_{path.stem}" in globals() for path in (ROOT / "configs").glob("*.yaml"))


def test_ome(clone):
    cs.run(clone / "configs" / "ome.yaml")
    folder, size = clone / "examples" / "data", (0.29, 0.26, 0.26)
    nuclei = tifffile.imread(folder / "cells.ome.tif")[0]
    assert nuclei.dtype == np.uint16
    smooth = ndimage.gaussian_filter(nuclei.astype("f4"), np.divide(0.5, size))
    labels = zarr.open_array(folder / "cells.ome.zarr/labels/nuclei/0")[...]
    assert np.mean(labels != ndimage.label(smooth > threshold_otsu(smooth))[0]) < 1e-5
    np.testing.assert_array_equal(zarr.open_array(folder / "cells.ome.zarr/0"), nuclei)
    areas = np.loadtxt(folder / "cells.csv", delimiter=",", skiprows=1)[:, 1]
    np.testing.assert_allclose(areas, np.bincount(labels.ravel())[1:] * np.prod(size))


def test_wells(clone, monkeypatch):
    monkeypatch.chdir(clone)
    [line] = re.findall(r"#   clstream (.*)", Path("configs/wells.yaml").read_text())
    assert CliRunner().invoke(main, shlex.split(line)).exit_code == 0
    rows = list(csv.DictReader(Path("examples/data/wells.csv").read_text().splitlines()))
    assert len(rows) == 6
    for row in rows:
        image = Path(row["image"])
        smooth = ndimage.gaussian_filter(tifffile.imread(image).astype("f4"), 1.5)
        labels, count = ndimage.label(smooth > threshold_otsu(smooth))
        stored = read(image.parent / "labels" / f"{image.stem}.h5", "labels")
        np.testing.assert_array_equal(stored, labels)
        assert int(row["count"]) == count
        assert float(row["coverage"]) == pytest.approx(np.mean(labels > 0))


def test_tomography(run):
    inputs, result, values = run("tomography", "tooth.h5", "1MiB")
    expected = ndimage.gaussian_filter(ndimage.median_filter(absorption(*inputs), 3), (0, 1.5, 1.5))
    np.testing.assert_allclose(read(result, "absorption"), expected, rtol=0, atol=2e-6)
    assert values["peak"] == pytest.approx(expected.max(), rel=1e-6)


def phase_retrieved(transmission):
    padded = np.pad(transmission, ((0, 0), (32, 32), (32, 32)), "edge")
    rows, columns = (np.fft.fftfreq(length, 6.5e-6) for length in padded.shape[1:])
    gain = 1 / (1 + np.pi * 6.2e-11 * 0.05 * 100 * (rows[:, None] ** 2 + columns**2))
    return np.fft.ifft2(np.fft.fft2(padded) * gain).real[:, 32:-32, 32:-32]


def check_slices(name, retrieved, is_real, clone, tmp_path, request):
    """Compare with the same steps in NumPy and scikit-image, and the centre with another method."""
    scan = (
        request.getfixturevalue("data") / "tooth.h5" if is_real else clone / "examples/data/scan.h5"
    )
    names = {"raw": "data", "flats": "data_white", "darks": "data_dark", "theta": "theta"}
    settings = [f"inputs.{key}={scan}::/exchange/{inner}" for key, inner in names.items()]
    settings += [f"outputs.grey={tmp_path}/out.h5::/slices", "options.device_memory=16MiB"]
    found = ConfigJob(Workflow(clone / f"configs/{name}.yaml", settings)).run().values["center"]
    raw, flats, darks, theta = (read(scan, f"exchange/{inner}") for inner in names.values())

    median, dark = ndimage.median_filter(raw, (1, 3, 3)), darks.mean(0, float)
    clean = np.where(raw.astype(float) - median > 8000, median, raw)
    values = -np.log(np.maximum(retrieved((clean - dark) / (flats.mean(0, float) - dark)), 0.001))
    # The centre of mass runs along a sine around the centre of rotation.
    width, radians = raw.shape[2], np.deg2rad(theta)
    masses = values.sum(1) @ np.arange(width) / values.sum((1, 2))
    sines = np.c_[np.ones(len(theta)), np.cos(radians), np.sin(radians)]
    assert abs(found - np.linalg.lstsq(sines, masses)[0][0]) < 0.5

    order, even = values.argsort(0, kind="stable"), np.empty_like(values)
    np.put_along_axis(even, order, ndimage.median_filter(np.sort(values, 0), (1, 1, 21)), 0)

    def reconstructed(sinogram):
        """scikit-image takes no centre, so this back-projects what its filter gives."""
        gains = _get_fourier_filter(2048, "ramp")[:, 0]
        filtered = np.fft.fftshift(np.fft.ifft(np.fft.fft(sinogram, 2048) * gains).real, 1)
        y, x = np.indices((width, width)) - width // 2
        total = sum(
            np.interp(found + x * np.cos(t) - y * np.sin(t), np.arange(-1024, 1024), line)
            for t, line in zip(radians, filtered, strict=True)
        )
        return total * (np.hypot(x, y) <= width // 2) * np.pi / (2 * len(theta))

    rows = [0, raw.shape[1] // 2]
    slices = np.stack([reconstructed(even[:, row]) for row in rows])
    right = rescale_intensity(slices, tuple(np.percentile(slices[1], [0.1, 99.9])), (0, 255))
    grey = read(tmp_path / "out.h5", "slices")
    assert grey.dtype == np.uint8
    # Values that differ only by rounding may swap their ranks, which moves a few pixels further.
    assert np.percentile(np.abs(grey[rows] - right), 99.9) < 0.55
    assert np.abs(grey[rows] - right).max() < 1


@pytest.mark.parametrize("is_real", [False, case(True, is_extra=True)])
def test_reconstruction(is_real, clone, tmp_path, request):
    check_slices("reconstruction", np.asarray, is_real, clone, tmp_path, request)


@pytest.mark.parametrize("is_real", [False, case(True, is_extra=True)])
def test_paganin(is_real, clone, tmp_path, request):
    check_slices("paganin", phase_retrieved, is_real, clone, tmp_path, request)


def test_lattice(clone):
    cs.run(clone / "configs/lattice.yaml", device_memory="8MiB")
    raw, psf = (read(clone / "examples/data/lattice.h5", name) for name in ("data", "psf"))
    sharp, projection = (
        read(clone / "examples/data/lattice_out.h5", name) for name in ("sharp", "projection")
    )
    matrix = [[1, 0, 0], [0, 1, 0], [-0.3 * np.cos(np.deg2rad(31.8)) / 0.104, 0, 1]]
    for stack, found in zip(np.maximum(raw - 100.0, 0), sharp, strict=True):
        deskewed = ndimage.affine_transform(stack, matrix, output_shape=(24, 48, 121), order=1)
        right = richardson_lucy(deskewed, psf / psf.sum(), 10, clip=False)
        assert np.abs(found - right).max() < 0.55
        assert right.max() > 3 * deskewed.max()
    np.testing.assert_array_equal(projection, sharp.max(1))


def test_nexus(run):
    (stack, key), result, values = run("nexus", "k11-18014.nxs", "1MiB")
    frames = stack[key == 0]
    median = ndimage.median_filter(frames, (1, 3, 3))
    is_outlier = frames.astype(int) - median > 3000
    assert is_outlier.any()
    expected = absorption(np.where(is_outlier, median, frames), stack[key == 1], stack[key == 2])
    low, high = np.percentile(expected, [0.1, 99.9])
    assert [values["low"], values["high"]] == pytest.approx([low, high], abs=1e-6)
    scaled = read(result, "absorption")
    assert scaled.dtype == np.uint8
    # Rounded to the nearest level, from float32.
    assert np.abs(scaled - rescale_intensity(expected, (low, high), (0, 255))).max() < 0.501


def test_microscopy(run):
    [raw], result, values = run("microscopy", "ilastik_cells.h5", "1MiB")
    smooth = ndimage.gaussian_filter(ndimage.white_tophat(raw.squeeze(), 41).astype(float), 2)
    threshold = threshold_otsu(smooth)
    assert values["threshold"] == pytest.approx(threshold, rel=1e-6)
    # Within rounding of the threshold either answer is right, and an opening keeps order.
    least, most = (ndimage.binary_opening(smooth > threshold + d, disk(2)) for d in (1e-4, -1e-4))
    mask = read(result, "mask")
    assert np.all((least <= mask) & (mask <= most))
    assert 0.02 < values["coverage"] == pytest.approx(mask.mean())


def test_pores(clone):
    values = ConfigJob(Workflow(clone / "configs/pores.yaml")).run().values
    data = clone / "examples/data"
    smooth = ndimage.gaussian_filter(read(data / "rock.h5", "data").astype(float), 1)
    labels = read(data / "pores.h5", "labels")
    # Within rounding of the threshold either answer is right.
    least, most = (
        remove_small_objects(smooth < threshold_otsu(smooth) + d, max_size=8) for d in (-0.1, 0.1)
    )
    assert np.all((least <= (labels > 0)) & ((labels > 0) <= most))
    expected, count = ndimage.label(labels)
    np.testing.assert_array_equal(labels, expected)
    assert 50 < values["count"] == count
    assert 0.05 < values["porosity"] == pytest.approx(np.mean(labels > 0))
    table = np.genfromtxt(data / "pores.csv", delimiter=",", names=True)
    np.testing.assert_array_equal(table["num_pixels"], np.bincount(labels.ravel())[1:])


@pytest.mark.parametrize(
    ("is_real", "clumps", "nuclei"), [(False, 15, 24), case(True, 15, 22, is_extra=True)]
)
def test_nuclei(is_real, clumps, nuclei, clone, tmp_path, request):
    assignments = [f"outputs.labels={tmp_path}/out.h5::/x", f"outputs.table={tmp_path}/out.csv"]
    assignments += [f"outputs.raw={tmp_path}/raw.zarr"]
    path = clone / "examples/data/nuclei/stack-1.tif"
    if is_real:
        path = request.getfixturevalue("data") / "nuclei.tif"
        assignments += [f"vars.stack={path}", "steps.voxel=[0.29, 0.26, 0.26]"]
        assignments += ["options.device_memory=32MiB"]
    raw = tifffile.imread(path)
    values = ConfigJob(Workflow(clone / "configs/nuclei.yaml", assignments)).run().values
    labels = read(tmp_path / "out.h5", "x")
    assert (ndimage.label(labels)[1], values["count"]) == (clumps, nuclei)

    voxel, smooth = (0.29, 0.26, 0.26), ndimage.gaussian_filter(raw.astype(float), 2)
    mask = np.stack([ndimage.binary_fill_holes(plane) for plane in smooth > threshold_otsu(smooth)])
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask, voxel), 2)
    peaks = (depth == ndimage.maximum_filter(depth, 29)) & (depth > 1)
    markers, _ = ndimage.label(ndimage.binary_dilation(peaks, iterations=3))
    split = remove_small_objects(watershed(-depth, markers, mask=mask), max_size=2000)
    # The oracle works in double precision, so a few elements fall on the other side of a boundary.
    assert np.mean(labels != relabel_sequential(split)[0]) < 1e-4

    properties = ["label", "area", "centroid", "intensity_mean"]
    columns = regionprops_table(labels, raw, properties, spacing=voxel).values()
    table = np.loadtxt(tmp_path / "out.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(table.T, list(columns), rtol=1e-12)


def test_climate(run):
    [temperature], result, values = run("climate", "nrcan_gridded.nc", "512KiB")
    land = np.isfinite(temperature)
    assert 0.2 < land.mean() < 0.95
    masked = np.ma.masked_invalid(temperature.astype(float))
    anomaly = masked - masked.mean(0)
    total, weight = (
        ndimage.gaussian_filter(part, (0, 2, 2), mode="nearest")
        for part in (anomaly.filled(0), land.astype(float))
    )
    # The mean is a float32 near 280 K, which is good to 2e-5.
    with xr.open_dataset(result) as file:
        assert list(file.anomaly.indexes) == ["time", "lat", "lon"]
        assert file.time.dtype.kind == "M"
        np.testing.assert_allclose(file.anomaly, total / np.where(land, weight, np.nan), atol=2e-5)
    np.testing.assert_allclose(values["yearly"], anomaly.mean((1, 2)), atol=2e-5)


def climatology_of(snow):
    """These are the results of climatology.yaml, as a user of xarray would write them."""
    months, years = snow.groupby("time.month"), snow.groupby("time.year")
    return {
        "monthly": months.mean(),
        "anomaly": (months - months.mean()).drop_vars("month"),
        "peak": years.max(),
        "peak_day": years.map(lambda year: year.argmax("time") + 1),
    }


@pytest.mark.parametrize("is_real", [False, case(True, is_extra=True)])
@pytest.mark.parametrize("way", ["config", "to_xarray"])
def test_climatology(way, is_real, clone, tmp_path, request):
    path = clone / "examples/data/snow.nc"
    path = request.getfixturevalue("data") / "canesm_snow.nc" if is_real else path
    with xr.open_dataset(path) as file:
        expected = climatology_of(file.prsn.load())
    locations = {name: f"{tmp_path}/out.nc::/{name}" for name in expected}
    if way == "config":
        assignments = [f"outputs.{name}.path={location}" for name, location in locations.items()]
        assignments += [f"inputs.snow={path}::/prsn", "options.device_memory=512KiB"]
        ConfigJob(Workflow(clone / "configs/climatology.yaml", assignments)).run()
    else:
        lazy = climatology_of(cs.open(f"{path}::/prsn").to_xarray())
        assert all(isinstance(result.data, cs.Array) for result in lazy.values())
        cs.store(*(cs.Output(lazy[name], locations[name]) for name in lazy))
    with xr.open_dataset(tmp_path / "out.nc") as file:
        for name, right in expected.items():
            # xarray adds up in float32, so its means are good to about a millionth.
            tolerance = 2e-6 * float(expected["monthly"].max()) * ("peak" not in name)
            xr.testing.assert_allclose(file[name], right, rtol=tolerance and 1e-7, atol=tolerance)


def test_own_kernel(run):
    [raw], result, _ = run("own_kernel", "tooth.h5", "256KiB")
    even = 2 * np.sqrt(ndimage.median_filter(raw, (1, 1, 3)).astype(float) / 4 + 0.375)
    padded = np.pad(even, [(0, 0), (2, 2), (2, 2)], "edge")
    windows = sliding_window_view(padded, (5, 5), (1, 2))
    weights = np.exp(-0.5 * ((windows - even[..., None, None]) / 3) ** 2)
    expected = np.average(windows, (3, 4), weights)
    np.testing.assert_allclose(read(result, "denoised"), expected, rtol=2e-6)
