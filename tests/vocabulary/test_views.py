"""Indexing gives NumPy's elements, from a source and from a computed array."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import clstream as cs

X = np.random.default_rng(0).integers(0, 1000, (40, 5, 6), "u2")
SCATTERED = np.random.default_rng(1).permutation(40)[:25].tolist()
_ = np.s_
INDICES = [
    _[3],
    _[-1, np.int8(2), 0],
    _[5:30, 1:, :-2],
    _[::7, ::-1, 5:0:-2],
    _[..., None, 2],
    _[None, 38:99, ..., None],
    _[7:7],
    _[::100, 2],
    _[[3, 1, 1, -1]],
    _[:, np.array([True, False, False, True, True])],
    _[[]],
    _[SCATTERED, ::2],
    _[2, :, [5, 0]],
    _[:, 2, [5, 0]],
    _[[4], ..., 1],
    _[()],
]
STEPS = {
    "source": (lambda x: x, X),
    "sum": (lambda x: x + x[0], X + X[0]),
    "window": (lambda x: cs.maximum_filter(x, (3, 1, 1)), ndimage.maximum_filter(X, (3, 1, 1))),
}


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("index", INDICES, ids=lambda index: repr(index)[:40])
def test_an_index_picks_what_numpy_picks(tile_limit, index, step):
    build, whole = STEPS[step]
    picked = build(cs.asarray(X))[index]
    assert picked.shape == whole[index].shape
    tile_limit(100)
    assert_array_equal(picked.compute(), whole[index])


def test_views_of_views():
    def chain(x):
        return x[::-1, None].transpose(2, 1, 3, 0)[1:, 0, ::2][..., [9, 2, 3]].T[::-1].squeeze()

    assert_array_equal(chain(cs.asarray(X)).compute(), chain(X))


def test_views_of_a_reduction():
    peaks = cs.max(X, axis=1)
    picked, row = cs.compute(peaks[SCATTERED, ::-2], peaks.T[2])
    assert_array_equal(picked, X.max(1)[SCATTERED, ::-2])
    assert_array_equal(row, X.max(1).T[2])


def test_a_lazy_mask_is_read_at_once():
    key = np.arange(40, dtype="u1") % 3
    picked = cs.asarray(X)[cs.asarray(key) == 0]
    assert picked.shape == (14, 5, 6)
    assert_array_equal(picked.compute(), X[key == 0])


def test_a_window_after_a_slice_sees_the_slices_edges(tile_limit):
    tile_limit(30)
    part = cs.asarray(X)[30:3:-4]
    right = ndimage.maximum_filter(X[30:3:-4], (3, 1, 1), mode="wrap")
    assert_array_equal(cs.maximum_filter(part, (3, 1, 1), mode="wrap").compute(), right)


def test_markers_past_two_to_the_31(tmp_path):
    length, places = 2**31 + 5000, [2**31 - 1, 2**31 + 7, 2**31 + 4999]
    sparse = np.lib.format.open_memmap(tmp_path / "long.npy", "w+", "u1", (length,))
    sparse[places] = 1, 2, 3
    sparse.flush()
    x, start = cs.open(tmp_path / "long.npy"), 2**31 - 10
    assert x[places].compute().tolist() == [1, 2, 3]
    assert x[7 :: 2**31].compute().tolist() == [0, 2]
    right = ndimage.maximum_filter(sparse[start:], 3)
    assert_array_equal(cs.maximum_filter(x, 3)[start:].compute(), right)
    assert cs.maximum_filter(x, 3, mode="wrap")[:2].compute().tolist() == [3, 0]
