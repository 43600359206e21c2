"""This module opens and lists the Zarr store at a URL that a user has typed."""

import re
from urllib.parse import unquote

from clstream.errors import InputError, UnsupportedError
from clstream.graph.io import Source
from clstream.storage.entries import Entry
from clstream.storage.io.server import Server
from clstream.storage.locations import SEPARATOR, ReadSettings, without_secrets
from clstream.storage.zarr.catalogue import open_node
from clstream.storage.zarr.remote_path import RemotePath
from clstream.storage.zarr.source import zarr_entries, zarr_source

_URL = re.compile(r"(\w+)://((?:[\w.-]+|\[[\dA-Fa-f:.]+\])(?::\d+)?)((?:/|::)[^?]*)?")
_OTHER_FORMATS = re.compile(
    r"(?i)\.(h5|hdf5?|he5|nc4?|nxs|mat|np[yz]|tiff?|ims|mrc|raw|xml|n5|zip)"
)
_ONLY_ZARR = "Only Zarr is read by URL. Download a file of another format, and give its path."


def url_source(url: str, settings: ReadSettings) -> Source:
    """Describe the array at a URL, without reading its values."""
    store, inner = _parse_url(url, bool(settings.anonymous))
    settings.refuse_others(("resolution", "anonymous"), store, "Zarr")
    _check_found(store, inner)
    return zarr_source(store, inner, settings.resolution)


def url_entries(url: str, anonymous: bool) -> list[tuple[str, Entry]]:
    """List the arrays at and below a URL, each with its location."""
    store, inner = _parse_url(url, anonymous)
    _check_found(store, inner)
    if open_node(store / inner) is None:
        zarr_source(store, inner)  # Its error suggests the nearest name.
    found = zarr_entries(store, f"/{inner}")
    return [(f"{store}{SEPARATOR}{e.inner}" if e.inner else str(store), e) for e in found]


def _parse_url(url: str, anonymous: bool) -> tuple[RemotePath, str]:
    """Return the store, and the name after `::`."""
    if not (parts := _URL.fullmatch(url)):
        raise InputError(
            f"'{without_secrets(url)}' is not a plain URL. Write one like 's3://bucket/scan.zarr', "
            "with no user, password or query. Credentials come from the environment."
        )
    server = Server(parts[1].lower(), parts[2], anonymous)
    path, _, inner = (parts[3] or "").partition(SEPARATOR)
    store = RemotePath(server, "") / (path if server.is_bucket else unquote(path))
    if _OTHER_FORMATS.fullmatch(store.suffix):
        raise UnsupportedError(f"{store} is not a Zarr store. {_ONLY_ZARR}")
    if "*" in path or "${" in url:
        raise UnsupportedError(f"{store}: a URL takes no pattern or variable. Write it in full.")
    return store, inner.strip("/")


def _check_found(store: RemotePath, inner: str) -> None:
    if open_node(store / inner) is None and open_node(store) is None:
        raise InputError(f"{store} holds no Zarr array or group. Check the URL. {_ONLY_ZARR}")
