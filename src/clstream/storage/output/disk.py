"""These are the calls to the file system that all outputs share."""

import errno
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from clstream import system
from clstream.errors import ClstreamError, InputError, JobError

Identity = tuple[int, int]
"""A file is identified by its device and its inode."""

_REMEDIES: dict[int | None, str] = {
    errno.ENOSPC: "Free some space",
    errno.EDQUOT: "Free some space",
    errno.EFBIG: "Raise `ulimit -f`, or choose a disk or a format that allows this size",
    errno.EMFILE: "Raise `ulimit -n`, or store fewer files in one job",
}
if not system.REPLACES_OPEN_FILES:
    _REMEDIES[errno.EACCES] = "Close it in every program, or change its permissions"
# clstream keeps all that it makes in a partial or scratch folder in subfolders with such names.
_OUR_SUBFOLDER = re.compile("[0-9a-f]{16}|[0-9a-f]{32}")
# These are the parts of a partial folder, and the files of scratch.
_OUR_ENTRY = re.compile(
    r"content|drafts|replaced-[0-9a-f]{32}"
    r"|[0-9a-f]+(-(from|to|in)[\dx]+)*\.(partial|partial\.journal|npz|npz\.draft)"
)


@contextmanager
def writing(name: object) -> Iterator[None]:
    """Turn the file system's errors into ones that name the output and a remedy."""
    try:
        yield
    except ClstreamError:
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        remedy = _REMEDIES.get(error.errno, "Fix the cause")
        raise JobError(
            f"{name}: writing failed: {cause}. {remedy}, then run the job again."
        ) from error


@contextmanager
def descriptor(path: str | Path, flags: int = os.O_RDONLY) -> Iterator[int]:
    fd = system.open_file(path, flags)
    try:
        yield fd
    finally:
        os.close(fd)


def head_of(path: Path) -> bytes:
    """Return the first bytes of a file."""
    with path.open("rb") as file:
        return file.read(64)


def reserve(path: Path, offset: int, size: int) -> None:
    """Claim space now, so that the disk cannot fill up later. Writes to it are faster too."""
    if size:
        with descriptor(path, os.O_RDWR) as fd:
            system.allocate(fd, offset, size)


def is_locked(path: Path) -> bool:
    """Tell whether anyone holds a lock on a file, as HDF5 does on every file that it has open."""
    if path.is_dir():
        return False
    try:
        with descriptor(path, os.O_RDWR) as fd:
            return not system.try_lock(fd)
    except FileNotFoundError:
        return False


def refuse_held_open(path: Path) -> None:
    if system.is_held_open(path):
        raise InputError(
            f"{path} is open in this or another program, so Windows cannot replace it. "
            "Close it, or choose another file."
        )


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def clear_folder(folder: Path, keep: str = "") -> None:
    """Remove what clstream made in a partial or scratch folder. Leave all other files."""
    subfolders = [subfolder for subfolder in _our_subfolders(folder) if subfolder.name != keep]
    for subfolder in subfolders:
        for path in subfolder.iterdir():
            if _OUR_ENTRY.fullmatch(path.name):
                remove(path)
    for path in (*subfolders, folder):
        with suppress(OSError):
            path.rmdir()


def is_foreign_folder(path: Path) -> bool:
    """Tell whether the name of a partial or scratch folder is taken by something else."""
    if path.is_symlink() or not path.is_dir():
        return os.path.lexists(path)
    return not _our_subfolders(path) and any(path.iterdir())


def _our_subfolders(folder: Path) -> list[Path]:
    if folder.is_symlink() or not folder.is_dir():
        return []
    named = (path for path in folder.iterdir() if _OUR_SUBFOLDER.fullmatch(path.name))
    return [path for path in named if path.is_dir() and not path.is_symlink()]


def not_ours(path: Path, output: Path) -> InputError:
    return InputError(
        f"{output} needs the name {path} while it is written. Something has that name, and "
        "clstream cannot show that it made it. Move or remove it, or choose another output."
    )


def identities(paths: Iterable[Path]) -> set[Identity]:
    """Return the identities of the files that exist. Links and mounts do not change them."""
    statuses = (path.stat() for path in paths if os.path.exists(path))  # noqa: PTH110
    return {(status.st_dev, status.st_ino) for status in statuses}


def bytes_used(path: Path) -> int:
    """Return the space that removing a file or folder would free."""
    files = path.rglob("*") if path.is_dir() else [path] * path.exists()
    return sum(map(system.allocated_bytes, files))


def nearest_existing(path: Path) -> Path:
    return next(up for up in (path, *path.parents) if os.path.lexists(up))


def with_ending(path: Path, ending: str) -> Path:
    return path.with_name(path.name + ending)
