"""The statistics by label of `cs.ndimage`, against SciPy's."""

import numpy as np
import pytest
from scipy import ndimage

import clstream as cs
import clstream.ndimage as ndi
from clstream.graph.builders import by_label

RNG = np.random.default_rng(0)
LABELS = RNG.integers(-1, 6, (7, 9), "i4")
# No two are equal, since SciPy's choice among equal values is arbitrary.
ORDER = RNG.permutation(63).reshape(7, 9) - 20


def check(names, values, *groups):
    results = cs.compute(*(getattr(ndi, name)(values, *groups) for name in names))
    for name, result in zip(names, results, strict=True):
        with np.errstate(invalid="ignore"):
            right = np.asarray(getattr(ndimage, name)(values.astype("f8"), *groups))
        assert result.shape == right.shape, name
        np.testing.assert_allclose(result, right, rtol=1e-13, err_msg=name)
        assert result.dtype == (values.dtype if name.endswith("imum") else right.dtype)


@pytest.mark.slow
def test_statistics_are_scipys(tile_limit):
    tile_limit(16)
    check(
        ["variance", "standard_deviation", "center_of_mass", "minimum", "minimum_position"],
        (ORDER / 7).astype("f4"),
        LABELS,
        [3, 0, 8, -1, 3, 1],
    )


@pytest.mark.parametrize(
    "groups",
    [(), (LABELS,), (LABELS, 0), (LABELS[:1], [2, 1]), (LABELS / np.float32(2), [0.5, 2, 7])],
)
def test_groups_are_chosen_as_in_scipy(groups):
    check(["mean", "maximum_position"], ORDER.astype("i1"), *groups)


def test_an_index_may_be_lazy_and_gives_its_shape():
    index = np.array([[1, 2], [5, 9]])
    check(["sum_labels"], ORDER.astype("i1"), LABELS, index)
    result = ndi.sum_labels(ORDER.astype("i1"), LABELS, cs.max(LABELS, axis=0) - 1)
    np.testing.assert_array_equal(result, ndimage.sum_labels(ORDER, LABELS, LABELS.max(0) - 1))


@pytest.mark.tiny
@pytest.mark.portable
def test_extremes_of_64_bits_are_exact_and_the_first_of_equals_counts(tile_limit):
    values = (ORDER % 3) * 2**32 - (ORDER % 2) - 2**62
    tile_limit(32)
    results = cs.compute(*ndi.extrema(values, LABELS, range(1, 6)))
    for label, *found in zip(range(1, 6), *results, strict=True):
        ends = [values[label == LABELS].min(), values[label == LABELS].max()]
        places = [np.argwhere((label == LABELS) & (values == end))[0].tolist() for end in ends]
        assert [x.tolist() for x in found] == ends + places


def test_the_extreme_of_no_elements_is_refused():
    with pytest.raises(ValueError, match="no element has that label"):
        ndi.minimum(ORDER, LABELS, 77).compute()


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "objects"), [("f4", 6), ("i1", by_label._FEW_OBJECTS + 1)])
def test_medians_are_exact(dtype, objects, tile_limit):
    rng = np.random.default_rng(1)
    labels = rng.integers(0, objects, (6, objects))
    values = (rng.integers(-9, 9, labels.shape) * 1.3).astype(dtype)
    if dtype == "f4":
        values[0, 0] = np.nan
    index = [*range(objects, -1, -1), 2]
    right = [np.median(values[labels == i].astype("f8")) if i in labels else np.nan for i in index]
    tile_limit(labels.size // 3)
    np.testing.assert_array_equal(ndi.median(values, labels, index).compute(), right)


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_histograms_are_scipys(dtype):
    values = (ORDER / 10 if dtype == "f4" else ORDER // 5).astype(dtype)
    result = ndi.histogram(values, -0.1, 3.1, 8, LABELS, [4, 0, 9]).compute()
    right = ndimage.histogram(values.astype("f8"), -0.1, 3.1, 8, LABELS, [4, 0])
    np.testing.assert_array_equal(result, [*right, [0] * 8])
