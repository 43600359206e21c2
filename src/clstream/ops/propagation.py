"""These functions repeat a dilation or an erosion until nothing changes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clstream.errors import JobError
from clstream.graph.builders import logic, objects
from clstream.graph.builders.statistics import reduction
from clstream.graph.dtypes import BOOL
from clstream.graph.fingerprint import tagged
from clstream.graph.kinds.reductions import filled
from clstream.graph.kinds.views import persist
from clstream.graph.late import late
from clstream.graph.nodes import Node
from clstream.graph.regions import Shape
from clstream.ops.neighbourhood import Neighbourhood
from clstream.ops.placement import Placement

_STEPS_A_ROUND = 8
_not, _or = logic.UFUNCS["logical_not"], logic.UFUNCS["logical_or"]


def repeat_until_stable(
    name: str, x: Node, mask: Node | None, window: Neighbourhood, border: bool, dilates: bool
) -> Node:
    """Repeat the window's extreme on the elements of `x` under `mask`, until none changes."""
    if not dilates:
        return _not(repeat_until_stable(name, _not(x), mask, window, not border, dilates=True))
    if not x.size or not x.shape:
        return x
    mask = filled(x.shape, True, BOOL) if mask is None else mask
    at = window.placement
    taps = np.ones(at.shape, bool) if window.footprint is None else window.footprint
    is_centred = max(at.shape) <= 3 and all(
        n == 2 * before + 1 for n, before in zip(at.shape, at.before, strict=True)
    )
    if is_centred and taps[at.before] and np.array_equal(taps, np.flip(taps)):
        # Such a dilation fills exactly those objects of the mask that its first step reaches.
        reached = window.extreme(name, x, border, greatest=True)
        return _or(x, objects.selected(name, mask, taps, reached, more_than=0))
    return _add_round(x, x, mask, 1, name, taps, at.before, border)


def _add_round(
    x: Node,
    earlier: Node,
    mask: Node,
    number: int,
    name: str,
    taps: NDArray[np.bool],
    before: Shape,
    border: bool,
) -> Node:
    """Take some steps from `x`, and decide later whether another round is needed."""
    modes: Any = tuple("constant" if n > 1 else "nearest" for n in taps.shape)
    window = Neighbourhood(Placement(taps.shape, before, modes), taps)
    last = previous = x
    for _ in range(_STEPS_A_ROUND):
        dilated = window.extreme(name, last, border, greatest=True)
        previous, last = last, logic.where(mask, dilated, last)
    # Without its centre, a structure may give results that repeat in a cycle. A comparison with the
    # state of the last round whose number is a power of two finds a cycle of any length (Brent's
    # method).
    has_cycles = not taps[before]
    changes = _differ(last, previous)
    is_new = _differ(last, earlier) if has_cycles else changes
    last = persist(last)
    is_compared = not has_cycles or number.bit_count() == 1
    return late(
        name,
        _next_round,
        awaited=[changes, is_new],
        guess=[False, True],
        inputs=[last, last if is_compared else earlier, mask],
        given=[number + 1, name, taps, before, border],
        shape=x.shape,
        dtype=BOOL,
    )


@tagged("next round of dilations")
def _next_round(changes: Any, is_new: Any, x: Node, earlier: Node, mask: Node, *rest: Any) -> Node:
    if not changes:
        return x
    if not is_new:
        raise JobError(
            f"{rest[1]} would never end: its structure has no centre, and the results repeat in a "
            "cycle. Make the centre of the structure true, or give a number of iterations."
        )
    return _add_round(x, earlier, mask, *rest)


def _differ(a: Node, b: Node) -> Node:
    return reduction("any", logic.compare("not_equal", a, b), tuple(range(a.ndim)))
