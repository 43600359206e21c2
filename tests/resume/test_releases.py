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
from resume.releases import ARCHIVES, at_a_fixed_path, keys_of
from scipy import ndimage
from storing import earlier_is_intact, leftovers, read

import clstream as cs

pytestmark = pytest.mark.slow


def kinds_in(release):
    """A format that came after a release is not in its archive."""
    with tarfile.open(ARCHIVES / f"{release}.tar.xz") as archive:
        paths = [Path(name).parts for name in archive.getnames()]
    return sorted(path[1] for path in paths if len(path) == 2 and path[0] == "stopped")


KINDS = kinds_in("0.1.0")
assert len(KINDS) == 14


@pytest.fixture(params=["0.1.0"])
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


@pytest.mark.parametrize("kind", KINDS)
def test_a_stopped_job_continues(release, kind):
    expected = np.load(release / "expected.npy")
    report = run_and_check(release / "stopped" / kind, expected)
    assert 0 < report.bytes_written <= expected.nbytes * 2 / 3
    # The pass for the minimum would read all of the input once more.
    assert report.bytes_read < expected.nbytes * 1.5


@pytest.mark.parametrize("kind", KINDS)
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


def test_every_step_keeps_its_fingerprint(release):
    folder = release / "vocabulary"
    assert keys_of(folder / "steps.yaml") == json.loads((folder / "keys.json").read_text())
