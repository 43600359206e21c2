import os
from contextlib import closing
from functools import partial

import numpy as np
import pytest

from clstream.errors import JobError
from clstream.graph.regions import shape_of, slices, whole
from clstream.storage.io import raw
from clstream.storage.io.raw import RawFile, RawLayout, write, write_from, write_tasks
from clstream.storage.output.flat import FlatPart


@pytest.fixture
def file(tmp_path):
    with (tmp_path / "flat").open("w+b", buffering=0) as stream:
        yield RawFile(stream.fileno(), "flat")


def run(tasks):
    for task in tasks:
        task()


def read_tasks(file, *arguments):
    return [partial(piece.read, file) for piece in raw.read_pieces(*arguments)]


@pytest.mark.parametrize("sizes", [raw.Sizes(64, 8), raw.Sizes(400, 32), raw.Sizes()], ids=str)
def test_random_regions_both_ways(file, sizes):
    random = np.random.default_rng(sizes.task)
    for _ in range(300):
        shape = tuple(random.integers(1, 9, random.integers(5)).tolist())
        dtype, order = (
            np.dtype(random.choice(["u1", "<u2", ">i4", "f8"])),
            random.choice(["C", "F"]),
        )
        layout = RawLayout(13, shape, dtype, order)
        values = random.integers(200, size=shape).astype(dtype)
        os.pwrite(file.fd, values.tobytes(order), 13)
        region = tuple(
            range(n) if random.random() < 0.5 else range(*sorted(random.choice(n + 1, 2, False)))
            for n in shape
        )
        index = (*slices(region), ...)
        margins = random.integers(2, size=len(shape))
        padded = np.zeros(
            tuple(margins + shape_of(region)) if shape else (), dtype.newbyteorder("=")
        )
        out = padded[(*(slice(margin, None) for margin in margins), ...)]
        out = np.flip(out, 0) if shape and random.random() < 0.2 else out
        run(read_tasks(file, layout, region, out, sizes))
        assert np.array_equal(out, values[index])
        assert padded.sum() == out.sum()

        out += 1
        values[index] += 1
        run(write_tasks(write_from, file, layout, region, out, sizes))
        assert os.pread(file.fd, values.nbytes, 13) == values.tobytes(order)


def test_partial_system_calls_are_continued(file, monkeypatch):
    preadv, pwrite = os.preadv, os.pwrite
    monkeypatch.setattr(os, "pwritev", lambda fd, parts, at: pwrite(fd, b"".join(parts)[:7], at))
    monkeypatch.setattr(
        os, "preadv", lambda fd, parts, at: preadv(fd, [parts[0].reshape(-1).view("u1")[:7]], at)
    )
    values = np.arange(60, dtype="u2").reshape(6, 10)
    layout, out = RawLayout(0, values.shape, values.dtype), np.empty_like(values)
    write(file, layout, whole(values.shape), values)
    run(read_tasks(file, layout, whole(values.shape), out))
    assert np.array_equal(out, values)


def test_a_flat_output_may_have_the_other_byte_order(tmp_path):
    (path := tmp_path / "swapped").touch()
    with closing(FlatPart(path, RawLayout(0, (3,), np.dtype(">u2"))).open(sync=False)) as writer:
        (task,) = writer.write((range(3),), np.uint16([1, 2, 300]))
        task()
    assert np.fromfile(path, ">u2").tolist() == [1, 2, 300]


def test_a_short_file_is_named(file):
    os.pwrite(file.fd, bytes(5), 0)
    with pytest.raises(JobError, match="flat is truncated"):
        run(read_tasks(file, RawLayout(0, (9,), np.dtype("u1")), (range(9),), np.empty(9, "u1")))
