"""Make the small files that the configs in configs/ read, in examples/data/."""

from pathlib import Path

import h5py
import numpy as np
import tifffile

FOLDER = Path(__file__).parent / "data"
GAIN, DARK_LEVEL = 4, 100


def filtered(values, gain):
    """Multiply the spectrum by a function of the frequency."""
    frequencies = np.ix_(*map(np.fft.fftfreq, values.shape[:-1]), np.fft.rfftfreq(values.shape[-1]))
    spectrum = np.fft.rfftn(values) * gain(np.sqrt(sum(f**2 for f in frequencies)))
    return np.fft.irfftn(spectrum, values.shape, range(values.ndim))


def noise(random, shape, gain):
    """Filtered noise with a standard deviation of 1."""
    values = filtered(random.normal(size=shape), gain)
    return values / values.std()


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


def write_core(random, angles=241, rows=64, columns=192, center=99.5):
    """A scan of a rock core with pores and dense grains, on a detector with uneven columns."""
    theta = np.linspace(0, 180, angles)
    turn = np.exp(1j * np.deg2rad(theta))[:, None, None]

    def chords(place, squared_radius):
        """The length of each ray within a circle. Its place is a complex number."""
        offset = np.arange(columns) - center - (place * turn).real
        return 2 * np.sqrt(np.maximum(squared_radius - offset**2, 0))

    middle, balls = 7 + 4j, []
    thickness = np.repeat(chords(middle, 76**2), rows, axis=1)
    for radius in np.sort(2 + random.exponential(2.2, 700).clip(0, 11))[::-1]:
        place = middle + (74 - radius) * np.sqrt(random.random()) * 1j ** random.uniform(0, 4)
        row = random.uniform(0, rows)
        if all(np.hypot(abs(place - p), row - y) > radius + r for p, y, r in balls):
            balls.append((place, row, radius))
            near = np.flatnonzero(abs(np.arange(rows) - row) < radius)
            density = random.choice([-1, -1, 0.5, 1.2])
            thickness[:, near] += density * chords(place, radius**2 - (near[:, None] - row) ** 2)
    drift = 1 + random.normal(0, 0.03, columns) * (random.random(columns) < 0.15)
    projections = expose(random, drift * np.exp(-0.008 * thickness))
    projections[random.random(projections.shape) < 3e-4] = 60_000  # stray X-rays
    blank = np.ones((10, rows, columns))
    with h5py.File(FOLDER / "core.h5", "w") as file:
        file["exchange/data"] = projections
        file["exchange/data_white"] = expose(random, blank)
        file["exchange/data_dark"] = expose(random, 0 * blank)
        file["exchange/theta"] = theta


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


def nuclei(random, count, shape=(32, 192, 256)):
    """A stack of grainy, oval nuclei with a dark spot in each. Many of them touch."""
    centres = []
    while len(centres) < count:
        place = random.uniform(20, np.subtract(shape[1:], 20))
        if all(np.hypot(*(place - other[1:])) > 33 for other in centres):
            centres.append(np.array([random.normal(shape[0] / 2, 0.7), *place]))
    light = np.zeros(shape)
    for centre in centres:
        box = tuple(slice(max(int(c) - 22, 0), int(c) + 23) for c in centre)
        z, y, x = np.ix_(*(np.arange(n)[s] - c for n, s, c in zip(shape, box, centre, strict=True)))
        plane = (x + 1j * y) * np.exp(1j * random.uniform(0, np.pi))
        long, short = random.uniform((17, 13), (21, 16))
        is_inside = (plane.real / long) ** 2 + (plane.imag / short) ** 2 + (z / 12) ** 2 < 1
        is_spot = abs(plane - random.uniform(-7, 7)) ** 2 + z**2 < 20
        light[box][is_inside] = random.uniform(85, 125) * np.where(is_spot[is_inside], 0.3, 1)
    light *= np.exp(0.2 * noise(random, shape, lambda f: np.exp(-((9 * f) ** 2))))
    light = filtered(light, lambda f: np.exp(-((4 * f) ** 2)))  # the microscope's blur
    return (GAIN * random.poisson(light + 20) + DARK_LEVEL).astype(np.uint16)


def write_nuclei(random):
    """Three stacks as ImageJ saves them, and the first again as an OME-TIFF with two channels."""
    (FOLDER / "nuclei").mkdir(exist_ok=True)
    stacks = [nuclei(random, count) for count in (24, 15, 20)]
    calibration = {"axes": "ZYX", "spacing": 0.29, "unit": "um"}
    for number, stack in enumerate(stacks, 1):
        path = FOLDER / "nuclei" / f"stack-{number}.tif"
        tifffile.imwrite(path, stack, imagej=True, resolution=(1 / 0.26,) * 2, metadata=calibration)
    sizes = {"PhysicalSizeZ": 0.29, "PhysicalSizeY": 0.26, "PhysicalSizeX": 0.26}
    described = {"axes": "CZYX", "Channel": {"Name": ["DAPI", "GFP"]}, **sizes}
    channels = np.stack([stacks[0], stacks[0][::-1] // 4])
    tifffile.imwrite(FOLDER / "cells.ome.tif", channels, metadata=described)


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
    """Yearly means over an invented coast, where the north warms fastest."""
    axes = {
        "time": (365 * np.arange(years), "days since 1991-07-01"),
        "lat": (np.linspace(42, 52, 80), "degrees_north"),
        "lon": (np.linspace(-80, -60, 160), "degrees_east"),
    }
    year, lat, lon = np.ix_(np.arange(years), axes["lat"][0], axes["lon"][0])
    terrain, *weather = (
        noise(random, (80, 160), lambda f: (f + 0.02) ** -2) for _ in range(1 + years)
    )
    height = terrain + 0.25 * (lat - 46) - 0.15 * (lon + 70) + 0.5
    warming = year * (0.02 + 0.005 * (lat - 42))
    kelvin = 283 - 0.7 * (lat - 42) - 1.2 * height + warming
    kelvin = random.normal(kelvin + 0.3 * np.array(weather), 0.3)
    is_sea = height < 0
    write_netcdf(FOLDER / "temperature.nc", "tg_mean", np.where(is_sea, np.nan, kelvin), "K", axes)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for write in (
        write_scans,
        write_core,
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
