"""The example in each docstring runs and gives what it shows."""

import doctest

import numpy as np
import pytest

import clstream as cs
from clstream import ops

pytestmark = pytest.mark.slow

FUNCTIONS = ["Array", "Output", "asarray", "compute", "open", "plan", "store", *ops.__all__]
METHODS = [name for name in dir(cs.Array) if name[0] != "_" and callable(getattr(cs.Array, name))]
DOCUMENTED = {name: getattr(cs, name) for name in FUNCTIONS}
DOCUMENTED |= {f"Array.{name}": getattr(cs.Array, name) for name in METHODS}
DOCUMENTED |= {f"fft.{name}": getattr(cs.fft, name) for name in cs.fft.__all__}


@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_example_is_true(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"cs": cs, "np": np}
    example = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, names, name, None, 0)
    failed, tried = doctest.DocTestRunner(verbose=False).run(example)
    assert tried > failed == 0
