"""Filtered back-projection against scikit-image's, and against the object itself."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skimage import transform

import clstream as cs

SINOGRAMS = np.random.default_rng(0).random((5, 70, 41), "f4")


def discs(width, theta, centre):
    """Return the exact projections of three discs, and the slice that they make up."""
    rows, columns = np.indices((width, width)) - width // 2
    sinogram, image = np.zeros((width, len(theta))), np.zeros((width, width))
    for row, column, radius, density in [(0, 0, 50, 1), (-20, 10, 12, 0.5), (15, -25, 8, -0.75)]:
        middle = centre + column * np.cos(np.deg2rad(theta)) - row * np.sin(np.deg2rad(theta))
        squares = radius**2 - (np.arange(width)[:, None] - middle) ** 2
        sinogram += 2 * density * np.sqrt(np.maximum(squares, 0))
        image += density * (np.hypot(rows - row, columns - column) < radius)
    return sinogram.astype("f4"), image


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"circle": False},
        {"circle": False, "output_size": 90, "interpolation": "cubic", "filter_name": "hann"},
        {"interpolation": "nearest", "filter_name": None},
        {"filter_name": "shepp-logan", "output_size": 33},
        {"filter_name": "cosine", "theta": np.linspace(-90, 270, 41)},
        {"filter_name": "hamming", "circle": False, "output_size": 80, "theta": np.r_[:41] * 8.7},
    ],
    ids=str,
)
def test_iradon_matches_scikit_images(settings, limit):
    x = cs.iradon(SINOGRAMS, **settings)
    right = np.stack([transform.iradon(one.astype(float), **settings) for one in SINOGRAMS])
    whole = x.compute()
    assert whole.dtype == "f4"
    assert_allclose(whole, right, rtol=0, atol=1e-5 * abs(right).max())
    limit(largest_tile=1, doubles=False, largest_group=64)
    assert x.compute().tobytes() == whole.tobytes()
    assert_array_equal(x[3, 5:20, 30:], whole[3, 5:20, 30:])


@pytest.mark.parametrize("width", [4, 9])
def test_a_narrow_detector_in_doubles(width, doubles):
    sinogram = SINOGRAMS[0, :width].astype(float if doubles else "f4")
    settings = {"circle": False, "output_size": 7, "interpolation": "cubic"}
    right = transform.iradon(sinogram, **settings)
    assert_allclose(cs.iradon(sinogram, **settings), right, rtol=0, atol=1e-13 if doubles else 1e-6)


@pytest.mark.portable
@pytest.mark.parametrize("centre", [64, 57.25])
def test_a_phantom_comes_back_as_itself(centre):
    theta = np.arange(200) * 0.9
    sinogram, image = discs(128, theta, centre)
    found = cs.iradon(sinogram, theta, center=cs.asarray([centre, 0]).astype("f4").max()).compute()
    is_flat = cs.maximum_filter(image.astype("f4"), 5) == cs.minimum_filter(image.astype("f4"), 5)
    assert abs(found - image)[is_flat.compute() & (image != 0)].max() < 0.06
    assert abs(found - image)[14:-14, 14:-14].mean() < 0.02


def test_a_scan_keeps_its_slices_axis_and_spacing():
    scan = cs.zeros((41, 5, 70)).with_metadata(dims=["angle", "z", "x"], spacing=(None, 2, 3))
    slices = cs.iradon(scan.transpose(1, 2, 0))
    assert (slices.dims[0], slices.spacing) == ("z", (2, 3, 3))


def test_radians_are_noticed():
    with pytest.warns(cs.ClstreamWarning, match="rad2deg"):
        cs.iradon(SINOGRAMS[0], np.linspace(0, np.pi, 41)).compute()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"theta": np.arange(5)}, r"transpose\(1, 2, 0\)"),
        ({"filter_name": "parzen"}, "filter_name must be one of"),
        ({"interpolation": 1}, "interpolation must be one of"),
        ({"center": [1, 2]}, "one real number"),
        ({"center": 70}, "not on a detector of 70"),
        ({"center": np.nan}, "not on a detector"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(cs.ClstreamError, match=message):
        cs.iradon(SINOGRAMS, **settings).compute()
