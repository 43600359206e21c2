"""Image formats know an axis by a letter: t, c, z, y, x, or s for the samples of an RGB pixel."""

from clstream.graph.dims import UNNAMED
from clstream.storage.output.settings import OutputSettings

_LETTERS = {"time": "t", "channel": "c", "channels": "c", "samples": "s"} | {x: x for x in "tczyxs"}


def letters_of(settings: OutputSettings) -> str | None:
    """Return a letter for each axis, or None if one has none.

    The last three axes, apart from samples, count as z, y and x if they have no names.
    """
    names = [(dim or UNNAMED).name.lower() for dim in settings.dims]
    letters = [_LETTERS.get(name) for name in names]
    places = [axis for axis, letter in enumerate(letters) if letter != "s"]
    for axis, letter in zip(reversed(places), "xyz", strict=False):
        letters[axis] = letters[axis] if names[axis] else letter
    text = "".join(filter(None, letters))
    return text if len(set(text)) == len(names) else None


def channel_names(settings: OutputSettings, letters: str) -> list[str]:
    dim = settings.dims[letters.index("c")] if "c" in letters else None
    return [] if dim is None or dim.coordinates is None else list(map(str, dim.unpacked().tolist()))


def not_ome(settings: OutputSettings, reason: str, kind: str) -> tuple[str, ...]:
    """Return the warning for an output that is named as OME, and is not laid out so."""
    return (f"{settings.name} is written as plain {kind}, and not as OME: {reason}.",)


def axes_problem(settings: OutputSettings, wanted: str) -> str:
    shown = ", ".join((dim and dim.name) or "unnamed" for dim in settings.dims)
    return f"its axes are ({shown}), and not {wanted}. Use with_metadata(dims=...) or transpose"
