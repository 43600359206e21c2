"""`inspect` and `plan` show an input's axes, spacing and channel names."""

import json
from pathlib import Path

import numpy as np
import tifffile


def test_inspect_and_plan_show_the_axes(clstream):
    metadata = {"axes": "ZCYX", "PhysicalSizeX": 0.25, "Channel": {"Name": ["DAPI", "GFP"]}}
    tifffile.imwrite("a.ome.tif", np.zeros((5, 2, 8, 9), "u2"), metadata=metadata)
    Path("a.yaml").write_text("inputs: {x: a.ome.tif}\noutputs: {x: out.npy}\n")
    axes = "z, c (DAPI, GFP), y, x (0.25 micrometer)"
    assert f"    axes {axes}" in clstream("inspect a.ome.tif").stdout.splitlines()
    assert f"    axes {axes}" in clstream("plan a.yaml").stdout.splitlines()
    assert json.loads(clstream("plan a.yaml --json").stdout)["inputs"][0]["axes"] == axes
    assert "axes" not in clstream("inspect scan.h5").stdout
