"""Files that many threads fill through mappings, as they do where that is quicker."""

import errno
import os
import sys

import numpy as np
import pytest
from storing import noise, read, stop_after

import clstream as cs
from clstream import api, system
from clstream.errors import JobError
from clstream.options import Options
from clstream.storage.output import flat, spool

pytestmark = [
    pytest.mark.slow,
    pytest.mark.usefixtures("in_empty_folder"),
    pytest.mark.skipif(sys.platform != "linux", reason="Only Linux maps huge pages of files"),
]

OUTPUTS = {
    "a.h5::/x": {},
    "b.h5::/x": {"compression": "gzip", "chunks": (3, 100, 100)},
    "a.npy": {},
    "a.tif": {},
}


@pytest.fixture(autouse=True)
def mapped(monkeypatch):
    """Whether each write through a mapping was done."""
    results, write = [], system.write_mapped

    def noted(*given):
        results.append(is_done := write(*given))
        return is_done

    monkeypatch.setattr(system, "write_mapped", noted)
    for module in (flat, spool):
        monkeypatch.setattr(module, "is_worth_mapping", lambda *_: True)
    return results


@pytest.mark.parametrize("location", OUTPUTS)
def test_a_stopped_job_continues_to_the_right_values(location, tile_limit, mapped):
    np.save("in.npy", values := noise((11, 401, 703), "u2"))
    output = cs.Output(cs.open("in.npy"), location, **OUTPUTS[location])
    tile_limit(200_000)
    # With many tiles in flight, the job could stop before any chunk has got its last tile.
    stop_after(api.job([output], {}, Options(queues=1, threads=4)), 0.5 * values.nbytes)
    assert cs.store(output).tiles_resumed
    np.testing.assert_array_equal(read(location), values)
    assert mapped and all(mapped)


def test_no_byte_beside_a_run_changes(tmp_path):
    before = np.random.default_rng(0).bytes(5_000_001)
    (path := tmp_path / "file").write_bytes(before)
    with path.open("r+b") as file:
        assert system.write_mapped(file.fileno(), [memoryview(b"ab"), memoryview(b"cd")], 2**21 - 1)
        assert system.write_mapped(file.fileno(), [memoryview(b"z")], len(before) - 1)
        assert not system.write_mapped(file.fileno(), [memoryview(b"yy")], len(before) - 1)
    assert path.read_bytes() == before[: 2**21 - 1] + b"abcd" + before[2**21 + 3 : -1] + b"z"


def test_pages_that_cannot_be_had_end_in_the_disks_own_error(monkeypatch, mapped):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(system, "write_mapped", lambda *_: False)
    monkeypatch.setattr(system, "write_at", full)
    with pytest.raises(JobError, match="No space left"):
        cs.store(cs.Output(noise((4, 5, 6)), "a.npy"))


def test_the_trial_leaves_no_file_and_knows_memory_is_no_disk(tmp_path):
    system.maps_huge_pages(tmp_path)
    assert not any(tmp_path.iterdir())
    assert not system.maps_huge_pages(tmp_path.parents[-1] / "dev/shm")
