"""A lazy table has a row for each object."""

from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from clstream.array import Array, asarray
from clstream.errors import ColumnError, UnsupportedError, suggestion
from clstream.graph.builders.listings import painted
from clstream.graph.builders.properties import column_of
from clstream.graph.late import with_length
from clstream.graph.nodes import Node
from clstream.graph.results import Rows
from clstream.recipes import Recorded, recorded

if TYPE_CHECKING:
    from clstream.planning.summary import Plan
    from clstream.runtime.reporting.report import Report


class Table(Recorded):
    """A table describes the properties of objects, in the order of their labels.

    `regionprops_table` makes one. Nothing is measured until `compute` or `store` is called.

    >>> table = cs.regionprops_table([[7, 7, 0], [0, 0, 2]], properties=["label", "centroid"])
    >>> table
    <clstream.Table label, centroid-0, centroid-1>
    >>> table.compute()["centroid-1"].tolist()
    [2.0, 0.5]
    """

    def __init__(self, rows: Node, labelled: Node) -> None:
        """`labelled` has the same rows with a field "label", which `rows` may lack."""
        self._rows, self._labelled = Array(rows), Array(labelled)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the columns."""
        return self._rows.dtype.names or ()

    @recorded("{0}[{1}]")
    def __getitem__(self, name: str) -> Array:
        """Return one column as a lazy array. It has no entry for the background."""
        if not isinstance(name, str) or name not in self.columns:
            hint = suggestion(name, self.columns) if isinstance(name, str) else ""
            raise ColumnError(
                f"The table has no column {name!r:.40}.{hint} Its columns are "
                f"{', '.join(self.columns)}."
            )
        return Array(with_length(column_of(self._rows._node, name)))

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self.columns

    def __iter__(self) -> NoReturn:
        raise UnsupportedError(
            "A table is lazy. Take a column, as in table['area'], or compute it."
        )

    @recorded("{0}.paint({rest})")
    def paint(self, name: str, labels: Any, dtype: DTypeLike | None = None) -> Array:
        """Give each element of `labels` its object's value in one column, or 0 if it has no row.

        The result has the column's type unless `dtype` is given. The column must fit on the device.

        >>> labels = np.uint8([[7, 7, 0], [0, 0, 2]])
        >>> table = cs.regionprops_table(labels, properties=["area"])
        >>> table.paint("area", labels, "uint16").compute().tolist()
        [[2, 2, 0], [0, 0, 1]]
        """
        x, values = asarray(labels), self[name] if dtype is None else self[name].astype(dtype)
        if x.dtype.kind not in "iu":
            raise UnsupportedError(f"paint takes integer labels, not {x.dtype}. Use astype first.")
        keys = with_length(column_of(self._labelled._node, "label"))
        return Array(painted(x._node, keys, values._node), x._dims)

    def compute(self, **options: Any) -> dict[str, NDArray[Any]]:
        """Return the columns as NumPy arrays, by name. `pandas.DataFrame` takes this.

        >>> table = cs.regionprops_table([[7, 7, 0]], properties=["area"])
        >>> table.compute()
        {'area': array([2.])}
        """
        return as_columns(self._rows.compute(**options))

    def store(self, target: Any, **options: Any) -> "Report":
        """Write the table to a `.csv` file, and return a report.

        >>> table = cs.regionprops_table([[7, 7, 0]], properties=["area"])
        >>> report = table.store("objects.csv")
        >>> np.loadtxt("objects.csv", skiprows=1).tolist()
        2.0
        """
        from clstream import api

        return api.store(api.Output(self, target), **options)

    def plan(self, **options: Any) -> "Plan":
        """Return the plan of the job that computes the table. This runs nothing.

        >>> table = cs.regionprops_table([[7, 7, 0]], properties=["area"])
        >>> table.plan().passes
        1
        """
        plan: Plan = self._rows.plan(**options)
        return plan

    def __repr__(self) -> str:
        return f"<clstream.Table {', '.join(self.columns)}>"


def as_columns(rows: Rows) -> dict[str, NDArray[Any]]:
    return {name: np.ascontiguousarray(rows[name]) for name in rows.dtype.names or ()}
