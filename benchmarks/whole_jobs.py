"""This times the reference jobs from file to file, for clstream, its peers and the machine."""

import os
from statistics import median

import ceilings
import h5py
import numpy as np
import peers
import volumes
from ceilings import seconds

import clstream as cs
from clstream.config import ConfigJob, Workflow
from clstream.device import discovery, probe
from clstream.device.limits import limits_for
from clstream.options import Options
from clstream.runtime.reporting.events import Busy

# Peers get only this many GiB of the input.
SLAB, SLAB_IF_SLOW = 4, 0.5


def of_clstream(job, folder, frames, sync, repeats):
    runs = []
    for _ in range(repeats):
        (folder / "out.h5").unlink(missing_ok=True)
        volumes.warm(folder / job.input)
        reports = []
        runs.append(
            (
                seconds(lambda into: into.append(cs.run(job.config(folder), sync=sync)), reports),
                *reports,
            )
        )
    report = sorted(runs, key=lambda run: run[0])[len(runs) // 2][1]
    return {
        "rate": frames * volumes.FRAME_BYTES / median(time for time, _ in runs),
        "seconds": [time for time, _ in runs],
        "report": vars(report) | {"values": None},
    }


def _slab(peer, job, frames):
    # A slab's output would fit the page cache, where all of this job's has to wait for the disk.
    if job.name == "flatfield":
        return frames
    is_slow = job.name == "gzip" or (peer is peers.dask_scipy and job.halo)
    return min(frames, volumes.frames_in(SLAB_IF_SLOW if is_slow else SLAB))


def _samples(path, slab):
    """Read samples that lie away from the end of the slab."""
    with h5py.File(path) as file:
        return np.float64([file["result"][at : at + 8, :640] for at in (0, slab // 2 - 4)])


def expectations(rivals, job, folder, frames):
    """Keep what clstream found for each peer, so that its output need not stay on the disk."""
    slabs = {peer: _slab(peer, job, frames) for peer in rivals}
    if job.dtype:
        return {peer: _samples(folder / "out.h5", slab) for peer, slab in slabs.items()}
    return {peer: cs.run(job.config(folder, n)).values["result"] for peer, n in slabs.items()}


def of_peer(peer, job, folder, frames, expected):
    """Return a peer's rates without and with sync, and check that its result is clstream's."""
    slab = _slab(peer, job, frames)
    if peer is not peers.dask_scipy:
        warm_up = peers.OnGpu(job, [np.full((1, 1), value, "f4") for value in (0, 1)])
        warm_up(volumes.slab()[:2])
    volumes.warm(folder / job.input)
    counts = []
    time = seconds(lambda: counts.append(peers.run(peer, job, folder, slab)))
    syncing = seconds(volumes.flush, folder / "peer.h5") if job.dtype else 0
    if job.dtype:
        found = _samples(folder / "peer.h5", slab)
        (folder / "peer.h5").unlink()
        # Rounding may move a threshold's or an integer's last bit.
        np.testing.assert_allclose(found, expected, atol=1e-5 if job.dtype == "float32" else 1)
        assert job.dtype == "float32" or np.mean(found != expected) < 1e-3
    else:
        np.testing.assert_array_equal(counts[0], expected)
    size = slab * volumes.FRAME_BYTES
    return {"rate": size / time, "synced_rate": size / (time + syncing), "bytes": size}


def limit(job, folder, frames):
    """Return the seconds for each resource. Kernels run on one queue, so that none overlap."""
    source, result = folder / job.input, folder / "out.h5"
    size = frames * volumes.FRAME_BYTES
    volumes.warm(source)
    times, device = {}, discovery.choose("auto")
    if job.name == "gzip":
        encodes = not limits_for(device, Options()).deflates
        times["decode" + " and encode" * encodes] = ceilings.recoding(source, result, encodes)
    else:
        times["read"] = min(ceilings.reading(source) for _ in range(3))
    if job.dtype:
        written = result.stat().st_size
        result.unlink()
        times["write"] = ceilings.writing(folder / "plain", written)
    if not device.shares_memory:
        returned = size // 2 * np.dtype(job.dtype).itemsize if job.dtype else 0
        times["bus"] = ceilings.crossing(probe.probe(device).paths["pinned"], size, returned)
    part = min(frames, 256)
    report = cs.run(job.config(folder, part), sync=False, queues=1, overwrite=True)
    times["kernels"] = report.busy_seconds["kernel"] * frames / part
    result.unlink(missing_ok=True)
    return times


def cold(job, folder):
    """Time a job whose input is not in the page cache, beside direct reads of the same file."""
    path = folder / job.input
    volumes.evict(path)
    disk = ceilings.reading(path, os.O_DIRECT)
    volumes.evict(path)
    size = path.stat().st_size
    return {"rate": size / seconds(cs.run, job.config(folder)), "disk_rate": size / disk}


def overlap(job, folder):
    """Return the seconds, by OpenCL's clock, in which a transfer ran beside a kernel."""
    events = []
    ConfigJob(Workflow(job.config(folder), options={"sync": False, "overwrite": True})).run(
        [events.append]
    )
    (folder / "out.h5").unlink()
    busy = [event for event in events if isinstance(event, Busy)]
    kernels = [event for event in busy if event.stage == "kernel"]
    starts, stops, tiles = np.array([(k.start, k.stop, k.tile) for k in kernels]).T
    shared = [
        (np.minimum(stops, copy.stop) - np.maximum(starts, copy.start))
        .clip(0)[tiles != copy.tile]
        .sum()
        for copy in busy
        if copy.stage in ("upload", "download")
    ]
    return {"overlapped": float(sum(shared)), "kernels": float((stops - starts).sum())}
