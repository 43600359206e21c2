"""This module lists the file formats. Opening, inspecting and writing all find theirs here."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from clstream.errors import ClstreamError, InputError
from clstream.graph.io import Sink
from clstream.storage.bigdataviewer import BigDataViewer
from clstream.storage.formats import HEAD_BYTES, Format
from clstream.storage.hdf5 import Hdf5
from clstream.storage.imaris import Imaris
from clstream.storage.locations import Location, parse_location
from clstream.storage.mistakes import unknown_input, unknown_output
from clstream.storage.mrc import Mrc
from clstream.storage.npy import Npy
from clstream.storage.raw import Raw
from clstream.storage.tiff import Frames, Tiff
from clstream.storage.zarr import Zarr

if TYPE_CHECKING:
    from clstream.storage.output.settings import OutputSettings

# The first that fits is used. Raw bytes may look like any format, so they come first. HDF5 takes
# any output that has a name after ::, so it is the last format that writes.
FORMATS: tuple[Format, ...] = (
    Raw(),
    Npy(),
    Frames(),
    Tiff(),
    Zarr(),
    Imaris(),
    Hdf5(),
    Mrc(),
    BigDataViewer(),
)


def input_format(where: Location) -> Format:
    """Find the format of an input by its contents. Its suffix does not count."""
    path, head = where.path, b""
    try:
        if path.is_file():
            with path.open("rb") as stream:
                head = stream.read(HEAD_BYTES)
        for found in FORMATS:
            if found.reads(where, head):
                return _check_inner(found, where)
        raise unknown_input(path, head, FORMATS)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def output_sink(where: Location, settings: "OutputSettings") -> Sink:
    """Describe an output in the format that its location names."""
    for found in FORMATS:
        if found.writes(where):
            return _check_inner(found, where).sink(where, settings)
    raise unknown_output(where, list(_alternatives(where, settings)))


def _alternatives(where: Location, settings: "OutputSettings") -> Iterator[str]:
    """Yield the locations, under the formats' own suffixes, that can take this array."""
    stem = str(where.path).removesuffix(where.path.suffix)
    for suffix in dict.fromkeys(found.suffixes[0] for found in FORMATS[::-1] if found.suffixes):
        location = stem + suffix + "::/data" * (suffix == ".h5")
        with suppress(ClstreamError):
            output_sink(parse_location(location), settings)
            yield location


def _check_inner(found: Format, where: Location) -> Format:
    if where.inner is not None and not found.has_names:
        raise InputError(f"{where.path} holds one unnamed array. Leave out '::{where.inner}'.")
    return found
