import os
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from clstream.cli import main

CONFIG = """\
inputs:
  raw: scan.h5::/data
steps:
  gain: 2
  dark: min(raw, axis=0)
  less: raw - dark
  bright: less * gain
  top: max(bright)
outputs:
  bright: out.h5::/bright
  top: print
"""


@pytest.fixture
def raw(raw):
    """The input of job.yaml."""
    Path("job.yaml").write_text(CONFIG)
    return raw


@pytest.fixture
def bright(raw):
    return 2 * (raw - raw.min(0))


@pytest.fixture
def clstream(raw):
    """Runs a command line in this process. Whatever it prints is fit for a pipe."""

    def invoke(line, status=0):
        result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == status, result.output
        printed = (result.stdout_bytes + result.stderr_bytes).decode()
        assert printed.replace(os.linesep, "").isprintable()
        return result

    return invoke
