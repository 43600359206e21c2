"""Sorts, scans and reshapes of lines that are longer than a tile, a work-group or the device."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import clstream as cs
from clstream.device import discovery
from clstream.errors import BudgetError, InputError

pytestmark = pytest.mark.slow
RNG = np.random.default_rng(0)


@pytest.fixture(params=["CPU", "discrete GPU"])
def kind(request, monkeypatch):
    device = replace(discovery.choose("auto"), kind=request.param)
    monkeypatch.setattr(discovery, "choose", lambda *_: device)


def with_ties(shape, dtype):
    values = np.random.default_rng(0).integers(-40, 40, shape).astype(dtype)
    if values.dtype.kind == "f":
        values.flat[::7], values.flat[::11], values.flat[::13] = np.nan, -0.0, -np.nan
    return values


def assert_sorted(values, axis, **options):
    found, order = cs.compute(cs.sort(values, axis), cs.argsort(values, axis), **options)
    assert_array_equal(order, np.argsort(values, axis, stable=True), strict=True)
    assert found.tobytes() == np.take_along_axis(values, order, axis).tobytes()


@pytest.mark.parametrize("length", [2, 31, 64, 513, 2049, 9001, 70_001])
@pytest.mark.parametrize(("axis", "dtype"), [(0, "f4"), (1, "i8"), (1, "u1")])
def test_sorts_are_stable_to_the_bit(length, axis, dtype, kind):
    assert_sorted(with_ties([(length, 19), (3, length)][axis], dtype), axis)


@pytest.mark.tiny
@pytest.mark.portable
@pytest.mark.parametrize("shape", [(37, 3), (4200, 1)])
def test_small_sorts_and_scans(shape, kind):
    values = with_ties(shape, "i2")
    assert_sorted(values, 0)
    assert_array_equal(cs.cumsum(values.T.copy(), 1), np.cumsum(values.T, 1))


def test_a_line_that_the_device_cannot_sort_is_refused_with_the_budget_that_would_do():
    with pytest.raises(BudgetError, match="device_memory"):
        cs.sort(np.zeros(100_000, "f4")).compute(device_memory="64KiB")


@pytest.mark.parametrize("shape", [(700_001,), (5000, 7)])
def test_scans_and_extremes_are_carried_across_tiles(shape, kind):
    values = RNG.uniform(0, 1, shape).astype("f4").round(3)
    lazy = cs.cumsum(values, 0), cs.argmax(values, 0), cs.cumsum(values > 0.5, 0)
    sums, places, counts = cs.compute(*lazy, device_memory="100KiB")
    assert_allclose(sums, np.cumsum(values, 0, float), rtol=1.2e-7)
    assert sums.tobytes() == lazy[0].compute().tobytes()
    assert_array_equal(places, values.argmax(0))
    assert_array_equal(counts, np.cumsum(values > 0.5, 0))


def test_a_line_of_nan_has_no_nanargmax():
    with pytest.raises(ValueError, match="holds only NaN"):
        cs.nanargmax(np.float32([[1, 2], [np.nan, np.nan]]), 1).compute()


def test_an_index_beyond_a_line_ends_the_job():
    with pytest.raises(IndexError, match="out of range"):
        cs.take_along_axis(np.ones((2, 3), "f4"), [[0], [3]], 1).compute()


@pytest.mark.parametrize("chunks", [None, (1, 10, 18), (4, 5, 6), (5, 3, 7)])
@pytest.mark.parametrize("shape", [(3, 8, 10, 18), (240, 18), (24, 180), (-1,), (18, 24, 10)])
def test_a_file_in_another_shape(chunks, shape, in_empty_folder):
    values = RNG.integers(0, 999, (24, 10, 18), "i2")
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=chunks, compression=chunks and "gzip")
    x = cs.open("x.h5::/x")
    report = (x + 1).reshape(shape).store("out.npy", device_memory="24KiB")
    assert_array_equal(np.load("out.npy"), values.reshape(shape) + 1)
    assert report.bytes_read == values.nbytes
    assert_array_equal(x.reshape(shape).to_dask().compute(), values.reshape(shape))


def test_splitting_days_into_years_is_a_view(in_empty_folder):
    np.save("x.npy", np.zeros((730, 40, 50), "f4"))
    plan = cs.plan(cs.Output(cs.open("x.npy").reshape(2, 365, 40, 50) * 2, "out.npy"))
    assert (plan.passes, plan.scratch_bytes) == (1, 0)


def test_rows_longer_than_the_device_are_merged_through_scratch(in_empty_folder, limit):
    values = RNG.integers(0, 999, (3, 40_000), "i4")
    flat = cs.maximum_filter(values, 2).ravel()
    assert flat.plan(device_memory="64KiB").passes == 2
    assert_array_equal(flat.compute(device_memory="64KiB"), flat.compute())
    assert_array_equal(flat.to_dask(device_memory="64KiB").compute(), flat.compute())


def test_many_files_stack_into_one_source(in_empty_folder):
    frames = RNG.integers(0, 999, (40, 6, 5), "u2")
    for number, frame in enumerate(frames):
        np.save(f"{number}.npy", frame)
    stack = cs.stack([cs.open(f"{number}.npy") for number in range(40)])
    assert stack.sum(0).plan().schedule[0]["kernels"] == 1
    assert_array_equal(stack, frames)


def test_made_arrays_take_no_memory():
    assert cs.arange(1 << 40)[-2:].compute().tolist() == [2**40 - 2, 2**40 - 1]
    assert cs.arange(2**64 - 3, 2**64, dtype="uint64")[-1].compute() == 2**64 - 1
    assert cs.linspace(0.1, 0.7, 1 << 33)[-1].compute() == np.float32(0.7)
    assert cs.ones((1 << 20, 1 << 20))[5, :2].compute().tolist() == [1, 1]


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("reshape(x, (4, -1))", "6 elements of"),
        ("broadcast_to(x, (3, 3))", "does not broadcast"),
        ("stack([x, x.T])", "one shape"),
        ("pad(x, -1)", "from 0 up"),
        ("pad(x, 1, 'mirror')", "no mode 'mirror'"),
        ("pad(x, 1, constant_values=-1)", "does not fit uint8"),
        ("pad(x[:0], 1, 'edge')", "is empty"),
        ("repeat(x, [1, 2], 1)", "or 3"),
        ("roll(x, (1, 2, 3), (0, 1))", "3 shifts for 2 axes"),
        ("argmax(x[:0], 0)", "no elements"),
        ("take_along_axis(x, [0], 0)", "keepdims=True"),
        ("gradient(x[:1])", "needs at least 2 elements"),
        ("average(x, 0, [1, 2, 3, 4])", "fit neither"),
        ("quantile(x, 50)", "from 0 to 1"),
        ("arange(0, 300, dtype='uint8')", "does not fit uint8"),
        ("arange(0, 5, 0)", "cannot be 0"),
        ("zeros((2, -1))", "negative"),
    ],
)
def test_mistakes(expression, message):
    with pytest.raises(InputError, match=message):
        eval(expression, {**vars(cs), "x": cs.asarray(np.ones((2, 3), "u1"))})
