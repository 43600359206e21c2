"""Maps compute each element from the same element of their inputs."""

from collections.abc import Callable, Sequence
from dataclasses import field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError
from clstream.graph.checks import Check, clamped, lost_nan, rounded, wrapped
from clstream.graph.dtypes import (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    Bounds,
    bounds,
    holding,
    is_complex,
    part_type,
    type_bounds,
)
from clstream.graph.fingerprint import Revision, tagged
from clstream.graph.nodes import DType, Host, Node, Number, host, node_kind, refuse_complex
from clstream.graph.regions import LARGEST_PLAIN_REGION, Shape

_KEPT_FROM_FILL = Revision(1, "valid values could be rounded or clamped to the fill value")


@node_kind("Map", "code operand_types is_output")
class Map(Node):
    """A map evaluates `code` on its inputs, each converted to one of `operand_types`.

    The code is an OpenCL expression in `{0}`, `{1}`... Several maps in a row become one kernel.
    """

    code: str
    operand_types: tuple[DType, ...]
    is_output: bool = False
    """Whether it rounds floats for an output with no fill value. Only the fingerprint needs it."""
    ends: Bounds | None = field(default=None, compare=False)
    """Its least and greatest possible integer, where the operands say more than its type does."""

    periodic: ClassVar[bool] = True
    takes_complex: ClassVar[bool] = True

    @property
    def largest_region(self) -> int:
        return LARGEST_PLAIN_REGION


@node_kind("StoredNumber", "function arguments")
class StoredNumber(Host):
    """This is the host's form of a map that `is_output`."""


def number(value: complex) -> Number:
    """Return a node for a Python number. An integer of more than 64 bits counts as a float."""
    dtype: DType
    if isinstance(value, bool):
        dtype = BOOL
    elif isinstance(value, int) and (exact := holding(value)):
        dtype = exact
    elif isinstance(value, complex):
        dtype = COMPLEX128
    else:
        try:
            dtype, value = FLOAT64, float(value)
        except OverflowError:
            raise InputError("A constant is too large for float64.") from None
    return Number(name=repr(value), shape=(), dtype=dtype, function=np.asarray, arguments=(value,))


def broadcast_shape(name: str, operands: Sequence[Node]) -> Shape:
    ndim = max(operand.ndim for operand in operands)
    padded = [(1,) * (ndim - operand.ndim) + operand.shape for operand in operands]
    lengths = [set(axis) - {1} or {1} for axis in zip(*padded, strict=True)]
    if any(len(choice) > 1 for choice in lengths):
        shapes = " and ".join(str(operand.shape) for operand in operands if operand.shape)
        raise InputError(
            f"{name}: shapes {shapes} do not broadcast. Counting from the last axis, lengths must "
            "be equal or 1; slice an operand, or add an axis with [:, None]."
        )
    return tuple(choice.pop() for choice in lengths)


def mapped(
    name: str,
    code: str,
    on_host: Callable[..., Any],
    operands: Sequence[Node],
    types: DType | Sequence[DType],
    dtype: DType,
    given: Sequence[Any] = (),
    takes_complex: bool = False,
) -> Node:
    """Make a per-element node. For single numbers, the host calls `on_host(*operands, *given)`."""
    if not takes_complex:
        refuse_complex(name, operands)
    cast_to = (types,) * len(operands) if isinstance(types, np.dtype) else tuple(types)
    shape = broadcast_shape(name, operands)
    if not shape:
        return host(
            name, _on_host, *operands, shape=(), dtype=dtype, given=[on_host, cast_to, given]
        )
    return Map(
        name=name,
        shape=shape,
        dtype=dtype,
        inputs=tuple(operands),
        code=code,
        operand_types=cast_to,
    )


@tagged("_on_host")
def _on_host(*arguments: Any) -> Any:
    *operands, on_host, types, given = arguments
    return on_host(*(value.astype(t) for value, t in zip(operands, types, strict=True)), *given)


def by_parts(linear: Callable[[Node], Node], x: Node) -> Node:
    """Apply a function of real arrays to `x`, or to each of its two parts if it is complex."""
    if not is_complex(x):
        return linear(x)
    real, imag = (linear(complex_part(name, x)) for name in ("real", "imag"))
    dtype = np.result_type(real.dtype, COMPLEX64)
    code = f"make_{dtype}({{0}}, {{1}})"
    return mapped("complex", code, _complex, [real, imag], part_type(dtype), dtype)


def complex_part(name: str, x: Node) -> Node:
    """Return the "real" or the "imag" part of a complex node."""
    code, dtype = f"{{0}}.{name[:2]}", part_type(x.dtype)
    return mapped(name, code, getattr(np, name), [x], x.dtype, dtype, takes_complex=True)


@tagged("complex of parts")
def _complex(real: NDArray[Any], imag: NDArray[Any]) -> complex:
    return complex(real, imag)


def checked(node: Node, *checks: Check) -> Node:
    """Return the node with more checks. Its fingerprint stays the same."""
    return replace(node, checks=(*node.checks, *checks)) if checks else node


def unchecked(node: Node, name: str) -> Node:
    """Return the node without a check whose failure the caller knows to be harmless."""
    kept = tuple(check for check in node.checks if not check.name.startswith(name))
    return node if kept == node.checks else replace(node, checks=kept)


def known_bounds(x: Node) -> Bounds:
    """Return the least and greatest value of an integer operand, as far as its steps show them.

    Types follow `bounds`. These narrower bounds only remove the checks that cannot fail.
    """
    return x.ends if isinstance(x, Map) and x.ends else bounds(x)


def roundings(operands: Sequence[Node], dtype: DType, *, if_chosen: bool = False) -> list[Check]:
    """Return the checks for the integer operands that the float `dtype` may not hold exactly.

    A single number beside an array takes the array's type by rule, so it is not checked.
    """
    if dtype.kind != "f":
        return []
    rank = max(x.ndim for x in operands)
    digits = np.finfo(dtype).nmant + 1
    return [
        rounded(position, dtype, if_chosen=if_chosen)
        for position, x in enumerate(operands)
        if x.dtype.kind in "iu" and (x.shape or not rank)
        if max(map(abs, known_bounds(x))) > 2**digits
    ]


def cast(x: Node, dtype: DType) -> Node:
    """Convert as C does. Use this for values that are known to fit, or that are meant to wrap."""
    if x.dtype == dtype:
        return x
    if dtype.kind == "c":
        return mapped("astype", "{0}", np.asarray, [x], dtype, dtype, takes_complex=True)
    if dtype == BOOL and is_complex(x):
        return mapped("astype", "{0}.re || {0}.im", np.not_equal, [x], x.dtype, BOOL, [0], True)
    if dtype == BOOL:
        return mapped("astype", "{0} != 0", np.not_equal, [x], x.dtype, BOOL, [0])
    if dtype == FLOAT16:
        wide = FLOAT64 if x.dtype == FLOAT64 else FLOAT32
        return mapped("astype", f"round_to_half_{wide}({{0}})", np.asarray, [x], wide, dtype)
    return mapped("astype", "{0}", np.asarray, [x], dtype, dtype)


def promoted(x: Node, dtype: DType) -> Node:
    """Convert to the common type of some operands, and count the integers that it cannot hold."""
    if x.dtype == dtype:
        return x
    wraps = dtype.kind == "i" and known_bounds(x)[1] > type_bounds(dtype)[1]
    checks = [wrapped(dtype, "ROUGH({0})", int)] if wraps else roundings([x], dtype)
    return checked(cast(x, dtype), *checks)


def widened(x: Node) -> Node:
    """Convert `float16` to `float32`, because kernels do not compute in `float16`."""
    return cast(x, FLOAT32) if x.dtype == FLOAT16 else x


def astype(x: Node, dtype: DType, *, rounding: bool = False) -> Node:
    """Convert `x`, and count the values that do not fit.

    Values are clamped to the range of `dtype`, and NaN becomes 0 in an integer type.
    """
    if dtype == BOOL or x.dtype == dtype:
        return cast(x, dtype)
    if dtype.kind == "c":
        return cast(by_parts(partial(astype, dtype=part_type(dtype)), x), dtype)
    refuse_complex(f"A conversion to {dtype}", [x])
    if dtype.kind == "f" and x.dtype.kind != "f":
        first = dtype if np.can_cast(x.dtype, dtype) else FLOAT32
        return astype(checked(cast(x, first), *roundings([x], dtype)), dtype)
    if np.can_cast(x.dtype, dtype):
        return cast(x, dtype)
    if dtype.kind == "f":
        limit = number(float(np.finfo(dtype).max))
        code = "isfinite({0}) ? clamp({0}, -{1}, {1}) : {0}"
        within = mapped("astype", code, _clamp_finite, [x, limit], x.dtype, x.dtype)
        return cast(
            checked(within, clamped(dtype, "islessgreater({0}, {result})", _has_moved)), dtype
        )
    converted = _saturated(x, dtype, rounding)
    if x.dtype.kind != "f":
        return converted
    return checked(converted, lost_nan(dtype, "Replace them first, as with nan_to_num."))


def _saturated(x: Node, dtype: DType, rounding: bool) -> Node:
    """Convert to an integer type that is too narrow, and count the values that are clamped."""
    code, (low, high) = f"saturate_{dtype}({{0}})", type_bounds(dtype)
    if x.dtype.kind == "f":
        whole = "rint({0})" if rounding else "{0}"
        # Where the type's ends are exact as floats, clamping is far quicker on a CPU.
        within = f"(int)fmin(fmax({whole}, {low}), {high})"
        code = f"isnan({{0}}) ? 0 : {within if dtype.itemsize <= 2 else code.format(whole)}"
        whole = whole if rounding else "trunc({0})"
        outside = f"({whole} < {low}.0f) | ({whole} >= {high + 1}.0f)"
        checks = [clamped(dtype, outside, partial(_is_outside, low, high, rounding))]
    else:
        least, most = known_bounds(x)
        checks = [clamped(dtype, "{0} != {result}", _has_moved)] * (least < low or most > high)
    return checked(
        mapped("astype", code, _saturate, [x], x.dtype, dtype, [dtype, rounding]), *checks
    )


def stored_as(x: Node, dtype: DType, fill_value: Any) -> Node:
    """Return what an output of `dtype` holds of `x`. NaN becomes the `fill_value`, or else 0."""
    if dtype.kind not in "iu" or is_complex(x):
        return astype(x, dtype)
    if x.dtype.kind != "f":
        (low, high), (least, most) = type_bounds(dtype), known_bounds(x)
        reaches_fill = (least < low == fill_value) or (most > high == fill_value)
        converted = astype(x, dtype)
        return _avoid_fill(x, converted, int(fill_value)) if reaches_fill else converted
    converted = _saturated(x, dtype, rounding=True)
    if fill_value is not None:
        return _avoid_fill(x, converted, int(fill_value))
    converted = checked(
        converted, lost_nan(dtype, "Give the output a fill_value, or a float dtype.")
    )
    if isinstance(converted, Map):
        return replace(converted, is_output=True)
    kept = ("name", "shape", "dtype", "inputs", "function", "arguments", "checks")
    return StoredNumber(**{name: getattr(converted, name) for name in kept})


def _avoid_fill(x: Node, converted: Node, fill: int) -> Node:
    """Give NaN the fill value, and move a value that was converted to it to the next integer.

    A value that was the fill value already stays, since the user may have marked it so.
    """
    dtype, own = converted.dtype, widened(x).dtype
    low, high = type_bounds(dtype)
    below, above = fill - 1 if fill > low else fill + 1, fill + 1 if fill < high else fill - 1
    is_nan = "isnan({0})" if own.kind == "f" else "0"
    code = is_nan + " ? {3} : {2} != {3} || {0} == {1} ? {2} : {0} < {1} ? {4} : {5}"
    operands = [x, number(fill), converted, *map(number, (fill, below, above))]
    node = mapped("astype", code, _fill_and_avoid, operands, [own, own, *[dtype] * 4], dtype)
    moved = Check(
        "moved",
        f"{{count}} would have become the fill_value, {fill}, and {{were}} stored as the next "
        "integer. Choose a fill_value that is further from the data.",
        code="({2} == {3}) & ({result} != {3})",
        test=_has_left_fill,
    )
    equal = Check(
        "equal",
        f"{{count}} {{were}} already equal to the fill_value, {fill}, and will be read as missing. "
        "If that is not meant, choose a fill_value that is further from the data.",
        code="({result} == {3}) & !isnan({0})",
        test=_is_fill,
    )
    checks = (moved, equal) if own.kind == "f" else (moved,)
    return replace(node, checks=checks, revision=_KEPT_FROM_FILL)


def _has_moved(result: float, value: float, *_: float) -> bool:
    return value < result or value > result


def _is_outside(low: int, high: int, rounding: bool, result: int, value: float) -> bool:
    whole = float(np.rint(value) if rounding else np.trunc(value))
    return whole < low or whole > high


def _has_left_fill(result: int, value: float, fill: int, converted: int, *_: int) -> bool:
    return converted == fill != result


def _is_fill(result: int, value: float, fill: int, *_: int) -> bool:
    return result == fill and not np.isnan(value)


@tagged("_clamp_finite")
def _clamp_finite(value: NDArray[Any], limit: NDArray[Any]) -> NDArray[Any]:
    return np.where(np.isfinite(value), np.clip(value, -limit, limit), value)


@tagged("_saturate")
def _saturate(value: NDArray[Any], dtype: DType, rounding: bool) -> Any:
    low, high = type_bounds(dtype)
    clamped = 0 if np.isnan(value) else min(max(value.item(), low), high)
    return dtype.type(round(clamped) if rounding else int(clamped))


@tagged("fill_and_avoid")
def _fill_and_avoid(*operands: NDArray[Any]) -> NDArray[Any]:
    value, own_fill, converted, fill, below, above = operands
    if np.isnan(value):
        return fill
    return (
        converted
        if converted != fill or value == own_fill
        else below
        if value < own_fill
        else above
    )
