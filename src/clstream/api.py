"""These public functions run or plan jobs. An `Output` tells them where a result goes."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from clstream.array import Array, asarray
from clstream.errors import InputError, UnsupportedError, warn
from clstream.graph.builders.objects import numbered_within
from clstream.graph.dtypes import fitted, parse_dtype
from clstream.graph.input_chunks import chunks_of_same_shape, chunks_through_views
from clstream.graph.io import Sink
from clstream.graph.kinds.maps import stored_as
from clstream.graph.late import GUESSED_LENGTH
from clstream.graph.nodes import DType, Node
from clstream.graph.regions import Shape
from clstream.planning.summary import Plan
from clstream.recipes import recipe, step_of
from clstream.replay import replayable
from clstream.runtime.reporting.report import Report
from clstream.table import Table, as_columns

if TYPE_CHECKING:
    from clstream.execute import Job
    from clstream.options import Options
    from clstream.unsized import UnsizedJob

    AnyJob = Job | UnsizedJob


class Output:
    """An Output says where one result goes, and how it is stored. `store` and `plan` take it.

    >>> x = cs.asarray(np.array([0.4, 1.6, 254.7], "float32"))
    >>> report = cs.store(cs.Output(x, "small.npy", dtype="uint8"))
    >>> np.load("small.npy")
    array([  0,   2, 255], dtype=uint8)
    """

    def __init__(
        self,
        array: Any,
        target: Any,
        *,
        dtype: DTypeLike | None = None,
        chunks: int | Sequence[int] | None = None,
        shards: int | Sequence[int] | None = None,
        compression: str | None = None,
        level: int | None = None,
        shuffle: bool = True,
        fill_value: float | None = None,
        attrs: Mapping[str, Any] | None = None,
        file_attrs: Mapping[str, Any] | None = None,
        ome_version: str | None = None,
        pyramid_levels: int | None = None,
        start: int | None = None,
    ) -> None:
        from clstream.storage.csv.sink import csv_sink
        from clstream.storage.sinks import make_sink, target_dtype

        self._released_sink: Callable[[], Sink] | None = None
        layout: dict[str, Any] = {
            "chunks": chunks,
            "shards": shards,
            "compression": compression,
            "level": level,
        }
        added: dict[str, Any] = {"attrs": attrs, "file_attrs": file_attrs, "start": start}
        added |= {"ome_version": ome_version, "pyramid_levels": pyramid_levels}
        if isinstance(array, Table):
            if any(x is not None for x in (dtype, fill_value, *layout.values(), *added.values())):
                raise InputError("A table is stored as plain text. Leave out the other settings.")
            self._node: Node = array._rows._node
            self._history: dict[str, Any] = {"recipe": recipe(step_of(array))}
            self._sink: Sink = csv_sink(target, self._node.dtype, self._history)
            return
        x, own = asarray(array), target_dtype(target)
        stored = parse_dtype(next(t for t in (dtype, own, x.dtype) if t is not None))
        if fill_value is not None:
            fill_value = fitted(fill_value, stored, "fill_value")
        self._node = _convert(x, stored, fill_value)._node
        layout |= {"shuffle": shuffle, "fill_value": fill_value}
        plain = partial(make_sink, target, shape=x._node.shape, dtype=stored, **layout)
        settings = {k: v for k, v in {**layout, **added}.items() if v is not None}
        self._history = _history(x, {"dtype": stored.name, **settings})
        own_attrs = x._attrs if stored == x.dtype else x._meaning
        sink_like = partial(
            plain, dims=x._dims, own_attrs=own_attrs, history=self._history, **added
        )
        if self._node.has_unknown_length:
            self._sink_of: Callable[[Shape], Sink] = lambda shape: sink_like(shape=shape)
            guess = tuple(GUESSED_LENGTH if length < 0 else length for length in self._node.shape)
            self._sink = self._sink_of(getattr(target, "shape", guess))
            return
        same_shape = chunks_of_same_shape(x._node)
        self._sink = sink_like(like_chunks=same_shape or chunks_through_views(x._node))
        if self._sink.path and all(setting is None for setting in added.values()):
            dims = tuple(dim and dim.as_released() for dim in x._dims)
            self._released_sink = partial(
                plain, dims=dims, like_chunks=same_shape, is_released=True
            )

    def _sink_for(self, options: "Options") -> Sink:
        """Keep the layout that release 0.1.0 chose, if it began this output."""
        from clstream.runtime.resume.earlier_work import has_work

        with suppress(InputError):  # Release 0.1.0 refused these settings.
            old = self._released_sink() if self._released_sink else self._sink
            if old.token != self._sink.token and has_work(self._node, old, options.overwrite):
                return old
        return self._sink

    def __repr__(self) -> str:
        return f"<clstream.Output {self._sink.name} {self._node.shape} {self._sink.dtype}>"


def _history(x: Array, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the recipe and the spacing, which go into an output's record."""
    history: dict[str, Any] = {"recipe": {**recipe(step_of(x)), "settings": settings}}
    return history | ({"spacing": x.spacing, "spacing_units": x.spacing_units} if x.spacing else {})


@replayable
def _convert(x: Array, dtype: DType, fill_value: Any) -> Array:
    return Array(stored_as(numbered_within(x._node, dtype), dtype, fill_value))


def compute(*arrays: Any, **options: Any) -> tuple[Any, ...]:
    """Compute lazy arrays in one job, and return a tuple with a NumPy result for each.

    The arrays share reads and passes where their shapes allow. A `Table` gives its columns.

    >>> x = cs.asarray(np.arange(5))
    >>> cs.compute(x.min(), x.max())
    (np.int64(0), np.int64(4))
    """
    if any(isinstance(array, Output) for array in arrays):
        raise UnsupportedError("compute takes arrays. An Output goes to store.")
    values = {str(position): array for position, array in enumerate(arrays)}
    if options.get("device") == "all" and options.get("scheduler") is None:
        # The results come to this process anyway, so workers only add copies.
        options["device"] = "auto"
    results = zip(
        arrays, _run(job([], values, _parse_options(options))).values.values(), strict=True
    )
    return tuple(as_columns(result) if isinstance(x, Table) else result for x, result in results)


def store(*outputs: Output, **options: Any) -> Report:
    """Stream the outputs to their targets in one job, and return a report.

    An interrupted job continues where it stopped, and a finished one is not done again. With
    `overwrite=True`, a target that holds something else is replaced.

    >>> cs.store(cs.Output(np.ones((8, 8), "uint8"), "ones.h5::/data")).bytes_written
    64
    """
    if not outputs or not all(isinstance(output, Output) for output in outputs):
        raise InputError("store takes one or more Outputs: cs.store(cs.Output(x, 'out.h5::/x')).")
    return _run(job(outputs, {}, _parse_options(options)))


def plan(*outputs_or_arrays: Any, **options: Any) -> Plan:
    """Make the same checks as `store` or `compute`, and return the job's plan.

    It writes nothing.

    >>> x = cs.asarray(np.arange(5))
    >>> cs.plan(x - x.mean()).passes
    2
    """
    outputs = [item for item in outputs_or_arrays if isinstance(item, Output)]
    arrays = {str(i): x for i, x in enumerate(outputs_or_arrays) if not isinstance(x, Output)}
    return job(outputs, arrays, _parse_options(options)).plan()


def to_dask(array: Any, chunks: Any = None, **options: Any) -> Any:
    from clstream.cluster.dask_graph.graphs import as_dask_array

    return as_dask_array(array._node, chunks, _parse_options(options))


def job(outputs: Sequence[Output], values: Mapping[str, Any], options: "Options") -> "AnyJob":
    """Make the job that stores `outputs` and computes `values`. It has not run yet."""
    from clstream.execute import Job
    from clstream.unsized import UnsizedJob, UnsizedOutput

    arrays = (x._rows if isinstance(x, Table) else asarray(x) for x in values.values())
    nodes = {name: x._node for name, x in zip(values, arrays, strict=True)}
    sized = [(x._node, x._sink_for(options)) for x in outputs if not x._node.has_unknown_length]
    unsized = [
        UnsizedOutput(x._node, x._sink, x._sink_of) for x in outputs if x._node.has_unknown_length
    ]
    return UnsizedJob(sized, unsized, nodes, options) if unsized else Job(sized, nodes, options)


def _parse_options(keywords: dict[str, Any]) -> "Options":
    from clstream.options import parse_options

    return parse_options(keywords)


def _run(job: "AnyJob") -> Report:
    report = job.run()
    for text in report.warnings:
        warn(text)
    return report
