"""This module recognises arrays of labels, so that a preview can give each object a colour."""

import re

import clstream as cs
from clstream.recipes import Step, step_of

_MAKES_LABELS = re.compile(r"(label|watershed|relabel_sequential|expand_labels)\(")
# These give the labels of their first argument, or some of them.
_KEEPS_FIRST = re.compile(
    r"\{0\}(\[|\.T$)|(\{0\}\.)?(remove_small_objects|clear_border|astype|persist|isel|sel|"
    r"with_metadata|transpose|moveaxis|swapaxes|squeeze|flip|pad|grey_dilation|grey_erosion)\("
)
_KEEPS_ANY = re.compile(r"\{0\} \* \{1\}$|where\(")


def are_labels(name: str, array: cs.Array) -> bool:
    """Tell whether an array numbers objects, by its name or by the calls that made it."""
    if array.dtype.kind not in "iu":
        return False
    pending, seen = [step_of(array)], set[Step]()
    while pending:
        step = pending.pop()
        if _MAKES_LABELS.match(step.form) or "::/label" in step.keywords.get("path", ""):
            return True
        if step not in seen and _KEEPS_FIRST.match(step.form):
            pending += step.operands[:1]
        elif step not in seen and _KEEPS_ANY.match(step.form):
            pending += step.operands
        seen.add(step)
    return name.lower().endswith(("label", "labels"))
