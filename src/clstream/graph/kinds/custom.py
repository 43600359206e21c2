"""This module has the node for a user's own kernel."""

from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from clstream.errors import JobError
from clstream.graph.checks import Check
from clstream.graph.fingerprint import fingerprinted
from clstream.graph.kinds.windows import Mode, halo_link
from clstream.graph.links import Link, Links, whole_links
from clstream.graph.nodes import DType, Need, Node, node_kind
from clstream.graph.regions import Shape

BEYOND_HALO = Check(
    "halo", "A kernel used CLS_AT with an offset beyond its halo. Raise its halo.", error=JobError
)


class Line(NamedTuple):
    place: str
    """Its file and number, as messages show them."""
    text: str


@fingerprinted("name dtype role")
@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: DType
    role: Literal["array", "table", "scalar", "length", "result"]
    is_constant: bool = field(default=False, compare=False)
    """Whether it points to constant memory in the text that is compiled."""


@fingerprinted("text name parameters closes_at")
@dataclass(frozen=True)
class Signature:
    """A signature holds a kernel's text, and what was read from its declaration."""

    text: str
    places: tuple[str, ...] = field(compare=False)
    """Where each of its lines comes from. How a path was typed must not make another job."""
    name: str
    parameters: tuple[Parameter, ...]
    closes_at: int
    """Where in `text` its parameter list ends."""
    compiled: str = field(compare=False)
    """The text with `__constant` pointers made global where possible. Positions are the same."""

    @property
    def given(self) -> list[Parameter]:
        """The parameters that the caller supplies."""
        return [p for p in self.parameters if p.role not in ("length", "result")]


@node_kind("Custom", "signature halo modes")
class Custom(Node):
    """This node runs a user's kernel. Its inputs follow `signature.given`. With a halo, the value
    outside each array comes after them."""

    signature: Signature
    halo: Shape | None
    modes: tuple[Mode, ...]
    loops: int | None = None
    """How many first axes are tiled, if the kernel sees the others whole."""
    core_sizes: tuple[tuple[str, int], ...] = ()
    """The lengths of those others, by name."""

    takes_dense: ClassVar[bool] = True

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "checks", () if self.halo is None else (BEYOND_HALO,))

    @property
    def tiled_axes(self) -> int:
        return self.ndim if self.loops is None else self.loops

    @property
    def box(self) -> Shape:
        return (1,) * self.tiled_axes + self.shape[self.tiled_axes :]

    @property
    def work(self) -> int:
        taps = 16 + 4 * max((length for _, length in self.core_sizes), default=0)
        for reach in self.halo or ():
            taps *= 2 * reach + 1
        return taps

    def links(self, position: int) -> Links | None:
        given = self.signature.given
        role = given[position].role if position < len(given) else "scalar"
        if role == "scalar":
            return None
        shape, tiled = self.inputs[position].shape, self.tiled_axes * (role == "array")
        return (*map(Link, range(tiled), shape), *whole_links(shape[tiled:]))

    def needs(self) -> list[Need]:
        """List the operands. With a halo each array comes twice: first as the tile, and at the end
        with its halo."""
        if self.halo is None:
            return super().needs()
        around = tuple(
            map(halo_link, range(self.ndim), self.shape, self.halo, self.halo, self.modes)
        )
        given = zip(self.inputs, self.signature.given, strict=False)
        return super().needs() + [Need(x, around, False) for x, p in given if p.role == "array"]
