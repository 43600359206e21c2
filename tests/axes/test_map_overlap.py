"""A user's Python function between steps on the device."""

import json
import runpy
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import dask.array as da
import h5py
import numpy as np
import pytest
from cluster.loopback import loopback_client
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.morphology import remove_small_objects

import clstream as cs
from clstream.errors import InputError, JobError

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
X = np.random.default_rng(0).integers(0, 999, (50, 70), "i4")


class Counting:
    """This function notes the shape of each block, and fails once it has seen `most` of them."""

    def __init__(self, most=np.inf):
        self.shapes, self.most = [], most

    def __call__(self, block):
        if len(self.shapes) >= self.most:
            raise OSError("the model is tired")
        self.shapes.append(block.shape)
        return ndimage.maximum_filter(block, 3)


def counted(function, x=X, **keywords):
    return cs.map_overlap(function, x, **{"depth": 1, "dtype": "i4", "chunks": 20} | keywords)


@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest", "wrap", "constant"])
@pytest.mark.parametrize("size", [3, 13])
def test_a_filter_in_blocks_is_the_whole_filter(mode, size):
    x = X[:5, :23]
    found = counted(
        lambda b: ndimage.median_filter(b, size), x, depth=size // 2, boundary=mode, chunks=4
    )
    assert_array_equal(found, cs.median_filter(x, size, mode=mode))


@pytest.mark.parametrize("boundary", ["none", "periodic", 7, {0: "reflect", 1: "none"}])
def test_each_block_is_the_one_that_dask_gives(boundary):
    def function(a, b):
        return np.full(a.shape, a.sum() + 3 * b[0].sum(), "i8")

    given = {"depth": {0: 2, 1: 3}, "boundary": boundary, "dtype": "i8"}
    expected = da.map_overlap(function, *(da.from_array(x, 20) for x in (X, X % 7)), **given)
    assert_array_equal(cs.map_overlap(function, X, cs.asarray(X) % 7, chunks=20, **given), expected)


@pytest.mark.parametrize("budget", ["12KiB", "100KiB", None])
def test_it_is_called_once_a_block_whatever_the_budget_and_the_uses(budget):
    y = counted(function := Counting(), cs.asarray(X) + 0, dtype="i4")
    found = cs.compute(
        y > y.mean(), cs.minimum_filter(y, 3, mode="wrap"), y.T, device_memory=budget
    )
    expected = ndimage.maximum_filter(X, 3)
    assert_array_equal(found[0], expected > expected.mean())
    assert_array_equal(found[1], ndimage.minimum_filter(expected, 3, mode="wrap"))
    assert sorted(function.shapes) == sorted((a, b) for a in (22, 22, 12) for b in (22, 22, 22, 12))


@pytest.mark.parametrize(
    "axes", [{"new_axis": {0: 2}, "chunks": 20}, {"new_axis": 0, "chunks": (2, 20, 20)}]
)
def test_a_new_axis(axes):
    found = counted(lambda block: np.stack([block, -block]), **axes)
    assert_array_equal(found, [X, -X])


def test_a_dropped_axis_comes_whole():
    x = cs.asarray(X).with_metadata(dims=("y", "x"))
    found = counted(lambda block: block.sum(1), x, depth={"y": 2}, drop_axis="x", dtype="i8")
    assert found.dims == ("y",)
    assert_array_equal(found, X.sum(1))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda block: 1 / 0, "raised ZeroDivisionError"),
        (lambda block: block[1:], r"returned the shape \(21, 22\), and not \(22, 22\)"),
        (lambda block: np.ma.masked_less(block, 0), "returned a masked array"),
        (lambda block: block / 2, "returned float64, but dtype is int32"),
    ],
)
def test_a_bad_block_ends_the_job_with_its_place(function, message):
    marked = X.copy()
    marked[30, 50] = -1
    with pytest.raises(JobError, match=r"block \[20:40, 40:60\], the function " + message):
        counted(lambda block: function(block) if block.min() < 0 else block, marked).compute()


@pytest.mark.parametrize(("token", "least", "most"), [("v1", 1, 8), (None, 12, 12)])
def test_blocks_before_a_failure_are_kept_if_there_is_a_token(token, least, most, in_empty_folder):
    with pytest.raises(JobError, match="the model is tired") as failure:
        (counted(Counting(8), token=token) + 1).store("out.npy", threads=1)
    assert isinstance(failure.value.__cause__, OSError)
    (counted(function := Counting(), token=token) + 1).store("out.npy", device_memory="40KiB")
    assert least <= len(function.shapes) <= most
    assert_array_equal(np.load("out.npy"), ndimage.maximum_filter(X, 3) + 1)


def test_another_token_is_another_job(in_empty_folder):
    counted(Counting(), token="v1").store("out.npy")
    assert counted(Counting(0), token="v1").store("out.npy").tiles == 0
    with pytest.raises(InputError, match="overwrite"):
        counted(Counting(), token="v2").store("out.npy")


def test_two_functions_cannot_share_a_token():
    with pytest.raises(InputError, match="a token of its own"):
        (counted(np.negative, token="v1") + counted(np.positive, token="v1")).compute()


def test_chunks_of_a_file_are_not_decoded_for_every_block(in_empty_folder):
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=X, chunks=(25, 70), compression="gzip")
    report = counted(Counting(), cs.open("x.h5::/x"), chunks=5).store("out.npy")
    assert report.chunks_decoded == 2
    assert_array_equal(np.load("out.npy"), ndimage.maximum_filter(X, 3))


def test_in_a_dask_graph():
    y = counted(function := Counting(), cs.asarray(X).T.T // 1, boundary="wrap")
    expected = ndimage.maximum_filter(X, 3, mode="wrap")
    assert_array_equal((y - y.min()).to_dask(chunks=9).compute(), expected - expected.min())
    assert len(function.shapes) == 12


def test_on_a_cluster_with_groups_and_sorts(in_empty_folder):
    np.save("x.npy", X)
    y = counted(lambda block: ndimage.maximum_filter(block, 3), cs.open("x.npy"))
    z = cs.groupby_reduce(cs.sort(y, 0) + cs.arange(70), np.arange(50) % 3, "sum")
    with loopback_client(n_workers=2, processes=True) as client:
        z.store("out.npy", scheduler=client, device_memory="100KiB")
        lock = threading.Lock()
        with pytest.raises(InputError, match="cannot be sent to workers"):
            counted(lambda block: lock and block).compute(scheduler=client)
    expected = np.sort(ndimage.maximum_filter(X, 3), 0) + np.arange(70)
    assert_array_equal(np.load("out.npy"), [expected[group::3].sum(0) for group in range(3)])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"chunks": 0}, "at least 1"),
        ({"chunks": (1, 2, 3)}, "3 values for 2 axes"),
        ({"depth": -1}, "0 or more"),
        ({"boundary": "reflct"}, "Did you mean 'reflect'"),
        ({"boundary": 0.5}, "does not fit int32"),
        ({"token": 1}, "must be a text"),
        ({"drop_axis": (0, 1)}, "a result that has one"),
    ],
)
def test_mistakes(keywords, message):
    with pytest.raises(InputError, match=message):
        counted(Counting(), **keywords)


# The example runs as it is. Only the model is watched: it logs each call, and may end the process.
WATCHED = """
import os, runpy, signal, sys, time, zlib
from sklearn.ensemble import RandomForestClassifier as Forest

predict, calls = Forest.predict_proba, []

def logged(forest, pixels):
    calls.append(1)
    if len(calls) > int(sys.argv[1]):
        time.sleep(5)
        os.kill(os.getpid(), signal.SIGKILL)
    os.write(log, b"%d\\n" % zlib.crc32(pixels.tobytes()))
    return predict(forest, pixels)

log = os.open("calls.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
Forest.predict_proba = logged
runpy.run_path("pixel_classifier.py", run_name="__main__")
"""


def classified(most_calls):
    command = [sys.executable, "-c", WATCHED, str(most_calls)]
    return subprocess.run(command, check=False).returncode, Path("calls.txt").read_text().split()


@pytest.mark.exhaustive
def test_the_classifier_example_calls_its_model_once_a_block_across_a_kill(in_empty_folder):
    for name in ("make_data.py", "pixel_classifier.py"):
        shutil.copy(EXAMPLES / name, name)
    runpy.run_path("make_data.py", run_name="__main__")
    status, before = classified(7)
    assert (status, len(before)) == (-signal.SIGKILL, 7)
    # The last blocks may still have waited for a thread to write them. The journal knows.
    journals = Path("data").glob("*.scratch/**/*.journal")
    lines = (line for path in journals for line in path.read_text().splitlines())
    records = (json.loads(line[line.index("{") : line.rindex("}") + 1]) for line in lines)
    kept = sum(np.diff(box).prod() for x in records for box in x.get("regions", ())) // 128**2
    assert 0 < kept <= 7
    status, after = classified(99)
    assert (status, len(after), len({*before, *after})) == (0, 12 - kept, 12)

    example = runpy.run_path("pixel_classifier.py")
    with h5py.File("data/cells.h5") as file, h5py.File("data/classified.h5") as result:
        features = example["features_of"](file["data"][()].squeeze()).compute()
        forest = example["trained"](features[:192, :256], file["annotations"][:192, :256])
        labels = result["labels"][()]
    chance = forest.predict_proba(features.reshape(-1, 5))[:, 1].reshape(labels.shape).astype("f4")
    expected, count = ndimage.label(
        remove_small_objects(chance > threshold_otsu(chance), max_size=20)
    )
    assert 40 < count <= 70
    assert_array_equal(labels, expected)
