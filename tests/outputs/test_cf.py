"""NetCDF outputs mean to xarray and to CDO what their sources do."""

import shutil
import subprocess

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import clstream as cs

pytestmark = pytest.mark.usefixtures("in_empty_folder")
needs_cdo = pytest.mark.skipif(not shutil.which("cdo"), reason="needs CDO")


def cdo(*words):
    return subprocess.run(["cdo", "-s", *words], capture_output=True, text=True, check=True).stdout


def model(path, epoch=2000, days=6, side=1):
    """A masked field on a curvilinear grid, with the bounds of its cells and days."""
    rows, columns = np.mgrid[: 5 * side + 1, : 7 * side + 1] / side
    corners = {"lat": 10 + 9 * rows + columns, "lon": 20 + 3 * columns - rows}
    values = np.random.default_rng(epoch).random((days, 5 * side, 7 * side), "f4") + rows[1:, 1:]
    values[:, 1, 2] = np.nan
    described = {"units": "K", "grid_mapping": "crs", "cell_methods": "time: mean"}
    time = {"units": f"days since {epoch}-01-01", "calendar": "noleap", "bounds": "time_bnds"}
    variables = {
        "tas": (("time", "y", "x"), values.astype("f4"), described),
        "crs": ((), np.int32(0), {"grid_mapping_name": "latitude_longitude"}),
        "time_bnds": (("time", "bnds"), np.arange(days)[:, None] + [0.0, 1]),
    }
    coords = {"time": ("time", np.arange(days) + 0.5, time), "height": ((), 2.0, {"units": "m"})}
    for (name, at), units in zip(corners.items(), ("degrees_north", "degrees_east"), strict=True):
        around = np.stack([at[:-1, :-1], at[:-1, 1:], at[1:, 1:], at[1:, :-1]], -1)
        variables[f"{name}_bnds"] = ("y", "x", "corner"), around
        coords[name] = ("y", "x"), around.mean(-1), {"units": units, "bounds": f"{name}_bnds"}
    dataset = xr.Dataset(variables, coords)
    dataset.crs.encoding["coordinates"] = None
    dataset.to_netcdf(path)
    return xr.load_dataset(path, decode_coords="all")


def loaded(path):
    return xr.load_dataset(path, decode_coords="all")


@pytest.mark.parametrize("side", [1, 20])
@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_part_keeps_all_that_describes_it(compression, side):
    source = model("in.nc", side=side)
    x = cs.open("in.nc::/tas")[[4, 1], 1:, ::-2]
    x.store("o.nc::/tas", compression=compression)
    expected = source.isel(time=[4, 1], y=slice(1, None), x=slice(None, None, -2))
    del (found := loaded("o.nc")).tas.attrs["clstream"]
    xr.testing.assert_identical(found, expected.assign_attrs(Conventions="CF-1.10"))
    assert x.store("o.nc::/tas", compression=compression).bytes_written == 0
    assert cs.open("o.nc").attrs["units"] == "K"


def test_steps_keep_what_still_holds():
    source = model("in.nc")
    x = cs.open("in.nc::/tas")
    mean = x.mean("time")
    cs.store(cs.Output(mean, "o.nc::/mean"), cs.Output(x - mean, "o.nc::/anomaly"))
    x.mean(("y", "x")).store("o.nc::/series")
    found = loaded("o.nc")
    assert set(found.coords) == set(source.coords)
    xr.testing.assert_identical(found.lat_bnds, source.lat_bnds)
    with netCDF4.Dataset("o.nc") as file:
        assert file["series"].coordinates == "height"
        assert (file["mean"].units, file["anomaly"].grid_mapping) == ("K", "crs")
        assert "units" not in file["anomaly"].ncattrs()


@pytest.mark.parametrize("step", ["x[:, 1:] - x[:, :-1]", "cs.downscale_local_mean(x, (1, 2, 2))"])
def test_coordinates_that_no_longer_hold_are_left_out_with_a_warning(step):
    model("in.nc")
    with pytest.warns(cs.ClstreamWarning, match="lacks the coordinate 'l(at|on)'"):
        eval(step, {"cs": cs, "x": cs.open("in.nc::/tas")}).store("o.nc::/y")
    assert set(loaded("o.nc").coords) == {"time", "time_bnds", "height", "crs"}


def test_two_grids_share_a_file_and_a_replaced_one_goes():
    source = model("in.nc")
    x = cs.open("in.nc::/tas")
    cs.store(cs.Output(x, "o.nc::/all"), cs.Output(x[:, 2:], "o.nc::/north"))
    assert_array_equal(loaded("o.nc").lat_2, source.lat[2:])
    x[:, 3:].store("o.nc::/north", overwrite=True)
    found = loaded("o.nc")
    assert_array_equal(found.lat_2, source.lat[3:])
    assert_array_equal(found.lat_bnds, source.lat_bnds)
    assert not [name for name in found.variables if name.endswith("_3")]


def test_bounds_are_joined_across_epochs():
    parts = [model(f"in_{year}.nc", year, days=365) for year in (2000, 2001)]
    cs.open("in_*.nc::/tas", along="time")[3:].store("o.nc::/tas")
    expected = xr.concat(parts, "time", coords="minimal", data_vars="all", compat="equals")
    xr.testing.assert_equal(loaded("o.nc"), expected.isel(time=slice(3, None)))


def test_coordinates_pass_through_xarray():
    source = model("in.nc")
    cs.asarray(source.tas).store("a.nc::/tas")
    cs.asarray(cs.open("in.nc::/tas").to_xarray().isel(y=[3, 1])).store("b.nc::/tas")
    assert_array_equal(loaded("a.nc").lat, source.lat)
    assert_array_equal(loaded("b.nc").lon, source.lon[[3, 1]])
    assert loaded("a.nc").crs.attrs == source.crs.attrs
    assert_array_equal(loaded("b.nc").lon_bnds, source.lon_bnds[[3, 1]])
    assert_array_equal(loaded("b.nc").time_bnds, source.time_bnds)
    field = cs.open("in.nc::/tas").to_xarray()
    cs.asarray(field.assign_coords(time=np.arange(6.0) + 9)).store("c.nc::/tas")
    assert "time_bnds" not in loaded("c.nc").variables


def test_coordinates_that_are_packed_differently_are_not_joined_as_stored():
    for number, scale in enumerate((1, 0.1)):
        part = xr.DataArray(np.ones(3), {"lat": ("obs", [41.0, 42, 43])}, ["obs"], "v")
        packing = {"dtype": "i2", "scale_factor": scale, "_FillValue": -1}
        part.to_netcdf(f"in_{number}.nc", encoding={"lat": packing})
    with pytest.warns(cs.ClstreamWarning, match="lacks the coordinate 'lat'"):
        cs.open("in_*.nc::/v", along="obs").store("o.nc::/v")


def test_an_output_takes_the_name_of_a_coordinate_and_spoils_nothing():
    source = model("in.nc")
    (x := cs.open("in.nc::/tas")).store("o.nc::/tas")
    x[0].store("o.nc::/lat")
    with netCDF4.Dataset("o.nc") as file:
        assert "lat_2" in file["tas"].coordinates.split()
        assert_array_equal(file["lat_2"], source.lat)
        assert_array_equal(file["lat"][:].filled(np.nan), source.tas[0])


def test_equal_times_with_other_bounds_are_another_dimension():
    source = model("a.nc")
    shutil.copy("a.nc", "b.nc")
    with netCDF4.Dataset("b.nc", "a") as file:
        file["time_bnds"][:, 0] -= 5
    cs.store(*(cs.Output(cs.open(f"{name}.nc::/tas"), f"o.nc::/{name}") for name in "ab"))
    assert_array_equal(loaded("o.nc").time_bnds, source.time_bnds)
    assert_array_equal(loaded("o.nc").time_bnds_2, loaded("b.nc").time_bnds)


def test_a_grid_mapping_needs_no_time(data):
    model("in.nc").transpose("y", "x", ...).to_netcdf("last.nc")
    cs.open("last.nc::/tas").mean("time").store("o.nc::/tas")
    cs.open(f"{data}/gridmet_tmmx.nc::/air_temperature").store("real.nc::/tas")
    for name in ("o.nc", "real.nc"):
        assert loaded(name).tas.crs.attrs["grid_mapping_name"] == "latitude_longitude"


def test_odd_attributes_and_coordinates_are_stored_or_left_out():
    attrs = {"history": "h" * 70_000, "mixed": [1, "a"], "huge": 2**70, "flag": True}
    attrs["many"] = np.arange(10_000)
    field = xr.DataArray(np.ones(4), {"k": ("x", np.ones(4, "f2"))}, ["x"], attrs=attrs)
    cs.asarray(field).store("o.nc::/v")
    found = loaded("o.nc").v
    assert (found.attrs.keys(), found.k.dtype) == ({"history", "flag", "clstream"}, "f4")
    assert found.history == attrs["history"]


@needs_cdo
@pytest.mark.parametrize("name", ["model", "era5_cities.nc", "canesm_snow.nc", "gridmet_tmmx.nc"])
def test_cdo_and_xarray_find_the_same_means_and_dates(name, request):
    variable = {"canesm_snow.nc": "prsn", "gridmet_tmmx.nc": "air_temperature"}.get(name, "tas")
    path = "in.nc" if name == "model" else str(request.getfixturevalue("data") / name)
    if name == "model":
        model(path)
    if name == "era5_cities.nc":  # CDO wants time first, and neither names nor axes for places.
        stations = xr.load_dataset(path).drop_vars("location").transpose("time", ...)
        del stations.lat.attrs["axis"], stations.lon.attrs["axis"]
        stations.to_netcdf(path := "in.nc")
    cs.open(f"{path}::/{variable}").store(f"o.nc::/{variable}", compression="gzip")
    files = (path, "o.nc")
    means = [cdo("outputf,%.8g", "-fldmean", f"-selname,{variable}", p).split() for p in files]
    assert_allclose(*np.array(means, float), rtol=1e-6, equal_nan=False)
    assert cdo("showtimestamp", path) == cdo("showtimestamp", "o.nc")
    assert cdo("griddes", f"-selname,{variable}", path) == cdo("griddes", "o.nc")
    xr.testing.assert_allclose(*(xr.load_dataset(p)[variable] for p in files), rtol=1e-6)


def test_stations_keep_their_places(data):
    cs.open(f"{data}/era5_cities.nc::/tas").sel(location=["Victoria", "Halifax"]).store(
        "o.nc::/tas"
    )
    expected = loaded(data / "era5_cities.nc").tas.sel(location=["Victoria", "Halifax"])
    xr.testing.assert_equal(loaded("o.nc").tas, expected)


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_mask_is_bytes(compression):
    source = model("in.nc")
    (cs.open("in.nc::/tas") > 3).store("o.nc::/warm", compression=compression)
    assert_array_equal(loaded("o.nc").warm, source.tas > 3, strict=True)
    assert cs.open("o.nc").dtype == bool
    with netCDF4.Dataset("o.nc") as file:
        assert file["warm"].dtype == "i1"


def test_stored_numbers_keep_their_packing_in_netcdf(data):
    place = f"{data}/gridmet_tmmx.nc::/air_temperature"
    cs.open(place, decode=False).store("o.nc::/t")
    assert_array_equal(cs.open("o.nc::/t"), cs.open(place))
    cs.open(place, decode=False).store("o.h5::/t")
    assert cs.open("o.h5::/t").attrs.keys().isdisjoint({"units", "scale_factor"})


@pytest.mark.parametrize("name", ["o.nc", "o.h5", "o.zarr"])
def test_attributes_and_spacing_are_stored(name):
    x = cs.asarray(np.ones((3, 4))).with_metadata(attrs={"units": "°C"}, spacing=(2, 0.5))
    x.store(f"{name}::/t", attrs={"levels": [1, 2]}, file_attrs={"title": "Means"})
    back = cs.open(name)
    assert (back.attrs["units"], list(back.attrs["levels"]), back.spacing) == (
        "°C",
        [1, 2],
        (2, 0.5),
    )
    if name == "o.zarr":
        assert zarr.open_group(name).attrs["title"] == "Means"
    else:
        with netCDF4.Dataset(name) as file, h5py.File(name) as same:
            assert (file.title, file["t"].units) == ("Means", "°C")
            assert ("Conventions" in same.attrs) == (name == "o.nc")


@pytest.mark.parametrize(
    ("target", "settings", "message"),
    [
        ("o.npy", {"attrs": {"a": 1}}, "no attrs"),
        ("o.tif", {"file_attrs": {"a": 1}}, "no file_attrs"),
        ("o.nc::/t", {"attrs": {"a": {"b": 1}}}, "cannot have 'a'"),
        ("o.nc::/t", {"attrs": {"clstream": "x"}}, "cannot have 'clstream'"),
        ("o.nc::/t", {"attrs": "K"}, "maps names"),
    ],
)
def test_refusals(target, settings, message):
    with pytest.raises(cs.ClstreamError, match=message):
        cs.Output(np.ones((3, 4)), target, **settings)
