"""Storing through a JobState without a device, stopping, and reading back without clstream."""

import json
import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401
import numpy as np
import pytest
import tifffile
import zarr

from clstream.graph.regions import cut, slices
from clstream.runtime.reporting.events import TilesDone
from clstream.runtime.resume.job_state import JobState
from clstream.storage.output.checks import OutputChecks, Provenance
from clstream.storage.sinks import make_sink

KINDS = {
    "hdf5": ("out.h5::/group/data", {}),
    "hdf5 chunked": ("out.h5::/data", {"chunks": 4}),
    "hdf5 gzip": ("out.h5::/data", {"chunks": 4, "compression": "gzip"}),
    "hdf5 extended": ("shared.h5::/data", {}),
    "hdf5 extended gzip": ("shared.h5::/data", {"chunks": 4, "compression": "gzip"}),
    "zarr": ("out.zarr", {"chunks": 4}),
    "zarr sharded": ("out.zarr::/a/b", {"chunks": 2, "shards": 4, "compression": "zstd"}),
    "zarr extended": ("shared.zarr::/data", {"chunks": 4, "compression": "blosc"}),
    "zarr v2": ("old.zarr::/data", {"chunks": 4, "compression": "gzip"}),
    "npy": ("out.npy", {}),
    "raw": ("out.raw", {}),
    "tiff": ("out.tif", {}),
    "tiff gzip": ("out.tif", {"compression": "gzip"}),
    "frames": ("frames/t_*.tif", {}),
    "frames zstd": ("t_*.tif", {"compression": "zstd"}),
}
EARLIER = np.arange(12.0).reshape(3, 4)


def noise(shape=(9, 10, 11), dtype="uint16", seed=0):
    values = np.random.default_rng(seed).integers(0, 2 if dtype == "bool" else 100, shape)
    return np.asarray(values).astype(dtype)


def prepare(folder, kind):
    """A location and settings for a kind of output, with the file that it extends, if any."""
    name, settings = KINDS[kind]
    path = folder / name.partition("::")[0]
    if path.name == "shared.h5":
        with h5py.File(path, "w") as file:
            file["earlier"] = EARLIER
    elif path.name in ("shared.zarr", "old.zarr"):
        group = zarr.open_group(path, zarr_format=2 if path.name == "old.zarr" else 3)
        group.create_array("earlier", data=EARLIER)
    return f"{folder}/{name}", settings


def read(location):
    path, _, inner = str(location).partition("::")
    if "*" in path:
        frames = sorted(Path(path).parent.glob(Path(path).name))
        return np.stack([tifffile.imread(frame) for frame in frames])
    if path.endswith(".tif"):
        return tifffile.imread(path)
    if path.endswith(".npy"):
        return np.load(path)
    if path.endswith(".raw"):
        described = json.loads(Path(f"{path}.json").read_text())
        return np.fromfile(path, described["dtype"]).reshape(described["shape"])
    if path.endswith(".ome.zarr"):
        return zarr.open_array(path, path=f"{inner}/0".strip("/"), mode="r")[...]
    if ".zarr" in path:
        return zarr.open_array(path, path=inner.strip("/"), mode="r")[...]
    with h5py.File(path) as file:
        return file[inner][...]


def earlier_is_intact(location):
    path = location.partition("::")[0]
    extends = Path(path).stem in ("shared", "old")
    return not extends or np.array_equal(read(f"{path}::/earlier"), EARLIER)


def leftovers(folder):
    return sorted(path.name for path in folder.rglob("*partial*"))


def sink_for(target, values, **settings):
    return make_sink(target, shape=values.shape, dtype=values.dtype, **settings)


def checks_of(*sinks, job="job", source="v1", sources=(), overwrite=False):
    provenances = [
        Provenance(job and f"{job} {source} {sink.token}", "y = f(x)", ("in.h5::/x",), (source,))
        for sink in sinks
    ]
    return OutputChecks(sinks, sources, provenances, overwrite=overwrite)


def job_state_of(*sinks, sync=False, scratch=None, **details):
    return JobState(checks_of(*sinks, **details), scratch=scratch, sync=sync)


def tiles(job_state, sink, units=2, seed=0):
    """What remains, in shuffled tiles of some units along each axis."""
    shape = tuple(units * length for length in sink.unit or (2,) * len(sink.shape))
    found = [tile for region in job_state.remaining(sink) for tile in cut(region, shape)]
    random.Random(seed).shuffle(found)
    return found


def tasks_for(writer, tile, values):
    return writer.write(tile, np.array(values[slices(tile)], order="C"))


def write(job_state, sink, values, regions=None):
    regions = tiles(job_state, sink) if regions is None else regions
    tasks = [task for tile in regions for task in tasks_for(job_state.writer(sink), tile, values)]
    random.Random(0).shuffle(tasks)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda task: task(), tasks))
    for tile in regions:
        job_state.finished(sink, tile)


def write_remotely(remote, tile, values):
    with remote.open(sync=False) as writer:
        for task in tasks_for(writer, tile, values):
            task()
    return writer.chunk_records(tile)


def store(target, values, *, job="job", overwrite=False, **settings):
    sink = sink_for(target, values, **settings)
    with job_state_of(sink, job=job, overwrite=overwrite) as job_state:
        write(job_state, sink, values)
        job_state.publish()
    return sink


def interrupt(sink, values, **details):
    """Write about half and stop. Gives the tiles that were written."""
    with job_state_of(sink, **details) as job_state:
        regions = tiles(job_state, sink, units=1)
        regions = regions[: len(regions) // 2]
        write(job_state, sink, values, regions)
    return regions


class _Stop(Exception):
    pass


def stop_after(job, nbytes):
    """Run a job until it has written more than `nbytes`."""
    written = []

    def listener(event):
        if isinstance(event, TilesDone):
            written.append(event.bytes_written)
            if sum(written) > nbytes:
                raise _Stop

    with pytest.raises(_Stop):
        job.run([listener])


@contextmanager
def keeping_the_time(path):
    before = os.stat(path).st_mtime_ns  # noqa: PTH116
    yield
    os.utime(path, ns=(before, before))


def at_tiles(actions):
    """Return a listener that calls each function when so many tiles are done."""
    done = []

    def listener(event):
        if isinstance(event, TilesDone) and event.tiles:
            done.append(event)
            actions.get(len(done), lambda: None)()

    return listener
