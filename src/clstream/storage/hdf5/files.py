"""This module opens HDF5 files and follows their links. It notes every file on the way."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py

from clstream import system
from clstream.errors import InputError

# h5py reports a damaged file as any of these.
DAMAGE = (OSError, RuntimeError, KeyError, ValueError)
_MOST_LINKS = 64


class Found(NamedTuple):
    item: Any
    """It is a group, a dataset or a named type. It is None if there is no such name."""
    files: tuple[Path, ...]
    """These files lead to the item. The last one holds it."""


@contextmanager
def describing(name: object) -> Iterator[None]:
    """Refuse an input whose metadata cannot be read."""
    try:
        yield
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"{name} is damaged: {error}. Copy or write it again.") from error


def open_to_read(path: Path) -> h5py.File:
    """Open a file with HDF5's lock, or without it if the file system has no locks."""
    try:
        return h5py.File(path, "r")
    except OSError as error:
        if not system.is_unsupported(error):
            raise
    return h5py.File(path, "r", locking=False)


def open_file(path: Path) -> h5py.File:
    try:
        return open_to_read(path.absolute())
    except DAMAGE as error:
        if system.is_lock_refused(error):
            cause = "is being written by another process. Wait until that has closed it"
        elif "already open for write" in str(error):
            cause = "is being written, or its writer died. Wait, or repair it with `h5clear -s`"
        elif "truncated file" in str(error):
            cause = f"is truncated at {path.stat().st_size} bytes. Copy or write it again"
        else:
            cause = f"cannot be opened: {error}"
        raise InputError(f"{path} {cause}.") from error


def open_root(path: Path, stack: ExitStack) -> Found:
    return Found(stack.enter_context(open_file(path)), (path.absolute(),))


def follow(start: Found, inner: str, stack: ExitStack, links: int = 0) -> Found:
    """Return what a name leads to. Other files stay open until `stack` closes."""
    item, files = start
    if links > _MOST_LINKS:
        raise InputError(f"{files[0]}: the links through '{inner}' form a loop. Correct them.")
    if inner.startswith("/"):
        item = item["/"]
    for step in inner.split("/"):
        if step in ("", "."):
            continue
        link = item.get(step, getlink=True) if isinstance(item, h5py.Group) else None
        if link is None:
            return Found(None, files)
        if isinstance(link, h5py.HardLink):
            item = item[step]
            continue
        here = f"{files[-1]}::{item.name.rstrip('/')}/{step}"
        if isinstance(link, h5py.ExternalLink):
            path = find_file(link.filename, files[-1], "HDF5_EXT_PREFIX")
            if path is None:
                raise InputError(
                    f"{here} is a link into {link.filename}, which is missing. "
                    f"Put that file in its place, relative to {files[-1].parent}."
                )
            item, files = stack.enter_context(open_file(path)), (*files, path)
        holder = files[-1]
        item, files = follow(Found(item, files), link.path, stack, links + 1)
        if item is None:
            raise InputError(f"{here} is a link to {holder}::{link.path}, which does not exist.")
    return Found(item, files)


def find_file(name: str, parent: Path, variable: str) -> Path | None:
    """Find the file that `parent` refers to. Look where HDF5 looks, in the same order."""
    path = Path(name)
    relative = Path(path.name) if path.anchor else path
    prefixes = os.environ.get(variable, "").replace("${ORIGIN}", str(parent.parent))
    folders = [Path(prefix) for prefix in prefixes.split(os.pathsep) if prefix]
    folders += [parent.parent, Path(), parent.resolve().parent]
    places = [path] * bool(path.anchor) + [folder / relative for folder in folders]
    # Unlike Path.is_file, this does not raise for a folder that the user may not read.
    return next((place.absolute() for place in places if os.path.isfile(place)), None)  # noqa: PTH113
