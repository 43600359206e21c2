"""These kernels compute windows and bins."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.codegen import text
from clstream.codegen.edges import window_axes, window_words
from clstream.codegen.kernel import (
    Arguments,
    Command,
    Kernel,
    KernelContext,
    Launch,
    launch_size,
    packed,
)
from clstream.codegen.networks import Network, Tap
from clstream.codegen.placement import Placed, kernel_axes
from clstream.graph.kinds.windows import Bin, Correlate, Rank, Window, headroom

# A work-item keeps at most this many values in registers, and adds or compares this many terms.
_MOST_VALUES = 96
_MOST_TERMS = 320


class WindowKernel(Kernel):
    """This kernel computes a weighted sum, a rank or an envelope of the window at each element.

    A large window is a loop. A small one is written out tap by tap, and one work-item then computes
    `_run` rows of `_width` columns.
    """

    name = "window"

    def __init__(self, context: KernelContext, node: Window) -> None:
        self._node, self._links = node, context.step.operands[0].links
        self._axes = kernel_axes(node.shape, node.window_axes)
        self._run = self._width = 1
        if node.unrolled:
            self._choose_width(context)
            self._choose_run(context)
        values = {
            **text.element(node.inputs[0].dtype),
            "result": text.value_type(node.dtype),
            "keyed": isinstance(node, Rank),
            "tables": [text.value_type(table.dtype) for table in node.inputs[2:]],
            "last": 0 if self._axes[-1] is None else context.strides[0][self._axes[-1]],
            "rank": len(self._axes),
            "run": self._run,
            "width": self._width,
            "lanes": self._lanes,
            "cpu": context.limits.cpu,
            "axes": window_axes(node, self._axes),
            "division": self._division,
        }
        self.source = self._render(values)

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node, (source, edge, *tables) = self._node, operands
        source = source.needed(out.region, self._links, node.shape)
        words = [*out.lengths(self._axes), *out.words(self._axes), *source.words(self._axes)]
        words += window_words(node, self._axes, out.region, source.region)
        arguments: Arguments = [packed(*words), out.buffer, source.buffer]
        arguments += [text.argument(edge, node.dtype), *(table.buffer for table in tables)]
        size = launch_size(out.lengths(self._axes), self._run, self._width)
        work = self._run * self._width * node.work * (2 if node.unrolled else 8)
        return [Launch(arguments, size, work, 128)]

    def _render(self, values: dict[str, Any]) -> str:
        node = self._node
        if node.unrolled:
            return text.render("small_window.cl", **values, **self._unroll())
        return text.render("large_window.cl", **values, node=node, task=type(node).__name__.lower())

    @property
    def _lanes(self) -> str:
        """This is the suffix of the kernel's vector types, as in `float4`."""
        return str(self._width) * (self._width > 1)

    @property
    def _division(self) -> str:
        divisor = self._node.divisor if isinstance(self._node, Correlate) else 1
        return f" / {text.literal(self._node.dtype.type(divisor))}" * (divisor != 1)

    def _choose_width(self, context: KernelContext) -> None:
        """Choose the vector width. A CPU always gains, and a GPU only if columns share loads."""
        node, last = self._node, self._axes[-1]
        if last is not None:
            widest = 16 if context.limits.cpu else 4 if node.window_axes == [last] else 1
            self._width = max(n for n in (16, 4, 1) if n <= min(widest, max(node.shape[last], 1)))

    def _choose_run(self, context: KernelContext) -> None:
        """Choose a work-item's rows. They share most loads along the window's longest axis."""
        node, (*strided, last) = self._node, self._axes
        axis = max(reversed(strided), key=lambda a: 0 if a is None else node.taps.shape[a])
        if axis is None:
            return
        strided.remove(axis)
        self._axes = [*strided, axis, last]
        taps, size = np.count_nonzero(node.taps), node.taps.shape[axis]
        # Rows that share nothing still keep more loads in flight, which only a GPU needs.
        longest = (8 if size > 1 else 1) if context.limits.cpu else 2 if self._width > 1 else 16
        while self._run < min(longest, context.lengths[axis]):
            run = 2 * self._run
            values = taps * (size + run - 1) // size
            if run > 2 and (taps * run > _MOST_TERMS or values > _MOST_VALUES):
                return
            self._run = run

    def _unroll(self) -> dict[str, Any]:
        places = np.argwhere(self._node.taps).tolist()
        along = self._axes[-2]
        windows = [
            [
                tuple(0 if a is None else place[a] + row * (a == along) for a in self._axes)
                for place in places
            ]
            for row in range(self._run)
        ]
        loaded = sorted({tap for window in windows for tap in window} or {(0,) * len(self._axes)})
        names = {tap: f"t{index}" for index, tap in enumerate(loaded)}
        if isinstance(self._node, Correlate):
            weights = self._node.taps[self._node.taps != 0]
            statements, results = _write_sums(windows, names, weights, self._division, self._lanes)
        else:
            assert isinstance(self._node, Rank)
            statements, results = _write_ranks(windows, names, self._node)
        offsets = [sorted(set(column)) for column in zip(*loaded, strict=True)]
        rows = {row: index for index, row in enumerate(dict.fromkeys(tap[:-1] for tap in loaded))}
        return {
            "taps": names,
            "rows": rows,
            "offsets": offsets,
            "statements": statements,
            "results": results,
        }


def _write_sums(
    windows: list[list[Tap]],
    names: dict[Tap, str],
    weights: NDArray[Any],
    division: str,
    lanes: str,
) -> tuple[list[str], list[str]]:
    """Write each row's sum. All rows add in the same order, so the tiles change no result."""
    statements, real = [], text.value_type(weights.dtype) + lanes
    for row, window in enumerate(windows):
        statements.append(f"{real} sum{row} = 0")
        statements += [
            f"sum{row} = fma(({real}){text.literal(weight)}, {names[tap]}, sum{row})"
            for tap, weight in zip(window, weights, strict=True)
        ]
    return statements, [f"sum{row}{division}" for row in range(len(windows))]


def _write_ranks(
    windows: list[list[Tap]], names: dict[Tap, str], node: Rank
) -> tuple[list[str], list[str]]:
    is_float = node.dtype.kind == "f"
    # One more than NaN's key wraps to 0, so that a minimum also gives NaN.
    lift = int(is_float and node.rank == 0)
    statements = [f"const key k{name} = to_key({name}) + (key){lift}" for name in names.values()]
    network = Network({(tap[-2], *tap): f"k{name}" for tap, name in names.items()})
    sets = [frozenset((tap[-2], *tap) for tap in window) for window in windows]
    chosen = network.select(sets, node.rank)
    if is_float and not node.is_extreme:
        tops = network.select(sets, node.count - 1)
        results = [
            f"from_key(IS_NAN({top}) ? {top} : {k})" for k, top in zip(chosen, tops, strict=True)
        ]
        return statements + network.statements(chosen + tops), results
    return statements + network.statements(chosen), [f"from_key({k} - (key){lift})" for k in chosen]


class BinKernel(Kernel):
    """This kernel takes the mean of each bin of elements along one axis."""

    name = "bin"

    def __init__(self, context: KernelContext, node: Bin) -> None:
        self._node = node
        self._axes = kernel_axes(node.shape, [node.axis])
        self.source = text.render(
            "bin.cl",
            operation=node.operation,
            item=text.value_type(node.inputs[0].dtype),
            real=text.value_type(node.dtype),
            rank=len(self._axes),
            axis=self._axes.index(node.axis),
            scale=text.literal(node.dtype.type(headroom(node.factor))),
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        node, (source,) = self._node, operands
        span, lengths = out.region[node.axis], out.lengths(self._axes)
        available = min(span.stop * node.factor, node.inputs[0].shape[node.axis])
        geometry = packed(
            *lengths,
            *out.words(self._axes),
            *source.seen_from(out.region, node.links(0)).words(self._axes),
            node.factor,
            source.strides[node.axis],
            available - span.start * node.factor,
        )
        arguments: Arguments = [geometry, out.buffer, source.buffer]
        return [Launch(arguments, launch_size(lengths), 8 * node.factor, 256)]
