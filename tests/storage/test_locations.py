"""Which array a location means, and what is said when it means none."""

import os
import re
from contextlib import nullcontext

import h5py
import netCDF4
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from storage.reading import assert_holds, noise

import clstream as cs
from clstream.errors import ClstreamWarning, InputError
from clstream.storage.inspect import list_arrays
from clstream.storage.sources import as_source, open_source

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def refusal(location):
    with pytest.raises(InputError) as caught:
        cs.open(location)
    return str(caught.value)


@pytest.mark.parametrize(
    ("location", "words"),
    [
        (
            "scan.h5::/exchange/dta",
            "scan.h5 has no array '/exchange/dta'. Did you mean '/exchange/data'?",
        ),
        ("scan.h5::data", "Did you mean '/exchange/data'?"),
        ("scan.h5::/exchange/data/more", "has no array"),
        (
            "scan.h5",
            "holds 2 arrays; name one after '::'. It holds /exchange/dark, /exchange/data.",
        ),
        ("scan.h5::/empty", "scan.h5::/empty holds no array"),
        ("scan.h5::/text", "scan.h5::/text holds strings"),
        ("scan.h5::/table", "scan.h5::/table holds compound records"),
        ("scan.h5::/null", "scan.h5::/null is a placeholder"),
        ("scan.h5:/exchange/data", "Did you mean 'scan.h5::/exchange/data'?"),
        ("scan.h5/exchange/data", "Did you mean 'scan.h5::/exchange/data'?"),
        ("scna.h5::/x", "scna.h5 does not exist. Did you mean 'scan.h5'?"),
        ("ftp://127.0.0.1/scan.h5", "'ftp://' is reserved"),
        ("frames/*.tif", "No file matches frames/*.tif"),
        ("*.h5::/exchange/dta", "scan.h5 has no array '/exchange/dta'"),
        (".", "is a folder, but not a Zarr store"),
    ],
)
def test_slips_in_a_location(location, words):
    with h5py.File("scan.h5", "w") as file:
        file["exchange/data"] = file["exchange/dark"] = noise((2, 3))
        file["text"] = ["a", "b"]
        file["table"] = np.zeros(3, "i4,f4")
        file["null"] = h5py.Empty("S1")
        file.create_group("empty")
    assert words in refusal(location)


@pytest.mark.parametrize("name", ["a.h5", "a.npy", "a.tif", "pages.tif", "imagej.tif"])
@pytest.mark.parametrize("share", [0.3, 0.9])
def test_a_truncated_file(name, share):
    values = noise((6, 50, 50))
    with h5py.File("a.h5", "w") as file:
        file["x"] = values
    np.save("a.npy", values)
    tifffile.imwrite("a.tif", values)
    tifffile.imwrite("pages.tif", values, compression="zlib", metadata=None)
    tifffile.imwrite("imagej.tif", values, imagej=True, truncate=True)
    os.truncate(name, int(os.path.getsize(name) * share))  # noqa: PTH202
    assert re.match(f"{name} is .*truncated", refusal(name))


def test_files_of_other_kinds(tmp_path):
    netCDF4.Dataset("old.nc", "w", format="NETCDF3_CLASSIC").close()
    np.savez("both.npz", noise(3))
    np.save("records.npy", np.zeros(3, "i1,f4"))
    np.save("deep.npy", np.zeros((1,) * 9))
    (tmp_path / "notes.h5").write_text("some words")
    (tmp_path / "empty.h5").touch()
    assert re.match("old.nc is a NetCDF-3 file.*nccopy", refusal("old.nc::/x"))
    assert "zip archive" in refusal("both.npz")
    assert "records.npy holds compound records" in refusal("records.npy")
    assert "has 9 axes" in refusal("deep.npy")
    assert "Leave out '::x'" in refusal("deep.npy::x")
    assert "notes.h5 is not an HDF5" in refusal("notes.h5")
    assert "empty.h5 is empty" in refusal("empty.h5")


@pytest.mark.parametrize(
    ("obj", "words"),
    [
        ("scan.h5", "cs.open"),
        (np.ma.masked_less([1, 2], 2), "filled"),
        ({"a": 1}, "A dict is not an array"),
        ([[1], [2, 3]], "not an array"),
        (np.array(["a"]), "strings"),
    ],
)
def test_objects_that_are_not_arrays(obj, words):
    with pytest.raises(InputError, match=words):
        as_source(obj)


def test_the_format_is_known_by_content_and_home_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with h5py.File("really [1].npy", "w", userblock_size=2048) as file:
        file["g/x"] = noise(4)
        file["g/gain"] = 2.0
    source = open_source("~/really [1].npy")
    assert source.name == f"{tmp_path}/really [1].npy::/g/x"
    assert_holds(source, noise(4))


@pytest.mark.parametrize("style", ["default", "only", "old"])
def test_a_nexus_default_signal_with_its_axes(style):
    with h5py.File("a.nxs", "w") as file:
        entry, plot = file.create_group("entry"), file.create_group("entry/plot")
        entry.attrs["NX_class"], plot.attrs["NX_class"] = "NXentry", "NXdata"
        file["entry/instrument/frames"], file["entry/instrument/mask"] = noise((3, 4)), noise(4)
        plot["counts"] = h5py.SoftLink("/entry/instrument/frames")
        plot.create_dataset("theta", data=[0.0, 0.5, 1.0]).attrs["units"] = "rad"
        if style == "old":
            plot["counts"].attrs.update(signal=1, axes="theta:.")
        else:
            plot.attrs.update(signal="counts", axes=["theta", "."])
        if style == "default":
            entry.create_group("other").attrs.update(NX_class="NXdata", signal="y")
            entry.attrs["default"] = "plot"
    for location in ("a.nxs", "a.nxs::/entry/plot"):
        source = open_source(location)
        theta, unnamed = source.dims
        assert source.name == "a.nxs::/entry/plot/counts"
        assert (theta.name, theta.attrs, unnamed) == ("theta", {"units": "rad"}, None)
        assert theta.coordinates.tolist() == [0, 0.5, 1]


def climate():
    coordinates = {
        "time": xr.date_range("2000-01-01", periods=3),
        "lat": ("lat", [10.5, 11.5], {"units": "degrees_north"}),
        "height": 2.0,
    }
    array = xr.DataArray(noise((3, 2, 4), "f4"), coordinates, ("time", "lat", "member"), "t")
    array.encoding = {"_FillValue": -9.0, "scale_factor": 0.5}
    return array


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("form", ["netcdf4", "h5netcdf", "zarr 2", "zarr 3", "xarray"])
def test_labels_and_packing(form):
    if form == "xarray":
        source = as_source(climate().assign_attrs(_FillValue=-9.0, scale_factor=0.5, title="x"))
    elif form.startswith("zarr"):
        climate().to_zarr("a", zarr_format=int(form[-1]))
        with pytest.warns(ClstreamWarning, match="as data") if form == "zarr 2" else nullcontext():
            source = open_source("a")
    else:
        climate().to_netcdf("a", engine=form)
        source = open_source("a")
    time, lat, member = source.dims
    assert (time.name, lat.name, member.name) == ("time", "lat", "member")
    assert time.coordinates.tolist() == [0, 1, 2]
    assert time.attrs["units"].startswith("days since 2000-01-01")
    assert (lat.coordinates.tolist(), lat.attrs["units"]) == ([10.5, 11.5], "degrees_north")
    assert member.coordinates is None
    # In Zarr 2, xarray keeps it as the format's own fill value, which never means "missing".
    assert source.attrs == {"scale_factor": 0.5} | ({} if form == "zarr 2" else {"_FillValue": -9})


def test_dangling_dimension_scales_are_no_obstacle():
    climate().to_netcdf("a.nc", engine="h5netcdf")
    with h5py.File("a.nc") as original, h5py.File("b.h5", "w") as copy:
        original.copy("t", copy)
    assert_holds(open_source("b.h5"), noise((3, 2, 4), "f4") * 2)


def test_listed_locations_can_be_pasted():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("g/x", data=noise((4, 6)), chunks=(2, 3), shuffle=True, compression=1)
        file["g/loop"], file["text"] = file["g"], "words"
        file["lost"] = h5py.ExternalLink("gone.h5", "/x")
    zarr.open_group("a.zarr").create_array("g/x", data=noise((4, 6)))
    zarr.create_array("b.zarr", data=noise((4, 6)))
    np.save("a.npy", noise((4, 6)))
    tifffile.imwrite("a.tif", noise((4, 6)))
    x, lost, text = list_arrays("a.h5")
    assert x == ("a.h5::/g/x", (4, 6), "u2", (2, 3), "shuffle + gzip", False, "")
    assert "gone.h5, which is missing" in lost.problem
    assert "strings" in text.problem
    for path in ("a.h5::g", "a.zarr", "b.zarr", "a.npy", "a.tif"):
        (listing,) = list_arrays(path)
        assert_holds(open_source(listing.location), noise((4, 6)), 0)
    assert list_arrays("*.tif")[0][:2] == ("*.tif", (1, 4, 6))
    with pytest.raises(InputError, match="Did you mean '/g/x'"):
        list_arrays("a.h5::/g/y")
