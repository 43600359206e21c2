"""These thresholds separate objects from their background, as in scikit-image."""

from collections.abc import Callable
from functools import partial
from typing import Any

from clstream.array import Array, asarray, without_axes
from clstream.errors import InputError, UnsupportedError, WindowError
from clstream.graph.builders import histograms, splitting, thresholds
from clstream.graph.builders.arguments import finite_number, parse_axes, whole_number
from clstream.graph.builders.statistics import with_an_axis
from clstream.graph.builders.thresholds import Method
from clstream.graph.dtypes import float_type
from clstream.graph.nodes import Node
from clstream.graph.regions import Shape
from clstream.ops.counting import bin_count
from clstream.ops.linear import gaussian_filter, uniform_filter
from clstream.ops.placement import parse_sizes
from clstream.ops.ranks import median_filter
from clstream.ops.registry import operation

_register = operation("imaging")


@_register
def threshold_otsu(
    image: Any, nbins: int = 256, *, axis: Any = None, keepdims: bool = False
) -> Array:
    """Find the threshold that best splits the elements into two classes. Those above it are the
    foreground. Floats are counted in `nbins` bins, and integers value by value (in 131,072 bins if
    they span more). Unlike in scikit-image, it skips NaN and infinity, and is lazy. `axis` and
    `keepdims` work as in `mean`, so `axis=(1, 2)` gives a threshold for each frame.

    >>> cs.threshold_otsu(np.uint8([1, 2, 3, 90, 91])).compute().tolist()
    3
    """
    method, bins = Method("threshold_otsu", splitting.otsu), bin_count(nbins)

    def build(x: Node, axes: Shape) -> Node:
        if len(axes) == x.ndim:
            return histograms.otsu(x, bins)
        return thresholds.from_histogram(method, x, axes, bins)

    return _find_thresholds(method.name, build, image, axis, keepdims)


@_register
def threshold_multiotsu(
    image: Any, classes: int = 3, nbins: int = 256, *, axis: Any = None, keepdims: bool = False
) -> Array:
    """Find the `classes - 1` rising thresholds that best split the elements. They lie along a new
    first axis. Bins, `axis` and `keepdims` are those of `threshold_otsu`. Unlike in scikit-image,
    it is quick for many classes and for 16-bit data. With `axis`, a line with too few values for
    the classes repeats its greatest.

    >>> cs.threshold_multiotsu(np.uint8([1, 2, 3, 50, 51, 90, 91])).compute().tolist()
    [3, 51]
    """
    count = whole_number(classes, "classes")
    if count < 2:
        raise InputError(f"threshold_multiotsu: classes must be at least 2, not {count}.")
    arguments = count, axis is not None
    method = Method("threshold_multiotsu", splitting.multiotsu, arguments, leading=(count - 1,))
    return _from_histogram(method, image, nbins, axis, keepdims)


@_register
def threshold_triangle(
    image: Any, nbins: int = 256, *, axis: Any = None, keepdims: bool = False
) -> Array:
    """Find the threshold where the histogram's peak ends, on its longer side. This suits a few
    objects on a large background. Bins, `axis` and `keepdims` are those of `threshold_otsu`.

    >>> cs.threshold_triangle(np.uint8([1, 1, 1, 1, 1, 2, 2, 3, 9])).compute().tolist()
    4
    """
    x = asarray(image)
    # A mask can be split in only one way, and has no bin between its two values.
    choose = splitting.otsu if x.dtype.kind == "b" else splitting.triangle
    return _from_histogram(Method("threshold_triangle", choose), x, nbins, axis, keepdims)


@_register
def threshold_li(
    image: Any,
    *,
    tolerance: float | None = None,
    initial_guess: float | None = None,
    axis: Any = None,
    keepdims: bool = False,
) -> Array:
    """Find the threshold with the least cross entropy, by Li's steps from the mean or from
    `initial_guess`. The steps end when one is within `tolerance`. By default that is 0.5 for
    integers, as in scikit-image, and for floats a millionth of the threshold above the least
    element. Floats take a pass for each step. `axis` and `keepdims` are those of `threshold_otsu`.

    >>> cs.threshold_li(np.uint8([1, 2, 3, 90, 91])).compute().round(1).tolist()
    20.7
    """
    x, name = asarray(image), "threshold_li"
    guess = None if initial_guess is None else finite_number(initial_guess, "initial_guess")
    step = finite_number(tolerance or 0, "tolerance") or (None if x.dtype.kind == "f" else 0.5)
    if step and step < 0:
        raise InputError(f"{name}: tolerance cannot be negative, but it is {step:g}.")
    if x.dtype.kind != "f" and guess is None:
        return _from_histogram(
            Method(name, splitting.li, (step,), is_whole=False), x, 1, axis, keepdims
        )
    build = partial(thresholds.li_in_rounds, tolerance=step, guess=guess)
    return _find_thresholds(name, build, x, axis, keepdims)


@_register
def threshold_local(
    image: Any,
    block_size: Any = 3,
    method: str = "gaussian",
    offset: Any = 0,
    mode: str = "reflect",
    param: Any = None,
    cval: float = 0,
) -> Array:
    """Give each element a threshold: the "gaussian", "mean" or "median" of the window around it,
    minus `offset`. `block_size` is odd, and may differ by axis; 1 keeps frames apart. `param` is
    the Gaussian's sigma, by default a sixth of the window. Unlike in scikit-image, integers give
    float32.

    >>> cs.threshold_local([3, 6, 0, 9], 3, "mean", offset=1).compute().tolist()
    [3.0, 2.0, 4.0, 5.0]
    """
    x = asarray(image)
    sizes = parse_sizes(block_size, tuple(range(x.ndim)), least=1)
    if not all(size % 2 for size in sizes):
        raise WindowError(f"threshold_local: block_size must be odd, not {block_size!r:.40}.")
    if method == "gaussian":
        sigma = [(size - 1) / 6 for size in sizes] if param is None else param
        local = gaussian_filter(x, sigma, mode=mode, cval=cval)
    elif method == "mean":
        local = uniform_filter(x, sizes, mode=mode, cval=cval)
    elif method == "median":
        # Integers are quicker to sort, but cval may be a fraction.
        real = float_type(x._node)
        local = median_filter(
            x.astype(real) if "constant" in str(mode) else x, sizes, mode=mode, cval=cval
        )
        local = local.astype(real)
    else:
        raise UnsupportedError(
            f"threshold_local: method must be 'gaussian', 'mean' or 'median'; {method!r:.40} is "
            "not offered."
        )
    threshold: Array = local - offset
    return threshold


def _from_histogram(method: Method, image: Any, nbins: Any, axis: Any, keepdims: bool) -> Array:
    build = partial(thresholds.from_histogram, method, bins=bin_count(nbins))
    return _find_thresholds(method.name, build, image, axis, keepdims)


def _find_thresholds(
    name: str, build: Callable[[Node, Shape], Node], image: Any, axis: Any, keepdims: bool
) -> Array:
    x = asarray(image)
    if not x.size:
        raise InputError(f"{name}: an array of shape {x.shape} has no elements to split.")
    axes = tuple(sorted(parse_axes(axis, x._dims)))
    return without_axes(x, axes, build(*with_an_axis(x._node, axes)), keepdims)
