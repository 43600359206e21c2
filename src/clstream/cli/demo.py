"""The demo makes a noisy volume, segments it with a config, and checks that against NumPy."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from clstream.errors import InputError, JobError
from clstream.runtime.reporting.report import Report
from clstream.storage.hdf5.files import open_file
from clstream.units import MIB, show_bytes

SHAPE = (128, 256, 256)
CAP = 1 * MIB
SIGMA = 1
CONFIG_NAME, VOLUME_NAME, RESULT_NAME = "demo.yaml", "demo-volume.h5", "demo-result.h5"
CONFIG = f"""\
inputs:
  raw: {VOLUME_NAME}::/volume

steps:
  clean: median_filter(raw, size=(1, 3, 3))
  smooth: gaussian_filter(clean, sigma={SIGMA})
  level: mean(raw)
  mask: smooth > level

outputs:
  smooth: {RESULT_NAME}::/smooth
  mask: {RESULT_NAME}::/mask
  level: print

options:
  device_memory: {show_bytes(CAP)}
"""
_MARK = "clstream_demo"
_TOLERANCE = 1e-5


def prepare(folder: Path) -> Path:
    """Make the volume and the config, unless an earlier demo did, and return the config's path."""
    config, volume, result = (folder / name for name in (CONFIG_NAME, VOLUME_NAME, RESULT_NAME))
    has_config = config.is_file() and config.read_bytes() == CONFIG.encode()
    is_ours = {config: has_config, volume: _is_marked(volume), result: has_config}
    for path in (path for path, ours in is_ours.items() if path.exists() and not ours):
        raise InputError(
            f"{path} is not as the demo made it, so it is left alone. "
            "Give another folder: clstream demo DIR."
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        config.write_bytes(CONFIG.encode())
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror}. Give another folder: clstream demo DIR."
        ) from None
    if not volume.exists():
        unfinished = folder / f"{VOLUME_NAME}.partial"
        with h5py.File(unfinished, "w", locking=False) as file:
            file["volume"] = _make_volume()
            file.attrs[_MARK] = True
        unfinished.replace(volume)
    return config


def check(folder: Path, report: Report) -> str:
    """Compare every element of the result with what NumPy gives for the whole volume."""
    with open_file(folder / VOLUME_NAME) as volume, open_file(folder / RESULT_NAME) as result:
        raw, smooth, mask = volume["volume"][()], result["smooth"][()], result["mask"][()]
    expected, level = _gaussian(np.stack([_median(frame) for frame in raw])), raw.mean()
    error = float(np.max(np.abs(smooth - expected) / expected))
    # Within rounding of the level, either answer is right.
    decided = np.abs(expected - level) > _TOLERANCE * level
    checks = {
        f"smooth differs from NumPy's by {error:.1e}": error <= _TOLERANCE,
        "level differs from NumPy's": np.isclose(report.values["level"], level, rtol=1e-9),
        "mask differs from NumPy's": np.all((mask == (expected > level)) | ~decided),
        "the job went over its cap": report.peak_device_bytes <= CAP,
    }
    if failures := [failure for failure, passed in checks.items() if not passed]:
        raise JobError(f"The demo failed on {report.device}: {'; '.join(failures)}.")
    return (
        f"Checked: {show_bytes(raw.nbytes)} went through {show_bytes(report.peak_device_bytes)} "
        f"of device memory in {report.tiles} tiles,\n"
        f"and the result matches NumPy (largest relative difference {error:.0e})."
    )


def _is_marked(volume: Path) -> bool:
    if not h5py.is_hdf5(volume):
        return False
    with open_file(volume) as file:
        return _MARK in file.attrs


def _make_volume() -> NDArray[np.uint16]:
    """Make a foam (a gyroid) with noise and hot pixels."""
    random = np.random.default_rng(0)
    z, y, x = (
        np.float32(0.09) * axis.astype(np.float32) for axis in np.indices(SHAPE, sparse=True)
    )
    solid = np.sin(x) * np.cos(y) + np.sin(y) * np.cos(z) + np.sin(z) * np.cos(x) > 0.2
    volume = random.integers(500, 1500, SHAPE, np.uint16) + np.uint16(600) * solid
    volume.flat[random.integers(0, volume.size, volume.size // 1000)] = 60_000
    return np.asarray(volume, np.uint16)


def _median(frame: NDArray[Any]) -> NDArray[Any]:
    windows = sliding_window_view(np.pad(frame, 1, "symmetric"), (3, 3))
    return np.sort(windows.reshape(*frame.shape, 9))[..., 4].astype(np.float32)


def _gaussian(values: NDArray[Any]) -> NDArray[Any]:
    radius = 4 * SIGMA
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / SIGMA) ** 2)
    weights = (weights / weights.sum()).astype(np.float32)
    for _ in range(values.ndim):
        padded = np.pad(values, [(radius, radius), (0, 0), (0, 0)], "symmetric")
        values = np.einsum("zyxk,k->yxz", sliding_window_view(padded, len(weights), 0), weights)
    return values
