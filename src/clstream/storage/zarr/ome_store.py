"""This module builds OME-Zarr images, and puts them into a store so that it stays valid."""

from collections.abc import Collection, Mapping
from functools import partial
from math import prod
from pathlib import Path
from typing import Any
from uuid import uuid4

from clstream import system
from clstream.errors import InputError
from clstream.storage.io.watch import files_in
from clstream.storage.output import permissions
from clstream.storage.output.base import ChunkTable, Part, version_of
from clstream.storage.output.chunking import Chunking
from clstream.storage.output.disk import Identity
from clstream.storage.output.folders import FolderDestination, sync_files
from clstream.storage.output.images import channel_names
from clstream.storage.output.provenance import RECORD, Provenance
from clstream.storage.zarr import ome_metadata, pyramid
from clstream.storage.zarr.chunks import ZarrPart, encode
from clstream.storage.zarr.hierarchy import Hierarchy, consolidate_again, node_at, zarr
from clstream.storage.zarr.multiscales import ome_of
from clstream.storage.zarr.ome_metadata import OUR_KEYS, VERSIONS, Pyramid, as_attrs
from clstream.storage.zarr.ome_sink import LABELS, ImageSink, reading
from clstream.storage.zarr.sink import METADATA, ZarrStore, chunk_sizes, refuse_strangers

_ZARR_VERSIONS = {ome: version for version, ome in VERSIONS.items()}


class ImageStore(FolderDestination[Any]):
    """This destination has a job's images in one store. A `ZarrStore` takes its plain arrays."""

    def __init__(self, path: Path, provenances: Mapping[Any, Provenance]) -> None:
        super().__init__(path, provenances)
        self._images = [sink for sink in provenances if isinstance(sink, ImageSink)]
        self._labels = [sink for sink in self._images if sink.inner]
        self._image = next((sink for sink in self._images if not sink.inner), None)
        plain = {sink: p for sink, p in provenances.items() if not isinstance(sink, ImageSink)}
        self._plain = ZarrStore(path, plain)
        self._sealed_files: list[Path] = []
        with reading(path):
            self._root = node_at(path)
            self._is_new = self._root is None or self._replaces_all()
            self._format = self._chosen_format()
            self._pyramids = self._checked_pyramids()
        self._check_plain_arrays()
        for sink, own in self._pyramids.items():
            coarse = sum(prod(level.shape) for level in own.levels[1:])
            self.most_bytes += coarse * sink.dtype.itemsize
            self.least_bytes += coarse * sink.dtype.itemsize * (not sink.settings.compression)

    @property
    def footprint(self) -> list[Path]:
        return [*super().footprint, *self._plain.footprint]

    def spare(self, read: Collection[Identity]) -> list[str]:
        return self._plain.spare(read)

    def check_replaceable(self, open_files: Mapping[Identity, bool]) -> None:
        self._plain.check_replaceable(open_files)
        for sink in self._images:
            if isinstance(node_at(sink.place), zarr.Array):
                refuse_strangers(sink.place)
            for level in sink.old_levels():
                refuse_strangers(level)
            # Other programs nest a level in a group of its own.
            holders = {up for level in sink.old_levels() for up in level.parents}
            for other in set(sink.others() if sink.inner else ()) - holders:
                raise InputError(
                    f"{sink.name} cannot be replaced: {other} would be lost with it. Move that "
                    "out, or choose another name."
                )

    def part(self, sink: Any, address: int, attempt: str) -> Part:
        if not isinstance(sink, ImageSink):
            return self._plain.part(sink, address, attempt)
        assert sink.unit
        levels = sink.streamed(self._pyramids[sink].levels)
        parts = (self._level(sink, number, x, attempt) for number, x in enumerate(levels))
        return pyramid.PyramidPart(
            block=sink.unit, levels=tuple(levels), parts=tuple(parts), method=sink.method
        )

    def seal(
        self, addresses: Mapping[Any, int], chunk_table: Mapping[Any, ChunkTable], attempt: str
    ) -> Path:
        content = self.content(attempt)
        if self._plain.provenances:
            self._plain.seal(addresses, chunk_table, attempt)
        groups = {sink.inner: self._finish(sink, attempt) for sink in self._images}
        if self._labels:
            listed = [] if self._is_new else ome_of(self.path / LABELS).get(LABELS, [])
            names = [*dict.fromkeys([*listed, *(sink.place.name for sink in self._labels)])]
            groups[LABELS] = self._kept_attrs(LABELS) | as_attrs(self._format, {LABELS: names})
        file_attrs = [sink.settings.file_attrs or {} for sink in self.provenances]
        groups[""] = self._kept_attrs("") | groups.get("", {})
        groups[""] |= {key: value for attrs in file_attrs for key, value in attrs.items()}
        hierarchy = Hierarchy(self._format)
        for inner in sorted(groups):
            hierarchy.add_group(inner, groups[inner])
        self._sealed_files += hierarchy.write(content)
        if self.path.exists():
            permissions.inherit(self.path, content)
        return content

    def sync(self, built: Path) -> None:
        sync_files(self._sealed_files, self.partial)
        self._plain.sync(built)

    def publish(self, sealed: Path, sync: bool) -> None:
        def move(inner: str | Path) -> None:
            retire(self.path / inner)
            (sealed / inner).replace(self.path / inner)

        def retire(old: Path) -> None:
            if old.exists():
                old.replace(sealed.parent / f"replaced-{uuid4().hex}")

        if self._is_new:
            move("")
        else:
            if self._image:
                # While its levels are exchanged, the group has no OME metadata.
                old, bare = self._image.old_levels(), Hierarchy(self._format)
                bare.add_group("", self._kept_attrs(""))
                bare.write(sealed.parent / "bare")
                self._replace_metadata(sealed.parent / "bare", "")
                for level in old:
                    retire(level)
                for number in range(len(self._image.pyramid.factors)):
                    move(str(number))
                self._replace_metadata(sealed, "")
            if self._labels and node_at(self.path / LABELS) is None:
                move(LABELS)
            elif self._labels:
                for sink in self._labels:
                    move(sink.inner)
                self._replace_metadata(sealed, LABELS)
            self._plain.publish(sealed, sync)
        for folder in (self.path / LABELS, self.path, self.path.parent) if sync else ():
            if folder.exists():
                system.sync_path(folder)

    def announce(self) -> None:
        self._plain.announce()
        for group in (self.path / LABELS, self.path):
            consolidate_again(group)

    def _version(self) -> object:
        places = [self.path / sink.inner for sink in self.provenances]
        return [version_of(place / name) for place in (self.path, *places) for name in METADATA]

    def _replace_metadata(self, built: Path, inner: str) -> None:
        """Replace the metadata of a group."""
        name = ".zattrs" if self._format == 2 else "zarr.json"
        (built / inner / name).replace(self.path / inner / name)

    def _kept_attrs(self, inner: str) -> dict[str, Any]:
        node = None if self._is_new else node_at(self.path / inner)
        attrs = {} if node is None else dict(node.attrs)
        return {key: value for key, value in attrs.items() if key not in (*OUR_KEYS, RECORD)}

    def _old_labels(self) -> list[Path]:
        """Return the label images that the job does not replace."""
        names = ome_of(self.path / LABELS).get(LABELS, ())
        new = [sink.place for sink in self._labels]
        return [path for name in names if (path := self.path / LABELS / name) not in new]

    def _replaces_all(self) -> bool:
        if not self._image:
            return False
        new = {sink.place for sink in self._labels}
        in_labels = {x for x in (self.path / LABELS).glob("*") if x.name not in METADATA}
        return set(self._image.others()) <= {self.path / LABELS} and in_labels <= new

    def _chosen_format(self) -> int:
        """Return the store's version of Zarr: the one that it has, or that is asked for."""
        asked = {_ZARR_VERSIONS[v] for sink in self._images if (v := sink.settings.ome_version)}
        formats = asked | {sink.version for sink in self._plain.provenances}
        formats |= set() if self._is_new else {self._root.metadata.zarr_format}
        if len(formats) > 1:
            raise InputError(
                f"{self.path} would mix OME-Zarr 0.4 and 0.5, which use different versions of "
                "Zarr. Leave out ome_version, or give the image a store of its own."
            )
        if formats == {2} and any(sink.finest.shards for sink in self._images):
            raise InputError(f"{self.path}: OME-Zarr 0.4 has no shards. Leave them out.")
        return next(iter(formats), 3)

    def _checked_pyramids(self) -> dict[ImageSink, Pyramid]:
        """Return each image's pyramid. Refuse labels, new or old, that do not suit the image."""
        if isinstance(self._root, zarr.Array) and not self._image:
            raise InputError(f"{self.path} is a lone array, which has no labels. Store it again.")
        image = self._image.pyramid if self._image else ome_metadata.stored_pyramid(self.path)
        pyramids = {sink: sink.pyramid for sink in self._images}
        if not image:
            self.warnings.append(f"{self.path} has no image, so viewers may not find its labels.")
            return pyramids
        for sink in self._labels:
            pyramids[sink] = sink.pyramid.placed_as(image)
            asked = sink.pyramid if sink.settings.pyramid_levels else pyramids[sink]
            if misfit := asked.misfit(image):
                raise InputError(
                    f"{sink.name} does not suit its image: {misfit}. Give the labels the image's "
                    "axes, or choose another store."
                )
        for path in self._old_labels() if self._image else ():
            old = ome_metadata.stored_pyramid(path)
            was = ome_metadata.stored_pyramid(self.path)
            misfit = old.misfit(image) if old else ""
            has_moved = was and was.axes != _stored_axes(image)
            if misfit := "the image has another grid" if has_moved else misfit:
                raise InputError(
                    f"{self.path} holds the labels '{path.name}', which would not suit the new "
                    f"image: {misfit}. Write them in the same job, or choose another store."
                )
        return pyramids

    def _check_plain_arrays(self) -> None:
        for sink in self._plain.provenances:
            place, first = self.path / sink.inner, sink.inner.partition("/")[0]
            is_inside = any(label.place in place.parents for label in self._labels)
            if is_inside or sink.inner == LABELS or (self._image and first.isdecimal()):
                raise InputError(f"{sink.name} is a part of an image. Choose another name.")

    def _level(self, sink: ImageSink, number: int, level: pyramid.Level, attempt: str) -> ZarrPart:
        chunks, shards = sink.finest.chunks, sink.finest.shards
        chunks = chunks if shards else tuple(map(min, chunks, level.shape))
        return ZarrPart(
            shape=level.shape,
            unit=shards or chunks,
            drafts=self.drafts(attempt),
            folder=self.content(attempt) / sink.inner / str(number),
            chunking=Chunking(level.shape, chunks, partial(encode, sink.settings.compression)),
            shards=shards,
            version=self._format,
            separator="/",
            raw_bytes=None,
        )

    def _finish(self, sink: ImageSink, attempt: str) -> dict[str, Any]:
        """Describe an image's levels, and make the last ones. Return its group's attributes."""
        own, content = self._pyramids[sink], self.content(attempt)
        levels = own.levels
        parts = [self._level(sink, number, level, attempt) for number, level in enumerate(levels)]
        hierarchy = Hierarchy(self._format)
        for part in parts:
            hierarchy.add_level(part.folder.relative_to(content).as_posix(), part, sink)
        self._sealed_files += hierarchy.write(content)
        for number in range(len(sink.streamed(levels)), len(levels)):
            array, fine = node_at(parts[number - 1].folder), levels[number - 1]
            pyramid.fill(parts[number], levels[number], array, fine, sink.method, self.threads)
            self._sealed_files += (Path(name) for name, _ in files_in(parts[number].folder))
        name = sink.place.name.removesuffix(".ome.zarr")
        ome: dict[str, Any] = {
            "multiscales": ome_metadata.multiscales(name, own, sink.method.picks)
        }
        if sink.inner:
            ome["image-label"] = {"source": {"image": "../../"}}
        else:
            names = channel_names(sink.settings, sink.letters)
            ome["omero"] = ome_metadata.omero(node_at(parts[-1].folder), sink.letters, names)
        sizes = [size for part in parts for size in chunk_sizes(part.folder)]
        record = self.provenances[sink].record(files=len(sizes), bytes=sum(sizes))
        return as_attrs(self._format, ome) | {RECORD: record}


def _stored_axes(image: Pyramid) -> tuple[ome_metadata.ImageAxis, ...]:
    """Return the axes as they are read back from a store."""
    return tuple(axis._replace(spacing=axis.spacing or 1.0) for axis in image.axes)
