"""These are the calls of `clstream.system` on Windows."""

import ctypes
import msvcrt
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from ctypes import byref, sizeof
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPCWSTR, LPVOID
from io import TextIOWrapper
from pathlib import Path
from typing import Any

import numpy as np

assert sys.platform == "win32"

CPU_RUNTIME = Path(sys.prefix, "Library", "bin", "intelocl64.dll")
REPLACES_OPEN_FILES = False
# A colon would name a hidden stream of another file, and a last dot or space would be dropped.
FORBIDDEN_NAME = r'(?i)[<>:"|?\x00-\x1f]|[^.][. ]+$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)'

_GENERIC_READ, _GENERIC_WRITE, _DELETE, _READ_ATTRIBUTES = 1 << 31, 1 << 30, 1 << 16, 1 << 7
_ACCESS = {
    os.O_RDONLY: _GENERIC_READ,
    os.O_WRONLY: _GENERIC_WRITE,
    os.O_RDWR: _GENERIC_READ | _GENERIC_WRITE,
}
_CREATE_NEW, _OPEN_EXISTING, _OPEN_ALWAYS = 1, 3, 4
_CREATION = {0: _OPEN_EXISTING, os.O_CREAT: _OPEN_ALWAYS, os.O_CREAT | os.O_EXCL: _CREATE_NEW}
_SHARE_READ_WRITE_DELETE = 7
_FAIL_IMMEDIATELY, _EXCLUSIVE = 1, 2
_BASIC_INFO, _END_OF_FILE_INFO = 0, 6
_ACCESS_CONTROL_LIST = 4
_INVALID_FUNCTION, _NOT_SUPPORTED = 1, 50
_SHARING_VIOLATION, _LOCK_VIOLATION, _END_OF_FILE, _NOT_LOCKED = 32, 33, 38, 158

# Others cannot read or write a locked byte, so locks lie far past any data. HDF5 locks all bytes
# that a file could have, so its lock conflicts with these.
_TURN_BYTE = 1 << 62
_LOCK_BYTE = _TURN_BYTE + 4
# The size of a read or a write is a 32-bit number.
_MOST_BYTES = 1 << 30


class _Position(ctypes.Structure):
    """This is Windows's OVERLAPPED, which gives a call its own position in the file."""

    _fields_ = (("private", LPVOID * 2), ("offset", ctypes.c_uint64), ("event", HANDLE))


def _load_function(library: str, name: str, *arguments: Any, returns: Any = BOOL) -> Any:
    """Return a function of Windows that raises an `OSError` when it fails."""

    def checked(result: Any, *_: Any) -> Any:
        if result in (0, HANDLE(-1).value):
            raise ctypes.WinError(ctypes.get_last_error())
        return result

    function = ctypes.WinDLL(library, use_last_error=True)[name]
    function.argtypes, function.restype, function.errcheck = arguments, returns, checked
    return function


_create_file = _load_function(
    "kernel32", "CreateFileW", LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE, returns=HANDLE
)
_close_handle = _load_function("kernel32", "CloseHandle", HANDLE)
_read_file = _load_function("kernel32", "ReadFile", HANDLE, LPVOID, DWORD, LPVOID, LPVOID)
_write_file = _load_function("kernel32", "WriteFile", HANDLE, LPVOID, DWORD, LPVOID, LPVOID)
_lock_file = _load_function("kernel32", "LockFileEx", HANDLE, DWORD, DWORD, DWORD, DWORD, LPVOID)
_unlock_file = _load_function("kernel32", "UnlockFileEx", HANDLE, DWORD, DWORD, DWORD, LPVOID)
_get_info = _load_function("kernel32", "GetFileInformationByHandleEx", HANDLE, DWORD, LPVOID, DWORD)
_set_info = _load_function("kernel32", "SetFileInformationByHandle", HANDLE, DWORD, LPVOID, DWORD)
_get_security = _load_function(
    "advapi32", "GetFileSecurityW", LPCWSTR, DWORD, LPVOID, DWORD, LPVOID
)
_set_security = _load_function("advapi32", "SetFileSecurityW", LPCWSTR, DWORD, LPVOID)


def _open_handle(path: str | Path, access: int, creation: int = _OPEN_EXISTING) -> int:
    try:
        return int(_create_file(str(path), access, _SHARE_READ_WRITE_DELETE, None, creation, 0, 0))
    except OSError as error:
        error.filename = str(path)
        raise


def open_file(path: str | Path, flags: int) -> int:
    """Open a file so that line ends stay as they are, and it can be removed while it is open."""
    access = _ACCESS[flags & (os.O_WRONLY | os.O_RDWR)]
    handle = _open_handle(path, access, _CREATION[flags & (os.O_CREAT | os.O_EXCL)])
    return msvcrt.open_osfhandle(handle, flags & os.O_APPEND | os.O_NOINHERIT)


def open_among_writers(path: Path) -> int:
    """Open a file so that it cannot be removed. Then a late worker cannot reach the next job's."""
    return os.open(path, os.O_RDWR | os.O_BINARY)


def is_unsupported(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.winerror in (_INVALID_FUNCTION, _NOT_SUPPORTED)


def is_lock_refused(error: BaseException) -> bool:
    """HDF5 gives the number of the error only in its text."""
    return str(error).endswith(f"GetLastError() = {_LOCK_VIOLATION})")


def try_lock(fd: int, *, shared: bool = False) -> bool:
    try:
        _lock_byte(fd, _FAIL_IMMEDIATELY | (0 if shared else _EXCLUSIVE), _LOCK_BYTE)
    except OSError as error:
        if error.winerror == _LOCK_VIOLATION:
            return False
        raise
    return True


def unlock(fd: int) -> None:
    _unlock_byte(fd, _LOCK_BYTE)


def has_locks(fd: int) -> bool:
    return _unlock_byte(fd, _LOCK_BYTE)


@contextmanager
def taking_turns(fd: int) -> Iterator[bool]:
    is_locked = _lock_byte(fd, _EXCLUSIVE, _TURN_BYTE)
    try:
        yield is_locked
    finally:
        _unlock_byte(fd, _TURN_BYTE)


def _lock_byte(fd: int, flags: int, offset: int) -> bool:
    """Lock one byte. Return False if the file system has no locks."""
    try:
        _lock_file(msvcrt.get_osfhandle(fd), flags, 0, 1, 0, byref(_Position(offset=offset)))
    except OSError as error:
        if is_unsupported(error):
            return False
        raise
    return True


def _unlock_byte(fd: int, offset: int) -> bool:
    """Unlock one byte if it is locked. Return False if the file system has no locks."""
    try:
        _unlock_file(msvcrt.get_osfhandle(fd), 0, 1, 0, byref(_Position(offset=offset)))
    except OSError as error:
        if is_unsupported(error):
            return False
        if error.winerror not in (_NOT_LOCKED, _LOCK_VIOLATION):  # Wine gives the second.
            raise
    return True


def read_at(fd: int, size: int, offset: int) -> bytes:
    data = bytearray(size)
    return bytes(data[: read_into_at(fd, [data], offset)])


def read_into_at(fd: int, buffers: Sequence[Any], offset: int) -> int:
    return _transfer(_read_file, fd, buffers, offset)


def write_at(fd: int, buffers: Sequence[Any], offset: int) -> int:
    return _transfer(_write_file, fd, buffers, offset)


def _transfer(call: Any, fd: int, buffers: Sequence[Any], offset: int) -> int:
    """Read or write one buffer after the other, until a call moves less than its whole buffer."""
    handle, count, moved = msvcrt.get_osfhandle(fd), DWORD(), 0
    for buffer in buffers:
        data, position = np.frombuffer(buffer, np.uint8), _Position(offset=offset + moved)
        try:
            size = min(data.size, _MOST_BYTES)
            call(handle, data.ctypes.data, size, byref(count), byref(position))
        except OSError as error:
            if error.winerror == _END_OF_FILE:
                break
            raise
        moved += count.value
        if count.value < data.size:
            break
    return moved


def write_mapped(fd: int, buffers: Sequence[memoryview], offset: int) -> bool:
    """Windows maps no huge pages of files."""
    return False


def maps_huge_pages(folder: Path) -> bool:
    return False


def resize(fd: int, size: int) -> None:
    """`os.ftruncate` would write zeros at the file's position, which other threads move."""
    end = ctypes.c_int64(size)
    _set_info(msvcrt.get_osfhandle(fd), _END_OF_FILE_INFO, byref(end), sizeof(end))


def allocate(fd: int, offset: int, size: int) -> None:
    """Files have no holes here, so the space was set aside when the file got its size."""


def allocated_bytes(path: Path) -> int:
    return path.lstat().st_size


def start_writeback(fd: int, offset: int, size: int) -> None:
    """Windows has no such call."""


def sync(fd: int) -> None:
    os.fsync(fd)


def sync_path(path: Path) -> None:
    """Only a file that is open for writing can be synced. NTFS keeps its own log of names."""
    if not path.is_dir():
        with os.fdopen(open_file(path, os.O_WRONLY), "wb", 0) as file:
            sync(file.fileno())


def sync_tree(path: Path) -> None:
    for file in path.rglob("*") if path.is_dir() else [path]:
        sync_path(file)


def change_time(path: str | Path, status: os.stat_result) -> int:
    """The status has the time of creation in its place, so the file itself is asked."""
    handle, times = _open_handle(path, _READ_ATTRIBUTES), (ctypes.c_int64 * 5)()
    try:
        _get_info(handle, _BASIC_INFO, times, sizeof(times))
    finally:
        _close_handle(handle)
    _created, _accessed, _written, changed, _attributes = times
    return int(changed)


def fold_case(name: str) -> str:
    return name.lower()


def expand_home(path: str | os.PathLike[str]) -> str:
    """Only `~` alone counts, because Python would take any `~name` for a user."""
    is_home = Path(path).parts[:1] == ("~",)
    return os.path.expanduser(path) if is_home else os.fspath(path)  # noqa: PTH111


def prepare_streams() -> None:
    """A pipe would get a local code page, in which many names of files cannot be printed."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def user_id() -> int:
    """Python gives this number as the owner of every file."""
    return 0


def copy_access(old: Path, new: Path) -> None:
    """The access control list is copied, and the owner is not."""
    security = ctypes.create_string_buffer(1 << 17)  # A list has at most 64 KiB.
    with suppress(OSError):
        _get_security(str(old), _ACCESS_CONTROL_LIST, security, len(security), byref(DWORD()))
        _set_security(str(new), _ACCESS_CONTROL_LIST, security)


def open_files() -> dict[tuple[int, int], bool]:
    """Windows does not list them. `is_held_open` finds those of every process."""
    return {}


def is_held_open(path: Path) -> bool:
    try:
        _close_handle(_open_handle(path, _DELETE))
    except OSError as error:
        return error.winerror == _SHARING_VIOLATION
    return False
