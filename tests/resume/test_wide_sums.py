"""Wide sums have other last bits than in 0.1.0, and a job keeps those that it began with."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from resume.releases import at_a_fixed_path
from resume.wide_sums import ARCHIVE, VALUES, job_in
from storing import stop_after

import clstream as cs

A_ROW = VALUES[0].nbytes


@pytest.fixture
def release(tmp_path, tile_limit):
    shutil.unpack_archive(ARCHIVE, tmp_path, filter="data")
    tile_limit(64)
    with at_a_fixed_path(tmp_path):
        yield tmp_path


@pytest.fixture
def old(release):
    return np.load(release / "finished" / "y.npy")


@pytest.fixture
def new(old):
    box = cs.uniform_filter(VALUES, (1, 256), mode="wrap")
    result = (box - box.min(axis=0)).compute()
    # Only the row of the minima is zero in both.
    assert (result != old).any(axis=1).sum() == len(old) - 1
    return result


def test_a_finished_job_counts_as_done(release):
    assert job_in(release / "finished", "y").run().bytes_written == 0


def test_a_stopped_job_keeps_its_bits_through_further_stops(release, old):
    folder = release / "stopped"
    stop_after(job_in(folder, "y"), A_ROW)
    assert 0 < job_in(folder, "y").run().bytes_written < old.nbytes * 2 / 3
    assert_array_equal(np.load(folder / "y.npy"), old)


def test_a_job_that_has_lost_its_partial_keeps_the_bits_of_its_scratch(release, old):
    folder = release / "stopped"
    (folder / "y.npy.partial").unlink()
    stop_after(job_in(folder, "y"), A_ROW)
    assert 0 < job_in(folder, "y").run().bytes_written < old.nbytes
    assert_array_equal(np.load(folder / "y.npy"), old)


def test_a_job_without_its_journal_takes_nothing_from_its_scratch(release, new):
    folder = release / "stopped"
    for name in ("y.npy.partial", "y.npy.partial.journal"):
        (folder / name).unlink()
    job_in(folder, "y").run()
    assert_array_equal(np.load(folder / "y.npy"), new)


def test_a_new_job_continues_with_new_bits(release, new):
    folder = release / "new"
    stop_after(job_in(folder, "y"), A_ROW)
    assert 0 < job_in(folder, "y").run().bytes_written < new.nbytes
    assert_array_equal(np.load(folder / "y.npy"), new)


def test_a_new_output_that_joins_an_old_one_starts_afresh(release, old, capsys):
    folder = release / "stopped"
    stop_after(job_in(folder, "z"), A_ROW)
    job_in(folder, "y", "z").run()
    assert "afresh: it now shares a job with an output that release" in capsys.readouterr().err
    assert_array_equal([np.load(folder / name) for name in ("y.npy", "z.npy")], [old, old])


@pytest.mark.parametrize("remembered_bytes", [1 << 20], indirect=True)
def test_old_bits_are_not_remembered_for_a_new_job(release, new):
    folder = release / "stopped"
    shutil.rmtree(folder / "y.npy.partial.scratch")
    job_in(folder, "y").run()
    box = cs.uniform_filter(cs.open(release / "in.npy"), (1, 256), mode="wrap")
    assert_array_equal((box - box.min(axis=0)).compute(), new)
