"""Fingerprints outlast changes to the code, and change when a result is corrected."""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cases import case
from resume.releases import ARCHIVES
from storing import noise, read, stop_after

import clstream as cs
from clstream import api
from clstream.graph.fingerprint import Revision, tagged
from clstream.graph.nodes import Node, host, node_kind
from clstream.options import Options

COMPARE = """
import json, sys
from pathlib import Path
from resume.releases import at_a_fixed_path, keys_of
import clstream
with at_a_fixed_path(root := Path(sys.argv[1])):
    print(json.dumps([clstream.__file__, keys_of(root / "vocabulary" / "steps.yaml")]))
"""

# Each is a pattern and its replacement, for the whole source. Tags are in quotes, and stay.
EDITS = {
    "rename nodes and functions": (
        r'(?<!")\b(Correlate|Map|Fold|Link|_otsu|_selection|_on_host)\b(?!")',
        r"\1Renamed",
    ),
    "rename a field": (r"\boperand_types\b", "types_of_operands"),
    "add fields with defaults": (
        r"(?m)^    (taps|code|wraps): [^,\n]*$",
        r"\g<0>\n    added: int = 3",
    ),
    "halve tuning constants": (r"(?m)^(_[A-Z_]+|PART) = (\d+|1 << \d+)$", r"\1 = (\2) // 2"),
    "unroll no window": (r"(?m)^_UNROLLED_TAPS = .*$", "_UNROLLED_TAPS = 0"),
    "unroll every window": (r"(?m)^_UNROLLED_TAPS = .*$", "_UNROLLED_TAPS = 10**9"),
}


@pytest.mark.slow
@pytest.mark.parametrize("edit", [case(edit, is_extra=n) for n, edit in enumerate(EDITS)])
def test_an_edit_of_the_source_keeps_every_fingerprint(tmp_path, edit):
    package = shutil.copytree(Path(cs.__file__).parent, tmp_path / "site" / "clstream")
    changes = 0
    # Only the classes of the graph have fingerprints, and only their fields are given by name.
    for path in (package / "graph" if edit.startswith("add") else package).rglob("*.py"):
        text, count = re.subn(*EDITS[edit], path.read_text())
        if count:  # The other files keep their bytecode.
            path.write_text(text)
        changes += count
    assert changes
    archive = tmp_path / "archive"
    shutil.unpack_archive(ARCHIVES / "0.1.0.tar.xz", archive, filter="data")
    paths = os.pathsep.join(map(str, [package.parent, Path(__file__).parents[1], *sys.path]))
    printed = subprocess.check_output(
        [sys.executable, "-B", "-c", COMPARE, archive], env=os.environ | {"PYTHONPATH": paths}
    )
    location, keys = json.loads(printed)
    assert Path(location).parent == package
    assert keys == json.loads((archive / "vocabulary" / "keys.json").read_text())


@node_kind("Trial", "depth")
class Trial(Node):
    depth: int
    later: int = 0


def trial(**fields):
    return Trial(name="trial", shape=(4,), dtype=np.dtype("f4"), depth=1, **fields)


def test_an_added_field_counts_once_it_is_not_the_default():
    assert trial() == trial(later=0) != trial(later=1) != trial(later=2)


def test_an_added_field_needs_a_default():
    with pytest.raises(TypeError, match="needs a default"):

        @node_kind("Careless")
        class Careless(Node):
            depth: int


def test_a_tag_has_one_owner():
    with pytest.raises(TypeError, match="'Map' is taken"):
        tagged("Map")(lambda: 0)


@pytest.mark.parametrize("function", [lambda: 0, sum, np.ndarray.sum])
def test_a_function_with_no_tag_is_refused(function):
    with pytest.raises(TypeError, match="has no tag"):
        host("sum", function, shape=(), dtype="f4")


def test_a_class_with_no_tag_is_refused():
    class Untagged(Trial):
        pass

    with pytest.raises(TypeError, match="Untagged cannot be part of a fingerprint"):
        Untagged(name="trial", shape=(), dtype=np.dtype("f4"), depth=1)


def test_a_node_with_no_kernel_is_an_error():
    x = cs.asarray(np.ones(4, "f4"))
    with pytest.raises(TypeError, match="Trial has no kernel"):
        cs.Array(trial(inputs=(x._node,))).compute()


def test_a_higher_revision_starts_a_job_afresh_and_says_why(tmp_path, tile_limit, capsys):
    tile_limit(64)
    np.save(tmp_path / "in.npy", values := noise())
    target = tmp_path / "out.npy"

    def job(number, reason=""):
        node = (cs.open(tmp_path / "in.npy") + 1)._node
        revised = cs.Array(replace(node, revision=Revision(number, reason)))
        return api.job([cs.Output(revised - 1, target)], {}, Options(threads=1, queues=1))

    stop_after(job(0), values.nbytes)
    stop_after(job(1, "sums were wrong"), values.nbytes)
    assert "afresh: it was begun without a correction (sums were wrong)" in capsys.readouterr().err
    assert job(1, "the words do not matter").run().tiles_resumed
    np.testing.assert_array_equal(read(target), values)
    with pytest.raises(cs.ClstreamError, match="In earlier versions, sums were still wrong"):
        job(2, "sums were still wrong").run()
