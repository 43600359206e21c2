"""Jobs with each kind of pass and of output, which an archive holds stopped and finished."""

from contextlib import suppress

import numpy as np
import tifffile
import xarray as xr
from scipy import ndimage
from storing import at_tiles, read

LIMITS = {"largest_tile": 512, "largest_in_memory": 0}
"""With these, each pass has several tiles and keeps its arrays in scratch."""
STOPS = {"early": 0.4, "late": 0.85}
"""A job is stopped after this share of its tiles."""
INPUTS = {"image": "../../../image.ome.tif", "field": "../../../field.nc::/field"}
PIPELINES = {
    "objects": (
        {
            "labels": "label(image > threshold_otsu(image))[0]",
            "table": "regionprops_table(labels, image, ['label', 'area', 'intensity_max'])",
        },
        {
            "image": {"path": "out.ome.zarr", "chunks": 8},
            "labels": {"path": "out.ome.zarr::/labels/spots", "chunks": 8},
            "table": "out.csv",
        },
    ),
    "watershed": (
        {
            "depth": "distance_transform_edt(image > 500)",
            "split": "watershed(-depth, label(depth > 2)[0], mask=depth > 0)",
        },
        {"split": "out.ome.tif"},
    ),
    "list": (
        {"lines": "persist(sort(image, axis=0))", "places": "argwhere(lines % 7 == 0)"},
        {"places": "places.npy", "lines": "out.tif"},
    ),
    "groups": (
        {
            "monthly": "groupby_reduce(field, 'time.month', 'nanmean')",
            "anomaly": "field - groupby_reduce(field, 'time.month', 'nanmean', expand=True)",
        },
        {"monthly": "out.nc::/monthly", "anomaly": "out.nc::/anomaly"},
    ),
    "lines": (
        {
            "sums": "cumsum(persist(cumsum(image, axis=0)), axis=2)",
            "y": "sums % percentile(image, 90, method='lower')",
        },
        {"y": {"path": "out.zarr", "chunks": 4, "compression": "gzip"}},
    ),
    "transforms": (
        {"y": "fft.rfft(persist(fft.rfft(image, axis=0)).real, axis=1)"},
        {"y": "out.h5::/y"},
    ),
    "slices": (
        {"y": "iradon(persist(zoom(image, (1, 0.75, 1), order=1)))"},
        {"y": "slices/*.tif"},
    ),
    "wide sums": ({"y": "uniform_filter(image, (1, 1, 151))"}, {"y": "out.raw"}),
    "counts": ({"y": "image - 400.0"}, {"y": {"path": "out.npy", "dtype": "uint8"}}),
}


class _Stop(Exception):
    pass


def write_inputs(folder):
    smooth = ndimage.gaussian_filter(np.random.default_rng(0).random((12, 16, 16)), 1.5)
    image = np.uint16(1000 * (smooth - smooth.min()) / np.ptp(smooth))
    sizes = {f"PhysicalSize{axis}": size for axis, size in zip("ZYX", (2, 0.5, 0.5), strict=True)}
    tifffile.imwrite(folder / "image.ome.tif", image, metadata={"axes": "ZYX", **sizes})
    days = ("time", np.arange(0.0, 120, 10), {"units": "days since 2000-01-01"})
    field = xr.DataArray(np.float32(image), {"time": days}, ("time", "y", "x"), "field")
    field.to_netcdf(folder / "field.nc", engine="h5netcdf")


def stop_at_tile(job, number):
    def stop():
        raise _Stop

    with suppress(_Stop):
        job.run([at_tiles({number: stop})])
        raise AssertionError("The job ended before it was stopped.")


def values_in(folder, output):
    location = folder / (output if isinstance(output, str) else output["path"])
    return (
        np.loadtxt(location, delimiter=",", skiprows=1)
        if location.suffix == ".csv"
        else read(location)
    )
