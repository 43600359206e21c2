"""Complex numbers: arithmetic against NumPy's, files, and refusals everywhere else."""

import re
import warnings

import dask.array as da
import h5py
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from vocabulary.namesakes import NAMESAKES
from vocabulary.table import ARRAYS, ROWS, WINDOWS

import clstream as cs
from clstream import ops

_RNG = np.random.default_rng(0)
Z, W = _RNG.normal(size=(2, 9, 22)).astype("f4").view("c8")
ODD = np.complex64([0, -4, complex(-4, -0.0), 1e30 + 1e30j, complex(1, np.nan), np.inf])
EXPRESSIONS = """
    c8  z * w - z / w + -z + 2j * z.real + z.conj() * 0.5
    c8  np.exp(z) + np.log(w) + np.sqrt(z) + np.square(w)
    c8  z**3 + w**-2 + z**0 + z**1.5 + 2**w + z**w
    f4  abs(z) + np.angle(w) + np.imag(z) + np.real(w) + np.angle(z.real, deg=True)
    c8  np.where(z.real > 0, z, 1j) + np.where(w.real > 0, 1, 2j) * [1j]
    c8  np.concatenate([z, w.real]).T[::2].reshape(-1)
    c8  z.sum(0) + w.mean(0) + z.cumsum(0)[3] - z.mean() * z.sum(keepdims=True)
    c8  np.nanmean(np.stack([odd, odd * 0 + 1])[:, :5], 0)[[0, 1, 4]]
    c8  np.sqrt(odd[:4]) / (1 + abs(odd[:4]) ** 0.5) + odd[3] / odd[3] + (odd[:2] ** 2.5)[0]
    b1  np.stack([np.isnan(odd), np.isinf(odd), np.isfinite(odd), odd == 0, odd.astype(bool)])
    c8  np.pad(z, 2, "wrap") + np.full((13, 15), 1j) + np.roll(np.pad(w, 2), 3)
    c16 z.sum() * 2j + 1
"""


@pytest.mark.portable
@pytest.mark.parametrize("row", [row.strip() for row in EXPRESSIONS.strip().splitlines()])
def test_an_expression_matches_numpys(row, tile_limit):
    dtype, expression = row.split(maxsplit=1)
    arrays = {"z": Z, "w": W, "odd": ODD}
    x = eval(expression, {"np": np} | {name: cs.asarray(a) for name, a in arrays.items()})
    with warnings.catch_warnings(action="ignore"):
        right = eval(expression, {"np": np} | {name: a.astype("c16") for name, a in arrays.items()})
    if "full" not in expression:
        assert x.dtype == dtype
    tile_limit(20)
    assert_allclose(x.astype(dtype).compute(), right, rtol=2e-5, atol=2e-6)


@pytest.mark.slow
def test_every_function_is_right_for_complex_numbers_or_refuses_them():
    arrays = {
        name: (x + 1j * np.flip(x)).astype("c8") if x.dtype == "f4" else x
        for name, x in ARRAYS.items()
        if name not in ("odd", "ties", "double")
    }
    lazy = {name: cs.asarray(x) for name, x in arrays.items()}
    taken = 0
    for row in ROWS:
        names = set(re.findall(r"\w+", row)) & set(ARRAYS)
        if not names <= set(arrays) or all(arrays[name].dtype != "c8" for name in names):
            continue
        try:
            found = eval(row, {**ops.VOCABULARY, **WINDOWS, **lazy})
        except cs.ClstreamError as error:
            assert re.search("complex|real numbers", str(error)), row
            continue
        with warnings.catch_warnings(action="ignore"):
            right = eval(row, {**NAMESAKES, **WINDOWS, **arrays})
        assert_allclose(found.compute(), right, rtol=1e-4, atol=1e-4, err_msg=row)
        taken += 1
    assert taken > 20


def test_evenly_spaced_complex_numbers_keep_their_fractions():
    assert cs.linspace(0, 1, 3, dtype="complex64").compute().tolist() == [0, 0.5, 1]
    assert cs.arange(0, 1, 0.5, "complex64").compute().tolist() == [0, 0.5]


READERS = {
    "z.npy": np.load,
    "z.h5::/z": lambda _: h5py.File("z.h5")["z"][:],
    "z.zarr": lambda path: zarr.open_array(path)[:],
    "z.tif": tifffile.imread,
}


@pytest.mark.parametrize("transfer", ["zero-copy", "pinned"])
@pytest.mark.parametrize("dtype", ["c8", "c16"])
@pytest.mark.parametrize("target", READERS)
def test_files(target, dtype, transfer, in_empty_folder, doubles):
    values = Z.astype(dtype if doubles else "c8")
    settings = {} if target == "z.npy" else {"compression": "gzip"}
    cs.store(cs.Output(cs.asarray(values) * 2, target, **settings), transfer=transfer)
    assert_array_equal(READERS[target](target), values * 2, strict=True)
    assert_array_equal(cs.open(target)[::-1].compute(), values[::-1] * 2, strict=True)


def test_a_raw_file(in_empty_folder):
    cs.asarray(Z).store("z.raw")
    assert_array_equal(np.fromfile("z.raw", "c8"), Z.ravel())
    assert_array_equal(cs.open("z.raw").compute(), Z, strict=True)


def test_other_inputs(in_empty_folder, limit):
    with h5py.File("z.h5", "w") as file:
        file["z"] = Z.astype(">c16")
    assert_array_equal(cs.asarray(da.from_array(Z, 4)).conj().to_dask().compute(), Z.conj())
    assert_array_equal((cs.asarray(Z).to_xarray() * 2).imag.compute(), 2 * Z.imag)
    limit(doubles=False)
    with pytest.raises(cs.ClstreamError, match=r"astype\('complex64'\)"):
        cs.open("z.h5").conj().compute()
    assert_array_equal(cs.open("z.h5").astype("complex64").compute(), Z)


@pytest.mark.parametrize(
    ("target", "dtype", "message"),
    [("z.nc::/z", None, "NetCDF has no complex"), ("z.npy", "f4", "abs"), ("z.npy", "u1", "abs")],
)
def test_no_output_drops_the_imaginary_part(target, dtype, message, in_empty_folder):
    with pytest.raises(cs.ClstreamError, match=message):
        cs.Output(Z, target, dtype=dtype)


def test_a_config_takes_complex_numbers(in_empty_folder):
    from pathlib import Path

    np.save("x.npy", Z.real)
    Path("job.yaml").write_text(
        "inputs: {x: x.npy}\nsteps: {z: 'sum(fft.fft(x).imag * (1 + 2j) ** 2 + 1j)'}\n"
        "outputs: {z: print}\n"
    )
    assert cs.run("job.yaml").values["z"] == pytest.approx(99j, abs=1e-3)
