"""Variables fill locations with plain text."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

import clstream as cs
from clstream.config import ConfigJob, Workflow

JOB = """
    vars:
      scan: scan.h5
    inputs:
      raw: ${scan}::/data
    outputs:
      raw: copies/${scan.stem}.npy
"""


def test_a_path_starts_where_it_was_typed(write, raw):
    job = write(JOB.replace("scan: scan.h5", "scan: ../scan.h5"), "jobs/job.yaml")
    cs.run(job)
    shutil.copy("scan.h5", "second.h5")
    cs.run(job, vars={"scan": Path("second.h5")})
    shutil.copy("scan.h5", "third.h5")
    ConfigJob(Workflow(job, ["vars.scan=third.h5"])).run()
    for stem in ("scan", "second", "third"):
        np.testing.assert_array_equal(np.load(f"jobs/copies/{stem}.npy"), raw)


@pytest.mark.parametrize(
    ("location", "expected"),
    [("${scan.parent}/a.npy", "a.npy"), ("${scan.stem}.npy", "jobs/scan.npy")],
)
def test_a_parent_is_a_path_and_a_stem_is_a_name(write, raw, location, expected):
    job = write(JOB.replace("copies/${scan.stem}.npy", location), "jobs/job.yaml")
    cs.run(job, vars={"scan": "scan.h5"})
    np.testing.assert_array_equal(np.load(expected), raw)


@pytest.mark.parametrize("name", ["0010", "1e3", "1.50", "no", "12:30"])
def test_a_value_that_looks_like_a_number_stays_text(load, name):
    workflow = load(f"vars:\n  n: {name}\n")
    assert str(workflow.variables.input("x", "a/${n}")) == str(Path("a", name))


def test_a_variable_may_name_the_array(load, raw):
    text = "vars: {name: data}\ninputs:\n  x: scan.h5::/${name}"
    assert load(text)["x"].shape == raw.shape
    assert load(text, "vars.name=other")["x"].shape == (20, 7)


def test_only_the_wildcards_of_the_location_count(load, raw):
    for number, plane in enumerate(raw):
        tifffile.imwrite(f"{'a[1]' if number < 4 else 'a1'}_{number}.tif", plane)
    workflow = load("vars: {s: 'a[1]'}\ninputs:\n  x: ${s}_*.tif")
    np.testing.assert_array_equal(workflow["x"], raw[:4])


def test_a_missing_file_is_not_taken_for_a_pattern(refusal):
    assert "does not exist. A variable is plain text" in refusal(JOB, "vars.scan=sc[a]n.h5")


def test_frames_go_to_a_folder_for_each_file(write, raw):
    cs.run(write(JOB.replace(".npy", "/z*.tif")))
    np.testing.assert_array_equal(tifffile.imread("copies/scan/z0005.tif"), raw[5])


def test_a_url_keeps_its_slashes(load):
    variables = load("vars: {store: 's3://bucket/a.zarr'}").variables
    assert variables.input("x", "${store.parent}/${store.stem}_b.zarr::/0") == (
        "s3://bucket/a_b.zarr::/0"
    )


def test_scratch_is_filled_only_if_there_are_vars(load):
    text = "options:\n  scratch: ${disk}/tmp\n"
    assert load(text).options.scratch == Path("${disk}/tmp")
    assert load(text + "vars: {disk: fast}").options.scratch == Path("fast/tmp")


def test_a_kernel_may_lie_in_a_folder_that_looks_like_a_variable(write):
    write("__kernel void k(__global const float *x, __global float *out) {}", "${k}/k.cl")
    assert Workflow(write("kernels:\n  k: ${k}/k.cl\n")).config.kernels


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("${scan}", "${scna}", 5, "no variable 'scna'. Did you mean 'scan'?"),
        ("${scan}", "${scan.name}", 5, "Write ${name}, ${name.stem} or ${name.parent}"),
        ("${scan}", "${scan", 5, "not closed"),
        ("scan: scan.h5", "scan:", 5, "--set vars.scan=VALUE"),
        ("scan: scan.h5", "scan: scan.h5::/data", 5, "write any '::'"),
        ("scan: scan.h5", "scan: [a.h5, b.h5]", 3, "use --each"),
        ("scan: scan.h5", "my scan: a", 3, "letters, digits and _"),
        ("scan: scan.h5", "scan: ${a}\n      a: scan.h5", 3, "cannot use another"),
        ("outputs", "steps:\n      a: ${scan}\n    outputs", 7, "fills locations, and not steps"),
    ],
)
def test_a_mistake_has_a_line_and_a_remedy(refusal, old, new, line, said):
    message = refusal(JOB.replace(old, new))
    assert message.startswith(f"job.yaml:{line}: ")
    assert said in message


@pytest.mark.parametrize(
    ("values", "said"),
    [({"scna": "a"}, "no variable 'scna'. Did you mean"), ({"scan": None}, "text or a path")],
)
def test_python_refuses_a_wrong_variable(write, values, said):
    with pytest.raises(cs.ClstreamError, match=said):
        cs.run(write(JOB), vars=values)
