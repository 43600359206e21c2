"""A DataArray around a lazy array, against one around NumPy's."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import clstream as cs
from clstream.execute import Job

pytestmark = pytest.mark.slow

NAMES = {"np": np, "xr": xr, "pickle": pickle, "POINTS": xr.DataArray([1, 3, 1], dims="station")}
LAZY = """
    d.sel(time="2001", lat=slice(41, 44))
    d.sel(lat=42.2, method="nearest").sum("time")
    d.isel(lat=[3, 1], lon=[0, 4, 2], time=7)
    d.isel(lat=POINTS, lon=POINTS)
    d.where(d > 0).mean(("lat", "lon"))
    d.where(d.lat > 41, drop=True).sum("lat", min_count=2)
    d.quantile([0.1, 0.9], "time")
    d.median("time") + d.std("time", ddof=1)
    d.diff("time").cumsum("time")
    d.groupby("time.season").sum()
    d.groupby("time.month") - d.groupby("time.month").mean()
    d.groupby("time.year").quantile(0.9)
    d.groupby("time.year").map(lambda year: year.argmax("time"))
    d.resample(time="QS").max()
    d.resample(time="5D").sum()
    d.T.groupby("time.month").quantile([0.2, 0.5], skipna=False)
    d.groupby("time.month").map(lambda days: (days[::-1] * days).mean("time")[::-1])
    d.groupby("time.month").map(lambda days: days.std("time", ddof=1)[::-1, 1:].T)
    d.groupby("time.month").mean(...)
    d[:, 0, 0].groupby("time.month").count()
    xr.concat([d[:9].mean("time"), d[5:].mean("time")], "period")
    d.coarsen(time=5, lat=2).mean()
    d.coarsen(lon=2, boundary="pad").max()
    d.weighted(np.cos(np.deg2rad(d.lat))).mean(("lat", "lon"))
    xr.dot(d, d, dim="time") / 100
    d.weighted(d.lat * xr.ones_like(d.lon)).mean("lon")
    (d > 0).shift(time=1).astype("float32")
    d.shift(time=2).roll(lon=2).fillna(0).clip(0, 1)
    np.sqrt(abs(-d)).T.copy().count("lon").astype("int16")
    d.stack(cell=("lat", "lon")).sum(dtype="float32")
    d.differentiate("lat").integrate("lon")
    xr.concat([d, 2 * d], "member").mean("member")
    pickle.loads(pickle.dumps(d))
""".strip().split("\n    ")


@pytest.fixture
def field():
    values = np.random.default_rng(0).normal(size=(100, 4, 5)).astype("f4")
    values[::9, 1, 2] = np.nan
    times = xr.date_range("2000-01-01", periods=100, freq="7D", calendar="noleap")
    coords = {"time": times, "lat": np.float32([40, 42, 43, 45]), "lon": np.arange(5, dtype="f4")}
    return xr.DataArray(values, coords, tuple(coords), attrs={"units": "K"})


@pytest.mark.parametrize("expression", LAZY)
def test_a_method_stays_lazy_and_computes_numpy(expression, field, monkeypatch, tile_limit):
    with monkeypatch.context() as patch:
        patch.delattr(Job, "run")
        lazy = eval(expression, {**NAMES, "d": cs.asarray(field).to_xarray()})
    assert isinstance(lazy.data, cs.Array)
    tile_limit(500)
    computed = lazy.compute()
    assert type(computed.data) is np.ndarray
    xr.testing.assert_allclose(computed, eval(expression, {**NAMES, "d": field}), atol=2e-5)


@pytest.mark.parametrize("method", ["mean()", "sum()", "count()", "std(ddof=1)", "quantile(0.9)"])
@pytest.mark.parametrize("groups", ["groupby('time.dayofyear')", "resample(time='MS')"])
def test_xarrays_groups_share_one_read(groups, method, field, in_empty_folder):
    daily = {"zlib": True, "chunksizes": (1, 4, 5)}
    field.to_dataset(name="t").to_netcdf("t.nc", encoding={"t": daily})
    result = eval(f"d.{groups}.{method}", {"d": cs.open("t.nc::/t").to_xarray()})
    plan = cs.plan(result)
    assert plan.chunks_decoded == len(field)
    assert sum(entry["kernels"] for entry in plan.schedule) < 12


@pytest.mark.parametrize(
    "expression",
    ['d.where(d.mean("time") > 0.1, drop=True)', 'd.idxmax("time")', "d.idxmin('lat')"],
)
def test_what_decides_a_shape_or_picks_dates(expression, field):
    found = eval(expression, {"d": cs.asarray(field).to_xarray()}).compute()
    xr.testing.assert_equal(found, eval(expression, {"d": field}))


def test_weights_that_vary_along_a_kept_axis(field):
    lazy, plain = (
        d.weighted(abs(d.fillna(1))).mean("lat") for d in (cs.asarray(field).to_xarray(), field)
    )
    xr.testing.assert_allclose(lazy.compute(), plain, atol=1e-6)


def test_a_lazy_array_beside_a_data_array_warns_of_its_names(field):
    x = cs.asarray(field[:, :, :4])
    with pytest.warns(cs.ClstreamWarning, match="by position"):
        (x.to_xarray().transpose("time", "lon", "lat") - x).compute()


def test_points_are_not_taken_for_a_grid(field):
    with pytest.raises(cs.ClstreamError, match="to_xarray"):
        cs.asarray(field).isel(lat=NAMES["POINTS"], lon=NAMES["POINTS"])


def test_months_as_units_stay_numbers():
    months = [0, 1], {"units": "months since 1960-01-01"}
    x = cs.zeros(2).with_metadata(dims=["time"], coords={"time": months})
    assert x.to_xarray().time.values.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("by", "sums"),
    [
        (np.ma.array([1, 2, 9, 9], mask=[0, 0, 1, 1]), [1, 2]),
        (["a", np.nan, "b", "a"], [9, 4]),
        (["x", "y", "x", "z"], [5, 2, 8]),
        (pd.cut([1, 5, 20, 6], [0, 2, 10]), [1, 10]),
    ],
)
def test_labels_from_other_libraries(by, sums):
    x = cs.asarray([1, 2, 4, 8]).with_metadata(dims=["x"])
    assert cs.groupby_reduce(x, by, "sum").compute().tolist() == sums


def test_labels_on_other_dates_are_refused(field):
    assert len(cs.groupby_reduce(field, field.time.dt.month, "mean")) == 12
    with pytest.raises(cs.ClstreamError, match="disagree"):
        cs.groupby_reduce(field, field.time.dt.month[::-1], "mean")


def test_tensordot_serves_xarrays_dot_through_opt_einsum(field):
    weights = np.float32([[1, 2], [3, 4], [5, 6], [7, 8]])
    found = np.tensordot(cs.asarray(field).to_xarray().data, weights, ((1,), (0,)))
    np.testing.assert_allclose(found, np.tensordot(field, weights, ((1,), (0,))), atol=1e-5)


def test_it_comes_back_with_its_graph_and_xarrays_description(field, in_empty_folder):
    x = cs.asarray(field).with_metadata(spacing={"lon": 2.5})
    assert cs.asarray(x.to_xarray())._node is x._node
    monthly = x.to_xarray().isel(lon=slice(0, None, 2)).groupby("time.month").mean(keep_attrs=True)
    back = cs.asarray(monthly)
    assert (back.dims, back.attrs) == (("month", "lat", "lon"), {"units": "K"})
    assert back.spacing == (None, None, 5)
    cs.store(cs.Output(monthly, "monthly.nc::/t"))
    with xr.open_dataset("monthly.nc") as file:
        xr.testing.assert_allclose(file.t, field[..., ::2].groupby("time.month").mean(), atol=1e-6)


@pytest.mark.parametrize("is_named", [False, True])
def test_xarray_still_takes_a_plain_lazy_array(field, is_named):
    x = cs.asarray(field if is_named else field.values)
    assert_array_equal((field * x).values, field * field)
    assert_array_equal(field.where(x > 0).values, field.where(field > 0))
    assert_array_equal(field.to_dataset(name="t").where(x > 0).t.values, field.where(field > 0))
    assert_array_equal(xr.DataArray(x).values, field)
