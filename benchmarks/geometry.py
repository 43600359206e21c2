"""Time transforms, deconvolution, a deskew and a reconstruction, beside CuPy.

Jobs on files read from the page cache, and do not sync.
"""

import shutil
import tempfile
import time
from importlib.util import find_spec
from math import ceil
from pathlib import Path
from statistics import median

import click
import h5py
import numpy as np
import volumes
from ceilings import seconds
from on_device import seconds_by_kernel

import clstream as cs

OPTIONS = {"sync": False, "progress": False}
HAS_CUPY = bool(find_spec("cupy"))
PSF_SHAPE = 93, 78, 78
SHEAR = 0.3

BACKPROJECT = r"""
extern "C" __global__ void backproject(float *out, const float *in, const float2 *turn,
                                       int n, int angles) {
    int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y, c = n / 2;
    in += (size_t)blockIdx.z * angles * n;
    float sum = 0;
    if ((x - c) * (x - c) + (y - c) * (y - c) <= c * c)
        for (int a = 0; a < angles; a++, in += n) {
            float t = c + (x - c) * turn[a].x - (y - c) * turn[a].y;
            int i = floorf(t);
            if (i >= 0 && i < n - 1) sum += in[i] + (t - i) * (in[i + 1] - in[i]);
        }
    out[((size_t)blockIdx.z * n + y) * n + x] = sum;
}
"""


def on_card(function, *arrays):
    """Return how long CuPy takes on arrays that are on the card already, and its result."""
    import cupy

    arrays, results = [cupy.asarray(array) for array in arrays], [None]

    def run():
        results[0] = None
        results[0] = function(*arrays)
        cupy.cuda.Device().synchronize()

    run()
    taken, result = median(seconds(run) for _ in range(3)), results.pop()[:2].get()
    arrays.clear()
    cupy.fft.config.get_plan_cache().clear()
    cupy.get_default_memory_pool().free_all_blocks()
    return taken, result


def compare_kernels(title, x, theirs=None, *arrays):
    times = seconds_by_kernel(x)
    parts = ", ".join(f"{name} {taken * 1e3:.1f}" for name, taken in times.items())
    line = f"{title}: {times.total() * 1e3:.1f} ms ({parts})"
    if theirs and HAS_CUPY:
        taken, right = on_card(theirs, *arrays)
        error = abs(x[:2].compute(**OPTIONS) - right).max() / abs(right).max()
        line += f"; CuPy {taken * 1e3:.1f} ms, so {taken / times.total():.2f} times its speed"
        line += f"; they differ by {error:.0e}"
    print(line, flush=True)
    return times


def cupy_function(module, name, **keywords):
    return lambda x: getattr(__import__(f"cupyx.scipy.{module}", fromlist=[name]), name)(
        x, **keywords
    )


def transforms(side, folder):
    volume = np.random.default_rng(0).random((side // 2, side, side), "f4")
    jobs = [
        ("rfftn", volume),
        ("rfftn", volume[: side // 2 - 12, : side - 24, : side - 24].copy()),
        ("rfftn", volume[: side // 8, : side - 3, : side - 3].copy()),
        ("rfft2", volume.reshape(-1, 2 * side, 2 * side)),
        ("rfft", volume.reshape(-1, side**2)[: side // 4]),
    ]
    for name, data in jobs:
        x = getattr(cs.fft, name)(data)
        compare_kernels(f"{name} of {data.shape}", x, cupy_function("fft", name), data)
    part = volume[: side // 8]
    for order in (1, 3):
        settings = {"matrix": [[1, 0.1, 0], [-0.1, 1, 0.05], [0, -0.05, 1]], "order": order}
        theirs = cupy_affine(**settings) if HAS_CUPY else None
        x = cs.affine_transform(part, **settings)
        compare_kernels(f"affine of {part.shape}, order {order}", x, theirs, part)


def cupy_affine(matrix, **keywords):
    import cupy

    return cupy_function("ndimage", "affine_transform", matrix=cupy.array(matrix), **keywords)


def cupy_richardson_lucy(image, psf):
    import cupy
    from cupyx.scipy import fft

    padded = [fft.next_fast_len(n + k // 2) for n, k in zip(image.shape, psf.shape, strict=True)]
    crop = tuple(
        slice((k - 1) // 2, (k - 1) // 2 + n) for n, k in zip(image.shape, psf.shape, strict=True)
    )
    there, back = fft.rfftn(psf, padded), fft.rfftn(cupy.flip(psf), padded)
    estimate = cupy.full(image.shape, 0.5, "f4")
    for _ in range(10):
        blurred = fft.irfftn(fft.rfftn(estimate, padded) * there, padded)[crop]
        estimate *= fft.irfftn(fft.rfftn(image / (blurred + 1e-12), padded) * back, padded)[crop]
    return estimate


def stored(title, x, target, repeats=2, inner="", **settings):
    """Store `x`, print the report of the last run, and return the shortest time."""
    runs, reports = [], []
    for _ in range(repeats):
        if target.is_dir():
            shutil.rmtree(target)
        target.unlink(missing_ok=True)
        start = time.perf_counter()
        reports.append(x.store(f"{target}{inner}", **settings, **OPTIONS))
        runs.append(time.perf_counter() - start)
    print(f"{title}: {', '.join(f'{run:.2f} s' for run in runs)}\n{reports[-1]}", flush=True)
    return min(runs)


def deconvolution(side, folder):
    image = np.random.default_rng(0).integers(100, 900, (side // 2, side, side), "u2")
    distances = np.ogrid[tuple(slice(-3, 3, min(k, side // 4) * 1j) for k in PSF_SHAPE)]
    psf = np.exp(-sum(distance**2 for distance in distances)).astype("f4")
    psf /= psf.sum()
    x = cs.richardson_lucy(image, psf, 10)
    compare_kernels(f"ten rounds on {image.shape}", x, cupy_richardson_lucy, image, psf)
    stored("  from memory to a file", x, folder / "whole.npy")
    cap = image.nbytes // 4
    stored(f"  under a cap of {cap >> 20} MiB", x, folder / "capped.npy", 1, device_memory=cap)
    assert np.array_equal(np.load(folder / "whole.npy"), np.load(folder / "capped.npy"))


def deskew_in_a_loop(data, target, matrix):
    import cupy
    import cupyx

    rows, deskew = (
        32,
        cupy_affine(matrix, output_shape=(len(data), 32, target.shape[2]), order=1, output="f4"),
    )
    arriving, leaving = (
        cupyx.empty_pinned((len(x), rows, x.shape[2]), "u2") for x in (data, target)
    )
    for start in range(0, data.shape[1], rows):
        data.read_direct(arriving, np.s_[:, start : start + rows])
        cupy.rint(deskew(cupy.asarray(arriving))).astype("u2").get(out=leaving)
        target.write_direct(leaving, None, np.s_[:, start : start + rows])


def deskew_by_planes(data, target, matrix):
    """A plane only shifts, so a user who sees that can read and write whole planes."""
    import cupy
    import cupyx

    arriving, leaving = (cupyx.empty_pinned((16, *x.shape[1:]), "u2") for x in (data, target))
    for start in range(0, len(data), 16):
        offset = 0, 0, -SHEAR * start
        deskew = cupy_affine(
            matrix, offset=offset, output_shape=leaving.shape, order=1, output="f4"
        )
        data.read_direct(arriving, np.s_[start : start + 16])
        cupy.rint(deskew(cupy.asarray(arriving))).astype("u2").get(out=leaving)
        target.write_direct(leaving, None, np.s_[start : start + 16])


def deskew_with_dask(data, target, matrix):
    import cupy
    import dask.array as da
    from dask_image.ndinterp import affine_transform

    x = da.from_array(data, (16, -1, -1), name=False).map_blocks(
        cupy.asarray, meta=cupy.empty((0,) * 3, "u2")
    )
    blocks = 16, *target.shape[1:]
    x = affine_transform(
        x, np.array(matrix), output_shape=target.shape, order=1, output_chunks=blocks
    )
    x.map_blocks(cupy.asnumpy, meta=np.empty((0,) * 3, "u2")).store(target, num_workers=4)


def raw_file(side, folder):
    """Make a file of uncompressed frames of 2048 x 2048, once."""
    if not (path := folder / "raw.h5").exists():
        volumes.make_raw(path, max(2 * side, 64))
    return path


def beside(peers, ours, source, result, shape, *arguments):
    """Time each peer from file to file, and compare a part of its result with ours."""
    part = np.s_[shape[0] // 2, shape[1] // 2]
    with h5py.File(result) as file:
        found = file["result"][part]
    for peer in peers if HAS_CUPY else ():
        result.unlink()
        with h5py.File(source, rdcc_nbytes=0) as raw, h5py.File(result, "w") as file:
            target = file.create_dataset("result", shape, "u2")
            taken = seconds(peer, raw["data"], target, *arguments)
            error = abs(target[part].astype(int) - found).max()
        print(f"  {peer.__name__}: {taken:.2f} s, {taken / ours:.1f} times as long; off by {error}")
    result.unlink()


def deskewing(side, folder):
    raw = cs.open(f"{(source := raw_file(side, folder))}::/data")
    matrix = [[1, 0, 0], [0, 1, 0], [-SHEAR, 0, 1]]
    shape = *raw.shape[:2], raw.shape[2] + ceil(SHEAR * len(raw))
    x, result = cs.affine_transform(raw, matrix, output_shape=shape, order=1), folder / "out.h5"
    stored("deskew to TIFF frames", x, folder / "frames", 1, "/t_*.tif", dtype="u2")
    shutil.rmtree(folder / "frames")
    ours = stored(f"deskew of {raw.shape}", x, result, inner="::/result", dtype="u2")
    peers = deskew_by_planes, deskew_in_a_loop, deskew_with_dask
    beside(peers, ours, source, result, shape, matrix)


def to_grey(slices):
    return slices * 20000 + 32768


def reconstruct_in_a_loop(data, target):
    import cupy
    import cupyx
    from cupyx.scipy import fft

    (angles, rows, n), step = data.shape, 32
    dark, flat = (cupy.asarray(data.file[name][:]) for name in ("dark", "flat"))
    turn = cupy.exp(1j * np.pi / angles * cupy.arange(angles)).astype("c8")
    lags = np.fft.fftfreq(2 * n) * 2 * n
    taps = np.where(lags % 2, -1 / (np.pi * np.maximum(abs(lags), 1)) ** 2, 0.25 * (lags == 0))
    ramp = cupy.asarray(np.fft.rfft(taps).real * np.pi / angles, "f4")
    kernel, slices = cupy.RawKernel(BACKPROJECT, "backproject"), cupy.empty((step, n, n), "f4")
    arriving, leaving = (cupyx.empty_pinned(s, "u2") for s in ((angles, step, n), slices.shape))
    for start in range(0, rows, step):
        part = np.s_[start : start + step]
        data.read_direct(arriving, np.s_[:, part])
        x = -cupy.log((cupy.asarray(arriving) - dark[part]) / (flat[part] - dark[part]))
        x = fft.irfft(fft.rfft(x.transpose(1, 0, 2), 2 * n) * ramp)[..., :n].copy()
        kernel((n // 16, n // 16, step), (16, 16), (slices, x, turn, np.int32(n), np.int32(angles)))
        cupy.rint(to_grey(slices)).astype("u2").get(out=leaving)
        target.write_direct(leaving, None, part)


def reconstruction(side, folder):
    sinograms = np.random.default_rng(0).random((side // 4, 2 * side, 2 * side), "f4")
    for settings in ({"circle": False, "output_size": 2 * side}, {}, {"interpolation": "cubic"}):
        times = compare_kernels(
            f"iradon {settings}", cs.iradon(sinograms.swapaxes(1, 2).copy(), **settings)
        )
        if len(settings) == 2:
            print(f"  {sinograms.size * 2 * side / times['backproject'] / 1e9:.0f} G updates/s")
    source, result = raw_file(side, folder), folder / "out.h5"
    raw, dark, flat = (cs.open(f"{source}::/{name}") for name in ("data", "dark", "flat"))
    absorption = -cs.log((raw - dark) / (flat - dark))
    x = to_grey(cs.iradon(absorption.transpose(1, 2, 0)))
    ours = stored(f"slices of {raw.shape}", x, result, inner="::/result", dtype="u2")
    beside([reconstruct_in_a_loop], ours, source, result, x.shape)
    order = cs.argsort(cs.argsort(absorption, 0), 0)
    even = cs.take_along_axis(cs.median_filter(cs.sort(absorption, 0), 21, axes=2), order, 0)
    x = to_grey(cs.iradon(even.transpose(1, 2, 0)))
    stored("the same without stripes", x, result, 1, "::/result", dtype="u2")
    result.unlink()


PARTS = {part.__name__: part for part in (transforms, deconvolution, deskewing, reconstruction)}


@click.command(help=__doc__)
@click.option("--side", default=1024, help="A stack is side/2 x side x side.")
@click.option("--only", multiple=True, type=click.Choice(list(PARTS)))
@click.option("--folder", type=Path, help="Where the files go. They take about 40 GiB.")
def main(side, only, folder):
    with tempfile.TemporaryDirectory(dir=folder) as name:
        for part in only or PARTS:
            PARTS[part](side, Path(name))


if __name__ == "__main__":
    main()
