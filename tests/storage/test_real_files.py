"""Files that other projects wrote, streamed through the device under a small cap."""

from xml.etree import ElementTree

import dask.array as da
import h5py
import hdf5plugin  # noqa: F401
import mrcfile
import netCDF4
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr
from scipy import ndimage
from storage.reading import assert_holds, noise

import clstream as cs
from clstream.storage.inspect import list_arrays
from clstream.storage.sources import open_source

pytestmark = pytest.mark.slow

NETCDF = ["ascat.nc", "canesm_snow.nc", "era5_cities.nc", "goes.nc"]
NETCDF += ["gridmet_tmmx.nc", "nrcan_gridded.nc"]
IMARIS = "imaris/image-binned-8bit-crop.ims"
IMARIS_PARTS = [[f"{IMARIS[:-4]}--C0{c}--T0000{t}.h5" for c in range(2)] for t in range(2)]
NDTIFF = "ndtiff/ndtiffv3.0_stitched_test_NDTiffStack.tif"
TIFF = {"geotiff_nodata.tif": None, "imagej_hyperstack.tif": tuple("tzyx"), "nuclei.tif": None}
NPY = [f"tomopy_{name}.npy" for name in ("tomo", "flat", "dark", "normalize")]
OME_ZARR = ["ngff04.zarr", "ngff05.zarr"]
HDF5 = [
    *NETCDF,
    *IMARIS_PARTS[0],
    *IMARIS_PARTS[1],
    "bdv/mri.h5",
    "blosc.h5",
    "eiger_bitshuffle.h5",
    "h5ex_d_lz4.h5",
    "ilastik_axes.h5",
    "ilastik_cells.h5",
    "k11-18014.nxs",
    "k11-18014/k11-18014-imaging.h5",
    "k11-18014/k11-18014-pcompPanda.h5",
    "lzf_gzip_chunks.hdf5",
    "matlab_partial.mat",
    "tfilters.h5",
    "tfloat16_be.h5",
    "Therm_6_2.nxs",
    "tooth.h5",
]
REFUSED = {
    "Therm_6_2.nxs::/entry/data/data": "Therm_6_2_000001.h5, which is missing",
    "tfilters.h5::/myfilter": "filter 405",
    "tfilters.h5::/external": "ext1.bin, which is missing",
}


def assert_streams(location, expected, doubles):
    assert_holds(open_source(location), expected, 1)
    if expected.size > 100 and (doubles or expected.dtype.name != "float64"):
        cap = max(expected.nbytes // 4, 1 << 16)
        found = cs.open(location, decode=False).compute(device_memory=cap)
        assert found.tobytes() == expected.astype(found.dtype.newbyteorder("=")).tobytes()


@pytest.mark.parametrize("name", HDF5)
def test_every_numeric_dataset_equals_h5py(data, name, doubles):
    compared = 0
    with h5py.File(data / name) as file:
        for location, *_, problem in list_arrays(data / name):
            inner = location.partition("::")[2]
            if problem:
                assert (
                    inner not in file
                    or getattr(file.get(inner), "dtype", np.dtype("O")).kind in "SOV"
                )
            elif f"{name}::{inner}" not in REFUSED:
                assert_streams(location, file[inner][...], doubles)
                compared += 1
    assert compared


def test_npy_and_zarr(data, doubles):
    for name in NPY:
        assert_streams(data / name, np.load(data / name), doubles)
    assert_streams(data / "sharded.zarr", zarr.open_array(data / "sharded.zarr")[...], doubles)


def test_every_file_has_a_test(data):
    covered = {*HDF5, *TIFF, *NPY, *OME_ZARR, IMARIS, NDTIFF, "ndtiff/NDTiff.index"}
    covered |= {"bdv/mri.xml", "EMD-3001.map", "sharded.zarr", "README.md"}
    files = [path.relative_to(data) for path in data.rglob("*") if path.is_file()]
    assert {p.parts[0] if ".zarr" in p.parts[0] else p.as_posix() for p in files} == covered


@pytest.mark.parametrize("name", NETCDF)
def test_every_variable_is_decoded_as_netcdf4_does(data, name, doubles):
    compared = 0
    with netCDF4.Dataset(data / name) as file:
        for variable in file.variables.values():
            if variable.ndim < 2 or np.dtype(variable.dtype).kind not in "iuf":
                continue
            x, expected = cs.open(f"{data / name}::/{variable.name}"), variable[:]
            assert (x.dims, x.shape) == (variable.dimensions, variable.shape)
            if doubles or x.dtype != "f8":
                expected = expected.astype(float).filled(np.nan)
                rounding = 1e-6 * abs(getattr(variable, "add_offset", 0))
                np.testing.assert_allclose(x.compute(), expected, rtol=1e-6, atol=rounding)
                compared += 1
    assert compared


@pytest.mark.parametrize("name", TIFF)
def test_tiff_equals_tifffile(data, name, doubles):
    assert_streams(data / name, tifffile.imread(data / name), doubles)
    x = cs.open(data / name)
    assert (x.dims, x.spacing) == (TIFF[name], None)


@pytest.mark.windows
def test_the_positions_that_micro_manager_took(data):
    x, expected = cs.open(data / NDTIFF), tifffile.imread(data / NDTIFF)
    assert (x.shape, x.dims[2:], x.spacing) == (
        expected.shape,
        ("y", "x"),
        (None, None, 1e-4, 1e-4),
    )
    with tifffile.TiffFile(data / NDTIFF) as file:
        taken = [page is not None for page in file.series[0]]
    assert sum(taken) == 2
    for index, is_taken in zip(np.ndindex(2, 2), taken, strict=True):
        if is_taken:
            np.testing.assert_array_equal(x[index].compute(), expected[index])
        else:
            with pytest.raises(cs.ClstreamError, match="has no page"):
                x[index].compute()


@pytest.mark.parametrize("name", OME_ZARR)
def test_ome_zarr_equals_ngff_zarr(data, name):
    import ngff_zarr

    for level, image in enumerate(ngff_zarr.from_ngff_zarr(data / name).images):
        x = cs.open(data / name, resolution=level)
        np.testing.assert_array_equal(x.compute(), image.data.compute(), strict=True)
        assert x.dims == tuple(image.dims)
        spacing = dict(zip(x.dims, x.spacing or [None] * x.ndim, strict=True))
        assert {a: spacing[a] or 1 for a in image.scale} == pytest.approx(image.scale)


def test_mrc_equals_mrcfile(data, doubles):
    x = cs.open(data / "EMD-3001.map")
    with mrcfile.open(data / "EMD-3001.map") as file:
        assert_streams(data / "EMD-3001.map", file.data, doubles)
        assert (file.header.maps, file.header.mapr, file.header.mapc) == (2, 1, 3)
        assert x.dims == ("y", "x", "z")
        assert x.spacing == pytest.approx([float(file.voxel_size[axis]) for axis in x.dims])


@pytest.mark.windows
def test_imaris_equals_its_parts(data):
    x = cs.open(data / IMARIS)
    assert (x.dims, x.shape[:2]) == (tuple("tczyx"), (2, 2))
    assert x.coordinate("c").tolist() == ["channel_0", "channel_1"]
    found = x.compute(device_memory="128KiB")
    for t, c in np.ndindex(2, 2):
        with h5py.File(data / IMARIS_PARTS[t][c]) as file:
            volume = file["ResolutionLevel 0/Data"]
            np.testing.assert_array_equal(found[t, c], volume[...], strict=True)
            # The program that wrote the parts lists their spacing with x first.
            assert x.spacing[2:] == tuple(volume.attrs["element_size_um"][::-1])


@pytest.mark.windows
def test_bigdataviewer_equals_its_cells(data):
    x, setup = cs.open(data / "bdv/mri.xml"), ElementTree.parse(data / "bdv/mri.xml")
    with h5py.File(data / "bdv/mri.h5") as file:
        expected = file["t00000/s00/0/cells"][...].view("u2")[None, None]
    np.testing.assert_array_equal(x.compute(device_memory="512KiB"), expected, strict=True)
    assert (x.dims, x.spacing_units[-1]) == (tuple("tczyx"), setup.findtext(".//voxelSize/unit"))
    assert x.spacing[:1:-1] == tuple(map(float, setup.findtext(".//voxelSize/size").split()))


@pytest.mark.parametrize("location", REFUSED)
def test_what_cannot_be_read_is_refused_before_any_work(data, location):
    with pytest.raises(cs.ClstreamError, match=REFUSED[location]) as caught:
        cs.plan(cs.open(f"{data}/{location}").max())
    assert location in str(caught.value)


def test_a_default_signal_whose_file_is_missing(data):
    with pytest.raises(cs.ClstreamError, match=r"k11-18014-EtherCAT\.h5, which is missing"):
        cs.open(data / "k11-18014.nxs")


def test_packed_data_is_unpacked_once(data, tmp_path):
    kelvin = cs.open(data / "gridmet_tmmx.nc")
    with xr.open_dataset(data / "gridmet_tmmx.nc", engine="h5netcdf") as original:
        expected = original.air_temperature.load()
    values = kelvin.compute(device_memory="1MiB")
    np.testing.assert_allclose(values, expected, rtol=1e-6)
    assert np.isfinite(values).sum() == 483879
    assert float(cs.nanmean(kelvin)) == pytest.approx(275.6406, abs=1e-4)

    cs.uniform_filter(kelvin, (1, 3)).store(f"{tmp_path}/copy.nc::/smooth")
    with xr.open_dataset(tmp_path / "copy.nc", engine="h5netcdf") as copy:
        smooth = ndimage.correlate(expected, np.full((1, 3), 1 / 3))
        np.testing.assert_allclose(copy.smooth, smooth, rtol=1e-6)
        np.testing.assert_array_equal(copy.lat, expected.lat)


def test_one_large_chunk_is_decoded_once(data):
    x = cs.open(f"{data}/nrcan_gridded.nc::/tg_mean")
    out = np.empty(x.shape, x.dtype)
    report = x.store(out, device_memory="256KiB")
    with h5py.File(data / "nrcan_gridded.nc") as file:
        np.testing.assert_array_equal(out, file["tg_mean"])
    assert report.tiles > 10
    assert report.chunks_decoded == 1


def test_a_filter_across_the_grain_decodes_each_chunk_about_once(tmp_path):
    values = noise((64, 256, 256))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=values, chunks=(64, 32, 32), compression=1)
    out = np.empty_like(values)
    report = cs.maximum_filter(cs.open(tmp_path / "a.h5"), (1, 3, 3)).store(
        out, device_memory="1MiB"
    )
    np.testing.assert_array_equal(out, ndimage.maximum_filter(values, (1, 3, 3)))
    assert 64 <= report.chunks_decoded <= 64 * 1.25


def test_dask_blocks_are_computed_once_under_a_window():
    values, calls = noise((24, 100, 100)), []
    blocks = da.from_array(values, ((5, 19), (30, 70), 40))
    counted = blocks.map_blocks(lambda block: calls.append(1) or block, meta=values)
    found = cs.maximum_filter(xr.DataArray(counted), (1, 3, 3)).compute(device_memory="256KiB")
    np.testing.assert_array_equal(found, ndimage.maximum_filter(values, (1, 3, 3)))
    assert len(calls) == blocks.npartitions


def test_a_zarr_mask_keeps_its_zeros(tmp_path):
    mask = noise((20, 20), "u1") % 2
    zarr.create_array(tmp_path / "mask.zarr", data=mask, fill_value=0, zarr_format=2)
    found = cs.open(tmp_path / "mask.zarr").compute()
    np.testing.assert_array_equal(found, mask, strict=True)
