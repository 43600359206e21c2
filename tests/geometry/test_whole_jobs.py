"""Resampling, transforms and back-projection are right after a stop, and on a cluster."""

import numpy as np
import pytest
from cluster.loopback import loopback_client
from numpy.testing import assert_allclose
from scipy import fft, ndimage
from skimage import transform
from storing import stop_after

import clstream as cs
from clstream import api
from clstream.options import Options

pytestmark = pytest.mark.slow

VALUES = np.random.default_rng(0).random((24, 16, 8), "f4")


@pytest.fixture
def output(in_empty_folder, tile_limit):
    np.save("in.npy", VALUES)
    tile_limit(512)
    moved = cs.shift(cs.open("in.npy"), (0.5, 0, 0), order=1)
    return cs.Output(cs.iradon(cs.fft.fft(moved).real), "out.npy")


def assert_right():
    spectra = fft.fft(ndimage.shift(VALUES.astype(float), (0.5, 0, 0), order=1)).real
    assert_allclose(np.load("out.npy"), list(map(transform.iradon, spectra)), atol=1e-5)


def test_a_stopped_job_continues(output):
    whole = 24 * 16 * 16 * 4
    stop_after(api.job([output], {}, Options(threads=1, queues=1)), whole // 2)
    assert 0 < cs.store(output).bytes_written < whole // 2
    assert_right()


def test_a_cluster_gives_the_same(output):
    with loopback_client(n_workers=2, processes=False) as client:
        assert cs.store(output, scheduler=client).tiles > 2
    assert_right()
