"""The JSON Schema agrees with the reader, and the models with the Python interface."""

from inspect import signature
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

import clstream as cs
from clstream.config import models

CONFIGS = sorted((Path(__file__).parents[2] / "configs").glob("*.yaml"))


@pytest.fixture(scope="module")
def validator():
    Draft202012Validator.check_schema(models.json_schema())
    return Draft202012Validator(models.json_schema())


@pytest.mark.parametrize(
    "text",
    [
        *(pytest.param(path.read_text(), id=path.name) for path in CONFIGS),
        "{steps: , options: }",
        "vars: {a: scan.h5, b: 0001, c: , d: 1.5, e: no}",
        "steps: {a: 1, b: 1.5, c: [[0, 1]], d: true, e: a + b}",
        "options: {device: 0, device_memory: 2 GiB, host_memory: 1000000, sync: false}",
        "outputs: {a: {path: a.h5, chunks: [1, 2], fill_value: 0}}",
    ],
)
def test_editors_accept_good_configs(validator, text):
    validator.validate(yaml.safe_load(text))


@pytest.mark.parametrize(
    "text",
    [
        "step: {}",
        "vars: {a: [a.h5, b.h5]}",
        "steps: {a: {b: 1}}",
        "inputs: {a: {decode: true}}",
        "outputs: {a: {path: a.h5, dytpe: uint8}}",
        "options: {transfer: pined}",
        "options: {queues: 0}",
    ],
)
def test_editors_flag_what_the_reader_refuses(validator, refusal, text):
    assert not validator.is_valid(yaml.safe_load(text))
    assert refusal(text).startswith("job.yaml:1: ")


@pytest.mark.parametrize(
    ("model", "function"),
    [(models.Input, cs.open), (models.Output, cs.Output), (models.Kernel, cs.kernel)],
)
def test_an_entry_takes_the_keywords_of_its_function(model, function):
    keywords = {
        name: parameter.default
        for name, parameter in signature(function).parameters.items()
        if parameter.kind == parameter.KEYWORD_ONLY
    }
    fields = {name: field.default for name, field in model.model_fields.items() if name != "path"}
    assert fields == keywords
