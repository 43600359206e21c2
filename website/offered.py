"""This module compares the vocabulary with the installed NumPy, SciPy and scikit-image."""

import inspect
import re
from importlib import import_module

import numpy as np
from reference import FUNCTIONS, link, paragraphs

from clstream.ops.namesakes import INSTEAD, NDIMAGE
from clstream.ops.registry import BY_LABEL, FFT, VOCABULARY

# A name that several of these have comes from the first.
MODULES = [
    "numpy",
    "scipy.signal",
    *("skimage.exposure", "skimage.filters", "skimage.measure", "skimage.morphology"),
    *("skimage.restoration", "skimage.segmentation", "skimage.transform"),
]
OWN = "Only in clstream"


def tables():
    names = {module: [] for module in ("numpy", "scipy.ndimage", "scipy.fft", *MODULES, OWN)}
    for name in sorted(VOCABULARY):
        names[_home(name)].append(name)
    names["scipy.ndimage"] += [f"ndimage.{name}" for name in sorted(BY_LABEL)]
    names["scipy.fft"] += [f"fft.{name}" for name in sorted(FFT)]
    own = names.pop(OWN)
    sections = [_section(module, offered) for module, offered in names.items()]
    return "\n\n".join([*sections, f"## {OWN}", ", ".join(map(link, own))])


def _home(name, modules=MODULES):
    if name in NDIMAGE:
        return "scipy.ndimage"
    return next((module for module in modules if hasattr(import_module(module), name)), OWN)


def _section(module, names):
    lines = [f"## {module}", "", "| offered | how it differs | parameters that it lacks |"]
    lines += ["|---|---|---|"]
    lines += [f"| {link(x)} | {_difference(x)} | {_lacking(module, x)} |" for x in names]
    # The advice is about images, so here scikit-image comes before NumPy.
    if absent := [name for name in INSTEAD if _home(name, MODULES[::-1]) == module]:
        lines += ["", "| not offered | what to do |", "|---|---|"]
        lines += [f"| `{name}` | {INSTEAD[name]} |".replace("**", r"\*\*") for name in absent]
    return "\n".join(lines)


def _difference(name):
    sentences = re.split(r"(?<=\.) ", " ".join(paragraphs(name)))
    return " ".join(x for x in sentences if re.search("[Uu]nlike|differs from|without NumPy", x))


def _lacking(module, name):
    namesake = getattr(import_module(module), name.rpartition(".")[2])
    if isinstance(namesake, np.ufunc):
        return "`out`, `where`, ..."
    ours = inspect.signature(FUNCTIONS[name]).parameters
    theirs = inspect.signature(namesake).parameters.values()
    named = (p.name for p in theirs if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY))
    return ", ".join(f"`{parameter}`" for parameter in named if parameter not in ours)
