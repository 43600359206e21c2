"""Compare `clstream run --each` on many small files with a Python loop that does the same job.

    python benchmarks/batch.py

Each case is a process of its own, so its time includes Python's start and the building of kernels.
The best of `--repeats` runs counts.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import h5py
import numpy as np

CONFIG = """\
vars:
  scan:
inputs:
  raw: ${scan}::/data
steps:
  smooth: gaussian_filter(raw, sigma=2)
  level: mean(smooth)
  mask: smooth > level
outputs:
  mask: masks/${scan.stem}.h5::/mask
"""
LOOP = """
from pathlib import Path
import clstream as cs

for path in sorted(Path("scans").glob("*.h5")):
    smooth = cs.gaussian_filter(cs.open(f"{path}::/data"), sigma=2)
    (smooth > smooth.mean()).store(f"masks/{path.stem}.h5::/mask")
"""
BATCH = ("-m", "clstream", "run", "job.yaml", "--each", "scan=scans/*.h5")
WITH_TABLE = (*BATCH, "--set", "outputs.level=print", "--table", "levels.csv")
# Each case has its arguments, and says whether it starts without the work of the case before it.
CASES = {
    "a Python loop": (("-c", LOOP), True),
    "--each": (BATCH, True),
    "--each with --table": (WITH_TABLE, True),
    "the same, when all is done": (WITH_TABLE, False),
}


def make_scans(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    (folder / "scans").mkdir()
    (folder / "job.yaml").write_text(CONFIG)
    for number in range(count):
        with h5py.File(folder / "scans" / f"{number:04}.h5", "w") as file:
            file["data"] = random.integers(0, 1000, (16, 128, 128), np.uint16)


def seconds_of(arguments: tuple[str, ...], folder: Path, is_fresh: bool) -> float:
    for name in ("masks", "cache") if is_fresh else ():
        shutil.rmtree(folder / name, ignore_errors=True)
    environment = os.environ | {"CLSTREAM_CACHE": str(folder / "cache")}
    started = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, check=True
    )
    return time.perf_counter() - started


@click.command()
@click.option("--files", default=200, help="How many files of 512 KiB.")
@click.option("--repeats", default=3)
def main(files: int, repeats: int) -> None:
    times: dict[str, list[float]] = {name: [] for name in CASES}
    with tempfile.TemporaryDirectory() as folder:
        make_scans(Path(folder), files)
        for _ in range(repeats):
            for name, (arguments, is_fresh) in CASES.items():
                times[name].append(seconds_of(arguments, Path(folder), is_fresh))
    loop = min(times["a Python loop"])
    for name, seconds in times.items():
        print(f"{name:28}{min(seconds):6.1f} s {min(seconds) / loop:6.2f} times the loop")


if __name__ == "__main__":
    main()
