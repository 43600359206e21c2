"""This module protects inputs that xarray reads from a place that clstream cannot see."""

import os
from collections.abc import Sequence
from pathlib import Path

from clstream.errors import InputError
from clstream.graph.io import Source
from clstream.storage.adapters.open_arrays import arrays_behind, is_a, is_hidden


def check_visible(source: Source, outputs: Sequence[tuple[str, Sequence[Path]]]) -> None:
    """Refuse to overwrite what may be the source. Each output has its name and its files."""
    arrays = list(arrays_behind(getattr(source, "array", None)))
    hidden = [array for array in arrays if is_hidden(array)]
    if not hidden:
        return
    # A variable that comes straight from one file names that file in its public encoding.
    may_be_any_file = len(arrays) > 1 or not source.files
    may_be_in_memory = not all(is_a(array, "xarray.backends", "BackendArray") for array in hidden)
    for name, paths in outputs:
        if (may_be_any_file and any(map(os.path.exists, paths))) or (
            may_be_in_memory and not paths
        ):
            raise InputError(
                f"{name} may be what the input {source.name} is read from: clstream cannot see "
                "where xarray gets its data. Store to a new file, or open the input with cs.open."
            )
