"""clstream as one step of a dask pipeline, where `map_overlap` would otherwise be."""

import dask.array as da
import numpy as np
from scipy import ndimage

import clstream as cs


def noisy_ball(size=64):
    """Any dask array will do, with any blocks."""
    z, y, x = (da.arange(size, chunks=24) - size / 2 for _ in range(3))
    inside = z[:, None, None] ** 2 + y[:, None] ** 2 + x**2 < (size / 3) ** 2
    noise = da.random.default_rng(0).integers(0, 600, inside.shape, chunks=inside.chunks)
    return (500 * inside + noise).astype("uint16")


def main():
    volume = noisy_ball()

    # No depth and no boundary to work out. The threshold is that of the whole volume.
    smooth = cs.gaussian_filter(cs.median_filter(volume, size=3), sigma=1)
    mask = (smooth > smooth.mean() + smooth.std()).to_dask()

    areas = mask.sum(axis=(1, 2)).compute()
    print(f"{mask.npartitions} blocks; the largest cross-section has {areas.max()} voxels.")

    whole = ndimage.gaussian_filter(ndimage.median_filter(volume.compute(), 3).astype(float), 1)
    np.testing.assert_allclose(areas, (whole > whole.mean() + whole.std()).sum((1, 2)), atol=1)
    print("The result matches SciPy.")


if __name__ == "__main__":
    main()
