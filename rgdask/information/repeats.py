"""Rows that occur several times over, as after a resampling or a join. A neighbour search would find the copies."""

from collections.abc import Sequence

import numpy as np

from rgdask.information.columns import Column
from rgdask.numerics import stream

_GLANCE = 2**13
_MOST_COPIES = 10  # If there are more of the average row, the table is one of counts.
_SHARE_OF_AN_ATOM = 0.02  # A row that makes up more of the table, such as silence, is data.
_CLEARLY_MORE = 5  # Rounded real tables have up to 4 times as many equal rows as nearly equal ones.


def distinct_rows(columns: Sequence[Column]) -> np.ndarray:
    """Return, for each row, whether it is no copy of an earlier one.

    Coarse values make equal rows by chance too. But chance also makes near misses, which agree in the finest column
    and are one level apart in another, and copying makes none.
    """
    every = np.ones(n := len(columns[0].values), bool)
    numbers = [column for column in columns if not column.is_label]
    if not numbers or len(columns) < 2 or any(_has_no_ties(column.values) for column in numbers[:2]):
        return every
    weights = 2 * stream(0, "repeats").integers(2**62, size=len(columns)) + 1
    hashes = sum(_scrambled(column.values) * weight for column, weight in zip(columns, weights, strict=True))
    counts = np.unique(hashes, return_counts=True)[1]
    is_copied = (counts > 1) & (counts <= max(_SHARE_OF_AN_ATOM * n, 20))
    if n > _MOST_COPIES * len(counts) or is_copied.sum() <= _CLEARLY_MORE:
        return every
    _, first_rows, cell_of_row = np.unique(hashes, return_index=True, return_inverse=True)
    # Each distinct row gets a key, in which one level of a column is one of that column's weights.
    levels = [np.unique(column.values[first_rows], return_inverse=True)[1] for column in columns]
    keys = sum(level * weight for level, weight in zip(levels, weights, strict=True))

    def having_a_neighbour(weight: int) -> int:
        return len(np.intersect1d(keys + weight, keys, assume_unique=True))

    finest = max(range(len(columns)), key=lambda at: 0 if columns[at].is_label else levels[at].max())
    near_misses = sum(having_a_neighbour(weight) for weight in np.delete(weights, finest).tolist())
    # If the next level of the finest column has the same row anyway, equal rows mislead no search.
    unlike_the_next = len(counts) - having_a_neighbour(weights[finest])
    if min(is_copied.sum(), unlike_the_next) <= _CLEARLY_MORE * (near_misses + 1):
        return every
    return np.asarray((first_rows[cell_of_row] == np.arange(n)) | ~is_copied[cell_of_row])


def _scrambled(values: np.ndarray) -> np.ndarray:
    """Return the bits of floats as integers whose low half varies too."""
    bits = (values.astype(float) + 0.0).view(np.int64)  # −0 becomes 0.
    return np.asarray(bits ^ (bits >> 32))


def _has_no_ties(values: np.ndarray) -> bool:
    """Look at the lowest values alone, which are quick to sort. Copies that matter are so many that some lie there."""
    if len(values) > 8 * _GLANCE:
        values = values[values <= np.quantile(values[:: len(values) // _GLANCE], 1 / 8)]
    return bool(np.diff(np.sort(values)).all())
