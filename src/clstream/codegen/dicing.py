"""These kernels cut a result into its sink's chunks, and make a tile from a source's chunks."""

from collections.abc import Sequence
from typing import Any

from clstream.codegen import text
from clstream.codegen.kernel import Command, Kernel, KernelContext, Launch, launch_size, packed
from clstream.codegen.placement import Placed, kernel_axes
from clstream.graph.kinds.dicing import Diced
from clstream.graph.regions import dense_strides, shape_of
from clstream.planning.steps import BufferName, cache_of


class DiceKernel(Kernel):
    """This kernel cuts a result into chunks. One program serves all types of the same size."""

    name = "dice"

    def __init__(self, context: KernelContext, node: Diced) -> None:
        self._node, self._axes = node, kernel_axes(node.padded(node.shape))
        self.source = text.render(
            "dice.cl",
            rank=len(self._axes),
            bits=text.bits_type(node.dtype),
            shuffle=node.dicing.shuffle,
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        return [self.launch_dice(out, operands[0], out.buffer)]

    def launch_dice(self, out: Placed, result: Placed, into: BufferName) -> Launch:
        node, tile = self._node, shape_of(out.region)
        lengths, filled, chunk = (
            [1 if axis is None else shape[axis] for axis in self._axes]
            for shape in (node.padded(tile), tile, node.dicing.chunks)
        )
        geometry = packed(*lengths, *filled, *chunk, *result.words(self._axes))
        return Launch([geometry, into, result.buffer], launch_size(lengths), 64, 256)


class UndiceKernel(Kernel):
    """This kernel fills a load from the chunks in its cache."""

    name = "undice"

    def __init__(self, context: KernelContext) -> None:
        source, counts = context.step.source, context.step.cached
        assert source and source.dicing and counts
        chunks, shuffle, _ = source.dicing
        self._axes = kernel_axes(source.shape)
        self._chunk_bytes = source.chunk_bytes
        # A position repeats with the cache, or with the array if the cache holds the whole axis.
        axes = zip(counts, chunks, source.shape, strict=True)
        self._periods = tuple(min(count * size, length) for count, size, length in axes)
        self._shapes = self._periods, chunks, dense_strides(chunks), dense_strides(counts)
        self.source = text.render(
            "undice.cl",
            rank=len(self._axes),
            bits=text.bits_type(source.dtype),
            shuffle=shuffle,
            is_bool=source.dtype.kind == "b",
        )

    def commands(self, out: Placed, operands: Sequence[Any]) -> list[Command]:
        lengths, spans = out.lengths(self._axes), zip(out.region, self._periods, strict=True)
        starts = tuple(span.start % period for span, period in spans)
        words = [0 if axis is None else starts[axis] for axis in self._axes]
        words += [1 if a is None else shape[a] for shape in self._shapes for a in self._axes]
        geometry = packed(*lengths, *words, self._chunk_bytes)
        return [Launch([geometry, out.buffer, cache_of(out.buffer)], launch_size(lengths), 64, 256)]
