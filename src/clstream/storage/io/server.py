"""This module makes every request to an object store or a web server, through obstore."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from clstream.errors import InputError
from clstream.storage.extras import require

T = TypeVar("T")

RETRIES = 10
LONGEST_PAUSE = timedelta(seconds=5)
LONGEST_SILENCE = timedelta(seconds=30)

# Each set of variables is a source of credentials. The first set is the usual one.
_CREDENTIALS: dict[str, list[tuple[str, ...]]] = {
    "s3": [
        ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
        ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
        ("AWS_METADATA_ENDPOINT",),
    ],
    "gs": [
        ("GOOGLE_APPLICATION_CREDENTIALS",),
        ("GOOGLE_SERVICE_ACCOUNT",),
        ("GOOGLE_SERVICE_ACCOUNT_PATH",),
        ("GOOGLE_SERVICE_ACCOUNT_KEY",),
        ("GOOGLE_BEARER_TOKEN",),
        ("GCE_METADATA_HOST",),
    ],
}
_REFUSED = (
    "access was refused. Check the credentials, or set anonymous for a public bucket. A bucket "
    "that may not be listed also refuses the keys that it does not have"
)
# The first pattern that is in obstore's message gives the cause.
_CAUSES = {
    r"NoSuchBucket": "there is no such bucket. Check its name",
    r"without LOCATION|AuthorizationHeaderMalformed": "it is in another region. Set AWS_REGION",
    r"RangeNotSupported|NotPartial": "the server cannot send part of a file, as shards need",
    r"status: (\d{3})": r"the server answered with status \1",
    r"TimedOut|timed out": "the server did not answer in time",
    r"ConnectError|kind: Connect": "no connection was made. Check the address and its certificate",
    r"Body|Incomplete": "the reply was cut short",
    r"Credential|credential|token": "the credentials cannot be used. Check the environment",
    r"": "the request failed. Check the address, the network and the environment's settings",
}


class RequestError(InputError):
    """A server did not deliver something, and did not say that it has no such thing."""


class RefusedError(RequestError):
    """A server refused access."""


class Reply(NamedTuple):
    """A reply holds an object's bytes, or a range of them."""

    data: memoryview
    version: str
    """This is the object's entity tag. It is empty if the server gives none."""


@dataclass(frozen=True)
class Server:
    """A server is a bucket or a web host. It holds no credentials, so it is safe to pickle."""

    scheme: str
    host: str
    anonymous: bool = False

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}"

    @property
    def is_bucket(self) -> bool:
        return self.scheme in _CREDENTIALS

    def get(self, key: str, part: range | None = None) -> Reply | None:
        """Fetch an object, or return None if the server says that it is not found.

        `part` is a range of its bytes. A range that starts below 0 is the object's last bytes.
        """
        options: dict[str, Any] = {}
        if part is not None:
            options["range"] = {"suffix": len(part)} if part.start < 0 else (part.start, part.stop)

        def fetch(store: Any) -> tuple[Reply, int]:
            result = store.get(key, options=options)
            meta = result.meta
            return Reply(memoryview(result.bytes()), _version(meta)), meta["size"]

        if (found := self._request(key, fetch)) is None:
            return None
        reply, size = found
        if len(reply.data) != (expected := size if part is None else len(part)):
            raise RequestError(
                f"{self}/{key} cannot be read: the server sent {len(reply.data)} of {expected} "
                "bytes, so the file may be cut short."
            )
        return reply

    def has(self, key: str) -> bool:
        return self._request(key, lambda store: store.head(key)) is not None

    def versions(self, prefix: str, most: int) -> dict[str, str]:
        """Return the versions of the first objects below a prefix in a bucket, by their keys."""

        def fetch(store: Any) -> dict[str, str]:
            found = chain.from_iterable(store.list(prefix or None, chunk_size=min(most, 1000)))
            return {meta["path"]: _version(meta) for meta in islice(found, most)}

        return self._request(prefix, fetch) or {}

    def folders(self, prefix: str) -> list[str]:
        """List the names of the folders directly below a prefix in a bucket."""
        found = self._request(prefix, lambda store: store.list_with_delimiter(prefix or None))
        return [path.rpartition("/")[2] for path in found["common_prefixes"]] if found else []

    def _request(self, key: str, fetch: Callable[[Any], T]) -> T | None:
        obstore = require("obstore", "cloud")
        self._check_credentials()
        try:
            return fetch(_connect(self, _environment(), RETRIES, LONGEST_PAUSE, LONGEST_SILENCE))
        except (obstore.exceptions.BaseError, OSError, ValueError) as error:
            text = str(error)
            is_absent = isinstance(error, FileNotFoundError) and "status: 404" in text
            if is_absent and "NoSuchBucket" not in text:
                return None
        # The library's error can quote secrets, so ours is raised outside the `except`.
        if re.search(r"status: 40[13]\b", text):
            raise RefusedError(f"{self}/{key} cannot be read: {_REFUSED}.")
        causes = ((re.search(pattern, text), cause) for pattern, cause in _CAUSES.items())
        cause = next(match.expand(cause) for match, cause in causes if match)
        raise RequestError(f"{self}/{key} cannot be read: {cause}.")

    def _check_credentials(self) -> None:
        """Refuse to go on without credentials, as obstore then asks a metadata service."""
        sources = _CREDENTIALS.get(self.scheme)
        if sources and not self.anonymous:
            if any(all(map(os.environ.get, names)) for names in sources):
                return
            raise RequestError(
                f"{self} needs credentials, and the environment has none. Set "
                f"{' and '.join(sources[0])}, also for any dask workers. For a public bucket, "
                "set anonymous (--anonymous with `clstream inspect`)."
            )


def _version(meta: Any) -> str:
    return str(meta["e_tag"] or "").removeprefix("W/").strip('"')


def _environment() -> tuple[tuple[str, str], ...]:
    names = (name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GCE_")))
    return tuple((name, os.environ[name]) for name in names)


@lru_cache(16)
def _connect(
    server: Server, _environment: object, retries: int, pause: timedelta, silence: timedelta
) -> Any:
    """Make obstore's client. It is kept for its connections, until the environment changes."""
    stores = require("obstore.store", "cloud")
    backoff = {"init_backoff": pause / 50, "max_backoff": pause, "base": 2}
    settings = {
        "retry_config": {
            "max_retries": retries,
            "backoff": backoff,
            "retry_timeout": timedelta(minutes=3),
        },
        "client_options": {
            # A bucket is reached without TLS only if the environment gives such an endpoint.
            "allow_http": server.scheme != "https",
            "read_timeout": silence,
            "timeout": timedelta(hours=1),
        },
    }
    if not server.is_bucket:
        return stores.HTTPStore(str(server), **settings)
    bucket = stores.S3Store if server.scheme == "s3" else stores.GCSStore
    return bucket(server.host, skip_signature=server.anonymous, **settings)
