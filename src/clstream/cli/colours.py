"""This module chooses the colours of a preview."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, Normalize, hsv_to_rgb, to_rgb
from numpy.typing import NDArray

NOT_FINITE = "#d9c9a3"  # Neither colour map has this sand colour.
MASK_OUTLINE = "#ffb000"  # It stands out on grey, red and blue.

_CONTRAST_PERCENTILES = (0.5, 99.5)
_LABEL_COLOURS = 89
# Steps of the golden ratio keep the hues of neighbouring numbers far apart.
_HUES = np.arange(_LABEL_COLOURS) * (5**0.5 - 1) / 2 % 1
_COLOURS = [(hue, (0.85, 0.55, 0.7)[number % 3], 1) for number, hue in enumerate(_HUES)]
PALETTE = (255 * hsv_to_rgb([(0, 0, 0), *_COLOURS])).astype(np.uint8)
"""These are the colours of labels. The first is black, for the background."""


def contrast(values: NDArray[Any]) -> tuple[Normalize, Colormap]:
    """Choose limits that ignore a few hot pixels. Centre them on zero if both signs matter."""
    low, high = _limits(values)
    if min(-low, high) > max(-low, high) / 4 and (values < 0).any():
        return Normalize(-max(-low, high), max(-low, high)), colormaps["RdBu_r"]
    return Normalize(low, high), colormaps["gray"]


def palette_index(labels: NDArray[Any]) -> NDArray[np.uint8]:
    """Give each label a place in `PALETTE`, which depends on its number alone."""
    return np.where(labels == 0, 0, labels % _LABEL_COLOURS + 1).astype(np.uint8)


def of_rgb(pixels: NDArray[Any], reference: NDArray[Any]) -> NDArray[Any]:
    """Scale the three colours alike, by the values of `reference`. Bytes stay as they are."""
    if pixels.dtype == np.uint8:
        return pixels
    low, high = _limits(reference)
    scaled: NDArray[Any] = np.clip((pixels.astype(float) - low) / (high - low), 0, 1)
    scaled[~np.isfinite(pixels).all(axis=-1)] = to_rgb(NOT_FINITE)
    return scaled


def _limits(values: NDArray[Any]) -> tuple[float, float]:
    finite = values[np.isfinite(values)].astype(float)
    if not finite.size:
        return 0, 1
    low, high = np.percentile(finite, _CONTRAST_PERCENTILES)
    if low == high:
        low, high = finite.min(), finite.max()
    if low == high:
        return low - max(1, abs(low) / 10), high + max(1, abs(high) / 10)
    return low, high
