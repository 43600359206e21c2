"""Expressions, each with the type of its result, that must mean what their namesakes mean."""

import numpy as np

_rng = np.random.default_rng(0)


def _integers(dtype, shape):
    limits = np.iinfo(dtype)
    return _rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def _reals(dtype, shape):
    return _rng.uniform(-1, 1, shape).astype(dtype)


ARRAYS = {
    "line": _reals("f4", 23),
    "plane": _reals("f4", (9, 11)),
    "volume": _reals("f4", (5, 6, 7)),
    "thin": _reals("f4", (6, 1, 3)),
    "eight": _reals("f4", (2, 1, 2, 3, 1, 2, 2, 3)),
    "half": _reals("f2", (9, 11)),
    "double": _reals("f8", (9, 11)),
    "holes": np.where(_rng.random((9, 11)) < 0.2, np.nan, _reals("f4", (9, 11))),
    "odd": np.float32([0, -0.0, 1.5, -2.5, np.nan, np.inf, -np.inf]),
    "u8": _integers("u1", (9, 11)),
    "i8": _integers("i1", (9, 11)),
    "u16": _integers("u2", (5, 6, 7)),
    "i16": _integers("i2", (9, 11)),
    "u32": _integers("u4", (9, 11)),
    "i32": _integers("i4", (9, 11)),
    "i64": _integers("i8", (9, 11)) >> 14,
    "mask": _rng.random((9, 11)) < 0.75,
    "specks": _rng.random((5, 6, 7)) < 0.1,
    "empty": np.zeros((0, 4), "f4"),
    "ties": _rng.choice(np.float32([-1, -0.0, 0, 2, np.inf, np.nan]), (9, 11)),
    "long": _rng.integers(-9, 99, 2300).astype("i1"),
}
WINDOWS = {
    "nan": np.nan,
    "ell": np.array([[1, 0, 0], [1, 1, 0]]),
    "hills": np.array([[0, 3, 1], [2, 5, 0]]),
    "weights": _rng.uniform(-1, 1, (4, 3)),
    "many": _rng.uniform(-1, 1, (12, 13)),
}

_MODES = ("reflect", "mirror", "nearest", "wrap", "constant")
_PER_ELEMENT = """
    f4  sqrt(u8) + exp(plane) + expm1(plane)
    f4  log(u16 + 1) + log2(u16 + 2) + log10(u16 + 3) + log1p(u16)
    f4  sin(plane) + 2 * cos(plane) + 3 * tan(plane)
    f4  arcsin(plane) + 2 * arccos(plane) + 3 * arctan(plane)
    f4  sinh(half) + 2 * cosh(half) + 3 * tanh(half)
    f4  arctan2(plane, i8) + hypot(plane, 2)
    f4  floor(odd) + 10 * ceil(odd) + 100 * rint(odd)
    f4  sign(odd) * abs(odd) + square(odd)
    f8  exp(double) / plane
    i2  floor(i16)
    u1  abs(i8)
    i1  sign(i8)
    u4  square(u16)
    f4  minimum(holes, plane) + maximum(0.25, holes)
    i1  minimum(u8, i8)
    u1  maximum(u8, i8)
    u1  clip(i16, 0, 255)
    f4  clip(holes, None, 0.5) + clip(plane, min=-0.5)
    f4  where(mask, plane, u8)
    u2  isnan(odd) * 1 + isinf(odd) * 2
    b1  isfinite(odd)
    f4  nan_to_num(odd, nan=7, posinf=8, neginf=-9)
    i2  astype(plane * 1000, "int16")
    b1  astype(odd, "bool")
    f2  astype(plane, "float16")
    i8  i8 * u8 - i16 + -u8
    i8  i16 // (i8 | 1) + i16 % (i8 | 1)
    f4  plane // 0.25 + plane % -0.25 + abs(plane) ** plane + 2 ** plane
    i4  i8 ** 3
    i8  ((i16 & 255) ^ ~i8 | 4) + (u8 << 3) + (i16 >> 2)
    b1  (u8 < i8) | (plane >= 0.5) & (i32 != 5) ^ (u32 <= i32)
    f4  volume / line[:7] - volume[:, :1, :1]
    f4  -empty + 1
"""
_FILTERS = """
    f4  gaussian_filter(u16, (0, 1.5, 0.7), mode=("wrap", "mirror", "constant"), cval=900)
    f4  gaussian_filter(plane, 1, (1, 3), truncate=3)
    f4  gaussian_filter(volume, (1, 2), 2, radius=(2, 1), axes=(2, 0))
    f4  gaussian_filter(thin, 2)
    f4  gaussian_filter(thin, 0.5, mode="constant", axes=1)
    f4  gaussian_filter(line, 20, mode="mirror")
    f4  gaussian_filter(u8, 0)
    f4  gaussian_filter(empty, 1)
    f8  gaussian_filter(double, 1, axes=0)
    f4  uniform_filter(u8, (4, 3), origin=(1, -1), mode="constant", cval=-3.5)
    f4  uniform_filter(mask, (0, 2), mode="grid-wrap")
    f4  uniform_filter(eight, 3, axes=(0, 4, 7))
    f4  correlate(half, weights, origin=(-2, 1))
    f4  correlate(plane, many, mode="wrap")
    f4  correlate(plane, [[0, 0]])
    f4  convolve(i16, weights, origin=(1, 0), mode="constant", cval=2)
    f4  convolve(volume, weights, axes=(0, 2), mode="nearest")
    f4  correlate1d(volume, [1, 2, 3, 4], 1, origin=-2, mode="mirror")
    f4  convolve1d(line, [1, 2, 3, 4], origin=1, mode="wrap")
    f4  sobel(u8, 0, mode=("constant", "wrap"), cval=1)
    f4  prewitt(thin)
    f4  laplace(volume, mode=("wrap", "constant", "mirror"), cval=2)
    f4  laplace(i8, axes=1)
    f4  gaussian_laplace(plane, (1, 0.6), mode=("wrap", "nearest"))
    f4  gaussian_gradient_magnitude(volume, 0.8, axes=(1, 2), truncate=2)
    u2  median_filter(u16, 3)
    f4  median_filter(plane, (2, 4), origin=(-1, 1))
    f2  median_filter(half, footprint=ell)
    i8  median_filter(i64, (1, 3))
    b1  median_filter(mask, 3)
    i2  median_filter(i16, 13, mode="mirror")
    f4  median_filter(plane, 12, mode="constant", cval=0.25)
    f4  median_filter(eight, 2, axes=(3, 7))
    f4  median_filter(empty, 3)
    f8  median_filter(double, (3, 1))
    u4  percentile_filter(u32, -20, footprint=disk(1))
    u1  percentile_filter(u8, 100, 3)
    i4  rank_filter(i32, -2, (2, 3), mode="wrap")
    u2  minimum_filter(u16, (2, 1, 9), origin=(-1, 0, 3), mode=("wrap", "wrap", "mirror"))
    f4  minimum_filter(plane, footprint=disk(7), mode="nearest")
    i1  maximum_filter(i8, footprint=ell, origin=(0, 1), mode="constant", cval=50)
    f4  maximum_filter(line, 140, origin=69, mode="constant", cval=-2)
    f4  maximum_filter(thin, 2, mode="constant", cval=0.5, axes=1)
    f4  gaussian_filter1d(u8, 1.5, 0, 1, mode="wrap")
    f4  uniform_filter1d(plane, 4, origin=1)
    i2  minimum_filter1d(i8, 3, 0) + maximum_filter1d(i8, 2, mode="constant", cval=9)
"""
_MORPHOLOGY = """
    i4  morphological_laplace(u8, footprint=iterate_structure(generate_binary_structure(2, 1), 2))
    b1  binary_hit_or_miss(mask)
    b1  binary_hit_or_miss(mask, [[1, 1]], ell[:, ::-1], origin2=(-1, 1))
    u2  grey_erosion(u16, footprint=ball(1))
    f4  grey_erosion(plane, structure=hills, mode="constant", cval=0.5)
    u1  grey_dilation(u8, (2, 4), origin=(0, -1))
    i4  grey_dilation(i16 + 1, footprint=ell, structure=hills, origin=(-1, 0))
    f4  grey_opening(plane, footprint=ell, mode="wrap")
    u1  grey_closing(u8, 2, axes=1)
    i2  white_tophat(u8, 3)
    f4  black_tophat(plane, structure=hills / 8)
    i2  morphological_gradient(i8, (1, 4), mode="nearest")
    b1  binary_erosion(mask)
    b1  binary_erosion(u8 > 20, ell, 2, border_value=1, origin=(0, -1))
    b1  binary_erosion(thin > -0.8, axes=(0, 2))
    b1  binary_dilation(specks, iterations=2, mask=volume > -0.5)
    b1  binary_dilation(~mask, [[1, 1]], border_value=1)
    b1  binary_opening(mask, ell, origin=(-1, 0))
    b1  binary_closing(specks, disk(1), 2, axes=(1, 2))
    i4  label(specks)[0]
    b1  binary_fill_holes(mask) ^ binary_propagation(plane > 0.8, mask=~mask)
    b1  remove_small_holes(mask, max_size=1) ^ remove_small_objects(~mask, max_size=2)
    b1  clear_border(specks)
    u1  relabel_sequential(u8)[0]
    f4  distance_transform_edt(~specks, (2.5, 0.3, 1))
    i4  distance_transform_cdt(mask, "taxicab")
    i1  watershed(plane, where(mask, 0, i8), 2)
    i1  expand_labels(where(mask, 0, i8), 1.5)
"""
_REDUCTIONS = """
    u8  sum(u32)
    i8  sum(i8, axis=0, keepdims=True)
    f8  sum(volume)
    f4  sum(volume, axis=(0, 2))
    f4  sum(plane, axis=())
    f4  sum(empty, axis=0)
    f8  mean(mask)
    f4  mean(u16, axis=-2)
    f8  mean(double, axis=1)
    f4  min(holes, axis=0)
    f2  min(half)
    i8  max(i64, axis=1)
    f8  var(u16, ddof=1)
    f4  std(volume, axis=(1, 2), keepdims=True)
    b1  any(specks, axis=1)
    b1  all(u8 > 9, axis=0)
    b1  all(empty) & ~any(empty)
    i8  count_nonzero(odd)
    f8  median(plane)
    f4  median(u16, axis=1)
    f4  median(holes, axis=0)
    f8  percentile(i32, [0, 12.5, 100])
    f4  percentile(volume, [10, 90], axis=(0, 2), keepdims=True)
    f8  percentile(u8, 33, method="lower") + percentile(u8, 33, method="higher") / 1000
    f8  percentile(u8, 33, method="nearest") + percentile(u8, 33, method="midpoint") / 1000
    f4  nansum(holes, axis=1)
    f8  nanmean(holes)
    f4  nanmin(holes) - 3 * nanmax(holes)
    f4  nanvar(holes, axis=0, ddof=1) + nanstd(holes, axis=0)
    f4  nanmedian(holes, axis=1)
    f8  nanpercentile(holes, 99.9)
    i8  histogram(u16, 7)[0]
    f8  histogram(plane, 7)[1]
    i8  histogram(plane, 5, (-0.5, 0.75))[0]
    i8  histogram(i32, [-3e9, -1e9, 0, 5, 1e9])[0]
    i8  histogram(empty, 3)[0]
    i8  bincount(u8[0])
    f8  bincount(u8[:, 0] % 4, plane[:, 0], minlength=6)
    i8  bincount(mask[0])[u8 % 2]
    i8  argwhere(specks)
    i8  argwhere(odd)
    i8  argwhere(empty)
    i8  argwhere(max(u8))
"""
_OTHERS = """
    u1  threshold_otsu(u8)
    i2  threshold_otsu(i16)
    f8  threshold_otsu(plane, 32)
    b1  plane > threshold_otsu(plane, 32)
    u1  threshold_multiotsu(u8, 4)
    f8  threshold_multiotsu(plane, nbins=32)
    i2  threshold_triangle(i16)
    f8  threshold_triangle(plane, 16)
    f8  threshold_li(u16)
    f8  threshold_li(plane)
    f4  threshold_local(u8, 5, offset=2.5) + threshold_local(u8, (1, 3), "mean", mode="wrap")
    f4  threshold_local(u8, 3, "median", mode="constant", cval=0.5)
    f4  rescale_intensity(u16, out_range=(-1, 1))
    f4  rescale_intensity(plane, (percentile(plane, 5), percentile(plane, 95)), (255, 0))
    f4  rescale_intensity(u8, (7, 7), (0, 5))
    f4  rescale_intensity(u16, "uint12", (0, 1))
    f4  downscale_local_mean(u16, (2, 1, 3))
    f4  downscale_local_mean(line, 50)
    u2  remove_outliers(u16, threshold=9000)
    i1  remove_outliers(i8, threshold=40, axes=1, which="dark")
    f4  remove_outliers(plane, threshold=0.3, size=(3, 2), which="both")
    b1  isin(u8, [3, 300, -2.5, 241, 17, 160]) | isin(i16 % 9, i8[0] % 4, invert=True)
    b1  isin(odd, [[0, 1.5], [-2.5, 0.1]])
    f2  take(half[0], u8 % 11)
    f4  take(line, i16, mode="wrap") + take(line, i8, mode="clip")
    u2  take(u16, [4, -1, 0], axis=1)
    u2  transpose(u16, (1, 2, 0))
    f4  squeeze(eight, 4)
    i2  concatenate([u8, i8[:, :3], u8[:, :0]], axis=1)
    f4  concatenate([plane, holes])
    f4  uniform_filter(persist(plane * 2), 3, mode="wrap")[::2].T
    f4  uniform_filter(concatenate([plane * 2, -plane]), 3, mode="wrap", axes=0)
"""
_UFUNCS = """
    f4  exp2(plane) + trunc(plane * 9) + positive(negative(absolute(holes)))
    f4  deg2rad(i16) + 2 * radians(holes) + rad2deg(plane) + 3 * degrees(plane)
    i8  subtract(add(i8, u8), multiply(i16, u8)) + power(i8, 2) + invert(i8)
    f4  divide(holes, 4) + true_divide(u8, 300)
    i8  floor_divide(i16, 7) + remainder(i8, 5) + mod(u8, -3)
    i4  bitwise_xor(bitwise_and(left_shift(u8, 2), i16), bitwise_or(right_shift(i16, 3), 5))
    b1  less(ties, 0) ^ less_equal(ties, 2) ^ greater(ties, plane) ^ greater_equal(u8, i8)
    b1  logical_and(equal(ties, 0), u8) ^ logical_or(not_equal(ties, ties), logical_not(ties))
    b1  logical_xor(ties, mask)
    f4  round(odd) + round(odd, 1)
    f4  round(plane * 999, -1)
    f4  round(holes, 2)
    f8  round(double, 9)
    i4  round(u8 - u8 % 5, -1)
    i8  round(i64, -3) + round(i8, -3) + round(i8, 2)
    f4  round(empty, 1) + deg2rad(empty)
"""
_ALONG_AN_AXIS = """
    f4  sort(ties, axis=0)
    f2  sort(half)
    f8  sort(double, 0)
    u2  sort(u16, 1)
    i8  sort(i64, None)
    b1  sort(mask, 0)
    i1  sort(long)
    f4  sort(empty, 0) + sort(empty, 1)
    i8  argsort(ties, stable=True)
    i8  argsort(ties, 0, "stable")
    i8  argsort(u16 % 3, 1, "stable")
    i8  argsort(long, stable=True)
    i8  argsort(empty) + argsort(thin, 1)[0, 0, 0]
    f4  take_along_axis(holes, argsort(ties, 0, "stable"), 0)
    f2  take_along_axis(half, i8[:1, :4] % 11 - 11, 1)
    u2  take_along_axis(u16, argmax(volume, 1, keepdims=True), 1)
    f4  take_along_axis(empty, argsort(empty, 0), 0)
    i8  argmax(ties, 0) + 20 * argmin(ties, 0)
    i8  argmax(u16 % 3) + 1000 * argmin(u16 % 3)
    i8  argmax(mask, 1, keepdims=True) + argmin(half, 1, keepdims=True)
    i8  argmin(double, 0) + argmax(i64, 0)
    i8  argmax(long) + argmax(empty, 1)
    i8  nanargmax(ties, 1) + 20 * nanargmin(ties, 1)
    i8  nanargmin(holes) + nanargmax(u8) + nanargmin(empty, 1).sum()
    f4  cumsum(holes, 0)
    f4  cumsum(half)
    f8  cumsum(double, 1)
    u8  cumsum(u16, 1)
    i8  cumsum(mask, 0)
    i8  cumsum(long)
    f4  cumsum(long / 7)
    f4  cumsum(empty, 0) + nancumsum(empty, 1)
    f4  nancumsum(holes, 1)
    i2  diff(u8)
    f4  diff(holes, 2, 0)
    b1  diff(mask, axis=0)
    f4  diff(plane, prepend=0.5, append=holes[:, :2])
    f4  diff(empty) + diff(thin, 2, 1).sum()
    f4  gradient(u16, axis=1)
    f4  gradient(holes, 0.5, 3)[0]
    f4  gradient(plane, 2, edge_order=2)[1]
    f4  gradient(plane, [0, 1, 3, 4, 8, 9, 10, 15, 16], axis=0, edge_order=2)
    f8  gradient(double[:2], [1, 4], axis=0)
    f4  gradient(empty, axis=1)
    f4  quantile(holes, [0.1, 0.5], axis=0)
    f8  quantile(u16 % 5, 0.3, method="nearest")
    f4  nanquantile(holes, 0.75, axis=1, keepdims=True)
    f4  quantile(empty, 0.5, axis=1) + nanquantile(empty, 0.5, axis=1)
    f4  average(holes, 0, u8[:, 0])
    f4  average(u16, (2, 0), abs(volume[:, 0].T), keepdims=True)
    f8  average(i8, weights=u8) + average(plane)
    f4  average(plane, 1, abs(plane), True)[1]
    f4  average(empty, 1, [1, 2, 3, 4])
    f4  groupby_reduce(holes, [3, 1, 3, 3, 2, 1, 0, 2, 3], "mean")
    f4  groupby_reduce(holes, [*"abcabcabcab"], "nanmax", expand=True)
    i8  groupby_reduce(ties, [3, 1, 3, 3, 2, 1, 0, 2, 3], "argmax")
    i8  groupby_reduce(ties, [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2], "count")
    u8  groupby_reduce(u16, [1, 0, 1, 0, 1, 0], "sum", axis=1)
    f4  groupby_reduce(cumsum(volume, 2), [1, 0, 1, 0, 1, 0, 1], "quantile", q=[0.2, 1])
    f4  groupby_reduce(empty, [0, 1, 1, 0], "std", ddof=1)
    f4  groupby_reduce(empty, [], "sum")
"""
_ARRANGING = """
    f4  pad(holes, ((2, 0), (1, 3)), constant_values=((7, 8), (-1, 0.5)))
    u2  pad(u16, (2, 1), "edge")
    f4  pad(holes, (3, 20), "reflect")
    i1  pad(i8, ((10, 2), (0, 11)), "symmetric")
    f4  pad(thin, 4, "wrap") + pad(thin, 4, "reflect")
    i4  pad(u8, 1, "mean") + pad(u8, 1, "median") + pad(i8, 1, "minimum")
    f4  pad(holes, (0, 2), "maximum")
    f4  pad(empty, 1)
    f4  stack([plane, holes, ties])
    i2  stack([u8, i8], -1)
    f4  stack([empty, empty], 1)
    f4  flip(holes) + 2 * flip(plane, 1)
    f4  roll(holes, (2, -15), (0, 1)) + 2 * roll(plane, 13)
    f4  roll(flip(empty), 1, 0)
    u2  moveaxis(u16, (0, 1), (-1, 0)) & swapaxes(u16, 0, 1).transpose(0, 2, 1)
    f4  expand_dims(holes, (0, -1))
    f4  broadcast_to(thin, (2, 6, 4, 3))
    f4  broadcast_to(swapaxes(moveaxis(expand_dims(empty, 0), 0, 1), 0, 2), (4, 2, 0))
    u2  reshape(u16, (3, 1, -1, 2))
    f4  reshape(holes * plane[0], (11, 9))
    f4  reshape(maximum_filter(volume, 2), (7, 30), order="F")
    f4  ravel(ties.T)
    f4  reshape(empty, (2, 0, 5))
    f4  repeat(holes, 3, 1)
    i1  repeat(i8, 2)
    u2  repeat(u16, [0, 2, 1, 0, 3], 0)
    f4  repeat(empty, 2, 1) + repeat(plane[:, :8], 0, 0)
    i8  arange(30) * arange(58, -2, -2)
    f4  arange(0.5, 4, 0.125) + linspace(-1, 1, 28) + linspace(0, 180, 28, False)
    u1  arange(3, 255, 9, "uint8") & linspace(0, 100, 28, dtype="uint8")
    f4  arange(4, 2) + linspace(0, 1, 0) + zeros(0) + ones_like(empty)[:, 0]
    f4  zeros((9, 11)) + ones(11) + full((9, 1), 2.5) + full((9, 11), holes[0])
    i2  full_like(i8, -7) + ones_like(u8, "int8") * zeros_like(mask)
    f4  full_like(plane, nan, shape=3)
"""
_SKIPPING_NAN = """
    f4  minimum_filter(holes, 3, skipna=True) + maximum_filter(holes, (2, 4), skipna=True)
    f4  maximum_filter(ties, footprint=[[1, 0, 1]], mode="constant", cval=nan, skipna=True)
    f4  median_filter(holes, 3, skipna=True)
    f4  median_filter(ties, footprint=ell, mode="wrap", skipna=True)
    f4  downscale_local_mean(holes, (1, 2), skipna=True)
    f4  downscale_local_mean(holes, 4, skipna=True)
"""
_GEOMETRY = """
    f4  affine_transform(plane, [[0.8, 0.3], [-0.2, 1.1]], 0.4, mode="grid-wrap")
    f4  zoom(u8, 1.5, order=1) / 255 + zoom(half, 1.5, order=2)
    i2  rotate(i16, 40, order=0, mode="reflect")
    f4  shift(volume, (0, 1.5, -0.3), order=1, mode="grid-constant", cval=2)
    f4  map_coordinates(plane, [u8 / 25, i8 / 11], order=2, mode="mirror")
    f4  spline_filter(plane) + spline_filter1d(plane, 2, 0)
    f4  fftconvolve(plane, i8[:3, :4])
    f4  fftconvolve(long, [1, 2, 3], "same")
    f4  richardson_lucy(u8, [[0.25, 0.5, 0.25]], 2, False)
    f4  iradon(plane + 3)
    f4  fourier_gaussian(plane, 1) + fourier_uniform(plane, 2) + abs(fourier_shift(plane, 0.5))
    f4  real(plane * 1j + 2) + imag(conj(plane * 1j)) + angle(conjugate(exp(plane * 1j)))
"""
_EVERY_MODE = "\n".join(
    f"""f4  gaussian_filter(plane, 3, mode={mode!r}, cval=2, axes=0)
    f4  correlate(plane, ell, mode={mode!r}, cval=2)
    u1  median_filter(u8, footprint=ell, mode={mode!r}, cval=2)"""
    for mode in _MODES
)

ROWS = {
    expression: np.dtype(dtype)
    for block in (
        *(_PER_ELEMENT, _FILTERS, _EVERY_MODE, _MORPHOLOGY, _REDUCTIONS, _OTHERS),
        *(_UFUNCS, _ALONG_AN_AXIS, _ARRANGING, _SKIPPING_NAN, _GEOMETRY),
    )
    for dtype, expression in (row.split(maxsplit=1) for row in block.strip().splitlines())
}
