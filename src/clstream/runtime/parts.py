"""These functions say what a planned source is made of."""

from clstream.graph.io import Source
from clstream.graph.selections import underlying
from clstream.planning.expansion import NarrowedSource
from clstream.storage.adapters.dask_source import DaskSource


def parts_of(source: Source) -> list[Source]:
    return underlying(source.base if isinstance(source, NarrowedSource) else source)


def is_in_files(source: Source) -> bool:
    parts = parts_of(source)
    return all(
        part.is_remote or (part.files and not isinstance(part, DaskSource)) for part in parts
    )


def is_from_dask(source: Source) -> bool:
    return any(isinstance(part, DaskSource) for part in parts_of(source))
