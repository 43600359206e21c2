"""This module explains a location that no format takes, or that is probably a mistake."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from clstream import system
from clstream.errors import InputError, UnsupportedError, suggestion, warn
from clstream.storage.formats import Format
from clstream.storage.locations import Location

_OTHER_FILES = {
    (b"CDF\x01", b"CDF\x02", b"CDF\x05"): (
        "a NetCDF-3 file, which is not built on HDF5. Convert it with `nccopy -k nc4`, or open "
        "it with xarray and pass the variable to `cs.asarray`"
    ),
    (b"MATLAB 5.0",): "a MATLAB file older than 7.3. Save it again with `save(..., '-v7.3')`",
    (b"\x0e\x03\x13\x01",): "an HDF4 file. Convert it with `h4toh5`",
    (b"PK\x03\x04",): "a zip archive, as .npz files are. Unpack it first",
    (b"version https://git-lfs",): "a Git LFS pointer. Fetch its data with `git lfs pull`",
}
_TO_OME = "Convert it to OME-Zarr with `bioformats2raw`, or to OME-TIFF with `bfconvert`"
_WITH_LIBRARY = "Read it with {}, and pass the array to `cs.asarray`".format
# Each of these formats has its name, a pattern that the start of its files matches, and advice.
_OTHER_FORMATS = (
    ("Zeiss CZI", rb"ZISRAWFILE", _TO_OME),
    ("Nikon ND2", rb"\xda\xce\xbe\x0a", _TO_OME),
    ("Leica LIF", rb"\x70\0\0\0.{4}\x2a", _TO_OME),
    ("Olympus OIR", rb"OLYMPUSRAWFORMAT", _TO_OME),
    ("Gatan DM3", rb"\0\0\0\x03.{4}\0\0\0\x01", _WITH_LIBRARY("RosettaSciIO or ncempy")),
    ("Gatan DM4", rb"\0\0\0\x04.{8}\0\0\0\x01", _WITH_LIBRARY("RosettaSciIO or ncempy")),
    ("DICOM", rb".{128}DICM", _WITH_LIBRARY("pydicom or SimpleITK")),
    ("NIfTI", rb".{344}n[+i]1\0|.{4}n[+i]2\0", _WITH_LIBRARY("nibabel")),
    ("NRRD", rb"NRRD000", _WITH_LIBRARY("pynrrd")),
    ("MetaImage", rb"(ObjectType|NDims) *=", _WITH_LIBRARY("SimpleITK")),
    ("GRIB", rb"GRIB", "Convert it with `cdo -f nc4 copy`, or open it with xarray and cfgrib"),
    ("FITS", rb"SIMPLE  =", _WITH_LIBRARY("astropy.io.fits")),
    ("CBF", rb"###CBF", _WITH_LIBRARY("FabIO")),
    ("ESRF EDF", rb"\s*\{\s*(HeaderID|EDF_)", _WITH_LIBRARY("FabIO")),
    ("PNG", rb"\x89PNG", _WITH_LIBRARY("imageio")),
    ("JPEG", rb"\xff\xd8\xff", _WITH_LIBRARY("imageio")),
    ("JPEG 2000", rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", _WITH_LIBRARY("imageio")),
    ("GIF", rb"GIF8[79]a", _WITH_LIBRARY("imageio")),
    ("BMP", rb"BM.{4}\0{4}", _WITH_LIBRARY("imageio")),
    ("AVI or MP4 video", rb"RIFF.{4}AVI |.{4}ftyp", "Save it as TIFF frames with `ffmpeg`"),
    ("gzip", rb"\x1f\x8b\x08", "Unpack it with `gunzip`"),
    ("bzip2", rb"BZh\d1AY", "Unpack it with `bunzip2`"),
)
_BAD_NAMES = {
    r"^\$\w": "variables are not expanded in locations. Write the path in full",
    r"\\": "folders are separated by '/'",
    r":$|\.[A-Za-z]\w*:": "an array's name follows two colons, as in 'out.h5::/data'",
}
_NUMBER_PLACEHOLDER = r"%\d*[di](?![a-z])|\{\w*:\d*d?\}|\{\d*\}|#{2,}|\*|\?+"
_PLACEHOLDER = rf"{_NUMBER_PLACEHOLDER}|%s(?![a-z])|%\(\w+\)\w|\{{[\w.]+(:[^{{}}]*)?\}}"


def unknown_input(path: Path, head: bytes, formats: Sequence[Format]) -> InputError:
    """Explain why no format recognises a path."""
    if not path.exists():
        return _absent(path)
    if path.is_dir():
        return _unknown_folder(path)
    if not path.is_file():
        return InputError(
            f"{path} is not an ordinary file, so it cannot be read in parts. Copy it to a file."
        )
    if not head:
        return InputError(f"{path} is empty. Copy or write it again.")
    for starts, what in _OTHER_FILES.items():
        if head.startswith(starts):
            return UnsupportedError(f"{path} is {what}.")
    for name, start, remedy in _OTHER_FORMATS:
        if re.match(start, head, re.DOTALL):
            return UnsupportedError(
                f"{path} is in the {name} format, which clstream does not read. {remedy}."
            )
    names = [found.name for found in reversed(formats) if found.signatures]
    return UnsupportedError(
        f"{path} is not an {_either(names)} file or any other that clstream knows, or its start is "
        "damaged. If it holds raw bytes, give its shape and dtype."
    )


def unknown_output(where: Location, alternatives: Sequence[str]) -> InputError:
    """Explain that no format is written under this suffix, and list locations that work."""
    cause = f"clstream writes no {where.suffix} files" if where.suffix else "it has no suffix"
    if where.suffix == ".csv":
        cause = "a .csv file holds a whole table, and not an array"
    choices = [f"'{location}'" for location in alternatives] or ["another suffix"]
    return InputError(f"{where}: {cause}. Write {_either(choices)}.")


def refuse_bad_names(where: Location) -> None:
    """Refuse an output's name that is probably a typing error, or that the system forbids."""
    # Missing folders are made, so such a name would put the output where nobody looks for it.
    for path in () if where.is_literal else (where.path, *where.path.parents):
        for pattern, remedy in _BAD_NAMES.items():
            if re.search(pattern, path.name) and not os.path.lexists(path):
                raise InputError(f"{where} would make '{path.name}': {remedy}.")
    for path in (where.path, *where.path.parents):
        if re.search(system.FORBIDDEN_NAME, path.name):
            raise InputError(
                f"{where} would make '{path.name}', which this operating system does not allow "
                "as a name. Choose another."
            )


def warn_of_placeholders(where: Location, is_pattern: bool, axes: int) -> None:
    """Warn if an output's path has a part that other programs fill in, such as `%05d`."""
    new_folders = [folder.name for folder in where.path.parents if not os.path.lexists(folder)]
    name = where.path.name.replace("*", "") if is_pattern else where.path.name
    found = re.search(_PLACEHOLDER, "/".join([name, *new_folders]))
    if not found or where.is_literal:
        return
    remedy = "Write the name that you want in full."
    stem, numbers = re.subn(_NUMBER_PLACEHOLDER, "*", where.path.stem)
    frames = where.path.with_name(f"{stem}.tif")
    if numbers == 1 and axes > 2 and not re.search(_PLACEHOLDER, str(frames).replace("*", "", 1)):
        remedy = f"For a numbered file for each index of the first axis, write '{frames}'."
    warn(f"{where}: '{found[0]}' is not filled in, and becomes part of the name. {remedy}")


def _unknown_folder(path: Path) -> InputError:
    if path.suffix.lower() == ".n5" or (path / "attributes.json").is_file():
        return UnsupportedError(
            f"{path} is an N5 store, which clstream does not read. Convert it to Zarr or HDF5, "
            "or open it as a dask array and pass that to `cs.asarray`."
        )
    names = sorted(child.name for child in path.iterdir() if not child.name.startswith("."))
    suffixes = Counter(Path(name).suffix for name in names)
    tiffs = [suffix for suffix, _ in suffixes.most_common() if suffix.lower() in (".tif", ".tiff")]
    if tiffs:
        remedy = f"To read its frames, write '{path / f'*{tiffs[0]}'}'."
    elif names:
        remedy = f"It holds no TIFF frames either. Name a file in it; the first is '{names[0]}'."
    else:
        remedy = "It is empty."
    return InputError(f"{path} is a folder, but not a Zarr store. {remedy}")


def _absent(path: Path) -> InputError:
    if path.is_symlink():
        return InputError(f"{path} is a link to {path.readlink()}, which does not exist.")
    for holder in (Path(str(path).rpartition(":")[0]), *path.parents):
        if holder.is_file():
            inner = str(path).removeprefix(str(holder)).lstrip(":").replace(os.sep, "/")
            return InputError(f"{path} does not exist. Did you mean '{holder}::{inner}'?")
    pattern = path.with_name(re.sub(_NUMBER_PLACEHOLDER, "*", path.name))
    if pattern != path and any(path.parent.glob(pattern.name)):
        return InputError(f"{path} does not exist. For numbered frames, write '{pattern}'.")
    siblings = [sibling.name for sibling in path.parent.glob("*")]
    return InputError(f"{path} does not exist.{suggestion(path.name, siblings)}")


def _either(words: Sequence[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
