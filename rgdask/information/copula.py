"""Columns reduced to their ranks, in a form that no monotone map and no reordering of the columns changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, cmp_to_key, lru_cache

import numpy as np
from scipy import special

from rgdask.information.ranks import order_of
from rgdask.numerics import kernel, stream


@dataclass(frozen=True)
class Ranked:
    """One column, turned so that the first of its values to differ from the median lies above it."""

    index: int  # its place among the columns as they were given
    sign: int  # -1 where it was turned
    first_rank: int  # that of the first value
    ends: np.ndarray  # for each distinct value, how many are at or below it
    order: np.ndarray  # from its lowest value to its highest; `ranked_columns` breaks the ties at random

    @property
    def levels(self) -> int:
        return len(self.ends)

    @cached_property
    def ranks(self) -> np.ndarray:
        """Doubled and centred, so that equal values share a whole number."""
        return _centred_ranks(self.order, self.ends, np.empty(len(self.order), np.int32))  # type: ignore[no-any-return]

    def scores(self) -> np.ndarray:
        """Return the normal scores, in which equal values stay equal."""
        scores = np.empty(n := len(self.order))
        if self.levels == n:
            scores[self.order] = normal_grid(n)
        else:
            sizes = np.diff(self.ends, prepend=0)
            scores[self.order] = np.repeat(special.ndtri((self.ends - sizes / 2) / n), sizes)
        return scores


def rank_column(values: np.ndarray, index: int = 0) -> Ranked:
    values = np.ascontiguousarray(values, np.float64)
    (order, are_distinct), n = order_of(values), len(values)
    ends = np.arange(1, n + 1, dtype=np.int32)
    ends = ends if are_distinct else ends[np.append((ordered := values[order])[1:] != ordered[:-1], True)]
    first_rank = int(np.count_nonzero(values < values[0]) - np.count_nonzero(values > values[0]))
    column = Ranked(index, 1, first_rank, ends, order)
    if (first_rank or column.ranks[np.argmax(column.ranks != 0)]) >= 0:
        return column
    return Ranked(
        index, -1, -first_rank, ends if are_distinct else n - np.append(ends[-2::-1], np.int32(0)), order[::-1].copy()
    )


def ranked_columns(columns: np.ndarray, seed: int) -> list[Ranked]:
    """The rows of (component, vector) `columns` that vary, in the dictionary order of their ranks."""
    varying = [column for column in map(rank_column, columns, range(len(columns))) if column.levels > 1]
    varying.sort(key=cmp_to_key(_compare))
    return [with_ties_broken(column, seed, place) for place, column in enumerate(varying)]


def with_ties_broken(column: Ranked, seed: int, place: int) -> Ranked:
    """In place. Columns that are to be compared need different places."""
    if column.levels < len(column.order):
        _break_ties(column.order, column.ranks, column.ends, stream(seed, "ties", place).random(len(column.order)))
    return column


@lru_cache(maxsize=4)
def normal_grid(n: int) -> np.ndarray:
    """Return the normal scores of the ranks 1 to n. The array is shared, and must not be changed."""
    lower = special.ndtri((np.arange((n + 1) // 2) + 0.5) / n)
    return np.concatenate([lower, -lower[: n // 2][::-1]])


def places_of(columns: Sequence[Ranked]) -> np.ndarray:
    """Each value's place in its column's order, counted from 0, as (component, vector)."""
    places = np.empty((len(columns), len(columns[0].order)), np.int64)
    for row, column in zip(places, columns, strict=True):
        row[column.order] = np.arange(len(row))
    return places


def _compare(first: Ranked, second: Ranked) -> int:
    if first.first_rank != second.first_rank:
        return first.first_rank - second.first_rank
    at = np.argmax(first.ranks != second.ranks)
    return int(first.ranks[at] - second.ranks[at])


@kernel()
def _centred_ranks(order: np.ndarray, ends: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    start = 0
    for stop in ends:
        for place in range(start, stop):
            ranks[np.uint64(order[place])] = start + stop - len(order)
        start = stop
    return ranks


@kernel()
def _break_ties(order: np.ndarray, ranks: np.ndarray, ends: np.ndarray, uniform: np.ndarray) -> None:
    """Deal the vectors out to their levels, shuffling each level as it fills. The old order plays no part."""
    n = len(order)
    free = np.empty(2 * n, np.int32)  # each level's next place, looked up by its rank
    start = 0
    for stop in ends:
        free[start + stop], start = start, stop
    first = free.copy()
    for vector in range(n):
        level = ranks[vector] + n
        chosen = first[level] + int(uniform[vector] * (free[level] - first[level] + 1))
        order[free[level]] = order[chosen]
        order[chosen] = vector
        free[level] += 1
