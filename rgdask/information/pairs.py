"""Kraskov's estimators on normal scores, the first of which is the default estimate for two columns."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rgdask.information.copula import Ranked, normal_grid, ranked_columns
from rgdask.information.knn import local_information, terms_from_radii
from rgdask.information.strips import kth_distances
from rgdask.numerics import kernel, stream

_HAIR = 1e-8  # below the gap between two scores


def pair_information(pair: np.ndarray, k: int = 3, seed: int = 0) -> np.ndarray:
    """Each point's term, in bits, for a (2, n) array. Their mean is the mutual information.

    Neither a monotone map of a column nor swapping the two changes any term.
    """
    columns = ranked_columns(pair, seed)
    if len(columns) < 2:
        return np.zeros(pair.shape[1])  # a constant shares no information
    return pair_terms(columns[0], columns[1], k)


def pair_terms(x: Ranked, y: Ranked, k: int = 3) -> np.ndarray:
    """The same, for columns that are ranked already."""
    xs, ys = sorted_scores(x, 0), sorted_scores(y, 1)
    radii, untied = kth_distances(x.order, xs, y.order, ys, k), [own.levels == len(xs) for own in (x, y)]
    return terms_from_radii([(x.order, xs), (y.order, ys)], radii, k, on_grid=untied)


def sorted_scores(column: Ranked, side: int) -> np.ndarray:
    """Its normal scores in their order, all distinct. The two sides of a pair have their own jitter."""
    grid, jitter, untied = _grids(len(column.order))
    return untied[side] if column.levels == len(grid) else _sorted_scores(grid, column.ends, jitter[side])


def neighbour_terms(columns: Sequence[Ranked], k: int, estimator: int, seed: int) -> np.ndarray:
    """The terms of either estimator, for any number of ranked columns. It is slower."""
    return local_information(np.array([column.scores() for column in columns]), k, estimator, seed)


@lru_cache(maxsize=2)
def _grids(n: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    grid, jitter = normal_grid(n), stream(0, "jitter").random((2, n))
    return grid, jitter, grid + _HAIR * jitter


@kernel()
def _sorted_scores(grid: np.ndarray, ends: np.ndarray, jitter: np.ndarray) -> np.ndarray:
    """Equal values stay a hair apart: spread over their ranks, they would blur into the next level.

    The jitter keeps any two distances from being equal.
    """
    scores = np.empty(len(grid))
    start = 0
    for stop in ends:
        middle = grid[(start + stop) // 2]
        for place in range(start, stop):
            scores[place] = middle + _HAIR * (place - start + jitter[place]) / (stop - start)
        start = stop
    return scores
