"""xarray uses this kind of `Array` through NumPy's protocols, and computes it in `load`."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xarray.core.indexing import ImplicitToExplicitIndexingAdapter

from clstream.array import LAZY_METHODS, Array
from clstream.graph.nodes import cautioned
from clstream.xarray_bridge import functions, groups

_OPERATORS = "add sub mul truediv floordiv mod pow lshift rshift and or xor".split()  # noqa: SIM905
_SPECIAL = "lt le gt ge eq ne neg pos abs invert array_ufunc".split()  # noqa: SIM905
_METHODS = LAZY_METHODS - {"astype"}
_BY_POSITION = (
    "a DataArray and a lazy array were lined up by position, whatever their names and coordinates. "
    "Use to_xarray() on both, or drop_labels() if this is meant."
)


class DuckArray(Array, ImplicitToExplicitIndexingAdapter):
    """A DataArray holds this kind of `Array`. Every operation on it returns another one.

    xarray computes an array in `load` if it has chunks, or if it has this second base class. With
    chunks, xarray gives its groups to flox, which knows only NumPy, dask and cubed.
    """

    _origin: groups.Origin | None = None

    def get_duck_array(self) -> NDArray[Any]:
        return np.asarray(self)

    @property
    def real(self) -> Any:
        return _as_duck(super().real) if self.dtype.kind == "c" else self

    @property
    def imag(self) -> Any:
        return _as_duck(super().imag)

    def __getitem__(self, index: Any) -> Any:
        return _apply("__getitem__", functions.get_item, (self, index), {})

    def astype(self, dtype: Any, *, copy: bool = True) -> Any:
        # xarray asks for objects where a mask has to hold NaN.
        return _apply("astype", Array.astype, (self, "f4" if dtype == np.dtype("O") else dtype), {})

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        is_along_first = function in (np.concatenate, np.stack) and args[1:] in ((), (0,))
        if is_along_first and keywords in ({}, {"axis": 0}):
            parts = [x[None] if function is np.stack else x for x in args[0]]
            origins = [getattr(part, "_origin", None) for part in parts]
            if (joined := groups.join(origins)) is not None:
                return DuckArray(joined, (None, *parts[0]._dims[1:]))
        return _apply(function.__name__, partial(functions.call, function), args, keywords)

    def __bool__(self) -> Any:
        return bool(self._single_value())

    def __deepcopy__(self, memo: Any) -> "DuckArray":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _as_duck, (_plain(self),)


def _as_duck(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_as_duck, value))
    return DuckArray(value._node, value._dims) if isinstance(value, Array) else value


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_plain, value))
    return value._with_node(value._node) if isinstance(value, DuckArray) else value


def _apply(name: str, function: Callable[..., Any], args: Any, keywords: Any) -> Any:
    call, operands = partial(function, **keywords), _plain(args)
    result = _as_duck(call(*operands))
    if isinstance(result, DuckArray):
        if any(isinstance(x, Array) and any(d and d.name for d in x._dims) for x in args):
            node = cautioned(result._node, [_BY_POSITION])
            result = DuckArray(node, tuple(dim and dim.unnamed() for dim in result._dims))
        origins = [getattr(x, "_origin", None) for x in args]
        result._origin = groups.origin_of(name, call, operands, origins, keywords, result)
    return result


def _wrap_method(name: str) -> Callable[..., Any]:
    @wraps(method := getattr(Array, name))
    def call(*args: Any, **keywords: Any) -> Any:
        return _apply(name, method, args, keywords)

    return call


for _name in (*_OPERATORS, *(f"r{name}" for name in _OPERATORS), *_SPECIAL, *_METHODS):
    _name = _name if _name in LAZY_METHODS else f"__{_name}__"
    setattr(DuckArray, _name, _wrap_method(_name))
