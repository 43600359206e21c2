"""The last levels of a pyramid are made with no more threads than the job may use."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from storing import noise, sink_for, write

from clstream.runtime.resume.job_state import JobState
from clstream.storage.output.checks import OutputChecks, Provenance
from clstream.storage.zarr import ome_sink, pyramid


@pytest.mark.parametrize(("threads", "expected"), [(1, 1), (5, 5), (None, 3)])
def test_the_last_levels_keep_to_the_threads(threads, expected, tmp_path, monkeypatch):
    sizes = set()

    def pool(size, name):
        sizes.add(size)
        return ThreadPoolExecutor(size, name)

    monkeypatch.setattr(pyramid, "ThreadPoolExecutor", pool)
    monkeypatch.setattr(ome_sink, "_LARGEST_BLOCK", 1)
    monkeypatch.setattr("dask.system.CPU_COUNT", 3)
    values = noise((16, 16))
    sink = sink_for(tmp_path / "o.ome.zarr", values, chunks=8)
    provenance = Provenance("job", "", (), ())
    checks = OutputChecks([sink], [], [provenance], overwrite=False, threads=threads)
    with JobState(checks, scratch=None, sync=False) as job_state:
        write(job_state, sink, values)
        job_state.publish()
    assert sizes == {expected}
