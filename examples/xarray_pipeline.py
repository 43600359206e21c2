"""Smoothing the anomalies of a chunked xarray field that has a land mask."""

import numpy as np
import xarray as xr
from scipy import ndimage

import clstream as cs

SIGMA = (0, 1.5, 1.5)


def sea_temperature():
    """Stands in for `xr.open_dataset(path, chunks={"time": 6}).sst`."""
    time = np.arange("2020-01", "2022-01", dtype="datetime64[M]").astype("datetime64[ns]")
    lat, lon = np.arange(-88, 90, 4), np.arange(0, 360, 4)
    noise = np.random.default_rng(0).normal(size=(len(time), len(lat), len(lon)))
    values = (300 - abs(lat[:, None]) / 3 + noise).astype("float32")
    sst = xr.DataArray(values, {"time": time, "lat": lat, "lon": lon}, name="sst")
    return sst.where((abs(sst.lat) > 30) | (abs(sst.lon - 100) > 40)).chunk(time=6, lon=30)


def main():
    sst = sea_temperature()

    # Longitude wraps around, and `skipna` keeps the coast from spreading into the sea.
    modes = ("nearest", "nearest", "wrap")
    x = cs.asarray(sst)
    smooth = cs.gaussian_filter(x - x.mean(axis=0), SIGMA, mode=modes, skipna=True)

    # Back in xarray, with its coordinates, and still lazy.
    anomaly = sst.copy(data=smooth.to_dask())
    tropics = anomaly.sel(lat=slice(-20, 20)).std(["lat", "lon"]).compute()
    print(f"In the tropics, smoothed anomalies vary by {float(tropics.mean()):.3f} K.")

    whole = sst.values.astype(float) - sst.values.mean(axis=0, dtype=float)
    sea = np.isfinite(whole)
    total = ndimage.gaussian_filter(np.where(sea, whole, 0), SIGMA, mode=modes)
    weight = ndimage.gaussian_filter(sea.astype(float), SIGMA, mode=modes)
    np.testing.assert_allclose(anomaly, total / np.where(sea, weight, np.nan), atol=1e-4)
    print("The result matches SciPy.")


if __name__ == "__main__":
    main()
