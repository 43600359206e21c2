"""This module turns `--axis`, `--index` and `--crop` into the part of an array that is drawn."""

import re
from dataclasses import dataclass, field
from math import ceil

import clstream as cs
from clstream.errors import InputError, suggestion
from clstream.graph.dims import names_of

MAX_SIDE = 4096  # a longer axis is sampled

_WHOLE_NUMBER = re.compile(r"[-+]?\d+")
_RANGE = re.compile(r"([-+]?\d+)?\s*:\s*([-+]?\d+)?")
_CHANNELS = ("c", "s", "channel", "band")


@dataclass(frozen=True)
class Part:
    """A part of an array is a plane or a line. It may have an axis of colours as well."""

    key: tuple[int | range, ...]
    """For each axis, this has one position or those that are drawn."""
    colours: int | None = None
    """This axis holds red, green and blue."""

    @property
    def drawn(self) -> dict[int, range]:
        spans = {axis: span for axis, span in enumerate(self.key) if isinstance(span, range)}
        return {axis: span for axis, span in spans.items() if axis != self.colours}

    def of(self, array: cs.Array) -> cs.Array:
        """Return the part, with any colours along its last axis."""
        key = tuple(p if isinstance(p, int) else slice(p.start, p.stop, p.step) for p in self.key)
        if self.colours is None:
            return array[key]
        return cs.moveaxis(array[key], sum(axis < self.colours for axis in self.drawn), -1)


@dataclass(frozen=True)
class Selection:
    """A selection is what the flags ask for. Its axes are names or numbers, as they were typed."""

    positions: dict[str | None, int | None] = field(default_factory=dict)
    """The key None stands for the usual axis, and the value None for the middle."""
    crops: dict[str, tuple[int | None, int | None]] = field(default_factory=dict)

    @classmethod
    def parse(cls, axis: str | None, index: str | None, crop: str | None) -> "Selection":
        positions: dict[str | None, int | None] = {} if axis is None else {axis: None}
        if index is not None and _WHOLE_NUMBER.fullmatch(index.strip()):
            positions = {axis: int(index)}
        elif index is not None:
            found = _parse_pairs("--index", index, _WHOLE_NUMBER, "40, or z=40,t=0")
            positions |= {name: int(number[0]) for name, number in found.items()}
        ranges = {} if crop is None else _parse_pairs("--crop", crop, _RANGE, "y=0:512,x=0:512")
        return cls(positions, {name: (_end(x[1]), _end(x[2])) for name, x in ranges.items()})

    def part_of(self, array: cs.Array) -> Part:
        """Choose a plane that spans the last two free axes, halfway along any other free axis."""
        fixed, spans = self._fixed(array), self._spans(array)
        for axis in fixed.keys() & spans.keys():
            raise InputError(f"--index and --crop both give axis {axis}. Leave it out of one.")
        part = choose_part(array, fixed, spans)
        if not part.drawn:
            raise InputError(
                "No axis of this step is left to draw. Give fewer with --axis and --index."
            )
        return part

    def _fixed(self, array: cs.Array) -> dict[int, int]:
        fixed: dict[int, int] = {}
        long = _long_axes(array)
        for name, position in self.positions.items():
            usual = long[0] if len(long) > 2 else 0
            flag = "--axis" if position is None else "--index"
            axis = usual if name is None else _axis(array, name, flag, fixed)
            length = array.shape[axis]
            if position is not None and not -length <= position < length:
                raise InputError(
                    f"--index {position} is out of range: axis {name or axis} has {length} planes."
                )
            fixed[axis] = length // 2 if position is None else position % length
        return fixed

    def _spans(self, array: cs.Array) -> dict[int, range]:
        spans: dict[int, range] = {}
        for name, (start, stop) in self.crops.items():
            axis = _axis(array, name, "--crop", spans)
            spans[axis] = range(array.shape[axis])[start:stop]
            if not spans[axis]:
                raise InputError(
                    f"--crop leaves nothing of axis {name}, whose whole range is "
                    f"0:{array.shape[axis]}."
                )
        return spans


def choose_part(array: cs.Array, fixed: dict[int, int], spans: dict[int, range]) -> Part:
    """Return the part that has the `fixed` positions, and lies within the `spans`."""
    colours = colour_axis(array)
    free = [axis for axis in _long_axes(array) if axis not in fixed]
    if colours in fixed or colours in spans or len(free) < 2:
        colours = None
    # Channels are drawn side by side only if there is no other plane.
    drawn = sorted(free, key=lambda axis: names_of(array._dims)[axis] not in _CHANNELS)[-2:]
    key: list[int | range] = []
    for axis, length in enumerate(array.shape):
        span = spans.get(axis, range(length))
        if axis in drawn:
            key.append(range(span.start, span.stop, ceil(len(span) / MAX_SIDE)))
        else:
            key.append(range(3) if axis == colours else fixed.get(axis, span[len(span) // 2]))
    return Part(tuple(key), colours)


def _long_axes(array: cs.Array) -> list[int]:
    colours = colour_axis(array)
    return [axis for axis, length in enumerate(array.shape) if length > 1 and axis != colours]


def colour_axis(array: cs.Array) -> int | None:
    """Find the axis of RGB or RGBA. It is called `s`, or else is the last and has no name."""
    names = names_of(array._dims)
    if "s" in names:
        axis = names.index("s")
        return axis if array.shape[axis] in (3, 4) else None
    lengths = (3, 4) if array.dtype == "uint8" else (3,)
    is_image = array.ndim > 2 and min(array.shape[-3:-1]) > 4 and array.shape[-1] in lengths
    return array.ndim - 1 if is_image and names[-1] == f"dim_{array.ndim - 1}" else None


def _names(array: cs.Array) -> dict[str, int]:
    """Number the axes by name. If none has one, the last long axes are t, z, y and x."""
    if any(dim and dim.name for dim in array._dims):
        return {name: axis for axis, name in enumerate(names_of(array._dims))}
    return dict(reversed(list(zip("xyzt", reversed(_long_axes(array)), strict=False))))


def _axis(array: cs.Array, name: str, flag: str, taken: dict[int, int] | dict[int, range]) -> int:
    names = _names(array)
    if _WHOLE_NUMBER.fullmatch(name):
        if not -array.ndim <= int(name) < array.ndim:
            raise InputError(f"Axis {name} is out of range: this step has {array.ndim} axes.")
        axis = int(name) % array.ndim
    elif name in names:
        axis = names[name]
    else:
        hint = suggestion(name.lower(), names) or f" Give one of {', '.join(names)}, or a number."
        raise InputError(f"{flag}: This step has no axis '{name}'.{hint}")
    if axis in taken:
        raise InputError(f"{flag}: Axis {name} is given twice. Leave out one.")
    return axis


def _parse_pairs(
    flag: str, text: str, form: re.Pattern[str], example: str
) -> dict[str, re.Match[str]]:
    pairs = {}
    for item in text.split(","):
        name, _, value = (part.strip() for part in item.partition("="))
        if not name or name in pairs or not (found := form.fullmatch(value)):
            raise InputError(f"{flag} {text}: Write {example}, with each axis once.")
        pairs[name] = found
    return pairs


def _end(text: str | None) -> int | None:
    return None if text is None else int(text)
