"""Jobs on objects give the same results under any budget, after kills, and on a cluster."""

import itertools
import signal
import subprocess
import sys

import numpy as np
import pytest
import scipy.ndimage as ndi
from cases import case
from cluster.loopback import loopback_client
from numpy.testing import assert_allclose, assert_array_equal
from objects.masks import HARD, blobs
from objects.test_labels import smallest_budget
from objects.test_watershed import landscape
from skimage import measure, morphology, segmentation
from storing import leftovers

import clstream as cs

pytestmark = pytest.mark.slow

IMAGE, MARKERS, _ = landscape((90, 120))
MASK = 0.3 * IMAGE.size > IMAGE
BLOBS = blobs(IMAGE.shape)
PROPERTIES = ["label", "area", "bbox", "centroid", "intensity_mean", "intensity_max"]
# The job prints a number for each pass in which it computes tiles. It dies without warning in the
# middle of the pass that it is told.
JOB = f"""
import os, signal, sys
import clstream as cs
from clstream import api
from clstream.options import Options
from clstream.runtime.reporting.events import PassFinished, TilesDone

def outputs(kind):
    image, markers, mask = (cs.open(name + ".npy") for name in ("image", "markers", "mask"))
    if kind == "splitting":
        return [
            cs.Output(cs.distance_transform_edt(mask, (0.3, 0.7)), "distances.npy"),
            cs.Output(cs.watershed(image, markers, mask=mask), "labels.npy"),
        ]
    filled = cs.binary_fill_holes(cs.open("blobs.npy"))
    labels, count = cs.label(cs.remove_small_objects(filled, max_size=3))
    return [
        cs.Output(labels, "labels.npy"),
        cs.Output(count, "count.npy"),
        cs.Output(cs.regionprops_table(labels, image, {PROPERTIES}), "objects.csv"),
    ]

def listener(event):
    if isinstance(event, TilesDone) and event.tiles:
        tiles[-1] += 1
    if isinstance(event, PassFinished) and tiles[-1]:
        tiles.append(0)
    if len(tiles) == int(sys.argv[3]) and tiles[-1] == 3:
        os.kill(os.getpid(), signal.SIGKILL)

if __name__ == "__main__":
    tiles = [0]
    api.job(outputs(sys.argv[1]), {{}}, Options(device_memory=sys.argv[2])).run([listener])
"""


@pytest.fixture
def outputs(in_empty_folder):
    for name, values in {"image": IMAGE, "markers": MARKERS, "mask": MASK, "blobs": BLOBS}.items():
        np.save(f"{name}.npy", values)
    exec(JOB, names := {"__name__": "job"})
    return names["outputs"]


def assert_right(kind):
    if kind == "splitting":
        distances = ndi.distance_transform_edt(MASK, (0.3, 0.7)).astype("f4")
        assert_array_equal(np.load("distances.npy"), distances)
        assert_array_equal(np.load("labels.npy"), segmentation.watershed(IMAGE, MARKERS, mask=MASK))
        return
    labels, count = ndi.label(
        morphology.remove_small_objects(ndi.binary_fill_holes(BLOBS), max_size=3)
    )
    assert_array_equal(np.load("labels.npy"), labels)
    assert np.load("count.npy") == count > 10
    columns = measure.regionprops_table(labels, IMAGE.astype(float), PROPERTIES).values()
    assert_allclose(
        np.loadtxt("objects.csv", delimiter=",", skiprows=1).T, list(columns), rtol=1e-12
    )


def status_of(kind, budget, fatal_pass):
    command = [sys.executable, "-c", JOB, kind, budget, str(fatal_pass)]
    return subprocess.run(command, check=False).returncode


@pytest.mark.parametrize("name", [*HARD, *(case(f"seed {n}", is_extra=n) for n in range(3))])
def test_labels_holes_distances_and_tables_under_budgets_down_to_the_smallest(name):
    seed = None if name in HARD else int(name[-1])
    mask = HARD[name] if name in HARD else blobs([(61, 83), (19, 23, 21), (33, 5, 40)][seed], seed)
    image = np.random.default_rng(0).integers(0, 1000, mask.shape, "u2")
    labels, distances = cs.label(mask)[0], cs.distance_transform_edt(mask)
    table = cs.regionprops_table(labels, image, PROPERTIES)
    lazy = labels, cs.binary_fill_holes(mask), distances, *(table[key] for key in table.columns)
    expected = ndi.label(mask)[0]
    columns = measure.regionprops_table(expected, image, PROPERTIES)
    far = np.full(mask.shape, np.inf) if mask.all() else ndi.distance_transform_edt(mask)
    for budget in (smallest_budget(*lazy), "300KiB", None):
        found = cs.compute(*lazy, device_memory=budget)
        assert_array_equal(found[0], expected, strict=True)
        assert_array_equal(found[1], ndi.binary_fill_holes(mask), strict=True)
        assert_array_equal(found[2], far.astype("f4"), strict=True)
        assert list(table.columns) == list(columns)
        assert_allclose(found[3:], list(columns.values()), rtol=1e-12)


def test_splitting_goes_on_after_kills_under_other_budgets(outputs, tmp_path):
    for budget, fatal_pass in [("96KiB", 2), ("200KiB", 3)]:
        assert status_of("splitting", budget, fatal_pass) == -signal.SIGKILL
    resumed = cs.store(*outputs("splitting"), device_memory="128KiB")
    assert_right("splitting")
    assert leftovers(tmp_path) == []
    # The first round is finished, and only that reads the image.
    assert resumed.bytes_read < IMAGE.nbytes


def test_measuring_repeats_no_finished_pass_after_kills(outputs, tmp_path):
    passes = cs.plan(*outputs("measuring"), device_memory="100KiB").passes
    budgets = itertools.cycle(["120KiB", "150KiB", "100KiB"])
    # Each run finishes one pass and dies in the next. One that repeated a pass would never end.
    statuses = [status_of("measuring", next(budgets), 2) for _ in range(passes)]
    assert statuses == [-signal.SIGKILL] * (passes - 1) + [0]
    assert passes == 4
    assert_right("measuring")
    assert leftovers(tmp_path) == []


@pytest.mark.parametrize("kind", ["splitting", "measuring"])
def test_a_cluster_gives_the_same(kind, outputs):
    with loopback_client(n_workers=2, processes=kind == "measuring") as client:
        report = cs.store(*outputs(kind), scheduler=client, device_memory="400KiB")
    assert report.tiles > 2 * report.passes
    assert_right(kind)
