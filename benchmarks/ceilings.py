"""These functions time each resource alone on a job's work, with no plan or scheduler."""

import mmap
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import cycle
from multiprocessing import get_context
from statistics import median

import h5py
import numpy as np
from volumes import CPU_COUNT, in_threads, shuffled

from clstream.storage.codecs.filters import room_for
from clstream.storage.codecs.pipeline import Pipeline
from clstream.storage.io.raw import RawFile
from clstream.storage.output.mapped import write_mapped
from clstream.storage.output.writeback import EarlyWriteback

_PIECE, _STRETCH = 4 << 20, 32 << 20
_own = threading.local()


def seconds(function, *arguments, **keywords):
    start = time.perf_counter()
    function(*arguments, **keywords)
    return time.perf_counter() - start


def _buffer():
    if not hasattr(_own, "buffer"):
        _own.buffer = mmap.mmap(-1, 2 * _PIECE)
    return _own.buffer


def reading(path, flags=0):
    fd = os.open(path, os.O_RDONLY | flags)
    try:
        offsets = range(0, path.stat().st_size, 2 * _PIECE)
        return seconds(in_threads, lambda at: os.preadv(fd, [_buffer()], at), offsets)
    finally:
        os.close(fd)


def recoding(source, result, encodes):
    """Decode every chunk of `source` and, if the host `encodes`, as many of `result`'s.

    Each core gets a process, so that the interpreter's lock plays no part. The data is shuffled
    before the timing starts, because a GPU does that in a real job.
    """
    places = []
    with h5py.File(source) as file:
        pipeline = Pipeline.of(file["data"])
        file["data"].id.chunk_iter(lambda chunk: places.append((chunk.size, chunk.byte_offset)))
    with h5py.File(result) as file:
        samples = [file["result"][:64, at : at + 128, at : at + 128] for at in range(0, 2048, 512)]
    samples = list(map(shuffled, samples)) if encodes else [None]
    shares = [places[core::CPU_COUNT] for core in range(CPU_COUNT)]
    with ProcessPoolExecutor(CPU_COUNT, get_context("spawn")) as pool:

        def run():
            list(pool.map(partial(_recode, source, pipeline, samples), shares))

        return min(seconds(run) for _ in range(2))


def _recode(source, pipeline, samples, places):
    out = np.empty(room_for(pipeline.chunk_bytes), "u1")
    compressor = replace(pipeline, filters=pipeline.filters[1:])
    with source.open("rb") as file:
        for place, sample in zip(places, cycle(samples)):
            # A chunk is kept until the next is decoded, so that its memory is used again.
            _held = pipeline.decode(os.pread(file.fileno(), *place))
            if sample is not None:
                compressor.encode(sample, out)


def writing(path, size):
    """Time four ways to fill a new file in the page cache, and return the best median."""
    data = np.ones(_PIECE, "u1")

    def by_call(fd, at):
        os.pwrite(fd, data, at)

    def by_mapping(fd, at):
        with mmap.mmap(fd, _PIECE, offset=at) as pages:
            np.copyto(np.frombuffer(pages, "u1"), data)

    def by_huge_pages(fd, at):
        write_mapped(RawFile(fd, str(path)), at, [data.data])

    def filling(write, threads, size):
        def stretch(start):
            for at in range(start, min(start + _STRETCH, size), _PIECE):
                write(fd, at)
            writeback.add(start, _STRETCH)

        with path.open("w+b") as file, ThreadPoolExecutor(threads) as pool:
            path.unlink()
            fd = file.fileno()
            with closing(EarlyWriteback(fd, size)) as writeback:
                allocating = seconds(os.posix_fallocate, fd, 0, size + _PIECE)
                return allocating + seconds(lambda: [*pool.map(stretch, range(0, size, _STRETCH))])

    ways = (by_call, CPU_COUNT), (by_call, 2), (by_mapping, CPU_COUNT), (by_huge_pages, CPU_COUNT)
    quickest = min(ways, key=lambda way: filling(*way, min(size, 1 << 30)))
    return median(filling(*quickest, size) for _ in range(3))


def crossing(rates, up, down):
    """Estimate the time on the bus. Both directions run together until the shorter is done."""
    up_rate, down_rate, both_rate = rates
    return min(up, down) / both_rate + abs(up - down) / (up_rate if up > down else down_rate)
