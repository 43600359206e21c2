"""This module describes MRC files as sources. mrcfile parses only the header."""

from pathlib import Path
from typing import Any

import numpy as np

from clstream.errors import InputError, warn
from clstream.graph.dims import Dims
from clstream.storage.extras import require
from clstream.storage.image_axes import image_axis
from clstream.storage.io.file_source import FlatSource
from clstream.storage.io.raw import RawLayout
from clstream.storage.io.versions import FileVersion, token_of
from clstream.storage.metadata import checked_dtype

_IMOD_STAMP = 1146047817


def mrc_source(path: Path) -> FlatSource:
    file = FileVersion.of(path)
    header, layout = _read_header(path)
    end = layout.offset + layout.nbytes
    if file.size < end:
        raise InputError(
            f"{path} is truncated: it has {file.size} of {end} bytes. Copy or write it again."
        )
    if file.size > end:
        warn(f"{path} has {file.size - end} more bytes than its header says. They are not read.")
    return FlatSource(
        name=str(path),
        shape=layout.shape,
        dtype=checked_dtype(str(path), layout.shape, layout.dtype),
        token=token_of([file]),
        route="parallel reads",
        files=(file.path,),
        attrs={"_Unsigned": "true"} if _has_unsigned_bytes(header) else {},
        dims=(None, *_dims(header))[-len(layout.shape) :],
        versions=(file,),
        layout=layout,
    )


def _read_header(path: Path) -> tuple[Any, RawLayout]:
    mrcfile = require("mrcfile", "mrc")
    try:
        with mrcfile.open(path, header_only=True) as file:
            header = file.header
        shape = mrcfile.utils.data_shape_from_header(header)
        dtype = mrcfile.utils.data_dtype_from_header(header)
        if min(shape) < 0:
            raise ValueError(f"its shape is {shape}")
    except (OSError, ValueError, ZeroDivisionError) as error:
        raise InputError(
            f"{path}: its MRC header is truncated, damaged or of a kind that mrcfile does not "
            f"read ({error}). Save it again, or give its shape, dtype and offset."
        ) from error
    return header, RawLayout(header.nbytes + int(header.nsymbt), shape, dtype)


def _dims(header: Any) -> Dims:
    """Return the axes that the sections, the rows and the columns run along."""
    order = [int(header.maps), int(header.mapr), int(header.mapc)]
    if sorted(order) != [1, 2, 3]:
        order = [3, 2, 1]
    names = ["xyz"[number - 1] for number in order]
    return tuple(image_axis(name, _spacing(header, name), "angstrom") for name in names)


def _spacing(header: Any, axis: str) -> float | None:
    length, samples = np.float32(header.cella[axis]), int(header[f"m{axis}"])
    # The text of a float32 has only the digits that the header knows.
    return float(str(length / np.float32(samples))) if samples else None


def _has_unsigned_bytes(header: Any) -> bool:
    """Tell whether IMOD wrote the file without its flag for signed bytes."""
    stamp, flags = np.frombuffer(header.extra2.tobytes(), header.mode.dtype, 2, offset=40)
    return bool(header.mode == 0 and stamp == _IMOD_STAMP and not flags & 1)
