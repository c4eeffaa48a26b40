"""Spreading the values that repeat, which a component would otherwise collapse onto."""

import zlib

import numpy as np

from rgdask.numerics import stream
from rgdask.signals.dither import lattice_step

_FEWEST_REPEATS = 5

Spreads = dict[int, list[np.ndarray]]  # by column: its repeated values and their widths; or only its step


def spreads_of(sample: np.ndarray) -> Spreads:
    """A column on a lattice has its step. In any other, a value gets the width that its share would ordinarily take."""
    spreads: Spreads = {}
    for at, column in enumerate(sample):
        values, counts = np.unique(column, return_counts=True)
        if (repeated := counts >= _FEWEST_REPEATS).any():
            step, widths = lattice_step(column), counts[repeated] / len(column) * np.sqrt(2 * np.pi) * column.std()
            spreads[at] = [np.array([step])] if step < np.inf else [values[repeated], widths]
    return spreads


def spread(x: np.ndarray, spreads: Spreads) -> np.ndarray:
    """In place."""
    for at, (*values, widths) in spreads.items():
        if values:
            nearest = np.searchsorted(values[0], x[at]).clip(max=len(widths) - 1)
            widths = widths[nearest] * (values[0][nearest] == x[at])
        x[at] += widths * (stream(0, at, zlib.crc32(x[at])).random(x.shape[1]) - 0.5)
    return x
