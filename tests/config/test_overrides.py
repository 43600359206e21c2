"""`--set`, and where relative paths start."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

from clstream.config import ConfigJob, Workflow

CONFIG = """
    inputs:
      raw: {path: "scan.h5::/data", decode: false}
    steps:
      gain: 2
      twice: gain * 2
    outputs:
      raw: {path: "out.h5::/copy", compression: gzip}
    options:
      scratch: spill
"""


def test_a_step_is_replaced_in_its_place(load):
    assert load(CONFIG, "steps.gain=1", "steps.gain = 3 + (1 == 1)")["twice"] == 8


def test_a_path_is_replaced_and_the_rest_is_kept(load):
    config = load(CONFIG, "inputs.raw=scan.h5::/other", "outputs.raw=a=b.h5::/x").config
    assert (config.inputs["raw"].path, config.inputs["raw"].decode) == ("scan.h5::/other", False)
    assert (config.outputs["raw"].path, config.outputs["raw"].compression) == ("a=b.h5::/x", "gzip")


def test_one_setting_is_changed_or_cleared(load):
    workflow = load(
        CONFIG, "outputs.raw.chunks=1,5,5", "outputs.raw.compression=", "options.queues=1"
    )
    output = workflow.config.outputs["raw"]
    assert (output.path, output.chunks, output.compression) == ("out.h5::/copy", (1, 5, 5), None)
    assert workflow.options.queues == 1


def test_any_step_can_be_printed_instead(load, raw):
    values = ConfigJob(load(CONFIG, "outputs.raw=print", "outputs.twice=print")).run().values
    np.testing.assert_array_equal(values["raw"], raw)
    assert values["twice"] == 4
    assert not Path("out.h5").exists()


@pytest.mark.parametrize(
    ("assignment", "said"),
    [
        ("gain=3", "SECTION.NAME=VALUE"),
        ("steps.gain", "SECTION.NAME=VALUE"),
        ("steps.gain.x=1", "SECTION.NAME=VALUE"),
        ("step.gain=3", "Did you mean 'steps'?"),
        ("steps.gian=3", "Did you mean 'gain'?"),
        ("inputs.rwa=scan.h5", "Did you mean 'raw'?"),
        ("options.queue=1", "Did you mean 'queues'?"),
        ("options.queues=0", "cannot be '0'"),
        ("outputs.raw.levl=1", "Did you mean 'level'?"),
        ("steps.gain=1 +", "Cannot read '1 +'"),
        ("inputs.raw=absent.h5", "absent.h5"),
    ],
)
def test_a_mistake_is_blamed_on_the_flag_and_not_the_file(refusal, assignment, said):
    message = refusal(CONFIG, assignment)
    assert message.startswith(f"--set {assignment.partition('=')[0]}")
    assert said in message


@pytest.mark.parametrize("folder", ["données 2024", "run[1]"])
def test_paths_start_at_the_config(write, raw, folder):
    config = write(CONFIG, f"{folder}/job.yaml")
    shutil.move("scan.h5", folder)
    workflow = Workflow(config)
    ConfigJob(workflow).run()
    assert workflow.options.scratch == Path(folder, "spill")
    with h5py.File(f"{folder}/out.h5") as file:
        np.testing.assert_array_equal(file["copy"], raw)


def test_a_path_climbs_from_where_the_config_really_is(write, raw):
    Path("deep").mkdir()
    np.save("deep/x.npy", raw[0])
    np.save("x.npy", raw)
    write("inputs:\n  x: ../x.npy\n", "deep/down/job.yaml")
    Path("link").symlink_to("deep/down")
    for folder in ("deep/down", "link", Path("link").absolute()):
        assert Workflow(Path(folder, "job.yaml"))["x"].shape == raw[0].shape


def test_paths_that_are_set_start_at_the_working_directory(write):
    assignments = ["inputs.raw=scan.h5::/data", "outputs.raw=here.h5::/x", "options.scratch=near"]
    workflow = Workflow(write(CONFIG, "far/job.yaml"), assignments)
    ConfigJob(workflow).run()
    assert Path("here.h5").exists()
    assert workflow.options.scratch == Path("near")


def test_a_setting_does_not_move_the_path(write):
    assignments = ["inputs.raw=scan.h5::/data", "outputs.raw.level=2"]
    ConfigJob(Workflow(write(CONFIG, "far/job.yaml"), assignments)).run()
    assert Path("far/out.h5").exists()


def test_home_is_expanded(write, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    text = "inputs:\n  raw: ~/scan.h5::/data\noptions:\n  scratch: ~/spill\n"
    workflow = Workflow(write(text, "far/job.yaml"))
    assert workflow["raw"].shape == (6, 20, 30)
    assert workflow.options.scratch == tmp_path / "spill"
