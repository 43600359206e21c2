"""`clstream run --each` runs one job on many files."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile

from clstream.config import ConfigJob
from clstream.device.programs import Program

CONFIG = """\
vars:
  scan:
inputs:
  raw: ${scan}::/data
steps:
  top: max(raw)
  gap: top - raw
outputs:
  gap: out/${scan.stem}.npy
  top: print
"""
RUN = "run each.yaml --each scan=scans/*.h5"


def make_scans(names):
    """Write the config and these files, and return their arrays by their paths."""
    Path("each.yaml").write_text(CONFIG)
    random, scans = np.random.default_rng(0), {}
    for path in (Path("scans", name) for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        scans[path] = random.integers(0, 10**6, (4, 10), np.int32)
        with h5py.File(path, "w") as file:
            file["data"] = scans[path]
    return scans


@pytest.fixture
def scans(raw):
    return make_scans(["s1.h5", "s2.h5", "s10.h5"])


def table():
    with Path("t.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def check(scans):
    rows = {Path(row["scan"]): row for row in table()}
    for path, values in scans.items():
        np.testing.assert_array_equal(np.load(f"out/{path.stem}.npy"), values.max() - values)
        assert (rows[path]["top"], rows[path]["status"]) == (str(values.max()), "done")


@pytest.mark.slow
def test_200_files_with_one_damaged_are_finished_after_two_kills(clstream):
    scans = make_scans(f"{number:03}.h5" for number in range(200))
    damaged = Path("scans/077.h5")
    os.truncate(damaged, 500)
    del scans[damaged]
    line = f"{RUN} --table t.csv"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    for finished in (40, 110):
        command = [sys.executable, "-m", "clstream", *line.split()]
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as batch:
            while not Path(f"out/{finished:03}.npy").exists():
                assert batch.poll() is None
                time.sleep(0.005)
            batch.kill()
    ended = clstream(f"{line} --json", 1)
    counts = json.loads(ended.stdout)
    assert counts["skipped"] >= 107
    assert (counts["skipped"] + counts["done"], counts["failed"]) == (199, 1)
    assert f"  failed  {damaged}" in ended.stderr.splitlines()
    check(scans)
    assert {path.name for path in Path("out").glob("*")} == {f"{x.stem}.npy" for x in scans}
    bad = table()[77]
    assert (len(table()), bad["scan"], bad["top"]) == (200, str(damaged), "")
    assert bad["status"].startswith("failed: each.yaml:4: input 'raw'")


def test_values_are_printed_in_the_order_of_the_numbers(clstream, scans):
    ended = clstream(f"{RUN} --progress")
    assert ended.stdout.splitlines() == [f"{x}: top = {a.max()}" for x, a in scans.items()]
    assert "3/3 files 100%" in ended.stderr
    assert ended.stderr.endswith(" s: 3 done\n")


def test_a_pattern_starts_at_the_working_directory(clstream, scans):
    Path("jobs").mkdir()
    Path("each.yaml").rename("jobs/each.yaml")
    clstream("run jobs/each.yaml --each scan=scans/s2*.h5")
    values = scans[Path("scans/s2.h5")]
    np.testing.assert_array_equal(np.load("jobs/out/s2.npy"), values.max() - values)


def test_kernels_are_built_once(clstream, scans, monkeypatch):
    clstream("run each.yaml --set vars.scan=scans/s1.h5")
    monkeypatch.setattr(Program, "__init__", None)
    clstream(RUN)


@pytest.mark.windows
def test_only_what_is_missing_or_changed_is_done_again(clstream, scans):
    clstream(RUN)
    Path("out/s1.npy").unlink()
    Path("out/s2.npy").unlink()
    changed = Path("scans/s2.h5")
    before = changed.stat()
    with h5py.File(changed, "r+") as file:
        file["data"][0, 0] = scans[changed][0, 0] = 10**7
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    ended = clstream(f"{RUN} --table t.csv")
    assert "2 done, 1 already done" in ended.stderr
    assert "already holds" not in ended.stderr
    check(scans)
    assert "3 done" in clstream(f"{RUN} --table t.csv --overwrite").stderr


def test_a_file_that_a_plain_run_finished_is_skipped(clstream, scans):
    clstream("run each.yaml --set vars.scan=scans/s1.h5")
    ended = json.loads(clstream(f"{RUN} --table t.csv --json").stdout)
    assert [file["status"] for file in ended["files"]] == ["skipped", "done", "done"]
    check(scans)


@pytest.mark.parametrize("mishap", ["damaged", "not a folder"])
def test_the_table_is_right_without_the_cache(clstream, scans, cache_folder, mishap):
    clstream(RUN)
    for entry in cache_folder.iterdir():
        content = entry.read_bytes()
        for values in scans.values():
            content = content.replace(values.max().tobytes(), bytes(4))
        entry.write_bytes(content)
    if mishap == "not a folder":
        shutil.rmtree(cache_folder)
        cache_folder.touch()
    clstream(f"{RUN} --table t.csv")
    check(scans)


def test_names_stay_text(clstream):
    names = ["a b", "déjà", "1e3", "007", "a[1]", "a1", "${scan}", "$x", "50%d", "~a", "a,'b"]
    if os.name != "nt":
        names += ["a::b", "a*", "a?", "x.h5:y", 'q"']
    scans = make_scans(f"{name}.h5" for name in names)
    assert "Warning" not in clstream(f"{RUN} --table t.csv").stderr
    check(scans)
    more = "--set outputs.gap=${scan.stem}.tif --set steps.top=argwhere(raw>9) --set steps.gap=raw"
    more += " --set outputs.top=${scan.stem}.npy"
    assert f"{len(names)} done" in clstream(f"{RUN} {more}").stderr
    assert f"{len(names)} already done" in clstream(f"{RUN} {more}").stderr
    for path, values in scans.items():
        with Path(f"{path.stem}.tif").open("rb") as file:
            np.testing.assert_array_equal(tifffile.imread(file), values)


def test_a_spreadsheet_takes_no_name_for_a_formula_or_a_number(clstream, monkeypatch):
    names = ["+1.h5", "-a.h5", "0010", "1.50", "=1+1.h5", "@a.h5", "NA", "a.h5", "~a.h5"]
    make_scans(names)
    monkeypatch.chdir("scans")
    clstream("run ../each.yaml --each scan=* --table ../t.csv")
    monkeypatch.chdir("..")
    assert {row["scan"] for row in table()} == {x if x == "a.h5" else f"./{x}" for x in names}


def test_small_arrays_and_switches_get_columns(clstream, scans):
    clstream(f"{RUN} --table t.csv --set steps.top=max(raw,axis=1)/8 --set steps.gap=any(raw>0) "
             "--set outputs.gap=print")  # fmt: skip
    for row, values in zip(table(), scans.values(), strict=True):
        assert [float(row[f"top[{i}]"]) for i in range(4)] == list(values.max(axis=1) / 8)
        assert row["gap"] == "1"


@pytest.mark.windows
def test_all_results_may_go_into_one_file(clstream, scans):
    clstream(f"{RUN} --set outputs.gap=all.h5::/${{scan.stem}}")
    with h5py.File("all.h5") as file:
        for path, values in scans.items():
            np.testing.assert_array_equal(file[path.stem], values.max() - values)


def test_ctrl_c_ends_the_batch_and_not_only_one_file(clstream, scans, monkeypatch):
    def interrupted(*arguments, run=ConfigJob.run):
        if Path("out/s1.npy").exists():
            signal.raise_signal(signal.SIGINT)
        return run(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(ConfigJob, "run", interrupted)
        said = clstream(f"{RUN} --table t.csv", 130).stderr
    assert "1 done, 2 left\nStopped by SIGINT" in said
    assert "2 done, 1 already done" in clstream(f"{RUN} --table t.csv").stderr
    check(scans)


def test_the_config_may_be_edited_meanwhile(clstream, scans, monkeypatch):
    def editing(*arguments, run=ConfigJob.run):
        Path("each.yaml").write_text(CONFIG.replace("max", "min"))
        return run(*arguments)

    monkeypatch.setattr(ConfigJob, "run", editing)
    clstream(f"{RUN} --table t.csv")
    check(scans)


def test_outputs_that_the_pattern_will_match_give_a_warning(clstream, scans):
    line = f"{RUN} --set outputs.gap=${{scan.parent}}/${{scan.stem}}-gap.h5::/gap"
    assert "cannot continue after a stop" in clstream(line).stderr
    assert "never writes to what it reads" in clstream(line, 2).stderr


def test_plan_and_preview_take_variables(clstream, scans):
    assert "The batch has 3." in clstream("plan each.yaml --each scan=scans/*.h5").stdout
    assert "s2.npy" in clstream("plan each.yaml --set vars.scan=scans/s2.h5").stdout
    clstream("preview each.yaml gap --sweep vars.scan=scans/s1.h5,scans/s2.h5 -o p.png")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--each scans/*.h5", "Write NAME=PATTERN"),
        ("--each scna=scans/*.h5", "Did you mean 'scan'?"),
        ("--each scan=scans/*.nc", "No file matches"),
        ("--each scan=scans/*.h5/", "No folder matches"),
        ("--table t.csv", "It needs --each"),
        ("--each scan=scans/**/*.h5", "Two outputs go to the same place"),
        ("EACH EACH", "only once"),
        ("EACH --set vars.scan=a", "Leave out one"),
        ("EACH --set inputs.raw=scan.h5", "No input uses this variable"),
        ("EACH --set steps.top=maxx(raw)", "Did you mean 'max'?"),
        ("EACH --set outputs.gap=out/${scna}.npy", "--set outputs.gap: output 'gap': There is no"),
        ("EACH --set outputs.gap=out.h5::/gap --overwrite", "Put ${scan.stem} in the location"),
        ("EACH --set outputs.gap=out/${scan.stem}*.tif", "Two outputs go to the same place"),
        ("EACH --set outputs.gap=scans/${scan.stem}0.h5::/gap", "never writes to what it reads"),
        ("EACH --set outputs.top=Print", "Did you mean 'print'?"),
        ("EACH --table t.txt", "ends in .csv"),
        ("EACH --table mine.csv", "not the table of an earlier batch"),
        (
            "EACH --table t.csv --set outputs.gap=print --set steps.gap=argwhere(raw>9)",
            "depends on",
        ),
        ("EACH --device absent", "absent"),
    ],
)
def test_a_refusal_comes_before_any_work(clstream, scans, arguments, said):
    make_scans(["more/s1.h5"])
    Path("mine.csv").write_text("scan,weight\n")
    before = set(Path().rglob("*"))
    line = f"run each.yaml {arguments.replace('EACH', '--each scan=scans/*.h5')}"
    assert said in clstream(line, 2).stderr
    assert set(Path().rglob("*")) == before
