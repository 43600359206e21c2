"""These functions turn a source's stored numbers into the values that they stand for."""

from typing import Any

import numpy as np

from clstream.graph.builders import arithmetic, logic
from clstream.graph.builders.indexing import indexed
from clstream.graph.dims import Dims
from clstream.graph.dtypes import BOOL, FLOAT32, FLOAT64, float_type
from clstream.graph.fingerprint import Revision
from clstream.graph.io import Source
from clstream.graph.kinds.maps import cast, number
from clstream.graph.nodes import DType, Node, Read, host, node_kind, read
from clstream.graph.packing import Packing, packing_of

_RANGE = Revision(1, "values outside the valid range were read as data")
_PRECISION = Revision(1, "packed values were merged by rounding to float32")
_MASK = Revision(1, "masks were read as integers")


@node_kind("PackedRead", "source")
class PackedRead(Read):
    """This node reads numbers that later nodes unpack. The plan mentions it."""


def decoded(source: Source) -> tuple[Node, Dims]:
    """Return the values that a source stands for, without its padding, and their dimensions."""
    stored, dims = read(source), source.dims or (None,) * len(source.shape)
    packing = packing_of(source.name, source.dtype, source.attrs)
    is_mask = (
        source.attrs.get("dtype") == "bool" and source.dtype.kind in "iu" and not packing.missing
    )
    if packing == Packing(source.dtype) and not is_mask and not source.unpadded_shape:
        return stored, dims
    merges = packing.merges_in_float32
    corrections = [(_RANGE, packing.has_range), (_PRECISION, merges), (_MASK, is_mask)]
    revision = _combined(
        source.revision, source.decoding_revision, *(r for r, applies in corrections if applies)
    )
    x: Node = PackedRead(
        name="read", shape=source.shape, dtype=source.dtype, source=source, revision=revision
    )
    x = cast(x, packing.dtype)
    if is_mask:
        x = cast(x, BOOL)
    elif packing.dtype.kind == "f" and packing.gives_floats:
        x = _unpacked(x, packing, float_type(x))
    elif packing.gives_floats:
        x = _unpacked(x, packing, FLOAT64 if merges or x.dtype.itemsize > 2 else FLOAT32)
    if source.unpadded_shape:
        return indexed(x, dims, tuple(map(slice, source.unpadded_shape)))
    return x, dims


def _unpacked(x: Node, packing: Packing, real: DType) -> Node:
    tests: list[tuple[str, Any]] = [("equal", code) for code in packing.missing]
    value = cast(x, real)
    for test, code in [*tests, ("less", packing.low), ("greater", packing.high)]:
        if code is not None:
            exact = host("missing", np.asarray, shape=(), dtype=x.dtype, given=[code])
            value = logic.where(logic.compare(test, x, exact), number(np.nan), value)
    if packing.scale is not None:
        value = arithmetic.multiply(value, number(packing.scale))
    if packing.offset is not None:
        value = arithmetic.add(value, number(packing.offset))
    return value


def _combined(*revisions: Revision) -> Revision:
    """Return one revision, whose number rises whenever that of a part does."""
    reasons = [revision.reason for revision in revisions if revision.number]
    return Revision(sum(revision.number for revision in revisions), ", and ".join(reasons))
