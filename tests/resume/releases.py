"""Archives of what released versions leave on disk: stopped jobs, finished ones, fingerprints.

`PYTHONPATH=tests python tests/resume/releases.py NAME` adds this version's. None is ever remade.
"""

import hashlib
import json
import os
import sys
import tarfile
from contextlib import contextmanager
from itertools import cycle, product
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pytest
import tifffile
import xarray as xr
import yaml
import zarr
from limiting import set_limits
from resume import pipelines
from scipy import ndimage
from storing import KINDS, noise, prepare, stop_after
from vocabulary.table import ARRAYS, ROWS, WINDOWS

from clstream.config import ConfigJob, Workflow

ARCHIVES = Path(__file__).with_name("archives")
VALUES = noise((12, 8, 8))
ONE_AT_A_TIME = {"threads": 1, "queues": 1}
KERNEL = """__kernel void lift(__global const float *x, __global float *out, float amount) {
    out[get_global_id(0)] = CLS_AT(x, 0, 1) + amount;
}"""
IN_A_CONFIG = [row for row in ROWS if "[*" not in row]
BEYOND_THE_TABLE = [
    "groupby_reduce(thin, ['a', 'b', 'a'], 'nanmax', axis=2, expand=True)",
    "lift(plane, amount=2)",
    "packed",
    "volume[[3, 0, 1], ::-2]",
    # NumPy's exp gives these other last bits on a CPU with AVX-512.
    "gaussian_filter(double, 2)",
    "gaussian_filter(double, 20, order=2)",
]


def at_a_fixed_path(folder):
    """Digests cover the paths of files, so have them see one path wherever `folder` is."""
    sha256, here = hashlib.sha256, os.fsencode(folder)

    def moved(data=b"", **settings):
        return sha256(bytes(data).replace(here, b"/archive"), **settings)

    return patch.object(hashlib, "sha256", moved)


def keys_of(config):
    workflow = Workflow(config)
    return {text: workflow[name]._node.key for name, text in workflow.config.steps.items()}


def _save(path, **sections):
    path.write_text(yaml.safe_dump(sections, sort_keys=False, width=1000))


def _prepare_jobs(root):
    np.save(root / "in.npy", VALUES)
    tifffile.imwrite(root / "in.tif", VALUES)
    zarr.create_array(root / "in.zarr", data=VALUES, chunks=(2, 8, 8))
    days = ("time", np.arange(12.0), {"units": "days since 2000-01-01"})
    field = xr.DataArray(VALUES, {"time": days}, ("time", "y", "x"), "x")
    field.to_netcdf(root / "in.nc", engine="h5netcdf")
    np.save(root / "expected.npy", ndimage.maximum_filter(VALUES, 3) - VALUES.min(axis=0))
    for kind, source in zip(KINDS, cycle(["in.nc", "in.npy", "in.tif", "in.zarr"])):
        for state in ("stopped", "finished"):
            folder = root / state / kind
            folder.mkdir(parents=True)
            _, settings = prepare(folder, kind)
            _save(
                folder / "job.yaml",
                inputs={"x": f"../../{source}"},
                steps={"y": "maximum_filter(x, 3) - min(x, axis=0)"},
                outputs={"y": {"path": KINDS[kind][0], "dtype": "uint16", **settings}},
            )


def _prepare_vocabulary(folder):
    folder.mkdir()
    arrays = ARRAYS | WINDOWS
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    packing = {"x": {"dtype": "i2", "scale_factor": 0.01, "add_offset": 5, "_FillValue": -1}}
    xr.DataArray(ARRAYS["holes"], name="x").to_netcdf(
        folder / "packed.nc", engine="h5netcdf", encoding=packing
    )
    (folder / "lift.cl").write_text(KERNEL)
    _save(
        folder / "steps.yaml",
        inputs={name: f"{name}.npy" for name in arrays} | {"packed": "packed.nc"},
        kernels={"lift": {"path": "lift.cl", "halo": 1}},
        steps={f"step_{n}": row for n, row in enumerate([*IN_A_CONFIG, *BEYOND_THE_TABLE])},
        outputs={"step_0": "print"},
    )


def _prepare_pipelines(root):
    pipelines.write_inputs(root)
    for name, state in product(pipelines.PIPELINES, [*pipelines.STOPS, "finished"]):
        (folder := root / "pipelines" / name / state).mkdir(parents=True)
        steps, outputs = pipelines.PIPELINES[name]
        _save(folder / "job.yaml", inputs=pipelines.INPUTS, steps=steps, outputs=outputs)


def _job(folder):
    return ConfigJob(Workflow(folder / "job.yaml", options=ONE_AT_A_TIME))


def _make(root):
    _prepare_jobs(root)
    _prepare_pipelines(root)
    _prepare_vocabulary(root / "vocabulary")
    # Times are part of a fingerprint, and an archive keeps only whole seconds exactly.
    for path in root.rglob("*"):
        os.utime(path, (10**9, 10**9))
    keys = keys_of(root / "vocabulary" / "steps.yaml")
    (root / "vocabulary" / "keys.json").write_text(json.dumps(keys, indent=1))
    for kind in KINDS:
        with _limited(largest_tile=64):
            stop_after(_job(root / "stopped" / kind), VALUES.nbytes // 3)
            _job(root / "finished" / kind).run()
    for folder in (root / "pipelines").iterdir():
        with _limited(**pipelines.LIMITS):
            tiles = _job(folder / "finished").run().tiles
            for state, share in pipelines.STOPS.items():
                pipelines.stop_at_tile(_job(folder / state), int(share * tiles))


@contextmanager
def _limited(**fields):
    with pytest.MonkeyPatch.context() as patches:
        set_limits(patches.setattr, **fields)
        yield


if __name__ == "__main__":
    with TemporaryDirectory() as name, at_a_fixed_path(root := Path(name).resolve()):
        _make(root)
        with tarfile.open(ARCHIVES / f"{sys.argv[1]}.tar.xz", "x:xz") as archive:
            archive.add(root, ".")
