"""This module writes TIFF frames: a numbered file for each index of the first axis."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from clstream import system
from clstream.errors import InputError
from clstream.graph.io import Task
from clstream.graph.regions import Region
from clstream.storage.output import permissions
from clstream.storage.output.base import ChunkTable, FileSink, Part, version_of
from clstream.storage.output.folders import FolderDestination, FolderPart, FolderWriter
from clstream.storage.output.provenance import Provenance
from clstream.storage.output.settings import OutputSettings
from clstream.storage.tiff.description import Description, described
from clstream.storage.tiff.sink import (
    check_images,
    is_ome,
    is_whole,
    layout_of,
    read_record,
    write_tiff,
)

_LEAST_DIGITS = 4
_OME_UUID = re.compile(rb' UUID="urn:uuid:[-0-9a-f]{36}"')


@dataclass(frozen=True, eq=False, kw_only=True)
class FramesSink(FileSink):
    """This sink is a series of frames. Its path is their pattern."""

    description: Description
    """It describes one frame."""

    @property
    def start(self) -> int:
        return self.settings.start or 0

    def frame(self, index: int) -> str:
        """Return the name of a frame's file."""
        return self._name(self.start + index, _digits(self.start + self.shape[0]))

    @property
    def frames(self) -> set[str]:
        return set(map(self.frame, range(self.shape[0])))

    @property
    def matches(self) -> list[Path]:
        """The pattern matches these files now."""
        found = self.path.parent.glob(self.path.name)
        return sorted(file for file in found if not file.name.startswith("."))

    @property
    def footprint(self) -> list[Path]:
        """These files have the new frames' names, or belong to an older series of this pattern.

        `scan1*.tif` also matches `scan120000.tif`, which is the first frame of `scan12*.tif`.
        """
        files = self.matches
        names, series = {file.name for file in files}, self.frames
        for digits in {len(name) - len(self.path.name) + 1 for name in names}:
            numbered_on = (self._name(n, digits) for n in count(self.start))
            run = list(takewhile(names.__contains__, numbered_on))
            if _digits(self.start + len(run)) == digits:
                series.update(run)
        # After a gap, only a frame's record shows that it is not a file of the user's.
        numbered = self._numbered(rf"\d{{{_LEAST_DIGITS}}}")
        return [
            f for f in files if f.name in series or (numbered.fullmatch(f.name) and read_record(f))
        ]

    def found(self, provenance: Provenance) -> bool | None:
        numbered = self._numbered(r"\d+")
        for file in self.matches:
            if not numbered.fullmatch(file.name):
                raise InputError(
                    f"{self.name} matches {file.name}, which is not a numbered frame but would be "
                    "read as one. Choose another folder or pattern."
                )
        files = self.footprint
        for file in files:
            if not file.is_file():
                raise InputError(f"{file} is not an ordinary file. Choose another pattern.")
        if not all(provenance.matches(read_record(file)) for file in files):
            return False
        # A kill while the frames are moved into place leaves only some of them there.
        return {file.name for file in files} == self.frames or None

    def damage(self) -> str:
        cut = (file for file in self.footprint if not is_whole(file, self.shape[1:]))
        return next((f"{file.name} is cut short" for file in cut), "")

    def occupant(self) -> str:
        return f"{_listed(self.footprint)} in {self.path.parent}"

    def destination(self, provenances: Mapping[Any, Provenance]) -> "FramesFolder":
        return FramesFolder(self.path, provenances)

    def _name(self, index: int, digits: int) -> str:
        return self.path.name.replace("*", f"{index:0{digits}}")

    def _numbered(self, number: str) -> re.Pattern[str]:
        return re.compile(re.escape(self.path.name).replace(r"\*", number))


class FramesFolder(FolderDestination[FramesSink]):
    """This destination is the frames of one pattern. Other files in their folder stay."""

    def __init__(self, path: Path, provenances: Mapping[FramesSink, Provenance]) -> None:
        (self._sink,) = provenances
        super().__init__(path, provenances)
        folder, name = path.parent, path.name.replace("*", "@") + ".partial"
        # It lies beside a folder that is new, so that the folder can appear whole.
        self.partial = folder.parent / f"{folder.name}.{name}"
        if folder.exists() and not self.journal.exists():
            self.partial = folder / name
        if others := sorted({*self._sink.matches} - {*self.footprint}):
            self.warnings.append(
                f"{self._sink.name} also matches {_listed(others)}, which it did not write. They "
                "are kept, and reading the pattern would include them. Choose another pattern or "
                "folder to keep the two series apart."
            )

    def part(self, sink: FramesSink, address: int, attempt: str) -> Part:
        return FramesPart(
            shape=sink.shape,
            unit=(1, *sink.shape[1:]),
            drafts=self.drafts(attempt),
            content=self.content(attempt),
            sink=sink,
            provenance=self.provenances[sink],
        )

    def seal(
        self,
        addresses: Mapping[FramesSink, int],
        chunk_table: Mapping[FramesSink, ChunkTable],
        attempt: str,
    ) -> Path:
        old = {file.name: file for file in self.footprint}
        for frame in self.content(attempt).iterdir() if old else ():
            permissions.inherit(old.get(frame.name) or next(iter(old.values())), frame)
        return self.content(attempt)

    def publish(self, sealed: Path, sync: bool) -> None:
        folder = self.path.parent
        if folder.exists():
            # Old frames go first, so that old and new are never seen together. The last goes
            # before the others, so that a kill leaves no gap in what remains.
            frames = self._sink.frames
            for old in reversed(self.footprint):
                if old.name not in frames or (sealed / old.name).exists():
                    old.unlink()
            for name in sorted(frames):
                if (sealed / name).exists():
                    (sealed / name).replace(folder / name)
        else:
            sealed.replace(folder)
        if sync:
            system.sync_path(folder)
            system.sync_path(self.partial.parent)

    def _version(self) -> object:
        return [(file, version_of(file)) for file in self.footprint]


@dataclass(frozen=True, kw_only=True)
class FramesPart(FolderPart):
    """This part is the folder in which the frames wait to be published."""

    sink: FramesSink
    provenance: Provenance
    content: Path

    def open(self, sync: bool) -> "FramesWriter":
        return FramesWriter(self, sync)

    def file(self, unit: Region) -> str:
        return str(self.content / self.sink.frame(unit[0].start))

    def written_file(self, unit: Region) -> str:
        file = Path(self.file(unit))
        moved = self.sink.path.with_name(file.name)
        is_moved = not file.exists() and self.provenance.matches(read_record(moved))
        return str(moved if is_moved else file)

    def looks_whole(self, file: Path) -> bool:
        return is_whole(file, self.shape[1:])

    def holds(self, regions: list[Region], chunk_table: ChunkTable) -> bool:
        return self.drafts.is_dir() and self.content.is_dir()


class FramesWriter(FolderWriter):
    """This writer stores each frame as one file. Uncompressed ones differ only in their values."""

    def __init__(self, part: FramesPart, sync: bool) -> None:
        super().__init__(part, sync)
        self._part = part
        self._around = None if part.sink.settings.compression else _around_values(part)

    def write(self, region: Region, data: NDArray[Any]) -> list[Task]:
        units = [(range(index, index + 1), *region[1:]) for index in region[0]]
        return [partial(self._store, *frame) for frame in zip(units, data, strict=True)]

    def _store(self, unit: Region, frame: NDArray[Any]) -> None:
        if self._around:
            # Each OME-TIFF has an identifier of its own.
            own = f' UUID="{uuid4().urn}"'.encode()
            head, tail = (_OME_UUID.sub(own, piece) for piece in self._around)
            self._put(unit, [head, frame.reshape(-1).view(np.uint8).data, tail])
            return
        sink, encoded = self._part.sink, io.BytesIO()
        compression = sink.settings.compression
        write_tiff(
            encoded,
            frame.view(np.uint8) if frame.dtype.kind == "b" else frame,
            sink.description,
            self._part.provenance,
            compressionargs=compression and {"level": compression.level},
            maxworkers=1,
        )
        self._put(unit, [encoded.getbuffer()])


def _around_values(part: FramesPart) -> tuple[bytes, bytes]:
    """Return the bytes before and after the values of an uncompressed frame."""
    file, description = io.BytesIO(), part.sink.description
    start, _ = write_tiff(file, None, description, part.provenance, returnoffset=True)
    stop = start + part.sink.nbytes // part.shape[0]
    return bytes(file.getbuffer()[:start]), bytes(file.getbuffer()[stop:])


def _digits(frames: int) -> int:
    return max(_LEAST_DIGITS, len(str(frames - 1)))


def _listed(files: list[Path]) -> str:
    if len(files) == 1:
        return f"1 frame ({files[0].name})"
    return f"{len(files):,} frames ({files[0].name} to {files[-1].name})"


def frames_sink(path: Path, settings: OutputSettings) -> FramesSink:
    if str(path).count("*") != 1 or re.search(r"[?[]", path.name):
        raise InputError(
            f"{settings.name}: an output's pattern has one '*', in the file's name, where the "
            "frame's number goes: 'frames/t_*.tif'."
        )
    check_images(settings, leading_axes=1)
    rest = {name: getattr(settings, name)[1:] for name in ("shape", "dims", "calibration")}
    description = described(replace(settings, **rest), is_ome(path))
    return FramesSink(
        name=settings.name,
        shape=settings.shape,
        dtype=settings.dtype,
        token=settings.token(path, *layout_of(description)),
        route=f"a file a frame, {settings.compression or 'uncompressed'}",
        unit=(1, *settings.shape[1:]),
        path=path,
        settings=settings,
        cautions=description.cautions,
        description=description,
    )
