"""`cs.ndimage`, the corners of SciPy's filters, and the messages for what is not offered."""

from importlib import import_module

import numpy as np
import pytest
from scipy import ndimage
from skimage import exposure
from vocabulary.table import ARRAYS, WINDOWS

import clstream as cs
import clstream.ndimage as ndi
from clstream.config.expression import Evaluator
from clstream.ops.registry import BY_LABEL, config_functions

LIBRARIES = ["numpy", "scipy.ndimage", "scipy.signal", "scipy.fft"] + [
    f"skimage.{name}"
    for name in ("filters", "morphology", "measure", "segmentation", "exposure", "transform")
]


def step(text):
    return Evaluator({"x": cs.asarray(ARRAYS["plane"])}, config_functions()).evaluate(text)


def test_ndimage_has_scipys_names_and_no_others():
    assert set(ndi.__all__) <= set(ndimage.__all__)
    shared = {name for name in ndimage.__all__ if name in cs.__all__} - set(dir(np))
    assert shared | {"convolve", "correlate"} == set(ndi.__all__) - set(BY_LABEL)
    assert all(getattr(ndi, name) is getattr(cs, name) for name in shared)
    assert step("ndimage.sobel(x, 0)")._node == step("sobel(x, 0)")._node


def test_each_function_that_is_left_out_says_what_to_use():
    calling_python = {n for n in ndimage.__all__ if n.startswith(("generic_", "vectorized_"))}
    assert set(ndimage.__all__) - set(ndi.__all__) - calling_python == {
        *("geometric_transform", "labeled_comprehension", "distance_transform_bf"),
        *("watershed_ift", "value_indices", "fourier_ellipsoid"),
    }
    for name in set(ndimage.__all__) - set(ndi.__all__):
        with pytest.raises(AttributeError, match=f"'{name}' is not offered.* (Use|Write) "):
            getattr(ndi, name)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_function_that_we_lack_is_not_taken_for_a_misspelling(library):
    module = import_module(library)
    names = [n for n in module.__all__ if n.islower() and n[0] != "_" and n not in vars(cs)]
    for name in set(names) - {"gaussian", "rank"}:
        with pytest.raises(AttributeError, match=f"'{name}' is not offered") as caught:
            getattr(cs, name)
        assert isinstance(caught.value, cs.ClstreamError)
        assert "Did you mean" not in str(caught.value)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("cumprod(x)", r"'cumprod' is not offered\. `clstream ops`"),
        ("ndimage.fourier_ellipsoid(x, 2)", "'fourier_ellipsoid' is not offered"),
        ("ndimage.generic_filter(x)", "not offered.*cs.kernel"),
        ("ndimage.watershed_ift(x)", "not offered. Use watershed"),
        ("ndimage.sobol(x)", "Did you mean 'sobel'"),
        ("ndimage.sobel(x, output=x)", "takes no `output`"),
        ("x.sort()", "sort'? is not offered"),
    ],
)
def test_python_and_configs_say_the_same(call, message):
    with pytest.raises(cs.ClstreamError, match=message):
        step(call)
    with pytest.raises(cs.ClstreamError, match=message):
        eval(call if call[0] == "x" else f"cs.{call}", {"cs": cs, "x": step("x")})


@pytest.mark.parametrize("value", [np.float32(-3.5), np.uint8(3)])
@pytest.mark.parametrize(
    "call",
    [
        "gaussian_filter(x, 1, 1, output=None)",
        "uniform_filter(x)",
        "median_filter(x, 3)",
        "maximum_filter(x, footprint=np.array(1))",
        "convolve(x, np.array(2.0))",
        "laplace(x)",
        "gaussian_laplace(x, 1)",
        "gaussian_gradient_magnitude(x, 1)",
        "grey_erosion(x, structure=np.array(2))",
        "white_tophat(x, 3)",
        "binary_opening(x)",
        "binary_hit_or_miss(x)",
    ],
)
def test_a_single_number_is_filtered_as_scipy_does(call, value):
    right = eval(f"ndimage.{call}", {"ndimage": ndimage, "np": np, "x": np.array(value)})
    for x in (np.array(value), cs.asarray(value)):
        result = eval(f"ndi.{call}", {"ndi": ndi, "np": np, "x": x}).compute()
        assert (result.shape, result) == ((), right)


@pytest.mark.parametrize(
    ("name", "structure", "mode"),
    [
        ("grey_erosion", np.ones((3, 3)), "reflect"),
        ("grey_erosion", WINDOWS["hills"], "constant"),
        ("grey_dilation", [[-1, -1.5, 0]], "wrap"),
        ("grey_closing", [[-1, 0, -1]], "reflect"),
        ("white_tophat", [[1, 1, 0]], "reflect"),
    ],
)
def test_heights_on_a_mask_give_scipys_answer(name, structure, mode):
    mask = ARRAYS["mask"]
    right = getattr(ndimage, name)(mask, structure=structure, mode=mode).view("u1") != 0
    result = getattr(ndi, name)(mask, structure=structure, mode=mode).compute()
    np.testing.assert_array_equal(result, right, strict=True)


def test_a_range_may_be_a_type():
    x = ARRAYS["u16"]
    result = cs.rescale_intensity(x, np.uint16, np.dtype("u1"))
    assert result._node == cs.rescale_intensity(x, "uint16", "uint8")._node
    right = exposure.rescale_intensity(x, out_range=np.uint8)
    np.testing.assert_allclose(cs.rescale_intensity(x, out_range=np.uint8), right, atol=1)


@pytest.mark.parametrize("rank", range(4))
def test_structures_are_scipys(rank):
    for connectivity in range(rank + 2):
        right = ndimage.generate_binary_structure(rank, connectivity)
        np.testing.assert_array_equal(
            cs.generate_binary_structure(rank, connectivity), right, strict=True
        )
    taps = np.random.default_rng(rank).random((2, 3, 4, 1)[: rank + 1]) < 0.6
    (grown, origin), right = (f.iterate_structure(taps, 3, -1) for f in (cs, ndimage))
    np.testing.assert_array_equal(grown, right[0], strict=True)
    assert origin == right[1]
