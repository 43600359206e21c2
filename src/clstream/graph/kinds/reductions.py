"""These nodes reduce axes. Each tile gives a partial state, and the host merges those."""

from abc import abstractmethod
from collections.abc import Sequence
from math import prod
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError
from clstream.graph.dtypes import FLOAT64, INT64, UINT64, float_type, is_float
from clstream.graph.fingerprint import LARGEST_ON_HOST
from clstream.graph.kinds.maps import cast, widened
from clstream.graph.kinds.views import broadcast_to, transpose
from clstream.graph.links import Link, Links, whole_links
from clstream.graph.nodes import DType, Node, host, node_kind
from clstream.graph.regions import Region, Shape, ceil_div, shape_of, size_of, slices, whole
from clstream.graph.results import Merged

State = NDArray[Any]
"""What is known so far of some of a result's elements. The first axis counts its fields."""

Operation = Literal["sum", "mean", "var", "std", "min", "max"]

# One work-item reduces this many elements.
PART = 1024


@node_kind(None)
class Reduce(Merged[State]):
    """This node reduces its first input, which is transposed by `order` so that `axes` are
    adjacent."""

    axes: Shape
    order: Shape

    takes_dense: ClassVar[bool] = True

    @property
    def domain(self) -> Shape:
        return tuple(self.inputs[0].shape[self.order.index(a)] for a in range(len(self.order)))

    @property
    def merged_axes(self) -> Shape:
        return self.axes

    @property
    def on_host(self) -> bool:
        return self.nbytes <= LARGEST_ON_HOST

    @property
    def element_bytes(self) -> int:
        """The bytes of state for each element of the result."""
        return 8

    def state_bytes(self, lengths: Shape) -> int:
        return size_of(self.kept(whole(lengths))) * self.element_bytes

    def links(self, position: int) -> Links:
        return tuple(map(Link, self.order, self.inputs[0].shape))

    def kept(self, tile: Region) -> Region:
        spans = [span for axis, span in enumerate(tile) if axis not in self.axes]
        return (*spans, *map(range, self.shape[len(spans) :]))

    def runs(self, lengths: Shape) -> tuple[int, int, int]:
        """Return the shape of a tile's dense input as three axes: before, reduced and after."""
        ordered = [lengths[axis] for axis in self.order]
        first = self.order.index(self.axes[0])
        last = first + len(self.axes)
        return prod(ordered[:first]), prod(ordered[first:last]), prod(ordered[last:])

    def joined(self, parts: Sequence[tuple[Region, State]], kept: Region) -> State:
        _, first = parts[0]
        joined = np.empty((len(first), *shape_of(kept)), first.dtype)
        for lines, state in parts:
            joined[:, *slices(lines, kept)] = state.reshape(-1, *shape_of(lines))
        return joined.reshape(len(joined), -1)

    def finish(self, state: State, kept: Region) -> NDArray[Any]:
        return self.values(state).reshape(shape_of(kept))

    @abstractmethod
    def values(self, state: State) -> NDArray[Any]:
        """Return the elements of the result, in one flat array."""


@node_kind("Fold", "axes order operation skips_nan ddof")
class Fold(Reduce):
    """A fold finds a sum, a moment or an extreme. Its kernel writes `fields` for each part of each
    line."""

    operation: Operation
    skips_nan: bool
    ddof: float

    @property
    def is_exact(self) -> bool:
        """Whether it adds integers in 64 bits."""
        x = self.inputs[0]
        mean_fits = x.dtype.itemsize < 8 and self.line_length < 2 ** (63 - 8 * x.dtype.itemsize)
        return not is_float(x) and (
            self.operation == "sum" or (self.operation == "mean" and mean_fits)
        )

    @property
    def line_length(self) -> int:
        return self.inputs[0].size // self.size

    @property
    def fields(self) -> tuple[str, ...]:
        if self.operation in ("var", "std"):
            return "count", "shift", "total", "squares"
        if self.operation in ("min", "max"):
            return ("extreme",)
        return ("count", "total") if self.skips_nan and self.operation == "mean" else ("total",)

    @property
    def field_type(self) -> DType:
        """`float64` stands for a pair of `float32` on a device without doubles."""
        if self.fields == ("extreme",):
            return self.dtype
        if self.is_exact:
            return UINT64 if self.inputs[0].dtype.kind == "u" else INT64
        return FLOAT64

    @property
    def element_bytes(self) -> int:
        return len(self.fields) * self.field_type.itemsize

    def parts(self, reduced: int) -> int:
        return ceil_div(reduced, PART)

    def buffer_bytes(self, lengths: Shape) -> int:
        outer, reduced, inner = self.runs(lengths)
        return outer * self.parts(reduced) * inner * self.element_bytes

    def state(self, written: NDArray[np.uint8], tile: Region, doubles: bool) -> State:
        outer, _, inner = self.runs(shape_of(tile))
        with np.errstate(all="ignore"):
            if self.field_type == FLOAT64 and not doubles:
                high, low = written.view(np.float32).reshape(-1, 2).T.astype(FLOAT64)
                values = np.where(np.isfinite(high), high + low, high)
            else:
                values = written.view(self.field_type)
            parts = values.reshape(len(self.fields), outer, -1, inner)
            if "squares" in self.fields:
                count, shift, total, squares = parts
                drift = total / np.maximum(count, 1)
                merged = _pooled(count, shift + drift, squares - total * drift, axis=1)
            else:
                merged = self._ufunc.reduce(parts, axis=2)
        return merged.reshape(len(merged), -1)

    def merge(self, into: State, other: State) -> State:
        with np.errstate(all="ignore"):
            if "squares" in self.fields:
                count, mean, squares = np.stack([into, other], axis=1)
                return _pooled(count, mean, squares, axis=0)
            merged: State = self._ufunc(into, other, out=into)
            return merged

    def values(self, state: State) -> NDArray[Any]:
        result = state[-1]
        with np.errstate(all="ignore"):
            if self.operation == "mean":
                result = result / (state[0] if self.skips_nan else self.line_length)
            elif "squares" in self.fields:
                freedom = np.maximum(state[0] - self.ddof, 0)
                result = np.maximum(result, 0) / freedom
                if self.skips_nan:
                    result[freedom == 0] = np.nan
                if self.operation == "std":
                    result = np.sqrt(result)
            return np.asarray(result, self.dtype)

    @property
    def _ufunc(self) -> np.ufunc:
        if self.operation == "min":
            return np.fmin if self.skips_nan else np.minimum
        if self.operation == "max":
            return np.fmax if self.skips_nan else np.maximum
        return np.add


def _pooled(count: State, mean: State, squares: State, axis: int) -> State:
    """Combine the counts, means and sums of squared deviations of groups, by Chan's formula."""
    # Measuring from the largest group's mean keeps the variance of a constant exactly 0.
    origin = np.take_along_axis(mean, count.argmax(axis, keepdims=True), axis)
    offset = np.where(count > 0, mean - origin, 0)
    total = count.sum(axis, keepdims=True)
    drift = (count * offset).sum(axis, keepdims=True) / np.maximum(total, 1)
    spread = (squares + count * (offset - drift) ** 2).sum(axis, keepdims=True)
    return np.stack([total, origin + drift, spread]).squeeze(axis + 1)


@node_kind("Count", "axes order shift")
class Count(Reduce):
    """This node counts the elements of each line in each bin. The bins are the result's last axis.

    With a `shift`, the bin is a digit of the element's order-preserving key. The second input, if
    any, has for each line the digits above it that must match, and NaN is left out. Otherwise the
    bin is the number of entries of the second input, a sorted table, that are at most the element;
    only finite elements count.
    """

    shift: int | None

    @property
    def bins(self) -> int:
        return self.shape[-1]

    @property
    def prefixes(self) -> int:
        """The number of prefixes that a line has, if they are a sorted last axis of the table.

        Each then has an equal share of the bins, and an element counts for the first that matches.
        """
        has_axis = self.shift is not None and self.inputs[-1].ndim == self.ndim
        return self.inputs[1].shape[-1] if self.inputs[1:] and has_axis else 1

    @property
    def work(self) -> int:
        return (
            4 * self.prefixes.bit_length() if self.shift is not None else 2 * self.bins.bit_length()
        )

    def links(self, position: int) -> Links:
        if not position:
            return super().links(0)
        table = self.inputs[1].shape
        lines = 0 if self.shift is None else self.ndim - 1
        return (*map(Link, self.order, table[:lines]), *whole_links(table[lines:]))

    def buffer_bytes(self, lengths: Shape) -> int:
        return self.runs(lengths)[0] * self.bins * 4

    def state(self, written: NDArray[np.uint8], tile: Region, doubles: bool) -> State:
        return written.view(np.uint32).astype(INT64)[None]

    def merge(self, into: State, other: State) -> State:
        into += other
        return into

    def values(self, state: State) -> NDArray[Any]:
        counts: NDArray[Any] = state[0]
        return counts


def kept_shape(x: Node, axes: Sequence[int]) -> Shape:
    return tuple(length for axis, length in enumerate(x.shape) if axis not in axes)


def reduced_last(x: Node, axes: Shape) -> Shape:
    return (*(axis for axis in range(x.ndim) if axis not in axes), *axes)


def adjoining(x: Node, axes: Shape) -> Shape:
    """Return an order of the axes in which `axes` are adjacent. If possible, nothing moves."""
    return tuple(range(x.ndim)) if axes[-1] - axes[0] < len(axes) else reduced_last(x, axes)


def filled(shape: Shape, value: Any, dtype: DType) -> Node:
    return broadcast_to(host("fill", np.asarray, shape=(), dtype=dtype, given=[value]), shape)


def fold(x: Node, operation: Operation, axes: Shape, *, skips_nan: bool, ddof: float = 0) -> Node:
    """Reduce `x` along `axes`. They are sorted, and there is at least one."""
    shape, wide = kept_shape(x, axes), widened(x)
    if operation in ("min", "max"):
        dtype = wide.dtype
    elif operation == "sum" and not is_float(x):
        dtype = UINT64 if x.dtype.kind == "u" else INT64
    else:
        dtype = float_type(x) if shape else FLOAT64
    name = "nan" * skips_nan + operation
    if not x.size:
        if operation in ("min", "max") and not all(x.shape[axis] for axis in axes):
            raise InputError(f"{name}: an array of shape {x.shape} has no elements to choose from.")
        return filled(shape, np.nan if dtype.kind == "f" and operation != "sum" else 0, dtype)
    order = adjoining(x, axes)
    folded = Fold(
        name=name,
        shape=shape,
        dtype=dtype,
        inputs=(transpose(wide, order),),
        axes=axes,
        order=order,
        operation=operation,
        skips_nan=skips_nan and is_float(x),
        ddof=ddof,
    )
    return cast(folded, x.dtype) if operation in ("min", "max") else folded


def count(x: Node, axes: Shape, bins: int, shift: int | None, table: Node | None) -> Node:
    order = reduced_last(x, axes)
    return Count(
        name="counts",
        shape=(*kept_shape(x, axes), bins),
        dtype=INT64,
        inputs=(transpose(x, order), *([] if table is None else [table])),
        axes=axes,
        order=order,
        shift=shift,
    )
