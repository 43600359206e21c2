"""Interpolation against SciPy's, in tiles and whole, with and without doubles."""

import warnings

import numpy as np
import pytest
from cases import case
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import clstream as cs
from clstream.graph.links import LinkBounds
from clstream.graph.sampling import AffineLink, Row

MODES = ("constant", "grid-constant", "nearest", "mirror", "reflect", "wrap", "grid-wrap")
RNG = np.random.default_rng(0)
PLANE = RNG.random((19, 27), "f4")
VOLUME = RNG.integers(0, 60000, (9, 14, 16), "u2")
# Quarters give ties, and positions exactly on the edges.
MAPS = [
    ([[1.5, 0.5], [-0.75, 2]], (-30, -7.5), (50, 30)),
    ([[0.31, -0.87], [0.93, 0.29]], (8.3, -4.1), (30, 35)),
    ([[0.5, 0.25], [1, 0.5]], (-2, 3.25), (30, 35)),
    ([[0.25, 0.25], [0.1, 0.1]], (1e6 + 0.5, -1e7), (30, 35)),
]


@pytest.fixture
def every_way(limit):
    """Compute whole and in tiles. Both must give the same bits."""

    def compute(x, largest_tile=40):
        limit(largest_tile=1 << 28)
        whole = x.compute()
        limit(largest_tile=largest_tile)
        assert x.compute().tobytes() == whole.tobytes()
        return whole

    return compute


def check(found, right, order):
    assert found.shape == right.shape
    if order:
        assert_allclose(found, right, rtol=0, atol=4e-6 * abs(right).max())
    else:
        assert_array_equal(found, right)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("order", "mode"),
    [
        case(order, mode, is_extra=order not in (1, number % 6))
        for order in range(6)
        for number, mode in enumerate(MODES)
    ],
)
def test_every_order_and_mode(order, mode, limit):
    settings = {"order": order, "mode": mode, "cval": 2.0}
    results = [cs.affine_transform(PLANE, *given, **settings) for given in MAPS]
    whole = [x.compute() for x in results]
    for found, given in zip(whole, MAPS, strict=True):
        check(found, ndimage.affine_transform(PLANE.astype(float), *given, **settings), order)
    for doubles in ({}, {"doubles": False}):
        limit(largest_tile=100, **doubles)
        for x, found in zip(results, whole, strict=True):
            assert x.compute().tobytes() == found.tobytes()


@pytest.mark.parametrize("mode", MODES)
def test_a_link_covers_what_scipy_reads_and_keeps_to_its_bound(mode):
    """Elements outside the span are spoiled, and SciPy's result must not notice."""
    rng = np.random.default_rng(1)
    for _ in range(600):
        length, order, count = rng.integers([1, 0, 1], [40, 6, 12]).tolist()
        row = Row((int(rng.integers(-9, 10)) / 4,), int(rng.integers(-200, 200)) / 4)
        settings = {"order": order, "mode": mode, "padding": 0, "shape": (count,), "row": row}
        link = AffineLink(axis=None, length=length, wraps="wrap" in mode, **settings)
        span = link.span((range(count),), (count,))
        assert len(span) <= link.bound((LinkBounds(0),)).length((count,), length)
        assert link.wraps or not span or 0 <= span.start < span.stop <= length
        spoiled = np.full(length, 1e9)
        spoiled[np.array(span, int) % length] = 1
        positions = [row.offset + row.factors[0] * np.arange(count)]
        found = ndimage.map_coordinates(spoiled, positions, None, order, mode, prefilter=False)
        assert found.max() < 2, (link, span)


CALLS = """
    zoom(x, (1, 2.3, 0.5))
    zoom(x, 1.7, order=1, grid_mode=True, mode="grid-wrap")
    zoom(x, (2, 0.07, 3), order=0, grid_mode=True, mode="nearest")
    zoom(x, 1, prefilter=False)
    shift(x, (0.5, -2, 1.25), order=4, mode="nearest")
    shift(x, (3, -2, 40), mode="grid-mirror")
    shift(x, (1, 0, -3), order=0, cval=7)
    rotate(x, 33, (0, 2))
    rotate(x, -120, (2, 1), reshape=False, order=2, prefilter=False, mode="mirror")
    rotate(x, 270, order=0)
    rotate(x, 30, order=0)
    affine_transform(x, [0.7, 2, -1], (0.3, 1, 12), order=1)
    affine_transform(x, [[1, 0, 0, 0], [0, 1, 0, 0], [-1.7, 0, 1, 2]], output_shape=(9, 14, 30))
    affine_transform(x, [[0, 0, 1, 0], [0, -1, 0, 9], [0, 0, 0, 2.5], [0, 0, 0, 1]], order=1)
    affine_transform(x, [[1, 0], [1, 0], [0.3, 0.8]], output_shape=(9, 12), order=1)
    affine_transform(x, [[0.9, 0.1, 0], [-0.1, 0.8, 0.3], [0.2, 0, 1.1]], mode="grid-constant")
    affine_transform(x[:1, :2], [[0.5, 0.1, 0], [0, 0.8, 0.3], [0.2, 0, 1.1]], -1, mode="wrap")
    spline_filter(x)
    spline_filter(x, 5, mode="grid-wrap")
    spline_filter1d(x, 4, 0, mode="constant")
    spline_filter1d(x, 2, mode="nearest")
    map_coordinates(x, np.random.default_rng(0).uniform(-3, 18, (3, 20, 9)).astype("f4"))
    map_coordinates(x, np.random.default_rng(0).integers(-3, 18, (3, 90)), order=0, mode="wrap")
"""


@pytest.mark.slow
@pytest.mark.parametrize("call", [line.strip() for line in CALLS.strip().splitlines()])
def test_a_call_matches_scipys(call, every_way):
    x = eval(call, {**vars(cs.ndimage), "x": VOLUME, "np": np})
    assert x.dtype == ("u2" if "order=0" in call else "f4")
    right = eval(call, {**vars(ndimage), "x": VOLUME.astype(float), "np": np})
    check(every_way(x, 150), right, "order=0" not in call)


@pytest.mark.parametrize("dtype", ["f8", "c8", "f2", "i8", "?"])
@pytest.mark.parametrize("order", [0, 3])
def test_other_types(dtype, order, doubles):
    if dtype == "f8" and not doubles:
        dtype = "f4"
    values = (PLANE + 1j * PLANE[::-1] if dtype == "c8" else (PLANE * 50 - 9) // 1).astype(dtype)
    found = cs.rotate(values, 20, order=order, cval=1).compute()
    right = ndimage.rotate(values.astype(np.result_type(dtype, "f8")), 20, order=order, cval=1)
    assert found.dtype == (dtype if not order or dtype in ("f8", "c8") else "f4")
    assert_allclose(found, right, rtol=0, atol=1e-12 if dtype == "f8" else 1e-4)


@pytest.mark.parametrize("has_doubles", [{}, {"doubles": False}])
def test_positions_past_2_to_the_24(has_doubles, limit):
    limit(**has_doubles)
    start = 2**33 + 5
    saw = cs.arange(2**34) % 2
    found = cs.affine_transform(saw, [[0.7]], 0.1, order=1)[start : start + 99].compute()
    positions = 0.1 + 0.7 * np.arange(start, start + 99)
    assert_allclose(found, 1 - abs(positions % 2 - 1), rtol=0, atol=1e-6)
    places = np.array([[2**24 + 1, 2**33 + 1, 2**33 + 2]])
    assert cs.map_coordinates(saw, places[:, 1:], order=0).compute().tolist() == [1, 0]


def test_a_tile_reads_only_its_box(limit):
    x = cs.asarray(np.zeros((400, 400), "f4"))
    assert cs.rotate(x, 10, order=1)[200:220, 200:220].plan().bytes_read < 4 * 40 * 40
    limit(largest_tile=2500, cpu=True, threads=2)  # The shape of a tile depends on the device.
    assert cs.zoom(x, 2).plan().bytes_read < 8 * x.nbytes


def test_a_tile_outside_reads_nothing(tile_limit):
    import dask.array as da

    blocks = []

    def noted(block):
        blocks.append(block.shape)
        return block

    ones = da.ones((20, 20), "f4", chunks=10).map_blocks(noted, meta=np.float32([[]]))
    moved = cs.affine_transform(ones, [[1, 0.1], [0, 1]], (-100.5, 0), (130, 20), order=1, cval=3)
    tile_limit(200)
    assert (moved[:80].compute() == 3).all()
    assert not blocks
    assert moved[110, 5].compute() == 1
    assert blocks


@pytest.mark.parametrize("mode", MODES)
def test_coordinates_that_are_not_finite_or_far(mode, limit):
    line = np.float32([5, 6, 7, 9])
    at = np.float32([[np.nan, np.inf, -np.inf, 1e30, 3e9, -3e9, 1.5]])
    right = np.full(7, -1.0)
    right[4:] = ndimage.map_coordinates(line, at[:, 4:], order=1, mode=mode, cval=-1)
    if mode == "nearest":
        right[1:4] = 9, 5, 9
    for doubles in ({}, {"doubles": False}):
        limit(**doubles)
        assert_array_equal(cs.map_coordinates(line, at, order=1, mode=mode, cval=-1), right)


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("is_scattered", [False, True])
def test_coordinates_in_an_array_larger_than_the_device(mode, is_scattered):
    values = np.random.default_rng(2).random((600, 500), "f4") - 0.5
    rows, columns = np.indices((120, 100), "f4")
    at = np.stack([5.3 * rows + 9 * np.sin(columns / 9) - 20, 5.1 * columns + rows / 7 - 8])
    if is_scattered:
        at = np.random.default_rng(3).permuted(at.reshape(2, -1), axis=1)[:, :900]
    at[0].flat[77] = np.nan
    order = MODES.index(mode) % 4
    x = cs.map_coordinates(values, at, order=order, mode=mode, cval=-3)
    whole = x.compute()
    assert x.compute(device_memory="1MiB").tobytes() == whole.tobytes()
    assert x.compute(device_memory="24MiB").tobytes() == whole.tobytes()
    right = ndimage.map_coordinates(values, np.nan_to_num(at), order=order, mode=mode, cval=-3)
    right.flat[77] = -3
    check(whole, right, order)


def test_lazy_coordinates_broadcast():
    rows, columns = cs.arange(0, 18, 0.5)[:, None], cs.arange(0, 26, 0.25)
    found = cs.map_coordinates(PLANE, [rows + columns / 99, columns], order=1).compute()
    at = np.broadcast_arrays((rows + columns / 99).compute(), columns.compute())
    check(found, ndimage.map_coordinates(PLANE, at, order=1), 1)


def test_nan_stays_near(every_way):
    line = np.ones(99, "f4")
    line[50] = np.nan
    assert np.flatnonzero(np.isnan(every_way(cs.shift(line, 0.5, order=1)))).tolist() == [50, 51]
    assert np.isnan(every_way(cs.zoom(line[48:53], 1.8, order=1))).sum() == 3
    with pytest.warns(cs.ClstreamWarning, match="at least 1 value was not finite"):
        spoiled = np.isnan(cs.shift(line, 0.5).compute())
    assert spoiled[50]
    assert spoiled.sum() < 32


def test_zoom_keeps_its_last_element():
    """SciPy rounds the last position past the edge at some lengths, and gives `cval` there."""
    pairs = [
        (a, b) for a in range(2, 40) for b in range(2, 60) if (a - 1) / (b - 1) * (b - 1) > a - 1
    ]
    old, new = pairs[0]
    assert cs.zoom(np.ones(old, "u1"), new / old, order=0).compute().tolist() == [1] * new


def test_spacing_follows():
    x = cs.asarray(VOLUME).with_metadata(dims=["z", "y", "x"], coords={"z": range(9)})
    x = x.with_metadata(spacing=(2, 0.5, 0.5), spacing_units="um")
    zoomed = cs.zoom(x, (1, 2, 0.5), grid_mode=True, mode="nearest")
    assert (zoomed.dims, zoomed.spacing) == (x.dims, (2, 0.25, 1))
    assert zoomed.coordinate("z").tolist() == list(range(9))
    assert cs.rotate(x, 30, ("y", "x")).spacing == pytest.approx((2, 0.5, 0.5))
    assert cs.rotate(x, 90, ("z", "x")).spacing == (0.5, 0.5, 2)
    assert cs.rotate(x, 30, ("z", "x")).spacing == (None, 0.5, None)
    with pytest.raises(cs.ClstreamError, match="no coordinates"):
        cs.shift(x, (1, 0, 0)).coordinate("z")


def test_behind_and_before_other_steps(every_way):
    def chain(library, x):
        x = library.rotate(library.gaussian_filter(x, 1) + x, 25, order=1, mode="grid-wrap")
        x = library.zoom(np.sort(x, axis=0)[::-1, 1::2], 1.5, order=1, mode="mirror")
        return library.uniform_filter(np.concatenate([x, -x]), 3, mode="wrap")

    check(every_way(chain(cs, cs.asarray(PLANE)), 200), chain(ndimage, PLANE), 1)
    assert_array_equal(cs.rotate(PLANE, 25).to_dask(chunks=9).compute(), cs.rotate(PLANE, 25))


def test_a_cval_that_the_filter_spreads_is_warned_of():
    with pytest.warns(cs.ClstreamWarning, match="spreads a cval"):
        cs.shift(PLANE, 0.5, mode="grid-constant", cval=np.nan).compute()


def test_an_empty_result():
    with warnings.catch_warnings(action="error"):
        assert cs.zoom(PLANE, (0.01, 1)).compute().shape == (0, 27)
        assert cs.map_coordinates(PLANE, np.zeros((2, 0), "f4")).compute().shape == (0,)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("zoom(x, 2, order=6)", "0 to 5"),
        ("zoom(x, -1)", "negative length"),
        ("zoom(x, (1, 2, 3))", "3 values for 2 axes"),
        ("zoom(x, 1e308)", "below 2"),
        ("shift(x, nan)", "finite"),
        ("shift(x, 1e30)", r"below 2\*\*60"),
        ("shift(x, 1, mode='edge')", "no mode 'edge'"),
        ("shift(x > 0, 1, order=0, cval=nan)", "does not fit bool"),
        ("rotate(x, 1, axes=(0, 0))", "repeated"),
        ("affine_transform(x, [[1, 0, 0]])", "a row for each axis"),
        ("affine_transform(x, [[1, nan], [0, 1]])", "finite"),
        ("affine_transform(x, [[1, 0, 0]] * 3)", "homogeneous"),
        ("affine_transform(x[:0], [1, 1], output_shape=(2, 2))", "no values"),
        ("map_coordinates(x, [[1, 2]])", "each of the 2 axes"),
        ("map_coordinates(x, [[1j], [2]])", "complex"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(cs.ClstreamError, match=message):
        eval(call, {**vars(cs.ndimage), "x": cs.asarray(PLANE), "nan": np.nan})
