"""This module describes NumPy arrays and memory maps as sources."""

import hashlib
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from clstream.errors import InputError
from clstream.graph.io import Cache, Reader, Source
from clstream.graph.regions import part_of
from clstream.storage.adapters.open_arrays import mapping_of
from clstream.storage.io.buffers import deliver
from clstream.storage.io.readers import SliceReader
from clstream.storage.io.versions import FileVersion, token_of
from clstream.storage.metadata import checked_dtype
from clstream.units import MIB

LARGEST_COPIED = MIB
SAMPLED_ELEMENTS = 256
"""This many elements of a memory map go into its token. Stored jobs depend on the number."""


@dataclass(frozen=True, eq=False, kw_only=True)
class MemorySource(Source):
    """This source reads a NumPy array in place."""

    array: NDArray[Any]

    def open(self, cache: Cache) -> AbstractContextManager[Reader]:
        return nullcontext(SliceReader(partial(part_of, self.array)))


@dataclass(frozen=True, eq=False, kw_only=True)
class MappedSource(MemorySource):
    """This source reads a view of a memory map, which shows the contents of its file."""

    # If the user writes to the map later, the token no longer describes it.
    durable: bool = field(  # type: ignore[assignment]
        init=False, default=property(lambda self: _token_of_map(self.array) == self.token)
    )

    def __getstate__(self) -> dict[str, Any]:
        """Replace the array by its place in the file."""
        return {**vars(self), "array": _place_in_file(self.array)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        offset, dtype, strides = state["array"]
        mapping = np.memmap(state["files"][0], mode="r")
        vars(self).update(state, array=np.ndarray(state["shape"], dtype, mapping, offset, strides))


def memory_source(
    array: NDArray[Any], token: str | None = None, name: str = "array in memory"
) -> MemorySource:
    """Make a source on `array`. Without a token, a small one is copied and known by its values."""
    array = np.asarray(array)
    dtype = checked_dtype(name, array.shape, array.dtype)
    root = mapping_of(array)
    files = () if root is None else (Path(str(root.filename)),)
    is_copied = token is None and array.nbytes <= LARGEST_COPIED
    if is_copied:
        original, array = array, np.empty(array.shape, dtype)
        deliver(original, array)
        array.flags.writeable = False
        digest = hashlib.sha256(array.reshape(-1).view(np.uint8).data).hexdigest()
        token = f"{dtype}{array.shape}{digest[:32]}"
    fields: dict[str, Any] = {
        "name": str(files[0]) if files else name,
        "shape": array.shape,
        "dtype": dtype,
        "route": "memory map" if files else "in memory",
        "files": files,
        "order": "F" if _step(array, 0) < _step(array, -1) else "C",
        "array": array,
    }
    # What is written to a copy-on-write map never reaches the file.
    if is_copied or root is None or root.mode == "c":
        return MemorySource(**fields, token=token or uuid4().hex, durable=is_copied)
    return MappedSource(**fields, token=token or _token_of_map(array) or uuid4().hex)


def _token_of_map(array: NDArray[Any]) -> str | None:
    """Return what identifies a view of a memory map, or None if its file is gone."""
    root = mapping_of(array)
    assert root is not None
    # Writing to a page that is already dirty does not move the file's time.
    root.flush()
    try:
        version = FileVersion.of(Path(str(root.filename)))
    except InputError:
        return None
    # A map keeps showing the old file after another has taken its name, so its values count too.
    sample = array.flat[np.arange(SAMPLED_ELEMENTS) * (array.size - 1) // (SAMPLED_ELEMENTS - 1)]
    offset, dtype, strides = _place_in_file(array)
    return token_of([version], offset, dtype.str, strides, array.shape, sample.tobytes())


def _place_in_file(array: NDArray[Any]) -> tuple[int, np.dtype[Any], tuple[int, ...]]:
    root = mapping_of(array)
    assert root is not None
    return root.offset + array.ctypes.data - root.ctypes.data, array.dtype, array.strides


def _step(array: NDArray[Any], end: int) -> int:
    """Return the stride of the first or last axis along which the array really varies."""
    steps = [
        abs(step) for step, n in zip(array.strides, array.shape, strict=True) if step and n > 1
    ]
    return steps[end] if steps else 0
