"""xarray asks more of NumPy's interface than an `Array` offers. These functions do the rest."""

import inspect
import operator
from functools import reduce
from math import prod
from string import ascii_letters, digits
from typing import Any

import numpy as np

from clstream import ops
from clstream.array import Array, asarray, not_offered
from clstream.ops.registry import VOCABULARY, call_for_numpy


def call(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """Answer a call of one of NumPy's functions."""
    if function is np.result_type:
        return function(*map(_type, args))
    if function is np.einsum:
        return _einsum(*args)
    if function is np.tensordot:
        return _tensordot(*args, **keywords)
    if function is np.nonzero:
        return tuple(np.asarray(ops.argwhere(*args)).T)
    if function is np.broadcast_arrays:
        shape = np.broadcast_shapes(*map(np.shape, args))
        return tuple(np.broadcast_to(x, shape) for x in args)
    # A device holds no dates or texts, so a choice among them is made at once.
    if function is np.where and any(np.result_type(_type(x)).kind in "mMOSU" for x in args):
        return function(*map(np.asarray, args))
    ours, dtype = VOCABULARY.get(function.__name__), keywords.get("dtype")
    if dtype is None or ours is None or "dtype" in inspect.signature(ours).parameters:
        return call_for_numpy(function, args, keywords)
    # NumPy converts the elements before it reduces them.
    converted = [asarray(args[0]).astype(dtype), *args[1:]]
    return call_for_numpy(function, converted, {**keywords, "dtype": None}).astype(dtype)


def _type(x: Any) -> Any:
    return x.dtype if isinstance(x, Array) else x


def get_item(x: Array, index: Any) -> Array:
    """Index as NumPy does, also with several arrays of positions, of any shape."""
    items = list(index) if isinstance(index, tuple) else [index]
    if len(items) > x.ndim and items[-1] is ...:
        items.pop()
    arrays = [item for item in items if isinstance(item, np.ndarray)]
    if sum(array.ndim for array in arrays) < 2 or len(items) != x.ndim:
        return x[index]
    axes = [axis for axis, item in enumerate(items) if not isinstance(item, slice)]
    lists = [np.arange(x.shape[axis])[items[axis]] for axis in axes]
    x = x[tuple(item if isinstance(item, slice) else slice(None) for item in items)]
    shape, places = np.broadcast_shapes(*(positions.shape for positions in lists)), []
    for axis, positions in zip(axes, lists, strict=True):
        distinct, inverse = np.unique(positions, return_inverse=True)
        x = x.isel({axis: distinct})
        places.append(inverse.reshape(positions.shape))
    first = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    x = ops.moveaxis(x, axes, range(first, first + len(axes)))
    before, box, after = x.shape[:first], x.shape[first:][: len(axes)], x.shape[first + len(axes) :]
    flat = np.ravel_multi_index(tuple(places), box).ravel()
    if not np.array_equal(flat, np.arange(prod(box))):
        x = x.reshape(*before, prod(box), *after).isel({first: flat})
    return x.reshape(*before, *shape, *after)


def _einsum(subscripts: str, *operands: Any) -> Array:
    """Multiply and sum, as xarray's `dot` and `weighted` ask. No operand repeats a letter."""
    given, arrow, result = subscripts.partition("->")
    # The axes behind an ellipsis get digits as their names, counting from the last.
    pairs = [
        (own.replace("...", digits[: max(x.ndim + 3 - len(own), 0)][::-1]), x)
        for own, x in zip(given.split(","), map(asarray, operands), strict=True)
    ]
    given = "".join(own for own, _ in pairs)
    result = result.replace("...", "".join(sorted(set(given) & set(digits), reverse=True)))
    if not arrow or any(not len(set(own)) == len(own) == x.ndim for own, x in pairs):
        raise not_offered(f"einsum of '{subscripts}'")
    # The largest operand keeps the order of its axes.
    letters = list(dict.fromkeys(max(pairs, key=lambda pair: pair[1].size)[0] + given))
    factors = []
    for own, x in pairs:
        x = x.transpose([own.index(letter) for letter in letters if letter in own])
        factors.append(x[tuple(slice(None) if letter in own else None for letter in letters)])
    summed = [axis for axis, letter in enumerate(letters) if letter not in result]
    product: Array = reduce(operator.mul, factors)
    kept = [letter for letter in letters if letter in result]
    return (product.sum(summed) if summed else product).transpose(list(map(kept.index, result)))


def _tensordot(a: Any, b: Any, axes: Any) -> Array:
    """Compute `tensordot`, which xarray calls through opt_einsum if that is installed."""
    first, second = list(ascii_letters[: a.ndim]), list(ascii_letters[a.ndim :][: b.ndim])
    for ours, theirs in zip(*axes, strict=True):
        second[theirs] = first[ours]
    result = [letter for letter in first + second if (first + second).count(letter) == 1]
    return _einsum(f"{''.join(first)},{''.join(second)}->{''.join(result)}", a, b)
