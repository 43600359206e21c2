"""This module has the spline filters, and the settings of every function that interpolates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from clstream.array import Array, asarray
from clstream.errors import InputError, suggestion
from clstream.graph.builders import splines
from clstream.graph.builders.arguments import parse_axis, whole_number
from clstream.graph.dtypes import fitted, float_type, is_complex, part_type
from clstream.graph.kinds.maps import by_parts, cast, number, widened
from clstream.graph.nodes import DType, Node, cautioned
from clstream.graph.sampling import Mode
from clstream.ops.padding import pad
from clstream.ops.registry import operation

_register = operation("resampling")

_MODES: dict[str, Any] = {mode: mode for mode in get_args(Mode)} | {"grid-mirror": "reflect"}
# As in SciPy, these two modes extend the array by this much before it is filtered.
_PADDING, _PADDED = 12, {"nearest": "edge", "grid-constant": "constant"}
_SPREAD_CVAL = (
    "in mode 'grid-constant', an order above 1 spreads a cval that is not finite into the array. "
    "Use mode 'constant', or order 1."
)


@dataclass(frozen=True)
class Spline:
    """A spline holds SciPy's arguments `order`, `mode`, `cval` and `prefilter`, after their
    checks."""

    order: int
    mode: Mode
    cval: Any
    prefilter: bool

    @classmethod
    def of(cls, order: Any, mode: Any, cval: Any = 0, prefilter: Any = True) -> "Spline":
        if not 0 <= (order := whole_number(order, "order")) <= 5:
            raise InputError(f"order must be from 0 to 5, not {order}.")
        if not isinstance(mode, str) or mode not in _MODES:
            hint = suggestion(f"{mode!s:.40}", _MODES) or f" Use {', '.join(_MODES)}."
            raise InputError(f"There is no mode {mode!r:.40}.{hint}")
        cval = np.asarray(cval).item() if isinstance(cval, Array) and not cval.ndim else cval
        return cls(order, _MODES[mode], cval, bool(prefilter) and order > 1)

    @property
    def padding(self) -> int:
        return _PADDING * (self.prefilter and self.mode in _PADDED)

    def sampled(self, x: Node, axes: Sequence[int], sample: Callable[[Node, Node], Node]) -> Node:
        """Call `sample` with the coefficients along `axes`, and with the value outside."""
        dtype = self.dtype(x)
        outside = fitted(self.cval, dtype, "cval").item()
        edges = iter([outside.real, outside.imag])

        def of_part(part: Node) -> Node:
            edge = next(edges)
            found = sample(self._coefficients(widened(part), axes, edge), number(edge))
            return cast(found, part_type(dtype))

        is_spread = self.prefilter and self.mode == "grid-constant" and not np.isfinite(outside)
        return cautioned(by_parts(of_part, x), [_SPREAD_CVAL] * is_spread)

    def dtype(self, x: Node) -> DType:
        return float_type(x) if self.order and not is_complex(x) else x.dtype

    def _coefficients(self, x: Node, axes: Sequence[int], edge: Any) -> Node:
        if not self.prefilter or not axes:
            return x
        x = splines.counting(x)
        if self.padding:
            widths = dict.fromkeys(axes, self.padding)
            is_constant = self.mode == "grid-constant"
            x, edge = (cast(x, float_type(x)), edge) if is_constant else (x, 0)
            x = pad(Array(x), widths, _PADDED[self.mode], constant_values=edge)._node
        return splines.coefficients(x, tuple(axes), self.order, self.mode)


@_register
def spline_filter(input: Any, order: int = 3, *, mode: str = "mirror") -> Array:
    """Find the coefficients of the spline through the elements, for `prefilter=False`. Unlike in
    SciPy, the result is float32 unless the input is float64.

    >>> cs.spline_filter([0, 3, 0]).compute().round(3)
    array([-3.,  6., -3.], dtype=float32)
    """
    x = asarray(input)
    return _filter_axes(x, range(x.ndim), Spline.of(order, mode))


@_register
def spline_filter1d(input: Any, order: int = 3, axis: Any = -1, *, mode: str = "mirror") -> Array:
    """Apply `spline_filter` along one axis.

    >>> cs.spline_filter1d([[0, 3, 0]]).compute().round(3)
    array([[-3.,  6., -3.]], dtype=float32)
    """
    x = asarray(input)
    return _filter_axes(x, [parse_axis(axis, x._dims)], Spline.of(order, mode))


def _filter_axes(x: Array, axes: Sequence[int], spline: Spline) -> Array:
    def of_part(part: Node) -> Node:
        part = splines.counting(part) if spline.prefilter and axes else part
        return splines.coefficients(part, tuple(axes), spline.order, spline.mode)

    return Array(by_parts(of_part, x._node), x._dims)
