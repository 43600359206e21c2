"""This module describes a pattern of TIFF frames as a source, with one file for each index."""

from pathlib import Path

from clstream.errors import InputError, warn
from clstream.graph.mosaic import Part
from clstream.graph.regions import whole
from clstream.storage.io.file_source import FileSource
from clstream.storage.io.mosaic import FileMosaic
from clstream.storage.io.versions import FileVersion, token_of
from clstream.storage.metadata import checked_dtype
from clstream.storage.numbering import doubts_about
from clstream.storage.patterns import matching
from clstream.storage.stacking import shared_dims
from clstream.storage.tiff import Tiff
from clstream.storage.tiff.images import images_in
from clstream.storage.tiff.source import chosen_source, tiff_source
from clstream.units import show_shape


def frames_source(pattern: Path, inner: str | None) -> FileSource:
    matches = matching(pattern, Tiff.suffixes)
    paths = matches.paths
    frames, disagreements = _describe_files(paths, inner, alone=False)
    if len(frames) < len(paths):
        leader = paths[len(frames)]
        frames, disagreements = _describe_files(paths, inner, alone=True)[0], []
        if _odd_one(frames) and (image := _spanning(leader, inner, paths)):
            return image
    if odd := _odd_one(frames):
        first = frames[0]
        raise InputError(
            f"{pattern}: {odd.name} is {show_shape(odd.shape)} {odd.dtype}, but {first.name} is "
            f"{show_shape(first.shape)} {first.dtype}. Narrow the pattern, or open each file by "
            "its name and join them with `concatenate`."
        )
    doubts = [*matches.doubts, *doubts_about(matches.names), *disagreements[:1]]
    agree_on_nodata = all(frame.attrs == frames[0].attrs for frame in frames)
    if not agree_on_nodata:
        doubts.append(
            "the files have different no-data values, so none is masked. To mask them, join the "
            "files yourself: cs.concatenate([cs.open(name)[None] for name in names])."
        )
    for doubt in doubts:
        warn(f"{pattern}: {doubt}")
    return _stacked(str(pattern), frames, agree_on_nodata)


def _describe_files(
    paths: list[Path], inner: str | None, alone: bool
) -> tuple[list[FileSource], list[str]]:
    """Describe each file, and list the disagreements. Stop at a file that must be read alone."""
    frames: list[FileSource] = []
    disagreements: list[str] = []
    lone_pages = 0
    for path in paths:
        version = FileVersion.of(path)
        with images_in(path, alone) as found:
            if any(image.is_elsewhere for image in found):
                break
            frames.append(chosen_source(path, inner, version, found, alone))
            disagreements += filter(None, [found[0].disagreement])
            if found[0].offset is None:
                present = [page is not None for page in found[0].pages]
                lone_pages += sum(present) == 1 < len(present)
    # Frames that were cut from one OME stack may each carry the description of the whole.
    return ([], []) if lone_pages == len(paths) and not alone else (frames, disagreements)


def _spanning(leader: Path, inner: str | None, paths: list[Path]) -> FileSource | None:
    """Return the image that `leader` describes, if exactly these files hold it."""
    with images_in(leader) as found:
        if len(found) > 1 and inner is None:
            return None
    image = tiff_source(leader, inner)
    is_same = {file.resolve() for file in image.files} == {path.resolve() for path in paths}
    return image if is_same else None


def _odd_one(frames: list[FileSource]) -> FileSource | None:
    first = frames[0]
    return next((f for f in frames if (f.shape, f.dtype) != (first.shape, first.dtype)), None)


def _stacked(name: str, frames: list[FileSource], agree_on_nodata: bool) -> FileMosaic:
    first = frames[0]
    shape, region = (len(frames), *first.shape), whole(first.shape)
    chunks = next((frame.chunks for frame in frames if frame.chunks), None)
    dims = shared_dims([frame.dims or (None,) * len(frame.shape) for frame in frames])
    return FileMosaic(
        name=name,
        shape=shape,
        dtype=checked_dtype(name, shape, first.dtype),
        token=token_of([], [frame.token for frame in frames]),
        route=f"{len(frames)} files, {'; '.join(dict.fromkeys(f.route for f in frames))}",
        chunks=chunks and (1, *chunks),
        files=tuple(frame.files[0] for frame in frames),
        attrs=first.attrs if agree_on_nodata else {},
        dims=(None, *dims) if any(dims) else None,
        revision=max(frame.revision for frame in frames),
        decoding_revision=first.decoding_revision,
        versions=(),
        parts=tuple(Part((range(i, i + 1), *region), f, region) for i, f in enumerate(frames)),
    )
