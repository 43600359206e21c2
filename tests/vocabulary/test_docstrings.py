"""Each docstring describes every parameter, and has an example that gives what it shows."""

import doctest
import inspect
import re

import numpy as np
import pytest

import clstream as cs
from clstream.parameters import TABLE, descriptions, public_functions

FUNCTIONS = public_functions(cs)
DOCUMENTED = {"Array": cs.Array, "Table": cs.Table, **FUNCTIONS}


def test_every_public_function_is_found():
    classes = {name for name in cs.__all__ if inspect.isclass(getattr(cs, name))}
    assert {*cs.__all__} - {*FUNCTIONS} == {"fft", "ndimage", *classes} - {"Output"}
    for module in (cs.fft, cs.ndimage):
        assert {getattr(module, name) for name in module.__all__} <= {*FUNCTIONS.values()}
    assert {"Array.sum", "Array.sel", "Array.store", "Table.paint"} <= {*FUNCTIONS}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_parameter_is_described(name):
    parameters = inspect.signature(FUNCTIONS[name]).parameters.values()
    names = [re.match(r"[*\w]+", str(p))[0] for p in parameters if p.name != "self"]
    assert re.findall(r"(?m)^    ([*\w]+) \(.+\): \S", FUNCTIONS[name].__doc__) == names


def test_every_description_is_used():
    used = {id(x) for item in FUNCTIONS.items() for x in descriptions(*item).values()}
    assert [key for key, description in TABLE.items() if id(description) not in used] == []


def test_a_default_of_none_is_among_the_types():
    lacking = [
        (name, parameter.name)
        for name, function in FUNCTIONS.items()
        for parameter in inspect.signature(function).parameters.values()
        if parameter.default is None
        and "None" not in descriptions(name, function)[parameter.name].type
    ]
    assert lacking == [("rescale_intensity", "out_range")]  # It is refused if it is left out.


@pytest.mark.slow
@pytest.mark.parametrize("name", DOCUMENTED)
def test_the_example_is_true(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"cs": cs, "np": np}
    example = doctest.DocTestParser().get_doctest(DOCUMENTED[name].__doc__, names, name, None, 0)
    failed, tried = doctest.DocTestRunner(verbose=False).run(example)
    assert tried > failed == 0
