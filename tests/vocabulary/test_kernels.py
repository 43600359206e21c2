"""A user's own kernels."""

from uuid import uuid4

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import clstream as cs
from clstream.errors import InputError

X = np.random.default_rng(0).integers(0, 256, (7, 9), "u1")
SOURCE = """
/* __kernel void retired(__global float *a) { } */
float twice(float x) { return 2 * x; }

__kernel void mix_in(__global const float *restrict in, // the (first) array, of two
                     __global const short *other, float gain, __global float *const out) {
    size_t i = get_global_id(0);
    out[i] = gain * twice(in[i]) + other[i];
}

kernel __attribute__((vec_type_hint(int))) void look_up(
    global const unsigned char *x, constant int *lut, global int *out, const unsigned int n) {
    if (get_global_id(0) < n) out[get_global_id(0)] = lut[x[get_global_id(0)]];
}

__kernel void slope(__global const int *x, __global int *out) {
    out[get_global_id(0)] = CLS_AT(x, 1, -2) - 3 * CLS_AT(x, -1, 0);
}

__kernel void place(__global const uchar *x, __global long *out) {
    out[get_global_id(0)] = CLS_INDEX(0) * CLS_SHAPE(1) + CLS_INDEX(1);
}
"""
MIX = cs.kernel(SOURCE, name="mix_in")


@pytest.mark.portable
@pytest.mark.tiny
def test_arrays_are_broadcast_and_converted(tile_limit):
    tile_limit(10)
    assert_array_equal(MIX(X, X[0], gain=1.5).compute(), np.float32(3.0 * X + X[0]), strict=True)


def test_numbers_may_be_lazy_and_may_stand_for_arrays():
    x = cs.asarray(X)
    assert_array_equal(MIX(x, 7, gain=x.median()).compute(), 2 * np.median(X) * X + 7)


def test_a_narrower_parameter_clamps():
    with pytest.warns(cs.ClstreamWarning, match="1 value did not fit int16"):
        assert MIX([0.5, 0.5], [70000, -3], gain=1).compute().tolist() == [32768, -2]


@pytest.mark.tiny
def test_a_table_is_whole_and_the_length_is_the_tiles(tile_limit):
    look_up = cs.kernel(SOURCE, name="look_up", whole=["lut"], length="n")
    table = np.arange(256, dtype="i4") ** 2
    tile_limit(10)
    assert_array_equal(look_up(X, table).compute(), table[X], strict=True)


@pytest.mark.parametrize(
    "mode",
    ["reflect", "mirror", "nearest", pytest.param("wrap", marks=pytest.mark.tiny), "constant"],
)
def test_neighbours_by_offset(tile_limit, mode):
    slope = cs.kernel(SOURCE, name="slope", halo=(1, 2), mode=mode, cval=-5)
    weights = np.zeros((3, 5))
    weights[2, 0], weights[0, 2] = 1, -3
    right = ndimage.correlate(X.astype(int), weights, mode=mode, cval=-5)
    for tile in (100, 4):
        tile_limit(tile)
        assert_array_equal(slope(X).compute(), right)


def test_the_place_is_in_the_whole_array(tile_limit):
    tile_limit(5)
    places = cs.kernel(SOURCE, name="place", halo=0)(X)
    right = np.arange(X.size).reshape(X.shape)
    assert_array_equal(places.compute(), right)
    assert_array_equal(places[2::2, [7, 1]].compute(), right[2::2, [7, 1]])


INCLUDING = """
#include "parts/gain.h" /* a comment that
    #include "runs.on" */
#include <parts/gain.h>
#ifdef __CUDACC__
#include <cuda.h>
#endif
__kernel void scale(__global const float *x, __global float *out) {
    out[get_global_id(0)] = gain() * x[get_global_id(0)];
}"""


@pytest.fixture
def including(tmp_path):
    (tmp_path / "parts").mkdir()
    gain = '#pragma once\n#include "value.h"\nfloat gain(void) { return VALUE; }'
    (tmp_path / "parts/gain.h").write_text(gain)
    (tmp_path / "scale.cl").write_text(INCLUDING)
    return tmp_path / "scale.cl"


def test_editing_a_header_makes_another_job(tmp_path, including):
    header, target = tmp_path / "parts/value.h", tmp_path / "out.h5::x"
    np.save(tmp_path / "x.npy", X)
    header.write_text('#include "gain.h"\n#define VALUE 2')
    cs.kernel(including)(cs.open(tmp_path / "x.npy")).store(target)
    header.write_text("#define VALUE 3")
    edited = cs.kernel(including)(cs.open(tmp_path / "x.npy"))
    with pytest.raises(InputError, match="not known to be this job's result"):
        edited.store(target)
    assert_array_equal(cs.open(target).compute(), 2.0 * X)
    assert_array_equal(edited.compute(), 3.0 * X)


def test_an_error_in_a_header_names_the_header(tmp_path, including):
    with pytest.raises(InputError, match=r"gain\.h:2:.*value\.h does not exist"):
        cs.kernel(including)(X).compute()
    (tmp_path / "parts/value.h").write_text("#define VALUE 2\n\nflaot other;")
    with pytest.raises(InputError, match=r"value\.h:3:.*flaot"):
        cs.kernel(including)(X).compute()


@pytest.mark.portable
def test_a_compilers_warnings_stay_off_the_terminal(tmp_path, capfd, monkeypatch):
    monkeypatch.setenv("CLSTREAM_KERNEL_CACHE", str(tmp_path / "kernels"))
    # A new text is not in the driver's cache, so it is really compiled.
    (path := tmp_path / "mine.cl").write_text(f"#warning {uuid4().hex}\n{SOURCE}")
    cs.asarray(X).sum().compute()
    capfd.readouterr()
    cs.plan(cs.kernel(path, name="place", halo=0)(X))
    assert capfd.readouterr() == ("", "")


def test_a_compile_error_shows_the_users_file_and_line(tmp_path):
    path = tmp_path / "mine.cl"
    text = SOURCE.replace("CLS_SHAPE(1)", "widht")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    line = text[: text.index("widht")].count("\n") + 1
    with pytest.raises(cs.ClstreamError, match=rf"mine\.cl:{line}:.*widht"):
        cs.kernel(path, name="place", halo=0)(X).compute()


@pytest.mark.parametrize(
    ("arrays", "named", "said"),
    [
        ([X, X], {}, "missing 'gain'"),
        ([X], {"gain": 1}, "missing 'other'"),
        ([X, X, 1], {}, "Give scalars by name"),
        ([X, X], {"gian": 1}, "Did you mean 'gain'"),
        ([X, X], {"gain": 1, "other": X}, "'other' twice"),
        ([X, X], {"gain": X}, "'gain'.*single number"),
        ([X, X], {"gain": "high"}, "'gain'.*must be a number"),
        ([X / 2, X], {"gain": 1}, r"'in'.*astype\(x, 'float32'\)"),
        ([X, X.astype("f4")], {"gain": 1}, r"'other'.*astype\(x, 'int16'\)"),
        ([X, 0.5], {"gain": 1}, "'other'.*does not fit int16"),
        ([X, X.T], {"gain": 1}, "do not broadcast"),
        ([1, 2], {"gain": 1}, "at least one axis"),
    ],
)
def test_a_wrong_argument_is_named(arrays, named, said):
    with pytest.raises(InputError, match=said):
        MIX(*arrays, **named)


def declared(parameters):
    return f"\n__kernel void k({parameters}) {{}}"


@pytest.mark.parametrize(
    ("source", "settings", "said"),
    [
        (SOURCE, {}, "mix_in, look_up, slope, place"),
        (SOURCE, {"name": "slop"}, "Did you mean 'slope'"),
        (SOURCE, {"name": "slope"}, "halo="),
        (SOURCE, {"name": "slope", "halo": -1}, "negative"),
        (SOURCE, {"name": "slope", "halo": 40_000}, "65,537"),
        (SOURCE, {"name": "slope", "halo": 1, "mode": "warp"}, "Did you mean 'wrap'"),
        (SOURCE, {"name": "look_up", "whole": "lt"}, "Did you mean 'lut'"),
        (SOURCE, {"name": "mix_in", "length": "gain"}, "no integer parameter 'gain'"),
        ("void f() {}", {}, "defines no kernel"),
        ("absent.cl", {}, "absent.cl: No such file"),
        (declared("__global float *a, __global float *b"), {}, ":2: .*it has a, b"),
        (declared("__global const float *a"), {}, "it has none"),
        (declared("__global float *out"), {}, "needs a const pointer"),
        (declared("__global const float4 *a"), {}, "cannot take `__global const float4"),
        (declared("__local float *a"), {}, "cannot take `__local"),
    ],
)
def test_a_kernel_that_cannot_be_called_is_refused(source, settings, said):
    with pytest.raises(InputError, match=said):
        cs.kernel(source, **settings)
