"""This module tells other programs the axes, the spacing and the channels of a TIFF output."""

import re
from math import prod
from typing import Any, NamedTuple

from clstream.graph.dims import UNNAMED, Dimension
from clstream.storage.extras import require
from clstream.storage.image_axes import SYMBOLS, is_ome_unit, unit_name
from clstream.storage.output.images import axes_problem, channel_names, letters_of, not_ome
from clstream.storage.output.provenance import RECORD, Provenance
from clstream.storage.output.settings import OutputSettings
from clstream.storage.tiff.images import RECORD_TAG

tifffile = require("tifffile", "tiff")

_IMAGEJ_TYPES = ("?", "u1", "i2", "u2", "f4")
_OME_TYPES = (*_IMAGEJ_TYPES, "i1", "i4", "u4", "f8")
_MOST_LABELS = 1 << 16
_CENTIMETRES = {"nanometer": 1e-7, "micrometer": 1e-4, "millimeter": 0.1, "centimeter": 1}
_IMAGEJ_KEYS = (
    ("x", "", "unit"),
    ("y", "", "yunit"),
    ("z", "spacing", "zunit"),
    ("t", "finterval", "tunit"),
)
_IMAGEJ_UNITS = {"micrometer": "um", "angstrom": "angstrom", "microsecond": "us", "second": "sec"}


class Description(NamedTuple):
    """A description follows from the settings of one file. A TIFF sink holds it."""

    settings: OutputSettings
    letters: str = ""
    """It is empty if nothing is known of the axes."""
    kind: str = "shaped"
    cautions: tuple[str, ...] = ()

    @property
    def is_rgb(self) -> bool:
        shape, places = self.settings.shape, (len(self.letters) - 1, len(self.letters) - 3)
        at = self.letters.find("s")
        return at >= 0 and at in places and len(shape) > 2 and shape[at] in (3, 4)

    @property
    def row_axis(self) -> int:
        """This is the axis of a page's rows. tifffile's own layout skips last axes of length 1."""
        shape = self.settings.shape
        if self.is_rgb or self.kind != "shaped":
            return self.letters.index("y")
        count = len(shape)
        while count > 2 and shape[count - 1] == 1:
            count -= 1
        return count - 2

    def keywords(self, provenance: Provenance) -> dict[str, Any]:
        """Return the arguments of tifffile's writer."""
        axes, keywords = self.letters.upper(), self._resolution()
        keywords["photometric"] = "rgb" if self.is_rgb else "minisblack"
        if self.is_rgb:
            keywords["planarconfig"] = "contig" if axes[-1] == "S" else "separate"
        if self.kind == "shaped":
            metadata = {RECORD: provenance.record()} | ({"axes": axes} if axes else {})
            return keywords | {"metadata": metadata, "ome": False}
        record = provenance.record(shape=self.settings.shape, axes=axes)
        keywords["extratags"] = [(RECORD_TAG, "s", 0, record, True)]
        if self.kind == "ome":
            return keywords | {"metadata": self._ome(), "ome": True}
        # tifffile's own mode for ImageJ takes neither BigTIFF nor compression without a warning.
        description, labels = self._imagej()
        if labels:
            keywords["extratags"] += tifffile.imagej_metadata_tag({"Labels": labels}, "<")
        return keywords | {"metadata": None, "description": description, "ome": False}

    def _dim(self, letter: str) -> Dimension:
        dims = dict(zip(self.letters, self.settings.calibration, strict=False))
        return dims.get(letter) or UNNAMED

    def _spacing(self, letter: str) -> tuple[float | None, str | None]:
        dim = self._dim(letter)
        return dim.spacing, unit_name(dim.spacing_units)

    def _resolution(self) -> dict[str, Any]:
        """Return the resolution tags: pixels per unit for ImageJ, and otherwise pixels per cm."""
        (width, unit), (height, other) = self._spacing("x"), self._spacing("y")
        if self.kind == "imagej":
            return {"resolution": (1 / (width or 1), 1 / (height or 1)), "resolutionunit": "none"}
        if width and height and unit == other and (size := _CENTIMETRES.get(unit or "")):
            sizes = width * size, height * size
            if all(map(_is_rational, sizes)):
                return {"resolution": tuple(1 / n for n in sizes), "resolutionunit": "centimeter"}
        return {}

    def _ome(self) -> dict[str, Any]:
        metadata: dict[str, Any] = {"axes": self.letters.upper()}
        for letter in "tzyx":
            spacing, unit = self._spacing(letter)
            key = "TimeIncrement" if letter == "t" else f"PhysicalSize{letter.upper()}"
            if spacing:
                # With no unit, readers would assume micrometres.
                is_known = is_ome_unit(unit, letter)
                symbol = SYMBOLS[unit or ""] if is_known else None if letter == "t" else "pixel"
                metadata |= {key: spacing, f"{key}Unit": symbol} if symbol else {}
        names = channel_names(self.settings, self.letters)
        return metadata | ({"Channel": {"Name": names}} if names else {})

    def _imagej(self) -> tuple[str, list[str]]:
        shape, fields = self.settings.shape, dict[str, Any]()
        for letter, size, unit_key in _IMAGEJ_KEYS:
            spacing, unit = self._spacing(letter)
            if spacing and size:
                fields[size] = spacing
            # An axis of space with no unit of its own would get that of x.
            unit = unit or ("pixel" if letter in "zyx" and letter in self.letters else None)
            if unit and unit != ("pixel" if letter == "x" else self._spacing("x")[1] or "pixel"):
                fields[unit_key] = _IMAGEJ_UNITS.get(unit) or SYMBOLS.get(unit, unit)
        if "c" in self.letters:
            fields["mode"] = "composite"
        text = tifffile.imagej_description(shape, self.letters.upper(), rgb=self.is_rgb, **fields)
        names, pages = channel_names(self.settings, self.letters), prod(shape[: self.row_axis])
        labels = names * (pages // len(names)) if names and pages <= _MOST_LABELS else []
        return text.encode("ascii", "backslashreplace").decode(), labels


def _is_rational(size: float | None) -> bool:
    """Tell whether TIFF's fractions of 32 bits can hold the inverse of a pixel's size."""
    return not size or 2**-31 < size < 2**12


def described(settings: OutputSettings, is_ome: bool) -> Description:
    """Choose the description that says the most, and with which the shape reads back the same."""
    if settings.is_released:
        cautions = not_ome(settings, "it was begun by release 0.1.0", "TIFF") * is_ome
        return Description(settings, cautions=cautions)
    letters, shape = letters_of(settings) or "", settings.shape
    found = Description(settings, letters)
    pages = letters.replace("s", "") if found.is_rgb else letters
    is_stack = bool(re.fullmatch("[tcz]*yx", pages))
    if is_ome:
        if is_stack and settings.dtype in _OME_TYPES:
            return found._replace(kind="ome")
        reason = axes_problem(settings, "some of t, c and z, and then y and x")
        reason = f"OME has no {settings.dtype}" if is_stack else reason
        return Description(settings, letters * is_stack, cautions=not_ome(settings, reason, "TIFF"))
    if not (is_stack and any(settings.calibration)):
        return Description(settings)
    is_imagej = re.fullmatch("t?z?c?yxs?", letters) and settings.dtype in _IMAGEJ_TYPES
    is_colour = settings.dtype == "u1" and shape[-1] == 3
    fits = all(_is_rational(found._spacing(letter)[0]) for letter in "yx")
    if is_imagej and fits and 1 not in shape and (is_colour or not found.is_rgb):
        return found._replace(kind="imagej")
    if ("c" in letters and len(pages) > 3) or any(
        dim and dim.spacing for dim in settings.calibration
    ):
        caution = (
            f"ImageJ will lack the axes and the spacing of {settings.name}. It takes t, z, c, y, x "
            "in this order, all longer than 1, in 8 or 16 bits or float32. OME-TIFF keeps them."
        )
        return found._replace(cautions=(caution,))
    return found
