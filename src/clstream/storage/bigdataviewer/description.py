"""BigDataViewer's XML says where the data is, and which times and setups it has."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from clstream.errors import InputError, UnsupportedError


class Setup(NamedTuple):
    """A setup is one channel of one view, such as a tile or an angle."""

    number: int
    channel: str
    spacing: tuple[float, ...]
    """It is for z, y and x, or empty if it is not known."""
    unit: str


class Description(NamedTuple):
    data: Path
    times: list[int]
    images: list[list[Setup]]
    """An image is the setups that differ only in their channel."""


def read_description(path: Path) -> Description:
    try:
        top = ElementTree.parse(path).getroot()
        sequence = _child(top, "SequenceDescription")
        loader = _child(sequence, "ImageLoader")
        kind = loader.get("format") or loader.get("class", "")
        if kind != "bdv.hdf5" and not kind.endswith("Hdf5ImageLoader"):
            raise UnsupportedError(
                f"{path} keeps its data as '{kind}', and clstream reads only 'bdv.hdf5'. Open the "
                "data's own file, or export it again as XML/HDF5."
            )
        data = path.parent / _text(top, "BasePath") / (_child(loader, "hdf5").text or "").strip()
        return Description(data, _times(_child(sequence, "Timepoints")), _images(sequence))
    except InputError:
        raise
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Export it again.") from error


def _times(points: Element) -> list[int]:
    if points.get("type") == "range":
        return list(range(int(_text(points, "first")), int(_text(points, "last")) + 1))
    times = {int(item.text or "") for item in points.iter("id")}
    # A pattern lists numbers and ranges, such as "0, 4-10:2".
    for entry in filter(None, _text(points, "integerpattern").split(",")):
        if not (found := re.fullmatch(r"(\d+)(?:-(\d+)(?::(\d+))?)?", entry.replace(" ", ""))):
            raise ValueError(f"'{entry}' is not a time or a range of times")
        first, last, step = found.groups()
        times.update(range(int(first), int(last or first) + 1, int(step or 1)))
    return sorted(times)


def _images(sequence: Element) -> list[list[Setup]]:
    names = {_text(channel, "id"): _text(channel, "name") for channel in sequence.iter("Channel")}
    images = defaultdict(list)
    for setup in sorted(sequence.iter("ViewSetup"), key=lambda setup: int(_text(setup, "id"))):
        view = {item.tag: (item.text or "").strip() for item in setup.iterfind("attributes/*")}
        channel = view.pop("channel", "")
        # A channel that was never named has its number as its name.
        name = names.get(channel, channel)
        name = name if name != channel else _text(setup, "name") or channel
        spacing = tuple(map(float, _text(setup, "voxelSize/size").split()))[::-1]
        if len(spacing) not in (0, 3):
            raise ValueError("a voxelSize does not have three numbers")
        found = Setup(int(_text(setup, "id")), name, spacing, _text(setup, "voxelSize/unit"))
        images[frozenset(view.items()), _text(setup, "size"), spacing, found.unit].append(found)
    return list(images.values())


def _child(parent: Element, tag: str) -> Element:
    if (child := parent.find(tag)) is None:
        raise ValueError(f"it has no {tag}")
    return child


def _text(parent: Element, tag: str) -> str:
    return parent.findtext(tag, "").strip()
