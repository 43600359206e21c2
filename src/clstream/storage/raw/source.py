"""This module describes raw files as sources."""

from contextlib import suppress
from math import prod
from typing import Any

import numpy as np

from clstream.errors import InputError
from clstream.graph.builders.arguments import parse_shape, whole_number
from clstream.graph.dtypes import parse_dtype
from clstream.storage.io.file_source import FlatSource
from clstream.storage.io.raw import RawLayout
from clstream.storage.io.versions import FileVersion, token_of
from clstream.storage.locations import Location
from clstream.storage.output.provenance import sidecar_path
from clstream.storage.raw.description import read_description
from clstream.units import show_shape


def raw_source(where: Location) -> FlatSource:
    file, layout = FileVersion.of(where.path), _layout(where)
    if file.size != layout.offset + layout.nbytes:
        raise _misfit(where, file.size, layout)
    beside = () if where.settings.given else (sidecar_path(where.real_path),)
    return FlatSource(
        name=str(where),
        shape=layout.shape,
        dtype=layout.dtype.newbyteorder("="),
        token=token_of([file], layout.offset, layout.shape, layout.dtype.str, layout.order),
        route="parallel reads" + (", Fortran order" if layout.order == "F" else ""),
        files=(file.path, *beside),
        order=layout.order,
        versions=(file,),
        layout=layout,
    )


def _layout(where: Location) -> RawLayout:
    given: dict[str, Any] = {name: getattr(where.settings, name) for name in where.settings.given}
    if not given:
        given = read_description(where.real_path) or {}
    if missing := [name for name in ("shape", "dtype") if name not in given]:
        raise InputError(f"{where} is read as raw bytes, so give its {' and '.join(missing)} too.")
    offset, order = whole_number(given.get("offset", 0), "offset"), given.get("order", "C")
    if offset < 0:
        raise InputError(
            f"{where}: offset counts the bytes before the data, so it is not {offset}."
        )
    if order not in ("C", "F"):
        raise InputError(f"{where}: order is 'C' or 'F', not {order!r}.")
    parse_dtype(given["dtype"])
    return RawLayout(offset, parse_shape(given["shape"]), np.dtype(given["dtype"]), order)


def _misfit(where: Location, size: int, layout: RawLayout) -> InputError:
    after = f" after an offset of {layout.offset:,}" * bool(layout.offset)
    remedy = "Check the shape and the type, and that the file is whole."
    axis = 0 if layout.order == "C" else -1
    with suppress(IndexError, ZeroDivisionError):
        plane = prod(layout.shape) // layout.shape[axis] * layout.dtype.itemsize
        length, rest = divmod(size - layout.offset, plane)
        if length > 0 and not rest:
            remedy += f" The size fits if the {'last' if axis else 'first'} length is {length}."
        elif size > layout.offset + layout.nbytes:
            remedy += f" If the rest is a header, give offset={size - layout.nbytes}."
    return InputError(
        f"{where} has {size:,} bytes, but {show_shape(layout.shape)} {layout.dtype.name}{after} "
        f"needs {layout.offset + layout.nbytes:,}. {remedy}"
    )
