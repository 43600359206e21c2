"""Whole jobs that are stopped, killed or run out of space, and then run again."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import h5py
import numpy as np
import psutil
import pytest
from scipy import ndimage
from storing import KINDS, earlier_is_intact, leftovers, noise, prepare, read, stop_after

import clstream as cs
from clstream import api
from clstream.errors import InputError, JobError
from clstream.options import Options
from clstream.runtime.reporting.events import TilesDone

pytestmark = pytest.mark.slow

VALUES = noise((24, 32, 32))
TILE = 1024
KERNEL = """__kernel void add(__global const float *x, __global float *out, float amount) {
    out[get_global_id(0)] = x[get_global_id(0)] SIGN amount;
}"""
# The command line, with a pause after the third tile so that a signal is sure to find it at work.
PAUSING_COMMAND = f"""
import functools, time
from clstream.cli import main
from clstream.device import limits
from clstream.runtime.resume.job_state import JobState

limits.Limits = functools.partial(limits.Limits, largest_tile={TILE})
finished, calls = JobState.finished, []

def slowly(*args, **keywords):
    finished(*args, **keywords)
    calls.append(1)
    if len(calls) == 3:
        print("at work", flush=True)
    time.sleep(0.3 * (len(calls) >= 3))

JobState.finished = slowly
main()
"""


@pytest.fixture
def source(tmp_path, tile_limit):
    tile_limit(TILE)
    np.save(tmp_path / "in.npy", VALUES)
    return tmp_path / "in.npy"


def stop_halfway(output, **options):
    stop_after(api.job([output], {}, Options(**options)), 0.6 * output._node.nbytes)


@pytest.mark.parametrize("kind", ["hdf5", "hdf5 extended gzip", "zarr sharded", "npy", "frames"])
def test_a_job_continues_under_another_budget(tmp_path, source, tile_limit, kind):
    location, settings = prepare(tmp_path, kind)
    output = cs.Output(cs.maximum_filter(cs.open(source), 3), location, **settings)
    stop_halfway(output)
    tile_limit(3 * TILE)
    report = cs.store(output, device_memory="1MiB", queues=1)
    assert report.tiles_resumed > 0
    assert report.bytes_written <= VALUES.nbytes * 7 / 8
    np.testing.assert_array_equal(read(location), ndimage.maximum_filter(VALUES, 3))
    assert earlier_is_intact(location)
    assert leftovers(tmp_path) == []
    assert cs.store(output).bytes_written == 0


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("input", "in.npy has changed"),
        ("parameter", "steps or kernels"),
        ("kernel", "steps or kernels"),
    ],
)
def test_a_change_never_mixes_with_earlier_tiles(tmp_path, source, capsys, change, reason):
    def output(sign="+", amount=1.0):
        add = cs.kernel(KERNEL.replace("SIGN", sign))
        return cs.Output(add(cs.open(source), amount=amount), f"{tmp_path}/out.h5::/x")

    stop_halfway(output())
    if change == "input":
        before = source.stat().st_mtime_ns
        np.save(source, VALUES + 1)
        os.utime(source, ns=(before + 1000,) * 2)
    changed = {"input": {}, "parameter": {"amount": 2.0}, "kernel": {"sign": "-"}}[change]
    assert cs.store(output(**changed)).tiles_resumed == 0
    expected = VALUES + (-1.0 if change == "kernel" else 2.0)
    np.testing.assert_array_equal(read(f"{tmp_path}/out.h5::/x"), expected)
    assert reason in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["hdf5", "zarr", "npy", "tiff", "frames"])
@pytest.mark.parametrize("spelling", [".", "../job", "../link"])
def test_a_job_continues_however_its_paths_are_spelt(tmp_path, source, monkeypatch, kind, spelling):
    def output(folder):
        add = cs.kernel(f"{folder}/add.cl")
        name, settings = KINDS[kind]
        x = cs.open(f"{folder}/../in.npy")
        return cs.Output(add(x, amount=x.min() + 1), f"{folder}/{name}", **settings)

    (folder := tmp_path / "job").mkdir()
    (tmp_path / "link").symlink_to(folder)
    monkeypatch.chdir(folder)
    Path("sign.h").write_text('#define SIGN +\n#if 0\n#include "absent.h"\n#endif')
    Path("add.cl").write_text(f'#include "sign.h"\n{KERNEL}')
    stop_halfway(output(folder), scratch=folder / "scratch")
    report = cs.store(output(spelling), scratch=f"{spelling}/scratch")
    assert report.bytes_read < VALUES.nbytes
    np.testing.assert_array_equal(read(KINDS[kind][0]), VALUES + 1)
    assert leftovers(tmp_path) == []
    assert cs.store(output(folder)).bytes_written == 0


def test_finished_passes_and_the_count_of_nans_are_kept(tmp_path, source):
    x = cs.open(source)
    output = cs.Output(cs.sqrt(x - cs.percentile(x, 10)), tmp_path / "out.npy", dtype="uint8")
    stop_halfway(output)
    below = np.percentile(VALUES, 10) > VALUES
    with pytest.warns(cs.ClstreamWarning, match=f"{below.sum():,} NaNs"):
        assert cs.store(output).bytes_read < VALUES.nbytes
    expected = np.rint(np.sqrt(np.where(below, 0, VALUES - np.percentile(VALUES, 10))))
    np.testing.assert_array_equal(read(tmp_path / "out.npy"), expected)
    assert leftovers(tmp_path) == []


def test_finding_the_result_done_clears_up_after_an_abandoned_repeat(tmp_path, source):
    x = cs.open(source)
    output = cs.Output(x - x.mean(), tmp_path / "out.npy")
    cs.store(output)
    stop_halfway(output, overwrite=True)
    assert (tmp_path / "out.npy.partial.scratch").exists()
    assert cs.store(output).bytes_written == 0
    assert leftovers(tmp_path) == []


def test_the_input_cannot_be_the_output(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["x"] = VALUES
    with pytest.raises(InputError, match="never writes"):
        (cs.open(tmp_path / "in.h5") + 1).store(f"{tmp_path}/in.h5::/x", overwrite=True)
    np.testing.assert_array_equal(read(f"{tmp_path}/in.h5::/x"), VALUES)


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder]
    if sys.platform != "linux" or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting a file system is not permitted")
    yield folder
    subprocess.run(["umount", folder], check=True)


def test_a_read_only_disk_is_refused(small_disk, source):
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    for name in ("out.h5::/x", "new/out.zarr", "t_*.tif"):
        with pytest.raises(InputError, match="not writable"):
            cs.open(source).store(f"{small_disk}/{name}")


def fill(disk):
    with pytest.raises(OSError, match="No space"), (disk / "ballast").open("ab", 0) as file:
        while True:
            file.write(bytes(4096))


@pytest.mark.parametrize("last_tile", [False, True])
@pytest.mark.parametrize(
    "kind",
    ["hdf5", "hdf5 extended", "hdf5 gzip", "hdf5 extended gzip", "zarr", "tiff gzip", "frames"],
)
def test_a_disk_that_fills_up(small_disk, source, kind, last_tile):
    location, settings = prepare(small_disk, kind)
    output = cs.Output(cs.maximum_filter(cs.open(source), 3), location, **settings)
    fill(small_disk)
    with pytest.raises(InputError, match="Not enough space"):
        cs.store(output)
    (small_disk / "ballast").unlink()
    written = []

    def listener(event):
        if isinstance(event, TilesDone):
            written.append(event.bytes_written)
            if sum(written) == VALUES.nbytes if last_tile else len(written) == 3:
                fill(small_disk)

    job = api.job([output], {}, Options())
    # Some outputs have by then all the space that they need.
    if kind in ("hdf5", "hdf5 extended") or (kind == "frames" and last_tile):
        job.run([listener])
    else:
        with pytest.raises(JobError, match=r"No space left|Free some space") as failure:
            job.run([listener])
        # A notebook keeps the traceback, which must not keep the files and their space.
        held = [file for file in psutil.Process().open_files() if str(small_disk) in file.path]
        assert held == [], failure
        with pytest.raises((FileNotFoundError, KeyError, ValueError)):
            read(location)
    assert not [t.name for t in threading.enumerate() if t.name.startswith("clstream-journal")]
    assert earlier_is_intact(location)
    (small_disk / "ballast").unlink()
    cs.store(output)
    np.testing.assert_array_equal(read(location), ndimage.maximum_filter(VALUES, 3))
    assert leftovers(small_disk) == []


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_signal_stops_the_command_and_keeps_its_tiles(tmp_path, source, stop):
    config = tmp_path / "job.yaml"
    config.write_text(
        "inputs: {x: in.npy}\nsteps:\n  y: maximum_filter(x, 3)\n"
        "outputs:\n  y: {path: 'out.h5::/y', compression: gzip, chunks: 8}"
    )
    command = [sys.executable, "-c", PAUSING_COMMAND, "run", config, "--json"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        assert run.stdout.readline() == "at work\n"
        run.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(InputError, match="being written by another run"):
                cs.run(config)
        finally:
            run.send_signal(stop)
            run.send_signal(signal.SIGCONT)
        printed, messages = run.communicate()
    assert run.returncode == json.loads(printed)["exit_status"] == 128 + stop
    assert "the same command continues" in messages
    assert "Traceback" not in messages
    assert not (tmp_path / "out.h5").exists()
    assert cs.run(config).tiles_resumed >= 3
    np.testing.assert_array_equal(read(f"{tmp_path}/out.h5::/y"), ndimage.maximum_filter(VALUES, 3))


@pytest.mark.exhaustive
def test_a_short_campaign_of_kills(tmp_path):
    script = Path(__file__).parents[2] / "benchmarks" / "kills.py"
    scenarios = ["--scenario", "several passes"]
    options = ["--kills", "3", "--size", "4", "--interval", "0.002", "--folder", tmp_path]
    run = subprocess.run(
        [sys.executable, script, *scenarios, *options], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    rows = [line.split("|") for line in run.stdout.splitlines()[2:]]
    assert sum(int(row[2]) for row in rows) >= 3
    assert sum(int(row[3]) for row in rows) > 0
