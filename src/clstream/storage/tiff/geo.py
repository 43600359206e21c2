"""GeoTIFF marks missing cells in two ways: with a no-data value, or with LERC's masks."""

from contextlib import suppress
from math import isclose
from typing import Any

import numpy as np
from numpy.typing import NDArray

_GDAL_NODATA = 42113
_LERC = 34887


def nodata_attrs(page: Any) -> dict[str, Any]:
    """Return a page's no-data value as CF attributes, which decoding then applies."""
    if (value := nodata(page)) is None or np.isnan(value):
        return {}
    largest = np.finfo(np.float32).max
    # Writers often round the largest float32 to a few digits in the tag, but not in the data.
    if page.dtype == np.float32 and isclose(abs(value), largest, rel_tol=1e-5):
        return {"_FillValue": value, "missing_value": float(np.copysign(largest, value))}
    return {"_FillValue": value}


def nodata(page: Any) -> Any:
    """Return the page's no-data value, or None if it has none that its type can hold."""
    text = str(page.tags.valueof(_GDAL_NODATA, "")).replace(",", ".")
    with suppress(ValueError, OverflowError), np.errstate(over="ignore"):
        if page.dtype.kind == "f":
            return page.dtype.type(float(text)).item()
        number = int(text) if text.strip(" -").isdigit() else float(text)
        limits = np.iinfo(page.dtype)
        if number == int(number) and limits.min <= number <= limits.max:
            return int(number)
    return None


def has_masks(page: Any) -> bool:
    """Say whether a page's tiles may keep NaN as a mask, which tifffile drops."""
    return bool(page.compression == _LERC and page.dtype.kind == "f" and page.predictor == 1)


def decode_masked(data: bytes, stored: np.dtype[Any], columns: int, samples: int) -> NDArray[Any]:
    """Decode a LERC tile to tifffile's four axes, with NaN wherever its mask says so."""
    from imagecodecs import lerc_decode

    decoded, valid = lerc_decode(data, masks=True)
    values: NDArray[Any] = decoded.view(stored).astype(stored.newbyteorder("="))
    if valid is not None:
        values[~valid] = np.nan
        if valid.ndim == 3:  # Bands that have masks of their own are stored one after the other.
            values = np.moveaxis(values, 0, -1)
    return values.reshape(1, -1, columns, samples)
