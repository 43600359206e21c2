"""This module names a dataset's filters, and loads those that HDF5 itself has to run."""

from contextlib import suppress
from importlib import import_module

import h5py

from clstream.errors import UnsupportedError
from clstream.storage.codecs.pipeline import BITSHUFFLE, BLOSC, NAMES, filters_of

_BUILT_IN = {4: "szip", 5: "nbit", 6: "scaleoffset"}


def filter_names(dataset: h5py.Dataset) -> list[str]:
    return [
        (NAMES | _BUILT_IN).get(number) or f"filter {number}" for number, _ in filters_of(dataset)
    ]


def register_for_writing(number: int) -> None:
    import hdf5plugin

    # HDF5 may have found a filter on the plugin path first. Such a copy cannot make a dataset: it
    # calls another HDF5 (as netCDF4's Blosc does), or hdf5plugin has not initialised it.
    name = {BLOSC: "blosc", BITSHUFFLE: "bshuf"}.get(number)
    if hdf5plugin.get_config().registered_filters.get(name) == "unknown":
        with suppress(RuntimeError):  # A filter that an open dataset uses cannot be replaced.
            hdf5plugin.register(number)


def load_filters(name: str, dataset: h5py.Dataset) -> None:
    """Make the filters of a dataset known to HDF5, in whichever process this is."""
    for number, _ in filters_of(dataset):
        if not h5py.h5z.filter_avail(number):
            import_module("hdf5plugin")
        if not h5py.h5z.filter_avail(number):
            label = dataset.id.get_create_plist().get_filter_by_id(number)[2]
            raise UnsupportedError(
                f"{name} is stored with HDF5 filter {number} ('{label.decode(errors='replace')}'), "
                "which is not installed. Set HDF5_PLUGIN_PATH to the folder of its plugin."
            )
