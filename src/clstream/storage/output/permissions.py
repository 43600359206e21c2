"""A new file gets the owner, mode and extended attributes of the file that it replaces."""

import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from clstream import system

_access = attrgetter("st_mode", "st_uid", "st_gid")


def inherit(old: Path, new: Path, extra_mode: int = 0) -> None:
    """Copy the owner, mode and extended attributes, as far as that is allowed."""
    status = old.stat()
    system.copy_access(old, new)
    with suppress(OSError):
        new.chmod(stat.S_IMODE(status.st_mode) | extra_mode)


def inherit_folder(old: Path, new: Path, example: str) -> None:
    """Make a folder like the old one, and all its files like the old one's file `example`."""
    model = old / example
    if model.exists() and _access(model.stat()) != _access((new / example).stat()):
        for path in new.rglob("*"):
            inherit(old if path.is_dir() else model, path)
    inherit(old, new)


def make_private(folder: Path) -> None:
    """Close a folder to other users, if the file system allows it."""
    with suppress(OSError):
        folder.chmod(stat.S_IMODE(folder.stat().st_mode) & ~0o077)


def is_private(paths: Iterable[Path]) -> bool:
    """Tell whether any of these files or folders exists, and cannot be read by everyone."""
    return any(path.exists() and not path.stat().st_mode & stat.S_IROTH for path in paths)


def losses(paths: Iterable[Path]) -> Iterator[str]:
    """Yield a warning for each kind of thing that replacing these files cannot keep."""
    statuses = {path: path.stat() for path in paths if path.exists()}
    for path, status in statuses.items():
        if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
            yield (
                f"{path} has other names (hard links). It is replaced by a new file, so those "
                "names keep the old contents."
            )
            break
    for path, status in statuses.items():
        if system.user_id() not in (0, status.st_uid):
            yield f"{path} belongs to another user. It is replaced by a new file, which is yours."
            break
