"""The values of a user's Zarr array as they were meant: CF packing undone, and NaN for what is missing."""

from typing import Any

import numpy as np
import zarr

from rgdask.corpus import conventions


def read(array: Any, index: tuple[slice, ...]) -> np.ndarray:
    stored = np.asarray(array[index])
    absent = _never_written(array, index, stored)
    values = conventions.decoded(stored, array.attrs, array.fill_value if array.metadata.zarr_format == 2 else 0)
    return np.where(absent, np.nan, values) if absent.any() else values


def units(array: Any) -> tuple[np.dtype, float]:
    """The type of the values, were none missing, and their quantisation step, or 0."""
    packing = conventions.packing_of(array.dtype, array.attrs)
    step = abs(float(packing.get("scale_factor", 1))) if array.dtype.kind in "iu" else 0.0
    return conventions.unpacked(np.zeros(1, array.dtype), packing).dtype, step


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
