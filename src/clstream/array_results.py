"""These methods of `Array` run or plan a job. A conversion, such as `float(x)`, runs one too."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError, UnsupportedError, suggestion
from clstream.graph.nodes import Node
from clstream.graph.regions import Shape

if TYPE_CHECKING:
    from clstream.planning.summary import Plan
    from clstream.runtime.reporting.report import Report

_OUTPUT_KEYWORDS = (
    "dtype",
    "chunks",
    "shards",
    "compression",
    "level",
    "shuffle",
    "fill_value",
    "attrs",
    "file_attrs",
    "ome_version",
    "pyramid_levels",
    "start",
)
_converter: ContextVar[Callable[[Any], Any] | None] = ContextVar("converter", default=None)


class ArrayResults:
    """This base class of `Array` holds the methods that run or plan a job.

    Each takes a job's options as keywords, such as `device="gpu"` or `device_memory="2GiB"`.
    """

    _node: Node

    @property
    def shape(self) -> Shape:
        raise NotImplementedError

    def compute(self, **options: Any) -> NDArray[Any]:
        """Run the steps, and return the whole result as a NumPy array or scalar.

        The result must fit in memory. Use `store` for one that does not.

        >>> (cs.asarray([1, 2]) * 3).compute(device_memory="1MiB").tolist()
        [3, 6]
        """
        from clstream import api

        result: NDArray[Any] = api.compute(self, **options)[0]
        return result

    def store(self, target: Any, **keywords: Any) -> "Report":
        """Stream the result to a location or an open array, and return a report.

        >>> cs.asarray(np.ones((8, 8), "uint8")).store("x.h5::/x", dtype="uint16").bytes_written
        128
        """
        from clstream import api
        from clstream.options import Options

        for name in keywords.keys() - {*_OUTPUT_KEYWORDS, *Options.model_fields}:
            hint = suggestion(name, [*_OUTPUT_KEYWORDS, *Options.model_fields])
            raise InputError(f"store has no setting or option '{name}'.{hint}")
        settings = {name: keywords.pop(name) for name in _OUTPUT_KEYWORDS if name in keywords}
        return api.store(api.Output(self, target, **settings), **keywords)

    def plan(self, **options: Any) -> "Plan":
        """Return the plan of the job that `compute` runs. This reads no data.

        >>> (cs.asarray([1, 2]) * 3).plan().passes
        1
        """
        from clstream import api

        return api.plan(self, **options)

    def to_dask(self, chunks: Any = None, **options: Any) -> Any:
        """Return a lazy dask array whose tasks run the steps on the device.

        >>> cs.asarray(np.arange(4)).to_dask(chunks=2).chunks
        ((2, 2),)
        """
        from clstream import api

        return api.to_dask(self, chunks, **options)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        compute = _converter.get()
        return np.asarray(compute(self) if compute else self.compute(), dtype)

    def __float__(self) -> float:
        return float(self._single_value())

    def __complex__(self) -> complex:
        return complex(self._single_value())

    def __int__(self) -> int:
        return int(self._single_value())

    def __index__(self) -> int:
        if self._node.ndim or self._node.dtype.kind not in "iu":
            raise UnsupportedError(f"{self!r} is not a single whole number.")
        return int(self)

    def _single_value(self) -> Any:
        if set(self.shape) - {1}:
            raise UnsupportedError(
                f"An array of shape {self.shape} is not a single number. Pick one element, or call "
                "compute() for all of them."
            )
        return np.asarray(self).item()

    def __bool__(self) -> NoReturn:
        raise UnsupportedError(
            "A lazy array is neither true nor false. Combine masks with &, | and ~, or compute a "
            "value first: x.any().compute(), or int(count)."
        )


@contextmanager
def converting_with(compute: Callable[[Any], Any]) -> Iterator[None]:
    """Let `compute` compute every array that is converted to NumPy inside this context."""
    token = _converter.set(compute)
    try:
        yield
    finally:
        _converter.reset(token)
