"""This module knows other libraries' functions, and says what to use where clstream lacks one."""

from collections.abc import Collection
from difflib import get_close_matches

import numpy as np

from clstream.errors import NotOfferedError, suggestion

NDIMAGE = """
    affine_transform binary_closing binary_dilation binary_erosion binary_fill_holes
    binary_hit_or_miss binary_opening binary_propagation black_tophat convolve convolve1d correlate
    correlate1d distance_transform_bf distance_transform_cdt distance_transform_edt
    fourier_ellipsoid fourier_gaussian fourier_shift fourier_uniform gaussian_filter
    gaussian_filter1d gaussian_gradient_magnitude gaussian_laplace generate_binary_structure
    generic_filter generic_filter1d generic_gradient_magnitude generic_laplace geometric_transform
    grey_closing grey_dilation grey_erosion grey_opening iterate_structure label
    labeled_comprehension laplace map_coordinates maximum_filter maximum_filter1d median_filter
    minimum_filter minimum_filter1d morphological_gradient morphological_laplace percentile_filter
    prewitt rank_filter rotate shift sobel spline_filter spline_filter1d uniform_filter
    uniform_filter1d value_indices vectorized_filter watershed_ift white_tophat zoom find_objects
""".split()  # noqa: SIM905
"""The functions of `scipy.ndimage`, apart from its statistics by label."""

_CALLS_PYTHON = "A device cannot call a Python function."
_OWN_KERNEL = (
    f"{_CALLS_PYTHON} Write it in OpenCL, as a kernel with a halo (cs.kernel), or give SciPy's "
    "filter to map_overlap."
)
INSTEAD = {
    **dict.fromkeys(("generic_filter", "generic_filter1d", "vectorized_filter"), _OWN_KERNEL),
    "generic_gradient_magnitude": f"{_CALLS_PYTHON} Use gaussian_gradient_magnitude, or hypot of "
    "the derivatives.",
    "generic_laplace": f"{_CALLS_PYTHON} Use laplace or gaussian_laplace, or add the derivatives.",
    "geometric_transform": f"{_CALLS_PYTHON} Use affine_transform or map_coordinates.",
    "labeled_comprehension": f"{_CALLS_PYTHON} Use regionprops_table, or ndimage.mean and the "
    "other statistics by label.",
    "distance_transform_bf": "Use distance_transform_edt or distance_transform_cdt.",
    "watershed_ift": "Use watershed.",
    "value_indices": "Use argwhere(x == value), or find_objects.",
    "fourier_ellipsoid": "Use convolve with a disk or a ball.",
    "oaconvolve": "Use fftconvolve, which takes long axes in blocks.",
    **dict.fromkeys(("resize", "rescale"), "Use zoom, or downscale_local_mean."),
    "warp": "Use affine_transform or map_coordinates.",
    "regionprops": "Use regionprops_table.",
    "block_reduce": "Use downscale_local_mean.",
    "threshold_mean": "Use mean.",
    "map_blocks": "Use map_overlap, in Python.",
    "map_overlap": "A config runs no Python. Use it from Python, or write a kernel.",
    "groupby": "Use groupby_reduce.",
    "resample": "Use zoom, or groupby_reduce for periods of time.",
    "pow": "Write x ** y.",
    **{name: f"Use grey_{name}." for name in ("erosion", "dilation", "opening", "closing")},
}

# These functions of SciPy and scikit-image look like misspellings of ours, and are not.
_LOOKALIKES = """
    convolve2d correlate2d radon iradon_sart deconvolve medfilt sobel_h sobel_v prewitt_h
    prewitt_v area_closing area_opening isotropic_closing isotropic_dilation isotropic_erosion
    isotropic_opening threshold_isodata threshold_minimum threshold_niblack threshold_sauvola
    threshold_yen remove_objects_by_distance resize_local_mean flood argrelmin argrelmax
""".split()  # noqa: SIM905


def not_offered(name: str, offered: Collection[str]) -> NotOfferedError:
    """Return the error for a function that is not among `offered`.

    It suggests another spelling only if `name` is not the name of a real function elsewhere.
    """
    return NotOfferedError(
        f"The function '{name}' is not offered.{_hint(name, offered)} `clstream ops` lists those "
        "that are."
    )


def _hint(name: str, offered: Collection[str]) -> str:
    if name in INSTEAD:
        return f" {INSTEAD[name]}"
    if f"ndimage.{name}" in offered:
        return f" A statistic by label is written ndimage.{name}."
    if f"fft.{name}" in offered:
        return f" It is written fft.{name}."
    if name in (*_LOOKALIKES, *NDIMAGE, *dir(np), *dir(np.fft)):
        return ""
    nearest = get_close_matches(name, offered, n=1, cutoff=0.8)
    return suggestion(name, [known for known in offered if known == f"{name}_filter"] or nearest)
