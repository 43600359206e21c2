"""Names, coordinates, spacing and attributes follow each step."""

import inspect
import pickle

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import clstream as cs
from clstream.errors import InputError
from clstream.ops.registry import config_functions

VALUES = np.random.default_rng(0).random((2, 4, 6), "f4")
X = cs.asarray(VALUES).with_metadata(
    dims=("c", "y", "x"),
    coords={"c": ["DAPI", "GFP"], "y": [40.0, 30, 20, 10]},
    attrs={"units": "K", "comment": "raw"},
    spacing=(None, 2, 0.5),
    spacing_units={"y": "um", "x": "um"},
)
MEANING = {"units": "K"}


def test_an_array_without_a_description():
    x = cs.asarray(VALUES)
    assert (x.dims, x.attrs, x.spacing, x.spacing_units) == (None, {}, None, None)
    with pytest.raises(InputError, match="Its axes have no names"):
        x.sum("z")


@pytest.mark.parametrize(
    ("expression", "dims", "spacing", "attrs"),
    [
        ("x[1, ::2, ::-3]", "y x", (4, 1.5), X.attrs),
        ("x[:, [0, 1, 3]]", "c y x", (None, None, 0.5), X.attrs),
        ("x.transpose('x', 'c', 'y')", "x c y", (0.5, None, 2), X.attrs),
        ("cs.moveaxis(x, 'c', -1)", "y x c", (2, 0.5, None), X.attrs),
        ("x.reshape(2, 4, 3, 2)", "c y dim_2 dim_3", (None, 2, None, None), X.attrs),
        ("x.repeat(4, 'y')", "c y x", (None, 0.5, 0.5), X.attrs),
        ("cs.persist(x)", "c y x", X.spacing, X.attrs),
        ("cs.downscale_local_mean(x, (1, 2, 3))", "c y x", (None, 4, 1.5), MEANING),
        ("cs.gaussian_filter(x, 1, axes=('y', 'x'))", "c y x", X.spacing, MEANING),
        ("cs.median_filter(x, 3, axes='x')", "c y x", X.spacing, MEANING),
        ("cs.pad(x, {'y': 1})", "c y x", X.spacing, MEANING),
        ("cs.sort(x, 'y')", "c y x", X.spacing, MEANING),
        ("cs.stack([x, x])", "dim_0 c y x", (None, *X.spacing), MEANING),
        ("cs.concatenate([x, x * 2], 'x')", "c y x", X.spacing, {}),
        ("x.mean('y')", "c x", (None, 0.5), MEANING),
        ("cs.average(x, 'c', [1, 2])", "y x", (2, 0.5), MEANING),
        ("x.var('c')", "y x", (2, 0.5), {}),
        ("x.argmax('x')", "c y", (None, 2), {}),
        ("x + 1", "c y x", X.spacing, {}),
        ("cs.sobel(x, 'x')[0]", "y x", (2, 0.5), {}),
        ("pickle.loads(pickle.dumps(x))", "c y x", X.spacing, X.attrs),
    ],
)
def test_what_a_step_keeps(expression, dims, spacing, attrs):
    y = eval(expression, {"cs": cs, "pickle": pickle, "x": X})
    assert (y.dims, y.spacing, y.attrs) == (tuple(dims.split()), spacing, attrs)


def test_smoothing_and_extremes_keep_all_that_names_the_quantity():
    meaning = {"units": "K", "long_name": "Air temperature", "standard_name": "air_temperature"}
    x = X.with_metadata(attrs=meaning)
    kept = x.T, cs.concatenate([x, x]), cs.uniform_filter(x[0]), x.mean(0), x.min(0), x.max()
    assert [y.attrs for y in kept] == [meaning] * 6
    assert [y.attrs for y in (x - x, np.sqrt(x), cs.gaussian_filter(x[0], 1, 1))] == [{}] * 3


def test_a_name_serves_every_function_that_takes_an_axis():
    x = cs.asarray(VALUES[:, :, :1] > 0.5).astype("u1").with_metadata(dims=("z", "y", "x"))
    needed = {"a": x, "arr": x, "f": x, "image": x, "in1": x, "in2": x, "input": x, "m": x, "x": x}
    needed |= {"arrays": [x, x], "label_image": x, "by": [0, 1, 0, 1], "func": "sum"}
    needed |= {"weights": [1, 2], "indices": np.zeros((1, 1, 1), int)}
    special = {
        "rotate": {"axes": ("x", "y")},
        "squeeze": {"axis": "x"},
        "take": {"axis": "y", "indices": [3, 1]},
        "transpose": {"axes": ("y", "x", "z")},
    }
    numbers = {"y": 1, "x": 2, ("y",): (1,), ("x", "y"): (2, 1), ("y", "x", "z"): (1, 2, 0)}
    tried = 0
    for name, function in config_functions().items():
        parameters = inspect.signature(function).parameters
        # The last two add an axis, which has no name yet.
        if not {"axis", "axes"} & set(parameters) or name in ("stack", "expand_dims"):
            continue
        key, axis = ("axis", "y") if "axis" in parameters else ("axes", ("y",))
        given = {
            p.name: needed.get(p.name, 1)
            for p in parameters.values()
            if p.default is p.empty and p.kind != p.VAR_POSITIONAL
        }
        given |= {"size": 2} if "size" in parameters else {}
        given |= special.get(function.__name__, {key: axis})
        named, numbered = function(**given), function(**given | {key: numbers[given[key]]})
        if isinstance(named, tuple):
            named, numbered = named[0], numbered[0]
        assert (named._node, named.dims) == (numbered._node, numbered.dims), name
        tried += 1
    assert tried > 100


def test_coordinates_go_where_elements_move_apart_from_them():
    assert cs.flip(X, "y").coordinate("y").tolist() == [10, 20, 30, 40]
    assert cs.diff(X, axis="y").coordinate("y").tolist() == [30, 20, 10]
    for moved in (cs.sort(X, "y"), cs.roll(X, 1, "y"), cs.pad(X, {"y": 1}), X.repeat(2, "y")):
        with pytest.raises(InputError, match="has no coordinates"):
            moved.coordinate("y")


@pytest.mark.parametrize(
    "labels",
    [
        {"c": "GFP"},
        {"c": ["GFP", "DAPI"], "y": [10, 40]},
        {"y": slice(35, 10)},
        {"y": slice(10, 35)},
        {"y": slice(10, 35, -1)},
        {"y": 22, "method": "nearest"},
        {"x": slice(1, 3)},
    ],
)
def test_sel_is_xarrays(labels):
    expected = X.to_xarray().copy(data=VALUES).sel(**labels)
    assert_array_equal(X.sel(**labels), expected, strict=True)


def test_dates_are_picked_as_in_xarray():
    days = np.arange("2000-01-30", "2000-03-03", dtype="datetime64[D]")
    x = cs.arange(len(days)).with_metadata(dims=["time"], coords={"time": days})
    assert_array_equal(x.sel(time="2000-02").coordinate("time"), days[2:31])
    assert x.sel(time=slice("2000-03-01", None)).compute().tolist() == [31, 32]
    with pytest.raises(KeyError, match="has no '1999'"):
        x.sel(time="1999")


def test_a_file_describes_its_array(in_empty_folder):
    xr.DataArray(VALUES, {"y": [4, 3, 2, 1]}, ("c", "y", "x"), "t", MEANING).to_netcdf("t.nc")
    x = cs.open("t.nc::/t")
    assert (x.dims, x.attrs, x.coordinate("y").tolist()) == (X.dims, MEANING, [4, 3, 2, 1])


def test_spacing_gives_physical_units():
    mask = X[0] > 0.2
    found = cs.distance_transform_edt(mask, mask.spacing)
    assert_array_equal(found, cs.distance_transform_edt(VALUES[0] > 0.2, (2, 0.5)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cs.gaussian_filter(X, 1), "mixes the channels of axis 'c'"),
        (lambda: X[0, :, :4].T + X[0].mean("y")[:4], "'x' on different axes"),
    ],
)
def test_doubtful_steps_warn_in_the_plan_and_in_the_run(make, message):
    assert any(message in text for text in make().plan().warnings)
    with pytest.warns(cs.ClstreamWarning, match=message):
        make().compute()


def test_a_filter_that_keeps_to_its_channel_does_not_warn():
    assert (
        cs.plan(cs.gaussian_filter(X, (0, 1, 1)), cs.uniform_filter(X, 2, axes="c")).warnings == []
    )


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("gaussian_laplace", [1]),
        ("fftconvolve", [VALUES]),
        ("fftconvolve", [VALUES, "same"]),
        ("richardson_lucy", [VALUES, 1]),
    ],
)
def test_the_warning_of_mixed_channels_names_the_function(name, arguments):
    [warning] = getattr(cs, name)(X, *arguments).plan().warnings
    assert warning.startswith(f"{name}: this mixes the channels of axis 'c'.")


def test_a_convolution_that_keeps_to_its_channel_does_not_warn():
    psf = VALUES[:, :2, :2]
    lazy = cs.fftconvolve(X, psf[:1]), cs.fftconvolve(X, psf, axes=("y", "x"))
    assert cs.plan(*lazy, cs.richardson_lucy(X, psf[0], 1)).warnings == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: X.sum("z"), "Its axes are c, y, x"),
        (lambda: cs.stack([X, X], "t"), "stack adds an axis, which has no name yet"),
        (lambda: cs.expand_dims(X, (0, "y")), "expand_dims adds an axis, which has no name yet"),
        (lambda: X.sel(c="RFP"), "has no 'RFP'"),
        (lambda: X.with_metadata(dims=("a", "b")), "2 values for 3 axes"),
        (lambda: X.with_metadata(dims=("a", "a", "b")), "a name of its own"),
        (lambda: X.with_metadata(coords={"x": [1, 2]}), "needs 6 coordinates"),
        (lambda: X.with_metadata(spacing=0), "more than 0"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(InputError, match=message):
        call()
