"""Giving quantised values a density."""

import zlib

import numpy as np

from rgdask.numerics import stream


def dither(values: np.ndarray, seed: int) -> np.ndarray:
    """Spread each repeated value evenly over one step, the gap to its nearer neighbouring level.

    Values that occur once stay as they are. The noise is keyed by the pattern of levels, so that a
    column and its copy stay copies and are still found out.
    """
    flat = values.astype(np.float64).ravel()
    ordered = np.sort(flat)
    if not (ordered[1:] == ordered[:-1]).any() or ordered[0] == ordered[-1]:
        return flat.reshape(values.shape)
    levels, level_of, repeats = np.unique(flat, return_inverse=True, return_counts=True)
    gaps = np.diff(levels)
    steps = np.fmin(np.append(gaps, np.nan), np.insert(gaps, 0, np.nan)) if len(gaps) else np.zeros(1)
    steps = np.where((repeats > 1) & np.isfinite(steps), steps, 0)
    noise = stream(seed, "dither", zlib.crc32(level_of.tobytes())).random(len(flat)) - 0.5
    return (flat + noise * steps[level_of]).reshape(values.shape)


def dither_rows(values: np.ndarray, seed: int) -> np.ndarray:
    dithered = np.empty(values.shape)
    for row, source in zip(dithered, values, strict=True):
        row[:] = dither(source, seed)
    return dithered
