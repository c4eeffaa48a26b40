"""Keeping vectors back from a fit, to tell when it should stop."""

import numpy as np


def held_out(n: int, folds: int, fold: int = 0) -> np.ndarray:
    """A mask of short runs spread over the whole sample: the halves of one image are not alike."""
    return np.arange(n) // max(1, n // 1000) % folds == fold


def thinned(z: np.ndarray, most_values: int) -> np.ndarray:
    """Vectors taken evenly from a sample that is itself drawn at random."""
    return np.ascontiguousarray(z[:, :: -(-z.size // most_values)])
