"""An archive of a job with a wide box, as release 0.1.0 left it when stopped and when finished.

It was made by running this file with that release's `src` and `tests` on PYTHONPATH.
"""

import os
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import yaml
from resume.releases import ONE_AT_A_TIME, at_a_fixed_path
from storing import stop_after

from clstream.config import ConfigJob, Workflow

ARCHIVE = Path(__file__).with_name("archives") / "0.1.0-sums.tar.xz"
# The large values cancel in every box, so the order of a sum shows in its last bits.
VALUES = np.random.default_rng(0).random((12, 128), "f4")
VALUES[:, 0::4], VALUES[:, 1::4] = 2.0**30, -(2.0**30)
OPTIONS = ONE_AT_A_TIME | {"device_memory": "12KiB"}


def job_in(folder, *outputs):
    """Write a config that stores the same result under each name, and return its job."""
    folder.mkdir(exist_ok=True)
    steps = {"box": "uniform_filter(x, (1, 256), mode='wrap')"}
    config = {
        "inputs": {"x": "../in.npy"},
        "steps": steps | dict.fromkeys(outputs, "box - min(box, axis=0)"),
        "outputs": {name: f"{name}.npy" for name in outputs},
    }
    (folder / "job.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return ConfigJob(Workflow(folder / "job.yaml", options=OPTIONS))


if __name__ == "__main__":
    with TemporaryDirectory() as name, at_a_fixed_path(root := Path(name).resolve()):
        np.save(root / "in.npy", VALUES)
        # Times are part of a fingerprint, and an archive keeps only whole seconds exactly.
        os.utime(root / "in.npy", (10**9, 10**9))
        stop_after(job_in(root / "stopped", "y"), VALUES.nbytes // 4)
        job_in(root / "finished", "y").run()
        with tarfile.open(ARCHIVE, "x:xz") as archive:
            archive.add(root, ".")
