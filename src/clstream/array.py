"""An `Array` is lazy. Its operators and methods build nodes, which a job computes later."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from clstream import summaries
from clstream.array_metadata import ArrayMetadata
from clstream.array_methods import ArrayFunctions, ArrayReductions, Axes
from clstream.array_results import ArrayResults
from clstream.errors import ClstreamError, InputError, NotOfferedError, UnsupportedError
from clstream.graph import late
from clstream.graph.builders import listings, logic, statistics
from clstream.graph.builders.arguments import finite_number, parse_axes
from clstream.graph.builders.indexing import indexed
from clstream.graph.builders.packing import decoded
from clstream.graph.dims import Dims, agreed, broadcast_dims, misplaced_names
from clstream.graph.dtypes import (
    FLOAT32,
    FLOAT64,
    float_type,
    is_inexact,
    parse_dtype,
    part_type,
    single,
)
from clstream.graph.fingerprint import digest
from clstream.graph.io import Source
from clstream.graph.kinds import lookups, maps, views
from clstream.graph.nodes import DType, Node, cautioned, literal, read
from clstream.graph.packing import MISSING, SCALING
from clstream.graph.pickling import Flat, flattened, rebuilt
from clstream.graph.regions import Shape
from clstream.recipes import (
    MOST_NUMBERS,
    OPERATORS,
    Recorded,
    Step,
    as_input,
    begin,
    record_methods,
    recorded,
    ufunc_form,
)
from clstream.replay import Lazy, replayable
from clstream.storage.adapters.open_arrays import is_a
from clstream.storage.metadata import description
from clstream.storage.output.provenance import RECORD, parse_record
from clstream.storage.sources import as_source

LAZY_METHODS = frozenset(
    """astype clip round transpose squeeze swapaxes reshape ravel repeat argsort cumsum sum mean min
    max var std any all count_nonzero argmin argmax median percentile isel sel coordinate
    with_metadata drop_labels conj""".split()  # noqa: SIM905
)
"""A config may call these methods."""

KEEPING_UNITS = ("mean", "min", "max", "nanmean", "nanmin", "nanmax")
"""The result of these reductions has the same units as their input."""

_Binary = Callable[["Array", Any], "Array"]


def _unary(name: str) -> Callable[["Array"], "Array"]:
    return lambda self: elementwise(logic.UFUNCS[name], self)


def _binary(name: str) -> _Binary:
    return lambda self, other: elementwise(logic.UFUNCS[name], self, other)


def _binary_and_reflected(name: str) -> tuple[_Binary, _Binary]:
    return _binary(name), lambda self, other: elementwise(logic.UFUNCS[name], other, self)


class Array(ArrayMetadata, ArrayReductions, ArrayFunctions, ArrayResults, Lazy, Recorded):
    """An Array describes how to compute some values. `open` and `asarray` make one.

    Operators, indexing and methods return new arrays and read no data, until `compute` or `store`
    is called. Unlike a NumPy array, it cannot be changed, and integer results widen to fit.

    >>> x = cs.asarray(np.arange(6, dtype="uint8").reshape(2, 3))
    >>> (x[:, ::-1] - 1).compute()
    array([[ 1,  0, -1],
           [ 4,  3,  2]], dtype=int16)
    """

    def __init__(
        self, node: Node, dims: Dims | None = None, attrs: Mapping[str, Any] | None = None
    ) -> None:
        self._node = node
        self._dims = dims or (None,) * node.ndim
        self._attrs = attrs or {}
        self._found_shape = None if node.has_unknown_length else node.shape

    def _with_node(self, node: Node) -> "Array":
        return Array(node, self._dims, self._attrs)

    def _described(self, dims: Dims, attrs: Mapping[str, Any]) -> "Array":
        return Array(self._node, dims, attrs)

    def _sized(self) -> "Array":
        if not self._node.has_unknown_length:
            return self
        return self._with_node(late.with_shape(self._node, self.shape))

    @property
    def shape(self) -> Shape:
        """The length of each axis. If one depends on the data, asking computes it at once."""
        if self._found_shape is None:
            self._found_shape = tuple(np.asarray(Array(late.real_shape(self._node))).tolist())
        return self._found_shape

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._node.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._node.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._sized()._node.size

    @property
    def nbytes(self) -> int:
        """The size of the whole result, in bytes."""
        return self._sized()._node.nbytes

    __add__, __radd__ = _binary_and_reflected("add")
    __sub__, __rsub__ = _binary_and_reflected("subtract")
    __mul__, __rmul__ = _binary_and_reflected("multiply")
    __truediv__, __rtruediv__ = _binary_and_reflected("divide")
    __floordiv__, __rfloordiv__ = _binary_and_reflected("floor_divide")
    __mod__, __rmod__ = _binary_and_reflected("remainder")
    __pow__, __rpow__ = _binary_and_reflected("power")
    __lshift__, __rlshift__ = _binary_and_reflected("left_shift")
    __rshift__, __rrshift__ = _binary_and_reflected("right_shift")
    __and__, __rand__ = _binary_and_reflected("bitwise_and")
    __or__, __ror__ = _binary_and_reflected("bitwise_or")
    __xor__, __rxor__ = _binary_and_reflected("bitwise_xor")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("absolute"), _unary("invert")

    @replayable
    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> "Array":
        """Convert the elements to `dtype`. `copy` has no effect, and is only there to match NumPy.

        Fractions are truncated, as in NumPy. Unlike in NumPy, values out of range are clamped,
        with a warning.

        >>> cs.asarray(np.float32([1.9, 255, -0.4])).astype("uint8").compute().tolist()
        [1, 255, 0]
        """
        return Array(maps.astype(self._node, parse_dtype(dtype)), self._dims, self._meaning)

    def clip(self, min: ArrayLike | None = None, max: ArrayLike | None = None) -> "Array":
        """Limit each element to a range. Each end is a number, an array, or None for no limit.

        >>> cs.asarray([1, 5, 9]).clip(2, 6).compute().tolist()
        [2, 5, 6]
        """
        if min is None or max is None:
            x = self if min is None else elementwise(logic.maximum, self, min)
            return x if max is None else elementwise(logic.minimum, x, max)
        return elementwise(logic.clip, self, min, max)

    def __getitem__(self, index: Any) -> "Array":
        if isinstance(index, Array) and index.ndim == 1 and self._node.shape[:1] == (late.UNKNOWN,):
            # Keep the index lazy. `_index` computes a one-dimensional index at once.
            if index.dtype.kind == "b":
                rows = listings.rows_where(self._node, index._node)
                return Array(rows, (None, *self._dims[1:]), self._attrs)
            if index.dtype.kind in "iu" and self.ndim == 1:
                return self._index(index[None])[0]
        return self._index(index)

    @replayable
    def _index(self, index: Any) -> "Array":
        items = index if isinstance(index, tuple) else (index,)
        if self.ndim == len(items) == 1 and getattr(items[0], "ndim", 0) > 1:
            at = asarray(items[0])
            if at.dtype.kind in "iu":
                return Array(lookups.take(self._node, at._node), at._dims)
        return Array(*indexed(self._node, self._dims, items), self._attrs)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise UnsupportedError("An Array is immutable. Make a new one: where(condition, value, x).")

    def __len__(self) -> int:
        if not self.shape:
            raise UnsupportedError("A single number has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator["Array"]:
        return (self[position] for position in range(len(self)))

    @replayable
    def transpose(self, *axes: Axes) -> "Array":
        """Put the axes in the order given, one by one or as a sequence. By default, reverse them.

        >>> cs.asarray(np.zeros((2, 3, 4))).transpose(1, 0, 2).shape
        (3, 2, 4)
        """
        given = axes[0] if len(axes) == 1 else axes or None
        order = parse_axes(given, self._dims)[:: -1 if given is None else 1]
        if len(order) != self.ndim:
            raise InputError(f"transpose needs each of the {self.ndim} axes once, not {order}.")
        dims = tuple(self._dims[axis] for axis in order)
        return Array(views.transpose(self._node, order), dims, self._attrs)

    @property
    def T(self) -> "Array":
        """The array with its axes reversed."""
        return self.transpose()

    def squeeze(self, axis: Axes = None) -> "Array":
        """Remove the axes of length 1, or only those of them that `axis` names.

        >>> cs.asarray(np.zeros((1, 3, 1))).squeeze(0).shape
        (3, 1)
        """
        axes = parse_axes(axis, self._dims)
        if axis is not None and any(self.shape[a] != 1 for a in axes):
            raise InputError(f"squeeze takes axes of length 1, not {axis} of shape {self.shape}.")
        return self[
            tuple(0 if n == 1 and a in axes else slice(n) for a, n in enumerate(self.shape))
        ]

    def _reduce(self, name: str, axis: Axes, keepdims: bool, ddof: float = 0) -> "Array":
        return reduced(name, self, axis, keepdims, ddof)

    def _rank(self, name: str, q: ArrayLike, axis: Axes, method: str, keepdims: bool) -> "Array":
        return ranked(name, self, q, axis, method, keepdims)

    def _apply(self, function: str, *args: Any, **keywords: Any) -> "Array":
        from clstream.ops.registry import VOCABULARY

        result: Array = VOCABULARY[function](self, *args, **keywords)
        return result

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> "Array":
        name = ufunc.__name__
        if method != "__call__" or name not in logic.UFUNCS:
            raise not_offered(name if method == "__call__" else f"{name}.{method}")
        if keywords:
            raise not_offered(f"{name} with {', '.join(keywords)}=")
        return recorded(ufunc_form(name))(partial(elementwise, logic.UFUNCS[name]))(*inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        from clstream.ops.registry import call_for_numpy

        return call_for_numpy(function, args, keywords)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name == "variable":
                return _Positional(self._node, self._dims, self._attrs)
            if name[0] != "_" and name in dir(np.ndarray):
                raise not_offered(f".{name}")
            return object.__getattribute__(self, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (flattened(self._node), self._dims, self._attrs)

    def __dask_tokenize__(self) -> tuple[str, str]:
        dims = [d and (d.name, d.coordinates, repr(d.attrs), d.spacing) for d in self._dims]
        return "clstream.Array", digest(self._node, dims, repr(self._attrs))

    def __repr__(self) -> str:
        return summaries.as_text(self._node, self._dims)

    def _repr_html_(self) -> str:
        return summaries.as_html(self._node, self._dims)


record_methods(Array, [*OPERATORS, *LAZY_METHODS - {"coordinate"}, "T", "real", "imag"])


class _Positional(Array):
    """This array hides its `dims`, so that xarray does not mistake it for an `xarray.Variable`.

    xarray gets it when it asks an operand for its `variable`.
    """

    @property
    def dims(self) -> NoReturn:
        raise AttributeError("dims")


def _unpickled(flat: Flat, dims: Dims, attrs: Mapping[str, Any] | None = None) -> Array:
    return Array(rebuilt(flat), dims, attrs)


def not_offered(what: str) -> UnsupportedError:
    return (NotOfferedError if what.startswith(".") else UnsupportedError)(
        f"NumPy's {what} is not offered on a lazy array. `clstream ops` lists what is; "
        "x.compute() gives a NumPy array, and x.to_dask() a dask one."
    )


def asarray(obj: Any, *, decode: bool = True) -> Array:
    """Return a lazy array on another library's array, on a list or on a number.

    Unlike NumPy's, it loads no large array.

    >>> cs.asarray(np.zeros((2, 512), "uint16"))
    <clstream.Array (2, 512) uint16, 2 KiB>
    """
    if isinstance(obj, Array):
        return obj
    if is_a(obj, "xarray", "DataArray") and isinstance(inner := obj.variable._data, Array):
        return _unwrap(obj, inner, decode)
    if isinstance(obj, np.generic) or (type(obj) is np.ndarray and not obj.shape):
        return Array(literal(np.array(obj, parse_dtype(obj.dtype))))
    if isinstance(obj, int | float | complex):
        return Array(maps.number(obj))
    if isinstance(obj, list | tuple) and any(isinstance(x, Array) and x.ndim for x in obj):
        name = obj[0]._node.name if type(obj) is tuple and isinstance(obj[0], Array) else ""
        if name in ("label", "relabel_sequential"):
            raise UnsupportedError(f"{name} gives several results. The labels are {name}(...)[0].")
        raise UnsupportedError("A list of lazy arrays is not an array. Write stack([a, b]).")
    x = from_source(source := as_source(obj), decode)
    if isinstance(obj, np.ndarray | list | tuple) and x.size <= MOST_NUMBERS:
        begin(x, Step("astype({0}, {1})", (np.array(obj).astype(object), x.dtype)))
    else:
        begin(x, as_input(source.name if source.durable and source.files else f"<{source.name}>"))
    return x


def from_source(source: Source, decode: bool) -> Array:
    attrs = {name: value for name, value in source.description.items() if name != RECORD}
    if decode:
        x = Array(*decoded(source), {k: v for k, v in attrs.items() if k not in source.attrs})
    else:
        x = Array(read(source), source.dims, attrs)
    # HDF5 and plain Zarr have no place for a spacing, so an output keeps it in its record.
    record = parse_record(source.description.get(RECORD))
    if len(spacing := record.get("spacing") or ()) == x.ndim and not x.spacing and spacing:
        x._dims = x.with_metadata(spacing=spacing, spacing_units=record["spacing_units"])._dims
    return x


def _unwrap(data_array: Any, inner: Array, decode: bool) -> Array:
    """Take a lazy array back from xarray, which has kept its names and coordinates."""
    from clstream.storage.adapters.xarray_source import dims_of

    if decode and not data_array.attrs.keys().isdisjoint((*SCALING, *MISSING)):
        return from_source(as_source(data_array), decode)
    kept = (dim and replace(dim.unnamed(), auxiliaries=dim.auxiliaries) for dim in inner._dims)
    dims = tuple(dim and dim.checked() for dim in map(agreed, kept, dims_of(data_array)))
    return Array(inner._node, dims, description(data_array.attrs))


def as_numpy(values: Any, what: str) -> NDArray[Any]:
    """Return a small parameter as a NumPy array. A lazy one is computed at once."""
    try:
        array = np.asarray(values)
    except ClstreamError:
        raise
    except ValueError:
        raise InputError(f"{what} must have rows of equal length.") from None
    if array.dtype.kind not in "biuf":
        raise UnsupportedError(f"{what} must hold real numbers, not {values!r:.60}.")
    return array


def operand(value: Any) -> Array:
    """Return an operand as an array. A NumPy scalar is treated as a Python number."""
    if isinstance(value, np.generic) or (type(value) is np.ndarray and not value.shape):
        parse_dtype(value.dtype)
        value = value.item()
    return asarray(value)


@replayable
def elementwise(build: Callable[..., Node], *values: Any) -> Array:
    """Call `build` on the operands' nodes. The result has the dimensions that they agree on."""
    operands = [operand(value) for value in values]
    nodes = [_as_single_number(x._node) for x in operands]
    node = build(*nodes)
    # Python's floats have no type of their own, even in a list.
    lists = [i for i, value in enumerate(values) if isinstance(value, list | tuple)]
    typed = [x for i, x in enumerate(nodes) if x.shape and i not in lists]
    if lists and typed and float_type(*typed) == FLOAT32 and any(map(is_inexact, [node, *typed])):
        for i in lists:
            if is_inexact(nodes[i]):
                nodes[i] = asarray(np.asarray(values[i], single(nodes[i].dtype)))._node
        node = build(*nodes)
    if missing := max(x.ndim for x in operands) - node.ndim:
        node = views.with_new_axes(node, range(missing))
    node = cautioned(node, misplaced_names([x._dims for x in operands]))
    return Array(node, broadcast_dims([(x.shape, x._dims) for x in operands], node.shape))


def _as_single_number(x: Node) -> Node:
    """Remove the axes that `keepdims` gave a single number, so that it widens no other operand."""
    is_double = part_type(x.dtype) == FLOAT64
    is_kept = is_double and x.size == 1 and x.name == "view" and not x.inputs[0].shape
    return x.inputs[0] if is_kept else x


@replayable
def reduced(name: str, a: Any, axis: Any, keepdims: bool, ddof: Any = 0) -> Array:
    x = asarray(a)
    axes = tuple(sorted(parse_axes(axis, x._dims)))
    node = statistics.reduction(name, x._node, axes, finite_number(ddof, "ddof"))
    return without_axes(x, axes, node, keepdims, keeps_units=name in KEEPING_UNITS)


@replayable
def ranked(name: str, a: Any, q: Any, axis: Any, method: str, keepdims: bool) -> Array:
    x = asarray(a)
    axes = tuple(sorted(parse_axes(axis, x._dims)))
    node = statistics.percentiles(name, x._node, axes, as_numpy(q, "q"), method)
    return without_axes(x, axes, node, keepdims, keeps_units=True)


def without_axes(
    x: Array, axes: Shape, node: Node, keepdims: bool, *, keeps_units: bool = False
) -> Array:
    """Make the array for `node`, which reduces `axes` of `x`. Any new axes come first."""
    added = node.ndim - (x.ndim - len(axes))
    dims = [None if axis in axes else dim for axis, dim in enumerate(x._dims)]
    if keepdims:
        node = views.with_new_axes(node, [added + axis for axis in axes])
    else:
        dims = [dim for axis, dim in enumerate(dims) if axis not in axes]
    return Array(node, (*[None] * added, *dims), x._meaning if keeps_units else None)
