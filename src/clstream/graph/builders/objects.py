"""These functions build the graphs that number objects, or select them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import JobError
from clstream.graph.checks import Check
from clstream.graph.dtypes import BOOL, INT64
from clstream.graph.fingerprint import tagged
from clstream.graph.kinds.components import (
    Connectivity,
    PaintedPieces,
    Pieces,
    PieceTable,
    piece_type,
)
from clstream.graph.kinds.maps import cast, checked, mapped
from clstream.graph.kinds.reductions import filled
from clstream.graph.late import Late, late
from clstream.graph.nodes import DType, Node, host, host_rows, ordered
from clstream.graph.results import Rows

_INT32 = np.dtype(np.int32)
_GUESSED_PIECES_A_BLOCK = 16
# The first functions make labels. The second ones turn labels into other values.
_NUMBERING, _LOOKUPS = ("label", "watershed", "relabel_sequential"), ("paint", "take")


def label_type(size: int) -> DType:
    """Return the type that SciPy gives to the labels of an array of this size."""
    return _INT32 if size < 2**31 - 2 else INT64


def labelled(name: str, x: Node, structure: NDArray[np.bool], dtype: DType) -> tuple[Node, Node]:
    """Return the labels of the objects in `x`, and their count."""
    if not x.size:
        return filled(x.shape, 0, dtype), filled((), 0, INT64)
    if not x.shape:
        return cast(cast(x, BOOL), dtype), cast(cast(x, BOOL), INT64)
    pieces = _pieces(name, [x], structure, weighed=False)
    count = host(name, _largest_value, pieces, shape=(), dtype=INT64)
    return _painted(name, x, pieces, pieces.connectivity, dtype, count), count


def selected(
    name: str, x: Node, structure: NDArray[np.bool], marks: Node | None, more_than: int
) -> Node:
    """Return a mask of the objects that have more than `more_than` elements.

    With `marks`, only the elements that are true there are counted.
    """
    if not x.size:
        return filled(x.shape, False, BOOL)
    pieces = _pieces(name, [x] if marks is None else [x, marks], structure, weighed=True)
    chosen = host_rows(name, _heavier, pieces, dtype=piece_type(BOOL), given=[more_than])
    return _painted(name, x, chosen, pieces.connectivity, BOOL, filled((), 1, INT64))


def numbered_within(x: Node, dtype: DType) -> Node:
    """Return `x`. If it holds labels, the job fails unless `dtype` can hold each of them."""
    if x.dtype.kind not in "iu" or dtype == BOOL or np.can_cast(x.dtype, dtype) or not x.shape:
        return x
    behind = ordered([x], stop=lambda node: node.dtype != x.dtype or node.name in _LOOKUPS)
    if not any(isinstance(n, Late) and n.dtype == x.dtype and n.name in _NUMBERING for n in behind):
        return x
    if not (isinstance(x, Late) and x.function is _paint):
        # The largest label is not known beforehand, so each tile is tested.
        most = _most_labels(dtype)
        message = f"Labels go above {most:,}, so {dtype} would merge objects. Use a wider type."
        check = Check("merged", message, code=f"{{0}} > {most}", error=JobError)
        return checked(mapped(x.name, "{0}", np.asarray, [x], x.dtype, x.dtype), check)
    return late(
        x.name,
        _check_labels,
        awaited=[x.inputs[1]],
        guess=[1],
        inputs=[x],
        given=[dtype],
        shape=x.shape,
        dtype=x.dtype,
    )


def _pieces(name: str, inputs: list[Node], structure: NDArray[np.bool], weighed: bool) -> Pieces:
    return Pieces(
        name=name,
        shape=(),
        dtype=piece_type(label_type(inputs[0].size)),
        inputs=tuple(inputs),
        connectivity=Connectivity.of(structure, inputs[0].shape),
        weighed=weighed,
    )


def _painted(
    name: str, x: Node, pieces: Node, connectivity: Connectivity, dtype: DType, largest: Node
) -> Node:
    capacity = host(name, _most_in_a_block, pieces, shape=(), dtype=INT64)
    return late(
        name,
        _paint,
        awaited=[capacity, largest],
        guess=[_GUESSED_PIECES_A_BLOCK, 1],
        inputs=[x, pieces],
        given=[name, connectivity, dtype],
        shape=x.shape,
        dtype=dtype,
    )


@tagged("paint pieces")
def _paint(
    capacity: NDArray[Any],
    largest: NDArray[Any],
    x: Node,
    pieces: Node,
    name: str,
    connectivity: Connectivity,
    dtype: DType,
) -> Node:
    _check_count(name, int(largest), dtype)
    table = PieceTable(
        name="pieces",
        shape=(*connectivity.counts(x.shape), 2 * int(capacity)),
        dtype=label_type(int(largest)),
        inputs=(pieces,),
        function=np.asarray,
    )
    return PaintedPieces(
        name=name, shape=x.shape, dtype=dtype, inputs=(x, table), connectivity=connectivity
    )


@tagged("labels that fit a type")
def _check_labels(count: NDArray[Any], labels: Node, dtype: DType) -> Node:
    _check_count(labels.name, int(count), dtype)
    return labels


def _check_count(name: str, count: int, dtype: DType) -> None:
    if dtype == BOOL:
        return
    if count > (most := _most_labels(dtype)):
        raise JobError(
            f"'{name}' found {count:,} objects, and {dtype} can number only {most:,}. "
            f"Use a wider type, such as {label_type(count)}."
        )


def _most_labels(dtype: DType) -> int:
    return int(2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else np.iinfo(dtype).max)


@tagged("largest value of pieces")
def _largest_value(pieces: Rows) -> Any:
    return pieces["value"].max(initial=0)


@tagged("most pieces in a block")
def _most_in_a_block(pieces: Rows) -> Any:
    return np.bincount(pieces["block"]).max(initial=1)


@tagged("heavier pieces")
def _heavier(pieces: Rows, more_than: int) -> Rows:
    is_heavier = pieces["value"] > more_than
    chosen = np.ones(np.count_nonzero(is_heavier), piece_type(BOOL))
    for field in ("block", "position"):
        chosen[field] = pieces[field][is_heavier]
    return chosen
