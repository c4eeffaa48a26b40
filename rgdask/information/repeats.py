"""Vectors that occur several times over, as after a resampling or a join. Neighbour searches would find the copies."""

from collections.abc import Sequence

import numpy as np

_DISTINCT_SHARE = 0.9
_MOST_SHARE_OF_A_COPY = 0.02


def without_repeats(x: np.ndarray) -> np.ndarray:
    """Each (component, vector) column of `x` once, where only whole vectors repeat."""
    kept = distinct_rows(x)
    return x if kept.all() else np.ascontiguousarray(x[:, kept])


def distinct_rows(x: np.ndarray, are_numbers: Sequence[bool] | None = None) -> np.ndarray:
    """Which vectors are no such copies. Components that are labels, and not numbers, may repeat by themselves.

    Integers are left alone, since their ties are the data. So is a vector that makes up a real share, such as silence.
    """
    n, numbers = x.shape[1], x if are_numbers is None else x[np.array(are_numbers)]
    every = np.ones(n, bool)
    if not len(numbers) or np.diff(np.sort(numbers[0])).all() or (numbers == np.round(numbers)).all():
        return every
    _, firsts, level_of, counts = np.unique(numbers[0], return_index=True, return_inverse=True, return_counts=True)
    copies = (x == x[:, firsts[level_of]]).all(axis=0) & (firsts[level_of] != np.arange(n))
    if any(len(np.unique(row)) < _DISTINCT_SHARE * len(row) for row in numbers[:, ~copies]):
        return every
    return np.asarray(~copies | (counts[level_of] > max(_MOST_SHARE_OF_A_COPY * n, 20)))
