"""A lazy computation is a graph of nodes. These are the base class, and the host's own kinds."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field
from math import prod
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, dataclass_transform

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError, UnsupportedError
from clstream.graph.checks import Check
from clstream.graph.fingerprint import UNREVISED, Keyed, Revision, fingerprinted, key_of
from clstream.graph.io import Source
from clstream.graph.links import Links, broadcast_links
from clstream.graph.regions import LARGEST_REGION, MAX_AXES, Shape

DType = np.dtype[Any]
_T = TypeVar("_T")


@dataclass_transform(kw_only_default=True, frozen_default=True, field_specifiers=(field,))
def node_kind(tag: str | None, stored: str = "") -> Callable[[type[_T]], type[_T]]:
    """Make a class of nodes. The tag and the `stored` fields name them in fingerprints for ever.

    A base class that has no nodes of its own has no tag.
    """

    def define(cls: type[_T]) -> type[_T]:
        kind = dataclass(frozen=True, eq=False, repr=False, kw_only=True)(cls)
        if tag is None:
            return kind
        return fingerprinted(f"name shape dtype stored_inputs {stored}", tag)(kind)

    return define


class Need(NamedTuple):
    """A need is one operand of a node's kernel, with the region of it that the kernel reads."""

    node: "Node"
    links: Links | None
    dense: bool


class Block(NamedTuple):
    """A user's function makes the values of a node in blocks of this shape."""

    shape: Shape
    nbytes: int
    """The host memory that one call takes for its arguments and its result."""


@node_kind("Node")
class Node(Keyed):
    """A node describes an array by how it is made. Nodes that are made in the same way are equal.

    An `Array` holds one node, and that node holds its inputs. Nodes never change.
    """

    name: str
    """The function that it stands for, as the plan shows it."""
    shape: Shape
    dtype: DType
    inputs: tuple["Node", ...] = field(default=(), compare=False)
    revision: Revision = field(default=UNREVISED, compare=False)
    checks: tuple[Check, ...] = field(default=(), compare=False)
    """What it counts as it is computed, for warnings and errors."""
    cautions: tuple[str, ...] = field(default=(), compare=False)
    """Warnings that the step may not do what the user meant. The plan and the run give them."""
    durable: bool = field(default=True, compare=False)
    """Whether another process would give this step the same key, so that a job can resume."""
    block: Block | None = field(default=None, compare=False)
    rewrite: Callable[[Any], "Node"] | None = field(default=None, compare=False)
    """The planner computes `rewrite(node)` in its place, under the same fingerprint."""
    key: str = field(init=False, compare=False)
    """Its fingerprint, which covers the whole graph behind it."""
    provisional: bool = field(init=False, compare=False)
    """Whether it depends on a guess for a `Late` node. Such a node is planned, and never run."""

    periodic: ClassVar[bool] = False
    """Whether it can be evaluated past its edges, given inputs that can."""
    takes_dense: ClassVar[bool] = False
    """Whether its kernel wants each input as a C array of exactly the region needed."""
    takes_unknown_lengths: ClassVar[bool] = False
    """Whether its inputs may have lengths that depend on the data."""
    takes_complex: ClassVar[bool] = False
    """Whether its inputs may be complex."""
    is_listing: ClassVar[bool] = False
    """Whether its kernel gives a number of records that depends on the data."""

    def __post_init__(self) -> None:
        if not self.takes_unknown_lengths and any(x.has_unknown_length for x in self.inputs):
            raise UnsupportedError(
                f"{self.name} cannot take an array whose length depends on the data. Compute that "
                "array first."
            )
        if not self.takes_complex:
            refuse_complex(self.name, self.inputs)
        object.__setattr__(self, "key", key_of(self))
        object.__setattr__(self, "provisional", any(x.provisional for x in self.inputs))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return f"<{self.name} {self.shape} {self.dtype}>"

    @property
    def spelling(self) -> str:
        return self.key

    @property
    def stored_inputs(self) -> tuple["Node", ...]:
        """The inputs as the fingerprint has them."""
        return self.inputs

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def has_unknown_length(self) -> bool:
        return min(self.shape, default=0) < 0

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def domain(self) -> Shape:
        """The shape that is cut into tiles to compute it. For a reduction, that is its input's."""
        return self.shape

    @property
    def box(self) -> Shape:
        """The smallest part of its domain that it can be computed in, such as a whole line.

        The boxes start at the domain's origin, and its kernel always gets whole ones.
        """
        return (1,) * len(self.domain)

    @property
    def largest_region(self) -> int:
        """The most elements that its kernel can compute at once."""
        return LARGEST_REGION

    @property
    def materialized(self) -> bool:
        """Whether it is computed whole, by an earlier pass or on the host, before it is used."""
        return not self.shape

    @property
    def merged_axes(self) -> Shape:
        """The axes of the domain along which the results of tiles are merged, not side by side."""
        return ()

    def state_bytes(self, lengths: Shape) -> int:
        """Return the planned size of the merged state for a part of the domain."""
        return 0

    @property
    def on_host(self) -> bool:
        """Whether its value is certain to be in the host's memory."""
        return not self.shape

    @property
    def work(self) -> int:
        """The rough number of operations for each element of the domain."""
        return 1

    def work_in(self, lengths: Shape) -> float:
        """Return `work` for a region of these lengths, where a thin one costs more."""
        return self.work

    def links(self, position: int) -> Links | None:
        """Return what it needs of one input, or None for a number, which is a kernel argument."""
        shape = self.inputs[position].shape
        return broadcast_links(shape, self.shape) if shape else None

    def needs(self) -> list[Need]:
        return [Need(x, self.links(i), self.takes_dense) for i, x in enumerate(self.inputs)]

    def buffer_bytes(self, lengths: Shape) -> int:
        """Return the bytes that its kernel writes for a region. A larger one never takes less."""
        return prod(lengths) * self.dtype.itemsize

    def temporaries(self, lengths: Shape) -> dict[str, int]:
        """Return the bytes of each buffer that only its own kernels use, by name.

        The sizes are for a region of `lengths`, and are never less for a larger region.
        """
        return {}

    def frugal(self) -> "Node":
        """Return a node that gives the same bits in the least memory, even if it is slow."""
        return self

    def standing_for(
        self, original: "Node", inputs: Sequence["Node"] | None = None, provisional: bool = False
    ) -> Self:
        """Return this node under the key of another that has the same value."""
        twin = copy(self)
        object.__setattr__(twin, "key", original.key)
        object.__setattr__(twin, "provisional", provisional or original.provisional)
        object.__setattr__(twin, "inputs", self.inputs if inputs is None else tuple(inputs))
        return twin


@node_kind("Read", "source")
class Read(Node):
    """This node is an input: the array that a source describes."""

    source: Source


@node_kind(None)
class Reread(Node):
    """The job keeps the inputs of this node whole. Its values are read from them as tiles ask."""

    takes_complex: ClassVar[bool] = True

    @property
    def materialized(self) -> bool:
        return True

    def source(self, *inputs: Source) -> Source:
        raise NotImplementedError


@node_kind("Host", "function arguments")
class Host(Node):
    """NumPy computes this small result as `function(*inputs, *arguments)`."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...] = ()

    takes_complex: ClassVar[bool] = True

    @property
    def materialized(self) -> bool:
        return True

    @property
    def on_host(self) -> bool:
        return True

    def evaluate(self, *inputs: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(all="ignore"):
            value = np.asarray(self.function(*inputs, *self.arguments))
            return value.astype(self.dtype, copy=False).reshape(self.shape)


@node_kind("HostRows", "function arguments")
class HostRows(Host):
    """NumPy computes rows whose number depends on the data. The node's own shape is `()`."""

    def evaluate(self, *inputs: NDArray[Any]) -> NDArray[Any]:
        with np.errstate(all="ignore"):
            return np.asarray(self.function(*inputs, *self.arguments))


@node_kind(None)
class HostSource(Host):
    """The host computes each part of this array when a tile loads it. Only kernels can use it."""

    def source(self, *inputs: NDArray[Any]) -> Source:
        raise NotImplementedError


@node_kind("Number", "function arguments")
class Number(Host):
    """This is a number from the user's own code. It counts as its value, not its type."""

    @property
    def value(self) -> Any:
        return self.arguments[0]


@node_kind("Deferred", "function arguments small")
class Deferred(Node):
    """The passes of this statistic depend on the budget: `function(*inputs, *arguments, room)`.

    `room` is how many bytes one table may take on the device. The value does not depend on it.
    """

    function: Callable[..., Node]
    arguments: tuple[Any, ...] = ()
    small: bool = True

    @property
    def takes_complex(self) -> bool:  # type: ignore[override]
        return self.dtype.kind == "c"

    @property
    def on_host(self) -> bool:
        return self.small


def read(source: Source) -> Read:
    return Read(
        name="read", shape=source.shape, dtype=source.dtype, source=source, revision=source.revision
    )


def host(
    name: str,
    function: Callable[..., Any],
    *inputs: Node,
    shape: Shape,
    dtype: Any,
    given: Any = (),
) -> Host:
    """Make a node that NumPy computes. `function` is one of NumPy's, or is `tagged`."""
    return Host(
        name=name,
        shape=shape,
        dtype=np.dtype(dtype),
        inputs=inputs,
        function=function,
        arguments=tuple(given),
    )


def host_rows(
    name: str, function: Callable[..., Any], *inputs: Node, dtype: Any, given: Any = ()
) -> HostRows:
    """Make a node that NumPy computes, and whose value may have any length."""
    return HostRows(
        name=name,
        shape=(),
        dtype=np.dtype(dtype),
        inputs=inputs,
        function=function,
        arguments=tuple(given),
    )


def literal(values: NDArray[Any]) -> Host:
    return host("table", np.asarray, shape=values.shape, dtype=values.dtype, given=[values])


def outline(node: Node) -> Node:
    """Return the name, shape, type and key of a node, without the graph behind it."""
    bare = object.__new__(Node)
    vars(bare).update(name=node.name, shape=node.shape, dtype=node.dtype, key=node.key)
    vars(bare).update(provisional=node.provisional, block=node.block)
    return bare


def cautioned(node: Node, texts: Sequence[str], step: str = "") -> Node:
    """Return the node with more cautions. Its key stays the same.

    Each caution starts with `step`, or else with the node's name.
    """
    if not texts:
        return node
    twin = copy(node)
    named = (f"{step or node.name}: {text}" for text in texts)
    object.__setattr__(twin, "cautions", (*node.cautions, *named))
    return twin


def refuse_complex(name: str, operands: Iterable[Node]) -> None:
    if any(x.dtype.kind == "c" for x in operands):
        raise UnsupportedError(
            f"{name} takes no complex numbers. Take abs(x), real(x), imag(x) or angle(x) first."
        )


def check_axes(shape: Shape) -> Shape:
    if len(shape) > MAX_AXES:
        raise InputError(f"An array can have at most {MAX_AXES} axes; this has {len(shape)}.")
    return shape


def ordered(roots: Iterable[Node], stop: Callable[[Node], bool] = lambda _: False) -> list[Node]:
    """Return each node once, after its inputs. Do not look behind those for which `stop` holds."""
    done: dict[Node, None] = {}
    for root in roots:
        stack: list[tuple[Node, Iterator[Node]]] = [(root, iter(() if stop(root) else root.inputs))]
        while stack:
            child = next((child for child in stack[-1][1] if child not in done), None)
            if child is None:
                done[stack.pop()[0]] = None
            else:
                stack.append((child, iter(() if stop(child) else child.inputs)))
    return list(done)
