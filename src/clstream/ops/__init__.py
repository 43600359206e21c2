"""The vocabulary: the functions that Python code and configs call."""

# The names are packed into lines, because one line for each makes the lists hard to read.
# fmt: off
# isort: off
from clstream.ops import by_label as by_label
from clstream.ops import transforms as transforms
from clstream.ops.arranging import (
    broadcast_to, concatenate, expand_dims, flip, moveaxis, persist, ravel, repeat, reshape, roll,
    squeeze, stack, swapaxes, transpose,
)
from clstream.ops.basins import watershed
from clstream.ops.binary import (
    binary_closing, binary_dilation, binary_erosion, binary_hit_or_miss, binary_opening,
)
from clstream.ops.blocks import map_overlap
from clstream.ops.counting import argwhere, bincount, histogram
from clstream.ops.creation import (
    arange, full, full_like, linspace, ones, ones_like, zeros, zeros_like,
)
from clstream.ops.derivatives import (
    gaussian_gradient_magnitude, gaussian_laplace, laplace, prewitt, sobel,
)
from clstream.ops.differences import cumsum, diff, gradient, nancumsum
from clstream.ops.distances import distance_transform_cdt, distance_transform_edt, expand_labels
from clstream.ops.elements import (
    abs, absolute, add, angle, arccos, arcsin, arctan, arctan2, astype, bitwise_and, bitwise_or,
    bitwise_xor, ceil, clip, conj, conjugate, cos, cosh, deg2rad, degrees, divide, equal, exp, exp2,
    expm1, floor, floor_divide, greater, greater_equal, hypot, imag, invert, isfinite, isinf, isnan,
    left_shift, less, less_equal, log, log1p, log2, log10, logical_and, logical_not, logical_or,
    logical_xor, maximum, minimum, mod, multiply, nan_to_num, negative, not_equal, positive, power,
    rad2deg, radians, real, remainder, right_shift, rint, round, sign, sin, sinh, sqrt, square,
    subtract, tan, tanh, true_divide, trunc, where,
)
from clstream.ops.grey import (
    black_tophat, grey_closing, grey_dilation, grey_erosion, grey_opening, morphological_gradient,
    morphological_laplace, white_tophat,
)
from clstream.ops.groups import groupby_reduce
from clstream.ops.imaging import downscale_local_mean, remove_outliers, rescale_intensity
from clstream.ops.linear import (
    convolve, convolve1d, correlate, correlate1d, gaussian_filter, uniform_filter,
)
from clstream.ops.lines import (
    gaussian_filter1d, maximum_filter1d, minimum_filter1d, uniform_filter1d,
)
from clstream.ops.lookups import isin, take
from clstream.ops.measures import find_objects, regionprops_table
from clstream.ops.objects import (
    binary_fill_holes, binary_propagation, clear_border, label, relabel_sequential,
    remove_small_holes, remove_small_objects,
)
from clstream.ops.padding import pad
from clstream.ops.ranks import (
    maximum_filter, median_filter, minimum_filter, percentile_filter, rank_filter,
)
from clstream.ops.reductions import (
    all, any, argmax, argmin, average, count_nonzero, max, mean, median, min, nanargmax, nanargmin,
    nanmax, nanmean, nanmedian, nanmin, nanpercentile, nanquantile, nanstd, nansum, nanvar,
    percentile, quantile, std, sum, var,
)
from clstream.ops.registry import GROUPS as GROUPS
from clstream.ops.registry import VOCABULARY as VOCABULARY
from clstream.ops.resampling import affine_transform, map_coordinates, rotate, shift, zoom
from clstream.ops.sorting import argsort, sort, take_along_axis
from clstream.ops.spectra import (
    fftconvolve, fourier_gaussian, fourier_shift, fourier_uniform, richardson_lucy,
)
from clstream.ops.splines import spline_filter, spline_filter1d
from clstream.ops.structures import ball, disk, generate_binary_structure, iterate_structure
from clstream.ops.thresholds import (
    threshold_li, threshold_local, threshold_multiotsu, threshold_otsu, threshold_triangle,
)
from clstream.ops.tomography import iradon
from clstream.ops.user_kernels import kernel

__all__ = [
    "abs", "absolute", "add", "affine_transform", "all", "angle", "any", "arange", "arccos",
    "arcsin", "arctan", "arctan2", "argmax", "argmin", "argsort", "argwhere", "astype", "average",
    "ball", "binary_closing", "binary_dilation", "binary_erosion", "binary_fill_holes",
    "binary_hit_or_miss", "binary_opening", "binary_propagation", "bincount", "bitwise_and",
    "bitwise_or", "bitwise_xor", "black_tophat", "broadcast_to", "ceil", "clear_border", "clip",
    "concatenate", "conj", "conjugate", "convolve", "convolve1d", "correlate", "correlate1d", "cos",
    "cosh", "count_nonzero", "cumsum", "deg2rad", "degrees", "diff", "disk",
    "distance_transform_cdt", "distance_transform_edt", "divide", "downscale_local_mean", "equal",
    "exp", "exp2", "expand_dims", "expand_labels", "expm1", "fftconvolve", "find_objects", "flip",
    "floor", "floor_divide", "fourier_gaussian", "fourier_shift", "fourier_uniform", "full",
    "full_like", "gaussian_filter", "gaussian_filter1d", "gaussian_gradient_magnitude",
    "gaussian_laplace", "generate_binary_structure", "gradient", "greater", "greater_equal",
    "grey_closing", "grey_dilation", "grey_erosion", "grey_opening", "groupby_reduce", "histogram",
    "hypot", "imag", "invert", "iradon", "isfinite", "isin", "isinf", "isnan", "iterate_structure",
    "kernel", "label", "laplace", "left_shift", "less", "less_equal", "linspace", "log", "log1p",
    "log2", "log10", "logical_and", "logical_not", "logical_or", "logical_xor", "map_coordinates",
    "map_overlap", "max", "maximum", "maximum_filter", "maximum_filter1d", "mean", "median",
    "median_filter", "min", "minimum", "minimum_filter", "minimum_filter1d", "mod",
    "morphological_gradient", "morphological_laplace", "moveaxis", "multiply", "nan_to_num",
    "nanargmax", "nanargmin", "nancumsum", "nanmax", "nanmean", "nanmedian", "nanmin",
    "nanpercentile", "nanquantile", "nanstd", "nansum", "nanvar", "negative", "not_equal", "ones",
    "ones_like", "pad", "percentile", "percentile_filter", "persist", "positive", "power",
    "prewitt", "quantile", "rad2deg", "radians", "rank_filter", "ravel", "real",
    "regionprops_table", "relabel_sequential", "remainder", "remove_outliers", "remove_small_holes",
    "remove_small_objects", "repeat", "rescale_intensity", "reshape", "richardson_lucy",
    "right_shift", "rint", "roll", "rotate", "round", "shift", "sign", "sin", "sinh", "sobel",
    "sort", "spline_filter", "spline_filter1d", "sqrt", "square", "squeeze", "stack", "std",
    "subtract", "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh", "threshold_li",
    "threshold_local", "threshold_multiotsu", "threshold_otsu", "threshold_triangle", "transpose",
    "true_divide", "trunc", "uniform_filter", "uniform_filter1d", "var", "watershed", "where",
    "white_tophat", "zeros", "zeros_like", "zoom",
]
