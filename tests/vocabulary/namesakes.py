"""The vocabulary as NumPy, SciPy and scikit-image compute it, on whole arrays in wide types."""

import warnings

import numpy as np
from scipy import ndimage, signal
from skimage import exposure, filters, measure, morphology, restoration, segmentation, transform

from clstream.ops import GROUPS

_FROM_NUMPY = ("per element", "reductions", "along an axis", "views", "new arrays")
_LINEAR = ("gaussian", "uniform", "convolve", "correlate", "sobel", "prewitt", "laplace")


def wide(array):
    """In a type where nothing that the tests do wraps or drifts."""
    return array.astype({"f": float, "b": bool}.get(array.dtype.kind, np.int64))


def _on_floats(function):
    return lambda x, *args, **keywords: function(np.asarray(x) + np.float64(0), *args, **keywords)


def _remove_outliers(x, *, threshold, size=3, axes=None, which="bright"):
    median = ndimage.median_filter(x, size, axes=axes)
    distance = {"bright": x - median, "dark": median - x, "both": abs(x - median)}[which]
    return np.where(distance > threshold, median, x)


def _downscale_local_mean(image, factors, skipna=False):
    assert skipna or not np.isnan(image).any()
    with warnings.catch_warnings(action="ignore"):
        return measure.block_reduce(image.astype(float), factors, np.nanmean, np.nan)


def _skipping_nan(name, choose):
    def of_valid(window):
        valid = np.sort(window[~np.isnan(window)])
        return valid[choose(len(valid))] if len(valid) else np.nan

    def function(x, *args, skipna=False, **keywords):
        if not skipna:
            return getattr(ndimage, name)(x, *args, **keywords)
        return np.where(np.isnan(x), x, ndimage.generic_filter(x, of_valid, *args, **keywords))

    return function


def groupby_reduce(x, by, func, *, axis=None, expand=False, **keywords):
    """Reduce one group after another."""
    axis = x.shape.index(len(by)) if axis is None else axis
    labels, codes = np.unique(by, return_inverse=True)
    results = []
    for members in (np.flatnonzero(codes == code) for code in range(len(labels))):
        part = x.take(members, axis)
        if func == "count":
            results.append((part == part).sum(axis, keepdims=True))
            continue
        with warnings.catch_warnings(action="ignore"):
            value = getattr(np, func)(part, axis=axis, keepdims=True, **keywords)
        results.append(members[value] if "arg" in func else value)
    joined = np.concatenate(results or [x], axis - x.ndim)
    return joined.take(codes, axis - x.ndim) if expand else joined


def _namesake(library, name):
    def missing(*args, **keywords):
        raise LookupError(f"{library.__name__} has no {name}. Add a reference to NAMESAKES.")

    return getattr(library, name, missing)


NAMESAKES = {
    **{n: _namesake(np, n) for g in _FROM_NUMPY for n in GROUPS[g]},
    **{n: _namesake(ndimage, n) for n in GROUPS["filters"] + GROUPS["morphology"]},
    **{n: _on_floats(getattr(ndimage, n)) for n in GROUPS["filters"] if n.startswith(_LINEAR)},
    "ball": morphology.ball,
    "disk": morphology.disk,
    "clear_border": segmentation.clear_border,
    "relabel_sequential": segmentation.relabel_sequential,
    "remove_small_holes": morphology.remove_small_holes,
    "remove_small_objects": morphology.remove_small_objects,
    "expand_labels": segmentation.expand_labels,
    **{n: _on_floats(getattr(ndimage, n)) for n in GROUPS["resampling"]},
    **{n: getattr(ndimage, n) for n in GROUPS["spectra"] if n.startswith("fourier_")},
    "fftconvolve": signal.fftconvolve,
    "richardson_lucy": lambda x, psf, *rest: restoration.richardson_lucy(x, np.array(psf), *rest),
    "iradon": transform.iradon,
    "persist": np.asarray,
    "groupby_reduce": groupby_reduce,
    "minimum_filter": _skipping_nan("minimum_filter", lambda count: 0),
    "maximum_filter": _skipping_nan("maximum_filter", lambda count: -1),
    "median_filter": _skipping_nan("median_filter", lambda count: count // 2),
    **{n: getattr(filters, n) for n in GROUPS["imaging"] if n.startswith("threshold_")},
    "watershed": segmentation.watershed,
    "rescale_intensity": exposure.rescale_intensity,
    "downscale_local_mean": _downscale_local_mean,
    "remove_outliers": _remove_outliers,
}
