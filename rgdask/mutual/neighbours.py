"""Estimates from k nearest neighbours: Kraskov's between two sets, Frenzel and Pompe's given a third, and Ross's."""

import numpy as np
from scipy.special import digamma

from rgdask.information.copula import Ranked
from rgdask.information.estimate import Estimate
from rgdask.information.knn import digamma_table, in_parts, neighbour_terms, shared_terms
from rgdask.information.pairs import ranked_terms, sorted_scores
from rgdask.information.ranks import count_within
from rgdask.information.rows import RowStructure
from rgdask.mutual.column_sets import ColumnSet
from rgdask.numerics import kernel

K = 3
_K_IF_GIVEN = 5  # A conditional estimate is mostly small, so its noise matters more than its bias.
_LABELS_APART, _HAIR = 16.0, 1e-7  # further than any two normal scores, and nearer


def knn(x: ColumnSet, y: ColumnSet, rows: RowStructure, given: ColumnSet | None = None) -> Estimate:
    """Estimate I(X; Y), or I(X; Y | given), from the neighbours of each row among the normal scores."""
    if given or len(x) + len(y) > 2:
        return Estimate.from_neighbours(_terms(x, y, rows, given), rows)
    fine, coarse = (y, x) if x.is_coarse(0) else (x, y)
    if not coarse.is_coarse(0) or coarse.classes is None:
        terms = ranked_terms([*x.ranked, *y.ranked], rows, K)
    elif rows.are_dependent or fine.is_coarse(0):
        terms = _terms(x, y, rows)
    else:
        terms = _label_terms(fine.ranked[0], coarse.classes)
    return Estimate.from_neighbours(terms, rows)


def _terms(x: ColumnSet, y: ColumnSet, rows: RowStructure, given: ColumnSet | None = None) -> np.ndarray:
    def terms_of(points: np.ndarray, rows: RowStructure) -> np.ndarray:
        *sides, conditions = np.split(points, [len(x), len(x) + len(y)])
        return neighbour_terms(sides, rows, _K_IF_GIVEN, given=conditions) if given else shared_terms(sides, rows, K)

    whole = x + y + given if given else x + y
    points = _HAIR * rows.rng("hair").random((len(whole), rows.count))
    for point, column, ranked in zip(points, whole.columns, whole.ranked, strict=True):
        point += _LABELS_APART * column.values if column.is_label else ranked.scores()
    return in_parts(terms_of, points, rows)


def _label_terms(column: Ranked, labels: np.ndarray) -> np.ndarray:
    """Return Ross's (2014) terms, for labels that are numbered from 0."""
    scores, in_order, sizes = sorted_scores(column, 0), labels.take(column.order), np.bincount(labels)
    counts = count_within(scores, _radii_in_class(scores, in_order, sizes))
    ks, digammas = np.minimum(K, sizes - 1), digamma_table(max(counts.max() + 1, K))
    of_class = digamma(len(labels)) - digamma(np.maximum(sizes, 1)) + digammas[ks]
    in_order_terms = of_class.take(in_order) - digammas[1:].take(counts)
    if (ks == 0).any():  # A row that is alone in its class says nothing.
        in_order_terms[ks[in_order] == 0] = 0
    terms = np.empty(len(labels))
    terms[column.order] = in_order_terms
    return terms


@kernel()
def _radii_in_class(scores: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the distance from each sorted score to its K-th neighbour of the same class, or its last."""
    starts = np.cumsum(sizes + 2 * K) - sizes - K
    by_class, places, free = np.full(len(scores) + 2 * K * len(sizes), np.inf), np.empty_like(labels), starts.copy()
    for i in range(len(scores)):
        places[i] = free[labels[i]]
        by_class[places[i]] = scores[i]
        free[labels[i]] += 1
    radii = np.empty(len(scores))
    for i in range(len(scores)):
        k, radius = min(K, sizes[labels[i]] - 1), np.inf
        for below in range(k + 1):  # the neighbours are a run about the point
            first, last = by_class[places[i] - below], by_class[places[i] - below + k]
            radius = min(radius, max(abs(first - scores[i]), abs(last - scores[i])))
        radii[i] = radius
    return radii
