"""A user's kernel that sees its last axes whole."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import clstream as cs
from clstream.errors import InputError

RNG = np.random.default_rng(0)
A, B = RNG.integers(0, 9, (4, 5, 3, 6), "i4"), RNG.integers(0, 9, (5, 6, 2), "i4")
SOURCE = """
kernel void matmul(global const int *a, global const int *b, global int *out, int k) {
    int i = get_global_id(0), n = CLS_CORE(n), m = CLS_CORE(m), item = i / (n * m), sum = 0;
    for (int j = 0; j < k; j++)
        sum += a[(item * n + CLS_INDEX(-2)) * k + j] * b[(item * k + j) * m + CLS_INDEX(-1)];
    out[i] = sum;
}

kernel void count(global const int *x, global int *out, int n, int bins) {
    int i = get_global_id(0), found = 0;
    for (int j = 0; j < n; j++) found += x[i / bins * n + j] == i % bins;
    out[i] = found;
}

kernel void ends(global const int *x, global const int *gain, global int *out, int n) {
    int i = get_global_id(0);
    out[i] = (x[i * n] + x[i * n + n - 1]) * gain[i];
}
"""
MATMUL = cs.kernel(SOURCE, name="matmul", signature="(n,k),(k,m)->(n,m)")
COUNT = cs.kernel(SOURCE, name="count", signature="(n)->(bins)")
ENDS = cs.kernel(SOURCE, name="ends", signature="(n),()->()")


@pytest.mark.parametrize("tile", [1, pytest.param(20, marks=pytest.mark.tiny), 10_000])
def test_the_other_axes_broadcast_and_are_tiled(tile, tile_limit):
    tile_limit(tile)
    assert_array_equal(MATMUL(A, B), A @ B)


def test_between_other_steps(tile_limit):
    tile_limit(30)
    found = MATMUL(cs.flip(A, -1), cs.concatenate([B[:2], B[2:] // 1]))[1:, :, ::2] + 1
    assert_array_equal(found, (A[..., ::-1] @ B)[1:, :, ::2] + 1)


def test_a_result_without_core_axes():
    assert_array_equal(ENDS(A, [1, 2, 3]), (A[..., 0] + A[..., -1]) * [1, 2, 3])
    assert ENDS(np.int32([5, 0, 2]), 3).compute() == 21


def test_a_length_of_the_result_comes_from_output_sizes_or_from_the_call():
    sized = cs.kernel(SOURCE, name="count", signature="(n)->(bins)", output_sizes={"bins": 9})
    expected = np.apply_along_axis(np.bincount, -1, A, minlength=9)
    assert_array_equal(sized(A), expected)
    assert_array_equal(sized(A, bins=4), expected[..., :4])
    assert_array_equal(sized(A).to_dask(chunks=2).compute(), expected)


def test_axes_keep_their_names():
    a = cs.asarray(A).with_metadata(dims=("t", "z", "row", "k"))
    assert MATMUL(a, B).dims == ("t", "z", "row", "dim_3")


def test_in_a_config(in_empty_folder):
    np.save("a.npy", A)
    Path("own.cl").write_text(SOURCE)
    Path("job.yaml").write_text("""
        inputs: {a: a.npy}
        kernels:
          count: {path: own.cl, name: count, signature: (n)->(bins), output_sizes: {bins: 2}}
        steps:
          named: 'a.with_metadata(dims={0: "t"}, coords={"t": [2, 4, 6, 8]})'
          few: count(named.sel(t=slice(4, 6))).sum(("t", 1, 2))
        outputs: {few: print}
    """)
    assert cs.run("job.yaml").values["few"].tolist() == np.bincount(A[1:3].ravel())[:2].tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MATMUL(A, A), "But k must be 6"),
        (lambda: MATMUL(A, B[0, 0]), "at least 2 axes"),
        (lambda: MATMUL(A, B[:2]), "do not broadcast"),
        (lambda: COUNT(A), "Give its length in output_sizes"),
        (lambda: COUNT(A[..., :0], bins=2), "at least 1"),
        (lambda: cs.kernel(SOURCE, name="count", signature="(n)->(m),(m)"), "the one result"),
        (lambda: cs.kernel(SOURCE, name="count", signature="(n),(n)->()"), "describes 2 arrays"),
        (lambda: cs.kernel(SOURCE, name="count", signature="(n)->()", halo=1), "takes no halo"),
        (lambda: cs.kernel(SOURCE, name="count", output_sizes={"n": 1}), "needs a signature"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(InputError, match=message):
        call()
