"""A pattern of files in any format is one array, on a new axis or along one that they have."""

from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from scipy import ndimage
from storage.reading import noise

import clstream as cs
from clstream.config import ConfigJob, Workflow
from clstream.errors import InputError
from clstream.graph.nodes import ordered
from clstream.storage.inspect import list_arrays

VALUES = noise((11, 20, 30))

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def write(year, days=range(365), scale=0.5, lat=(0, 1, 2), axes="time lat lon", **changes):
    """Write a packed year whose times count from its own start."""
    with netCDF4.Dataset(f"tas_{year}.nc", "w") as file:
        for name, values in {"time": days, "lat": lat, "lon": range(3)}.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name)[:] = values
        file["time"].units = changes.get("epoch", f"days since {year}-01-01")
        file["time"].calendar = changes.get("calendar", "noleap")
        tas = file.createVariable("tas", "i2", axes.split(), fill_value=-1, zlib=True)
        tas.setncatts({"scale_factor": scale, "add_offset": 250.0, "source": "model", "year": year})
        tas.units = changes.get("units", "K")
        tas.set_auto_maskandscale(False)
        tas[:] = noise(tas.shape, "i2", year) - 1


def loaded(years):
    return [xr.load_dataset(f"tas_{year}.nc").tas for year in years]


@pytest.mark.parametrize("scales", [(0.5, 0.5, 0.5), (0.5, 0.5, 0.25), (1.0, 0.5, 0.25)])
def test_files_join_along_time_with_their_own_epochs_and_packing(scales):
    years = (1999, 2000, 2001)
    for year, scale in zip(years, scales, strict=True):
        write(year, scale=scale)
    x, expected = cs.open("tas_*.nc::/tas", along="time"), xr.concat(loaded(years), "time")
    assert (x.dims, x.attrs) == (expected.dims, {"source": "model", "units": "K"})
    assert x.coordinate("time").tolist() == expected.time.values.tolist()
    np.testing.assert_array_equal(x.compute(device_memory="32KiB"), expected)
    stacked = cs.open("tas_*.nc::/tas")
    assert stacked.dims == ("dim_0", *expected.dims)
    assert stacked.coordinate("lat").tolist() == [0, 1, 2]
    np.testing.assert_array_equal(stacked.compute(device_memory="32KiB"), loaded(years))
    stored = cs.open("tas_*.nc::/tas", along="time", decode=False)
    assert (stored.dtype, "scale_factor" in stored.attrs) == ("i2", len(set(scales)) == 1)


def test_files_that_are_packed_alike_share_their_steps():
    steps = []
    for years in (range(2000, 2002), range(2002, 2012)):
        for year in years:
            write(year)
        for along in ("time", None):
            steps.append(len(ordered([cs.open("tas_*.nc::/tas", along=along)._node])))
    assert len(set(steps)) == 1


def test_a_config_joins_files_and_never_writes_to_one():
    for year in (2000, 2001):
        write(year)
    text = "inputs: {x: {path: 'tas_*.nc::/tas', along: time}}\noutputs: {x: 'out.nc::/tas'}\n"
    Path("job.yaml").write_text(text)
    ConfigJob(Workflow(Path("job.yaml"), (), {})).run()
    xr.testing.assert_equal(xr.load_dataset("out.nc").tas, xr.concat(loaded((2000, 2001)), "time"))
    with pytest.raises(InputError, match="never writes to what it reads"):
        cs.open("tas_*.nc::/tas", along="time").store("tas_2001.nc::/all")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"lat": (0, 1)}, "is 365 x 2 x 3, but"),
        ({"lat": (0, 1, 5)}, "has other coordinates on 'lat'"),
        ({"axes": "time lon lat"}, "has the axes time, lon, lat"),
        ({"units": "degC"}, "is in 'degC'"),
        ({"calendar": "360_day"}, "has no times on 'time' that can follow"),
        ({"epoch": "days since 2001-12-31"}, "do not start after those in .*tas_2001"),
        ({"epoch": "days since 1990-01-01"}, "do not start after"),
    ],
)
def test_the_file_that_does_not_fit_is_named(changes, words):
    for year in (2000, 2001):
        write(year)
    write(2002, **changes)
    with pytest.raises(InputError, match=rf"tas_2002\.nc::/tas {words}"):
        cs.open("tas_*.nc::/tas", along="time")


@pytest.mark.parametrize(
    ("year", "days", "words"),
    [(2002, range(365), r"jump between .*2000.* and .*2002"), (2001, [0, 1, 1], "within .*2001")],
)
def test_doubtful_times_get_a_warning(year, days, words):
    write(2000)
    write(year, days)
    with pytest.warns(cs.ClstreamWarning, match=words):
        assert cs.open("tas_*.nc::/tas", along="time").shape[0] == 365 + len(days)


def test_along_names_an_axis_even_of_one_file():
    write(2000)
    assert cs.open("tas_2000.nc::/tas", along="time").shape == (365, 3, 3)
    assert cs.open("tas_*.nc::/tas").shape == (1, 365, 3, 3)
    with pytest.raises(InputError, match="Did you mean 'time'"):
        cs.open("tas_*.nc::/tas", along="tme")
    assert "tas_2000.nc::/tas" in list_arrays("tas_*.nc::/tas")[0].location


def save_hdf5(name, plane):
    with h5py.File(name, "w") as file:
        file.create_dataset("x", data=plane, chunks=(8, 8), compression="gzip")


@pytest.mark.parametrize(
    ("suffix", "save", "settings"),
    [
        ("npy", np.save, {}),
        ("npy", lambda name, plane: np.save(name, np.asfortranarray(plane)), {}),
        ("h5", save_hdf5, {}),
        ("zarr", lambda name, plane: zarr.create_array(name, data=plane), {}),
        ("bin", lambda name, plane: plane.tofile(name), {"shape": (20, 30), "dtype": "u2"}),
    ],
)
def test_any_format_gains_a_first_axis_in_natural_order(suffix, save, settings, tile_limit):
    for index, plane in enumerate(VALUES):
        save(f"z{index}.{suffix}", plane)
    tile_limit(500)
    found = cs.maximum_filter(cs.open(f"z*.{suffix}", **settings), 3).compute()
    np.testing.assert_array_equal(found, ndimage.maximum_filter(VALUES, 3), strict=True)


def test_single_numbers_and_a_gap_in_the_names():
    for number in (0, 1, 2, 4):
        np.save(f"t{number}.npy", np.float32(number))
    with pytest.warns(cs.ClstreamWarning, match=r"jump from t2\.npy to t4\.npy"):
        assert cs.open("t*.npy").compute().tolist() == [0, 1, 2, 4]


def test_tiff_stacks_join_along_an_axis_and_lose_a_spacing_that_differs():
    for index, part in enumerate((VALUES[:5], VALUES[5:])):
        metadata = {"axes": "ZYX", "PhysicalSizeZ": 2, "PhysicalSizeX": 1 + index}
        tifffile.imwrite(f"part{index}.ome.tif", part, metadata=metadata)
    x = cs.open("part*.tif", along="z")
    assert x.spacing == (2, None, None)
    np.testing.assert_array_equal(x.compute(), VALUES)


def test_files_that_include_each_other_are_refused():
    save_hdf5("scan_1.h5", VALUES[0])
    with h5py.File("scan_0.h5", "w") as file:
        file["x"] = h5py.ExternalLink("scan_1.h5", "/x")
    with pytest.raises(InputError, match=r"scan_0\.h5::/x already includes other files"):
        cs.open("scan_*.h5::/x")
