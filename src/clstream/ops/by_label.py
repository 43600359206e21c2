"""These are SciPy's statistics by label. They are `cs.ndimage.NAME`, and not `cs.NAME`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from clstream.array import Array, as_numpy, asarray
from clstream.graph.builders import by_label, logic
from clstream.graph.builders.arguments import finite_number
from clstream.graph.builders.by_label import Groups
from clstream.graph.builders.histograms import check_range
from clstream.graph.builders.listings import for_host
from clstream.graph.dims import broadcast_dims
from clstream.graph.dtypes import BOOL, is_float
from clstream.graph.kinds.maps import broadcast_shape, number
from clstream.graph.kinds.reductions import filled
from clstream.graph.kinds.views import broadcast_to
from clstream.graph.nodes import Node, host, literal
from clstream.ops.counting import bin_count
from clstream.ops.registry import statistic_by_label

_EXAMPLE = "[1, 5, 2, 8, 4], [1, 1, 2, 2, 2], [1, 2]"


def _define_statistic(name: str, what: str, meaning: str, result: str) -> Callable[..., Array]:
    def function(input: Any, labels: Any = None, index: Any = None) -> Array:
        return Array(
            by_label.statistics(name, *_parse_groups(name, input, labels, index), [what])[0]
        )

    example = f">>> cs.ndimage.{name}({_EXAMPLE}).compute().round(2).tolist()\n{result}"
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{meaning}\n\n{example}"
    return statistic_by_label(function)


_SUM = (
    "Add up the values of each label, in float64. Unlike in SciPy, rounding errors do not add up."
)
_NAN = "Unlike in SciPy, NaN always counts as both the least and the greatest value."
_FIRST = f"A last axis holds the coordinates, and of equal values the first counts. {_NAN}"

sum_labels = _define_statistic("sum_labels", "sum", _SUM, "[6.0, 14.0]")
sum = _define_statistic("sum", "sum", "This is an older name of `sum_labels`.", "[6.0, 14.0]")
mean = _define_statistic(
    "mean", "mean", "Average the values of each label, in float64.", "[3.0, 4.67]"
)
variance = _define_statistic(
    "variance", "variance", "Find each label's variance, in float64.", "[4.0, 6.22]"
)
standard_deviation = _define_statistic(
    "standard_deviation", "deviation", "Find the square root of each variance.", "[2.0, 2.49]"
)
minimum = _define_statistic(
    "minimum", "min", f"Find the least value of each label. {_NAN}", "[1, 2]"
)
maximum = _define_statistic(
    "maximum", "max", f"Find the greatest value of each label. {_NAN}", "[5, 8]"
)
minimum_position = _define_statistic(
    "minimum_position", "argmin", f"Find where each label's least value is. {_FIRST}", "[[0], [2]]"
)
maximum_position = _define_statistic(
    "maximum_position",
    "argmax",
    f"Find where each label's greatest value is. {_FIRST}",
    "[[1], [3]]",
)
center_of_mass = _define_statistic(
    "center_of_mass",
    "weighted_centre",
    "Average each label's coordinates, weighted by the values. A last axis holds the coordinates.",
    "[[0.83], [3.14]]",
)


@statistic_by_label
def extrema(input: Any, labels: Any = None, index: Any = None) -> tuple[Array, ...]:
    """Return `minimum`, `maximum`, `minimum_position` and `maximum_position`, from one pass.

    >>> [x.tolist() for x in cs.compute(*cs.ndimage.extrema([[3, 9], [1, 4]]))]
    [1, 9, [1, 0], [0, 1]]
    """
    values, groups = _parse_groups("extrema", input, labels, index)
    wanted = ["min", "max", "argmin", "argmax"]
    return tuple(map(Array, by_label.statistics("extrema", values, groups, wanted)))


@statistic_by_label
def median(input: Any, labels: Any = None, index: Any = None) -> Array:
    """Find the exact median of each label, in float64. It takes one pass, and another for every 8
    bits of the type (every 4 bits above 1,024 labels). Unlike in SciPy, it is NaN for a label that
    is absent or holds NaN.

    >>> cs.ndimage.median(np.uint8([1, 5, 2, 8, 4]), [1, 1, 2, 2, 2], [1, 2]).compute().tolist()
    [3.0, 4.0]
    """
    return Array(by_label.medians(*_parse_groups("median", input, labels, index)))


@statistic_by_label
def histogram(
    input: Any, min: float, max: float, bins: int, labels: Any = None, index: Any = None
) -> Array:
    """Count each label's values in `bins` even bins from `min` to `max`. Unlike in SciPy, the
    result is one array whose last axis holds the bins, and a label that is absent has zeros.

    >>> cs.ndimage.histogram([1, 5, 2, 8, 4], 0, 8, 2, [1, 1, 2, 2, 2], [1, 2]).compute().tolist()
    [[1, 1], [1, 2]]
    """
    low, high = finite_number(min, "min"), finite_number(max, "max")
    check_range(low, high)
    edges = np.linspace(low, high, bin_count(bins) + 1)
    return Array(by_label.histograms(*_parse_groups("histogram", input, labels, index), edges))


def _parse_groups(name: str, input: Any, labels: Any, index: Any) -> tuple[Node, Groups]:
    arrays = [asarray(input)] + ([] if labels is None else [asarray(labels)])
    shape = broadcast_shape(name, [x._node for x in arrays])
    broadcast_dims([(x.shape, x._dims) for x in arrays], shape)
    values, *marks = (broadcast_to(x._node, shape or (1,)) for x in arrays)
    one = literal(np.array(1))
    if not marks:
        return values, Groups(filled(values.shape, True, BOOL), one, True)
    if index is None:
        return values, Groups(logic.compare("greater", marks[0], number(0)), one, True)
    if isinstance(index, Array):
        wanted, is_positive = for_host(index._node), False
    else:
        known = as_numpy(index, "index")
        wanted, is_positive = literal(known.copy()), bool((known >= 1).all())
    if not wanted.ndim:
        return values, Groups(logic.compare("equal", marks[0], wanted), one, True)
    groups = Groups(marks[0], wanted, is_positive)
    if is_float(marks[0]):
        numbers = groups.numbers()
        shaped = host("index", np.asarray, numbers, shape=wanted.shape, dtype=numbers.dtype)
        groups = Groups(groups.spread(numbers, 0), shaped, True)
    return values, groups
