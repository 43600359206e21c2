"""Bad parameters are refused at once, and as the namesakes refuse them."""

import numpy as np
import pytest
from vocabulary.namesakes import NAMESAKES
from vocabulary.table import ARRAYS, WINDOWS

import clstream as cs
from clstream.errors import ClstreamWarning, InputError
from clstream.ops import VOCABULARY

LAZY = {**VOCABULARY, **WINDOWS, **{name: cs.asarray(x) for name, x in ARRAYS.items()}, "np": np}

INVALID = {
    "gaussian_filter(plane, (1, 2, 3))": "sigma has 3 values for 2 axes",
    "gaussian_filter(plane, 1, -1)": "order",
    "gaussian_filter(plane, 1, radius=-1)": "radius",
    "gaussian_filter(plane, 1, radius=1.5)": "radius",
    "gaussian_filter(plane, 1, mode='relfect')": "Did you mean 'reflect'",
    "gaussian_filter(plane, 1, axes=2)": "out of range",
    "gaussian_filter(plane, 1, axes=(0, -2))": "repeated",
    "gaussian_filter(plane, 'wide')": "sigma must be a number",
    "uniform_filter(plane, 4, origin=2)": "from -2 to 1",
    "uniform_filter(plane, 3, mode=['wrap'])": "mode has 1 values",
    "correlate(plane, [1, 2])": "needs 2 axes",
    "correlate(plane, ell, origin=(1, 0))": "origin 1",
    "correlate(plane, [[1, 2]], origin=(1, 0))": "origin 1",
    "correlate(plane, ell, mode=['wrap', 'wrap'])": "Give one mode",
    "convolve(plane, [[1, 2], [3]])": "equal length",
    "correlate1d(plane, [])": "none empty",
    "convolve1d(plane, [1, 2], 2)": "out of range",
    "minimum_filter1d(plane, 0)": "at least 1",
    "sobel(plane, 2)": "out of range",
    "median_filter(plane)": "Give size or footprint",
    "median_filter(plane, 0)": "at least 1",
    "median_filter(plane, 2.5)": "whole number",
    "median_filter(plane, 3, mode=['wrap', 'mirror'])": "Give one mode",
    "median_filter(volume, footprint=ell)": "`axes`",
    "rank_filter(plane, 9, 3)": "window of 9",
    "percentile_filter(plane, 101, 3)": "-100 to 100",
    "minimum_filter(plane, footprint=[[0, 0]])": "all zeros",
    "grey_opening(plane)": "Give size or footprint",
    "binary_erosion(mask, [1, 1])": "needs 2 axes",
    "binary_erosion(mask, iterations=1.5)": "whole number",
    "binary_dilation(mask, mask=specks)": "mask has shape",
    "sum(plane, axis=2)": "out of range",
    "mean(plane, axis=(0, 0))": "repeated",
    "sum(plane, axis=0.5)": "whole number",
    "min(empty)": "no elements",
    "percentile(plane, 101)": "0 to 100",
    "percentile(plane, np.nan)": "0 to 100",
    "percentile(plane, 5, method='cubic')": "linear, lower",
    "histogram(plane, 0)": "bins",
    "histogram(plane, [2, 1])": "never fall",
    "histogram(plane, 4, (1, 0))": "rise",
    "histogram(plane, 4, (0, np.inf))": "finite",
    "downscale_local_mean(plane, 0)": "at least 1",
    "transpose(volume, (0, 1))": "each of the 3 axes",
    "squeeze(thin, 0)": "length 1",
    "concatenate([])": "list of arrays",
    "concatenate([plane, plane.T])": r"\(9, 11\) and \(11, 9\)",
    "astype(plane, 'real')": "not a type",
    "plane + line": "do not broadcast",
    "plane & 1": "brackets",
    "plane[9]": "out of range",
    "plane[0, 0, 0]": "too many",
    "plane[..., ...]": "only once",
    "plane[::0]": "step",
    "plane[:1.5]": "whole numbers",
    "plane[1.5]": "not an index",
    "plane[[0, -10]]": "-10 is out of range",
    "plane[[True, False]]": "mask of 2",
}

NOT_OFFERED = {
    "gaussian_filter(plane, -1)": "negative",
    "gaussian_filter(plane, np.nan)": "finite",
    "gaussian_filter(plane, 1, 1, skipna=True)": "derivative",
    "white_tophat(volume, ball(2))": "footprint=",
    "median_filter(plane, [[0, 1], [1, 1]])": "footprint=",
    "gaussian_filter(plane, 1, output=np.float32)": "takes no `output`.*astype",
    "sqrt(plane, out=plane)": "takes no `out`",
    "gaussian_filter1d(plane, 0)": "more than 0",
    "correlate(plane, [[np.nan]])": "finite",
    "correlate(plane, [[1e300]])": "does not fit float32",
    "correlate(volume, weights, axes=(2, 0))": "rising order",
    "median_filter(u8, 3, mode='constant', cval=-1)": "does not fit uint8",
    "maximum_filter(u8, 3, mode='constant', cval=0.5)": "does not fit uint8",
    "grey_erosion(u8, footprint=disk(1), structure=hills)": "structure has shape",
    "binary_erosion(thin)": r"axes=\(0, 2\)",
    "binary_closing(thin, np.ones((1, 2, 1)))": "erase",
    "rescale_intensity(plane)": "needs out_range",
    "rescale_intensity(plane, out_range=255)": "pair",
    "remove_outliers(plane, threshold=1, which='hot')": "'bright', 'dark' or 'both'",
    "remove_outliers(plane, threshold=-1)": "cannot be negative",
    "pad(plane, {0: (1, 2, 3)})": "pad_width must be a number, a pair",
    "threshold_local(plane, 3, 'median', mode=None)": "no mode None",
    "arange(0, 1e308, 1e-308)": "too many elements",
    "threshold_otsu(empty)": "no elements",
    "histogram(plane, 'auto')": "whole number",
    "astype(plane, 'datetime64[s]')": "datetime64",
    "plane < 1j": "complex",
    "plane[mask]": "one axis",
    "plane[[0], [1]]": "one axis",
    "eight[None]": "8 axes",
    "uniform_filter(line, 65538)": "65,537",
    "gaussian_filter(line, 8193)": "65,537",
    "gaussian_filter(line, 1e308)": "65,537",
    "median_filter(volume, 257)": r"2\*\*24",
    "ball(128)": r"2\*\*24",
    "binary_dilation(mask, iterations=10001)": "10,000",
    "histogram(plane, 2**24 + 1)": r"2\*\*24",
}


@pytest.mark.parametrize("expression", INVALID)
def test_what_the_namesake_refuses_is_refused_with_the_same_built_in(expression):
    with pytest.raises((ValueError, TypeError, IndexError, RuntimeError)) as theirs:
        eval(expression, {**NAMESAKES, **WINDOWS, **ARRAYS, "np": np})
    with pytest.raises(InputError, match=INVALID[expression]) as ours:
        eval(expression, dict(LAZY))
    for built_in in (ValueError, TypeError, IndexError, RuntimeError):
        assert isinstance(ours.value, built_in) or not isinstance(theirs.value, built_in)


@pytest.mark.parametrize("expression", NOT_OFFERED)
def test_what_is_not_offered_is_refused_by_name(expression):
    with pytest.raises(InputError, match=NOT_OFFERED[expression]):
        eval(expression, dict(LAZY))


@pytest.mark.parametrize(
    "expression",
    [
        "uniform_filter(volume, 65537)",
        "gaussian_filter(line, 8192)",
        "median_filter(volume, 256)",
        "binary_dilation(mask, iterations=10000)",
        "histogram(plane, 2**24)[0]",
        "binary_erosion(thin, border_value=1)",
        "binary_erosion(thin, [[[0], [1], [0]]])",
        "median_filter(volume, 3, axes=(2, 0))",
    ],
)
def test_what_is_just_within_a_limit_is_taken(expression):
    assert isinstance(eval(expression, dict(LAZY)), cs.Array)


def test_size_beside_a_footprint_is_ignored_with_a_warning():
    with pytest.warns(ClstreamWarning, match="size is ignored") as caught:
        both = cs.median_filter(LAZY["plane"], 5, cs.disk(1))
    assert caught[0].filename == __file__
    assert both._node == cs.median_filter(LAZY["plane"], footprint=cs.disk(1))._node
