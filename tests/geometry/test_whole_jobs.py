"""Resampling, transforms and back-projection are right after a kill, and on a cluster."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from cluster.loopback import loopback_client
from numpy.testing import assert_allclose
from scipy import fft, ndimage
from skimage import transform
from storing import leftovers

import clstream as cs

pytestmark = pytest.mark.slow

VALUES = np.random.default_rng(0).random((24, 16, 8), "f4")
# The job records each tile at once, and dies without warning when it has written half of them.
JOB = """
import os, signal
import clstream as cs
from clstream import api
from clstream.options import Options
from clstream.runtime.resume.recorder import Recorder

def output():
    moved = cs.shift(cs.open("in.npy"), (0.5, 0, 0), order=1)
    return cs.Output(cs.iradon(cs.fft.fft(moved).real), "out.npy")

def listener(event):
    written.append(getattr(event, "bytes_written", 0))
    if sum(written) > 24 * 16 * 16 * 4 // 2:
        os.kill(os.getpid(), signal.SIGKILL)

if __name__ == "__main__":
    written = []
    Recorder.added = lambda self, _: self.flush()
    api.job([output()], {}, Options(device_memory="32KiB", threads=1, queues=1)).run([listener])
"""


@pytest.fixture
def output(in_empty_folder, tile_limit):
    np.save("in.npy", VALUES)
    tile_limit(512)
    exec(JOB, names := {"__name__": "job"})
    return names["output"]()


def assert_right():
    spectra = fft.fft(ndimage.shift(VALUES.astype(float), (0.5, 0, 0), order=1)).real
    assert_allclose(np.load("out.npy"), list(map(transform.iradon, spectra)), atol=1e-5)


def test_a_killed_job_continues_with_other_tiles(output, tmp_path):
    assert subprocess.run([sys.executable, "-c", JOB], check=False).returncode == -signal.SIGKILL
    whole = 24 * 16 * 16 * 4
    assert 0 < cs.store(output).bytes_written < whole // 2
    assert_right()
    assert leftovers(tmp_path) == []


def test_a_cluster_gives_the_same(output):
    with loopback_client(n_workers=2, processes=False) as client:
        assert cs.store(output, scheduler=client).tiles > 2
    assert_right()
