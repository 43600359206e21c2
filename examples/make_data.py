"""Make the small files that the configs in configs/ read, in examples/data/."""

from pathlib import Path

import h5py
import numpy as np
import tifffile

FOLDER = Path(__file__).parent / "data"
GAIN, DARK_LEVEL = 4, 100


def expose(random, transmission):
    """What a detector counts behind a sample: an uneven beam, a dark level and shot noise."""
    rows, columns = transmission.shape[1:]
    y, x = np.ogrid[-1 : 1 : rows * 1j, -1 : 1 : columns * 1j]
    beam = 5000 * np.exp(-0.4 * y**2 - 0.2 * x**2) * (1 + 0.06 * np.sin(25 * y + 2 * x))
    dark = random.normal(DARK_LEVEL, 3, transmission.shape)
    return (GAIN * random.poisson(beam * transmission) + dark).astype(np.uint16)


def scan(random, angles=60, rows=96, columns=128):
    """Projections of a turning rod with beads in it, then flats and darks."""
    theta, y, x = np.ogrid[0 : np.pi : angles * 1j, -0.75 : 0.75 : rows * 1j, -1 : 1 : columns * 1j]
    thickness = 0.5 * np.sqrt(np.maximum(0.8**2 - x**2, 0))
    for orbit, phase, height, radius in random.uniform(
        (0.1, 0, -0.6, 0.06), (0.6, 2 * np.pi, 0.6, 0.18), (12, 4)
    ):
        distance_squared = (x - orbit * np.cos(theta + phase)) ** 2 + (y - height) ** 2
        thickness = thickness + 3 * np.sqrt(np.maximum(radius**2 - distance_squared, 0))
    projections = expose(random, np.exp(-thickness))
    projections[random.random(projections.shape) < 1e-3] = 60_000  # stray X-rays
    blank = np.ones((10, rows, columns))
    return projections, expose(random, blank), expose(random, 0 * blank)


def write_scans(random):
    projections, flats, darks = scan(random)
    with h5py.File(FOLDER / "scan.h5", "w") as file:
        file["exchange/data"] = projections
        file["exchange/data_white"] = flats
        file["exchange/data_dark"] = darks
        file["exchange/theta"] = np.linspace(0, 180, len(projections))
    with h5py.File(FOLDER / "scan.nxs", "w") as file:
        stack = np.concatenate([darks, flats, projections])
        file.create_dataset("entry/imaging/data", data=stack, chunks=(1, *stack.shape[1:]))
        counts = len(darks), len(flats), len(projections)
        file["entry/instrument/imaging/image_key"] = np.repeat(np.int32([2, 1, 0]), counts)


def write_cells(random, rows=384, columns=512):
    y, x = np.ogrid[:rows, :columns]
    light = 15 + 70 * np.exp(-((y - 100) ** 2 + (x - 380) ** 2) / 220**2)
    nearest = np.full(light.shape, np.inf)
    for row, column, radius, brightness in random.uniform(
        (0, 0, 6, 45), (rows, columns, 13, 80), (70, 4)
    ):
        distance = np.hypot(y - row, x - column) / radius
        light += brightness * np.exp(-(distance**4))
        nearest = np.minimum(nearest, distance)
    # Every eighth row of one corner has its classes: 1 for the background, and 2 for a cell.
    is_marked = (y % 8 == 0) & (y < rows // 2) & (x < columns // 2)
    annotations = np.select([nearest > 1.1, nearest < 0.9], [1, 2]) * is_marked
    image = np.minimum(random.poisson(light), 255).astype(np.uint8)
    with h5py.File(FOLDER / "cells.h5", "w") as file:
        file.create_dataset("data", data=image[None, None, :, :, None], compression="gzip")
        file["annotations"] = annotations.astype(np.uint8)


def write_wells(random, count=6, shape=(128, 160)):
    """One image for each well of a plate. Later wells hold more cells."""
    (FOLDER / "wells").mkdir(exist_ok=True)
    y, x = np.indices(shape, sparse=True)
    for well in range(1, count + 1):
        cells = random.uniform((0, 0, 3), (*shape, 6), (8 * well, 3))
        light = sum(np.exp(-((np.hypot(y - a, x - b) / radius) ** 4)) for a, b, radius in cells)
        counts = random.poisson(30 + 60 * np.minimum(light, 1)).astype(np.uint16)
        tifffile.imwrite(FOLDER / "wells" / f"well-{well}.tif", counts)


def write_nuclei(random, shape=(48, 176, 176)):
    """Nine round nuclei with a dark spot in each. Those in a row touch."""
    z, y, x = np.indices(shape, sparse=True)
    light = np.full(shape, 300.0)
    for row, column in np.ndindex(3, 3):
        centre = random.normal((24, 32 + 56 * row, 52 + 36 * column), 1)
        distance = np.sqrt((z - centre[0]) ** 2 + (y - centre[1]) ** 2 + (x - centre[2]) ** 2)
        light[(distance > 5) & (distance < 21)] = random.uniform(1100, 1400)
    counts = random.poisson(light).astype(np.uint16)
    with h5py.File(FOLDER / "nuclei.h5", "w") as file:
        file.create_dataset("data", data=counts, chunks=True)
    sizes = {"PhysicalSizeZ": 0.29, "PhysicalSizeY": 0.26, "PhysicalSizeX": 0.26}
    described = {"axes": "CZYX", "Channel": {"Name": ["DAPI", "GFP"]}, **sizes}
    tifffile.imwrite(FOLDER / "cells.ome.tif", [counts, counts[::-1] // 4], metadata=described)


def write_rock(random, shape=(64, 96, 128)):
    """Overlapping round grains, with dark pores between them."""
    is_grain = np.zeros(np.add(shape, 40), bool)
    distance = np.linalg.norm(np.indices((21, 21, 21)) - 10, axis=0)
    for z, y, x in random.integers(0, np.add(shape, 20), (2200, 3)):
        is_grain[z : z + 21, y : y + 21, x : x + 21] |= distance < random.uniform(5, 10)
    is_grain = is_grain[20:-20, 20:-20, 20:-20]
    volume = random.normal(np.where(is_grain, 9000, 3000), 500).astype(np.uint16)
    with h5py.File(FOLDER / "rock.h5", "w") as file:
        file.create_dataset("data", data=volume, chunks=(32, 32, 64))


def write_lattice(random, shape=(3, 24, 48, 64), shear=2.45):
    """Blurred beads that drift, seen in planes that the stage moves along x."""

    def blur(z, y, x):
        return np.exp(-((z / 2) ** 2 + (y / 1.5) ** 2 + (x / 1.5) ** 2) / 2)

    t, z, y, x = np.indices(shape, sparse=True)
    beads = random.uniform((4, 6, 30), (20, 42, 90), (25, 3))
    light = sum(400 * blur(z - a, y - b - t, x + shear * z - c) for a, b, c in beads)
    with h5py.File(FOLDER / "lattice.h5", "w") as file:
        file["data"] = (random.poisson(light + 5) + DARK_LEVEL).astype(np.uint16)
        file["psf"] = blur(*np.ogrid[-7:8, -5:6, -5:6]).astype(np.float32)


def write_netcdf(path, name, values, units, axes):
    """NetCDF-4 is HDF5 with a dimension scale for each axis."""
    with h5py.File(path, "w", track_order=True) as file:
        variable = file.create_dataset(name, data=values.astype(np.float32), compression="gzip")
        variable.attrs["units"] = units
        for dimension, (axis, (coordinates, unit)) in zip(variable.dims, axes.items(), strict=True):
            file[axis] = coordinates
            file[axis].attrs["units"] = unit
            file[axis].make_scale(axis)
            dimension.attach_scale(file[axis])


def write_snow(random, days=3653):
    axes = {
        "time": (np.arange(days), "days since 1991-01-01"),
        "lat": (np.linspace(42, 52, 11), "degrees_north"),
        "lon": (np.linspace(-80, -60, 21), "degrees_east"),
    }
    day, lat, _ = np.ix_(*(coordinates for coordinates, _ in axes.values()))
    chance = 0.3 * np.cos(2 * np.pi * day / 365.25) + 0.02 * (lat - 42)
    snow = random.exponential(4e-5, (days, 11, 21)) * (random.random((days, 11, 21)) < chance)
    write_netcdf(FOLDER / "snow.nc", "prsn", snow, "kg m-2 s-1", axes)


def write_temperature(random, years=30):
    axes = {
        "time": (365 * np.arange(years), "days since 1991-01-01"),
        "lat": (np.linspace(42, 52, 80), "degrees_north"),
        "lon": (np.linspace(-80, -60, 160), "degrees_east"),
    }
    year, lat, lon = np.ix_(np.arange(years), axes["lat"][0], axes["lon"][0])
    phase = random.uniform(0, 2 * np.pi, year.shape)
    weather = np.sin(lon / 3 + phase) * np.cos(lat / 3 + 2 * phase)
    kelvin = 283 - 0.9 * (lat - 42) + 0.03 * year + random.normal(weather, 0.4)
    is_sea = lat - 44 < 0.4 * (lon + 72) + np.sin(lon) + 0.3 * np.sin(3 * lon + lat)
    write_netcdf(FOLDER / "temperature.nc", "tg_mean", np.where(is_sea, np.nan, kelvin), "K", axes)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for write in (
        write_scans,
        write_cells,
        write_wells,
        write_nuclei,
        write_rock,
        write_snow,
        write_temperature,
        write_lattice,
    ):
        write(np.random.default_rng(0))
    print(f"Made the example files in {FOLDER}")
