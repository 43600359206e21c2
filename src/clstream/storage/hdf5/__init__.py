"""This package reads and writes HDF5, on which NetCDF-4, NeXus and MATLAB 7.3 are built."""

from pathlib import Path
from typing import TYPE_CHECKING

from clstream.errors import InputError, warn
from clstream.graph.io import Sink, Source
from clstream.storage.entries import Entry
from clstream.storage.formats import Format
from clstream.storage.locations import Location

if TYPE_CHECKING:
    from clstream.storage.output.settings import OutputSettings

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
# Other programs expect another format in a file with one of these suffixes.
_OTHER_SUFFIXES = (
    ".am .avi .bin .bmp .cbf .ccp4 .csv .czi .dcm .dm3 .dm4 .edf .em .fit .fits .gif .grb .grib "
    ".grib2 .gz .img .jp2 .jpeg .jpg .json .lif .lsm .map .mha .mhd .mp4 .mrc .mrcs .n5 .nd2 .nii "
    ".npz .nrrd .parquet .pkl .png .raw .rec .st .svs .tsv .txt .vol .vti .vtk .xml .zip"
)


class Hdf5(Format):
    name = "HDF5, NetCDF-4"
    signatures = (_SIGNATURE,)
    suffixes = (".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4", ".nxs", ".nx5")
    has_names = True

    def recognises(self, path: Path, head: bytes) -> bool:
        if not head:
            return False
        # The signature may follow a user block of 512 bytes times a power of two.
        with path.open("rb") as stream:
            at = 0
            while (found := stream.read(len(_SIGNATURE))) and found != _SIGNATURE:
                at = stream.seek(max(512, 2 * at))
        return bool(found)

    def source(self, where: Location) -> Source:
        from clstream.storage.hdf5.source import hdf5_source

        return hdf5_source(where.path, where.inner)

    def entries(self, where: Location) -> list[Entry]:
        from clstream.storage.hdf5.catalogue import hdf5_entries

        return hdf5_entries(where.path)

    def writes(self, where: Location) -> bool:
        return bool(where.names) or super().writes(where)

    def sink(self, where: Location, settings: "OutputSettings") -> Sink:
        from clstream.storage.hdf5.sink import hdf5_sink

        if not where.names:
            raise InputError(f"{where}: for HDF5, name the dataset, as in '{where.path}::/data'.")
        if where.suffix in _OTHER_SUFFIXES.split():
            warn(
                f"{where}: clstream writes no {where.suffix} files, so this will be an HDF5 file "
                f"with a misleading name. Write '{where.path.with_suffix('.h5')}::{where.inner}'."
            )
        return hdf5_sink(where.real_path, "/".join(where.names), settings)
