"""Giving quantised values a density."""

import zlib

import numpy as np

from rgdask.numerics import stream


def lattice_step(values: np.ndarray) -> float:
    """The step of the lattice that the values lie on, or inf where they show none."""
    gaps = np.diff(np.sort(values))
    distinct = gaps[gaps > 0]
    if not len(distinct) or (len(distinct) < 8 and gaps.all()):
        return np.inf
    multiples = distinct / distinct.min()
    return float(distinct.min()) if np.abs(multiples - multiples.round()).max() < 0.01 else np.inf


def dither_rows(values: np.ndarray, seed: int, steps: np.ndarray | None = None) -> np.ndarray:
    """Spread each value that repeats in its row evenly over the gap to the nearer level. NaN stays NaN.

    Where the rows are part of a larger whole, in which other values may repeat too, `steps` gives each
    row's lattice step in that whole, and every value is spread over at least that.
    """
    dithered = values.astype(np.float64, order="C")
    for index, row in enumerate(dithered):
        step = steps[index] if steps is not None and np.isfinite(steps[index]) else 0
        live = np.flatnonzero(np.isfinite(row))
        if step or not np.diff(np.sort(row[live])).all():
            noise = stream(seed, "dither", index, zlib.crc32(row)).random(len(live)) - 0.5
            row[live] += noise * np.maximum(_own_steps(row[live]), step)
    return dithered


def _own_steps(values: np.ndarray) -> np.ndarray:
    levels, level_of, repeats = np.unique(values, return_inverse=True, return_counts=True)
    if len(levels) < 2:
        return np.zeros(len(values))
    gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
    return (np.minimum(gaps[:-1], gaps[1:]) * (repeats > 1))[level_of]
