"""The commands that need no config: inspect, ops, schema, devices, probe and demo."""

import json
import re
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest

import clstream as cs
from clstream.cli import demo
from clstream.config.models import json_schema
from clstream.device import discovery, probe
from clstream.errors import JobError
from clstream.ops import VOCABULARY


def test_inspect_lists_locations_with_the_largest_last(clstream, raw):
    with h5py.File("scan.h5", "r+") as file:
        file.create_dataset("dark field/é", data=raw[0], chunks=(5, 30), compression="gzip")
        file["title"] = "a tooth"
        file["z"] = np.zeros(8, "i1,f4")
        file["gone"] = h5py.ExternalLink("absent.h5", "/x")
    text = clstream("inspect scan.h5").stdout
    entries = {
        location: " ".join(facts.split())
        for location, facts in re.findall(r"(\S.*)\n((?:    .*\n)+)", text)
    }
    assert list(entries.items())[-2:] == [
        ("scan.h5::/dark field/é", "20 x 30 uint16, 1.2 KiB; chunks of 5 x 30; gzip"),
        ("scan.h5::/data", "6 x 20 x 30 uint16, 7 KiB"),
    ]
    assert entries["scan.h5::/title"] == "text or objects, not numbers"
    assert entries["scan.h5::/gone"].startswith("It is a link into absent.h5, which is missing")
    assert "cannot be read" in entries["scan.h5::/z"]
    assert cs.open(list(entries)[-2]).shape == (20, 30)
    assert clstream("inspect scan.h5::/data").stdout.count("scan.h5") == 1


@pytest.mark.parametrize("name", ["k11-18014.nxs", "gridmet_tmmx.nc", "sharded.zarr"])
def test_the_last_location_of_a_real_file_opens(clstream, data, name):
    text = clstream(f"inspect {shlex.quote(str(data / name))}").stdout
    location, facts = re.findall(r"(?m)^(\S.*)\n(.*)", text)[-1]
    x = cs.open(location, decode=False)
    assert facts.startswith(f"    {' x '.join(map(str, x.shape))} {x.dtype}")


def test_inspect_quotes_a_name_with_control_characters_as_a_config_reads_it(clstream):
    with h5py.File("odd.h5", "w") as file:
        file["a\n\tb\x1b"], file["other"] = np.arange(3), 0
    location = clstream("inspect odd.h5").stdout.splitlines()[-2]
    Path("odd.yaml").write_text(f"inputs:\n  x: {location}\noutputs: {{x: print}}\n")
    assert clstream("run odd.yaml").stdout == "x = [0, 1, 2]\n"


def test_inspect_refuses_what_holds_no_array(clstream):
    h5py.File("empty.h5", "w").close()
    assert "holds no arrays" in clstream("inspect empty.h5", 2).stderr
    assert "Did you mean 'scan.h5'?" in clstream("inspect scn.h5", 2).stderr
    assert "is not an HDF5" in clstream("inspect job.yaml", 2).stderr


def test_ops_lists_and_explains_the_vocabulary(clstream):
    names = [*VOCABULARY, *(f"fft.{name}" for name in cs.fft.__all__)]
    listed = re.findall(r"^  (.*)", clstream("ops").stdout, re.MULTILINE)
    assert sorted(" ".join(listed).split()) == sorted(names)
    for name in names:
        text = clstream(f"ops {name}").stdout
        assert text.startswith(f"{name}(")
        assert "\n>>> " in text
    assert "\n    sigma (float or floats): The Gaussian's" in clstream("ops gaussian_filter").stdout
    assert "Did you mean 'sobel'?" in clstream("ops sobol", 2).stderr


def test_schema(clstream):
    assert json.loads(clstream("schema").stdout) == json_schema()


def test_devices_says_which_can_run_a_kernel(clstream, monkeypatch):
    device = discovery.choose("auto")
    monkeypatch.setattr(discovery, "devices", lambda: [device])
    text = clstream("devices").stdout
    assert text.split("\n")[0].split(maxsplit=1) == [str(device.index), device.name]
    assert "builds and runs kernels" in text
    monkeypatch.setattr(discovery.Device, "fault", lambda _: "no linker")
    assert "CANNOT RUN KERNELS: no linker" in clstream("devices", 2).stdout


def test_probe_has_a_row_for_each_path(clstream, monkeypatch):
    monkeypatch.setattr(probe, "_BYTES", 1 << 20)
    text = clstream("probe").stdout
    paths = re.findall(r"^  (\S+)(?: +\d+\.\d){3}$", text, re.MULTILINE)
    assert paths == ["pinned", "zero-copy", "pageable"]
    assert re.search(r"auto takes (\S+):", text)[1] == cs.open("scan.h5").plan().transfer


@pytest.mark.slow
def test_the_demo_checks_its_result_and_can_be_repeated(clstream, monkeypatch):
    monkeypatch.setattr(demo, "SHAPE", (16, 256, 256))
    assert "matches NumPy" in clstream("demo").stdout
    assert "matches NumPy" in clstream("demo").stdout
    report = cs.run("demo/demo.yaml")
    with h5py.File(f"demo/{demo.RESULT_NAME}", "r+") as file:
        file["smooth"][8, 100, 100] += 1
    with pytest.raises(JobError, match="smooth differs"):
        demo.check(Path("demo"), report)


@pytest.mark.parametrize("name", [demo.CONFIG_NAME, demo.VOLUME_NAME, demo.RESULT_NAME])
def test_the_demo_leaves_other_files_alone(clstream, name):
    Path(name).write_text("mine")
    assert "left alone" in clstream("demo .", 2).stderr
    assert Path(name).read_text() == "mine"
