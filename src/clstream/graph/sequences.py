"""Evenly spaced numbers are a source, so there can be more of them than memory holds."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.graph.fingerprint import digest
from clstream.graph.io import Cache, Reader, Source, Task
from clstream.graph.nodes import DType, Node, read
from clstream.graph.regions import Region, cut, part_of

_SLAB = 1 << 18


@dataclass(frozen=True, eq=False, kw_only=True)
class SequenceSource(Source):
    """Element `i` is `start + i * step`, exactly for integers and in `float64` otherwise."""

    start: float
    step: float
    last: float
    """The last element, which rounding must not move."""

    def open(self, cache: Cache) -> AbstractContextManager[Reader]:
        return nullcontext(self)

    def read(self, region: Region, out: NDArray[Any]) -> list[Task]:
        return [partial(self._fill, p[0], part_of(out, p, region)) for p in cut(region, (_SLAB,))]

    def _fill(self, span: range, out: NDArray[Any]) -> None:
        positions = np.arange(span.start, span.stop, dtype=np.uint64)
        if isinstance(self.start, int) and isinstance(self.step, int):
            out[...] = positions * (self.step % 2**64) + self.start % 2**64
            return
        values = positions * self.step + self.start
        values[positions == self.shape[0] - 1] = self.last
        out[...] = values if self.dtype.kind in "fc" else np.floor(values)


def sequence(name: str, start: float, step: float, last: float, count: int, dtype: DType) -> Node:
    token = digest("sequence", start, step, last, count, dtype)
    described: dict[str, Any] = {"name": name, "shape": (count,), "dtype": dtype, "token": token}
    return read(SequenceSource(**described, route="counted", start=start, step=step, last=last))
