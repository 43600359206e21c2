from pathlib import Path
from textwrap import dedent

import h5py
import numpy as np
import pytest

from clstream.config import Workflow
from clstream.errors import InputError


@pytest.fixture
def raw(tmp_path, monkeypatch):
    """The array in scan.h5::/data, in a fresh working directory."""
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(0).integers(0, 1000, (6, 20, 30), np.uint16)
    with h5py.File("scan.h5", "w") as file:
        file["data"] = values
        file["other"] = values[0, :, :7]
    return values


@pytest.fixture
def write(raw):
    def write(content, name="job.yaml"):
        path = Path(name)
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return path

    return write


@pytest.fixture
def load(write):
    return lambda content, *assignments: Workflow(write(content), assignments)


@pytest.fixture
def refusal(load):
    """The message with which a config is refused."""

    def refusal(content, *assignments):
        with pytest.raises(InputError) as caught:
            load(content, *assignments)
        return str(caught.value)

    return refusal
