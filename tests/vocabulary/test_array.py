"""The lazy array as a Python object, and as NumPy and dask see it."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from dask.base import tokenize

import clstream as cs
from clstream.graph.builders.logic import UFUNCS

VALUES = np.arange(6, dtype="u2").reshape(2, 3)
X = cs.asarray(VALUES)


def test_it_describes_itself_as_numpy_would():
    for name in ("shape", "dtype", "ndim", "size", "nbytes"):
        assert getattr(X, name) == getattr(VALUES, name)
    assert (len(X), np.shape(X), np.ndim(X), np.size(X, 1)) == (2, (2, 3), 2, 3)
    assert [row._node for row in X] == [X[0]._node, X[1]._node]


@pytest.mark.parametrize(
    ("through_numpy", "direct"),
    [
        (np.log(X), cs.log(X)),
        (np.abs(X), abs(X)),
        (VALUES - X, X - X),
        (np.float64(2) / X, 2.0 / X),
        (np.int64(2) < X, cs.asarray(2) < X),
        (np.logical_and(X, X > 1), X.astype(bool) & (X > 1)),
        (np.clip(X, 1, 4), X.clip(1, 4)),
        (np.where(X > 1, X, 0), cs.where(X > 1, X, 0)),
        (np.sum(X, axis=0, out=None, keepdims=True), X.sum(0, keepdims=True)),
        (np.amax(X), X.max()),
        (np.nanpercentile(X, 5, axis=1), cs.nanpercentile(X, 5, axis=1)),
        (np.histogram(X, 3)[0], cs.histogram(X, 3)[0]),
        (np.concatenate([VALUES, X]), cs.concatenate([X, X])),
        (np.transpose(X), X.T),
    ],
)
def test_numpys_functions_stay_lazy(through_numpy, direct):
    assert through_numpy._node == direct._node


def test_every_ufunc_that_takes_a_lazy_array_is_also_a_function_of_ours():
    for name in UFUNCS:
        ufunc = getattr(np, name)
        operands = [X, X[::-1]][: ufunc.nin]
        assert getattr(cs, name)(*operands)._node == ufunc(*operands)._node, name


@pytest.mark.parametrize(
    "expression",
    [
        "np.cumprod(x)",
        "np.convolve(x[0], [1, 2])",
        "np.linalg.norm(x)",
        "np.cbrt(x)",
        "np.add.reduce(x)",
        "np.add(x, 1, out=np.empty((2, 3)))",
        "np.sum(x, dtype=float)",
        "np.where(x)",
        "bool(x.sum())",
        "float(x)",
        "len(x.sum())",
        "x.__setitem__(0, 1)",
        "x + None",
        "cs.mean([x, x], axis=0)",
        "cs.open(x)",
    ],
)
def test_what_it_cannot_do_is_a_type_error_of_ours(expression):
    with pytest.raises(TypeError) as caught:
        eval(expression, {"cs": cs, "np": np, "x": X})
    assert isinstance(caught.value, cs.ClstreamError)


def test_conversions_compute():
    np.testing.assert_array_equal(np.asarray(X.T), VALUES.T, strict=True)
    assert np.asarray(X, "f8").dtype == "f8"
    assert (float(X.mean()), int(X[1, 2]), float(cs.asarray(1.5) * 3)) == (2.5, 5, 4.5)


def test_an_augmented_assignment_makes_a_new_array():
    y = X
    y += 1
    assert y._node == (X + 1)._node != X._node


@pytest.mark.slow
def test_a_deep_graph_pickles():
    def chain():
        x = X / 1
        for _ in range(10_000):
            x = -x
        return x

    deep = chain() + chain()
    for twin in (pickle.loads(pickle.dumps(deep)), copy.deepcopy(deep)):
        node, depth = twin._node, 0
        while node.inputs:
            node, depth = node.inputs[0], depth + 1
        assert (twin._node, depth) == (deep._node, 10_002)


def test_an_unpickled_array_computes():
    twin = pickle.loads(pickle.dumps(X[:, ::2] - cs.percentile(X, 50)))
    np.testing.assert_array_equal(twin.compute(), VALUES[:, ::2] - 2.5)


@pytest.mark.slow
def test_a_token_depends_on_the_value_and_not_the_process():
    text = "cs.median(cs.gaussian_filter(cs.asarray([[1, 2], [3, 4]])[::-1], 1), axis=0) + 1"
    code = f"import clstream as cs, dask.base; print(dask.base.tokenize({text}))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == tokenize(
        eval(text)
    )
    different = [X + 1, X + 1.0, X + 2, cs.asarray(VALUES + 1) + 1, X[::-1] + 1]
    assert len(set(map(tokenize, different))) == len(different)


def test_it_shows_itself_in_brief(tmp_path):
    np.save(tmp_path / "a<b.npy", VALUES)
    x = cs.log(cs.open(tmp_path / "a<b.npy"))
    assert repr(x) == "<clstream.Array (2, 3) float32, 24 B>"
    assert "a&lt;b.npy" in x._repr_html_()


def test_a_misspelt_setting_of_store_gets_the_nearest(tmp_path):
    with pytest.raises(cs.ClstreamError, match="Did you mean 'compression'"):
        X.store(tmp_path / "x.zarr", compresion="gzip")
