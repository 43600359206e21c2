"""The cache keeps results on disk from one command to the next, while their files stay unchanged.

A preview finds its statistics here, and a batch finds the printed values of finished files.
"""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from clstream import disk_cache, system
from clstream.device import discovery
from clstream.graph.fingerprint import digest
from clstream.graph.io import Source
from clstream.graph.nodes import Node, ordered
from clstream.options import Options
from clstream.runtime.provenance import sources_of
from clstream.runtime.reporting.report import Report
from clstream.storage.io.watch import InputWatch, files_in
from clstream.units import GIB

CAPACITY = 2 * GIB
_SUFFIX = ".result"


class ResultCache:
    """This is the part of the cache that one job can use. Make it before the job starts.

    An entry's name covers the graph, the files behind it, the device and the release. So an entry
    is never out of date: after any change, nobody asks for it.
    """

    def __init__(self, options: Options) -> None:
        self._maker = _release(), _device(options)
        self._versions: dict[tuple[str, tuple[Path, ...]], tuple[Source, str]] = {}

    def load(self, node: Node) -> NDArray[Any] | None:
        """Return the value of a node, if an earlier command has saved it."""
        if path := self._path(node):
            # The archive has a checksum, so a damaged entry is only a missing one.
            with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile):
                with path.open("rb") as file, np.load(file) as archive:
                    value: NDArray[Any] = archive["value"]
                os.utime(path)
                return value
        return None

    def can_keep(self, node: Node) -> bool:
        """Tell whether a node comes from files, and a later command could recognise them."""
        return self._path(node) is not None

    def save(self, values: Mapping[Node, Any], report: Report, expected: Iterable[str]) -> None:
        """Keep what a job has computed for nodes that were asked about before it started.

        Nothing is kept if a file has changed meanwhile, or after a warning that was not `expected`:
        a command that loaded such results would miss the warning.
        """
        if set(report.warnings) - set(expected):
            return
        with suppress(OSError):  # Without a cache, the next command only takes longer.
            if not values or any(_version(x) != before for x, before in self._versions.values()):
                return
            for node, value in values.items():
                if path := self._path(node):
                    with disk_cache.new_entry(path) as file:
                        np.savez(file, value=value)

    def _path(self, node: Node) -> Path | None:
        nodes = ordered([node])
        sources = sources_of(nodes)
        is_known = all(x.durable and not x.block for x in nodes) and all(
            source.durable and not source.is_remote for source in sources
        )
        if not is_known or not any(source.files for source in sources):
            return None
        for source in sources:
            if (source.token, source.files) not in self._versions:
                self._versions[source.token, source.files] = source, _version(source)
        versions = [self._versions[source.token, source.files][1] for source in sources]
        return disk_cache.folder() / (digest(node, versions, self._maker) + _SUFFIX)


def trim() -> None:
    """Remove the entries that were used longest ago, until the rest fit the cache's capacity."""
    disk_cache.trim(disk_cache.folder(), _SUFFIX, CAPACITY)


@cache
def _release() -> str:
    return version("clstream")


def _device(options: Options) -> object:
    if options.scheduler is not None or options.device == "all":
        return str(options.scheduler)
    device = discovery.choose(options.device)
    return device.name, device.doubles


def _version(source: Source) -> str:
    """Return a digest that changes with any file of a source, even if its old time is put back.

    The change time shows that. Some file systems have none, so the contents are sampled too.
    """
    return digest(sorted(_statuses(source.files)), InputWatch([source]).digest())


def _statuses(paths: Iterable[Path]) -> Iterable[tuple[str, int, int, int]]:
    for path in paths:
        if not path.exists():  # A virtual dataset may name a file that is missing.
            continue
        for name, status in files_in(path):
            yield name, status.st_size, status.st_mtime_ns, system.change_time(name, status)
