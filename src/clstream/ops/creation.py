"""These functions make arrays from numbers. Like any lazy array, they take no memory."""

import math
from typing import Any

import numpy as np

from clstream.array import Array, asarray
from clstream.errors import InputError
from clstream.graph.builders.arguments import finite_number, parse_shape, whole_number
from clstream.graph.dtypes import FLOAT32, INT64, fitted, parse_dtype, single
from clstream.graph.kinds.reductions import filled
from clstream.graph.nodes import DType
from clstream.graph.sequences import sequence
from clstream.ops.arranging import broadcast_to
from clstream.ops.registry import operation

_register = operation("new arrays")


@_register
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    """Make an array whose elements are all `fill_value`, which may be lazy. Unlike in NumPy, a
    Python float gives float32, and a value that does not fit `dtype` is refused.

    >>> cs.full((1, 2), 0.5).compute()
    array([[0.5, 0.5]], dtype=float32)
    """
    if not isinstance(fill_value, int | float | complex | np.generic):
        value = asarray(fill_value)
        return broadcast_to(value if dtype is None else value.astype(dtype), shape)
    own = np.result_type(fill_value)
    own = own if isinstance(fill_value, np.generic) else single(own)
    dtype = parse_dtype(own if dtype is None else dtype)
    return Array(filled(parse_shape(shape), fitted(fill_value, dtype, "fill_value"), dtype))


@_register
def zeros(shape: Any, dtype: Any = None) -> Array:
    """Make an array of zeros. Unlike in NumPy, it is float32 by default.

    >>> cs.zeros(2).compute()
    array([0., 0.], dtype=float32)
    """
    return full(shape, 0.0, dtype)


@_register
def ones(shape: Any, dtype: Any = None) -> Array:
    """Make an array of ones. Unlike in NumPy, it is float32 by default.

    >>> cs.ones(2, "uint8").compute()
    array([1, 1], dtype=uint8)
    """
    return full(shape, 1.0, dtype)


@_register
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    """Apply `full` with the shape, the type and the axes of `a`, which is not read.

    >>> cs.full_like(np.uint8([1, 2]), 7).compute()
    array([7, 7], dtype=uint8)
    """
    x = asarray(a)
    made = full(
        x.shape if shape is None else shape, fill_value, x.dtype if dtype is None else dtype
    )
    return Array(made._node, x._dims if shape is None else None)


@_register
def zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    """Apply `zeros` with the shape, the type and the axes of `a`, which is not read.

    >>> cs.zeros_like([True, False]).compute().tolist()
    [False, False]
    """
    return full_like(a, 0, dtype, shape=shape)


@_register
def ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    """Apply `ones` with the shape, the type and the axes of `a`, which is not read.

    >>> cs.ones_like([4, 5]).compute().tolist()
    [1, 1]
    """
    return full_like(a, 1, dtype, shape=shape)


@_register
def arange(start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None) -> Array:
    """Count from `start` up to `stop`, which is left out. Unlike in NumPy, floats are float32 by
    default, and numbers that do not fit `dtype` are refused.

    >>> cs.arange(1, 8, 3).compute().tolist()
    [1, 4, 7]
    """
    given = (0, start, step) if stop is None else (start, stop, step)
    first, end, step = map(_parse_number, given, ("start", "stop", "step"))
    if not step:
        raise InputError("arange: step cannot be 0.")
    is_whole = all(isinstance(number, int) for number in (first, end, step))
    if not is_whole and not math.isfinite((end - first) / step):
        raise InputError(f"arange: a step of {step} gives too many elements. Use a larger one.")
    count = max(-((first - end) // step) if is_whole else math.ceil((end - first) / step), 0)
    dtype = parse_dtype((INT64 if is_whole else FLOAT32) if dtype is None else dtype)
    if dtype.kind in "fc":
        first, step = float(first), float(step)
    elif count and (first % 1 or step % 1):
        raise InputError(f"arange: {dtype} needs a whole start and step. Convert with astype.")
    else:
        first, step = int(first), int(step)
    return _make_sequence("arange", first, step, first + (count - 1) * step, int(count), dtype)


@_register
def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, dtype: Any = None
) -> Array:
    """Make `num` evenly spaced numbers. Unlike in NumPy, they are float32 by default, and the ends
    are single numbers.

    >>> cs.linspace(0, 180, 4, endpoint=False).compute().tolist()
    [0.0, 45.0, 90.0, 135.0]
    """
    first, end, count = (
        finite_number(start, "start"),
        finite_number(stop, "stop"),
        whole_number(num, "num"),
    )
    step = (end - first) / max(count - bool(endpoint), 1)
    last = end if endpoint and count > 1 else (count - 1) * step + first
    return _make_sequence("linspace", first, step, last, count, parse_dtype(dtype or FLOAT32))


def _parse_number(value: Any, what: str) -> float:
    is_whole = isinstance(value, int) or getattr(value, "dtype", FLOAT32).kind in "iu"
    return whole_number(value, what) if is_whole else finite_number(value, what)


def _make_sequence(
    name: str, first: float, step: float, last: float, count: int, dtype: DType
) -> Array:
    if not parse_shape(count)[0]:
        return Array(filled((0,), 0, dtype))
    for end in (first, last):
        fitted(end if dtype.kind in "fc" else math.floor(end), dtype, f"An end of {name}")
    return Array(sequence(name, first, step, last, count, dtype))
