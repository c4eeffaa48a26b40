"""The values of a user's Zarr array as they were meant: CF packing undone, and NaN for what is missing."""

import base64
import re
from typing import Any

import numpy as np
import zarr


def read(array: Any, index: tuple[slice, ...]) -> np.ndarray:
    stored = np.asarray(array[index])
    absent, values = _never_written(array, index, stored), _decoded(array, stored)
    return np.where(absent, np.nan, values) if absent.any() else values


def units(array: Any) -> tuple[np.dtype, float]:
    """The type of the values, were none missing, and their quantisation step, or 0."""
    packing = _packing(array)
    step = abs(float(packing.get("scale_factor", 1))) if array.dtype.kind in "iu" else 0.0
    return _by_xarray(np.zeros(1, array.dtype), packing).dtype, step


def _never_written(array: Any, index: tuple[slice, ...], stored: np.ndarray) -> Any:
    """Zarr reads an absent chunk as the fill value. So those values, and no others, change with the fill value."""
    fill = array.fill_value or 0
    filled = stored == fill
    if filled.any() and _has_plain_chunks(array):  # spare the second reading unless a whole chunk is in doubt
        for axis, (part, side) in enumerate(zip(index, array.chunks, strict=True)):
            edges = np.arange(-((part.start or 0) % side), stored.shape[axis], side).clip(0)
            filled = np.logical_and.reduceat(filled, edges, axis)
    if not filled.any():
        return np.False_
    metadata = array.metadata.to_dict() | {"fill_value": array.dtype.type(not fill).item()}
    refilled = zarr.Array(zarr.AsyncArray(metadata, array.store_path))
    return (stored == fill) & (refilled[index] != fill)


def _has_plain_chunks(array: Any) -> bool:
    """Shards within shards, or behind another codec, have inner chunks that `array.chunks` does not give."""
    return str(array.metadata.to_dict().get("codecs")).count("sharding_indexed") == (array.shards is not None)


def _decoded(array: Any, stored: np.ndarray) -> np.ndarray:
    attributes, markers = _packing(array), _markers(array)
    if markers:
        attributes["_FillValue"] = markers[0]
    if len(markers) > 1:  # xarray warns of more than one
        stored = np.where(np.isin(stored, markers), markers[0], stored)
    return _by_xarray(stored, attributes)


def _by_xarray(stored: np.ndarray, attributes: dict[str, Any]) -> np.ndarray:
    if not attributes:
        return stored
    import xarray as xr  # workers do without it for plain arrays

    packed = xr.Dataset({"packed": ("value", stored.ravel(), attributes)})
    return xr.decode_cf(packed, decode_times=False, decode_timedelta=False)["packed"].values.reshape(stored.shape)


def _packing(array: Any) -> dict[str, Any]:
    stated = array.attrs
    # As float64, which xarray then computes in.
    packing: dict[str, Any] = {
        key: np.float64(np.asarray(stated[key], float).item())
        for key in ("scale_factor", "add_offset")
        if key in stated
    }
    if (str(stated.get("_Unsigned")).lower(), array.dtype.kind) in (("true", "i"), ("false", "u")):
        packing["_Unsigned"] = str(stated["_Unsigned"]).lower()
    return packing


def _markers(array: Any) -> list[Any]:
    """The stored values that mean "missing". In v2 a fill value of zero is only the default, and zeros are data."""
    stated = [array.attrs.get("_FillValue"), *np.ravel(array.attrs.get("missing_value", [])).tolist()]
    if array.metadata.zarr_format == 2 and array.fill_value:
        stated.append(array.fill_value.item())
    numbers = [_number(marker) for marker in stated if marker is not None]
    if array.dtype.kind == "b":
        return []
    if array.dtype.kind == "f":
        return [array.dtype.type(number) for number in numbers if abs(number) <= float(np.finfo(array.dtype).max)]
    bits, limits = 8 * array.dtype.itemsize, np.iinfo(array.dtype)
    # With _Unsigned, a marker may be given with either sign.
    low, high = (-(2 ** (bits - 1)), 2**bits - 1) if "_Unsigned" in _packing(array) else (limits.min, limits.max)
    whole = [int(number) for number in numbers if low <= number <= high and number == int(number)]
    return [array.dtype.type((number - limits.min) % 2**bits + limits.min) for number in whole]


def _number(marker: Any) -> Any:
    if isinstance(marker, str) and re.fullmatch(r"[\w+/]{11}=", marker):  # how xarray writes a float in v3
        return np.frombuffer(base64.b64decode(marker), "<f8").item()
    return marker if isinstance(marker, int) else float(marker)
