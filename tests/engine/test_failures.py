import errno
import os
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.ndimage as ndi
from engine import stages

import clstream as cs
from clstream.device import allocator, discovery
from clstream.device.opencl import OutOfMemoryError
from clstream.errors import JobError

pytestmark = pytest.mark.slow

VOLUME = np.random.default_rng(0).integers(0, 1000, (12, 16, 32), "u2")
EXPECTED = ndi.maximum_filter(VOLUME, (3, 1, 1))


@pytest.fixture
def job(tmp_path, tile_limit):
    tile_limit(512)
    np.save(tmp_path / "in.npy", VOLUME)
    x = cs.maximum_filter(cs.open(tmp_path / "in.npy"), (3, 1, 1))
    return lambda **options: x.store(f"{tmp_path}/out.h5::/x", transfer="pinned", **options)


def assert_finished(folder):
    with h5py.File(folder / "out.h5") as file:
        np.testing.assert_array_equal(file["x"], EXPECTED)
    assert sorted(path.name for path in folder.iterdir()) == ["in.npy", "out.h5"]


@pytest.mark.parametrize("tile", range(4))
@pytest.mark.parametrize("stage", ["read", *stages.DEVICE_STAGES, "write"])
def test_a_fault_ends_the_job_cleanly_and_the_same_job_then_finishes(stage, tile, job, tmp_path):
    def fail(*where):
        if where == (stage, tile) and stage in stages.DEVICE_STAGES:
            stages.real_opencl_error()
        if where == (stage, tile):
            raise OSError(errno.EIO, "Input/output error")

    used = stages.allocator()
    with pytest.MonkeyPatch.context() as patch:
        stages.before_host_tasks(patch, fail)
        stages.before_commands(patch, fail)
        with pytest.raises(cs.ClstreamError, match=f"{stage} stage.*(INVALID_BUFFER|Input/output)"):
            job()
    assert not stages.job_threads()
    assert used.total == 0
    assert not (tmp_path / "out.h5").exists()
    job()
    assert_finished(tmp_path)


@pytest.fixture
def card_with(monkeypatch):
    """No driver runs out of memory on demand, so this does it for one that holds `size`."""

    def limit(size):
        make, used = allocator.Buffer, stages.allocator()
        used.trim()

        def scarce(spec, queue):
            if used.total + spec.size > size:
                raise OutOfMemoryError("The device is out of memory.")
            return make(spec, queue)

        monkeypatch.setattr(allocator, "Buffer", scarce)

    return limit


def test_a_card_with_less_room_than_planned_gets_a_smaller_plan(job, card_with, tmp_path):
    card_with(8000)
    with pytest.warns(cs.ClstreamWarning, match="less free memory than planned"):
        report = job()
    assert report.peak_device_bytes <= report.planned_device_bytes <= 8000
    assert_finished(tmp_path)


def test_a_card_with_no_room_is_an_error(job, card_with):
    card_with(100)
    with pytest.raises(JobError, match=r"out of memory.*Close other programs"):
        job()


def test_jobs_in_eight_threads_share_the_cap_and_get_their_own_results():
    def run(number):
        result = np.empty(VOLUME.shape, "u4")
        report = (cs.maximum_filter(VOLUME, (3, 1, 1)) + number).store(result, device_memory=40_000)
        return result, report.peak_device_bytes

    with ThreadPoolExecutor(8) as pool:
        for number, (result, peak) in enumerate(pool.map(run, range(1, 17)), 1):
            np.testing.assert_array_equal(result, EXPECTED + number)
            assert peak <= 40_000


def python(script, **environment):
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(script)]
    with pytest.MonkeyPatch.context() as patch:
        for name, value in environment.items():
            patch.setenv(name, value)
        return subprocess.run(command, capture_output=True, text=True, timeout=120).stdout


def test_a_child_works_if_forked_before_opencl_and_says_to_use_spawn_after():
    printed = python("""
        import os, clstream as cs, clstream.execute

        def in_child():
            if os.fork() == 0:
                try:
                    print(cs.sum([1, 2, 3]).compute(), flush=True)
                except cs.ClstreamError as error:
                    print(error, flush=True)
                os._exit(0)
            os.wait()

        in_child()
        cs.sum([1, 2]).compute()
        in_child()
    """)
    before, after = printed.splitlines()
    assert before == "6"
    assert "spawn" in after


def test_with_no_device_the_message_says_how_to_get_one(tmp_path):
    script = """
        import pathlib, clstream as cs, clstream.system
        clstream.system.CPU_RUNTIME = pathlib.Path("nowhere")
        try:
            cs.sum([1]).compute()
        except cs.ClstreamError as error:
            print(error)
    """
    printed = python(script, OCL_ICD_VENDORS=str(tmp_path / "none"), OCL_ICD_FILENAMES="")
    assert "no OpenCL device" in printed
    assert "clstream[cpu]" in printed


def test_auto_reports_a_runtime_that_cannot_compile_and_passes_over_it(monkeypatch):
    good = discovery.choose("auto")
    listed = discovery.Device(99, "Broken", "Some platform", "discrete GPU", 1, 1, None)
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.setattr(discovery, "_listed", lambda: (listed, good))
    monkeypatch.setattr(discovery, "_fault", {listed: "no compiler", good: None}.get)
    said = []
    assert discovery.choose("auto", said.append) == good
    assert "Broken (Some platform) cannot run kernels: no compiler" in said
    with pytest.raises(cs.ClstreamError, match="no compiler"):
        discovery.choose("broken")


def test_a_trial_kernel_that_does_not_build_is_a_fault(monkeypatch):
    monkeypatch.setattr("clstream.device.executor._TRIAL", "__kernel void trial() { oops }")
    assert "BUILD_PROGRAM_FAILURE" in discovery._trial(discovery.choose("auto"))


def test_a_device_is_chosen_by_index_kind_or_name():
    device = discovery.choose("auto")
    assert discovery.choose(device.index) == discovery.choose(str(device.index)) == device
    assert discovery.choose(device.name[1:].upper()).name == device.name
    assert discovery.choose(device.kind[-3:].lower()).kind == device.kind
    with pytest.raises(cs.ClstreamError, match=r"No device matches 'abacus'. The devices are 0: "):
        discovery.choose("abacus")


def test_a_runtime_that_is_registered_twice_lists_its_devices_once():
    program = "import clstream.device.discovery as d; print(sorted(x.name for x in d.devices()))"
    vendors = Path(os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors"))
    libraries = [icd.read_text().strip() for icd in vendors.glob("*.icd")]
    libraries += filter(None, os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep))
    once, twice = (
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | variables)
        for variables in ({}, {"OCL_ICD_FILENAMES": os.pathsep.join(2 * libraries)})
    )
    assert once == twice


def test_a_runtime_that_is_installed_twice_gives_each_device_one_worker(monkeypatch):
    listed = [
        discovery.Device(index, "Card", platform, "discrete GPU", 1, 1, None, runtime)
        for index, (platform, runtime) in enumerate([("A", 1), ("A", 1), ("A", 2), ("B", 3)])
    ]
    monkeypatch.delenv("PYOPENCL_CTX", raising=False)
    monkeypatch.setattr(discovery, "_listed", lambda: tuple(listed))
    monkeypatch.setattr(discovery, "_fault", lambda _: None)
    assert [device.index for device in discovery.best_kind()] == [0, 1, 3]
