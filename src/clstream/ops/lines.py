"""These are SciPy's filters along one axis. Each is the general filter with one entry in `axes`."""

from typing import Any

from clstream.array import Array
from clstream.errors import WindowError
from clstream.graph.builders.arguments import finite_number
from clstream.ops.linear import gaussian_filter, uniform_filter
from clstream.ops.placement import parse_sizes
from clstream.ops.ranks import maximum_filter, minimum_filter
from clstream.ops.registry import operation

_register = operation("filters")


@_register
def gaussian_filter1d(
    input: Any,
    sigma: float,
    axis: int | str = -1,
    order: int = 0,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    truncate: float = 4.0,
    radius: int | None = None,
    skipna: bool = False,
) -> Array:
    """Apply `gaussian_filter` along one axis. Unlike in SciPy, integers give float32.

    >>> cs.gaussian_filter1d([[0, 0, 100, 0, 0]], sigma=1).compute().round()
    array([[ 6., 24., 40., 24.,  6.]], dtype=float32)
    """
    if finite_number(sigma, "sigma") <= 0:
        raise WindowError(f"sigma must be more than 0, not {sigma}.")
    edges: dict[str, Any] = {"mode": mode, "cval": cval, "truncate": truncate, "radius": radius}
    return gaussian_filter(input, sigma, order, axes=[axis], skipna=skipna, **edges)


@_register
def uniform_filter1d(
    input: Any,
    size: int,
    axis: int | str = -1,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    skipna: bool = False,
) -> Array:
    """Apply `uniform_filter` along one axis. Unlike in SciPy, integers give float32, and NaN
    reaches only the windows that hold it.

    >>> cs.uniform_filter1d([[3, 6, 0]], 3).compute()
    array([[4., 3., 2.]], dtype=float32)
    """
    return uniform_filter(input, skipna=skipna, **_parse_window(size, axis, mode, cval, origin))


@_register
def minimum_filter1d(
    input: Any,
    size: int,
    axis: int | str = -1,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Array:
    """Apply `minimum_filter` along one axis. Unlike in SciPy, a window that holds NaN gives NaN.

    >>> cs.minimum_filter1d([[5, 1, 4, 6]], 3).compute().tolist()
    [[1, 1, 1, 4]]
    """
    return minimum_filter(input, **_parse_window(size, axis, mode, cval, origin))


@_register
def maximum_filter1d(
    input: Any,
    size: int,
    axis: int | str = -1,
    *,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
) -> Array:
    """Apply `maximum_filter` along one axis. Unlike in SciPy, a window that holds NaN gives NaN.

    >>> cs.maximum_filter1d([[5, 1, 4, 6]], 3).compute().tolist()
    [[5, 5, 6, 6]]
    """
    return maximum_filter(input, **_parse_window(size, axis, mode, cval, origin))


def _parse_window(size: Any, axis: Any, mode: Any, cval: Any, origin: Any) -> dict[str, Any]:
    sizes = parse_sizes(size, (0,), least=1)
    return {"size": sizes, "axes": [axis], "mode": mode, "cval": cval, "origin": origin}
