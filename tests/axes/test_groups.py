"""Groups along an axis, against xarray's."""

import h5py
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import clstream as cs
from clstream.errors import InputError

pytestmark = pytest.mark.slow


def series(calendar, step="5D"):
    times = xr.date_range("1999-11-20", periods=200, freq=step, calendar=calendar)
    values = np.random.default_rng(0).normal(size=(3, 200, 4)).astype("f4")
    values[0, ::7, 1] = np.nan
    coords = {"time": times, "lon": [10.0, 20, 30, 40]}
    return xr.DataArray(values, coords, ("lat", "time", "lon"), "t", {"units": "K"})


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day", "julian", "all_leap"])
@pytest.mark.parametrize("part", ["year", "month", "season", "dayofyear", "hour"])
def test_parts_of_dates_in_a_file(calendar, part, in_empty_folder):
    field = series(calendar, "126h")
    field.to_netcdf("t.nc")
    found = cs.groupby_reduce(cs.open("t.nc::/t"), f"time.{part}", "nanmean")
    expected = field.groupby(f"time.{part}").mean()
    assert found.attrs == {"units": "K"}
    xr.testing.assert_allclose(found.to_xarray().compute(), expected, atol=1e-6)
    found.store("out.nc::/t")
    with xr.open_dataset("out.nc") as file:
        xr.testing.assert_allclose(file.t, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("calendar", "days"),
    [
        ("gregorian", [1, 365]),
        ("proleptic_gregorian", [1, 365]),
        ("365_day", [1, 365]),
        ("366_day", [365, 366]),
    ],
)
def test_the_other_names_of_calendars(calendar, days):
    times = [364, 365], {"units": "days since 2001-01-01", "calendar": calendar}
    x = cs.zeros(2).with_metadata(dims=["time"], coords={"time": times})
    assert cs.groupby_reduce(x, "time.dayofyear", "sum").coordinate("dayofyear").tolist() == days


def test_a_tuple_groups_the_combinations_that_occur():
    field = series("noleap")
    found = cs.groupby_reduce(field, ("time.year", "time.month"), "nanmax")
    assert_array_equal(found.compute(), field.resample(time="MS").max())
    assert found.dims == ("lat", "year_month", "lon")
    assert found.coordinate("year_month")[:3].tolist() == ["1999-11", "1999-12", "2000-01"]


def test_positions_without_a_label_belong_to_no_group():
    x, by = np.int16([5, 6, 7, 8]), [2.5, np.nan, 2.5, -1]
    assert cs.groupby_reduce(x, by, "sum").compute().tolist() == [8, 12]
    assert_array_equal(cs.groupby_reduce(x, by, "max", expand=True), [7, np.nan, 7, 8])
    assert np.isnan(cs.groupby_reduce(x, [np.nan] * 4, "sum", expand=True).compute()).all()


def test_labels_with_a_name_find_their_axis():
    field = series("standard")[:, :4]
    by = xr.DataArray(list("abba"), dims="lon", name="basin")
    found = cs.groupby_reduce(field, by, "sum")
    assert found.dims == ("lat", "time", "basin")
    assert_allclose(found, field.groupby(by).sum(skipna=False), atol=1e-6)


@pytest.mark.parametrize("chunks", [(1, 6, 8), (7, 3, 8), (200, 2, 2), None])
@pytest.mark.parametrize("groups", [2, 12, 70])
def test_a_file_is_read_once_whatever_the_groups(chunks, groups, in_empty_folder):
    rng = np.random.default_rng(0)
    values, by = rng.integers(0, 99, (200, 6, 8), "i2"), rng.integers(0, groups, 200)
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=chunks, compression=chunks and "gzip")
    sums = cs.groupby_reduce(cs.open("x.h5::/x"), by, "sum")
    report = sums.store("sums.npy", device_memory="64KiB")
    assert_array_equal(np.load("sums.npy"), [values[by == g].sum(0) for g in np.unique(by)])
    assert report.bytes_read == values.nbytes


@pytest.fixture(scope="module")
def thirty_years(tmp_path_factory):
    """A file with a gzip chunk for each day. Planning reads none, so only one is written."""
    path, days = tmp_path_factory.mktemp("years") / "t.nc", 10_958
    with h5py.File(path, "w") as file:
        shape = days, 721, 1440
        file.create_dataset("t", shape, "f4", chunks=(1, 721, 1440), compression="gzip")[0] = 1
    times = np.arange(days), {"units": "days since 1991-01-01"}
    return cs.open(f"{path}::/t").with_metadata(dims=["time", "y", "x"], coords={"time": times})


@pytest.mark.parametrize(("func", "q", "most"), [("nanmean", None, 1), ("nanpercentile", 90, 2)])
@pytest.mark.parametrize("card", [{}, {"cpu": False, "transfer": "pinned", "threads": 16}])
def test_plans_for_each_day_of_the_year(thirty_years, func, q, most, card, limit):
    limit(**card)
    days = cs.groupby_reduce(thirty_years, "time.dayofyear", func, q=q)
    plan = days.plan(device_memory="4GiB", host_memory="4GiB")
    assert days.shape == (366, 721, 1440)
    assert len(thirty_years) <= plan.chunks_decoded <= most * len(thirty_years)
    assert max(plan.planned_device_bytes, plan.planned_host_bytes) <= 4 << 30


@pytest.mark.parametrize(
    ("by", "func", "keywords", "message"),
    [
        ("time.mnth", "mean", {}, "Did you mean 'month'"),
        ("lon.month", "mean", {}, "not dates"),
        ("lat", "mean", {}, "has no coordinates"),
        ("time.month", "meen", {}, "Did you mean 'mean'"),
        ("time.month", "quantile", {}, "needs q"),
        ("time.month", "mean", {"q": 0.5}, "takes no q"),
        ("time.month", "mean", {"axis": 0}, "along another"),
        ([1, 2], "mean", {}, "by has 2 labels"),
        ([[1, 2, 3]], "mean", {}, "needs one axis"),
    ],
)
def test_mistakes(by, func, keywords, message):
    with pytest.raises(InputError, match=message):
        cs.groupby_reduce(series("noleap"), by, func, **keywords)


def test_labels_that_fit_two_axes_need_one_named():
    with pytest.raises(InputError, match="Say which axis"):
        cs.groupby_reduce(np.zeros((2, 2)), [0, 1], "sum")
