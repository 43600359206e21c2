from pathlib import Path
from textwrap import dedent

import h5py
import pytest

from clstream.config import Workflow
from clstream.errors import InputError


@pytest.fixture
def raw(raw):
    """With a second array beside it."""
    with h5py.File("scan.h5", "r+") as file:
        file["other"] = raw[0, :, :7]
    return raw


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
