"""Peak host memory and time of a gzip-to-gzip job, at one size and at ten times that."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import volumes
from jobs import JOBS

# A tiny job first starts OpenCL and its compiler, which gives the baseline.
MEASURE = """
import json, sys, numpy, psutil, clstream as cs
config, cap = sys.argv[1:]
cs.gaussian_filter(numpy.ones((32, 32, 32), "u2"), 2).store("tiny.h5::/x", compression="gzip")
before = psutil.Process().memory_info().rss
report = cs.run(config, host_memory=cap, sync=False, overwrite=True)
peak = next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if "VmHWM" in line)
print(json.dumps([report.seconds, peak, before, report.peak_device_bytes]))
"""


@click.command(help=__doc__)
@click.option("--gib", default=1.0, help="The smaller size.")
@click.option("--host-memory", default="512MiB")
def main(gib, host_memory):
    print("| input | seconds | peak MiB | before the job | device buffers |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder, job, frames = Path(name), JOBS["gzip"], volumes.frames_in(gib)
        volumes.make_gzip(folder / job.input, 10 * frames)
        for count in (frames, 10 * frames):
            (folder / "tiny.h5").unlink(missing_ok=True)
            command = [sys.executable, "-c", MEASURE, job.config(folder, count), host_memory]
            printed = subprocess.run(command, stdout=subprocess.PIPE, check=True, cwd=folder).stdout
            seconds, peak, before, device = json.loads(printed)
            size = count * volumes.FRAME_BYTES / 2**30
            print(
                f"| {size:g} GiB | {seconds:.1f} | {peak >> 20} | {before >> 20} | {device >> 20} |"
            )


if __name__ == "__main__":
    main()
