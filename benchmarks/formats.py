"""Time jobs on compressed chunks and on frames, each beside its peer or its limit.

The peers are tensorstore, CuPy where there is a GPU, and bare threads.
"""

import os
import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from statistics import median

import click
import h5py
import imagecodecs
import numpy as np
import tensorstore
import tifffile
import volumes
from ceilings import seconds
from volumes import FRAME_BYTES, SIDE, SLAB, in_threads

import clstream as cs

_BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
_BLOSC = {"name": "blosc", "configuration": {"cname": "lz4", "clevel": 5, "shuffle": "shuffle"}}
_ZSTD = {"name": "zstd", "configuration": {"level": 1}}
_GZIP = {"name": "gzip", "configuration": {"level": 1}}
# Each has the shape of a chunk, its compressor, and the shape of a shard.
ZARRS = {
    "Blosc, 64 cubed": ((64,) * 3, _BLOSC, None),
    "the same in shards": ((64,) * 3, _BLOSC, (256,) * 3),
    "zstd, 128 cubed": ((128,) * 3, _ZSTD, None),
    "Blosc, 32 cubed": ((32,) * 3, _BLOSC, None),
    "gzip, 1 x 1024 x 1024": ((1, 1024, 1024), _GZIP, None),
}


def opened(path, frames=None, layout=None):
    """Open a Zarr array with tensorstore, or make one with this `layout`."""
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}
    spec["context"] = {"file_io_sync": False}
    if layout is None:
        return tensorstore.open(spec).result()
    chunks, compressor, shards = layout
    codecs = [_BYTES, compressor]
    if shards:
        inner = {"chunk_shape": chunks, "codecs": codecs}
        codecs = [{"name": "sharding_indexed", "configuration": inner}]
    grid = {"name": "regular", "configuration": {"chunk_shape": shards or chunks}}
    spec["metadata"] = {"codecs": codecs, "chunk_grid": grid}
    shape = frames, SIDE, SIDE
    return tensorstore.open(spec, create=True, dtype="uint16", shape=shape).result()


@cache
def volume(frames):
    values = np.empty((frames, SIDE, SIDE), "u2")
    volumes.slab()
    in_threads(lambda z: np.copyto(values[z], volumes.frame(z)), range(frames))
    return values


def total(frames):
    return int(volumes.slab().sum(dtype="u8")) * (frames // SLAB)


def made(path, frames, layout):
    opened(path, frames, layout).write(volume(frames)).result()
    return path


def timed(function, output=None, runs=3):
    """Return the median time of some runs, and the last result."""
    times, results = [], []
    for _ in range(runs):
        results.clear()
        if output and output.exists():
            shutil.rmtree(output) if output.is_dir() else output.unlink()
        times.append(seconds(lambda: results.append(function())))
    return median(times), results[0]


def show(title, frames, ours, peer=None, theirs=None):
    size = frames * FRAME_BYTES / 1e9
    beside = f"; {peer} {size / theirs:.2f}; ratio {theirs / ours:.2f}" if peer else ""
    print(f"{title}: {size / ours:.2f} GB/s{beside}", flush=True)


def summed(location, frames):
    time, found = timed(lambda: cs.open(location).sum().compute())
    assert found == total(frames)
    return time


def stored(x, location, output, **settings):
    return timed(lambda: cs.store(cs.Output(x(), location, **settings), sync=False), output)


def zarr_sums(folder, frames):
    for title, layout in ZARRS.items():
        path = made(folder / "in.zarr", frames, layout)
        theirs, _ = timed(lambda path=path: opened(path).read().result())
        show(f"sum of Zarr, {title}", frames, summed(path, frames), "tensorstore's read", theirs)
        shutil.rmtree(path)


def smooth_in_a_loop(source, target, frames, layout):
    """Filter slabs with CuPy, while tensorstore reads the next one and writes the last."""
    import cupy
    from cupyx.scipy.ndimage import gaussian_filter

    source, target, step, halo = opened(source), opened(target, frames, layout), 128, 8

    def read(start):
        return source[max(0, start - halo) : min(frames, start + step + halo)].read()

    reading, writes = read(0), []
    for start in range(0, frames, step):
        slab = reading.result()
        reading = read(start + step) if start + step < frames else None
        smooth = gaussian_filter(cupy.asarray(slab), 2, output=cupy.float32)
        result = cupy.rint(smooth[min(start, halo) :][:step]).astype("u2").get()
        writes.append(target[start : start + len(result)].write(result))
    for write in writes:
        write.result()


def zarr_outputs(folder, frames):
    layout, out, peer = ZARRS["Blosc, 64 cubed"], folder / "out.zarr", folder / "peer.zarr"
    path = made(folder / "in.zarr", frames, layout)
    settings = {"dtype": "u2", "compression": "blosc", "chunks": 64}

    def smooth():
        return cs.gaussian_filter(cs.open(path), 2)

    title, (ours, _) = "Gaussian, Blosc Zarr to Blosc Zarr", stored(smooth, out, out, **settings)
    if find_spec("cupy"):
        theirs, _ = timed(lambda: smooth_in_a_loop(path, peer, frames, layout), peer, 2)
        ours_part, their_part = (opened(p)[100:160, :512].read().result() for p in (out, peer))
        np.testing.assert_allclose(ours_part, their_part.astype("f4"), atol=1)
        show(title, frames, ours, "a tensorstore and CuPy loop", theirs)
        shutil.rmtree(peer)
    else:
        show(title, frames, ours)
    show("the same to shards", frames, stored(smooth, out, out, shards=256, **settings)[0])
    gzip = settings | {"compression": "gzip"}
    show("the same to gzip", frames, stored(smooth, out, out, **gzip)[0])
    shutil.rmtree(out)
    out = folder / "out.ome.zarr"
    show("the same to OME-Zarr", frames, stored(smooth, out, out, **settings)[0])
    shutil.rmtree(out)
    shutil.rmtree(path)


def frames_by_threads(folder, frames):
    folder.mkdir()
    data = volumes.slab()
    in_threads(lambda z: (folder / f"{z}").write_bytes(data[z % SLAB].data), range(frames))


def tiff_frames(folder, frames):
    source, out = folder / "raw.h5", folder / "frames"
    volumes.make_raw(source, frames)
    theirs, _ = timed(lambda: frames_by_threads(out, frames), out)
    ours, _ = stored(lambda: cs.open(f"{source}::/data"), f"{out}/t_*.tif", out)
    np.testing.assert_array_equal(tifffile.imread(out / "t_0063.tif"), volumes.frame(63))
    show("copy to TIFF frames", frames, ours, "bare threads writing", theirs)
    show("sum of those frames", frames, summed(f"{out}/t_*.tif", frames))
    shutil.rmtree(out)
    source.unlink()


def inflate_by_threads(path):
    """Read and inflate every chunk into memory that is in use already, and do nothing with it."""
    places, own = [], threading.local()
    with h5py.File(path) as file:
        file["data"].id.chunk_iter(lambda chunk: places.append((chunk.size, chunk.byte_offset)))

    def start():
        own.stored, own.chunk = np.ones((2, 2 * np.prod(volumes.CHUNK)), "u1")

    def inflate(place):
        os.preadv(file.fileno(), [stored := own.stored[: place[0]]], place[1])
        imagecodecs.deflate_decode(stored, out=own.chunk)

    with path.open("rb") as file, ThreadPoolExecutor(volumes.CPU_COUNT, initializer=start) as pool:
        list(pool.map(inflate, places))


def gzip_inputs(folder, frames):
    path, out = folder / "gzip.h5", folder / "out.h5"
    volumes.make_gzip(path, frames)
    theirs, _ = timed(lambda: inflate_by_threads(path))
    show("sum of gzip HDF5", frames, summed(path, frames), "bare threads inflating", theirs)

    def mask():
        smooth = cs.gaussian_filter(cs.median_filter(cs.open(path), 3), 2)
        return smooth > cs.threshold_otsu(smooth)

    ours, report = stored(mask, f"{out}::/mask", out, compression="gzip")
    show("median, Gaussian and Otsu, gzip to gzip", frames, ours)
    chunks = frames * SIDE**2 // np.prod(volumes.CHUNK)
    print(f"  {report.passes} passes, {report.chunks_decoded / chunks:.2f} decodes of each chunk")
    out.unlink()
    path.unlink()


def small_calls(folder, frames):
    image = volumes.slab()[0, :512, :512].astype("f4")
    calls = {"clstream": lambda x: cs.gaussian_filter(x, 2).compute()}
    if find_spec("cupy"):
        import cupy
        from cupyx.scipy.ndimage import gaussian_filter

        calls["CuPy"] = lambda x: gaussian_filter(cupy.asarray(x), 2).get()
    for (name, call), side in product(calls.items(), (512, 64)):
        images = (image[:side, :side] + n for n in range(200))
        time = median(seconds(call, x) for x in images)
        print(f"Gaussian of {side} x {side}, {name}: {time * 1e3:.2f} ms a call")


PARTS = {f.__name__: f for f in (zarr_sums, zarr_outputs, tiff_frames, gzip_inputs, small_calls)}


@click.command(help=__doc__)
@click.option("--gib", default=4.0, help="Size of the input.")
@click.option("--only", multiple=True, type=click.Choice(list(PARTS)))
@click.option("--folder", type=Path, help="Where the files go. They take three times the size.")
def main(gib, only, folder):
    with tempfile.TemporaryDirectory(dir=folder) as name:
        for part in only or PARTS:
            PARTS[part](Path(name), volumes.frames_in(gib))


if __name__ == "__main__":
    main()
