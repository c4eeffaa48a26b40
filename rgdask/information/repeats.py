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
    weights = 2 * stream(0, "repeats").integers(2**62, size=len(columns)) + 1
    keys = np.sum([_scrambled(own) * weight for own, weight in zip(columns, weights, strict=True)], axis=0)
    cells, counts = np.unique(keys, return_counts=True)
    is_rare = counts <= max(_MOST_SHARE_OF_A_COPY * n, 20)
    if not (repeated := np.sum(counts[is_rare & (counts > 1)])):
        return every
    cell_of, firsts = np.searchsorted(cells, keys), np.empty(len(cells), int)
    firsts[cell_of[::-1]] = np.arange(n)[::-1]
    levels = [np.unique(column[firsts], return_inverse=True)[1] for column in columns]
    sizes = [own.max() + 1 for own in levels[: len(numbers)]]
    if min(sizes) < _DISTINCT_SHARE * len(cells) or all(
        (own[firsts] == np.round(own[firsts])).all() for own in numbers
    ):
        if max(sizes) <= _FEWEST_LEVELS or repeated <= 0.05 * n or n > _MOST_COPIES * len(cells):
            return every
        # Rounded values fall into the next cell as often as into the same one. Copies do not.
        places = sum(own * weight for own, weight in zip(levels, weights, strict=True))  # one step is one weight
        beside = max(counts[np.isin(places + own, places) | np.isin(places - own, places)].sum() for own in weights)
        if repeated < 2 * beside:
            return every
    return np.asarray((firsts[cell_of] == np.arange(n)) | ~is_rare[cell_of])


def _scrambled(column: np.ndarray) -> np.ndarray:
    bits = (column.astype(float) + 0.0).view(np.int64)  # -0 becomes 0
    return np.asarray(bits ^ (bits >> 32))
