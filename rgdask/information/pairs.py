"""Kraskov's estimators on normal scores, the first of which is the default estimate for two columns."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rgdask.information.copula import Ranked, normal_grid, ranked_columns
from rgdask.information.knn import digamma_table, in_parts, local_information, plane_terms
from rgdask.information.rows import RowStructure
from rgdask.information.strips import search
from rgdask.information.untied import untied_terms
from rgdask.numerics import kernel, stream

_HAIR = 1e-8  # below the gap between two scores
_digammas = lru_cache(maxsize=3)(digamma_table)  # for a sample, a quarter of it, and all the pairs


def pair_information(pair: np.ndarray, rows: RowStructure, k: int = 3, estimator: int = 1) -> np.ndarray:
    """Return each row's term in nats, for (2, row) values. Their mean is the mutual information.

    Neither a monotone map of a column nor swapping the two changes any term.
    """

    def terms_of(pair: np.ndarray, rows: RowStructure) -> np.ndarray:
        columns = ranked_columns(pair, rows.seed)
        return ranked_terms(columns, rows, k, estimator) if len(columns) == 2 else np.zeros(rows.count)

    return in_parts(terms_of, pair, rows)


def ranked_terms(columns: Sequence[Ranked], rows: RowStructure, k: int = 3, estimator: int = 1) -> np.ndarray:
    """Return the terms of the multi-information among any number of columns that are ranked already."""
    if len(columns) > 2 or estimator == 2 or rows.are_dependent:
        return local_information(np.array([column.scores() for column in columns]), rows, k, estimator)
    (x, y), n = columns, rows.count
    if x.levels == y.levels == n:
        grid, digammas = normal_grid(n), _digammas(2 ** n.bit_length())  # Pairs of about as many rows share the table.
        return untied_terms(search(x.order, grid, y.order, grid, k), x.order, digammas[1:], k)
    return plane_terms((x.order, sorted_scores(x, 0)), (y.order, sorted_scores(y, 1)), k)


def sorted_scores(column: Ranked, side: int) -> np.ndarray:
    """Return the normal scores in their order, all distinct. The two sides of a pair have their own jitter."""
    return _sorted_scores(normal_grid(n := len(column.order)), column.ends, _jitter(n)[side])


@lru_cache(maxsize=4)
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
