"""Vectors that occur several times over, as after a resampling or a join. Neighbour searches would find the copies."""

import numpy as np

_DISTINCT_SHARE = 0.9
_MOST_SHARE_OF_A_COPY = 0.02


def without_repeats(x: np.ndarray) -> np.ndarray:
    """Each (component, vector) column of `x` once, where only whole vectors repeat.

    Integers are left alone, since their ties are the data. So is a vector that makes up a real share, such as silence.
    """
    n = x.shape[1]
    if np.diff(np.sort(x[0])).all() or (x == np.round(x)).all():
        return x
    _, firsts, level_of, counts = np.unique(x[0], return_index=True, return_inverse=True, return_counts=True)
    copies = (x == x[:, firsts[level_of]]).all(axis=0) & (firsts[level_of] != np.arange(n))
    distinct = x[:, ~copies]
    if any(len(np.unique(row)) < _DISTINCT_SHARE * len(row) for row in distinct):
        return x
    return np.ascontiguousarray(x[:, ~copies | (counts[level_of] > max(_MOST_SHARE_OF_A_COPY * n, 20))])
