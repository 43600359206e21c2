"""Whole jobs keep the same promises about changed inputs and other files in every format."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import dask.array as da
import h5py
import numpy as np
import pytest
import storing
import tifffile
import xarray as xr
import zarr
from storing import at_tiles, keeping_the_time, leftovers, noise

import clstream as cs
from clstream import api
from clstream.errors import InputError, JobError
from clstream.options import Options

VALUES, OTHERS = noise((8, 8, 8)) + 1, noise((8, 8, 8), seed=1) + 1
TARGETS = ["o.h5::/y", "o.nc::/y", "2.zarr::/y", "3.zarr", "o.tif", "f/t_*.tif", "o.npy", "o.csv"]
TARGETS += ["o.raw", "o.ome.tif", "o.ome.zarr"]
every_target = pytest.mark.parametrize("target", TARGETS)


@pytest.fixture(autouse=True)
def _with_an_input(in_empty_folder, tile_limit):
    tile_limit(64)
    np.save("in.npy", VALUES)
    zarr.open_group("2.zarr", zarr_format=2)


def output(target):
    x = cs.open("in.npy")
    is_table = target == "o.csv"
    return cs.Output(
        cs.regionprops_table(x, properties=["label", "area"]) if is_table else x, target
    )


def holds(target, values):
    if target != "o.csv":
        return np.array_equal(storing.read(target), values)
    stored = np.loadtxt(target, delimiter=",", skiprows=1)
    return np.array_equal(stored.T, np.unique(values, return_counts=True))


def swap(values):
    with keeping_the_time("in.npy"):
        np.load("in.npy", "r+")[...] = values


def run(output, actions):
    api.job([output], {}, Options(threads=1, queues=1, sync=False)).run([at_tiles(actions)])


def place_of(target):
    """Return the file or folder of an output, or its first frame."""
    return Path(target.replace("*", "0000").replace("zarr::", "zarr").partition("::")[0])


@pytest.mark.windows
@every_target
def test_a_changed_input_is_noticed_in_a_run_and_after_it(target):
    with pytest.raises(JobError, match=r"in\.npy has changed"):
        run(output(target), {1: lambda: swap(OTHERS)})
    swap(VALUES)
    cs.store(output(target))
    assert holds(target, VALUES)
    assert leftovers(Path()) == []
    swap(OTHERS)
    with pytest.raises(InputError, match="An input has other contents"):
        cs.store(output(target))
    plan = str(cs.plan(output(target), overwrite=True))
    listed = {"f/t_*.tif": "8 frames", "o.csv": "o.csv with o.csv.json"}.get(target, target)
    assert f"will remove and replace {listed}" in plan
    cs.store(output(target), overwrite=True)
    assert holds(target, OTHERS)


@pytest.mark.parametrize("source", ["in.h5::/x", "in.zarr", "in.tif", "in_*.tif"])
def test_an_input_in_any_format_is_told_from_one_of_equal_size_and_time(source):
    with h5py.File("in.h5", "w") as file:
        file["x"] = VALUES
    zarr.create_array("in.zarr", data=VALUES, chunks=(1, 8, 8), compressors=None)
    for name, values in {"in.tif": VALUES, "in_0.tif": VALUES[0], "in_1.tif": VALUES[1]}.items():
        tifffile.imwrite(name, values, photometric="minisblack")
    cs.open(source).store("o.npy")
    path = Path({"in.zarr": "in.zarr/c/1/0/0"}.get(source, source.replace("*", "1").split("::")[0]))
    with keeping_the_time(path):
        path.write_bytes(path.read_bytes().replace(VALUES[1].tobytes(), OTHERS[1].tobytes()))
    with pytest.raises(InputError, match="An input has other contents"):
        cs.open(source).store("o.npy")


@pytest.mark.parametrize("through", ["zarr", "dask", "xarray"])
def test_a_job_fails_if_an_open_zarr_array_loses_chunks(through):
    array = zarr.open_group("in.zarr").create_array(
        "x", data=VALUES, chunks=(1, 8, 8), dimension_names=["z", "y", "x"]
    )
    if through == "dask":
        array = da.from_zarr(array) + 1
    elif through == "xarray":
        array = xr.open_zarr("in.zarr", consolidated=False).x
    with pytest.raises(JobError, match=r"in\.zarr/x has changed"):
        run(cs.Output(array, "o.npy"), {1: lambda: shutil.rmtree("in.zarr/x/c/7")})
    assert not Path("o.npy").exists()


@every_target
def test_the_temporary_names_of_each_format_may_be_a_users(target):
    stem = "f.t_@.tif" if "*" in target else target.partition("::")[0]
    for name in ("partial", "partial/notes", "partial.journal", "partial.scratch/notes"):
        (path := Path(f"{stem}.{name}")).parent.mkdir(exist_ok=True)
        path.write_text("precious")
        with pytest.raises(InputError, match="cannot show that it made it"):
            cs.store(output(target), overwrite=True)
        assert path.read_text() == "precious"
        path.unlink()
        if path.name == "notes":
            path.parent.rmdir()


@every_target
def test_a_replaced_output_stays_private(target):
    cs.store(output(target))
    place = place_of(target)
    place.chmod(mode := 0o700 if place.is_dir() else 0o600)
    modes = []

    def look():
        modes.extend(path.stat().st_mode & 0o077 for path in Path().rglob("*.partial"))

    job = api.job([output(target)], {}, Options(overwrite=True))
    job.run([at_tiles({1: look})])
    assert (modes, place.stat().st_mode & 0o777) == ([0], mode)


@pytest.mark.windows
@pytest.mark.parametrize("target", [target for target in TARGETS if "zarr" not in target])
def test_a_file_is_not_replaced_under_a_handle_or_silently_unlinked_from_its_twin(target):
    cs.store(output(target))
    with closing(place_of(target).open("r+b")), pytest.raises(InputError, match="Close it"):
        cs.store(output(target), overwrite=True)
    Path("twin").hardlink_to(place_of(target))
    with pytest.warns(cs.ClstreamWarning, match="has other names"):
        cs.store(output(target), overwrite=True)


@pytest.mark.slow
def test_an_open_file_is_refused_when_hdf5_takes_no_locks():
    program = (
        "import clstream as cs, h5py\n"
        "with h5py.File('o.h5', 'w') as file:\n"
        "    try: cs.open('in.npy').store('o.h5::/y')\n"
        "    finally: file['later'] = 7\n"
    )
    environment = os.environ | {"HDF5_USE_FILE_LOCKING": "FALSE"}
    ended = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    )
    assert "Close it" in ended.stderr
    with h5py.File("o.h5") as file:
        assert {name: file[name][()] for name in file} == {"later": 7}


@pytest.mark.parametrize("damaged", ["o.csv.partial", "o.csv.partial.?????????"])
def test_a_damaged_partial_of_a_table_is_written_again(damaged):
    sink, rows = output("o.csv")._sink, np.transpose(np.unique(VALUES, return_counts=True))
    table = np.array(list(map(tuple, rows)), sink.dtype)
    for is_last in (False, True):
        with storing.job_state_of(sink) as job_state:
            assert job_state.remaining(sink) == [()]
            for task in job_state.writer(sink).write((), table):
                task()
            job_state.finished(sink, ())
            if is_last:
                job_state.publish()
        for file in Path().glob(damaged):
            os.truncate(file, 20)
    assert holds("o.csv", VALUES)
    assert leftovers(Path()) == []


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_short_series_of_mishaps(tmp_path):
    script = Path(__file__).parents[2] / "benchmarks" / "mishaps.py"
    options = ["--events", "60", "--seed", "0", "--folder", tmp_path]
    ended = subprocess.run([sys.executable, script, *options], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    counts = {line[7:]: int(line[:6]) for line in ended.stdout.splitlines()}
    assert len([name for name in counts if name.startswith("event")]) == 8
    assert all(counts[f"run: {ending}"] for ending in ("ended", "killed", "refused", "stopped"))
