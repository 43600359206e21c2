"""What differs between operating systems: names of files, locks, kills and Ctrl-C."""

import json
import re
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from storing import leftovers, noise, read

import clstream as cs
from clstream import system
from clstream.errors import InputError

pytestmark = [pytest.mark.windows, pytest.mark.usefixtures("in_empty_folder")]

IS_WINDOWS = sys.platform == "win32"
# Bytes such as 10, 13 and 26 would change in a file that is opened as text.
VALUES = noise((16, 8, 8), "uint8")
FOLDER = Path("Zoë's scans", "été 细胞")
OUTPUTS = {
    "é.h5::/ü": {},
    "gzip.h5::/y": {"compression": "gzip", "chunks": (1, 4, 8)},
    "é.nc::/y": {},
    "é.zarr": {"chunks": (1, 4, 8)},
    "é.ome.zarr": {"chunks": (1, 4, 8)},
    "é.tif": {},
    "é.ome.tif": {"compression": "gzip"},
    "é f/t_*.tif": {},
    "é.npy": {},
    "é.raw": {},
}
# Once every output has a tile, the job is killed, or one of its threads gets the signal of Ctrl-C.
STOPPING = """
import functools, signal, threading, time, psutil
from clstream.cli import main
from clstream.device import limits
from clstream.runtime.resume.job_state import JobState

def stopping(self, sink, *rest, finished=JobState.finished, begun=set(), lock=threading.Lock()):
    with lock:
        finished(self, sink, *rest)
        if sink not in begun and len(begun) == {outputs} - 1:
            self.flush()
            {stop}
            time.sleep(0.5)
        begun.add(sink)

limits.Limits = functools.partial(limits.Limits, largest_tile=64)
JobState.finished = stopping
main()
"""


@pytest.mark.parametrize("name", OUTPUTS)
def test_each_format_is_written_and_read_under_spaces_and_accents(name, tmp_path):
    path, colons, inner = name.partition("::")
    location = f"{tmp_path / FOLDER / path}{colons}{inner}"
    x = cs.asarray(xr.DataArray(VALUES, dims=["z", "y", "x"]))
    x.store(location, **OUTPUTS[name])
    (x + 1).store(location, **OUTPUTS[name], overwrite=True)
    np.testing.assert_array_equal(read(location), VALUES + 1)
    np.testing.assert_array_equal(cs.open(location).compute(), VALUES + 1)
    assert leftovers(tmp_path) == []


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["psutil.Process().kill()", "signal.raise_signal(signal.SIGINT)"])
def test_a_stopped_command_continues_in_every_format(stop, capsys):
    FOLDER.mkdir(parents=True)
    np.save(FOLDER / "in.npy", VALUES)
    chosen = {name: settings for name, settings in OUTPUTS.items() if ".ome." not in name}
    outputs = {f"y{n}": {"path": name, **chosen[name]} for n, name in enumerate(chosen)}
    config = {
        "inputs": {"x": "in.npy"},
        "steps": dict.fromkeys(outputs, "x + 1"),
        "outputs": outputs,
    }
    (job := FOLDER / "job.yaml").write_text(json.dumps(config, ensure_ascii=False), "utf-8")
    program = STOPPING.format(outputs=len(outputs), stop=stop)
    command = [sys.executable, "-c", program, "run", job, "--threads", "1", "--queues", "1"]
    # Under Wine, a program that the driver starts would keep a pipe open.
    with Path("messages.txt").open("wb") as messages:
        assert subprocess.run(command, stdout=messages, stderr=messages).returncode
    printed = Path("messages.txt").read_text("utf-8")
    assert ("Stopped by SIGINT" in printed) == ("SIGINT" in stop), printed
    assert not (FOLDER / "é.npy").exists()
    cs.run(job)
    assert len(re.findall(r": [1-9]\d?% is already", capsys.readouterr().err)) == len(outputs)
    for name in chosen:
        np.testing.assert_array_equal(read(f"{FOLDER}/{name}"), VALUES + 1)
    assert leftovers(Path()) == []


@pytest.mark.slow
def test_a_file_that_hdf5_writes_in_another_process_is_neither_read_nor_replaced():
    cs.asarray(VALUES).store("o.h5::/y")
    program = "import h5py; file = h5py.File('o.h5', 'a'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(InputError, match="being written by another process"):
            cs.open("o.h5::/y")
        with pytest.raises(InputError, match="Close it"):
            cs.asarray(VALUES).store("o.h5::/z")
        writer.communicate(b"\n")


def test_only_windows_refuses_to_replace_a_file_that_is_being_read():
    np.save("o.npy", VALUES)
    outcome = pytest.raises(InputError, match="Close it") if IS_WINDOWS else nullcontext()
    with Path("o.npy").open("rb"), outcome:
        cs.asarray(VALUES + 1).store("o.npy", overwrite=True)
    np.testing.assert_array_equal(np.load("o.npy"), VALUES if IS_WINDOWS else VALUES + 1)
    assert leftovers(Path()) == []


@pytest.mark.parametrize("name", ["12:30.npy", "a|b.npy", "nul.npy", "run./o.npy"])
def test_only_windows_refuses_names_that_it_would_misread(name):
    with pytest.raises(InputError, match="does not allow") if IS_WINDOWS else nullcontext():
        cs.asarray(VALUES).store(name)
    assert any(Path().iterdir()) != IS_WINDOWS


def test_where_case_does_not_count_no_zarr_array_takes_anothers_folder(monkeypatch):
    monkeypatch.setattr(system, "fold_case", str.lower)
    x = cs.asarray(xr.DataArray(VALUES, {"t": np.arange(16.0)}, ["t", "y", "x"]))
    with pytest.raises(InputError, match="same place"):
        cs.store(cs.Output(x, "o.zarr::/a"), cs.Output(x + 1, "o.zarr::/A"))
    cs.store(cs.Output(x, "o.h5::/a"), cs.Output(x + 1, "o.h5::/A"), cs.Output(x, "o.zarr::/T"))
    np.testing.assert_array_equal(read("o.zarr::/T"), VALUES)
    np.testing.assert_array_equal(read("o.zarr::/t_2"), np.arange(16.0))


def test_a_name_may_start_with_a_tilde():
    np.save("~x.npy", VALUES)
    np.testing.assert_array_equal(cs.open("~x.npy").compute(), VALUES)
