"""A step is the expression that one would write in Python, and can reach nothing else."""

import math
import random
from contextlib import suppress

import numpy as np
import pytest

import clstream as cs
from clstream.array import LAZY_METHODS
from clstream.config.expression import Evaluator
from clstream.errors import ClstreamError, InputError
from clstream.ops import VOCABULARY

NAMES = {
    "raw": cs.asarray(np.zeros((4, 5, 6), np.uint16)),
    "flat": cs.asarray(np.ones((5, 6), np.float32)),
    "sigma": 1.5,
}


def evaluate(text):
    return Evaluator(NAMES, VOCABULARY, {"later"}).evaluate(text)


def in_python(text):
    return eval(text, {"nan": math.nan, "inf": math.inf, "pi": math.pi, **VOCABULARY, **NAMES})


@pytest.mark.parametrize(
    "text",
    [
        "1 + 2 * 3 ** 2 / 4 - -7 // 2 % 5",
        "-2 ** 2, 2 ** -1, 2 ** 3 ** 2, +1, ~5",
        "1 << 4 | 3 & 6 ^ 32 >> 1",
        "1 < 2, 2 <= 1, 1 == 1.0, 1 != 1, 3 > 2, 2 >= 3",
        "nan, -inf, pi, None, True, 'wrap', ...",
        "(0,) + (sigma,) * 2, 2 * [1] + [3], (), []",
        "raw.shape, raw.shape[1:], raw.T.shape[-1] // 2, raw.ndim, raw.size",
        "2 ** 1023, 1 ** 10 ** 30",
    ],
)
def test_plain_values_are_pythons(text):
    assert repr(evaluate(text)) == repr(in_python(text))


@pytest.mark.parametrize(
    "text",
    [
        "-log(maximum((raw - flat) / maximum(flat, 1), 1e-6))",
        "2 ** flat % 3 // 2, 1 - raw, 5 < raw",
        "~(raw > 1) & (raw <= 5) | (raw == 2) ^ (raw != 3)",
        "raw[1], raw[::-2, 1:, :4], raw[..., None], raw[[2, 0]], raw[:, 1:4:2]",
        "raw.T, raw.transpose(1, 0, 2), raw.astype('uint8'), raw.mean(axis=0), raw.max()",
        "gaussian_filter(raw, (0, sigma, sigma), mode=['wrap', 'nearest', 'mirror'])",
        "correlate(flat, [[0, 1, 0], [1, -4, 1], [0, 1, 0]])",
        "binary_opening(flat > threshold_otsu(flat), structure=disk(1))",
        "flat * [1, 2, 3, 4, 5, 6], concatenate([raw, raw], axis=1)",
        "histogram(raw, bins=4, range=(0, 8))[0]",
    ],
)
def test_arrays_have_the_graph_that_python_builds(text):
    def nodes(value):
        return [array._node for array in (value if isinstance(value, tuple) else [value])]

    assert nodes(evaluate(text)) == nodes(in_python(text))


def test_a_long_chain_needs_no_deep_stack():
    assert evaluate("+".join(["1"] * 2000)) == 2000


def test_a_negated_flag_is_a_flag():
    assert evaluate("~(sigma > 1)") is False


def test_a_step_shadows_the_vocabulary(load):
    workflow = load("steps:\n  mean: 2\n  pi: 3\n  x: mean * pi\n")
    assert workflow["x"] == 6


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("gausian_filter(raw, 1)", "Did you mean 'gaussian_filter'?"),
        ("gaussian(raw, 1)", "Did you mean 'gaussian_filter'?"),
        ("gaussian_filter(raw, simga=1)", "Did you mean 'sigma'?"),
        ("gaussian_filter(raw)", "missing a required argument: 'sigma'"),
        ("gaussian_filter(raw, sigma=1, sigma=2)", "twice"),
        ("gaussian_filter(raw, 1, mode=wrap)", "write 'wrap' in quotes"),
        ("gaussian_filter", "Call it"),
        ("rwa + 1", "Did you mean 'raw'?"),
        ("later + 1", "used before it is defined"),
        ("raw(1)", "an array, not a function"),
        ("np.log(raw)", "Leave out 'np.'"),
        ("len(raw)", "x.shape[0]"),
        ("map_overlap(raw)", "A config runs no Python"),
        ("raw.men()", "Did you mean 'mean'?"),
        ("raw.mean", "Call it"),
        ("raw.shape()", "without brackets"),
        ("raw > 1 and raw < 5", "Write &"),
        ("raw < 1 or raw > 5", "Write |"),
        ("not raw", "Write ~"),
        ("1 < raw < 5", "(x > 1) & (x < 5)"),
        ("raw > 1 & raw < 5", "brackets round each comparison"),
        ("raw if sigma else flat", "where(condition, a, b)"),
        ("raw + flat.T", "broadcast"),
        ("raw[9]", "9"),
        ("raw + 'a'", "does not take an array and the text 'a'"),
        ("(1, 2) * sigma", "A list is not an array"),
        ("sigma ^ 2", "A power is **"),
        ("sigma[0]", "not a number"),
        ("1 / 0", "divided by zero"),
        ("(-1) ** 0.5", "no real fractional power"),
        ("10.0 ** 400", "too large"),
        ("log(raw", "never closed"),
        ("x = 1", "Cannot read 'x = 1'"),
        ("1) + (\n2", "Cannot read"),
    ],
)
def test_a_slip_gets_its_remedy(text, said):
    with pytest.raises(InputError) as caught:
        evaluate(text)
    assert said in str(caught.value)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('math')",
        "__builtins__",
        "eval('1')",
        "open('scan.h5')",
        "kernel('x.cl')",
        "raw.__class__",
        "raw.__reduce__()",
        "raw._node",
        "raw.compute()",
        "raw.store('out.h5')",
        "raw.to_dask()",
        "log.__globals__",
        "().__class__",
        "'{0.shape}'.format(raw)",
        "'%s' % sigma",
        "disk(1).tofile('out.bin')",
        "disk(1).ctypes",
        "f'{raw}'",
        "lambda: 1",
        "[x for x in raw]",
        "(x := 1)",
        "{1: 2}",
        "log(*[raw])",
        "log(**{'x': raw})",
        "[log][0](raw)",
        "b'bytes'",
    ],
)
def test_python_is_out_of_reach(text):
    with pytest.raises(InputError):
        evaluate(text)


NUMBERS = ["0", "1", "2", "3", "-1", "0.5", "1e30", "2**70", "nan", "inf", "True", "sigma"]
OTHERS = ["None", "...", "'wrap'", "'uint8'", "''", "()", "[]", "disk(1)", "raw.shape"]
KEYWORDS = ["axis", "axes", "size", "sigma", "mode", "cval", "origin", "bins", "footprint"]
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "<", "==", ">="]


def random_expression(rng, depth):
    if not depth:
        return rng.choice(rng.choice([NUMBERS, NUMBERS, OTHERS, ["raw", "flat"]]))
    a, b, c = (random_expression(rng, rng.randrange(depth)) for _ in range(3))
    array = rng.choice(["raw", "flat", a])
    arguments = rng.choice(["", b, f"{b}, {c}", f"{b}, {rng.choice(KEYWORDS)}={c}"])
    return rng.choice(
        [
            f"({a} {rng.choice(OPERATORS)} {b})",
            f"({rng.choice('-+~')}{a})",
            f"[{a}, {b}]",
            f"({array})[{b}:{c}, {a}]",
            f"({array})[{b}]",
            f"({array}).{rng.choice(sorted(LAZY_METHODS))}({arguments})",
            *[f"{rng.choice(sorted(VOCABULARY))}({array}, {arguments})"] * 3,
        ]
    )


def damaged(rng, text):
    at = rng.randrange(len(text))
    return (
        text[:at] + rng.choice("()[]{}'\",.:=*\\#\n\0 é\ud800j_9") + text[at + rng.randrange(2) :]
    )


def test_fuzzing_finds_only_our_own_errors(monkeypatch):
    def zeros(*arrays):
        return [np.zeros(array.shape, array.dtype) for array in arrays]

    # An array given as a parameter is computed at once, and would build a kernel each time.
    monkeypatch.setattr("clstream.api.compute", zeros)
    rng, accepted = random.Random(0), 0
    for attempt in range(6000):
        text = random_expression(rng, 3)
        with suppress(ClstreamError):
            evaluate(damaged(rng, text) if attempt % 3 == 0 else text)
            accepted += 1
    assert 600 < accepted < 5400
