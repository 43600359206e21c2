"""A test with very many cases runs some of them in `make test`, and the rest in `.ci/run`."""

import pytest


def case(*values, is_extra):
    return pytest.param(*values, marks=[pytest.mark.exhaustive] * bool(is_extra))
