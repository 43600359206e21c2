"""Late nodes stand for graphs that can only be built once a value is known.

A job plans such a node with a guess, runs the passes that lead to the value, builds the real graph
and plans again. That serves lengths which depend on the data, and rounds until nothing changes.
"""

from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from clstream.graph.fingerprint import tagged
from clstream.graph.nodes import Host, Node, host, literal, node_kind
from clstream.graph.regions import Shape

GUESSED_LENGTH = 1024
"""A plan assumes this length until the real one is known."""


class _Unknown(int):
    def __repr__(self) -> str:
        return "?"


UNKNOWN = _Unknown(-1)
"""This stands in a shape for a length that depends on the data."""


@node_kind("Late", "function arguments awaits")
class Late(Node):
    """The job replaces this node with `function(*values, *operands, *arguments)`.

    The values are those of its first inputs, which it `awaits`. The other inputs are passed as
    nodes, with all their lengths known. The new graph may hold further late nodes. Its keys must
    not depend on the budget.

    The job keeps the results that the guessed graph uses, until the real graphs no longer do. They
    are saved before any awaited value of the same pass or a later one.
    """

    function: Callable[..., Node]
    arguments: tuple[Any, ...] = ()
    awaits: int = 0
    guess: tuple[Any, ...] = field(default=(), compare=False)
    """A guess for each value. The graph that it gives is planned, and never run."""

    takes_unknown_lengths: ClassVar[bool] = True
    takes_complex: ClassVar[bool] = True

    @property
    def awaited(self) -> tuple[Node, ...]:
        return self.inputs[: self.awaits]

    @property
    def operands(self) -> tuple[Node, ...]:
        return self.inputs[self.awaits :]

    def build(self, values: Sequence[NDArray[Any]], operands: Sequence[Node]) -> Node:
        return self.function(*values, *operands, *self.arguments)


@node_kind("Finished", "function arguments")
class Finished(Host):
    """This node stands for a result that an earlier plan of the job has left in memory."""

    value: NDArray[Any] = field(compare=False)

    def evaluate(self, *inputs: NDArray[Any]) -> NDArray[Any]:
        return self.value


def finished(node: Node, value: NDArray[Any]) -> Finished:
    return Finished(
        name=node.name, shape=node.shape, dtype=node.dtype, function=np.asarray, value=value
    ).standing_for(node)


def late(
    name: str,
    function: Callable[..., Node],
    *,
    awaited: Sequence[Node] = (),
    guess: Sequence[Any] = (),
    inputs: Sequence[Node] = (),
    given: Sequence[Any] = (),
    shape: Shape,
    dtype: Any,
) -> Late:
    """Make a late node. `function` is `tagged`, and `shape` may hold `UNKNOWN`."""
    assert len(guess) == len(awaited)
    assert all(node.on_host for node in awaited)
    return Late(
        name=name,
        shape=shape,
        dtype=np.dtype(dtype),
        inputs=(*awaited, *inputs),
        function=function,
        arguments=tuple(given),
        awaits=len(awaited),
        guess=tuple(map(np.asarray, guess)),
    )


def with_length(rows: Node, trailing: Shape = ()) -> Late:
    """Return the value of a listing, or of `host_rows`, as an array that kernels can use."""
    length = host("length", _length, rows, shape=(), dtype=np.int64)
    return late(
        rows.name,
        _rows_as_array,
        awaited=[length],
        guess=[GUESSED_LENGTH],
        inputs=[rows],
        given=[trailing],
        shape=(UNKNOWN, *trailing),
        dtype=rows.dtype,
    )


def real_shape(x: Node) -> Node:
    """Return a node whose value is the real shape of `x`."""
    return late("shape", _shape, inputs=[x], shape=(x.ndim,), dtype=np.int64)


def with_shape(x: Node, shape: Shape) -> Node:
    """Return `x` with the shape that it has been found to have."""
    return late(x.name, _itself, inputs=[x], shape=shape, dtype=x.dtype)


@tagged("length of rows")
def _length(rows: NDArray[Any]) -> int:
    return len(rows)


@tagged("rows as an array")
def _rows_as_array(length: NDArray[Any], rows: Node, trailing: Shape) -> Node:
    return host(rows.name, np.asarray, rows, shape=(int(length), *trailing), dtype=rows.dtype)


@tagged("real shape")
def _shape(x: Node) -> Node:
    return literal(np.array(x.shape, np.int64))


@tagged("itself")
def _itself(x: Node) -> Node:
    return x
