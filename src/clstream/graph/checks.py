"""Checks find the values that do not fit a node's result, so that a job can count them and warn."""

from collections.abc import Callable
from functools import partial
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from clstream.errors import ClstreamError

DType = np.dtype[Any]


class Check(NamedTuple):
    """A check is a condition that is true for an element that does not fit. A node holds its
    `checks`.

    Checks never change a value, so they are not part of a fingerprint.
    """

    name: str
    """Journals know the check by this name, so it never changes. It is unique within a node."""
    message: str
    """The warning. `{count}` becomes the number with its `noun`, and `{were}` agrees with it."""
    noun: str = "value"
    code: str = ""
    """For a map, the condition in OpenCL, on `{result}` and the inputs `{0}`, `{1}`...

    Arrays and integers have their own types. `kernels/numbers.cl` defines the helpers.
    """
    test: Callable[..., bool] | None = None
    """For a host node, the condition as `test(result, *inputs)`, on Python's numbers."""
    error: type[ClstreamError] | None = None
    """If this is set, the job fails with the message before the tile is written."""

    def warning(self, count: int, *, at_least: bool = False) -> str:
        """Return the message. A count of 0 stands for some number that is not known."""
        number = f"{'at least ' * at_least}{count:,}" if count else "some"
        plural = count != 1
        were = "were" if plural else "was"
        return self.message.format(count=f"{number} {self.noun}{'s' * plural}", were=were)


LOST_NAN = "nan"


def lost_nan(dtype: DType, remedy: str) -> Check:
    """Return the check that a NaN in the first input became 0."""
    return Check(LOST_NAN, f"{{count}} became 0 in {dtype}. {remedy}", "NaN", "isnan({0})", _is_nan)


def not_finite(spoiled: str, code: str = "!isfinite({0})") -> Check:
    """Return the check that the first input is finite, for a step that spreads any other value."""
    message = (
        f"{{count}} {{were}} not finite, which spoils {spoiled}. Replace them first, as with "
        "nan_to_num."
    )
    return Check("not finite", message, "value", code)


def clamped(dtype: DType, code: str, test: Callable[..., bool]) -> Check:
    """Return the check that the first input lay outside the range of `dtype`."""
    remedy = "Use a wider dtype, or clip the values first."
    message = f"{{count}} did not fit {dtype} and {{were}} clamped. {remedy}"
    return Check("clamped", message, "value", code, test)


def rounded(position: int, dtype: DType, *, if_chosen: bool) -> Check:
    """Return the check that an integer input was rounded to the float `dtype`.

    With `if_chosen`, an element counts only where the result is that element.
    """
    digits = np.finfo(dtype).nmant + 1
    code = f"HAS_MORE_DIGITS(abs({{{position}}}), {digits})"
    if if_chosen:
        code += f" & ({{result}} == {{{position}}})"
    wider = "Subtract" if dtype.itemsize == 8 else "Convert with astype('float64'), or subtract"
    message = (
        f"{{count}} {{were}} rounded to fit {dtype}, which is exact up to 2**{digits}. "
        f"{wider} an integer offset first."
    )
    test = partial(_has_more_digits, position, digits, if_chosen)
    return Check(f"rounded {position}", message, "integer", code, test)


def wrapped(dtype: DType, rough: str, exact: Callable[..., Any]) -> Check:
    """Return the check that an integer result passed 64 bits.

    `rough` is the true result as an OpenCL float, and `exact` computes it from Python's numbers.
    """
    message = (
        f"{{count}} did not fit {dtype} and wrapped around. Convert the operands first with "
        "astype('float64'), or subtract an offset from them."
    )
    # A result that wraps is wrong by 2**64 or more, which is far above the error of a float.
    code = f"fabs(({rough}) - ROUGH({{result}})) > 0x1p62f"
    return Check("wrapped", message, "result", code, partial(_differs, exact))


def _is_nan(result: float, value: float, *_: float) -> bool:
    return isnan(value)


def _has_more_digits(
    position: int, digits: int, if_chosen: bool, result: float, *inputs: int
) -> bool:
    size = abs(inputs[position])
    is_chosen = not if_chosen or result == float(inputs[position])
    return is_chosen and size >> digits >= (size & -size) > 0


def _differs(exact: Callable[..., Any], result: int, *inputs: int) -> bool:
    return bool(exact(*inputs) != result)
