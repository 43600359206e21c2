"""This module joins the files of a pattern into one array. Each is decoded by its own packing."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from clstream.array import Array, from_source
from clstream.graph.dims import UNNAMED
from clstream.graph.io import Source
from clstream.graph.nodes import Read
from clstream.ops.arranging import concatenate, stack


def join_files(sources: Sequence[Source], axis: int | None, decode: bool) -> Array:
    """Join sources along an axis, or along a new first axis if that is None.

    The result has the spacing and the attributes that all of them agree on.
    """
    runs = [_join_and_decode(list(run), axis, decode) for _, run in groupby(sources, _packing)]
    x, files = concatenate(runs, axis or 0), [from_source(source, decode) for source in sources]
    dims = list(x._dims)
    for at in range(-files[0].ndim, 0):
        own = [file._dims[at] or UNNAMED for file in files]
        if (dim := dims[at]) and len({(d.spacing, d.spacing_units) for d in own}) > 1:
            dims[at] = dim.stretched(0)
    return x._described(tuple(dims), _shared_attrs([file.attrs for file in files]))


def _packing(source: Source) -> str:
    values = {name: np.ravel(value).tolist() for name, value in sorted(source.attrs.items())}
    types = [np.asarray(source.attrs[name]).dtype for name in values]
    return repr((source.dtype, values, types, source.unpadded_shape))


def _join_and_decode(run: list[Source], axis: int | None, decode: bool) -> Array:
    """Join files that are packed alike and then decode them, so that they share their steps."""
    first, stored = run[0], _join(run, axis, decode=False)
    if not decode:
        return stored
    if first.unpadded_shape or not isinstance(stored._node, Read):
        return _join(run, axis, decode=True)
    whole = replace(
        stored._node.source,
        attrs=first.attrs,
        dims=stored._dims,
        revision=max(source.revision for source in run),
        decoding_revision=max(source.decoding_revision for source in run),
    )
    return from_source(whole, decode=True)


def _join(sources: list[Source], axis: int | None, decode: bool) -> Array:
    parts = [from_source(source, decode) for source in sources]
    return stack(parts) if axis is None else concatenate(parts, axis)


def _shared_attrs(all_attrs: list[dict[str, Any]]) -> dict[str, Any]:
    return {
        name: value
        for name, value in all_attrs[0].items()
        if all(name in attrs and _are_equal(attrs[name], value) for attrs in all_attrs)
    }


def _are_equal(first: Any, second: Any) -> bool:
    """Compare two attributes as text, so that NaN equals itself."""
    return repr(np.ravel(first).tolist()) == repr(np.ravel(second).tolist())
