"""An output's record is enough to make it again."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
import yaml
import zarr
from numpy.testing import assert_array_equal
from storing import noise
from vocabulary.table import ARRAYS, ROWS, WINDOWS

import clstream as cs
from clstream import ops
from clstream.config.job import ConfigJob
from clstream.config.workflow import Workflow

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def record_of(path):
    with h5py.File(path) as file:
        return json.loads(file["y"].attrs["clstream"])


def as_config(recipe):
    output = {"path": "again.h5::/y", **recipe["settings"]}
    config = {name: recipe[name] for name in ("inputs", "steps")}
    config["outputs"] = {recipe["result"]: output}
    Path("again.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return Path("again.yaml")


@pytest.mark.parametrize(
    "expression",
    [
        "cs.gaussian_filter(x, sigma=(0, 1.5, 2), mode='wrap')[1:, ::-2, ..., None] * -3 + 1",
        "(-2) ** (x.T % 3) - abs(np.sqrt(x).mean(axis=(0, 1))[0]) / np.float32(2)",
        "cs.label(np.float32([[1], [2]] * 5) * x > cs.threshold_otsu(x), np.ones((3, 3, 3)))[0]",
        "cs.regionprops_table(x, properties=['label', 'area']).paint('area', x)",
        "cs.fft.rfft(x.with_metadata(dims=list('zyx')).isel(z=slice(2)), axis='y').real",
        "x.astype('f4') * np.linspace(0, 1, 11)",
        "cs.stack([*x[:3]]).astype(np.uint8) | cs.asarray(np.uint8([4]))",
    ],
)
def test_the_recipe_of_a_python_job_is_a_config_for_the_same_result(expression):
    np.save("in.npy", noise())
    y = eval(expression, {"cs": cs, "np": np, "x": cs.open("in.npy")})
    y.store("o.h5::/y", compression="gzip", dtype="float64")
    recipe = record_of("o.h5")["recipe"]
    assert recipe["inputs"] == {"input1": {"path": str(Path("in.npy").absolute())}}
    cs.run(as_config(recipe))
    assert_array_equal(cs.open("again.h5"), cs.open("o.h5"), strict=True)


@pytest.mark.slow
def test_every_function_is_recorded_so_that_it_builds_the_same_graph():
    for name, values in ARRAYS.items():
        np.save(f"{name}.npy", values)
    lazy = {name: cs.open(f"{name}.npy") for name in ARRAYS}
    wrong = []
    for row in ROWS:
        y = eval(row, {**ops.VOCABULARY, **WINDOWS, **lazy})
        if isinstance(y, cs.Array):
            recipe = json.loads(json.dumps(cs.Output(y, "o.h5::/y")._history["recipe"]))
            try:
                again = Workflow(as_config(recipe))[recipe["result"]]
            except cs.ClstreamError as error:
                wrong.append((row, str(error)))
                continue
            if (
                again._node.key != y._node.key
                and again.compute().tobytes() != y.compute().tobytes()
            ):
                wrong.append(row)
    assert not wrong, "\n".join(map(str, wrong))


def test_a_config_is_recorded_with_what_was_set():
    np.save("in.npy", noise())
    config = {
        "inputs": {"x": "in.npy"},
        "steps": {"n": 1, "y": "x + n"},
        "outputs": {"y": "o.h5::/y"},
    }
    Path("job.yaml").write_text(yaml.safe_dump(config))
    ConfigJob(Workflow(Path("job.yaml"), ["steps.n=5"])).run()
    recorded = record_of("o.h5")["config"]
    assert (int(recorded["steps"]["n"]), recorded["steps"]["y"]) == (5, "x + n")


def record_in_tiff(path):
    with tifffile.TiffFile(path) as file:
        if file.is_ome:
            return json.loads(file.pages.first.tags[65000].value)
        return file.shaped_metadata[0]["clstream"]


def record_in_npy(path):
    with Path(path).open("rb") as file:
        np.load(file)
        return np.load(file).item()


def record_beside(path):
    return json.loads(Path(f"{path}.json").read_text())["clstream"]


RECORDS = {
    "o.nc::/y": lambda _: record_of("o.nc"),
    "o.zarr": lambda path: zarr.open_array(path).attrs["clstream"],
    "o.ome.zarr": lambda path: zarr.open_group(path).attrs["clstream"],
    "o.tif": record_in_tiff,
    "o.ome.tif": record_in_tiff,
    "t_*.tif": lambda _: record_in_tiff("t_0001.tif"),
    "o.npy": record_in_npy,
    "o.raw": record_beside,
    "o.csv": record_beside,
}


@pytest.mark.parametrize("target", RECORDS)
def test_every_format_records_the_steps_and_the_config(target):
    np.save("in.npy", np.ones((2, 5, 6), "u1"))
    step = (
        "regionprops_table(x, spacing=77)" if "csv" in target else "pad(x, 0, constant_values=77)"
    )
    config = {"inputs": {"x": "in.npy"}, "steps": {"y": step}, "outputs": {"y": target}}
    Path("job.yaml").write_text(yaml.safe_dump(config))
    cs.run("job.yaml")
    record = RECORDS[target](target)
    record = record if isinstance(record, dict) else json.loads(record)
    assert record["config"]["steps"] == {"y": step}
    assert list(record["recipe"]["steps"].values()) == [step.replace("(x,", "(input1,")]


def test_large_arrays_and_functions_are_only_described():
    y = cs.map_overlap(np.negative, np.ones((40, 50), "f4"), chunks=20, dtype="f4")
    y.store("o.h5::/y")
    recipe = record_of("o.h5")["recipe"]
    assert [entry["path"] for entry in recipe["inputs"].values()] == [
        "<negative>",
        "<array in memory, 40 x 50 float32>",
    ]
