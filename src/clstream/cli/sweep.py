"""A sweep gives one entry of a config several values, so that a preview can compare them."""

from collections.abc import Iterator

from clstream.config.document import Document
from clstream.errors import InputError

_MOST_VALUES = 24


def parse_sweep(document: Document, sweep: str) -> dict[str, Document]:
    """Return a document for each value of `KEY=A,B,C`, under a title such as `sigma = 2`."""
    key, _, text = (part.strip() for part in sweep.partition("="))
    values = list(dict.fromkeys(_split_values(text)))
    if not all(values):
        raise InputError(
            f"--sweep {sweep}: Write SECTION.NAME=VALUE,VALUE, such as steps.sigma=1,2,4."
        )
    if len(values) > _MOST_VALUES:
        raise InputError(
            f"--sweep {key}: One picture holds at most {_MOST_VALUES} values. Give fewer."
        )
    if document.is_set(*key.split(".")):
        raise InputError(f"--sweep {key}: --set gives this entry too. Leave out one.")
    name = key.partition(".")[2]
    return {f"{name} = {x}": document.with_assignments([f"{key}={x}"], "--sweep") for x in values}


def _split_values(text: str) -> Iterator[str]:
    """Divide a text at the commas that are outside brackets."""
    start = depth = 0
    for position, character in enumerate(text):
        depth += (character in "([{") - (character in ")]}")
        if character == "," and not depth:
            yield text[start:position].strip()
            start = position + 1
    yield text[start:].strip()
