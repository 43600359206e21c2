"""Every function against its namesake, tiled and untiled."""

import pickle
import re

import numpy as np
import pytest
from vocabulary.namesakes import NAMESAKES, wide
from vocabulary.table import ARRAYS, ROWS, WINDOWS

import clstream as cs
from clstream import ops
from clstream.codegen.pass_kernels import PassKernels
from clstream.execute import Job
from clstream.planning.grouping import Goal
from clstream.planning.limits import Limits
from clstream.planning.planner import make_plan
from clstream.planning.settling import SettledGraph

pytestmark = pytest.mark.slow

# Together these reach every kind of kernel.
TINY = [
    "i16 // (i8 | 1) + i16 % (i8 | 1)",
    'astype(plane, "float16")',
    'gaussian_filter(u16, (0, 1.5, 0.7), mode=("wrap", "mirror", "constant"), cval=900)',
    'correlate(plane, many, mode="wrap")',
    "median_filter(plane, (2, 4), origin=(-1, 1))",
    'median_filter(i16, 13, mode="mirror")',
    'minimum_filter(plane, footprint=disk(7), mode="nearest")',
    "binary_erosion(mask)",
    'grey_erosion(plane, structure=hills, mode="constant", cval=0.5)',
    "downscale_local_mean(u16, (2, 1, 3))",
    "sum(u32)",
    "std(volume, axis=(1, 2), keepdims=True)",
    "min(holes, axis=0)",
    "nanmedian(holes, axis=1)",
    "threshold_otsu(u8)",
    "histogram(plane, 5, (-0.5, 0.75))[0]",
    'uniform_filter(concatenate([plane * 2, -plane]), 3, mode="wrap", axes=0)',
    "sort(ties, axis=0)",
    "argsort(ties, stable=True)",
    'take_along_axis(holes, argsort(ties, 0, "stable"), 0)',
    "nanargmax(ties, 1) + 20 * nanargmin(ties, 1)",
    "cumsum(holes, 0)",
    "repeat(holes, 3, 1)",
    "median_filter(holes, 3, skipna=True)",
    'affine_transform(plane, [[0.8, 0.3], [-0.2, 1.1]], 0.4, mode="grid-wrap")',
    'shift(volume, (0, 1.5, -0.3), order=1, mode="grid-constant", cval=2)',
    'map_coordinates(plane, [u8 / 25, i8 / 11], order=2, mode="mirror")',
    'fftconvolve(long, [1, 2, 3], "same")',
    "iradon(plane + 3)",
]
PORTABLE = [*TINY, *list(ROWS)[::8]]


def marks(expression):
    return [pytest.mark.tiny] * (expression in TINY) + [pytest.mark.portable] * (
        expression in PORTABLE
    )


def lazy(expression):
    arrays = {name: cs.asarray(array) for name, array in ARRAYS.items()}
    return eval(expression, {**ops.VOCABULARY, **WINDOWS, **arrays})


def expected(expression):
    arrays = {name: wide(array) for name, array in ARRAYS.items()}
    with np.errstate(all="ignore"):
        return np.asarray(eval(expression, {**NAMESAKES, **WINDOWS, **arrays}))


@pytest.mark.parametrize("expression", [pytest.param(row, marks=marks(row)) for row in ROWS])
def test_a_row_matches_its_namesake(expression, tile_limit, doubles):
    x, right = lazy(expression), expected(expression)
    assert (x.shape, x.dtype) == (right.shape, ROWS[expression])
    if "double" in expression and not doubles:
        with pytest.raises(cs.ClstreamError, match="float32"):
            x.compute()
        return
    whole = x.compute()
    tile_limit(12)
    tiled = x.compute()
    for result in (whole, tiled):
        assert (result.shape, result.dtype) == (x.shape, x.dtype)
        if x.dtype.kind == "f":
            tolerance = 1e-13 if "double" in expression else 2e-6
            scale = np.abs(right[np.isfinite(right)]).max(initial=0)
            np.testing.assert_allclose(result, right, rtol=0, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(result, right)
    if not re.search(r"\b(nan)?(sum|mean|var|std|average)\(", expression):
        assert tiled.tobytes() == whole.tobytes()


def test_every_row_is_built_and_pickled_without_a_job(monkeypatch):
    monkeypatch.delattr(Job, "run")
    for expression in ROWS:
        x = lazy(expression)
        assert isinstance(x, cs.Array), expression
        assert pickle.loads(pickle.dumps(x))._node.key == x._node.key, expression


def test_no_kernel_needs_doubles_on_a_device_without_them():
    limits = Limits(1 << 30, 1 << 30, 1 << 30, doubles=False)
    unused = re.compile(r"//[^\n]*|#ifdef cl_khr_fp64.*?#endif", re.DOTALL)
    for expression in (row for row in ROWS if "double" not in row and ROWS[row] != "float64"):
        goal = Goal(SettledGraph([x := lazy(expression)._node], lambda _: None, {}, {})[x])
        for pass_ in make_plan([goal], limits).passes:
            for kernel in PassKernels(pass_).by_step.values():
                assert "double" not in unused.sub("", kernel.source), expression


def test_to_dask_refuses_only_what_needs_a_merge_over_all_tiles():
    merging = "label|binary_fill_holes|remove_small_holes|clear_border|relabel_sequential|watershed"
    for expression in ROWS:
        try:
            assert lazy(expression).to_dask().dtype == ROWS[expression], expression
        except cs.ClstreamError as error:
            assert re.match(rf"({merging}|bincount|argwhere|threshold_li)\(", expression)
            assert "Store that step first" in str(error), expression


def test_every_function_has_a_row():
    called = {name for row in ROWS for name in re.findall(r"(\w+)\(", row)}
    # These return no array, and test_measures.py compares them with their namesakes.
    assert called | {"regionprops_table", "find_objects"} == set(ops.VOCABULARY)
    assert set(TINY) <= set(ROWS)


def test_every_function_is_public_and_in_one_group():
    assert sorted(name for names in ops.GROUPS.values() for name in names) == sorted(ops.VOCABULARY)
    assert set(ops.__all__) == {*ops.VOCABULARY, "kernel", "map_overlap"}
    assert all(getattr(cs, name) is function for name, function in ops.VOCABULARY.items())


@pytest.mark.parametrize("radius", [0, 1, 2, 5])
@pytest.mark.parametrize("name", ["ball", "disk"])
def test_round_footprints(name, radius):
    np.testing.assert_array_equal(getattr(cs, name)(radius), NAMESAKES[name](radius), strict=True)
