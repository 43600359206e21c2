"""One folder holds a job's intermediate results and finished reductions."""

import hashlib
import os
import shutil
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from clstream import system
from clstream.errors import InputError
from clstream.storage.output.checks import OutputChecks
from clstream.storage.output.disk import (
    bytes_used,
    clear_folder,
    is_foreign_folder,
    nearest_existing,
    not_ours,
    writing,
)
from clstream.storage.output.scratch import ScratchName
from clstream.units import show_bytes


class ScratchFolder:
    """This is the folder of a job's intermediate results. A `JobState` holds it.

    It is made on first use. The lock on the job's first output keeps other runs out of it.
    """

    def __init__(self, checks: OutputChecks, scratch: Path | None, sync: bool) -> None:
        fingerprints = [provenance.fingerprint for provenance in checks.provenances.values()]
        self.is_kept = bool(checks.destinations) and None not in fingerprints
        """This says whether a later run can use it."""
        self._sync, self._destinations = sync, checks.destinations
        self._drafts: dict[str, Path] = {}
        job = sorted(map(str, fingerprints))
        job += ["table sums"] * any(p.table_sums for p in checks.provenances.values())
        self._name = _digest([*job, checks.inputs.digest()]) if self.is_kept else uuid4().hex
        self._job = self._name
        scratch = scratch and Path(system.expand_home(scratch)).absolute()
        if checks.destinations:
            beside = checks.destinations[0].scratch
            self._home = scratch / f"{_digest(beside)}.{beside.name}" if scratch else beside
        else:
            self._home = (scratch or Path(tempfile.gettempdir())) / f"clstream-{self._job}"
        if self.is_kept and os.path.isdir(self._home / _digest(job)):  # noqa: PTH112
            self._job = _digest(job)  # Version 0.1.0 left the inputs' contents out of the name.

    @cached_property
    def path(self) -> Path:
        folder = self._home / self._job
        with writing(self._home):
            is_private = not self.is_kept or any(d.is_private for d in self._destinations)
            self._home.mkdir(0o700 if is_private else 0o777, parents=True, exist_ok=True)
            folder.mkdir(exist_ok=True)
            if self._sync and self.is_kept:
                system.sync_path(self._home)
                system.sync_path(self._home.parent)
        return folder

    def check_ours(self) -> None:
        """Refuse to go on if the folder's name is taken by something that clstream did not make."""
        if self._destinations and is_foreign_folder(self._home):
            raise not_ours(self._home, self._destinations[0].path)

    def check(self, size: int) -> None:
        """Refuse a place that cannot take `size` bytes beside the outputs. Writes nothing."""
        place = nearest_existing(self._home)
        if not (place.is_dir() and os.access(place, os.W_OK | os.X_OK)):
            raise InputError(
                f"Intermediate results cannot go in {self._home.parent}: {place} is not a "
                "writable folder. Set scratch (--scratch) to one that is."
            )
        disk = place.stat().st_dev
        beside = [
            d for d in self._destinations if nearest_existing(d.partial).stat().st_dev == disk
        ]
        needed = size + sum(destination.least_bytes for destination in beside)
        free = shutil.disk_usage(place).free
        if free < needed:
            # What an earlier run left is either continued or removed.
            free += sum(
                map(bytes_used, [self._home, *(path for d in beside for path in d.leftovers())])
            )
        if free < needed:
            raise InputError(
                f"Not enough space in {self._home.parent} for {show_bytes(size)} of intermediate "
                f"results: {show_bytes(needed)} is needed in all and {show_bytes(free)} is free. "
                "Free some, or set scratch (--scratch) to a folder on another disk."
            )

    def drop_other_jobs(self) -> None:
        with writing(self._home):
            clear_folder(self._home, keep=self._job)
            if self._job != self._name:
                (self._home / self._job).rename(self._home / self._name)
                self._job = self._name

    def save(self, key: str, value: NDArray[Any]) -> None:
        """Write a draft, which no later run reads until `keep` has renamed it."""
        draft = self.path / f"{key}.npz.draft"
        with writing(draft):
            # A zip file has a checksum, which a .npy file lacks.
            with draft.open("wb") as file:
                np.savez(file, value=value)
            if self._sync:
                system.sync_path(draft)
        self._drafts[key] = draft

    def drafts(self) -> list[str]:
        return list(self._drafts)

    def keep(self, keys: list[str]) -> None:
        for key in keys:
            with writing(self._home):
                self._drafts.pop(key).replace(self.path / f"{key}.npz")
        if keys and self._sync:
            with writing(self._home):
                system.sync_path(self.path)

    def saved(self, key: str) -> NDArray[Any] | None:
        try:
            with (self._home / self._job / f"{key}.npz").open("rb") as file:
                value: NDArray[Any] = np.load(file)["value"]
        except (OSError, ValueError, KeyError, EOFError, BadZipFile, NotImplementedError):
            return None
        return value

    def discard_saved(self, key: str) -> None:
        with writing(self._home):
            (self._home / self._job / f"{key}.npz").unlink(missing_ok=True)

    def begun(self) -> list[ScratchName]:
        """Return the names of the files that passes write region by region."""
        return [ScratchName.parse(p.stem) for p in (self._home / self._job).glob("*.partial")]

    def keys(self) -> set[str]:
        """Return the keys of the results that are here in one file, finished or not."""
        saved = (path.stem for path in (self._home / self._job).glob("*.npz"))
        return {*saved, *(name.key for name in self.begun() if not name.slab)}

    def remove(self) -> None:
        with writing(self._home):
            # A run that had other outputs left to write kept its scratch beside another of them.
            for folder in (self._home, *(d.scratch for d in self._destinations)):
                clear_folder(folder)


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
