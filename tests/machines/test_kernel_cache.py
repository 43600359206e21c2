"""Intel's CPU runtime gets its compiled kernels from disk. Other drivers leave nothing there."""

from types import SimpleNamespace

import numpy as np
import pytest

from clstream.codegen.kernel import Launch
from clstream.device import binaries, discovery
from clstream.device.executor import Executor
from clstream.device.opencl import cl

pytestmark = [pytest.mark.portable, pytest.mark.windows]


@pytest.fixture
def is_kept():
    device = discovery.choose("auto")
    return device.kind == "CPU" and device.platform.startswith("Intel")


@pytest.fixture(autouse=True)
def folder(monkeypatch, tmp_path, is_kept):
    monkeypatch.setenv("CLSTREAM_KERNEL_CACHE", str(tmp_path / "kernels"))
    return tmp_path / "kernels"


def result_of(number):
    """Run a kernel that writes this number, as a new process would."""
    executor = Executor(discovery.choose("auto").handle)
    program = executor.program(f"__kernel void put(__global int *x) {{ *x = {number}; }}", "put")
    program.build()
    result = np.zeros(1, np.int32)
    with executor.queues(1) as (queue,):
        memory = cl.Buffer(queue.context, cl.mem_flags.WRITE_ONLY, 4)
        program.launch(queue, Launch([0], (1,), 1, None), {0: memory})
        cl.enqueue_copy(queue, result, memory)
    return result[0]


def test_a_kept_kernel_is_not_compiled_again(folder, is_kept):
    assert result_of(1) == 1
    first = set(folder.glob("*"))
    assert (result_of(2), len(first)) == (2, is_kept)
    for second in set(folder.glob("*")) - first:
        second.replace(*first)
    assert result_of(1) == (2 if is_kept else 1)


def test_operating_systems_that_share_a_folder_keep_their_own(folder, is_kept, monkeypatch):
    for system in ("linux", "win32"):
        monkeypatch.setattr(binaries, "sys", SimpleNamespace(platform=system))
        assert result_of(1) == 1
    assert len(list(folder.glob("*"))) == 2 * is_kept


@pytest.mark.parametrize("size", [0, 40, -1])
def test_a_damaged_kernel_is_compiled_again(folder, size):
    result_of(1)
    for path in folder.glob("*"):
        path.write_bytes(path.read_bytes()[:size])
    assert result_of(1) == 1


def test_a_folder_that_cannot_be_made_does_no_harm(folder):
    folder.write_text("mine")
    assert (result_of(1), folder.read_text()) == (1, "mine")


def test_old_kernels_make_room_and_other_files_stay(folder, is_kept, monkeypatch):
    folder.mkdir()
    for name in ("notes.kernel", f"{'0' * 32}.kernel"):
        (folder / name).touch()
    monkeypatch.setattr(binaries, "CAPACITY", 0)
    result_of(1)
    assert (folder / "notes.kernel").exists()
    assert (folder / f"{'0' * 32}.kernel").exists() != is_kept
