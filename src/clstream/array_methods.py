"""These methods of `Array` only call the function of the same name."""

from collections.abc import Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from clstream.graph.nodes import Node

Axis = int | str
Axes = Axis | Sequence[Axis] | None
"""This is one axis or several, by number or by name. None stands for all of them."""


class ArrayReductions:
    """This base class of `Array` holds its reductions. Each is lazy, and equals its function."""

    def _reduce(self, name: str, axis: Axes, keepdims: bool, ddof: float = 0) -> Self:
        raise NotImplementedError

    def _rank(self, name: str, q: ArrayLike, axis: Axes, method: str, keepdims: bool) -> Self:
        raise NotImplementedError

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        """Add the elements along `axis`, or all of them, as `cs.sum` does.

        >>> cs.asarray(np.uint8([[200, 100], [1, 2]])).sum(axis=1).compute().tolist()
        [300, 3]
        """
        return self._reduce("sum", axis, keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        """Return the mean along `axis`, or of all elements, as `cs.mean` does.

        >>> cs.asarray([[1, 2], [3, 6]]).mean(axis=0, keepdims=True).compute().tolist()
        [[2.0, 4.0]]
        """
        return self._reduce("mean", axis, keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        """Return the least element along `axis`, or of all elements, as `cs.min` does.

        >>> int(cs.asarray([4, 2, 3]).min())
        2
        """
        return self._reduce("min", axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        """Return the greatest element along `axis`, or of all elements, as `cs.max` does.

        >>> int(cs.asarray([4, 2, 3]).max())
        4
        """
        return self._reduce("max", axis, keepdims)

    def var(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Self:
        """Return the variance along `axis`, as `cs.var` does. The divisor is `n - ddof`.

        >>> float(cs.asarray([1, 5]).var(ddof=1))
        8.0
        """
        return self._reduce("var", axis, keepdims, ddof)

    def std(self, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Self:
        """Return the square root of `var`, as `cs.std` does.

        >>> float(cs.asarray([1, 5]).std())
        2.0
        """
        return self._reduce("std", axis, keepdims, ddof)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        """Test whether any element along `axis`, or in the whole array, is not zero.

        >>> cs.asarray([0, 3]).any().compute()
        np.True_
        """
        return self._reduce("any", axis, keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        """Test whether no element along `axis`, or in the whole array, is zero.

        >>> cs.asarray([0, 3]).all().compute()
        np.False_
        """
        return self._reduce("all", axis, keepdims)

    def count_nonzero(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        """Count the elements that are not zero. NumPy has this only as a function.

        >>> int(cs.asarray([0, 3, 4]).count_nonzero())
        2
        """
        return self._reduce("count_nonzero", axis, keepdims)

    def median(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        """Return the median, as `cs.median` does. NumPy has this only as a function.

        >>> float(cs.asarray(np.uint8([9, 1, 4])).median())
        4.0
        """
        return self._rank("median", 50, axis, "linear", keepdims)

    def percentile(
        self, q: ArrayLike, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
    ) -> Self:
        """Return percentiles, as `cs.percentile` does. NumPy has this only as a function.

        >>> cs.asarray(np.uint8([0, 10, 20])).percentile([25, 100]).compute().tolist()
        [5.0, 20.0]
        """
        return self._rank("percentile", q, axis, method, keepdims)


class ArrayFunctions:
    """This base class of `Array` holds the other methods that NumPy has as functions too."""

    _node: Node

    def _apply(self, function: str, *args: Any, **keywords: Any) -> Self:
        raise NotImplementedError

    @property
    def real(self) -> Self:
        """The real part of each element."""
        return self._apply("real") if self._node.dtype.kind == "c" else self

    @property
    def imag(self) -> Self:
        """The imaginary part of each element."""
        return self._apply("imag")

    def conj(self) -> Self:
        """Negate the imaginary part of each element.

        >>> cs.asarray([1 + 2j]).conj().compute().tolist()
        [(1-2j)]
        """
        return self._apply("conj")

    def argmin(self, axis: Axis | None = None, *, keepdims: bool = False) -> Self:
        """Return where the least element is, as `cs.argmin` does.

        >>> int(cs.asarray([4, 2, 3]).argmin())
        1
        """
        return self._apply("argmin", axis, keepdims=keepdims)

    def argmax(self, axis: Axis | None = None, *, keepdims: bool = False) -> Self:
        """Return where the greatest element is, as `cs.argmax` does.

        >>> int(cs.asarray([4, 2, 3]).argmax())
        0
        """
        return self._apply("argmax", axis, keepdims=keepdims)

    def argsort(self, axis: Axis | None = -1, kind: str | None = None) -> Self:
        """Return the positions that would sort each line, as `cs.argsort` does.

        >>> cs.asarray([4, 2, 3]).argsort().compute().tolist()
        [1, 2, 0]
        """
        return self._apply("argsort", axis, kind)

    def cumsum(self, axis: Axis | None = None) -> Self:
        """Return the running sums, as `cs.cumsum` does.

        >>> cs.asarray([4, 2, 3]).cumsum().compute().tolist()
        [4, 6, 9]
        """
        return self._apply("cumsum", axis)

    def round(self, decimals: int = 0) -> Self:
        """Round to a number of decimals, as `cs.round` does.

        >>> cs.asarray([149, 151]).round(-2).compute().tolist()
        [100, 200]
        """
        return self._apply("round", decimals)

    def reshape(self, *shape: int | Sequence[int]) -> Self:
        """Return the elements in another shape, as `cs.reshape` does.

        >>> cs.arange(6).reshape(2, -1).shape
        (2, 3)
        """
        return self._apply("reshape", shape[0] if len(shape) == 1 else shape)

    def ravel(self) -> Self:
        """Return the elements along one axis, as `cs.ravel` does.

        >>> cs.zeros((2, 3)).ravel().shape
        (6,)
        """
        return self._apply("ravel")

    def swapaxes(self, axis1: Axis, axis2: Axis) -> Self:
        """Exchange two axes, as `cs.swapaxes` does.

        >>> cs.zeros((2, 3, 4)).swapaxes(0, 2).shape
        (4, 3, 2)
        """
        return self._apply("swapaxes", axis1, axis2)

    def repeat(self, repeats: ArrayLike, axis: Axis | None = None) -> Self:
        """Repeat each element, as `cs.repeat` does.

        >>> cs.asarray([4, 2]).repeat(2).compute().tolist()
        [4, 4, 2, 2]
        """
        return self._apply("repeat", repeats, axis)
