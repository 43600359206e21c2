"""This module writes `.npy` files. The record is a second array, which readers ignore."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy

from clstream.storage.output.base import FileSink, holds_data
from clstream.storage.output.disk import reserve
from clstream.storage.output.flat import FlatDestination
from clstream.storage.output.provenance import Provenance


@dataclass(frozen=True, eq=False, kw_only=True)
class NpySink(FileSink):
    """This sink is a `.npy` file."""

    def found(self, provenance: Provenance) -> bool | None:
        if not holds_data(self.path):
            return None
        try:
            with self.path.open("rb") as file:
                npy.read_magic(file)
                shape, _, dtype = npy.read_array_header_1_0(file)
                file.seek(prod(shape) * dtype.itemsize, os.SEEK_CUR)
                npy.read_magic(file)
                shape, _, dtype = npy.read_array_header_1_0(file)
                record = file.read(dtype.itemsize if shape == () else 0)
        except (OSError, ValueError, TypeError, SyntaxError, TokenError):
            return False
        return provenance.matches(record)

    def destination(self, provenances: Mapping[Any, Provenance]) -> "NpyFile":
        return NpyFile(self.path, provenances)


class NpyFile(FlatDestination[NpySink]):
    """The partial has its header and its record from the start, with room for the data between."""

    signatures = (npy.MAGIC_PREFIX,)

    def create(self, attempt: str) -> dict[NpySink, int]:
        ((sink, provenance),) = self.provenances.items()
        header = {"descr": sink.dtype.str, "fortran_order": False, "shape": sink.shape}
        with self.partial.open("xb") as file:
            npy.write_array_header_1_0(file, header)
            address = file.tell()
            file.seek(sink.nbytes, os.SEEK_CUR)
            record = np.array(provenance.record().encode())
            npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(record))
            file.write(record.tobytes())
        reserve(self.partial, address, sink.nbytes)
        return {sink: address}
