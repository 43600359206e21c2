"""clstream where none of its extras is installed.

Each case has a process of its own, because dask remembers an import that failed.
"""

import subprocess
import sys

import h5py
import numpy as np
import pytest
import tifffile
import zarr

pytestmark = pytest.mark.slow

PRELUDE = """
import sys
sys.modules.update(dict.fromkeys(["distributed", "matplotlib", "tifffile", "zarr"]))
import clstream as cs
x = cs.open("scan.h5::/data")
"""


def without_extras(program):
    return subprocess.run([sys.executable, "-c", PRELUDE + program], capture_output=True, text=True)


def test_hdf5_and_dasks_threads_need_none(raw):
    ended = without_extras('(x + 1).store("out.h5::/y"); print(x.max().to_dask().compute())')
    assert (ended.stdout, ended.returncode) == (f"{raw.max()}\n", 0), ended.stderr
    with h5py.File("out.h5") as file:
        np.testing.assert_array_equal(file["y"], raw + 1)


@pytest.mark.parametrize(
    ("program", "package"),
    [
        ('x.store("out.npy", scheduler=8786)', "distributed"),
        ('cs.open("scan.tif")', "tifffile"),
        ('x.store("out.tif")', "tifffile"),
        ('cs.open("scan.zarr")', "zarr"),
        ('x.store("out.zarr")', "zarr"),
    ],
)
def test_a_missing_one_says_what_to_install(raw, tmp_path, program, package):
    tifffile.imwrite("scan.tif", raw)
    zarr.save_array("scan.zarr", raw)
    assert f"InputError: This needs {package}," in without_extras(program).stderr
    assert not list(tmp_path.glob("out*"))


def test_reading_a_config_does_not_load_the_engine():
    program = "import sys, clstream.cli, clstream.config; sys.exit('pyopencl' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
