"""YAML means what was typed, however it was saved, and a mistake is named with its line."""

from pathlib import Path

import pytest

from clstream.config import Workflow
from clstream.errors import InputError

CLEAN = """\
inputs:
  raw: scan.h5::/data
steps:
  smooth: gaussian_filter(raw, sigma=(0, 1, 1))
outputs:
  smooth: {path: "out.h5::/smooth", dtype: uint16, chunks: [1, 20, 30]}
options:
  device_memory: 2GiB
  overwrite: true
"""


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("1e-6", 1e-6),
        ("[1e-6, 2]", [1e-6, 2]),
        ("1_000", 1000),
        ("0x10", 16),
        ("0o17", 15),
        ("2001-12-14", 1975),
        ("1.10", 1.1),
        ("true", True),
        ("None", None),
        ("~5", -6),
        ("(1, 2)", (1, 2)),
        ("[(1, 2), -3]", [(1, 2), -3]),
        ("[[0, 1], [1, 0]]", [[0, 1], [1, 0]]),
        ("\n    - [0, 1]\n    - [1 + 1, 0]", [[0, 1], [2, 0]]),
        ("\n    - - 1\n      - 2", [[1, 2]]),
        ("['wrap', \"nearest\"]", ["wrap", "nearest"]),
        ("\"'wrap'\"", "wrap"),
        ("'[1] * 3'", [1, 1, 1]),
        ("1 +\n    2", 3),
        ("|\n    1 +  # one\n    2", 3),
        ("2  # a comment", 2),
    ],
)
def test_a_step_is_what_was_typed(load, typed, meant):
    assert repr(load(f"steps:\n  x: {typed}\n")["x"]) == repr(meant)


@pytest.mark.parametrize("name", ["off", "on", "no", "yes", "y", "null", "µ", "größe", "e\u0301"])
def test_a_name_is_what_was_typed(load, name):
    assert load(f"steps:\n  {name}: 2\n  x: {name} + 1\n")["x"] == 3


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.rstrip(),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("\n", "  # déjà\xa0vu\n"),
        CLEAN.replace("  ", "    "),
        f"%YAML 1.2\n---\n{CLEAN}...\n",
        CLEAN.replace("2GiB", "2 GiB"),
        CLEAN.replace("2GiB", "2gib"),
        CLEAN.replace("2GiB", "2147483648"),
        CLEAN.replace("true", "yes"),
        CLEAN.replace("true", "True"),
        CLEAN.replace("true", "'on'"),
        CLEAN.replace("[1, 20, 30]", "'(1, 20, 30)'"),
        CLEAN.replace("scan.h5::/data", "{path: 'scan.h5::/data'}"),
        CLEAN + "kernels:\n",
    ],
    ids=lambda _: "",
)
def test_every_way_of_saving_gives_the_same_config(load, saved):
    assert load(saved).config == load(CLEAN).config


def test_decimal_sizes_are_decimal(load):
    assert load("options: {device_memory: 2GB}").options.device_memory == 2 * 10**9


def test_sections_may_be_empty(load):
    assert load("inputs:\n  raw: scan.h5::/data\nsteps:\n  # none yet\noptions:\n").names == ["raw"]


def test_anchors_share_settings(load):
    outputs = load("""
        outputs:
          a: &packed {path: a.h5, dtype: uint8, compression: gzip}
          b: {<<: *packed, path: b.h5}
    """).config.outputs
    assert outputs["b"] == outputs["a"].model_copy(update={"path": "b.h5"})


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("", 1, "is a YAML mapping"),
        ("- a\n", 1, "is a YAML mapping"),
        ("steps:\n  a: 1\nouputs:\n", 3, "Did you mean 'outputs'?"),
        ("STEPS:\n", 1, "Did you mean 'steps'?"),
        ("zzz:\n", 1, "The keys are vars, inputs, kernels, steps, outputs, options"),
        ("options:\n  queues: 1\n  device-memory: 1GB\n", 3, "Did you mean 'device_memory'?"),
        ("outputs:\n  a:\n    path: a.h5\n    dytpe: uint8\n", 4, "Did you mean 'dtype'?"),
        ("inputs:\n  a:\n    paht: a.h5\n", 3, "Did you mean 'path'?"),
        ("inputs:\n  a:\n", 2, "needs a value for path"),
        ("outputs:\n  a: {dtype: uint8}\n", 2, "needs a value for path"),
        ("outputs:\n  a:\n    path: a.h5\n    chunks: [1, x]\n", 4, "such as [1, 512, 512]"),
        ("options:\n  device_memory: plenty\n", 2, "such as 512MiB"),
        ("options:\n  device_memory: 1,5 GB\n", 2, "such as 512MiB"),
        ("options:\n  transfer: pined\n", 2, "'pinned'"),
        ("options:\n  overwrite: maybe\n", 2, "cannot be 'maybe'"),
        ("steps:\n  a: 1\n  a: 2\n", 3, "repeated from line 2"),
        ("steps:\n  a: 1\nsteps:\n  b: 2\n", 3, "repeated from line 1"),
        ("steps:\n  - a: 1\n", 1, "no dashes"),
        ("steps:\n  a:\n", 2, "expression is missing"),
        ("steps:\n  a:\n    b: 1\n", 3, "Check its indentation"),
        ("steps:\n  a: 1\n  b: a[1: 3]\n", 3, "quote it"),
        ("steps:\n  a: [1] * 3\n", 2, "quote it"),
        ("steps:\n  a: [1, 2\n  b: 3\n  c: 4\n", 2, "quote it"),
        ("steps:\n  a: *b\n", 2, "quote it"),
        ("steps:\n  a: &a [*a]\n", 2, "no finished anchor"),
        ("steps:\n  a:\xa01\n", 2, "no-break space"),
        ("steps:\n  a: 1\n  b: a\xa0+ 1\n", 3, "no-break space"),
        ("```yaml\nsteps:\n  a: 1\n```\n", 1, "backticks"),
        ("steps:\n  a: 2 \N{EN DASH} 1\n", 2, "U+2013"),
        ("steps:\n\ta: 1\n", 2, "not tabs"),
        ('inputs:\n  a: "C:\\data\\x.h5"\n', 2, "single quotes"),
        ("steps:\n  a: 1\n---\nsteps:\n", 3, "one document"),
        ("steps:\n  a: !!python/object/apply:os.getcwd []\n", 2, "no YAML tags"),
        ("steps:\n  a: !mask\n", 2, "write ~mask"),
        ("steps:\n  a: 1  # déjà\n".encode("latin-1"), 2, "saved as UTF-8"),
        ("steps:\n  my step: 1\n", 2, "letters, digits and _"),
        ("steps:\n  lambda: 1\n", 2, "reserved word"),
        ("inputs:\n  a: scan.h5::/data\nsteps:\n  a: a + 1\n", 4, "taken, at job.yaml:2"),
        ("inputs:\n  a: scan.h5::/dta\n", 2, "Did you mean"),
        ("inputs:\n  a: absent.h5\n", 2, "absent.h5"),
        ("inputs:\n  a: ${DATA}/scan.h5\n", 2, "reserved"),
    ],
)
def test_a_mistake_has_a_line_and_a_remedy(refusal, text, line, said):
    message = refusal(text)
    assert message.startswith(f"job.yaml:{line}: ")
    assert said in message


def test_a_misspelt_config_is_pointed_to_its_neighbour(write):
    write(CLEAN)
    with pytest.raises(InputError, match=r"jb\.yaml: Cannot read .* Did you mean 'job\.yaml'"):
        Workflow(Path("jb.yaml"))


def test_data_given_for_a_config_is_refused(raw):
    with pytest.raises(InputError, match="A config is a YAML file"):
        Workflow(Path("scan.h5"))
