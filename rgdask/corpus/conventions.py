"""The CF conventions of a Zarr or HDF5 array: how its values are packed, and which of them are missing."""

import base64
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

ATTRIBUTES = (
    *("scale_factor", "add_offset", "_Unsigned"),
    *("_FillValue", "missing_value", "valid_range", "valid_min", "valid_max"),
)


def decoded(stored: np.ndarray, attributes: Mapping[str, Any], fill_value: Any = 0) -> np.ndarray:
    """Return stored values in their true units, with NaN for those that are missing.

    `fill_value` is the format's own. Zero is only its default, and stored zeros are data.
    """
    packing, markers = packing_of(stored.dtype, attributes), _markers(stored.dtype, attributes, fill_value)
    is_invalid = _outside_the_valid_range(stored, attributes)
    if markers:
        packing["_FillValue"] = markers[0]
    if len(markers) > 1:  # xarray warns of more than one
        stored = np.where(np.isin(stored, markers), markers[0], stored)
    values = unpacked(stored, packing)
    return np.where(is_invalid, np.nan, values) if is_invalid.any() else values


def unpacked(stored: np.ndarray, packing: dict[str, Any]) -> np.ndarray:
    if not packing:
        return stored
    import xarray as xr  # workers do without it for plain arrays

    packed = xr.Dataset({"packed": ("value", stored.ravel(), packing)})
    return xr.decode_cf(packed, decode_times=False, decode_timedelta=False)["packed"].values.reshape(stored.shape)


def packing_of(dtype: np.dtype, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the attributes that pack the values, in the form that xarray takes."""
    # As float64, which xarray then computes in.
    packing: dict[str, Any] = {
        key: np.float64(np.asarray(attributes[key], float).item())
        for key in ("scale_factor", "add_offset")
        if key in attributes
    }
    unsigned = attributes.get("_Unsigned")
    unsigned = (unsigned.decode() if isinstance(unsigned, bytes) else str(unsigned)).lower()
    if (unsigned, dtype.kind) in (("true", "i"), ("false", "u")):
        packing["_Unsigned"] = unsigned
    return packing


def _outside_the_valid_range(stored: np.ndarray, attributes: Mapping[str, Any]) -> np.ndarray:
    """xarray does not apply this convention. The range is that of the stored values, before they are unpacked."""
    bounds = attributes.get("valid_range", (attributes.get("valid_min"), attributes.get("valid_max")))
    is_outside = np.asarray(False)
    for bound, compare in zip(bounds, (np.less, np.greater), strict=True):
        if bound is None:
            continue
        values, limit = stored, np.asarray(bound).item()
        if packing_of(stored.dtype, attributes).get("_Unsigned") == "true":
            values, limit = stored.astype(f"u{stored.itemsize}"), limit % 2 ** (8 * stored.itemsize)
        is_outside = is_outside | compare(values, limit)
    return is_outside


def _markers(dtype: np.dtype, attributes: Mapping[str, Any], fill_value: Any) -> list[Any]:
    """Return the stored values that mean "missing"."""
    stated = [value for key in ("_FillValue", "missing_value") for value in np.ravel(attributes.get(key, [])).tolist()]
    if fill_value:
        stated.append(np.asarray(fill_value).item())
    numbers = [_number(marker) for marker in stated if marker is not None]
    if dtype.kind == "b":
        return []
    if dtype.kind == "f":
        return [dtype.type(number) for number in numbers if abs(number) <= float(np.finfo(dtype).max)]
    bits, limits = 8 * dtype.itemsize, np.iinfo(dtype)
    # With _Unsigned, a marker may be given with either sign.
    is_unsigned = "_Unsigned" in packing_of(dtype, attributes)
    low, high = (-(2 ** (bits - 1)), 2**bits - 1) if is_unsigned else (limits.min, limits.max)
    whole = [int(number) for number in numbers if low <= number <= high and number == int(number)]
    return [dtype.type((number - limits.min) % 2**bits + limits.min) for number in whole]


def _number(marker: Any) -> Any:
    if isinstance(marker, str) and re.fullmatch(r"[\w+/]{11}=", marker):  # how xarray writes a float in Zarr v3
        return np.frombuffer(base64.b64decode(marker), "<f8").item()
    return marker if isinstance(marker, int) else float(marker)
