"""A job that cannot be planned is refused, with the caps under which it could be."""

from collections.abc import Callable
from dataclasses import replace
from math import prod

from clstream.errors import BudgetError, UnsupportedError, blame
from clstream.graph.dtypes import FLOAT64, part_type, single
from clstream.graph.regions import ceil_div
from clstream.planning.execution_plan import ExecutionPlan
from clstream.planning.limits import Limits
from clstream.planning.passes import Pass
from clstream.planning.steps import TileProgram
from clstream.planning.tiling import fit
from clstream.units import show_bytes


class NoFitError(Exception):
    """A pass that cannot be divided has no tile that fits."""

    def __init__(self, nearest: Pass, kept_bytes: int) -> None:
        self.nearest, self.kept_bytes = nearest, kept_bytes


def refuse_doubles(program: TileProgram) -> None:
    """Refuse a program that needs `float64` on a device that lacks it."""
    for step in program.steps:
        types = [t for node in step.fused for t in (node.dtype, *node.operand_types)]
        if step.node.shape and not step.node.merged_axes:
            types.append(step.node.dtype)
        if double := next((dtype for dtype in types if part_type(dtype) == FLOAT64), None):
            what = step.source.name if step.source else f"'{step.node.name}'"
            error = UnsupportedError(
                f"{what} is {double}, and this device has no double precision. Convert {double} "
                f"inputs first of all, as in x.astype('{single(double)}'), or choose another "
                "device."
            )
            raise blame(error, step.node.key)


def budget_error(
    failure: NoFitError, limits: Limits, plan: Callable[[Limits], ExecutionPlan]
) -> BudgetError:
    """Return the error for the user. The caps that it advises have been tried with `plan`."""
    enough = limits
    while (raised := _raised(enough, failure)) != enough:
        too_little, enough = enough, raised
        try:
            widest = max(plan(enough).passes, key=lambda pass_: sum(pass_.program.halo))
        except NoFitError as next_failure:
            failure = next_failure
            continue
        # Several passes may need as much. The user can do most about the widest window.
        is_culprit = not fit(widest.program, widest.sinks, too_little).best
        return _refusal(limits, enough, widest if is_culprit else failure.nearest)
    return _refusal(limits, limits, failure.nearest)


def _refusal(limits: Limits, enough: Limits, worst: Pass) -> BudgetError:
    program = worst.program
    step = max(reversed(program.steps), key=lambda step: step.work)
    halo = f" (halo {', '.join(map(str, program.halo))})" if any(program.halo) else ""
    caps = [
        cap
        for cap in ("device_memory", "host_memory")
        if getattr(enough, cap) > getattr(limits, cap)
    ]
    if not caps:
        largest = max(
            prod(s.lengths(worst.grid.tile)) * s.node.dtype.itemsize for s in program.steps
        )
        message = (
            f"'{step.node.name}' needs a buffer of {show_bytes(largest)} for its smallest "
            f"tile{halo}, more than this device can address. Use a smaller window or table."
        )
        return blame(BudgetError(message), step.node.key)
    needs, have, advice = (
        " and ".join(form.format(cap, show_bytes(getattr(given, cap))) for cap in caps)
        for form, given in (("{1} of {0}", enough), ("{0} is {1}", limits), ("{0} to {1}", enough))
    )
    message = (
        f"'{step.node.name}' needs {needs.replace('_', ' ')} for its smallest tile{halo}; {have}. "
        f"Raise {advice}{' or use a smaller window' * bool(halo)}."
    )
    return blame(BudgetError(message), step.node.key)


def _raised(limits: Limits, failure: NoFitError) -> Limits:
    device, host = failure.nearest.layout.device_bytes, failure.nearest.host_bytes
    if device > limits.device_memory:
        limits = replace(limits, device_memory=_round_number(device))
    if host + failure.kept_bytes > limits.host_memory:
        limits = replace(limits, host_memory=_round_number(host + failure.kept_bytes))
    return limits


def _round_number(size: int) -> int:
    """Return the next size that `show_bytes` writes exactly."""
    unit = 1 << (size.bit_length() - 1) // 10 * 10
    step = max(1, unit // 2 if size < 16 * unit else unit)
    return ceil_div(size, step) * step
