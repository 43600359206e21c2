"""This module describes an output that is an OME-Zarr image, or a label image of one."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice, takewhile
from math import prod
from operator import mul
from pathlib import Path
from typing import Any, ClassVar

from clstream.errors import InputError
from clstream.graph.dims import UNNAMED
from clstream.storage.image_axes import is_ome_unit, unit_name
from clstream.storage.output.base import Destination, FileSink
from clstream.storage.output.images import axes_problem, letters_of, not_ome
from clstream.storage.output.provenance import RECORD, Provenance, parse_record
from clstream.storage.output.settings import OutputSettings
from clstream.storage.zarr.hierarchy import node_at, zarr
from clstream.storage.zarr.multiscales import DAMAGE, ome_of
from clstream.storage.zarr.ome_metadata import ImageAxis, Pyramid, level_paths
from clstream.storage.zarr.pyramid import Level, Method, levels
from clstream.storage.zarr.sink import METADATA, ZarrSink, checked_node, chunk_sizes, zarr_sink

LABELS = "labels"

# A viewer shows one plane of one time and channel, so a chunk is flat and small.
_CHUNKS = {"yx": (512, 512), "zyx": (32, 128, 128)}
_LARGEST_BLOCK = 1 << 25
_MOST_LEVELS = 32


@dataclass(frozen=True, eq=False, kw_only=True)
class ImageSink(FileSink):
    """This sink is a group whose arrays are the levels of one image."""

    finest: ZarrSink
    """It has the layout of the chunks."""
    pyramid: Pyramid
    """A label image takes its levels from its image instead, if there is one."""

    holds_others: ClassVar[bool] = True
    inner_is_folder: ClassVar[bool] = True

    @property
    def place(self) -> Path:
        return self.path / self.inner

    @property
    def letters(self) -> str:
        return "".join(axis.name for axis in self.pyramid.axes)

    @property
    def method(self) -> Method:
        return Method(bool(self.inner) or self.dtype.kind == "b", self.settings.fill_value)

    @property
    def footprint(self) -> list[Path]:
        """Storing replaces the image's group, or only its levels if the group holds more."""
        return self.old_levels() if not self.inner and self.others() else [self.place]

    def streamed(self, levels: list[Level]) -> list[Level]:
        """Return the first levels, of which each block holds whole chunks."""

        def fits(level: Level) -> bool:
            assert self.unit and self.finest.unit
            axes = zip(self.unit, self.finest.unit, level.factors, self.shape, strict=True)
            return all(block == n or not block % (unit * f) for block, unit, f, n in axes)

        return list(takewhile(fits, levels))

    def old_levels(self) -> list[Path]:
        with reading(self.place):
            numbered = (path for path in self.place.glob("*") if path.name.isdecimal())
            return list(dict.fromkeys([*level_paths(self.place), *sorted(numbered)]))

    def others(self) -> list[Path]:
        """Return what its group holds beside the levels."""
        with reading(self.place):
            if not isinstance(node_at(self.place), zarr.Group):
                return []
        own = self.old_levels()
        return [x for x in self.place.iterdir() if x not in own and x.name not in METADATA]

    def found(self, provenance: Provenance) -> bool | None:
        node: Any = None
        for folder in (*reversed(self.place.parents), self.place):
            if (
                folder.is_relative_to(self.path)
                and (node := checked_node(self.name, folder)) is None
            ):
                return None
        if isinstance(node, zarr.Array):
            return False
        with reading(self.place):
            ome, old = ome_of(self.place), self.old_levels()
            if ome.keys() & {"plate", "well"} or any(
                isinstance(node_at(x), zarr.Group) for x in old
            ):
                raise InputError(f"{self.name} holds several images. Choose another name.")
            is_listed = (
                self.place.name in ome_of(self.place.parent).get(LABELS, ()) if self.inner else True
            )
        # A kill may have come between placing a label image and listing it.
        is_same = provenance.matches(node.attrs.get(RECORD))
        return is_same if old and (is_listed or not is_same) else None

    def damage(self) -> str:
        record = parse_record(node_at(self.place).attrs.get(RECORD))
        with reading(self.place):
            sizes = [size for path in level_paths(self.place) for size in chunk_sizes(path)]
        if (missing := record["files"] - len(sizes)) > 0:
            return f"{missing:,} of its {record['files']:,} chunk files are missing"
        return "" if sum(sizes) == record["bytes"] else "a chunk file has the wrong size"

    def destination(self, provenances: Mapping[Any, Provenance]) -> Destination[Any]:
        from clstream.storage.zarr.ome_store import ImageStore

        return ImageStore(self.path, provenances)


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(
            f"{folder} has damaged metadata, or that of OME-Zarr before 0.4 ({error!r}), so it "
            "cannot be kept valid. Choose another store."
        ) from error


def store_sink(store: Path, names: list[str], settings: OutputSettings) -> FileSink:
    """Describe an output in a Zarr store, as an OME image where its place asks for one."""
    is_named = store.name.lower().endswith(".ome.zarr")
    is_label = len(names) == 2 and names[0] == LABELS
    if settings.is_released:
        cautions = not_ome(settings, "it was begun by release 0.1.0", "Zarr") * is_named
        return replace(zarr_sink(store, names, settings), cautions=cautions)
    _refuse_parts_of_images(store, names, settings.name)
    if not (is_named or (is_label and _is_image(store))):
        return zarr_sink(store, names, settings)
    letters = letters_of(settings) or ""
    if problem := _problem(settings, letters, bool(names), is_label):
        if settings.ome_version or settings.pyramid_levels:
            raise InputError(f"{settings.name} cannot be OME-Zarr: {problem}.")
        return replace(
            zarr_sink(store, names, settings), cautions=not_ome(settings, problem, "Zarr")
        )
    return _image_sink(store, names, settings, letters)


def _is_image(folder: Path) -> bool:
    # A store whose metadata cannot be read is refused when the output is checked.
    with suppress(*DAMAGE):
        return isinstance(ome_of(folder).get("multiscales"), list)
    return False


def _refuse_parts_of_images(store: Path, names: list[str], name: str) -> None:
    place = store.joinpath(*names)
    for group in (store.joinpath(*names[:depth]) for depth in range(len(names))):
        if _is_image(group):
            with reading(group):
                is_part = place in level_paths(group) or place == group / LABELS
            if is_part:
                raise InputError(
                    f"{name} is part of the image {group}, which would no longer be valid. Write "
                    "a whole image to a new '.ome.zarr', or labels to '::/labels/NAME'."
                )


def _problem(settings: OutputSettings, letters: str, is_inside: bool, is_label: bool) -> str:
    if is_inside and not is_label:
        return "only the whole store and '::/labels/NAME' are images"
    if not re.fullmatch("t?c?z?yx|t?c?z[yx]", letters):
        return axes_problem(settings, "some of t, c, z, y and x in this order")
    if settings.dtype.kind not in ("biu" if is_label else "biuf"):
        return f"{'labels are integers' if is_label else 'an image is real'}, not {settings.dtype}"
    return "" if prod(settings.shape) else "it is empty"


def _levels(axes: tuple[ImageAxis, ...]) -> Iterator[Level]:
    is_spaced = all(axis.spacing for axis in axes if axis.name in "zyx")
    spacing = [(a.spacing if is_spaced else 1) if a.name in "zyx" else None for a in axes]
    return levels(tuple(axis.length for axis in axes), spacing)


def _image_sink(store: Path, names: list[str], settings: OutputSettings, letters: str) -> ImageSink:
    if (settings.pyramid_levels or 0) > _MOST_LEVELS:
        raise InputError(
            f"{settings.name}: a pyramid has at most {_MOST_LEVELS} levels. Lower pyramid_levels."
        )
    space = _CHUNKS["zyx" if "zyx" in letters and settings.shape[-3] > 1 else "yx"]
    usual = tuple(map(min, (*[1] * (len(letters) - len(space)), *space), settings.shape))
    plain = replace(settings, ome_version=None, pyramid_levels=None)
    finest = zarr_sink(store, names, plain, usual)
    axes, cautions = _axes(settings, letters)
    assert finest.unit

    def is_large(level: Level) -> bool:
        sides = zip(letters, level.shape, finest.chunks, strict=True)
        return any(length > chunk for letter, length, chunk in sides if letter in "zyx")

    count = settings.pyramid_levels or 1 + sum(1 for _ in takewhile(is_large, _levels(axes)))
    factors = tuple(level.factors for level in islice(_levels(axes), count))
    blocks = [tuple(map(min, map(mul, finest.unit, each), settings.shape)) for each in factors]
    blocks = [block for block in blocks if prod(block) <= _LARGEST_BLOCK] or blocks[:1]
    kind = "labels" if names else f"of {count} level{'s' * (count > 1)}"
    return ImageSink(
        name=settings.name,
        shape=settings.shape,
        dtype=settings.dtype,
        token=settings.token(store, finest.inner, finest.chunks, finest.shards, blocks[-1]),
        route=f"OME-Zarr {kind},{finest.route.partition(',')[2]}",
        unit=blocks[-1],
        path=store,
        inner=finest.inner,
        settings=settings,
        cautions=cautions,
        finest=finest,
        pyramid=Pyramid(axes, factors),
    )


def _axes(settings: OutputSettings, letters: str) -> tuple[tuple[ImageAxis, ...], tuple[str, ...]]:
    """Return the axes, and a warning for each unit that OME-Zarr does not have."""
    axes, cautions = [], []
    for letter, length, given in zip(letters, settings.shape, settings.calibration, strict=True):
        dim = given if given and letter != "c" else UNNAMED
        unit = dim.spacing and unit_name(dim.spacing_units)
        if unit and not is_ome_unit(unit, letter):
            cautions.append(
                f"{settings.name} lacks the unit '{unit}', because OME does not allow it for "
                f"the axis '{letter}'. Set another with with_metadata(spacing_units=...)."
            )
            unit = None
        axes.append(ImageAxis(letter, length, dim.spacing, unit or None, dim.origin or 0.0))
    return tuple(axes), tuple(cautions)
