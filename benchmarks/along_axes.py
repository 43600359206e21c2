"""Time sorts beside CuPy's, and climatologies beside xarray with dask and flox.

A sort counts the time of its kernels alone. A climatology goes from a NetCDF file to memory.
"""

import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from statistics import median

import click
import h5py
import numpy as np
import xarray as xr
from ceilings import seconds
from on_device import kernel_seconds

import clstream as cs

GRID = 721, 1440
OPTIONS = {"sync": False, "progress": False}


def cupy_seconds(name, data, axis):
    import cupy

    x = cupy.asarray(data)

    def run():
        getattr(cupy, name)(x, axis=axis)
        cupy.cuda.Device().synchronize()

    run()
    return median(seconds(run) for _ in range(3))


def compare_lines(side):
    volume = np.random.default_rng(0).random((side // 2, side, side), "f4")
    jobs = [
        ("sort", volume, 0),
        ("sort", volume, 2),
        ("sort", (volume * 65535).astype("u2"), 0),
        ("sort", volume.reshape(32, -1), 0),
        ("sort", volume.reshape(-1, side**2)[:128], 1),
        ("argsort", volume[: side // 4], 0),
        ("cumsum", volume, 0),
        ("cumsum", volume, 2),
    ]
    for name, data, axis in jobs:
        ours = kernel_seconds(getattr(cs, name)(data, axis))
        line = f"{name} of {data.shape} {data.dtype} on axis {axis}: {ours * 1e3:.1f} ms"
        if find_spec("cupy"):
            theirs = cupy_seconds(name, data, axis)
            line += f"; CuPy {theirs * 1e3:.1f} ms, which is {theirs / ours:.1f} times as long"
        print(line, flush=True)
    part = volume[:, :8]
    np.testing.assert_array_equal(cs.sort(volume, 0).compute(**OPTIONS)[:, :8], np.sort(part, 0))


def write_days(path, days, chunks):
    """Write temperatures with a seasonal cycle and noise, as a reanalysis has."""
    rng = np.random.default_rng(0)
    lat, lon = np.linspace(90, -90, GRID[0]), np.arange(GRID[1]) / 4
    season = np.sin(np.arange(days, dtype="f4") * np.float32(2 * np.pi / 365.25))[:, None, None]
    noise = rng.random(GRID, "f4"), rng.random((days, 1, GRID[1]), "f4")
    latitude = cs.deg2rad(lat.astype("f4")[:, None])
    weather = (cs.asarray(noise[0]) + noise[1]) % 1 * 4
    field = 260 + 30 * cs.cos(latitude) + 15 * cs.sin(latitude) * season + weather
    times = np.arange(days), {"units": "days since 1991-01-01", "calendar": "standard"}
    coords = {"time": times, "lat": lat, "lon": lon}
    field = field.with_metadata(dims=list(coords), coords=coords)
    field.store(f"{path}::/t2m", chunks=chunks, compression="gzip", level=1, **OPTIONS)
    with h5py.File(path) as file:
        stored = file["t2m"].id.get_storage_size()
    print(f"\n{days} days in chunks of {chunks}: {stored / 2**30:.1f} GiB of gzip", flush=True)


def timed(title, function, repeats):
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        runs.append(time.perf_counter() - start)
    print(f"  {title}: " + ", ".join(f"{run:.2f} s" for run in runs), flush=True)
    return min(runs), np.asarray(result)


def by_groups(path, by, func, **keywords):
    x = cs.open(f"{path}::/t2m")
    return cs.groupby_reduce(x, by, func, **keywords).compute(**OPTIONS)


def through_xarray(path, by):
    return cs.open(f"{path}::/t2m").to_xarray().groupby(by).mean().compute()


def with_flox(path):
    with xr.open_dataset(path, chunks={"time": 31, "lat": -1, "lon": -1}) as file:
        return file.t2m.groupby("time.month").mean().compute()


def compare_climatologies(path, days, repeats):
    write_days(path, days, (1, *GRID))
    ours, found = timed("monthly mean", lambda: by_groups(path, "time.month", "nanmean"), repeats)
    if find_spec("flox"):
        theirs, expected = timed("xarray, dask and flox", lambda: with_flox(path), 1)
        np.testing.assert_allclose(found, expected, rtol=1e-5)
        print(f"  clstream is {theirs / ours:.1f} times as fast")
    timed("monthly mean through to_xarray", lambda: through_xarray(path, "time.month"), 1)
    timed("day-of-year mean", lambda: by_groups(path, "time.dayofyear", "nanmean"), 1)
    timed("the same through to_xarray", lambda: through_xarray(path, "time.dayofyear"), 1)
    timed(
        "day-of-year 90th percentile",
        lambda: by_groups(path, "time.dayofyear", "percentile", q=90),
        1,
    )
    timed("place of each year's maximum", lambda: by_groups(path, "time.year", "argmax"), 1)
    path.unlink()
    write_days(path, days, (min(days, 100), 103, 120))
    timed("monthly mean", lambda: by_groups(path, "time.month", "nanmean"), 1)


@click.command(help=__doc__)
@click.option("--side", default=1024, help="The sorted volume is side/2 x side x side.")
@click.option("--days", default=4000)
@click.option("--only", multiple=True, type=click.Choice(["lines", "groups"]))
@click.option("--repeats", default=2)
@click.option("--folder", type=Path, help="Where the file goes. It takes about 10 GiB.")
def main(side, days, only, repeats, folder):
    if only != ("groups",):
        compare_lines(side)
    if only != ("lines",):
        with tempfile.TemporaryDirectory(dir=folder) as name:
            compare_climatologies(Path(name, "t2m.nc"), days, repeats)


if __name__ == "__main__":
    main()
