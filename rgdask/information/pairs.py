"""Kraskov's estimators on normal scores, the first of which is the default estimate for two columns."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rgdask.information.copula import Ranked, normal_grid, ranked_columns
from rgdask.information.knn import digamma_table, local_information, terms_from_radii
from rgdask.information.strips import kth_distances, search
from rgdask.information.untied import untied_terms
from rgdask.numerics import kernel, stream

_HAIR = 1e-8  # below the gap between two scores
_grid, _digammas = lru_cache(maxsize=2)(normal_grid), lru_cache(maxsize=1)(digamma_table)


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
    if x.levels == y.levels == (n := len(x.order)):
        grid, digammas = _grid(n), _digammas(2 ** n.bit_length())  # which pairs of about as many rows share
        return untied_terms(search(x.order, grid, y.order, grid, k), x.order, digammas[1:], k)
    xs, ys = sorted_scores(x, 0), sorted_scores(y, 1)
    return terms_from_radii([(x.order, xs), (y.order, ys)], list(kth_distances(x.order, xs, y.order, ys, k)), k)


def sorted_scores(column: Ranked, side: int) -> np.ndarray:
    """Its normal scores in their order, all distinct. The two sides of a pair have their own jitter."""
    return _sorted_scores(_grid(n := len(column.order)), column.ends, _jitter(n)[side])


def neighbour_terms(columns: Sequence[Ranked], k: int, estimator: int, seed: int) -> np.ndarray:
    """The terms of either estimator, for any number of ranked columns. It is slower."""
    return local_information(np.array([column.scores() for column in columns]), k, estimator, seed)


@lru_cache(maxsize=1)
def _jitter(n: int) -> np.ndarray:
    return stream(0, "jitter").random((2, n))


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
