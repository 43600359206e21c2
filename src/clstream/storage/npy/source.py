"""This module describes `.npy` files as sources."""

import os
from pathlib import Path
from tokenize import TokenError

from numpy.lib import format as npy

from clstream.errors import InputError
from clstream.storage.entries import Entry
from clstream.storage.io.file_source import FlatSource
from clstream.storage.io.raw import RawLayout
from clstream.storage.io.versions import FileVersion, token_of
from clstream.storage.metadata import checked_dtype


def npy_source(path: str | os.PathLike[str]) -> FlatSource:
    file = FileVersion.of(Path(path))
    layout = _read_layout(Path(path))
    dtype = checked_dtype(str(path), layout.shape, layout.dtype)
    if file.size < layout.offset + layout.nbytes:
        raise InputError(
            f"{path} is truncated: it has {file.size} of {layout.offset + layout.nbytes} bytes. "
            "Copy or write it again."
        )
    return FlatSource(
        name=str(path),
        shape=layout.shape,
        dtype=dtype,
        token=token_of([file]),
        route="parallel reads" + (", Fortran order" if layout.order == "F" else ""),
        files=(file.path,),
        order=layout.order,
        versions=(file,),
        layout=layout,
    )


def npy_entries(path: Path) -> list[Entry]:
    layout = _read_layout(path)
    return [Entry(None, layout.shape, layout.dtype)]


def _read_layout(path: Path) -> RawLayout:
    try:
        with path.open("rb") as stream:
            first = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
            shape, fortran, dtype = read_header(stream)
            if min(shape, default=0) < 0:
                raise ValueError(f"its shape is {shape}")
            return RawLayout(stream.tell(), shape, dtype, "F" if fortran else "C")
    except (OSError, ValueError, TypeError, SyntaxError, TokenError) as error:
        raise InputError(
            f"{path}: its .npy header is truncated or damaged ({error}). Copy or write it again."
        ) from error
