"""The folder that holds a job's intermediate results and finished reductions."""

import hashlib
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from clstream.storage.delivery import Delivery
from clstream.storage.sinks.disk import remove, sync_path, with_ending, writing


class Workspace:
    """It is made on first use. The lock on the job's first output keeps other runs out of it."""

    def __init__(self, delivery: Delivery, scratch: Path | None, sync: bool) -> None:
        fingerprints = [recipe.fingerprint for recipe in delivery.recipes.values()]
        self.is_kept = bool(delivery.destinations) and None not in fingerprints
        """Whether a later run can use it."""
        self._sync = sync
        self._job = _digest(sorted(map(str, fingerprints))) if self.is_kept else uuid4().hex
        scratch = scratch and scratch.expanduser().absolute()
        if delivery.destinations:
            beside = with_ending(delivery.destinations[0].partial, ".scratch")
            self._home = scratch / f"{_digest(beside)}.{beside.name}" if scratch else beside
        else:
            self._home = (scratch or Path(tempfile.gettempdir())) / f"clstream-{self._job}"

    @cached_property
    def folder(self) -> Path:
        folder = self._home / self._job
        with writing(self._home):
            self._home.mkdir(0o777 if self.is_kept else 0o700, parents=True, exist_ok=True)
            folder.mkdir(exist_ok=True)
            if self._sync and self.is_kept:
                sync_path(self._home)
                sync_path(self._home.parent)
        return folder

    def drop_other_jobs(self) -> None:
        with writing(self._home):
            for folder in self._home.glob("*"):
                if folder.name != self._job:
                    remove(folder)

    def save(self, key: str, value: NDArray[Any]) -> None:
        if not self.is_kept:
            return
        path = self.folder / f"{key}.npz"
        draft = with_ending(path, ".draft")
        with writing(path):
            # A zip file has a checksum, which a .npy file lacks.
            with draft.open("wb") as file:
                np.savez(file, value=value)
            if self._sync:
                sync_path(draft)
            draft.replace(path)
            if self._sync:
                sync_path(path.parent)

    def saved(self, key: str) -> NDArray[Any] | None:
        try:
            with (self._home / self._job / f"{key}.npz").open("rb") as file:
                value: NDArray[Any] = np.load(file)["value"]
        except (OSError, ValueError, KeyError, EOFError, BadZipFile, NotImplementedError):
            return None
        return value

    def remove(self) -> None:
        with writing(self._home):
            remove(self._home)


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
