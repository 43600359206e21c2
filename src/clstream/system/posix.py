"""These are the calls of `clstream.system` on Linux and macOS."""

import ctypes
import errno
import fcntl
import mmap
import os
import resource
import struct
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

assert sys.platform != "win32"

CPU_RUNTIME = Path(sys.prefix, "lib", "libintelocl.so")
"""The `cpu` extra puts its OpenCL driver here."""
REPLACES_OPEN_FILES = True
"""This says whether a file can be renamed over one that is open."""
FORBIDDEN_NAME = r"\x00"
"""This pattern matches what a file's name may not contain."""

# Cray's DVS gives 524, which is Linux's internal number for "not supported".
_UNSUPPORTED = {errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.ENOLCK, 524}
# Locks on single bytes lie far past any data, because SMB refuses writes to a locked byte.
_TURN_BYTE = 1 << 62
_WRITERS_BYTE = _TURN_BYTE + 2
_HUGE_PAGE = 2 << 20
_MADV_HUGEPAGE, _MADV_POPULATE_WRITE = 14, 23
_EXT4, _XFS = 0xEF53, 0x58465342


def open_file(path: str | Path, flags: int) -> int:
    """Return a descriptor for a file's bytes. The flags are those of `os.open`."""
    return os.open(path, flags, 0o666)


def is_unsupported(error: BaseException) -> bool:
    """Tell whether a call failed because the file system does not offer it."""
    return isinstance(error, OSError) and error.errno in _UNSUPPORTED


def is_lock_refused(error: BaseException) -> bool:
    """Tell whether HDF5 could not open a file because someone else holds its lock."""
    return isinstance(error, BlockingIOError)


def try_lock(fd: int, *, shared: bool = False) -> bool:
    """Lock a whole file as HDF5 does. Return False only if someone else holds it.

    On a file system without locks nobody can hold one, so the answer is True.
    """
    try:
        _try_call(fcntl.flock, fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):  # SMB gives the second.
        return False
    return True


def unlock(fd: int) -> None:
    _try_call(fcntl.flock, fd, fcntl.LOCK_UN)


def has_locks(fd: int) -> bool:
    """Tell whether the file system offers `try_lock`. The caller must not hold the lock yet."""
    return _try_call(fcntl.flock, fd, fcntl.LOCK_UN)


@contextmanager
def taking_turns(fd: int) -> Iterator[bool]:
    """Hold a lock that only one descriptor of the file has at a time. Wait for it if needed.

    The value is False if the file system has no locks, so that nobody was waited for.
    """
    by_byte = _lock_byte(fd, fcntl.F_WRLCK, _TURN_BYTE)
    is_locked = by_byte or _try_call(fcntl.flock, fd, fcntl.LOCK_EX)
    try:
        yield is_locked
    finally:
        if by_byte:
            _lock_byte(fd, fcntl.F_UNLCK, _TURN_BYTE)
        else:
            unlock(fd)


def open_among_writers(path: Path) -> int:
    """Open a file of which other machines may write other bytes at the same time.

    Linux's NFS client widens a write to whole pages, and so overwrites what another machine
    wrote to the same page. It sends the exact bytes while it holds a lock on a part of the file.
    """
    fd = os.open(path, os.O_RDWR)
    try:
        _lock_byte(fd, fcntl.F_RDLCK, _WRITERS_BYTE)
    except BaseException:
        os.close(fd)
        raise
    return fd


def _lock_byte(fd: int, kind: int, offset: int) -> bool:
    """Set or clear a lock on one byte. Return False if there are no such locks here."""
    if sys.platform != "linux":
        return False
    # This kind of lock belongs to the descriptor. One from `lockf` belongs to the whole process.
    request = struct.pack("hhqqi0q", kind, os.SEEK_SET, offset, 1, 0)
    try:
        return _try_call(fcntl.fcntl, fd, fcntl.F_OFD_SETLKW, request)
    except OSError as error:
        if error.errno == errno.EINVAL:  # Some sandboxes do not know the command.
            return False
        raise


def _try_call(call: Any, *arguments: Any) -> bool:
    """Make a call, and return False if the file system does not offer it."""
    try:
        call(*arguments)
    except OSError as error:
        if is_unsupported(error):
            return False
        raise
    return True


def read_at(fd: int, size: int, offset: int) -> bytes:
    """Read up to `size` bytes. Threads may share the descriptor, but not rely on its position."""
    return os.pread(fd, size, offset)


def read_into_at(fd: int, buffers: Sequence[Any], offset: int) -> int:
    """Fill buffers with one call, and return the count of bytes. It may be too small."""
    return os.preadv(fd, buffers, offset)


def write_at(fd: int, buffers: Sequence[Any], offset: int) -> int:
    """Write buffers with one call, and return the count of bytes. It may be too small."""
    return os.pwritev(fd, buffers, offset)


def write_mapped(fd: int, buffers: Sequence[memoryview], offset: int) -> bool:
    """Copy buffers into a file through huge pages. Return False if nothing could be written.

    The pages are requested first, so that a full disk gives False and not a fatal signal.
    """
    start, stop = offset - offset % _HUGE_PAGE, offset + sum(map(len, buffers))
    end = min(stop + -stop % _HUGE_PAGE, os.fstat(fd).st_size)
    if sys.platform != "linux" or end < stop:
        return False
    try:
        pages = np.frombuffer(mmap.mmap(fd, end - start, offset=start), np.uint8)
    except OSError:
        return False
    # Python's own `madvise` would hold the interpreter's lock.
    place = ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(len(pages))
    if any(_libc().madvise(*place, advice) for advice in (_MADV_HUGEPAGE, _MADV_POPULATE_WRITE)):
        return False
    for buffer in buffers:
        pages[offset - start :][: len(buffer)] = np.frombuffer(buffer, np.uint8)
        offset += len(buffer)
    return True


def maps_huge_pages(folder: Path) -> bool:
    """Return whether a folder is on a local disk on which `write_mapped` takes few page faults."""
    if sys.platform != "linux":
        return False
    # Over a network, a mapping would overwrite what other machines write to the same page.
    facts = (ctypes.c_long * 32)()
    if _libc().statfs(os.fsencode(folder), facts) or facts[0] not in (_EXT4, _XFS):
        return False
    data = memoryview(b"\1" * 2 * _HUGE_PAGE)
    with suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
        allocate(file.fileno(), 0, len(data))
        before = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
        is_written = write_mapped(file.fileno(), [data], 0)
        faults = resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - before
        return is_written and faults < len(data) // mmap.PAGESIZE // 8
    return False


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def resize(fd: int, size: int) -> None:
    """Cut a file, or lengthen it with zeros, while other threads may write to it."""
    os.ftruncate(fd, size)


def allocate(fd: int, offset: int, size: int) -> None:
    """Set disk space aside for a part of a file, if the file system can do that."""
    if sys.platform == "linux":
        _try_call(_fallocate, fd, offset, size)


def _fallocate(fd: int, offset: int, size: int) -> None:
    # Where the file system lacks this call, `os.posix_fallocate` writes to every block instead.
    fallocate = _libc().fallocate
    while fallocate(fd, 0, ctypes.c_int64(offset), ctypes.c_int64(size)):
        if (number := ctypes.get_errno()) != errno.EINTR:
            raise OSError(number, os.strerror(number))


def start_writeback(fd: int, offset: int, size: int) -> None:
    """Ask for a part of a file to be written to disk now, and dropped from the page cache."""
    if sys.platform == "linux":
        os.posix_fadvise(fd, offset, size, os.POSIX_FADV_DONTNEED)


def sync(fd: int) -> None:
    """Force a file's contents to disk."""
    # On macOS, `fsync` leaves the data in the drive's own cache.
    if sys.platform != "darwin" or not _try_call(fcntl.fcntl, fd, fcntl.F_FULLFSYNC):
        os.fsync(fd)


def sync_path(path: Path) -> None:
    """Force a file's contents, or a folder's names, to disk."""
    fd = os.open(path, os.O_RDONLY)
    try:
        sync(fd)
    finally:
        os.close(fd)


def sync_tree(path: Path) -> None:
    """Force a file, or all below a folder, to disk. One call for the whole machine is quickest."""
    os.sync()


def change_time(path: str | Path, status: os.stat_result) -> int:
    """Return a number that changes with a file, even if its modification time is put back."""
    return status.st_ctime_ns


def allocated_bytes(path: Path) -> int:
    """Return the disk space that a file takes, which is less than its size if it has holes."""
    return 512 * path.lstat().st_blocks


def fold_case(name: str) -> str:
    """Return one spelling for all names that usually lead to the same file."""
    return name.lower() if sys.platform == "darwin" else name


def expand_home(path: str | os.PathLike[str]) -> str:
    """Turn a leading `~` or `~user` into a home folder. A name such as `~draft.h5` stays."""
    return os.path.expanduser(path)  # noqa: PTH111


def prepare_streams() -> None:
    """Let the standard streams print the name of any file. Here the locale already does that."""


def user_id() -> int:
    return os.getuid()


def copy_access(old: Path, new: Path) -> None:
    """Copy the owner and the extended attributes, with the access control list, where allowed."""
    status = old.stat()
    with suppress(OSError):
        try:
            os.chown(new, status.st_uid, status.st_gid)
        except PermissionError:
            os.chown(new, -1, status.st_gid)
    if sys.platform == "linux":
        with suppress(OSError):
            for name in os.listxattr(old):
                with suppress(OSError):
                    os.setxattr(new, name, os.getxattr(old, name))


def open_files() -> dict[tuple[int, int], bool]:
    """Return the device and inode of each file that this process has open, and if it may write."""
    found: dict[tuple[int, int], bool] = {}
    for entry in Path("/dev/fd").glob("*"):
        with suppress(OSError):  # It has been closed meanwhile.
            status, flags = os.fstat(int(entry.name)), fcntl.fcntl(int(entry.name), fcntl.F_GETFL)
            identity = status.st_dev, status.st_ino
            found[identity] = found.get(identity, False) or flags & os.O_ACCMODE != os.O_RDONLY
    return found


def is_held_open(path: Path) -> bool:
    """Tell whether a file cannot be replaced because some program has it open."""
    return False
