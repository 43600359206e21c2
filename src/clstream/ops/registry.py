"""This module holds the table of functions that configs, `clstream ops` and NumPy call."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from clstream.array import Array, asarray, not_offered
from clstream.errors import UnsupportedError
from clstream.graph.kinds.windows import Window
from clstream.graph.nodes import cautioned, ordered
from clstream.ops.namesakes import NDIMAGE
from clstream.recipes import recorded
from clstream.replay import replayable

_Function = TypeVar("_Function", bound=Callable[..., Any])

VOCABULARY: dict[str, Callable[..., Any]] = {}
"""The functions that are `cs.NAME` in Python, and `NAME` in a config."""
GROUPS: dict[str, list[str]] = {
    group: []
    for group in (
        *("per element", "filters", "morphology", "reductions", "along an axis", "imaging"),
        *("resampling", "spectra", "views", "new arrays"),
    )
}
BY_LABEL: dict[str, Callable[..., Any]] = {}
"""SciPy's statistics by label. They are only in `ndimage`, because NumPy uses the same names."""
FFT: dict[str, Callable[..., Any]] = {}
"""The functions that are `cs.fft.NAME` in Python, and `fft.NAME` in a config."""

# NumPy has a `convolve` and a `correlate` too, with other meanings.
_FROM_NUMPY = ("per element", "reductions", "along an axis", "views", "new arrays")
_WITH_WINDOWS = ("filters", "morphology")
_ALIASES: dict[Any, str] = {np.amin: "min", np.amax: "max", np.around: "round"}
_CHANNELS = ("c", "channel", "channels")
_ATTRIBUTES = (np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj)


def operation(group: str) -> Callable[[_Function], _Function]:
    """Add a function to the vocabulary, in one of the `GROUPS`."""

    def register(function: _Function) -> _Function:
        if group in _WITH_WINDOWS:
            function = _warn_of_channels(_compute_parameters(function))
        function = _as_step(_refuse_outputs(function))
        VOCABULARY[function.__name__] = function
        GROUPS[group].append(function.__name__)
        return function

    return register


def statistic_by_label(function: _Function) -> _Function:
    """Add a function to `ndimage` alone."""
    BY_LABEL[function.__name__] = function = _as_step(function, "ndimage.")
    return function


def spectral(function: _Function) -> _Function:
    """Add a function to `fft`."""
    FFT[function.__name__] = function = _as_step(function, "fft.")
    return function


def _as_step(function: _Function, module: str = "") -> _Function:
    return recorded(f"{module}{function.__name__}({{all}})")(replayable(function))


def ndimage_functions() -> dict[str, Callable[..., Any]]:
    """Return what `cs.ndimage` holds: every registered function that `scipy.ndimage` has too."""
    return {name: VOCABULARY[name] for name in NDIMAGE if name in VOCABULARY} | BY_LABEL


def config_functions() -> dict[str, Callable[..., Any]]:
    """Return the functions that a config can call, by the names that it uses for them."""
    modules = {"ndimage": ndimage_functions(), "fft": FFT}
    return VOCABULARY | {
        f"{m}.{name}": f for m, held in modules.items() for name, f in held.items()
    }


def check_no_output(name: str, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Refuse SciPy's `output` and NumPy's `out` unless they are None. Return the other keywords."""
    for keyword in ("output", "out"):
        if keywords.get(keyword) is not None:
            raise UnsupportedError(
                f"{name} takes no `{keyword}`: it returns a new lazy array. For another type, use "
                "astype on the result. To fill an array or a file, store the result there."
            )
    return {k: v for k, v in keywords.items() if k not in ("output", "out")}


def _refuse_outputs(function: _Function) -> _Function:
    if "output" in inspect.signature(function).parameters:
        return function

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        return function(*args, **check_no_output(function.__name__, keywords))

    return cast(_Function, call)


def _compute_parameters(function: _Function) -> _Function:
    """Make a filter compute its lazy parameters first, because they decide its halo and its
    kernel."""
    has_input = "input" in inspect.signature(function).parameters

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        given = {k: v if k == "input" else _compute_numbers(v) for k, v in keywords.items()}
        # The first argument is the input, which stays lazy even if it is a single number.
        first = args[:1] if has_input else ()
        return function(*first, *map(_compute_numbers, args[len(first) :]), **given)

    return cast(_Function, call)


def channel_axes(x: Array) -> dict[int, str]:
    """Return the names of the axes that hold channels, by their numbers."""
    return {a: dim.name for a, dim in enumerate(x._dims) if dim and dim.name.lower() in _CHANNELS}


def _warn_of_channels(function: _Function) -> _Function:
    """Make a filter warn if it mixes channels, unless the user has named its axes."""
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        result = function(*args, **keywords)
        channels = channel_axes(result) if isinstance(result, Array) else {}
        if not channels:
            return result
        given = signature.bind(*args, **keywords).arguments
        if "input" not in given or given.get("axes", given.get("axis")) is not None:
            return result
        start = asarray(given["input"])._node
        steps = ordered([result._node], stop=start.__eq__)
        crossed = {a for x in steps if isinstance(x, Window) and x != start for a in x.window_axes}
        texts = [
            f"this mixes the channels of axis '{channels[axis]}'. Name the axes to filter with "
            "`axes`."
            for axis in crossed.intersection(channels)
            if result._node.shape[axis] > 1
        ]
        return result._with_node(cautioned(result._node, texts, function.__name__))

    return cast(_Function, call)


def _compute_numbers(value: Any) -> Any:
    if isinstance(value, list | tuple) and any(isinstance(item, Array) for item in value):
        return list(map(_compute_numbers, value))
    return np.asarray(value).item() if isinstance(value, Array) and not value.ndim else value


def call_for_numpy(function: Any, args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Answer a call of one of NumPy's functions on a lazy array."""
    name = _ALIASES.get(function, function.__name__)
    if function in _ATTRIBUTES:
        return inspect.unwrap(function)(*args, **keywords)
    is_offered = any(name in GROUPS[group] for group in _FROM_NUMPY)
    if name in FFT and function is getattr(np.fft, name):
        ours = FFT[name]
    elif is_offered and function is getattr(np, function.__name__, None):
        ours = VOCABULARY[name]
    else:
        raise not_offered(name)
    given = {k: v for k, v in keywords.items() if v is not None or k not in ("out", "dtype")}
    try:
        inspect.signature(ours).bind(*args, **given)
    except TypeError as error:
        raise not_offered(f"{name} with these arguments ({error})") from None
    return ours(*args, **given)
