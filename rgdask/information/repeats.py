"""Vectors that occur several times over, as after a resampling or a join. Neighbour searches would find the copies."""

from collections.abc import Sequence

import numpy as np

from rgdask.numerics import stream

_DISTINCT_SHARE = 0.9
_MOST_SHARE_OF_A_COPY = 0.02
_GLANCE = 2**13
_FEWEST_LEVELS, _MOST_COPIES = 32, 10


def _are_distinct(column: np.ndarray) -> bool:
    """Copies that matter are so many that some lie among the lowest values, which are quick to sort."""
    few = np.sort(column[:: len(column) // _GLANCE + 1])
    lowest = column[column <= few[len(few) // 8]] if len(column) > 8 * _GLANCE else column
    return bool(np.diff(np.sort(lowest)).all())


def without_repeats(x: np.ndarray) -> np.ndarray:
    """Each (component, vector) column of `x` once, where only whole vectors repeat."""
    kept = distinct_rows(list(x))
    return x if kept.all() else np.ascontiguousarray(x[:, kept])


def distinct_rows(numbers: Sequence[np.ndarray], labels: Sequence[np.ndarray] = ()) -> np.ndarray:
    """Which rows of these columns are no such copies.

    Ties that coarse values explain are the data, and stay. So does a row that makes up a real share, such as silence.
    """
    columns = [*numbers, *labels]
    every = np.ones(n := len(columns[0]), bool)
    if not numbers or _are_distinct(numbers[0]):
        return every
    levels = [np.unique(column, return_inverse=True)[1] for column in columns]
    weights = stream(0, "repeats").integers(2**62, size=len(levels))
    keys = sum(own * weight for own, weight in zip(levels, weights, strict=True))  # one step is one weight
    cells, firsts, cell_of, counts = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    is_rare = counts <= max(_MOST_SHARE_OF_A_COPY * n, 20)
    sizes = [own.max() + 1 for own in levels[: len(numbers)]]
    are_continuous = min(sizes) >= _DISTINCT_SHARE * len(cells) and any((own != np.round(own)).any() for own in numbers)
    if not are_continuous:
        # Rounded values fall into the next cell as often as into the same one. Copies do not.
        repeated = np.sum(counts[is_rare & (counts > 1)])
        if max(sizes) <= _FEWEST_LEVELS or not 0.05 * n < repeated or n > _MOST_COPIES * len(cells):
            return every
        beside = max(
            counts[np.isin(cells + weight, cells) | np.isin(cells - weight, cells)].sum() for weight in weights
        )
        if repeated < 2 * beside:
            return every
    return np.asarray((firsts[cell_of] == np.arange(n)) | ~is_rare[cell_of])
