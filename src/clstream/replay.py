"""A function stays lazy on arrays of unknown length, because the job replays its call."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from clstream.graph.fingerprint import Keyed, tagged
from clstream.graph.late import GUESSED_LENGTH, UNKNOWN, late
from clstream.graph.nodes import Node
from clstream.storage.adapters.memory_source import LARGEST_COPIED

_Function = TypeVar("_Function", bound=Callable[..., Any])

# An axis of the result is known only if it has the same length for all of these.
_OTHER_LENGTHS = (2, 0, 1 << 40)


class Lazy:
    """This is the base class of `Array`. It has the methods that `replayable` needs."""

    _node: Node

    def _with_node(self, node: Node) -> Any:
        """Return an array that is described like this one, and has the values of `node`."""
        raise NotImplementedError

    def _sized(self) -> Any:
        """Return this array with all its lengths known. Finding them runs a job."""
        raise NotImplementedError


def replayable(function: _Function) -> _Function:
    """Let a function of arrays take arrays whose length depends on the data."""

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        arrays = _arrays_in([args, keywords])
        if not any(x._node.has_unknown_length for x in arrays):
            return function(*args, **keywords)
        if (result := _postpone(call, [args, keywords], arrays)) is not None:
            return result
        args, keywords = _replace_arrays([args, keywords], lambda x: x._sized())
        return function(*args, **keywords)

    return cast(_Function, call)


@dataclass(frozen=True)
class _Call(Keyed):
    """This call holds placeholders for its arrays. The key of a trial's result identifies it."""

    function: Callable[..., Any]
    arguments: Any
    key: str = ""

    @property
    def spelling(self) -> str:
        return self.key

    def results(self, nodes: Sequence[Node]) -> Any:
        remaining = iter(nodes)
        args, keywords = _replace_arrays(self.arguments, lambda x: x._with_node(next(remaining)))
        return self.function(*args, **keywords)


def _postpone(function: Callable[..., Any], arguments: Any, arrays: list[Lazy]) -> Any:
    """Return late arrays for the call's results, or None if their form depends on the lengths."""
    nodes = [x._node for x in arrays]
    call = _Call(
        function, _replace_arrays(arguments, lambda x: x._with_node(_stand_in(x._node, 1)))
    )
    try:
        trial = call.results([_stand_in(node, GUESSED_LENGTH) for node in nodes])
    except (ValueError, TypeError, IndexError):
        # With the real lengths, the call either works or raises the error that the user needs.
        return None
    forms = [[x._node for x in _arrays_in(trial)]]
    for length in _OTHER_LENGTHS:
        with suppress(ValueError, TypeError, IndexError, MemoryError):
            results = call.results([_stand_in(node, length) for node in nodes])
            forms.append([x._node for x in _arrays_in(results)])
    kinds = {tuple((node.ndim, node.dtype) for node in form) for form in forms}
    if not forms[0] or len(forms) < 2 or len(kinds) > 1:
        return None
    replays = iter(enumerate(zip(*forms, strict=True)))

    def postpone(result: Lazy) -> Any:
        position, versions = next(replays)
        first, lengths = versions[0], zip(*(node.shape for node in versions), strict=True)
        shape = tuple(axis[0] if len(set(axis)) == 1 else UNKNOWN for axis in lengths)
        given = [position, _Call(call.function, call.arguments, first.key)]
        node = late(first.name, _replay, inputs=nodes, given=given, shape=shape, dtype=first.dtype)
        return result._with_node(node)

    return _replace_arrays(trial, postpone)


@tagged("replayed call")
def _replay(*arguments: Any) -> Node:
    *nodes, position, call = arguments
    result: Lazy = _arrays_in(call.results(nodes))[position]
    return result._node


def _stand_in(node: Node, length: int) -> Node:
    """Return a node with no inputs and the same key, whose unknown lengths are `length`."""
    if not node.inputs:
        return node
    shape = tuple(length if n < 0 else n for n in node.shape)
    return Node(name=node.name, shape=shape, dtype=node.dtype).standing_for(node)


def _arrays_in(value: Any) -> list[Lazy]:
    if isinstance(value, dict):
        value = list(value.values())
    if type(value) in (list, tuple):
        nested = (item for item in value if isinstance(item, Lazy | list | tuple | dict))
        return [array for item in nested for array in _arrays_in(item)]
    return [value] if isinstance(value, Lazy) else []


def _replace_arrays(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {name: _replace_arrays(item, change) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_replace_arrays(item, change) for item in value)
    if type(value) is np.ndarray and value.nbytes <= LARGEST_COPIED:
        # The user may change the array before the call is replayed.
        return value.copy()
    return change(value) if isinstance(value, Lazy) else value
