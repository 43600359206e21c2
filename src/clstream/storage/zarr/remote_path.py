"""A remote path is a file or folder on a server. It has only the methods that Zarr needs."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote

from clstream.storage.io.server import RefusedError, Reply, Server

# Listing takes a request for every thousand objects, one after another.
MOST_LISTED = 100_000
_SAMPLED = 100


@dataclass(frozen=True)
class RemotePath:
    """This stands for a `Path` while a store's metadata is read. It fetches each file once."""

    server: Server
    key: str
    _files: dict[str, Reply | None] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        path = self.key if self.server.is_bucket else quote(self.key)
        return f"{self.server}/{path}".rstrip("/")

    def __truediv__(self, name: str) -> "RemotePath":
        return replace(self, key=posixpath.normpath(f"/{self.key}/{name}").strip("/"))

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.key)[1]

    @property
    def parent(self) -> "RemotePath":
        """A store's root is its own parent, because access often ends there."""
        return self if self.suffix == ".zarr" else self / ".."

    def is_file(self) -> bool:
        return self._fetch() is not None

    def read_bytes(self) -> bytes:
        reply = self._fetch()
        assert reply is not None
        return bytes(reply.data)

    def versions(self) -> dict[str, str] | None:
        """Return the version of every file below this folder, if the server can tell them all."""
        if self.server.is_bucket:
            with suppress(RefusedError):
                found = self.server.versions(self.key, MOST_LISTED + 1)
                # This also notices metadata that has changed since it was read.
                read = {key: reply.version for key, reply in self._files.items() if reply}
                found |= {key: read[key] for key in read.keys() & found.keys()}
                if 0 < len(found) <= MOST_LISTED and all(found.values()):
                    return found
        return None

    def some_files(self, guesses: list[str]) -> Iterator[str]:
        """Yield files below this folder: the first of a listing, or else the guesses that exist."""
        if self.server.is_bucket:
            with suppress(RefusedError):
                keys = self.server.versions(self.key, _SAMPLED)
                yield from (key.removeprefix(self.key).lstrip("/") for key in keys)
                return
        for name in guesses:
            with suppress(RefusedError):
                if self.server.has((self / name).key):
                    yield name

    def _fetch(self) -> Reply | None:
        if self.key not in self._files:
            self._files[self.key] = self.server.get(self.key)
        return self._files[self.key]


Folder = Path | RemotePath
