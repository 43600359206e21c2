"""An `Array` has attributes, and its axes have names, coordinates and a spacing."""

from collections.abc import Mapping
from typing import Any, Self

from numpy.typing import NDArray

from clstream.errors import InputError
from clstream.graph.builders import coordinates
from clstream.graph.builders.arguments import parse_axis
from clstream.graph.calendars import is_time
from clstream.graph.dims import UNNAMED, Dims, names_of
from clstream.graph.nodes import Node

_MEANING = ("units", "long_name", "standard_name")


class ArrayMetadata:
    """This base class of `Array` holds its description. None of its methods reads data."""

    _node: Node
    _dims: Dims
    _attrs: Mapping[str, Any]

    def __getitem__(self, index: Any) -> Self:
        raise NotImplementedError

    def _described(self, dims: Dims, attrs: Mapping[str, Any]) -> Self:
        raise NotImplementedError

    @property
    def _meaning(self) -> dict[str, Any]:
        """These attributes stay true for any step that measures the same quantity."""
        return {name: self._attrs[name] for name in _MEANING if name in self._attrs}

    @property
    def dims(self) -> tuple[str, ...] | None:
        """The names of the axes, or None if none has one. An axis without one is `dim_N`."""
        return names_of(self._dims) if any(dim and dim.name for dim in self._dims) else None

    @property
    def attrs(self) -> dict[str, Any]:
        """A copy of the attributes, such as `units`."""
        return dict(self._attrs)

    @property
    def spacing(self) -> tuple[float | None, ...] | None:
        """The distance between elements along each axis, or None if no axis has one."""
        steps = tuple((dim or UNNAMED).spacing or None for dim in self._dims)
        return steps if any(steps) else None

    @property
    def spacing_units(self) -> tuple[str | None, ...] | None:
        """The unit of each axis's `spacing`, or None if no axis has one."""
        units = tuple((dim or UNNAMED).spacing_units for dim in self._dims)
        return units if any(units) else None

    def coordinate(self, name: str | int) -> NDArray[Any]:
        """Return the coordinates of an axis, or a part of its dates, as in "time.month".

        Dates are `datetime64`, or cftime's objects in a calendar that NumPy lacks.

        >>> days = np.arange("2000-01-30", "2000-02-02", dtype="datetime64[D]")
        >>> x = cs.zeros(3).with_metadata(dims=["time"], coords={"time": days})
        >>> x.coordinate("time.month").tolist()
        [1, 1, 2]
        """
        return coordinates.parse_coordinate(name, self._dims)[2]

    def with_metadata(
        self,
        *,
        dims: Any = None,
        coords: Mapping[Any, Any] | None = None,
        attrs: Mapping[str, Any] | None = None,
        spacing: Any = None,
        spacing_units: Any = None,
    ) -> Self:
        """Return the same values with a new description. What is not given stays as it is.

        >>> x = cs.zeros((4, 6)).with_metadata(dims=("y", "x"), spacing=0.5, spacing_units="um")
        >>> x[:, ::2].spacing
        (0.5, 1.0)
        """
        if not isinstance(attrs, Mapping | None):
            raise InputError("attrs maps names to values, as in {'units': 'K'}.")
        shape = self._node.shape
        new = coordinates.described(self._dims, shape, dims, coords, spacing, spacing_units)
        return self._described(new, self._attrs if attrs is None else dict(attrs))

    def drop_labels(self) -> Self:
        """Remove the dimension names and coordinates, so that the array combines by position.

        >>> import xarray as xr
        >>> x = cs.asarray(xr.DataArray([1, 4, 9], {"day": [1, 2, 3]}))
        >>> (x[1:] - x[:-1].drop_labels()).compute().tolist()
        [3, 5]
        """
        return self.with_metadata(dims=[None] * len(self._dims))

    def isel(self, indexers: Mapping[Any, Any] | None = None, /, **named: Any) -> Self:
        """Index axes by name, as in xarray. Each takes a position, a slice or a list.

        >>> x = cs.zeros((5, 4, 3)).with_metadata(dims=("z", "y", "x"))
        >>> x.isel(z=0, x=[2, 0])
        <clstream.Array (y: 4, x: 2) float32, 32 B>
        """
        given = _check_independent({**(indexers or {}), **named})
        by_axis = {parse_axis(name, self._dims): index for name, index in given.items()}
        for axis in sorted(by_axis, reverse=True):
            self = self[(*[slice(None)] * axis, by_axis[axis])]
        return self

    def sel(
        self,
        indexers: Mapping[str, Any] | None = None,
        /,
        *,
        method: str | None = None,
        tolerance: Any = None,
        **named: Any,
    ) -> Self:
        """Index axes by their coordinates, as in xarray. A slice includes both its ends.

        Dates, such as `time="2000-06"`, and a `method` such as "nearest" need xarray.

        >>> x = cs.asarray([5, 7]).with_metadata(dims=["c"], coords={"c": ["DAPI", "GFP"]})
        >>> int(x.sel(c="GFP"))
        7
        """
        indices = _check_independent({**(indexers or {}), **named})
        for name, label in indices.items():
            dim = self._dims[parse_axis(name, self._dims)]
            if dim is None or dim.coordinates is None:
                continue
            if is_time(dim) or method or tolerance is not None:
                indices[name] = _xarray_bridge().located(dim, label, method, tolerance)
            else:
                indices[name] = coordinates.located(dim, label)
        return self.isel(indices)

    def to_xarray(self) -> Any:
        """Return an `xarray.DataArray` around this lazy array, with its names and coordinates.

        xarray's methods then build steps of clstream, and `compute()` runs them.

        >>> x = cs.asarray([[1, 2], [3, 4]]).with_metadata(dims=("y", "x"))
        >>> x.to_xarray().sum("y").compute().values.tolist()
        [4, 6]
        """
        return _xarray_bridge().as_data_array(self)


def _check_independent(indexers: dict[Any, Any]) -> dict[Any, Any]:
    """Refuse indexers that share a dimension. xarray pairs them, but `isel` here cannot."""
    names = [name for index in indexers.values() for name in getattr(index, "dims", None) or ()]
    if len(set(names)) < len(names):
        raise InputError(
            "Indexers that share a dimension pick single points. Give them to x.to_xarray()."
        )
    return indexers


def _xarray_bridge() -> Any:
    from clstream.storage.extras import require

    require("xarray", "xarray")
    from clstream import xarray_bridge

    return xarray_bridge
