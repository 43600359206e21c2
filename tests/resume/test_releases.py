"""What a released version left on disk is continued or recognised, never done again."""

import json
import shutil
import tarfile
import warnings
from pathlib import Path

import numpy as np
import pytest
import tifffile
import yaml
import zarr
from resume.pipelines import LIMITS, STOPS, values_in
from resume.releases import ARCHIVES, at_a_fixed_path, keys_of
from scipy import ndimage
from storing import earlier_is_intact, leftovers, read

import clstream as cs

pytestmark = pytest.mark.slow


RELEASES = ["0.1.0", "0.2.0"]


def stored(*folder):
    """Return each release with each job in this folder of its archive."""
    found = []
    for release in RELEASES:
        with tarfile.open(ARCHIVES / f"{release}.tar.xz") as archive:
            paths = [Path(name).parts for name in archive.getnames()]
        found += sorted((release, path[-1]) for path in paths if path[:-1] == folder)
    return found


KINDS, PIPELINES = stored("stopped"), stored("pipelines")
assert (len(KINDS), len(PIPELINES)) == (14 + 15, 9)


@pytest.fixture
def release(request, tmp_path):
    shutil.unpack_archive(ARCHIVES / f"{request.param}.tar.xz", tmp_path, filter="data")
    with at_a_fixed_path(tmp_path):
        yield tmp_path


def run_and_check(folder, expected):
    report = cs.run(folder / "job.yaml")
    output = yaml.safe_load((folder / "job.yaml").read_text())["outputs"]["y"]
    location = f"{folder}/{output['path']}"
    np.testing.assert_array_equal(read(location), expected, strict=True)
    assert earlier_is_intact(location)
    assert leftovers(folder) == []
    return report


@pytest.mark.parametrize(("release", "kind"), KINDS, indirect=["release"])
def test_a_stopped_job_continues(release, kind):
    expected = np.load(release / "expected.npy")
    report = run_and_check(release / "stopped" / kind, expected)
    assert 0 < report.bytes_written <= expected.nbytes * 2 / 3
    # The pass for the minimum would read all of the input once more.
    assert report.bytes_read < expected.nbytes * 1.5


@pytest.mark.parametrize(("release", "kind"), KINDS, indirect=["release"])
def test_a_finished_job_counts_as_done(release, kind):
    report = run_and_check(release / "finished" / kind, np.load(release / "expected.npy"))
    assert (report.bytes_read, report.bytes_written) == (0, 0)


@pytest.mark.parametrize("state", ["stopped", "finished"])
@pytest.mark.parametrize(
    "kind", ["ome.zarr", "labels", "ome.tif", "imagej", "frames", "channels", "cf"]
)
def test_jobs_whose_outputs_now_get_more_keep_their_layout(kind, state, tmp_path):
    """In this archive, 0.1.0 has read images and grids of which it knew only the values."""
    shutil.unpack_archive(ARCHIVES / "0.1.0-images.tar.xz", tmp_path, filter="data")
    config = tmp_path / state / kind / "job.yaml"
    with at_a_fixed_path(tmp_path), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", cs.ClstreamWarning)
        written = [cs.run(config).bytes_written for _ in range(2)]
    is_ome = state == "stopped" and kind in ("ome.zarr", "labels", "ome.tif")
    assert ["begun by release 0.1.0" in str(w.message) for w in caught] == [True] * is_ome
    values = tifffile.imread(tmp_path / "in.tif")[:, int(kind != "cf")]
    assert (0 < written[0] < values.nbytes * 2 / 3) == (state == "stopped")
    assert written[state == "stopped"] == 0
    location = f"{config.parent}/{yaml.safe_load(config.read_text())['outputs']['y']['path']}"
    found = (
        zarr.open_array(location.replace("::", ""))[...] if ".zarr" in location else read(location)
    )
    np.testing.assert_array_equal(found.squeeze(), ndimage.maximum_filter(values, (1, 3, 3)))


@pytest.mark.parametrize(("release", "name"), PIPELINES, indirect=["release"])
def test_a_pipeline_continues_to_the_result_of_its_release(release, name, limit, capsys):
    limit(**LIMITS)
    finished = release / "pipelines" / name / "finished"
    outputs = yaml.safe_load((finished / "job.yaml").read_text())["outputs"].values()
    with warnings.catch_warnings(action="ignore", category=cs.ClstreamWarning):
        done = cs.run(finished / "job.yaml")
        reports = {state: cs.run(finished.with_name(state) / "job.yaml") for state in STOPS}
        (anew := finished.with_name("anew")).mkdir()
        all_tiles = cs.run(shutil.copy(finished / "job.yaml", anew)).tiles
    assert done.bytes_written == 0
    assert "afresh" not in capsys.readouterr().err
    for state, report in reports.items():
        assert 0 < report.tiles - report.tiles_resumed < all_tiles
        assert leftovers(finished.with_name(state)) == []
        for output in outputs:
            right = values_in(finished, output)
            # Another device may round floats in another way.
            slack = 1e-5 * abs(right).max() * (right.dtype.kind in "fc")
            found = values_in(finished.with_name(state), output)
            np.testing.assert_allclose(found, right, rtol=0, atol=slack, strict=True)
    if name == "counts":
        shifted = tifffile.imread(release / "image.ome.tif") - 400.0
        count = np.count_nonzero((shifted < 0) | (shifted > 255))
        assert all(f"{count:,} " in report.warnings[0] for report in reports.values())


@pytest.mark.parametrize("release", RELEASES, indirect=True)
def test_every_step_keeps_its_fingerprint(release):
    folder = release / "vocabulary"
    assert keys_of(folder / "steps.yaml") == json.loads((folder / "keys.json").read_text())
