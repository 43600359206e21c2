"""Fourier transforms, convolution and deconvolution against SciPy's and scikit-image's."""

import numpy as np
import pytest
from cases import case
from engine.test_cuts import launches, planned
from numpy.testing import assert_allclose, assert_array_equal
from scipy import fft, ndimage, signal
from skimage import restoration

import clstream as cs

RNG = np.random.default_rng(0)
REAL = RNG.normal(size=(6, 37, 10)).astype("f4")
COMPLEX = (REAL + 1j * RNG.normal(size=REAL.shape)).astype("c8")


def check(x, right, limit, tolerance=1e-6, largest_tile=1):
    """The result is right, and has the same bits in the smallest tiles and without doubles."""
    whole = x.compute()
    assert whole.shape == right.shape
    assert_allclose(whole, right, rtol=0, atol=tolerance * abs(right).max(initial=0))
    is_single = np.finfo(x.dtype).bits == 32
    limit(largest_tile=largest_tile, **({"doubles": False} if is_single else {}))
    assert x.compute().tobytes() == whole.tobytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    "length",
    [1, 2, 7, 31, 37, 60, 1024, 5120, 10007]
    + [case(length, is_extra=True) for length in (36, 101, 1080, 3844, 8192, 3**12)],
)
@pytest.mark.parametrize("axis", [case(0, is_extra=True), 1])
def test_any_length(length, axis, limit):
    values = np.random.default_rng(length).normal(size=(3, length, 2)).astype("f4").view("c8")
    values = values[..., 0].swapaxes(1, axis).copy()
    check(cs.fft.fft(values, axis=axis), fft.fft(values.astype("c16"), axis=axis), limit)


CALLS = """
    ifft(z, 12, 0, "ortho")
    ifft(x, 30, 1)
    rfft(x, axis=1, norm="forward")
    rfft(x, 15)
    rfft(astype(x * 99, "int16"), 4)
    irfft(z)
    irfft(z, 37, 1)
    irfft(z, 74, 0)
    irfft(z, 9, 1, "forward")
    irfft(x[..., :1], 1)
    fft2(z)
    ifft2(z, (8, -1), (2, 0))
    rfft2(x, axes=(2, 0))
    irfft2(z, (5, 11))
    fftn(x, (40, 3))
    ifftn(z, norm="ortho")
    rfftn(x)
    irfftn(rfftn(x), x.shape)
    fft(x[:0])
    fft(x[:, :, :0], 3)
    fftshift(z) + 2 * ifftshift(z, 1)
    fftfreq(7, 0.1)[:4] + rfftfreq(6) + fftfreq(4)
"""


@pytest.mark.slow
@pytest.mark.parametrize("call", [line.strip() for line in CALLS.strip().splitlines()])
def test_a_call_matches_scipys(call, limit):
    x = eval(call, {**vars(cs.fft), "x": REAL, "z": COMPLEX, "astype": cs.astype})
    names = {"x": REAL, "z": COMPLEX, "astype": np.astype}
    right = eval(call, {**vars(fft), **names})
    assert x.dtype == ("c8" if right.dtype.kind == "c" else "f4")
    check(x, right, limit, largest_tile=60)


@pytest.mark.parametrize("length", [37, 4096])
def test_double_precision(length, limit, doubles):
    x = cs.fft.rfft(values := np.random.default_rng(0).normal(size=(2, length)))
    if doubles:
        check(x, fft.rfft(values), limit, 1e-15)
    else:
        with pytest.raises(cs.ClstreamError, match="no double precision"):
            x.compute()


@pytest.mark.portable
@pytest.mark.parametrize("group", [1, 48])
def test_small_groups_give_the_same_bits(group, limit):
    x = cs.fft.rfft2(np.random.default_rng(0).random((40, 120), "f4"))
    usual = x.compute()
    limit(largest_group=group)
    assert x.compute().tobytes() == usual.tobytes()


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("largest_tile", [1 << 20, 100])
def test_nan_spoils_one_line_and_is_counted(axis, largest_tile, tile_limit):
    values = REAL.copy()
    values[1, 2, 3], values[4, 5, 6] = np.nan, np.inf
    clean = cs.fft.rfft(REAL, axis=axis).compute()
    tile_limit(largest_tile)
    with pytest.warns(cs.ClstreamWarning, match=r"\b2 values were not finite"):
        found = cs.fft.rfft(values, axis=axis).compute()
    is_clean = np.isfinite(values).all(axis, keepdims=True)
    assert_array_equal(np.where(is_clean, found, 0), np.where(is_clean, clean, 0))
    assert_array_equal(np.isfinite(found).all(axis, keepdims=True), is_clean)


def test_a_transform_larger_than_the_device_goes_an_axis_at_a_time():
    values = np.random.default_rng(0).random((60, 64, 128), "f4")
    x = cs.fft.rfftn(values)
    assert x.plan(device_memory="512KiB").passes > 1
    assert x.compute(device_memory="512KiB").tobytes() == x.compute().tobytes()
    assert_allclose(x, fft.rfftn(values), atol=0.05)


def test_numpys_transforms_stay_lazy():
    x = np.fft.rfft(cs.asarray(REAL).with_metadata(dims=["a", "b", "c"]), axis=0)
    assert x.dims == ("a", "b", "c")
    assert_array_equal(x.compute(), cs.fft.rfft(REAL, axis=0))


@pytest.mark.parametrize("name", ["fourier_gaussian", "fourier_uniform", "fourier_shift"])
@pytest.mark.parametrize("arguments", [((0.5, 2, 1.3),), (1.5, 18), (2.5, 11, 0)])
def test_filters_of_spectra(name, arguments, limit):
    right = getattr(ndimage, name)(COMPLEX, *arguments)
    check(getattr(cs.ndimage, name)(COMPLEX, *arguments), right, limit, largest_tile=200)


def test_a_shift_may_be_lazy():
    found = cs.fourier_shift(COMPLEX, cs.asarray([1.0, 2.0, 3.0]).max() / 2)
    assert_array_equal(found, cs.fourier_shift(COMPLEX, 1.5))


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize(
    ("first", "second", "axes", "dtype"),
    [
        ((20, 17), (5, 4), None, "f4"),
        ((4, 5), (20, 17), None, "f4"),
        ((300, 700), (3, 6), None, "f4"),
        ((3000,), (40,), None, "c8"),
        ((1, 400, 3), (4, 7, 3), 1, "f4"),
        ((5, 1), (1, 4), None, "f4"),
    ],
)
def test_fftconvolve(mode, first, second, axes, dtype, limit):
    rng = np.random.default_rng(0)
    a, b = (
        rng.normal(size=(*shape, 2)).astype("f4").view(dtype)[..., 0] for shape in (first, second)
    )
    right = signal.fftconvolve(a.astype(np.result_type(a, "f8")), b, mode, axes)
    check(cs.fftconvolve(a, b, mode, axes), right, limit, largest_tile=500)


@pytest.mark.parametrize("largest_tile", [1 << 20, 100])
def test_nan_spoils_only_its_blocks_of_a_convolution(largest_tile, tile_limit):
    values = np.ones((2, 5000), "f4")
    values[0, [0, 126, 127, 128, 2000]] = np.nan
    tile_limit(largest_tile)
    with pytest.warns(cs.ClstreamWarning, match=r"\b5 values were not finite"):
        found = cs.fftconvolve(values, [[0.5, 0.25, 0.25]], "same").compute()
    assert found.dtype == "f4"
    assert_allclose(found[:, 2300:-1], 1, atol=1e-6)


PSF = ndimage.gaussian_filter(np.pad(RNG.random((2, 2, 2)), ((1, 2), (2, 2), (1, 1))), 1)
PSF = (PSF / PSF.sum()).astype("f4")


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"clip": True}, {"filter_epsilon": 0.4}])
def test_richardson_lucy(settings, limit):
    image = np.random.default_rng(0).poisson(300, (12, 14, 16)).astype("u2")
    right = restoration.richardson_lucy(image, PSF, 5, **{"clip": False} | settings)
    check(cs.richardson_lucy(image, PSF, 5, **settings), right, limit, 1e-5, 1000)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_series_needs_scratch_for_few_time_points(in_empty_folder):
    series = np.random.default_rng(0).poisson(300, (12, 32, 40, 48)).astype("u2")
    x = cs.richardson_lucy(series, PSF, 2)
    caps = {"device_memory": "200KiB", "host_memory": "900KiB", "threads": 1}
    plan = cs.plan(cs.Output(x, "sharp.npy"), **caps)
    assert plan.passes > 4
    assert 0 < plan.scratch_bytes < 8 * x[0].nbytes
    x.store("sharp.npy", **caps)
    assert_array_equal(np.load("sharp.npy"), x.compute())
    right = restoration.richardson_lucy(series[7], PSF, 2, clip=False)
    assert_allclose(np.load("sharp.npy")[7], right, rtol=1e-5)


def test_kernels_grow_in_proportion_to_the_rounds_on_axes_in_blocks():
    image, psf = np.ones((512, 512), "f4"), np.ones((15, 15), "f4")
    few, many = (launches(planned(cs.richardson_lucy(image, psf, n))) for n in (5, 50))
    assert many <= 10 * few


def test_richardson_lucy_counts_nan():
    with pytest.warns(cs.ClstreamWarning, match=r"\b1 value was not finite"):
        cs.richardson_lucy(np.float32([1, np.nan, 2, 3]), [0.25, 0.5, 0.25], 3).compute()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("fft.rfft(z)", "no complex"),
        ("fft.fft(x, 0)", "at least 1"),
        ("fft.fft(x, norm='unit')", "norm must be"),
        ("fft.fftn(x, (1, 2), 0)", "2 lengths for 1 axes"),
        ("fft.dct(x)", "not offered"),
        ("rfft(x)", r"written fft\.rfft"),
        ("fftconvolve(x, [1, 2])", "the same number of axes"),
        ("fftconvolve(x, x, 'wrap')", "mode must be"),
        ("fftconvolve(x, x.T, 'valid')", "at least as long"),
        ("fftconvolve(x, x.T, axes=1)", "must broadcast"),
        ("richardson_lucy(x[0], x)", "does not suit"),
        ("richardson_lucy(x, x, -1)", "num_iter"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(cs.ClstreamError, match=message):
        eval(f"cs.{call}", {"cs": cs, "x": REAL, "z": COMPLEX})
